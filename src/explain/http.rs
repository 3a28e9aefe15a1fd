//! Why a request to an HTTP server got no answer from it, or may have got an old one.

use std::fmt;

use super::{Files, Unpassable};
use crate::text::{plain, shorten};
use crate::wire::json;

const LONGEST_REASON: usize = 300;
/// Where JSON-RPC, OAuth and the common web frameworks put the reason for an error.
const REASON_PATHS: [&[&str]; 5] = [
    &["error", "message"],
    &["error_description"],
    &["detail"],
    &["message"],
    &["error"],
];

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum HttpProblem {
    NotListening,
    UnknownSession,
    ConnectionLost,
    Status(HttpStatus),
    OldTransport,
    RedirectElsewhere,
    RedirectLoop,
    TooLong(usize),
}

/// A response that holds no MCP answer.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct HttpStatus {
    code: u16,
    reason: String,
    /// In seconds.
    pub(crate) retry_after: Option<u64>,
}

impl HttpStatus {
    pub(crate) fn new(code: u16, body: &str) -> Self {
        let in_json = || REASON_PATHS.iter().find_map(|path| json::get(body, path));
        let in_tag = |tag| Some(body.split_once(tag)?.1.split('<').next()?.to_owned());
        let reason = match body.trim_start().starts_with('<') {
            true => ["<pre>", "<title>"].into_iter().find_map(in_tag),
            false => in_json().or(Some(body.to_owned())),
        };
        let reason = plain(&reason.unwrap_or_default());
        let words = Vec::from_iter(reason.split_whitespace());
        Self {
            code,
            reason: shorten(&words.join(" "), LONGEST_REASON),
            retry_after: None,
        }
    }

    /// Whether a server that is warming up says this, or a gateway in front of one.
    pub(crate) fn means_not_yet(&self) -> bool {
        matches!(self.code, 502..=504)
    }

    pub(crate) fn suggests_wrong_path(&self) -> bool {
        matches!(self.code, 200..400 | 404 | 405)
    }

    pub(crate) fn advice(&self) -> Option<String> {
        Some(match (self.code, self.retry_after) {
            (401, _) => {
                "give mcp-reload valid credentials, as in `--header 'Authorization: Bearer TOKEN'`"
                    .into()
            }
            (403, _) => "check which hosts and scopes the server allows".into(),
            (413, _) => "send less, or raise the server's limit on a request's size".into(),
            (429 | 503, Some(seconds)) => format!("try again in {seconds} s"),
            (429 | 503, None) => "try again later".into(),
            (500.., _) => "see its log".into(),
            _ if self.suggests_wrong_path() => {
                "that is no MCP answer; check the path in --url, which is often /mcp".into()
            }
            _ => return None,
        })
    }
}

impl fmt::Display for HttpStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the server answered HTTP {}", self.code)?;
        match self.reason.as_str() {
            "" => Ok(()),
            reason => write!(f, " ({reason})"),
        }
    }
}

impl fmt::Display for HttpProblem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let cause = match self {
            Self::ConnectionLost => {
                return f.write_str(
                    "logMcpRestarted: the connection to the server was lost before its answer came. \
                     The request may have run, so it was not sent again",
                );
            }
            Self::NotListening => "the server keeps going away before it can be sent this request; see its log".to_owned(),
            Self::UnknownSession => "the server forgets each new session at once; if it has several workers, run one".to_owned(),
            Self::Status(status) => match status.advice() {
                Some(advice) => format!("{status}; {advice}"),
                None => status.to_string(),
            },
            Self::OldTransport => "the server speaks the old HTTP+SSE transport; serve Streamable HTTP, and give --url that path".to_owned(),
            Self::RedirectElsewhere => "the server redirects to another origin, which is not followed; give --url the final address".to_owned(),
            Self::RedirectLoop => "the server's redirects never end; check the path in --url".to_owned(),
            Self::TooLong(limit) => format!("the server's message cannot be passed on: {}", Unpassable::LongerThan(*limit)),
        };
        write!(f, "mcp-reload: {cause}")
    }
}

/// The note for an edit that a server which something else runs may not have picked up.
pub(crate) struct UnseenEdit(pub(crate) Files);

impl fmt::Display for UnseenEdit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "This answer may be from older code: the project has changed{}, and no restart has been seen \
             since. Something else runs this server; restart it there, unless it reloads by itself.",
            self.0
        )
    }
}
