//! The one record of each process that the proxy has started.

use std::time::Instant;

use super::event::Termination;
use super::tail::Tail;
use crate::explain::{Failure, Fault, Stage};
use crate::router::{Generation, Link, Stamp};

/// A build, or the process of a [`Server`].
pub(super) struct Child {
    generation: Generation,
    pid: Option<u32>,
    output: Tail,
    termination: Option<Termination>,
}

impl Child {
    pub(super) fn new(generation: Generation) -> Self {
        Self {
            generation,
            pid: None,
            output: Tail::default(),
            termination: None,
        }
    }

    pub(super) fn generation(&self) -> Generation {
        self.generation
    }

    pub(super) fn pid(&self) -> Option<u32> {
        self.pid
    }

    pub(super) fn output(&self) -> &Tail {
        &self.output
    }

    pub(super) fn on_spawned(&mut self, pid: u32) {
        self.pid = Some(pid);
    }

    pub(super) fn on_printed(&mut self, bytes: &[u8]) {
        self.output.push(bytes);
    }

    pub(super) fn on_exit(&mut self, termination: Termination) {
        self.termination = Some(termination);
    }

    /// How the process ended, if it has.
    pub(super) fn fault(&self) -> Option<&Fault> {
        self.termination.as_ref().map(|end| &end.fault)
    }

    pub(super) fn take_termination(&mut self) -> Option<Termination> {
        self.termination.take()
    }

    pub(super) fn failure(&self, stage: Stage, fault: Fault) -> Failure {
        Failure {
            stage,
            fault,
            output: self.output.excerpt(),
            over_crash_limit: None,
        }
    }
}

pub(super) struct Server {
    child: Child,
    /// The stamp of the code that it runs.
    stamp: Stamp,
    link: Link,
    /// When it started, if another server was alive then, which may hold its port or lock.
    overlapped_at: Option<Instant>,
}

impl Server {
    pub(super) fn new(child: Child, stamp: Stamp, overlapped_at: Option<Instant>) -> Self {
        Self {
            link: Link::new(child.generation),
            child,
            stamp,
            overlapped_at,
        }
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

    pub(super) fn link(&self) -> &Link {
        &self.link
    }

    pub(super) fn link_mut(&mut self) -> &mut Link {
        &mut self.link
    }

    pub(super) fn overlapped_at(&self) -> Option<Instant> {
        self.overlapped_at
    }

    pub(super) fn into_link(self) -> Link {
        self.link
    }
}
