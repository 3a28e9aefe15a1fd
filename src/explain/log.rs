//! The proxy's own lines in the log.

use std::fmt;
use std::time::Duration;

use super::{Failure, Files, Note, Peer, Swap, ToolChanges, Unpassable};

pub(crate) enum LogEntry {
    Swapped {
        swap: Swap,
        took: Duration,
        pid: Option<u32>,
        changes: ToolChanges,
    },
    GaveUp {
        files: Files,
        took: Duration,
        keeps_serving: bool,
        failure: Failure,
    },
    Crashed(Failure),
    Looping(String),
    Conflict,
    StopsFirstFromNowOn,
    SkippedLine(Peer, Unpassable),
    DroppedNotification,
}

impl fmt::Display for LogEntry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Swapped {
                swap,
                took,
                pid,
                changes,
            } => {
                match swap {
                    Swap::Started(files) => write!(f, "started{files}")?,
                    Swap::Reloaded(files) => write!(f, "reloaded{files}")?,
                    Swap::RestartedAfter(_) => f.write_str("restarted")?,
                }
                write!(f, " in {} ms", took.as_millis())?;
                if let Some(pid) = pid {
                    write!(f, ", pid {pid}")?;
                }
                let tools = changes.summary();
                tools.map_or(Ok(()), |tools| write!(f, "; tools: {tools}"))
            }
            Self::GaveUp {
                files,
                took,
                keeps_serving,
                failure,
            } => {
                let outcome = if *keeps_serving {
                    "the old server keeps serving"
                } else {
                    "no server is running"
                };
                let took = took.as_millis();
                write!(
                    f,
                    "gave up on the new code{files} after {took} ms, and {outcome}: {failure}"
                )
            }
            Self::Crashed(failure) => failure.fmt(f),
            Self::Looping(file) => Note::Looping(file).fmt(f),
            Self::Conflict => f.write_str(
                "the new server found a port or a lock in use; stopping the old one first",
            ),
            Self::StopsFirstFromNowOn => f.write_str(
                "the server holds a port or a lock, so from now on it is stopped before each start",
            ),
            Self::SkippedLine(peer, why) => write!(f, "skipped a line from the {peer}: {why}"),
            Self::DroppedNotification => {
                f.write_str("dropped a notification from the client: the queue is full")
            }
        }
    }
}
