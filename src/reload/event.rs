//! What the state machine is told, and what it asks for.

use std::time::Duration;

use super::Status;
use crate::router::{self, Generation, Output};
use crate::wire::Frame;

#[derive(Clone)]
pub(crate) struct Settings {
    pub(crate) router: router::Settings,
    /// The server's command and the build's, on one line each, for messages.
    pub(crate) command: String,
    pub(crate) build: Option<String>,
    pub(crate) stop_first: bool,
    pub(crate) start_timeout: Duration,
    pub(crate) build_timeout: Duration,
    pub(crate) hold: Duration,
}

#[derive(Debug)]
pub(crate) enum Event {
    /// The time that [`super::ReloadProxy::deadline`] named has come.
    Tick,
    /// `backlog` is what the serving child has been sent and has not read, in bytes.
    FromClient {
        frame: Frame,
        backlog: usize,
    },
    EndOfInput,
    /// A signal, or a client that can no longer be written to.
    Interrupted,
    FromChild(Generation, Frame),
    Spawned {
        child: Generation,
        pid: u32,
    },
    /// A server's stderr, or a build's output.
    Printed(Generation, Vec<u8>),
    /// Comes after all of the process's output.
    Exited(Generation, Exit),
    /// A process that was stopped is gone, with all of its tree.
    Gone(Generation),
    CodeChanged {
        code_stamp: u64,
        files: Vec<String>,
    },
    /// Why a saved source is not part of what runs, if there is such a source.
    Unbuilt(Option<String>),
    /// What is watched, in words.
    Watching(String),
    /// The names of the job files that are running.
    JobsListed(Vec<String>),
    /// `mcp-reload restart`.
    Restart {
        ticket: Ticket,
        force: bool,
    },
    /// The hook wants a reply once the latest edit's outcome is known.
    Settle(Ticket),
}

#[derive(Debug)]
pub(crate) struct Exit {
    pub(crate) success: bool,
    /// As in `exit status 3`.
    pub(crate) how: String,
    /// The lines for it that were never written, not even in part.
    pub(crate) unsent: Vec<String>,
}

#[derive(Debug)]
pub(crate) enum Action {
    Route(Output),
    Build(Generation),
    Spawn(Generation),
    /// To be followed, in time, by [`Event::Gone`].
    Stop(Generation, Manner),
    /// To be followed by [`Event::JobsListed`], before any other event.
    ListJobs {
        child_pid: u32,
    },
    Log(String),
    Record(Status),
    Reply(Ticket, Result<String, String>),
    Exit,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Manner {
    /// It has served, so it gets time to leave by itself.
    Gently,
    AtOnce,
}

/// Names one request on the control socket.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Ticket(pub(crate) u64);
