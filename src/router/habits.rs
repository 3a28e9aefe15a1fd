//! What the server and the client have been seen to do after a handshake or a change of tools.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use super::held::HeldLine;

/// Claude Code lists at most once a second.
const RELIST_TIMEOUT: Duration = Duration::from_millis(1500);

/// What the server has been seen to do just after its handshake.
#[derive(Default)]
pub(super) struct Habits {
    pub(super) asks_for_roots: bool,
    pub(super) adds_tools_late: bool,
}

/// Holds back calls until the client has listed the tools again: those whose answers it would check
/// against an old `outputSchema`, and any `reload_call`, as the client's rules cover what it has listed.
#[derive(Default)]
pub(super) struct Relist {
    tools: BTreeSet<String>,
    until: Option<Instant>,
}

impl Relist {
    /// The client has just been told of a change, in which these tools got new output schemas.
    pub(super) fn begin(&mut self, tools: BTreeSet<String>, now: Instant) {
        // A client that let the last such wait run out does not list again.
        let was_ignored = self.until.is_some_and(|until| until <= now);
        if !was_ignored {
            self.tools.extend(tools);
            self.until = Some(now + RELIST_TIMEOUT);
        }
    }

    pub(super) fn is_awaited(&self, now: Instant) -> bool {
        self.until.is_some_and(|until| now < until)
    }

    /// Until when `held` waits.
    pub(super) fn holds_back(&self, held: &HeldLine) -> Option<Instant> {
        let tool = held.called_tool()?;
        self.until
            .filter(|_| held.is_through_reload_call || self.tools.contains(tool))
    }
}
