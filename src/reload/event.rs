//! What the state machine is told, and what it asks for.

use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use super::conflicts::{Inspection, Moment};
use super::status::Status;
use crate::explain::Fault;
use crate::launch::OwnWatcher;
use crate::preload::Cold;
use crate::router::{Output, RouterSettings};
use crate::secret::{CommandName, Redacted};
use crate::watch::{ChildEvent, Generation, WatchEvent};
use crate::wire::{Frame, Message};

#[derive(Clone)]
pub(crate) struct Settings {
    pub(crate) router: RouterSettings,
    pub(crate) connection: Connection,
    /// For a server that something else runs, its URL.
    pub(crate) command: CommandName,
    pub(crate) build: Option<CommandName>,
    pub(crate) own_watcher: Option<&'static OwnWatcher>,
    pub(crate) stop_first: bool,
    /// The server is known to save nothing on exit.
    pub(crate) stateless: bool,
    /// Whether the command may run something that the preload knows.
    pub(crate) preload: bool,
    pub(crate) keep_spares: KeepSpares,
    /// Why no start of this command can be warm.
    pub(crate) warm_obstacle: Option<Cold>,
    pub(crate) start_timeout: Duration,
    pub(crate) first_start_timeout: Duration,
    pub(crate) build_timeout: Duration,
    pub(crate) hold: Duration,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum KeepSpares {
    /// `--no-warm`.
    Never,
    /// From a reload until a long time passes with none.
    WhileEditing,
    /// `--warm`.
    Always,
}

/// How the server is reached.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Connection {
    Stdio,
    /// Over HTTP, with a free port for each child.
    AnyPort,
    FixedPort,
    /// Over HTTP, to a server that something else runs.
    Attached,
}

pub(crate) enum Event {
    /// The time that [`super::ReloadProxy::deadline`] named has come.
    Tick,
    /// `backlog` is what children have been sent and have not read, in bytes.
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
        /// `None` for a server that something else runs.
        pid: Option<u32>,
    },
    /// A server's stderr, or a build's output.
    Printed(Generation, Redacted),
    /// The child can no longer serve. An exit comes after all of the process's output.
    Exited(Generation, Termination),
    /// A process that was stopped is gone, with all of its tree.
    Gone(Generation),
    Watched(WatchEvent),
    /// The names of the job files that are running.
    JobsListed(Vec<String>),
    /// The result of the last [`Action::Inspect`].
    Inspected(Box<Inspection>),
    BuildLocked,
    /// `mcp-reload restart`.
    Restart {
        id: ControlId,
        force: bool,
        worktree: Option<PathBuf>,
    },
    /// What the project lacks in the worktree of the last [`Action::Move`], or why that is refused.
    Moved(Result<Vec<PathBuf>, String>),
    /// `mcp-reload pause`, or `resume`.
    SetPaused {
        id: ControlId,
        paused: bool,
    },
    /// The hook wants a reply once the latest edit's outcome is known.
    Settle(ControlId),
    /// Whoever sent this request has hung up.
    Withdrawn(ControlId),
}

pub(crate) struct Termination {
    pub(crate) fault: Fault,
    /// The messages for it that it cannot have run.
    pub(crate) unsent: Vec<Message>,
}

impl Termination {
    pub(crate) fn of(fault: Fault) -> Self {
        let unsent = Vec::new();
        Self { fault, unsent }
    }
}

pub(crate) enum Action {
    Route(Output),
    /// A line of a child's stdout that is for the log, and not for the client.
    Stray(Redacted),
    /// Each is to be followed by [`Event::Spawned`] or [`Event::Exited`].
    Build(Generation),
    Spawn {
        child: Generation,
        with_preload: bool,
    },
    /// To be followed as a spawn is, or by the watcher's word that there can be no spare.
    SpawnSpare(Generation),
    /// Makes a spare a server. To be followed, in time, by the watcher's word on it.
    Release(Generation),
    /// To be followed, in time, by [`Event::Gone`].
    Stop(Generation, StopMode),
    /// To be followed by [`Event::JobsListed`], before any other event.
    ListJobs {
        child_pid: u32,
    },
    /// To be followed by [`Event::Inspected`], before any event from outside.
    Inspect(Inspect),
    /// To be followed, in time, by [`Event::BuildLocked`], unless [`Action::UnlockBuild`] comes first.
    LockBuild,
    UnlockBuild,
    /// Has later builds and servers run in this worktree. To be followed by [`Event::Moved`].
    Move(PathBuf),
    /// Tells the watcher how far a child has come.
    Milestone(Generation, ChildEvent),
    Record(Box<Status>),
    Reply(ControlId, Result<String, String>),
    Exit,
}

