//! The one record of each process that the proxy has started.

use std::time::{Duration, Instant};

use super::conflicts::{Inspection, Rivals};
use super::event::{Action, Termination};
use super::tail::Tail;
use super::warmth::Warmth;
use crate::explain::{Failure, Fault, Stage, StartKind, gist};
use crate::router::{Link, Stamp};
use crate::watch::{ChildEvent, Generation};

/// A build, or the process of a [`Server`].
pub(super) struct Child {
    pub(super) generation: Generation,
    pub(super) is_spawned: bool,
    pub(super) pid: Option<u32>,
    pub(super) output: Tail,
    pub(super) termination: Option<Termination>,
}

impl Child {
    pub(super) fn new(generation: Generation) -> Self {
        Self {
            generation,
            is_spawned: false,
            pid: None,
            output: Tail::default(),
            termination: None,
        }
    }

    /// Only the first end that is reported counts.
    pub(super) fn on_exit(&mut self, termination: Termination) {
        self.termination.get_or_insert(termination);
    }

    /// How the process ended, if it has.
    pub(super) fn fault(&self) -> Option<&Fault> {
        self.termination.as_ref().map(|end| &end.fault)
    }

    /// Whether it has ended with the client's probe still unread, which then was not the cause.
    pub(super) fn left_probe_unread(&self) -> bool {
        let mut unsent = self.termination.iter().flat_map(|end| &end.unsent);
        unsent.any(|message| message.method() == "server/discover")
    }

    pub(super) fn failed_milestone(&self) -> Action {
        Action::Milestone(self.generation, ChildEvent::Failed)
    }

    pub(super) fn failure(&self, stage: Stage, fault: Fault) -> Failure {
        Failure {
            gist: gist(&self.output.text(), matches!(stage, Stage::Build(_))),
            stage,
            fault,
            output: self.output.excerpt(),
            over_crash_limit: None,
            old_server_holds: None,
            listens_on: None,
        }
    }
}

pub(super) struct Server {
    pub(super) child: Child,
    /// The stamp of the code that it runs.
    pub(super) stamp: Stamp,
    pub(super) link: Link,
    /// What the older servers held while it started. `None` if there were none.
    pub(super) rivals: Option<Rivals>,
    /// A port that it listens on, as of the last inspection.
    pub(super) port: Option<u16>,
    pub(super) warmth: Warmth,
    pub(super) began: Instant,
    /// From its spawn or release to its first answer.
    pub(super) start_time: Option<Duration>,
}

impl Server {
    pub(super) fn new(
        child: Child,
        stamp: Stamp,
        rivals: Option<Rivals>,
        warmth: Warmth,
        began: Instant,
    ) -> Self {
        Self {
            link: Link::new(child.generation),
            child,
            stamp,
            rivals,
            port: None,
            warmth,
            began,
            start_time: None,
        }
    }

    /// How it was started, and how long it took to answer.
    pub(super) fn start(&self) -> (StartKind, Duration) {
        let took = self.start_time.unwrap_or_default();
        (self.warmth.name(took), took)
    }

    pub(super) fn on_inspection(&mut self, inspection: &Inspection) {
        self.port = inspection.new.ports.first().copied();
        if let Some(rivals) = &mut self.rivals {
            rivals.add(inspection);
        }
    }

    /// Gives the server a new link, for a new session with the same process, and returns the old one.
    pub(super) fn renew_link(&mut self) -> Link {
        self.child.termination = None;
        std::mem::replace(&mut self.link, Link::new(self.child.generation))
    }
}
