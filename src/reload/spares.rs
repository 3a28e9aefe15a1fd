//! The spares: servers that have imported their dependencies, and wait to be released.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use super::child::Child;
use super::context::Context;
use super::event::{Connection, KeepSpares, Settings};
use super::warmth::LEAST_GAIN;
use crate::explain::{SpareState, Times};
use crate::preload::{Cold, SpareEvent};
use crate::watch::Generation;

/// How long a spare that is ready gets to say that it has been released.
const RELEASE_TIMEOUT: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct Spares {
    /// The oldest first.
    waiting: VecDeque<Spare>,
    /// Why the last one was lost. No other is started until an attempt has ended.
    pub(super) loss: Option<Cold>,
    /// The statement of the project at which the last one's imports ended.
    pub(super) end: Option<String>,
    /// A reload has taken two starts: a trial beside the old server, and one without it.
    pub(super) has_seen_trial: bool,
    last_cold_start: Duration,
    /// What the last reload spent on its build and on the old server's exit.
    rest_of_reload: Duration,
}

struct Spare {
    child: Child,
    began: Instant,
    /// How long its imports took, once it is ready.
    import_time: Option<Duration>,
    loss: Option<Cold>,
}

/// A spare that is to be released.
pub(super) struct Release {
    pub(super) child: Child,
    /// When it must have gone on.
    pub(super) deadline: Instant,
    /// How far it is ahead of a cold start.
    pub(super) lead: Duration,
}

/// Whether spares are kept at this time, if the server allows.
pub(super) fn are_wanted(settings: &Settings, is_editing: bool) -> bool {
    match settings.keep_spares {
        KeepSpares::Never => false,
        KeepSpares::WhileEditing => is_editing && settings.preload,
        KeepSpares::Always => true,
    }
}

impl Spares {
    pub(super) fn state(&self, settings: &Settings) -> SpareState {
        let why_none = settings.warm_obstacle.or(self.loss);
        match self.waiting.front() {
            None => SpareState::None(why_none.unwrap_or(Cold::NoSpare)),
            Some(_) if !self.are_ready() || self.have_room(settings) => SpareState::Importing,
            Some(_) => SpareState::Ready,
        }
    }

    pub(super) fn pids(&self) -> Vec<u32> {
        self.waiting.iter().flat_map(|it| it.child.pid).collect()
    }

    /// They start one at a time, to leave the serving child its share of the machine.
    pub(super) fn have_room(&self, settings: &Settings) -> bool {
        let has_trials = self.has_seen_trial || settings.connection == Connection::FixedPort;
        let wanted = 1 + usize::from(has_trials && !settings.stop_first);
        settings.warm_obstacle.or(self.loss).is_none()
            && self.waiting.len() < wanted
            && self.are_ready()
    }

    pub(super) fn add(&mut self, child: Child, now: Instant) {
        self.waiting.push_back(Spare {
            child,
            began: now,
            import_time: None,
            loss: None,
        });
    }

    pub(super) fn child_mut(&mut self, generation: Generation) -> Option<&mut Child> {
        self.find(generation).map(|spare| &mut spare.child)
    }

    pub(super) fn on_event(&mut self, cx: &Context, generation: Generation, event: SpareEvent) {
        let cold_reload = self.last_cold_start + self.rest_of_reload;
        match (self.find(generation), event) {
            (Some(spare), SpareEvent::Ready { end }) => {
                let gain = cx.timers.now() - spare.began;
                spare.import_time = Some(gain);
                if gain * LEAST_GAIN < cold_reload && cx.settings.keep_spares != KeepSpares::Always
                {
                    spare.loss = Some(Cold::LittleGain);
                }
                self.end = Some(end).filter(|end| !end.is_empty());
            }
            (Some(spare), SpareEvent::Cold(why)) => spare.loss = Some(why),
            _ => {}
        }
    }

    /// `cold_start` is how long the new server would have taken without a spare.
    pub(super) fn on_swap(&mut self, cold_start: Duration, times: Times) {
        self.last_cold_start = cold_start;
        self.rest_of_reload = times.build + times.old_exit;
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

    /// The spare to release, or why there is none.
    pub(super) fn take(&mut self, now: Instant) -> Result<Release, Cold> {
        let loss = self.loss.unwrap_or(Cold::NoSpare);
        let spare = self.waiting.pop_front().ok_or(loss)?;
        let deadline = match spare.import_time {
            Some(_) => now + RELEASE_TIMEOUT,
            // One that is still importing is ahead of a cold start, unless it is long overdue.
            None => spare.began + 2 * self.last_cold_start + RELEASE_TIMEOUT,
        };
        if deadline <= now {
            self.waiting.push_front(spare);
            return Err(Cold::SpareHung);
        }
        let lead = spare.import_time.unwrap_or(now - spare.began);
        Ok(Release {
            child: spare.child,
            deadline,
            lead,
        })
    }

    /// All of them, which are to be stopped.
    pub(super) fn take_all(&mut self) -> Vec<Child> {
        self.waiting.drain(..).map(|spare| spare.child).collect()
    }

    fn are_ready(&self) -> bool {
        self.waiting.iter().all(|it| it.import_time.is_some())
    }

    fn find(&mut self, generation: Generation) -> Option<&mut Spare> {
        let mut spares = self.waiting.iter_mut();
        spares.find(|spare| spare.child.generation == generation)
    }
}
