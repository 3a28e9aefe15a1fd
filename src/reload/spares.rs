//! The spares of `--warm`: servers that have imported their dependencies, and wait to be released.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use super::child::Child;
use super::event::{Connection, Settings};
use crate::explain::SpareState;
use crate::preload::Cold;
use crate::router::Generation;
use crate::watch::SpareEvent;

/// How long a spare that is ready gets to say that it has been released.
const RELEASE_TIMEOUT: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct Spares {
    /// The oldest first.
    waiting: VecDeque<Spare>,
    /// Why the last one was lost. No other is started until a server has been.
    loss: Option<Cold>,
    /// Why they leave some imports to the server.
    limit: Option<Cold>,
    /// A reload has taken two starts: a trial beside the old server, and one without it.
    has_seen_trial: bool,
    last_cold_start: Duration,
}

struct Spare {
    child: Child,
    began: Instant,
    is_ready: bool,
    loss: Option<Cold>,
}

impl Spares {
    pub(super) fn state(&self, settings: &Settings) -> Option<SpareState> {
        let why_none = settings.warm_obstacle.or(self.loss);
        settings.warm.then(|| match self.waiting.front() {
            None => SpareState::None(why_none.unwrap_or(Cold::NoSpare)),
            Some(_) if self.waiting.iter().any(|it| !it.is_ready) => SpareState::Importing,
            Some(_) if self.want_another(settings) => SpareState::Importing,
            Some(_) => SpareState::Ready(self.limit),
        })
    }

    pub(super) fn pids(&self) -> Vec<u32> {
        self.waiting.iter().flat_map(|it| it.child.pid()).collect()
    }

    /// They start one at a time, to leave the serving child its share of the machine.
    pub(super) fn want_another(&self, settings: &Settings) -> bool {
        let has_trials = self.has_seen_trial || settings.connection == Connection::FixedPort;
        let wanted = 1 + usize::from(has_trials && !settings.stop_first);
        settings.warm
            && settings.warm_obstacle.or(self.loss).is_none()
            && self.waiting.len() < wanted
            && self.waiting.iter().all(|it| it.is_ready)
    }

    pub(super) fn add(&mut self, child: Child, now: Instant) {
        self.waiting.push_back(Spare {
            child,
            began: now,
            is_ready: false,
            loss: None,
        });
    }

    pub(super) fn child_mut(&mut self, generation: Generation) -> Option<&mut Child> {
        self.find(generation).map(|spare| &mut spare.child)
    }

    pub(super) fn on_event(&mut self, generation: Generation, event: SpareEvent) {
        match (self.find(generation), event) {
            (Some(spare), SpareEvent::Ready { limit }) => {
                spare.is_ready = true;
                self.limit = limit;
            }
            (Some(spare), SpareEvent::Cold(why)) => spare.loss = Some(why),
            _ => {}
        }
    }

    pub(super) fn on_trial(&mut self) {
        self.has_seen_trial = true;
    }

    pub(super) fn on_cold_start(&mut self, took: Duration) {
        self.last_cold_start = took;
    }

    /// A spare that has given up or exited, which is to be stopped.
    pub(super) fn take_lost(&mut self) -> Option<Child> {
        let is_lost = |it: &Spare| it.loss.is_some() || it.child.fault().is_some();
        let spare = self
            .waiting
            .remove(self.waiting.iter().position(is_lost)?)?;
        self.loss = Some(spare.loss.unwrap_or(Cold::SpareEnded));
        Some(spare.child)
    }

    /// The spare to release, and the time by which it must have gone on; or why there is none.
    pub(super) fn take(&mut self, now: Instant) -> Result<(Child, Instant), Cold> {
        let loss = self.loss.take().unwrap_or(Cold::NoSpare);
        let spare = self.waiting.pop_front().ok_or(loss)?;
        if spare.is_ready {
            return Ok((spare.child, now + RELEASE_TIMEOUT));
        }
        // One that is still importing is ahead of a cold start, unless it is long overdue.
        let deadline = spare.began + 2 * self.last_cold_start + RELEASE_TIMEOUT;
        if deadline <= now {
            self.waiting.push_front(spare);
            return Err(Cold::SpareHung);
        }
        Ok((spare.child, deadline))
    }

    /// All of them, which are to be stopped.
    pub(super) fn take_all(&mut self) -> Vec<Child> {
        self.loss = None;
        self.waiting.drain(..).map(|spare| spare.child).collect()
    }

    fn find(&mut self, generation: Generation) -> Option<&mut Spare> {
        let mut spares = self.waiting.iter_mut();
        spares.find(|spare| spare.child.generation() == generation)
    }
}

/// How a server was started. A released spare may serve only once it is `Confirmed`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Warmth {
    Cold(Option<Cold>),
    Releasing,
    Released,
    /// It has answered, and has imported what a cold start would have.
    Confirmed,
    Refused(Cold),
}

impl Warmth {
    pub(super) fn after(self, event: SpareEvent) -> Self {
        match (self, event) {
            (Self::Cold(_) | Self::Confirmed | Self::Refused(_), _)
            | (_, SpareEvent::Ready { .. }) => self,
            (_, SpareEvent::Released) => Self::Released,
            (_, SpareEvent::Confirmed) => Self::Confirmed,
            (_, SpareEvent::Cold(why)) => Self::Refused(why),
        }
    }

    pub(super) fn is_warm(self) -> bool {
        !matches!(self, Self::Cold(_))
    }

    pub(super) fn may_serve(self) -> bool {
        matches!(self, Self::Cold(_) | Self::Confirmed)
    }
}
