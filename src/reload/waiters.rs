//! Those who wait for a reply from the proxy itself: calls to its tools, `restart` and the hook.

use std::time::{Duration, Instant};

use super::attempt::SETTLE_TIMEOUT;
use super::context::Context;
use super::event::{Action, ControlId};
use super::timers::Timer;
use crate::explain::HowToReload;
use crate::router::{OwnCall, Stamp};
use crate::wire::Id;

/// How long the hook waits for a reload's outcome.
const HOOK_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(super) struct Waiters(Vec<(ReplyTo, Wants)>);

pub(super) enum ReplyTo {
    Tool(OwnCall),
    Control(ControlId),
}

enum Wants {
    /// The outcome of a reload to code at least as new as `stamp`.
    Reload {
        stamp: Stamp,
        force: bool,
    },
    /// A reply once no reload is pending.
    Settled {
        until: Instant,
    },
    Status {
        with_tools: bool,
        until: Instant,
    },
    Delayed {
        text: String,
        until: Instant,
    },
}

/// What waiters other than those for a reload are waiting for.
pub(super) struct Awaited {
    pub(super) is_settled: bool,
    pub(super) has_tools: bool,
}

pub(super) enum DueReply {
    Status { with_tools: bool },
    Text(String),
}

impl ReplyTo {
    pub(super) fn send(self, cx: &mut Context, outcome: Result<String, String>) {
        match self {
            Self::Tool(call) => cx.client.answer_own_call(&call, outcome),
            Self::Control(id) => cx.act(Action::Reply(id, outcome)),
        }
    }

    pub(super) fn asked_by(&self) -> HowToReload {
        match self {
            Self::Tool(_) => HowToReload::Tool,
            Self::Control(_) => HowToReload::Command,
        }
    }
}

impl Waiters {
    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn want_reload(&self) -> bool {
        self.0
            .iter()
            .any(|(_, wants)| matches!(wants, Wants::Reload { .. }))
    }

    pub(super) fn force_reload(&self) -> bool {
        self.0
            .iter()
            .any(|(_, wants)| matches!(wants, Wants::Reload { force: true, .. }))
    }

    pub(super) fn await_reload(&mut self, reply_to: ReplyTo, stamp: Stamp, force: bool) {
        self.0.push((reply_to, Wants::Reload { stamp, force }));
    }

    pub(super) fn await_settled(&mut self, id: ControlId, now: Instant) {
        let until = now + HOOK_TIMEOUT;
        self.0
            .push((ReplyTo::Control(id), Wants::Settled { until }));
    }

    pub(super) fn await_status(&mut self, call: OwnCall, with_tools: bool, now: Instant) {
        let until = now + SETTLE_TIMEOUT;
        self.0
            .push((ReplyTo::Tool(call), Wants::Status { with_tools, until }));
    }

    pub(super) fn reply_at(&mut self, until: Instant, reply_to: ReplyTo, text: String) {
        self.0.push((reply_to, Wants::Delayed { text, until }));
    }

    /// A cancelled call asks for nothing any more, least of all to end others by force.
    pub(super) fn cancel(&mut self, id: &Id) {
        self.0
            .retain(|(reply_to, _)| !matches!(reply_to, ReplyTo::Tool(call) if call.id == *id));
    }

    pub(super) fn withdraw(&mut self, id: ControlId) {
        self.0
            .retain(|(reply_to, _)| !matches!(reply_to, ReplyTo::Control(it) if *it == id));
    }

    /// Takes those who asked for a reload to code no newer than `tried`.
    pub(super) fn take_reloads(&mut self, tried: Stamp) -> Vec<ReplyTo> {
        let taken = self.0.extract_if(
            ..,
            |(_, wants)| matches!(wants, Wants::Reload { stamp, .. } if *stamp <= tried),
        );
        taken.map(|(reply_to, _)| reply_to).collect()
    }

    /// Takes those whose wait is over, each with its reply.
    pub(super) fn take_due(&mut self, now: Instant, awaited: &Awaited) -> Vec<(ReplyTo, DueReply)> {
        let due = self.0.extract_if(.., |(_, wants)| {
            let is_ready = match wants {
                Wants::Settled { .. } => awaited.is_settled,
                Wants::Status { with_tools, .. } => awaited.has_tools || !*with_tools,
                Wants::Reload { .. } | Wants::Delayed { .. } => false,
            };
            is_ready || wants.until().is_some_and(|until| until <= now)
        });
        due.map(|(reply_to, wants)| match wants {
            Wants::Status { with_tools, .. } => (reply_to, DueReply::Status { with_tools }),
            Wants::Delayed { text, .. } => (reply_to, DueReply::Text(text)),
            Wants::Reload { .. } | Wants::Settled { .. } => {
                (reply_to, DueReply::Text(String::new()))
            }
        })
        .collect()
    }

    pub(super) fn set_timer(&self, cx: &mut Context) {
        let earliest = self.0.iter().filter_map(|(_, wants)| wants.until()).min();
        cx.timers.set(Timer::Waiter, earliest);
    }
}

impl Wants {
    fn until(&self) -> Option<Instant> {
        match self {
            Self::Reload { .. } => None,
            Self::Settled { until } | Self::Status { until, .. } | Self::Delayed { until, .. } => {
                Some(*until)
            }
        }
    }
}
