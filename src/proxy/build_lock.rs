//! The file that the proxies of one project lock while they build and start.

use std::fs::{File, TryLockError};
use std::future::pending;
use std::path::Path;
use std::time::{Duration, Instant};

use tokio::time::sleep_until;

use crate::state::build_lock_file;

const RETRY_INTERVAL: Duration = Duration::from_millis(20);

#[derive(Default)]
pub(super) struct LockFile {
    /// `None` where no state can be kept, and then nothing is locked.
    file: Option<File>,
    next_try: Option<Instant>,
}

impl LockFile {
    /// Returns whether the lock is held. If not, [`Self::locked`] goes on trying.
    pub(super) fn lock(&mut self, project_root: &Path) -> bool {
        self.file = build_lock_file(project_root).and_then(File::create).ok();
        let is_held = self.try_lock();
        if !is_held {
            tracing::info!("waiting for another proxy's build in this project");
        }
        is_held
    }

    pub(super) fn unlock(&mut self) {
        *self = Self::default();
    }

    /// Cancel-safe.
    pub(super) async fn locked(&mut self) {
        while let Some(next_try) = self.next_try {
            sleep_until(next_try.into()).await;
            if self.try_lock() {
                return;
            }
        }
        pending().await
    }

    fn try_lock(&mut self) -> bool {
        let is_taken = self
            .file
            .iter()
            .any(|it| matches!(it.try_lock(), Err(TryLockError::WouldBlock)));
        self.next_try = is_taken.then(|| Instant::now() + RETRY_INTERVAL);
        !is_taken
    }
}
