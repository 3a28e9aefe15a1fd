//! The time of the current event, and the table of timers.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Timer {
    /// No reload begins unasked until the files have been left alone this long.
    Quiet,
    /// `--build-timeout`.
    Build,
    /// `--start-timeout`.
    Handshake,
    /// The longer limit of a first start.
    FirstHandshake,
    /// The next spare is started.
    Spare,
    /// Someone counts as editing, since there has been a reload this recently.
    Editing,
    /// A spare that has been released and has not gone on counts as hung.
    Release,
    /// Another proxy's build is no longer waited for.
    BuildLock,
    /// A starting server is checked for waiting on an older one's lock.
    Inspect,
    /// A swap stops waiting for lists of tools, and for the new server to settle.
    Settle,
    /// One of the short waits within that is over.
    SettleStep,
    /// A server that started beside another may yet find its port in use.
    LateBind,
    /// A listen that the server has ended is opened again.
    Listen,
    /// A server that a watcher or something else restarts is checked for life.
    Liveness,
    /// The call that a reload waits on is another second old.
    CallAge,
    /// Job files end without an event, so a waiting reload reads them again.
    JobFiles,
    /// The oldest held line has waited for `--hold`, or for the client to list the tools.
    Hold,
    /// The proxy answers the client's handshake in place of a slow first child.
    FirstStart,
    /// The earliest time limit of a waiter.
    Waiter,
    /// Requests that are still open after the end of input are failed.
    Exit,
}

/// A timer is stopped, running or expired. It stays expired until it is started or stopped, and no
/// other timer or event moves it.
pub(super) struct Timers {
    now: Instant,
    deadlines: BTreeMap<Timer, Instant>,
}

impl Timers {
    pub(super) fn new(now: Instant) -> Self {
        Self {
            now,
            deadlines: BTreeMap::new(),
        }
    }

    pub(super) fn now(&self) -> Instant {
        self.now
    }

    pub(super) fn advance_to(&mut self, now: Instant) {
        for (timer, deadline) in &self.deadlines {
            if self.now < *deadline && *deadline <= now {
                tracing::debug!("timer {timer:?} expired");
            }
        }
        self.now = now;
    }

    pub(super) fn start(&mut self, timer: Timer, duration: Duration) {
        self.deadlines.insert(timer, self.now + duration);
    }

    pub(super) fn start_if_stopped(&mut self, timer: Timer, duration: Duration) {
        self.deadlines.entry(timer).or_insert(self.now + duration);
    }

    /// Sets the deadline, or with `None` stops the timer.
    pub(super) fn set(&mut self, timer: Timer, deadline: Option<Instant>) {
        match deadline {
            Some(deadline) => self.deadlines.insert(timer, deadline),
            None => self.deadlines.remove(&timer),
        };
    }

    pub(super) fn stop(&mut self, timer: Timer) {
        self.deadlines.remove(&timer);
    }

    pub(super) fn is_started(&self, timer: Timer) -> bool {
        self.deadlines.contains_key(&timer)
    }

    pub(super) fn is_running(&self, timer: Timer) -> bool {
        self.deadlines.get(&timer).is_some_and(|at| self.now < *at)
    }

    pub(super) fn has_expired(&self, timer: Timer) -> bool {
        self.deadlines.get(&timer).is_some_and(|at| *at <= self.now)
    }

    pub(super) fn next_deadline(&self) -> Option<Instant> {
        let deadlines = self.deadlines.values().copied();
        deadlines.filter(|at| self.now < *at).min()
    }
}
