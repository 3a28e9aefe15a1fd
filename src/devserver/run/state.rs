//! What is known of a run: its judge, with its output and its verdict, and how it ended.

use std::time::Instant;

use crate::devserver::ready::Judge;
use crate::process::Exit;
use crate::process::sockets::Listener;
use crate::text::Hinted;

pub(crate) enum Ending {
    NotSpawned(Hinted),
    /// It exited with status 0, as it was meant to.
    Finished,
    /// Any other exit.
    Exited(Exit),
    Stopped,
    Superseded,
}

/// How far a run has come, in order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Life {
    Running,
    /// The command has exited with status 0, and left something running.
    Detached,
    /// The command has ended, or has been asked to. Its last output is being read.
    Ending,
    /// The last of its tree is gone.
    Gone,
    /// A newer run has its name.
    Replaced,
}

pub(crate) struct RunState {
    pub(crate) judge: Judge,
    pub(crate) life: Life,
    /// Set as soon as the run is over for its callers, which may be before the tree is gone.
    pub(crate) ending: Option<Ending>,
    /// When to kill the tree, once it has been asked to stop.
    pub(super) kill_at: Option<Instant>,
    /// Those of the last snapshot, which make the next one cheaper.
    pub(super) listeners: Vec<Listener>,
    /// It did not end on its stop signal.
    pub(crate) was_killed: bool,
    /// The failure, by [`Self::failure_id`], that a reply has told of.
    pub(crate) reported: Option<u64>,
}

impl RunState {
    /// A number that is the same for as long as one failure lasts, and differs for the next.
    pub(crate) fn failure_id(&self) -> u64 {
        match self.ending {
            Some(Ending::Exited(_) | Ending::NotSpawned(_)) => u64::MAX - self.judge.log.first,
            _ => self.judge.failure_cursor.unwrap_or(self.judge.log.cursor),
        }
    }
}
