//! Gives freed memory back to the system, which glibc's allocator does not do by itself.

use std::time::{Duration, Instant};

const TRIM_DELAY: Duration = Duration::from_millis(250);

/// Trims a while after any activity, and never while the proxy stays idle.
#[derive(Default)]
pub(super) struct Trimmer {
    deadline: Option<Instant>,
}

impl Trimmer {
    pub(super) fn deadline(&self) -> Option<Instant> {
        self.deadline
    }

    pub(super) fn schedule(&mut self) {
        self.deadline
            .get_or_insert_with(|| Instant::now() + TRIM_DELAY);
    }

    pub(super) fn trim(&mut self) {
        self.deadline = None;
        #[cfg(all(target_os = "linux", target_env = "gnu"))]
        // SAFETY: `malloc_trim` takes the allocator's lock, and has no preconditions.
        unsafe {
            libc::malloc_trim(0);
        }
    }
}
