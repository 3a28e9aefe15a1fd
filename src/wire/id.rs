//! Request ids, compared by value: peers escape strings and spell numbers as they like.

use std::fmt;

/// A request id or a progress token. `7` and `"7"` differ. It displays as JSON.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) enum Id {
    Integer(i64),
    /// Any other id, as JSON text in one canonical spelling.
    Other(Box<str>),
}

impl Id {
    /// Reads a JSON value; only strings and numbers are ids.
    pub(crate) fn parse(json: &str) -> Option<Self> {
        match json.as_bytes().first()? {
            b'"' => Some(match serde_json::from_str::<String>(json) {
                Ok(text) => Self::string(&text),
                // A lone surrogate has no decoded form.
                Err(_) => Self::Other(json.into()),
            }),
            b'-' | b'0'..=b'9' => {
                // JavaScript peers echo `7.0` as `7`.
                let whole = match json.split_once('.') {
                    Some((whole, fraction)) if fraction.bytes().all(|digit| digit == b'0') => whole,
                    _ => json,
                };
                Some(
                    whole
                        .parse()
                        .map_or_else(|_| Self::Other(json.into()), Self::Integer),
                )
            }
            _ => None,
        }
    }

    pub(crate) fn string(text: &str) -> Self {
        Self::Other(super::json::quote(text).into())
    }

    /// The id at `path` in a JSON text.
    pub(crate) fn at(json: &str, path: &[&str]) -> Option<Self> {
        Self::parse(super::json::find(json, path)?)
    }
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Integer(number) => number.fmt(f),
            Self::Other(json) => f.write_str(json),
        }
    }
}
