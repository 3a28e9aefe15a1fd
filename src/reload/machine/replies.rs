//! The replies to those who wait on the proxy itself: its tools, the commands and the hook.

use std::time::Duration;

use super::ReloadProxy;
use crate::explain::{Failure, HowToReload, ReloadReply, Swap, ToolChanges};
use crate::reload::timers::Timer;
use crate::reload::waiters::{ReplyTo, Wants};
use crate::router::{Stamp, reach};

/// Claude Code does not wait for the list that `list_changed` prompts. Given this head start, it
/// has the new tools before the model reads of them.
const RELIST_DELAY: Duration = Duration::from_millis(100);

impl ReloadProxy {
    pub(super) fn reply_to_swap(&mut self, stamp: Stamp, swap: &Swap, changes: &ToolChanges) {
        self.watched.missing.clear();
        for reply_to in self.waiters.take_reloads(stamp) {
            // A model is also told of the earlier swaps that no note has mentioned.
            let untold = match (&reply_to, self.reloader.serving()) {
                (ReplyTo::Tool(_), Some(server)) => {
                    reach::take_untold_swap(&mut self.cx.client, &server.link)
                }
                _ => None,
            };
            let text = ReloadReply::Done {
                swap,
                changes: untold.as_ref().map_or(changes, |(_, changes)| changes),
                unbuilt: self.watched.unbuilt.as_ref(),
            }
            .to_string();
            if matches!(reply_to, ReplyTo::Tool(_)) && !changes.added.is_empty() {
                let time = self.cx.timers.now() + RELIST_DELAY;
                self.waiters.timed.push((reply_to, Wants::Text(text), time));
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
        for reply_to in self.waiters.take_reloads(self.reloader.stamps.code_stamp) {
            let reply = ReloadReply::Waiting {
                work,
                follows: self.reload_pending(),
                asked_by: match reply_to {
                    ReplyTo::Tool(_) => HowToReload::Tool,
                    ReplyTo::Control(_) => HowToReload::Command,
                },
            };
            reply_to.send(&mut self.cx, Err(reply.to_string()));
        }
        true
    }

    pub(super) fn answer_waiters(&mut self) {
        let is_stuck = self.work.waiting_long_on().is_some() || !self.cx.client.has_connected();
        let is_settled = is_stuck || !self.reload_pending();
        let has_tools = !self.reloader.servers().any(|it| it.link.is_listing());
        let due = self.waiters.timed.extract_if(.., |(_, wants, time)| {
            let is_ready = match wants {
                Wants::Settled => is_settled,
                Wants::Status { with_tools } => has_tools || !*with_tools,
                Wants::Text(_) => false,
            };
            is_ready || *time <= self.cx.timers.now()
        });
        for (reply_to, wants, _) in Vec::from_iter(due) {
            let text = match wants {
                Wants::Settled => String::new(),
                Wants::Status { with_tools } => self.report(with_tools),
                Wants::Text(text) => text,
            };
            reply_to.send(&mut self.cx, Ok(text));
        }
        let earliest = self.waiters.timed.iter().map(|(.., time)| *time).min();
        self.cx.timers.set(Timer::Waiter, earliest);
    }
}
