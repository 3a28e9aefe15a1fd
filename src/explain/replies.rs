//! The answers that the proxy gives itself, in place of a server.

use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use bytesize::ByteSize;

use super::failure::url_hint;
use super::{Failure, HowToReload, Note, Swap, ToolChanges, WaitingOn};
use crate::secret::CommandName;
use crate::watch::Unbuilt;
use crate::wire::ParseError;
use crate::wire::compose::{INTERNAL_ERROR, INVALID_REQUEST, PARSE_ERROR};

#[derive(Clone, Copy, Debug)]
pub(crate) enum Peer {
    Client,
    Server,
}

impl fmt::Display for Peer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Client => "client",
            Self::Server => "server",
        })
    }
}

/// Why a line cannot be passed on.
#[derive(Debug)]
pub(crate) enum Unpassable {
    LongerThan(usize),
    Malformed(ParseError),
}

impl fmt::Display for Unpassable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::LongerThan(limit) => write!(
                f,
                "it is longer than {}; raise mcp-reload's --max-message to pass it",
                ByteSize(*limit as u64)
            ),
            Self::Malformed(error) => error.fmt(f),
        }
    }
}

/// Why a request has no server to answer it.
#[derive(Clone)]
pub(crate) enum NotUp {
    /// The first child of this command is slow.
    StillStarting(CommandName),
    /// It listens on this port, and has not answered its handshake.
    OnlyListening(CommandName, u16),
    /// Nothing answers at this URL.
    NotListening(CommandName),
    SessionLost,
    Failed(Failure),
    /// Nothing runs, and nothing is about to.
    Down(Option<Failure>),
    HeldFor(Duration, Option<Failure>),
    /// The old server answers nothing, and the reload waits on this.
    Hung(WaitingOn),
    Reloaded,
    ClientGone,
}

impl fmt::Display for NotUp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::StillStarting(command) => write!(f, "`{command}` is still building or starting"),
            Self::OnlyListening(command, port) => write!(
                f,
                "`{command}` has not answered its handshake. {}",
                url_hint(*port)
            ),
            Self::NotListening(url) => write!(
                f,
                "nothing answers at {url}, so no request was sent; start or mend the server, and it is picked up"
            ),
            Self::SessionLost => f.write_str("the server went away while this request was running"),
            Self::Failed(failure) => failure.fmt(f),
            Self::Down(_) => {
                f.write_str("no server is running; save a fix, or ask for a reload to try again")
            }
            Self::HeldFor(hold, _) => write!(
                f,
                "the server is still starting after {} (see --hold); try again shortly",
                humantime::format_duration(*hold)
            ),
            Self::Hung(work) => write!(
                f,
                "this request was not sent, as the old server does not answer and the reload waits on {work}. \
                 To end that and reload now, use reload_server with force, or `mcp-reload restart --force`"
            ),
            Self::Reloaded => f.write_str("the server was reloaded while this request was running"),
            Self::ClientGone => f.write_str("the client has gone, so the server is being stopped"),
        }?;
        match self {
            Self::Down(Some(error)) | Self::HeldFor(_, Some(error)) => {
                write!(f, ". The last error: {error}")
            }
            _ => Ok(()),
        }
    }
}

