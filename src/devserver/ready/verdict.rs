//! What a judge can conclude.

use super::port::HttpReply;
use crate::devserver::log::LogLine;

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Ruling {
    /// A start or a rebuild is under way.
    Pending(Unmet),
    /// It runs, and shows nothing to judge it by.
    Unjudged,
    Ready,
    Failed(Breakage),
}

impl Ruling {
    pub(crate) fn breakage(&self) -> Option<&Breakage> {
        match self {
            Self::Failed(breakage) => Some(breakage),
            _ => None,
        }
    }

    /// Its place in the order from worst to best. One program that cannot be judged spoils nothing.
    pub(super) fn rank(&self) -> u8 {
        match self {
            Self::Failed(_) => 0,
            Self::Pending(_) => 1,
            Self::Ready => 2,
            Self::Unjudged => 3,
        }
    }
}

/// What a run has yet to do.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Unmet {
    Exit,
    Delay,
    /// Print a line that matches `ready.pattern`.
    Pattern,
    /// Print the ready line of this preset.
    ReadyLine(&'static str),
    /// Finish a rebuild or a restart.
    Rebuild,
    /// Listen on this port, or on any.
    Port(Option<u16>),
    /// Answer HTTP on this port.
    Answer(u16),
    /// Bring up the other programs behind the same command.
    OtherPrograms,
    /// Stay up for a moment, or finish printing an error.
    Settle,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Breakage {
    /// It printed this error, and the build or the start failed.
    Error(LogLine),
    /// It printed this error, and a program of it has ended.
    Crash(LogLine),
    /// Since an edit, it answers with a server error. The line is the error that it printed.
    Http(HttpReply, Option<LogLine>),
    /// What served on this port is gone, and nothing has taken its place.
    PortLost(u16),
    /// It waits for an answer to this question.
    Prompt(String),
}
