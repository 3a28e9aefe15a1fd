//! The running work that a reload waits on.

use std::fmt;
use std::time::Duration;

/// At least one of these is present. It displays as the `waitingOn` of `reload.json`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct WaitingOn {
    pub(crate) jobs: Vec<Job>,
    /// The oldest request in flight.
    pub(crate) call: Option<Call>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Call {
    /// The method and the tool's name.
    pub(crate) label: String,
    pub(crate) age: Duration,
}

/// Work that outlives its request. `label` is that request's.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Job {
    File { name: String },
    Task { id: String, label: String },
    UncollectedTask { id: String, label: String },
    PendingInput { label: String },
}

impl WaitingOn {
    /// The work without the call's age, and so the same for as long as the same work runs.
    pub(crate) fn names(&self) -> String {
        let jobs = self.jobs.iter().map(Job::to_string);
        let call = self.call.iter().map(|call| call.label.clone());
        jobs.chain(call).collect::<Vec<_>>().join("; ")
    }
}

impl fmt::Display for WaitingOn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.names())?;
        match &self.call {
            Some(call) => write!(f, ", {} s", call.age.as_secs()),
            None => Ok(()),
        }
    }
}

impl fmt::Display for Job {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::File { name } => write!(f, "job {name}"),
            Self::Task { id, label } => write!(f, "task {id} ({label})"),
            Self::UncollectedTask { id, label } => {
                write!(f, "task {id} ({label}), finished but not collected")
            }
            Self::PendingInput { label } => write!(f, "{label}, which awaits the client's input"),
        }
    }
}
