//! The time of the current event, and the next time at which anything can change.

use std::time::Instant;

/// Asking whether a time has come sets the alarm for it, so no timer can be forgotten or left behind.
pub(super) struct Clock {
    now: Instant,
    next_wake: Option<Instant>,
}

impl Clock {
    pub(super) fn new(now: Instant) -> Self {
        Self {
            now,
            next_wake: None,
        }
    }

    pub(super) fn now(&self) -> Instant {
        self.now
    }

    pub(super) fn has_reached(&mut self, time: Instant) -> bool {
        if time > self.now {
            self.wake_at(time);
        }
        time <= self.now
    }

    pub(super) fn wake_at(&mut self, time: Instant) {
        self.next_wake = Some(self.next_wake.map_or(time, |earlier| earlier.min(time)));
    }

    pub(super) fn next_wake(&self) -> Option<Instant> {
        self.next_wake
    }
}
