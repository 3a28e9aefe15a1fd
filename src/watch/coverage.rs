//! What is watched and how well, as `status` and the log tell it.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

pub(super) const CACHED_COPY: &str = "the command runs a cached copy of the project, which edits do \
                                      not reach; add `--with-editable .` to uvx, or use `uv run`";

/// What is watched, and how well. It is part of `reload.json`, so keys may only be added.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Coverage {
    pub(crate) roots: Vec<String>,
    pub(crate) files: usize,
    pub(crate) freshness: Freshness,
    pub(crate) note: Option<String>,
    #[serde(default, skip_serializing_if = "KnownBy::is_inference")]
    pub(crate) basis: KnownBy,
}

/// How long a save can go unseen. It is written as `exact`, `unknown`, or as in `within 500ms`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub(crate) enum Freshness {
    #[default]
    Exact,
    Within(Duration),
    /// Something else runs the server.
    Unknown,
}

/// How the files that cause a reload are known.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum KnownBy {
    /// From the command and the files' names.
    #[default]
    Inference,
    /// From the server's complete report of what it loads.
    Report,
}

impl KnownBy {
    fn is_inference(&self) -> bool {
        *self == Self::Inference
    }
}

impl Coverage {
    pub(crate) fn of_attached_server() -> Self {
        Self {
            freshness: Freshness::Unknown,
            note: Some("something else runs the server, so its freshness is unknown".to_owned()),
            ..Self::default()
        }
    }

    /// Whether no save can cause a reload.
    pub(crate) fn watches_nothing(&self) -> bool {
        self.files == 0
    }
}

impl fmt::Display for Coverage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (roots, freshness) = (self.roots.join(", "), self.freshness);
        let files = match self.files {
            1 => "1 file".to_owned(),
            count => format!("{count} files"),
        };
        let basis = match self.basis {
            KnownBy::Inference => "by inference",
            KnownBy::Report => "by the server's report of what it loads",
        };
        match (roots.is_empty(), self.watches_nothing()) {
            (true, true) => f.write_str("nothing")?,
            (true, false) => write!(f, "{files} (freshness: {freshness}), {basis}")?,
            (false, _) => write!(f, "{files} in {roots} (freshness: {freshness}), {basis}")?,
        }
        self.note.iter().try_for_each(|note| write!(f, "; {note}"))
    }
}

impl fmt::Display for Freshness {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Exact => f.write_str("exact"),
            Self::Unknown => f.write_str("unknown"),
            Self::Within(delay) => write!(f, "within {}", humantime::format_duration(*delay)),
        }
    }
}

impl From<Freshness> for String {
    fn from(freshness: Freshness) -> Self {
        freshness.to_string()
    }
}

impl TryFrom<String> for Freshness {
    type Error = humantime::DurationError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        match text.strip_prefix("within ") {
            Some(delay) => humantime::parse_duration(delay).map(Self::Within),
            None if text == "unknown" => Ok(Self::Unknown),
            None => Ok(Self::Exact),
        }
    }
}
