//! The last steps of an attempt: the new server has proved itself, and takes over from the old one.
//!
//! Invariant: the data ends up as after a plain restart, where the old server exits before the new
//! one reads anything. Ports, sockets and locks take the same path.

use std::time::Instant;

use super::{Plan, Stepped, Stepper};
use crate::explain::{LogEntry, NotUp, SecondStart};
use crate::reload::child::Server;
use crate::reload::conflicts::{Data, Moment, lacks_holdings};
use crate::reload::event::StopMode;
use crate::reload::phase::Phase;
use crate::reload::timers::Timer;

impl Stepper<'_> {
    pub(super) fn hand_over(
        &mut self,
        mut server: Server,
        since: Instant,
        plan: &mut Plan,
    ) -> Stepped {
        if server.rivals.is_none() {
            return Stepped::Up(server);
        }
        let Some(inspection) = self
            .children
            .inspection(self.cx, Moment::Proved, Some(&server))
        else {
            return Stepped::Phase(Phase::Replaying(server, since));
        };
        server.on_inspection(&inspection);
        let held = server
            .rivals
            .as_ref()
            .map(|it| it.held.clone())
            .unwrap_or_default();
        // The old server may have crashed since it was last seen with its port.
        let was_in_the_way = self.children.serving.is_none() && !held.is_empty();
        let lacks_holdings =
            was_in_the_way || lacks_holdings(&inspection, &self.children.earlier_ports);
        let why = match inspection.data {
            _ if lacks_holdings => SecondStart::Held(Box::new(held)),
            _ if self.cx.settings.stateless => return Stepped::Up(server),
            _ if server.link.is_trial => SecondStart::NoReport,
            Data::None => return Stepped::Up(server),
            Data::Unknown => SecondStart::NoReport,
            Data::Changed(path) => SecondStart::Changed(path),
            Data::Shared if self.has_untried_code_on_disk(plan) => {
                self.children.discard(self.cx, server);
                return Stepped::Overtaken;
            }
            Data::Shared => {
                self.stop_old_server();
                return Stepped::Phase(Phase::Retiring(server));
            }
        };
        Stepped::Phase(self.start_again_alone(server, why, plan))
    }

    /// The new server may serve if the old one's exit has changed nothing that it had used.
    pub(super) fn await_retirement(&mut self, server: Server, plan: &mut Plan) -> Stepped {
        if self.children.has_servers() {
            return Stepped::Phase(Phase::Retiring(server));
        }
        let inspection = self
            .children
            .inspection(self.cx, Moment::OldIsGone, Some(&server));
        let why = match inspection.map(|it| it.data) {
            None => return Stepped::Phase(Phase::Retiring(server)),
            Some(Data::Changed(path)) => SecondStart::Changed(path),
            Some(_) if server.child.fault().is_some() => SecondStart::Ended,
            Some(_) => return Stepped::Up(server),
        };
        Stepped::Phase(self.start_again_alone(server, why, plan))
    }

    pub(super) fn start_again_alone(
        &mut self,
        server: Server,
        why: SecondStart,
        plan: &mut Plan,
    ) -> Phase {
        self.children.spares.has_seen_trial = true;
        self.cx.log(LogEntry::StartsAgain(why.clone()));
        plan.second_start = Some(why);
        self.children.discard(self.cx, server);
        Phase::WaitingForIdle
    }

    pub(super) fn stop_old_first(&mut self, plan: &Plan) -> Stepped {
        if plan.second_start.is_some() && self.has_untried_code_on_disk(plan) {
            return Stepped::Overtaken;
        }
        let old = self.children.serving.as_ref();
        if old.is_some_and(|old| old.link.is_listing()) && self.cx.timers.is_running(Timer::Settle)
        {
            return Stepped::Phase(Phase::WaitingForIdle);
        }
        self.stop_old_server();
        Stepped::Phase(Phase::StoppingOld)
    }

    /// A second start would run that code, and if it is broken there would be no server left.
    fn has_untried_code_on_disk(&self, plan: &Plan) -> bool {
        self.children.serving.is_some() && self.stamps.has_edit_after(plan.stamp)
    }

    fn stop_old_server(&mut self) {
        self.children
            .stop_serving(self.cx, &NotUp::Reloaded, StopMode::Graceful);
    }
}
