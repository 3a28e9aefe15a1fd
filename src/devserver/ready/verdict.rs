//! What a judge can conclude.

use super::port::HttpReply;
use crate::devserver::log::LogLine;

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Verdict {
    /// A start or a rebuild is under way.
    Pending(Unmet),
    /// It runs, and shows nothing to judge it by.
    Unjudged,
    Ready,
    Failed(Failure),
}

impl Verdict {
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
pub(crate) enum Failure {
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

impl Failure {
    /// The line that names the cause.
    pub(crate) fn line(&self) -> Option<&LogLine> {
        match self {
            Self::Error(line) | Self::Crash(line) => Some(line),
            Self::Http(_, line) => line.as_ref(),
            Self::PortLost(_) | Self::Prompt(_) => None,
        }
    }
}

/// A way in which `ready` says less than usual.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Caveat {
    /// The port speaks https, so no page was requested.
    Https(u16),
    /// This framework runs the project's code only for a browser.
    NeedsBrowser(&'static str),
    /// This many programs behind the command show neither a port nor a ready line.
    UnjudgedPrograms(usize),
}
