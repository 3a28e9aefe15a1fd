//! Why a build, a start or a server failed.

use std::fmt;
use std::time::Duration;

use humantime::format_duration;

use crate::process::Exit;

/// What went wrong with one process.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Fault {
    Exited(Exit),
    NotFound,
    /// With the system's error.
    CannotRun(String),
    ClosedStdin,
    ClosedStdout,
    /// With the message of its error.
    RefusedHandshake(String),
    StartTimeout(Duration),
    BuildTimeout(Duration),
}

impl Fault {
    /// The fault without any text that the server wrote, for the debug log.
    pub(crate) fn outline(&self) -> String {
        match self {
            Self::RefusedHandshake(_) => "it refused its handshake".to_owned(),
            _ => self.to_string(),
        }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Exited(exit) => exit.fmt(f),
            Self::NotFound => f.write_str("command not found"),
            Self::CannotRun(error) => write!(f, "it cannot be run: {error}"),
            Self::ClosedStdin => f.write_str("it closed its stdin"),
            Self::ClosedStdout => f.write_str("it closed its stdout"),
            Self::RefusedHandshake(message) => {
                write!(f, "it refused its handshake with {message:?}")
            }
            Self::StartTimeout(limit) => write!(
                f,
                "no answer to its handshake within {}; see --start-timeout",
                format_duration(*limit)
            ),
            Self::BuildTimeout(limit) => write!(
                f,
                "not done after {}; see --build-timeout",
                format_duration(*limit)
            ),
        }
    }
}

/// What the process was doing, with its command as it is shown.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Stage {
    Build(String),
    Start(String),
    Serving,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Failure {
    pub(crate) stage: Stage,
    pub(crate) fault: Fault,
    /// The last lines that the process printed.
    pub(crate) output: String,
    /// The limit on crashes, if this failure went over it.
    pub(crate) over_crash_limit: Option<usize>,
}

impl Failure {
    /// One line, without the output.
    pub(crate) fn summary(&self) -> String {
        let fault = &self.fault;
        match &self.stage {
            Stage::Build(command) => format!("the build failed (`{command}`: {fault})"),
            Stage::Start(command) => format!("the server failed to start (`{command}`: {fault})"),
            Stage::Serving => format!("the server crashed ({fault})"),
        }
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(limit) = self.over_crash_limit {
            write!(
                f,
                "after more than {limit} crashes, restarts have stopped until the code changes; "
            )?;
        }
        f.write_str(&self.summary())?;
        if !self.output.is_empty() {
            write!(f, ":\n{}", self.output)?;
        }
        Ok(())
    }
}