/// A JSON-RPC error of the proxy's own.
pub(crate) enum Refusal<'a> {
    RestartedMidCall(&'a NotUp),
    IdInUse,
    QueueFull,
    BadRequest(Peer, &'a Unpassable),
    BadAnswer(Peer, &'a Unpassable),
    /// A line of the client's in which no id could be found.
    BadLine(&'a Unpassable),
}

impl Refusal<'_> {
    pub(crate) fn code(&self) -> i64 {
        match self {
            Self::IdInUse => INVALID_REQUEST,
            Self::BadRequest(Peer::Client, why) | Self::BadLine(why) => match why {
                Unpassable::LongerThan(_) | Unpassable::Malformed(ParseError::NotJsonRpc) => {
                    INVALID_REQUEST
                }
                Unpassable::Malformed(_) => PARSE_ERROR,
            },
            _ => INTERNAL_ERROR,
        }
    }
}

impl fmt::Display for Refusal<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const NOT_PASSED: &str = "mcp-reload could not pass on";
        match self {
            Self::RestartedMidCall(why @ NotUp::Hung(_)) => write!(f, "mcp-reload: {why}"),
            Self::RestartedMidCall(why) => write!(f, "logMcpRestarted: {why}"),
            Self::IdInUse => {
                f.write_str("mcp-reload: a request with this id is still open; use a new id")
            }
            Self::QueueFull => f.write_str(
                "mcp-reload: the queue is full, as the server is not keeping up with its input; \
                 wait for answers before sending more, or run `mcp-reload restart --force`",
            ),
            Self::BadRequest(_, why) => write!(f, "{NOT_PASSED} this request: {why}"),
            Self::BadAnswer(peer, why) => write!(f, "{NOT_PASSED} the {peer}'s answer: {why}"),
            Self::BadLine(why) => write!(f, "{NOT_PASSED} a line: {why}"),
        }
    }
}

/// The outcome of `reload_server` or `mcp-reload restart`.
pub(crate) enum ReloadReply<'a> {
    Done {
        swap: &'a Swap,
        changes: &'a ToolChanges,
        unbuilt: Option<&'a Unbuilt>,
    },
    Failed {
        failure: &'a Failure,
        keeps_serving: bool,
        /// What the worktree that the server was to move to lacks.
        missing: &'a [PathBuf],
    },
    NotMoved(&'a str),
    Waiting {
        work: &'a WaitingOn,
        /// The code has changed, so the reload happens without being asked for again.
        follows: bool,
        asked_by: HowToReload,
    },
    NoClient,
    NotOurs,
}

impl fmt::Display for ReloadReply<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Done {
                swap,
                changes,
                unbuilt,
            } => {
                Note::Swapped(swap, changes).fmt(f)?;
                unbuilt.map_or(Ok(()), |why| {
                    write!(f, "\nIt still runs older code: {why}.")
                })
            }
            Self::Failed {
                failure,
                keeps_serving,
                missing,
            } => {
                let outcome = if keeps_serving {
                    "the older code keeps serving"
                } else {
                    "no server is running"
                };
                write!(f, "The reload failed, and {outcome}: {failure}")?;
                let mut paths = missing.iter().map(|path| path.display());
                paths.try_for_each(|path| write!(f, "\nThe worktree lacks {path}, which the checkout has."))
            }
            Self::NotMoved(why) => write!(f, "Not reloaded: {why}."),
            Self::Waiting {
                work,
                follows,
                asked_by,
            } => {
                let then = if follows { "It follows" } else { "Ask again" };
                let force = match asked_by {
                    HowToReload::Tool => "`force: true`",
                    HowToReload::Command => "--force",
                };
                write!(
                    f,
                    "Not reloaded: the reload waits on {work}. {then} when that ends, or pass {force} to end it now."
                )
            }
            Self::NotOurs => f.write_str("Not reloaded: something else runs this server. Restart it there, and the session goes on."),
            Self::NoClient => f.write_str("Not reloaded: no client has connected yet."),
        }
    }
}

/// The outcome of `mcp-reload pause` or `resume`.
pub(crate) enum PauseReply {
    Paused,
    Resumed {
        reload_follows: bool,
    },
    WasNotPaused,
    NotOurs,
    /// With the word in the command that turns the watcher on.
    OwnWatcher(&'static str),
}

impl fmt::Display for PauseReply {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Paused => f.write_str(
                "Paused. No edit reloads the server until `mcp-reload resume`; `mcp-reload restart` still does.",
            ),
            Self::Resumed { reload_follows: true } => {
                f.write_str("Resumed. The code has changed, so a reload follows.")
            }
            Self::Resumed { .. } => f.write_str("Resumed."),
            Self::WasNotPaused => f.write_str("Reloads were not paused."),
            Self::NotOurs => f.write_str("Not paused: something else runs and restarts this server."),
            Self::OwnWatcher(word) => write!(
                f,
                "Not paused: the command restarts the server by itself. Drop `{word}` from it, and reconnect."
            ),
        }
    }
}
