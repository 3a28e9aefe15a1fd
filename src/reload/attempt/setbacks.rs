//! What follows when a new server fails: another start (alone, cold or without the preload), or the end
//! of the attempt.

use std::mem;

use super::{Plan, Stepped, Stepper};
use crate::explain::{Fault, PreloadOff, SecondStart, Stage};
use crate::preload::Cold;
use crate::reload::child::Server;
use crate::reload::conflicts::{Moment, has_traceback, may_be_conflict};
use crate::reload::event::Connection;
use crate::reload::phase::Phase;
use crate::reload::timers::Timer;
use crate::reload::warmth::Warmth;
use crate::router::{lifecycle, stand_in};

impl Stepper<'_> {
    /// Some servers exit on the client's probe, or refuse `initialize` after it. They get a second start.
    pub(super) fn on_refusal_or_exit(
        &mut self,
        mut server: Server,
        fault: Fault,
        plan: &mut Plan,
    ) -> Stepped {
        if fault == Fault::SessionLost {
            lifecycle::discard(
                &mut self.cx.client,
                server.renew_link(),
                self.cx.timers.now(),
            );
            return Stepped::Phase(Phase::Spawning(server));
        }
        // Over HTTP, each request stands alone.
        let may_be_the_probe = self.cx.settings.connection == Connection::Stdio
            && lifecycle::may_blame_probe(&self.cx.client, &server.link)
            && !server.child.left_probe_unread();
        if !may_be_the_probe || mem::replace(&mut plan.survived_probe, true) {
            return self.fail(server, fault, plan);
        }
        self.children.discard(self.cx, server);
        stand_in::refuse_held_probes(&mut self.cx.client);
        Stepped::Phase(Phase::StoppingOld)
    }

    pub(super) fn fail(&mut self, mut server: Server, fault: Fault, plan: &mut Plan) -> Stepped {
        if server.rivals.is_none() && !matches!(fault, Fault::StartTimeout(_)) {
            return self.give_up(server, fault, plan);
        }
        let Some(inspection) = self
            .children
            .inspection(self.cx, Moment::Failed, Some(&server))
        else {
            return Stepped::Phase(Phase::Handshaking(server));
        };
        server.on_inspection(&inspection);
        let mut output = server.child.output.excerpt();
        if let Fault::RefusedHandshake(message) = &fault {
            output = format!("{output}\n{message}");
        }
        let has_ended = !matches!(fault, Fault::StartTimeout(_));
        // Express 5 takes a port in use for no error, and has nothing left to do.
        let has_run_out = self.rivals_have_the_port(&server)
            && matches!(fault, Fault::Exited(exit) if exit.success())
            && !has_traceback(&output);
        if has_run_out
            || server.rivals.as_ref().is_some_and(|it| {
                it.are_in_the_way(&output) || (has_ended && it.are_blamed(&output))
            })
        {
            return self.yield_to_rivals(server, plan);
        }
        self.give_up(server, fault, plan)
    }

    /// A server may wait for its lock, or take another port, rather than exit for want of its own.
    pub(super) fn is_kept_waiting_by_rivals(&self, server: &Server) -> bool {
        let took_another_port = self.rivals_have_the_port(server) && server.port.is_some();
        took_another_port
            || server
                .rivals
                .as_ref()
                .is_some_and(|it| it.are_in_the_way(&server.child.output.excerpt()))
    }

    /// Why a released spare is to be given up before it has failed.
    pub(super) fn warm_setback(&self, server: &Server, plan: &Plan) -> Option<Cold> {
        match server.warmth {
            Warmth::Cold(_) => None,
            Warmth::Refused(why) => Some(why),
            Warmth::Releasing(_) if self.cx.timers.has_expired(Timer::Release) => {
                Some(Cold::SpareHung)
            }
            _ => plan.cold,
        }
    }

    pub(super) fn start_again_cold(&mut self, server: Server, why: Cold, plan: &mut Plan) -> Phase {
        plan.cold = Some(why);
        self.children.discard(self.cx, server);
        Phase::Built
    }

    pub(super) fn yield_to_rivals(&mut self, server: Server, plan: &mut Plan) -> Stepped {
        let held = server.rivals.as_ref().map(|it| it.held.clone());
        let why = SecondStart::Held(Box::new(held.unwrap_or_default()));
        Stepped::Phase(self.start_again_alone(server, why, plan))
    }

    fn rivals_have_the_port(&self, server: &Server) -> bool {
        self.cx.settings.connection == Connection::FixedPort
            && server
                .rivals
                .as_ref()
                .is_some_and(|it| !it.held.ports.is_empty())
    }

    fn give_up(&mut self, server: Server, fault: Fault, plan: &mut Plan) -> Stepped {
        if server.warmth.is_from_spare() {
            return Stepped::Phase(self.start_again_cold(server, Cold::SpareFailed, plan));
        }
        let (connection, command) = (self.cx.settings.connection, &self.cx.settings.command);
        let stage = match connection {
            Connection::Attached => Stage::Connect(command.clone()),
            _ => Stage::Start(command.clone()),
        };
        let mut failure = server.child.failure(stage, fault);
        if connection == Connection::Stdio && matches!(failure.fault, Fault::StartTimeout(_)) {
            failure.listens_on = server.port;
        }
        let rivals = server
            .rivals
            .as_ref()
            .filter(|_| may_be_conflict(&failure.output));
        failure.old_server_holds = rivals.map(|it| Box::new(it.held.clone()));
        self.cx.act(server.child.failed_milestone());
        self.children.discard(self.cx, server);
        if self.uses_preload(plan) && self.preloading.may_have_caused(&failure) {
            plan.preload_off = Some(PreloadOff::after(&failure));
            return Stepped::Phase(Phase::Built);
        }
        Stepped::Failed(failure)
    }
}
