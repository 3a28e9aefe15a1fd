//! Why a request to an HTTP server got no answer from it.

use std::fmt;

use super::Unpassable;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum HttpProblem {
    NotListening,
    UnknownSession,
    ConnectionLost,
    /// Each with the status.
    Unauthorized(u16),
    NotMcp(u16),
    OldTransport,
    RedirectElsewhere,
    RedirectLoop,
    TooLong(usize),
    BadEvent,
}

impl fmt::Display for HttpProblem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let cause = match *self {
            Self::ConnectionLost => {
                return f.write_str(
                    "logMcpRestarted: the connection to the server was lost before its answer came. \
                     The request may have run, so it was not sent again",
                );
            }
            Self::NotListening => "the server keeps going away before it can be sent this request; see its log".to_owned(),
            Self::UnknownSession => "the server forgets each new session at once; if it has several workers, run one".to_owned(),
            Self::Unauthorized(status) => format!(
                "the server refused access (HTTP {status}); give mcp-reload its credentials, as in \
                 `--header 'Authorization: Bearer TOKEN'`"
            ),
            Self::NotMcp(status @ 500..) => format!("the server failed with HTTP {status}; see its log"),
            Self::NotMcp(status) => format!(
                "what the server sent (HTTP {status}) is no MCP answer; check the path in --url, which is often /mcp"
            ),
            Self::OldTransport => "the server speaks the old HTTP+SSE transport; serve Streamable HTTP, and give --url that path".to_owned(),
            Self::RedirectElsewhere => "the server redirects to another origin, which is not followed; give --url the final address".to_owned(),
            Self::RedirectLoop => "the server's redirects never end; check the path in --url".to_owned(),
            Self::TooLong(limit) => format!("the server's message cannot be passed on: {}", Unpassable::LongerThan(limit)),
            Self::BadEvent => "the server's stream is not valid server-sent events; see what it writes to the response".to_owned(),
        };
        write!(f, "mcp-reload: {cause}")
    }
}
