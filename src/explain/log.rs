//! The proxy's own lines in the log.

use std::fmt;
use std::time::Duration;

use super::{
    Advice, Failure, Fault, Files, Peer, PreloadOff, SecondStart, StartKind, Swap, Times,
    ToolChanges, Unpassable,
};
use crate::text::shorten;
use crate::wire::Id;

pub(crate) enum LogEntry {
    Swapped {
        swap: Swap,
        took: Duration,
        times: Times,
        pid: Option<u32>,
        start: StartKind,
        changes: ToolChanges,
    },
    GaveUp {
        files: Files,
        took: Duration,
        keeps_serving: bool,
        failure: Failure,
    },
    Crashed(Failure),
    Advice(Advice),
    /// This file keeps changing as the server starts, and nothing shows who writes it.
    Deferred(String),
    StartsAgain(SecondStart),
    PreloadOff(PreloadOff),
    SetPaused(bool),
    /// A build of TypeScript has taken most of a reload.
    CouldRunSources,
    DroppedAnswer(Id),
    RefusedListen(Id),
    SkippedLine(Peer, Unpassable),
    DroppedNotification,
}

impl fmt::Display for LogEntry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Swapped {
                swap,
                took,
                times,
                pid,
                start,
                changes,
            } => {
                match swap {
                    Swap::Started(files) => write!(f, "started{files}")?,
                    Swap::Reloaded(files) => write!(f, "reloaded{files}")?,
                    Swap::RestartedAfter(Fault::SessionLost) => {
                        f.write_str("began a new session")?
                    }
                    Swap::RestartedAfter(_) => f.write_str("restarted")?,
                }
                write!(f, " in {} ms", took.as_millis())?;
                if let Some(pid) = pid {
                    write!(f, ", pid {pid}")?;
                    if !matches!(swap, Swap::RestartedAfter(Fault::SessionLost)) {
                        write!(f, ", {start}")?;
                    }
                }
                if matches!(swap, Swap::Reloaded(_)) {
                    write!(f, " ({times})")?;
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
            Self::Advice(advice) => advice.fmt(f),
            Self::Deferred(file) => write!(
                f,
                "{file} keeps changing, so its reload waits for the next request"
            ),
            Self::StartsAgain(why) => write!(
                f,
                "the new code starts again once the old server is gone, because {why}"
            ),
            Self::PreloadOff(why) => why.fmt(f),
            Self::SetPaused(true) => f.write_str("reloads are paused"),
            Self::SetPaused(false) => f.write_str("reloads are resumed"),
            Self::CouldRunSources => f.write_str(
                "the build is most of a reload; `mcp-reload init --sources` runs the TypeScript \
                 without it, and without its type checks",
            ),
            Self::DroppedAnswer(id) => {
                let id = shorten(&id.to_string(), 100);
                write!(
                    f,
                    "dropped the server's answer to id {id}, which no open request has"
                )
            }
            Self::RefusedListen(id) => write!(f, "the server refused the listen with id {id}"),
            Self::SkippedLine(peer, why) => write!(f, "skipped a line from the {peer}: {why}"),
            Self::DroppedNotification => {
                f.write_str("dropped a notification from the client: the queue is full")
            }
        }
    }
}
