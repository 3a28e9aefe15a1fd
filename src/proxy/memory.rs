//! Keeps freed memory while large messages flow, and gives it back when they stop.
//!
//! Left alone, glibc does the reverse: it hands back and faults in each buffer anew, and then holds
//! on to the last ones for good.

use std::pin::Pin;
use std::time::Duration;

use tokio::time::{Instant, Sleep, sleep};

/// The traffic, in bytes, after which there may be something to give back.
const WORTHWHILE: usize = 256 * 1024;
const DELAY: Duration = Duration::from_millis(250);

pub(super) struct Memory {
    used: usize,
    timer: Pin<Box<Sleep>>,
}

impl Memory {
    pub(super) fn new() -> Self {
        #[cfg(all(target_os = "linux", target_env = "gnu"))]
        // SAFETY: `mallopt` takes the allocator's lock, and has no preconditions.
        unsafe {
            libc::mallopt(libc::M_MMAP_THRESHOLD, 8 << 20);
            libc::mallopt(libc::M_TRIM_THRESHOLD, 16 << 20);
        }
        Self {
            used: 0,
            timer: Box::pin(sleep(Duration::ZERO)),
        }
    }

    pub(super) fn note_use(&mut self, bytes: usize) {
        let before = self.used;
        self.used = before.saturating_add(bytes);
        if bytes >= WORTHWHILE || before < WORTHWHILE && self.used >= WORTHWHILE {
            self.timer.as_mut().reset(Instant::now() + DELAY);
        }
    }

    /// Cancel-safe. It never returns while there is nothing to give back.
    pub(super) async fn give_back_when_idle(&mut self) {
        if self.used < WORTHWHILE {
            return std::future::pending().await;
        }
        self.timer.as_mut().await;
        self.used = 0;
        #[cfg(all(target_os = "linux", target_env = "gnu"))]
        // SAFETY: `malloc_trim` takes the allocator's lock, and has no preconditions.
        unsafe {
            libc::malloc_trim(0);
        }
    }
}
