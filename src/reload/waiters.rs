//! Those who wait for a reply from the proxy itself: calls to its tools, `restart` and the hook.

use std::time::Instant;

use super::context::Context;
use super::event::{Action, ControlId};
use crate::router::{OwnCall, Stamp};

#[derive(Default)]
pub(super) struct Waiters {
    /// Each waits for the outcome of a reload.
    pub(super) reloads: Vec<ReloadWaiter>,
    /// Each is answered at its time, if not before.
    pub(super) timed: Vec<(ReplyTo, Wants, Instant)>,
}

pub(super) struct ReloadWaiter {
    pub(super) reply_to: ReplyTo,
    /// The code must be at least this new.
    pub(super) stamp: Stamp,
    pub(super) force: bool,
}

pub(super) enum ReplyTo {
    Tool(OwnCall),
    Control(ControlId),
}

pub(super) enum Wants {
    /// An empty reply, once no reload is pending.
    Settled,
    Status {
        with_tools: bool,
    },
    Text(String),
}

impl ReplyTo {
    pub(super) fn send(self, cx: &mut Context, outcome: Result<String, String>) {
        match self {
            Self::Tool(call) => cx.client.answer_own_call(&call, outcome),
            Self::Control(id) => cx.act(Action::Reply(id, outcome)),
        }
    }
}

impl Waiters {
    pub(super) fn is_empty(&self) -> bool {
        self.reloads.is_empty() && self.timed.is_empty()
    }

    pub(super) fn want_reload(&self) -> bool {
        !self.reloads.is_empty()
    }

    /// One who has gone asks for nothing any more, least of all to end others' calls by force.
    pub(super) fn remove(&mut self, has_gone: impl Fn(&ReplyTo) -> bool) {
        self.reloads.retain(|it| !has_gone(&it.reply_to));
        self.timed.retain(|(reply_to, ..)| !has_gone(reply_to));
    }

    /// Takes those who asked for a reload to code no newer than `tried`.
    pub(super) fn take_reloads(&mut self, tried: Stamp) -> Vec<ReplyTo> {
        let taken = self.reloads.extract_if(.., |it| it.stamp <= tried);
        taken.map(|it| it.reply_to).collect()
    }
}
