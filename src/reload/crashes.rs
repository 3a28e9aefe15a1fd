//! How many crashes are answered with a restart.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

pub(super) const MOST_CRASHES: usize = 5;
const WINDOW: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(super) struct CrashBudget {
    recent: VecDeque<Instant>,
    /// Restarts that hang fail too slowly to fill the window, and must end as well.
    failed_restarts: usize,
}

impl CrashBudget {
    pub(super) fn on_crash(&mut self, now: Instant) {
        self.failed_restarts = 0;
        self.spend(now);
    }

    pub(super) fn on_failed_restart(&mut self, now: Instant) {
        self.failed_restarts += 1;
        self.spend(now);
    }

    pub(super) fn is_spent(&self) -> bool {
        self.recent.len() > MOST_CRASHES || self.failed_restarts >= MOST_CRASHES
    }

    pub(super) fn renew(&mut self) {
        *self = Self::default();
    }

    fn spend(&mut self, now: Instant) {
        self.recent.retain(|crash| now - *crash < WINDOW);
        self.recent.push_back(now);
    }
}
