//! Whether a crash is answered with a restart.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use crate::explain::Fault;

const MOST_CRASHES: usize = 5;
const WINDOW: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(super) struct Crashes {
    /// A crash that no start has followed yet.
    pub(super) pending: Option<Fault>,
    recent: VecDeque<Instant>,
    /// Restarts that hang fail too slowly to fill the window, and must end as well.
    failed_restarts: usize,
}

impl Crashes {
    pub(super) fn on_crash(&mut self, now: Instant, fault: Fault) {
        self.pending = Some(fault);
        self.failed_restarts = 0;
        self.count(now);
    }

    /// A lost session is mended as a crash is, but does not count as one.
    pub(super) fn on_session_lost(&mut self) {
        self.pending = Some(Fault::SessionLost);
    }

    pub(super) fn on_failed_restart(&mut self, now: Instant) {
        self.failed_restarts += 1;
        self.count(now);
    }

    pub(super) fn restart_wanted(&self) -> bool {
        self.pending.is_some() && self.exceeded_limit().is_none()
    }

    /// The limit, if there have been more crashes than that.
    pub(super) fn exceeded_limit(&self) -> Option<usize> {
        let is_over = self.recent.len() > MOST_CRASHES || self.failed_restarts >= MOST_CRASHES;
        is_over.then_some(MOST_CRASHES)
    }

    pub(super) fn reset_count(&mut self) {
        self.recent.clear();
        self.failed_restarts = 0;
    }

    fn count(&mut self, now: Instant) {
        self.recent.retain(|crash| now - *crash < WINDOW);
        self.recent.push_back(now);
    }
}