/// The servers whose ports, locks and data are to be looked at.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Inspect {
    pub(crate) moment: Moment,
    pub(crate) serving: Option<Generation>,
    pub(crate) stopping: Vec<Generation>,
    /// `None` just before the new server starts.
    pub(crate) new: Option<Generation>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum StopMode {
    /// It has served, so it gets time to exit by itself.
    Graceful,
    Immediate,
    /// It has never served, and must get no chance to save the old data that it has loaded.
    Kill,
}

/// Names one request on the control socket.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct ControlId(pub(crate) u64);

// Events and actions display for the debug log, and so without any text that a peer wrote.

impl fmt::Display for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tick => write!(f, "tick"),
            Self::FromClient { backlog, .. } => {
                write!(f, "line from the client; backlog {backlog}")
            }
            Self::EndOfInput => write!(f, "end of input"),
            Self::Interrupted => write!(f, "interrupted"),
            Self::FromChild(child, _) => write!(f, "line from {child}"),
            Self::Spawned { child, pid } => write!(f, "{child} has pid {pid:?}"),
            Self::Printed(child, bytes) => {
                write!(f, "{child} printed {} bytes", bytes.as_bytes().len())
            }
            Self::Exited(child, end) => write!(f, "{child} ended: {}", end.fault),
            Self::Gone(child) => write!(f, "{child} is gone"),
            Self::Watched(event) => write!(f, "{event:?}"),
            Self::JobsListed(jobs) => write!(f, "{} job files are running", jobs.len()),
            Self::Moved(outcome) => write!(f, "moved: {outcome:?}"),
            Self::Restart { id, force, .. } => write!(f, "restart for {id:?}; force: {force}"),
            Self::SetPaused { id, paused } => write!(f, "for {id:?}, paused: {paused}"),
            Self::Inspected(it) => write!(f, "serving: {:?}; new: {:?}", it.serving, it.new),
            Self::BuildLocked => write!(f, "the build lock is held"),
            Self::Withdrawn(id) => write!(f, "{id:?} is withdrawn"),
            Self::Settle(id) => write!(f, "settle for {id:?}"),
        }
    }
}

impl fmt::Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Route(Output::ToClient(line)) => write!(f, "{} bytes to the client", line.len()),
            Self::Route(Output::ToChild(child, line)) => {
                write!(f, "{} bytes to {child}", line.len())
            }
            Self::Route(Output::Log(_)) => write!(f, "log an entry"),
            Self::Stray(line) => write!(f, "log a stray line of {} bytes", line.as_bytes().len()),
            Self::Build(child) => write!(f, "build as {child}"),
            Self::Spawn { child, .. } => write!(f, "spawn {child}"),
            Self::SpawnSpare(child) => write!(f, "spawn {child} as a spare"),
            Self::Release(child) => write!(f, "release {child}"),
            Self::Stop(child, mode) => write!(f, "stop {child}: {mode:?}"),
            Self::ListJobs { child_pid } => write!(f, "list the job files of pid {child_pid}"),
            Self::Record(status) => write!(f, "record the state {:?}", status.state),
            Self::Reply(id, outcome) => write!(f, "reply to {id:?}; ok: {}", outcome.is_ok()),
            Self::Inspect(whom) => write!(f, "{whom:?}"),
            Self::Milestone(child, milestone) => write!(f, "{child}: {milestone:?}"),
            Self::Move(tree) => write!(f, "move to {}", tree.display()),
            Self::LockBuild => write!(f, "take the build lock"),
            Self::UnlockBuild => write!(f, "release the build lock"),
            Self::Exit => write!(f, "exit"),
        }
    }
}
