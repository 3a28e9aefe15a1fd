//! The replies to those who wait on the proxy itself: its tools, the commands and the hook.

use std::time::Duration;

use super::ReloadProxy;
use crate::explain::{Failure, ReloadReply, Swap, ToolChanges};
use crate::reload::waiters::{Awaited, DueReply, ReplyTo};
use crate::router::Stamp;

/// Claude Code does not wait for the list that `list_changed` prompts. Given this head start, it
/// has the new tools before the model reads of them.
const RELIST_DELAY: Duration = Duration::from_millis(100);

impl ReloadProxy {
    pub(super) fn reply_to_swap(&mut self, stamp: Stamp, swap: &Swap, changes: &ToolChanges) {
        self.watched.missing.clear();
        for reply_to in self.waiters.take_reloads(stamp) {
            // A model is also told of the earlier swaps that no note has mentioned.
            let untold = match (&reply_to, self.reloader.serving()) {
                (ReplyTo::Tool(_), Some(server)) => self.cx.client.take_untold_swap(server.link()),
                _ => None,
            };
            let text = ReloadReply::Done {
                swap,
                changes: untold.as_ref().map_or(changes, |(_, changes)| changes),
                unbuilt: self.watched.unbuilt.as_ref(),
            }
            .to_string();
            if matches!(reply_to, ReplyTo::Tool(_)) && !changes.added.is_empty() {
                self.waiters
                    .reply_at(self.cx.timers.now() + RELIST_DELAY, reply_to, text);
            } else {
                reply_to.send(&mut self.cx, Ok(text));
            }
        }
    }

    pub(super) fn reply_to_failure(&mut self, stamp: Stamp, failure: &Failure) {
        let missing = std::mem::take(&mut self.watched.missing);
        let reply = ReloadReply::Failed {
            failure,
            missing: &missing,
            keeps_serving: self.reloader.serving().is_some(),
        };
        for reply_to in self.waiters.take_reloads(stamp) {
            reply_to.send(&mut self.cx, Err(reply.to_string()));
        }
    }

    /// Tells those who asked for a reload what it waits on, if that lasts. Returns whether any had.
    pub(super) fn refuse_blocked_reloads(&mut self) -> bool {
        let (Some(work), true) = (self.work.waiting_long_on(), self.waiters.want_reload()) else {
            return false;
        };
        for reply_to in self
            .waiters
            .take_reloads(self.reloader.stamps().code_stamp())
        {
            let reply = ReloadReply::Waiting {
                work,
                follows: self.view().reload_pending(),
                asked_by: reply_to.asked_by(),
            };
            reply_to.send(&mut self.cx, Err(reply.to_string()));
        }
        true
    }

    pub(super) fn answer_waiters(&mut self) {
        let is_stuck = self.work.waiting_long_on().is_some() || !self.cx.client.has_connected();
        let awaited = Awaited {
            is_settled: is_stuck || !self.view().reload_pending(),
            has_tools: !self.reloader.servers().any(|it| it.link().is_listing()),
        };
        for (reply_to, reply) in self.waiters.take_due(self.cx.timers.now(), &awaited) {
            let text = match reply {
                DueReply::Status { with_tools } => self.view().report(with_tools),
                DueReply::Text(text) => text,
            };
            reply_to.send(&mut self.cx, Ok(text));
        }
        self.waiters.set_timer(&mut self.cx);
    }
}
