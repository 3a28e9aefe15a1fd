//! What has become of the attempts so far, as `status` tells it.

use super::status::{LastReload, LastToolChanges};
use crate::explain::{Failure, SecondStart, Times, ToolChanges};
use crate::router::Stamp;

#[derive(Default)]
pub(super) struct History {
    reloads: u64,
    pub(super) last_reload: Option<LastReload>,
    errors: u64,
    /// Code that did not build or start, until code at least as new serves.
    failed: Option<(Stamp, Failure)>,
    /// A crash or failed restart since the last swap or failed attempt.
    crash: Option<Failure>,
    tool_changes: Option<LastToolChanges>,
}

impl History {
    pub(super) fn reloads(&self) -> u64 {
        self.reloads
    }

    pub(super) fn errors(&self) -> u64 {
        self.errors
    }

    /// Why the newest code that was tried does not serve.
    pub(super) fn failure(&self) -> Option<&Failure> {
        self.failed.as_ref().map(|(_, failure)| failure)
    }

    pub(super) fn last_error(&self) -> Option<&Failure> {
        self.crash.as_ref().or(self.failure())
    }

    pub(super) fn tool_changes(&self) -> Option<&LastToolChanges> {
        self.tool_changes.as_ref()
    }

    pub(super) fn on_failure(&mut self, stamp: Stamp, failure: Failure) {
        self.errors += 1;
        (self.failed, self.crash) = (Some((stamp, failure)), None);
    }

    pub(super) fn on_crash(&mut self, failure: Failure) {
        self.errors += 1;
        self.crash = Some(failure);
    }

    pub(super) fn on_reverted(&mut self) {
        self.failed = None;
    }

    pub(super) fn on_reload(&mut self, times: Times, second_start: Option<SecondStart>) {
        self.last_reload = Some(LastReload::new(times, second_start));
        self.reloads += 1;
    }

    pub(super) fn on_swap(&mut self, stamp: Stamp, changes: &ToolChanges) {
        self.crash = None;
        // After a crash, an older build may run while the reason for that still holds.
        self.failed.take_if(|(failed, _)| *failed <= stamp);
        if let Some(details) = changes.details() {
            let reload = self.reloads;
            self.tool_changes = Some(LastToolChanges { reload, details });
        }
    }
}
