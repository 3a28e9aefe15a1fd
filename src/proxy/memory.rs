//! Reuses one buffer while large messages flow, and gives memory back when they stop.
//!
//! Left alone, allocators do the reverse: they hand back and fault in each large buffer anew, and
//! glibc's then holds on to the last ones for good.

use std::pin::Pin;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::time::{Instant, Sleep, sleep};

/// The traffic, in bytes, after which there may be something to give back.
const WORTHWHILE: usize = 256 * 1024;
const DELAY: Duration = Duration::from_millis(250);

/// The buffer of the last large line that was written out, for the next one that is read.
static SPARE: Mutex<Option<Vec<u8>>> = Mutex::new(None);

pub(super) fn recycle(written: String) {
    if written.len() >= WORTHWHILE {
        *spare() = Some(written.into_bytes());
    }
}

pub(super) fn take_spare() -> Option<Vec<u8>> {
    spare().take()
}

fn spare() -> MutexGuard<'static, Option<Vec<u8>>> {
    SPARE.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(super) struct Memory {
    used: usize,
    timer: Pin<Box<Sleep>>,
}

impl Memory {
    pub(super) fn new() -> Self {
        // A buffer with a mapping of its own starts 16 bytes into a page, and some AMD processors
        // copy from a pipe to such an address at a third of their speed.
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

    /// Returns whether [`Self::give_back_when_idle`] now has a new time to wait for.
    pub(super) fn note_use(&mut self, bytes: usize) -> bool {
        let before = self.used;
        self.used = before.saturating_add(bytes);
        let is_worthwhile = bytes >= WORTHWHILE || before < WORTHWHILE && self.used >= WORTHWHILE;
        if is_worthwhile {
            self.timer.as_mut().reset(Instant::now() + DELAY);
        }
        is_worthwhile
    }

    /// Cancel-safe. It never returns while there is nothing to give back.
    pub(super) async fn give_back_when_idle(&mut self) {
        if self.used < WORTHWHILE {
            return std::future::pending().await;
        }
        self.timer.as_mut().await;
        self.used = 0;
        drop(take_spare());
        #[cfg(all(target_os = "linux", target_env = "gnu"))]
        // SAFETY: `malloc_trim` takes the allocator's lock, and has no preconditions.
        unsafe {
            libc::malloc_trim(0);
        }
    }
}
