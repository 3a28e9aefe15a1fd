//! Those who wait to hear from the proxy itself: its own tools' callers, `restart` and the hook.

use std::mem;
use std::time::{Duration, Instant};

use super::due::Blocker;
use super::swap::LIST_PATIENCE;
use super::{Action, ReloadProxy, Ticket};
use crate::router::{Caller, Changes};
use crate::wire::Id;

/// How long the hook waits for a reload's outcome.
const SETTLE_PATIENCE: Duration = Duration::from_secs(5);
/// Claude Code does not wait for the list that `list_changed` prompts. Given this head start, it
/// has the new tools before the model reads of them.
const RELIST_TIME: Duration = Duration::from_millis(100);

pub(super) enum Waiter {
    /// Wants the outcome of a reload to code at least as new as `stamp`.
    Reload {
        asker: Asker,
        stamp: u64,
        force: bool,
    },
    Settle {
        ticket: Ticket,
        until: Instant,
    },
    /// Wants the status once the tools are listed.
    Status {
        caller: Caller,
        tools: bool,
        until: Instant,
    },
    Answer {
        caller: Caller,
        text: String,
        at: Instant,
    },
}

pub(super) enum Asker {
    Tool(Caller),
    Command(Ticket),
}

impl ReloadProxy {
    pub(super) fn is_asked(&self) -> bool {
        self.waiters
            .iter()
            .any(|waiter| matches!(waiter, Waiter::Reload { .. }))
    }

    pub(super) fn is_forced(&self) -> bool {
        self.waiters
            .iter()
            .any(|waiter| matches!(waiter, Waiter::Reload { force: true, .. }))
    }

    pub(super) fn on_reload_asked(&mut self, asker: Asker, force: bool) {
        if self.awaits_client() {
            return self.tell(
                asker,
                Err("Not reloaded: no client has connected yet.".to_owned()),
            );
        }
        self.crash_budget.renew();
        self.wanted_stamp = self.code_stamp;
        self.waiters.push(Waiter::Reload {
            asker,
            stamp: self.code_stamp,
            force,
        });
    }

    /// A cancelled call asks for nothing any more, least of all to end others by force.
    pub(super) fn on_withdrawn(&mut self, id: &Id) {
        self.waiters.retain(|waiter| !matches!(waiter, Waiter::Reload { asker: Asker::Tool(caller), .. } if caller.id == *id));
    }

    pub(super) fn on_settle(&mut self, ticket: Ticket) {
        self.wanted_stamp = self.code_stamp;
        self.waiters.push(Waiter::Settle {
            ticket,
            until: self.clock.now() + SETTLE_PATIENCE,
        });
    }

    pub(super) fn on_status_asked(&mut self, caller: Caller, tools: bool) {
        if tools {
            self.router.learn_serving_tools();
        }
        self.waiters.push(Waiter::Status {
            caller,
            tools,
            until: self.clock.now() + LIST_PATIENCE,
        });
    }

    /// Tells those who asked for a reload what it waits on, if that lasts. Returns whether any had.
    pub(super) fn turn_away_askers(&mut self, blocker: Option<&Blocker>) -> bool {
        let Some(Blocker::Lasting(work)) = blocker else {
            return false;
        };
        let askers = self.take_askers(u64::MAX);
        let then = if self.reload_pending() {
            "It follows when that ends"
        } else {
            "Ask again when that ends"
        };
        let any = !askers.is_empty();
        for asker in askers {
            let force = if matches!(asker, Asker::Tool(_)) {
                "`force: true`"
            } else {
                "--force"
            };
            let text = format!(
                "Not reloaded: the reload waits on {work}. {then}, or pass {force} to end it now."
            );
            self.tell(asker, Err(text));
        }
        any
    }

    pub(super) fn tell_askers_of_swap(&mut self, stamp: u64, headline: &str, changes: &Changes) {
        let this_swap = changes.details().map_or_else(
            || headline.to_owned(),
            |tools| format!("{headline}\n{tools}"),
        );
        let unbuilt = self
            .status
            .unbuilt
            .as_ref()
            .map(|why| format!("\nIt still runs older code: {why}."));
        let unbuilt = unbuilt.unwrap_or_default();
        for asker in self.take_askers(stamp) {
            let Asker::Tool(caller) = asker else {
                self.tell(asker, Ok(format!("{this_swap}{unbuilt}")));
                continue;
            };
            let text = self
                .router
                .take_untold_swap()
                .unwrap_or_else(|| this_swap.clone())
                + &unbuilt;
            let at = self.clock.now()
                + if changes.adds_tools() {
                    RELIST_TIME
                } else {
                    Duration::ZERO
                };
            self.waiters.push(Waiter::Answer { caller, text, at });
        }
    }

    pub(super) fn tell_askers_of_failure(&mut self, stamp: u64, cause: &str) {
        let outcome = if self.serving.is_some() {
            "the older code keeps serving"
        } else {
            "no server is running"
        };
        for asker in self.take_askers(stamp) {
            self.tell(
                asker,
                Err(format!("The reload failed, and {outcome}: {cause}")),
            );
        }
    }

    /// Answers those whose time has come. `is_stuck` says that the reload waits on lasting work.
    pub(super) fn answer_waiters(&mut self, is_stuck: bool) {
        let is_settled = !self.reload_pending() || is_stuck || self.awaits_client();
        for waiter in mem::take(&mut self.waiters) {
            match waiter {
                Waiter::Settle { ticket, until } if is_settled || self.clock.has_reached(until) => {
                    self.act(Action::Reply(ticket, Ok(String::new())));
                }
                Waiter::Status {
                    caller,
                    tools,
                    until,
                } if !tools || !self.router.is_listing() || self.clock.has_reached(until) => {
                    self.router
                        .answer_caller(&caller, &self.report(tools), false);
                }
                Waiter::Answer { caller, text, at } if self.clock.has_reached(at) => {
                    self.router.answer_caller(&caller, &text, false);
                }
                waiter => self.waiters.push(waiter),
            }
        }
    }

    /// Until a client speaks, no start can be judged.
    pub(super) fn awaits_client(&self) -> bool {
        !self.router.has_served() && self.router.era().is_none()
    }

    fn take_askers(&mut self, tried: u64) -> Vec<Asker> {
        let is_due =
            |waiter: &mut Waiter| matches!(waiter, Waiter::Reload { stamp, .. } if *stamp <= tried);
        let waiters = self.waiters.extract_if(.., is_due);
        waiters
            .filter_map(|waiter| {
                if let Waiter::Reload { asker, .. } = waiter {
                    Some(asker)
                } else {
                    None
                }
            })
            .collect()
    }

    fn tell(&mut self, asker: Asker, outcome: Result<String, String>) {
        match (asker, outcome) {
            (Asker::Command(ticket), outcome) => self.act(Action::Reply(ticket, outcome)),
            (Asker::Tool(caller), Ok(text)) => self.router.answer_caller(&caller, &text, false),
            (Asker::Tool(caller), Err(text)) => self.router.answer_caller(&caller, &text, true),
        }
    }
}
