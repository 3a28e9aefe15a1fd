//! The one record of each process that the proxy has started.

use std::time::{Duration, Instant};

use super::conflicts::{Inspection, Rivals};
use super::event::{Action, Termination};
use super::spares::Warmth;
use super::tail::Tail;
use crate::explain::{Failure, Fault, Stage, Start, gist};
use crate::preload::SpareEvent;
use crate::router::{Generation, Link, Stamp};
use crate::secret::Redacted;
use crate::watch::ChildEvent;

/// A build, or the process of a [`Server`].
pub(super) struct Child {
    generation: Generation,
    is_spawned: bool,
    pid: Option<u32>,
    output: Tail,
    termination: Option<Termination>,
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

    pub(super) fn generation(&self) -> Generation {
        self.generation
    }

    pub(super) fn is_spawned(&self) -> bool {
        self.is_spawned
    }

    pub(super) fn pid(&self) -> Option<u32> {
        self.pid
    }

    /// The last lines that it has printed.
    pub(super) fn output(&self) -> String {
        self.output.excerpt()
    }

    pub(super) fn on_spawned(&mut self, pid: Option<u32>) {
        (self.is_spawned, self.pid) = (true, pid);
    }

    pub(super) fn on_printed(&mut self, bytes: &Redacted) {
        self.output.push(bytes);
    }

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

    pub(super) fn take_termination(&mut self) -> Option<Termination> {
        self.termination.take()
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
    child: Child,
    /// The stamp of the code that it runs.
    stamp: Stamp,
    link: Link,
    /// What the older servers held while it started. `None` if there were none.
    rivals: Option<Rivals>,
    port: Option<u16>,
    warmth: Warmth,
    began: Instant,
    /// From its spawn or release to its first answer.
    start_time: Option<Duration>,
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

    pub(super) fn warmth(&self) -> Warmth {
        self.warmth
    }

    pub(super) fn on_spare_event(&mut self, event: SpareEvent) {
        self.warmth = self.warmth.after(&event);
    }

    pub(super) fn on_answered(&mut self, now: Instant) {
        self.start_time.get_or_insert(now - self.began);
    }

    /// How it was started, and how long it took to answer.
    pub(super) fn start(&self) -> (Start, Duration) {
        let took = self.start_time.unwrap_or_default();
        (self.warmth.name(took), took)
    }

    pub(super) fn child(&self) -> &Child {
        &self.child
    }

    pub(super) fn child_mut(&mut self) -> &mut Child {
        &mut self.child
    }

    pub(super) fn stamp(&self) -> Stamp {
        self.stamp
    }

    /// The code with this stamp has turned out to be the same as its own.
    pub(super) fn set_stamp(&mut self, stamp: Stamp) {
        self.stamp = stamp;
    }

    pub(super) fn link(&self) -> &Link {
        &self.link
    }

    pub(super) fn link_mut(&mut self) -> &mut Link {
        &mut self.link
    }

    pub(super) fn rivals(&self) -> Option<&Rivals> {
        self.rivals.as_ref()
    }

    pub(super) fn forget_rivals(&mut self) {
        self.rivals = None;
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

    /// A port that it listens on, as of the last inspection.
    pub(super) fn port(&self) -> Option<u16> {
        self.port
    }

    pub(super) fn into_link(self) -> Link {
        self.link
    }
}
