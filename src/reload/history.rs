//! What has become of the attempts so far, as `status` tells it.

use super::status::{LastReload, LastToolChanges};
use crate::explain::Failure;
use crate::router::Stamp;

#[derive(Default)]
pub(super) struct History {
    pub(super) reloads: u64,
    pub(super) last_reload: Option<LastReload>,
    pub(super) errors: u64,
    /// Code that did not build or start, until code at least as new serves.
    pub(super) failed: Option<(Stamp, Failure)>,
    /// A crash or failed restart since the last swap or failed attempt.
    pub(super) crash: Option<Failure>,
    pub(super) tool_changes: Option<LastToolChanges>,
}

impl History {
    /// Why the newest code that was tried does not serve.
    pub(super) fn failure(&self) -> Option<&Failure> {
        self.failed.as_ref().map(|(_, failure)| failure)
    }

    pub(super) fn last_error(&self) -> Option<&Failure> {
        self.crash.as_ref().or(self.failure())
    }
}
