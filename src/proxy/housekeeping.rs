//! When the loop tidies up: soon after any activity, and now and then while it is idle.

use std::time::{Duration, Instant};

const AFTER_ACTIVITY: Duration = Duration::from_millis(250);
const IDLE_INTERVAL: Duration = Duration::from_secs(5);

pub(super) struct Housekeeping {
    deadline: Instant,
}

impl Housekeeping {
    pub(super) fn new() -> Self {
        let deadline = Instant::now() + AFTER_ACTIVITY;
        Self { deadline }
    }

    pub(super) fn deadline(&self) -> Instant {
        self.deadline
    }

    pub(super) fn on_activity(&mut self) {
        self.deadline = self.deadline.min(Instant::now() + AFTER_ACTIVITY);
    }

    /// Gives freed memory back to the system, which glibc's allocator does not do by itself.
    pub(super) fn trim_memory(&mut self) {
        self.deadline = Instant::now() + IDLE_INTERVAL;
        #[cfg(all(target_os = "linux", target_env = "gnu"))]
        // SAFETY: `malloc_trim` takes the allocator's lock, and has no preconditions.
        unsafe {
            libc::malloc_trim(0);
        }
    }
}
