//! One attempt to bring up a server, and the table of steps from each phase to the next.
//!
//! Invariant: only [`Stepper::step`] changes the phase.

mod handover;
mod handshake;
mod setbacks;

use std::time::{Duration, Instant};

use super::child::{Child, Server};
use super::children::{ChildKind, Children};
use super::conflicts::{Data, Moment, Rivals};
use super::context::Context;
use super::event::Action;
use super::phase::{Phase, with_server};
use super::preloading::Preloading;
use super::stamps::Stamps;
use super::timers::Timer;
use crate::explain::{Failure, Fault, PreloadOff, SecondStart, Stage, Times};
use crate::preload::Cold;
use crate::router::settling::{self, Settling};
use crate::router::{Stamp, lifecycle};
use crate::watch::ChildEvent;

/// The longest that a swap waits for lists of tools, and for the new server to settle.
pub(super) const SETTLE_TIMEOUT: Duration = Duration::from_secs(2);

pub(super) struct Attempt {
    pub(super) plan: Plan,
    pub(super) phase: Phase,
}

/// The part of an attempt that outlasts its phases.
pub(super) struct Plan {
    pub(super) cause: Cause,
    pub(super) stamp: Stamp,
    pub(super) began: Instant,
    /// Where the time has gone, up to `last_step`.
    pub(super) times: Times,
    last_step: Instant,
    /// A server was serving when it began.
    pub(super) replaces_server: bool,
    pub(super) second_start: Option<SecondStart>,
    /// A new server has already been started again on account of the client's probe.
    pub(super) survived_probe: bool,
    /// Why a spare has been given up, so that the rest of the attempt is cold.
    pub(super) cold: Option<Cold>,
    /// A start has failed with the preload, so the rest of the attempt goes without.
    pub(super) preload_off: Option<PreloadOff>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Cause {
    First,
    Reload,
    Crash,
}

/// What a step works on besides the attempt.
pub(super) struct Stepper<'a> {
    pub(super) cx: &'a mut Context,
    pub(super) children: &'a mut Children,
    pub(super) stamps: &'a mut Stamps,
    pub(super) preloading: &'a Preloading,
    pub(super) is_old_server_busy: bool,
    pub(super) may_use_build_output: bool,
    /// Newer code waits its turn, or someone has asked for a reload.
    pub(super) is_in_the_way: bool,
    pub(super) is_asked: bool,
}

pub(super) enum Stepped {
    Phase(Phase),
    Up(Server),
    Failed(Failure),
    Abandoned,
    /// The code works, but newer code is on disk, so the old server is kept.
    Overtaken,
}

impl Attempt {
    pub(super) fn begin(cx: &mut Context, cause: Cause, stamp: Stamp, phase: Phase) -> Self {
        tracing::debug!("attempt begins: {cause:?} for {stamp:?}");
        cx.timers.start(Timer::Settle, SETTLE_TIMEOUT);
        let plan = Plan {
            cause,
            stamp,
            began: cx.timers.now(),
            times: Times::default(),
            last_step: cx.timers.now(),
            replaces_server: false,
            second_start: None,
            survived_probe: false,
            cold: None,
            preload_off: None,
        };
        Self { plan, phase }
    }
}

impl Stepper<'_> {
    /// Takes the attempt one phase on, if the facts allow.
    pub(super) fn step(&mut self, phase: Phase, plan: &mut Plan) -> Stepped {
        if let Some(time) = phase.part_of(&mut plan.times) {
            *time += self.cx.timers.now() - plan.last_step;
        }
        plan.last_step = self.cx.timers.now();
        if self.is_asked {
            plan.cold = Some(Cold::Asked);
        }
        let setback = phase.server().and_then(|it| self.warm_setback(it, plan));
        let (cx, children) = (&mut *self.cx, &mut *self.children);
        Stepped::Phase(match phase {
            Phase::WaitingToBuild
                if self.may_use_build_output && !children.is_stopping(ChildKind::Build) =>
            {
                cx.timers.start(Timer::Build, cx.settings.build_timeout);
                Phase::Building(children.start_build(cx))
            }
            Phase::Building(build) => return self.await_build(build, plan),
            Phase::Built if cx.settings.stop_first => Phase::WaitingForIdle,
            Phase::Built if !children.has_servers() => Phase::StoppingOld,
            Phase::Built if children.serving.is_none() && !cx.settings.stateless => {
                Phase::StoppingOld
            }
            // What a killed server has left is cleared away once it is gone.
            Phase::Built
                if self.may_use_build_output && !children.is_stopping(ChildKind::Trial) =>
            {
                self.start_beside_old(plan)
            }
            Phase::WaitingForIdle if !self.is_old_server_busy => return self.stop_old_first(plan),
            Phase::StoppingOld if self.may_use_build_output && !children.has_servers() => {
                self.start_server(None, plan)
            }
            Phase::StoppingOld
                if children.serving.is_some() && !children.is_stopping(ChildKind::Server) =>
            {
                Phase::Built
            }
            with_server!(server) if let Some(why) = setback => {
                self.start_again_cold(server, why, plan)
            }
            Phase::Retiring(server) => return self.await_retirement(server, plan),
            Phase::Spawning(server)
            | Phase::Handshaking(server)
            | Phase::Ready(server)
            | Phase::Replaying(server, _)
                if let Some(fault) = server.child.fault().cloned() =>
            {
                return self.on_refusal_or_exit(server, fault, plan);
            }
            Phase::Spawning(server) if server.child.is_spawned => self.begin_handshake(server),
            Phase::Handshaking(server) => return self.await_handshake(server, plan),
            // A job began with no request. The session may move on before it ends.
            Phase::Replaying(server, _) if self.is_old_server_busy => {
                children.discard(cx, server);
                return Stepped::Abandoned;
            }
            Phase::Ready(server) if self.is_old_server_busy || !server.warmth.may_serve() => {
                Phase::Ready(server)
            }
            Phase::Ready(server) => self.replay(server),
            Phase::Replaying(server, since) => return self.await_settling(server, since, plan),
            phase => phase,
        })
    }

    fn await_build(&mut self, build: Child, plan: &Plan) -> Stepped {
        let cx = &mut *self.cx;
        let fault = match build.fault() {
            Some(fault) => fault.clone(),
            None if cx.timers.has_expired(Timer::Build) => {
                Fault::BuildTimeout(cx.settings.build_timeout)
            }
            None => return Stepped::Phase(Phase::Building(build)),
        };
        let next = if matches!(fault, Fault::Exited(exit) if exit.success()) {
            self.stamps.built = Some(plan.stamp);
            cx.act(Action::Milestone(build.generation, ChildEvent::Built));
            Stepped::Phase(Phase::Built)
        } else {
            let command = cx.settings.build.clone().unwrap_or_default();
            cx.act(build.failed_milestone());
            Stepped::Failed(build.failure(Stage::Build(command), fault))
        };
        self.children.stop_build(cx, build);
        next
    }

    /// The new server starts beside the serving one even if that holds a port. It is then a trial,
    /// which shows whether the code is worth stopping the old server for.
    fn start_beside_old(&mut self, plan: &Plan) -> Phase {
        let Some(inspection) = self.children.inspection(self.cx, Moment::BeforeStart, None) else {
            return Phase::Built;
        };
        if !inspection.stopping.is_empty() {
            return Phase::StoppingOld;
        }
        let mut rivals = Rivals::default();
        rivals.add(&inspection);
        self.start_server(Some(rivals), plan)
    }

    fn start_server(&mut self, rivals: Option<Rivals>, plan: &Plan) -> Phase {
        let with_preload = self.uses_preload(plan);
        let (stamp, cold) = (plan.stamp, plan.cold);
        Phase::Spawning(
            self.children
                .start_server(self.cx, stamp, rivals, cold, with_preload),
        )
    }

    fn uses_preload(&self, plan: &Plan) -> bool {
        self.cx.settings.preload
            && self.preloading.why_off().is_none()
            && plan.preload_off.is_none()
    }

    fn replay(&mut self, mut server: Server) -> Phase {
        if server.rivals.is_some() && !self.cx.settings.stateless {
            match self
                .children
                .inspection(self.cx, Moment::Answered, Some(&server))
            {
                Some(inspection) => server.link.is_trial = inspection.data == Data::Unknown,
                None => return Phase::Ready(server),
            }
        }
        let now = self.cx.timers.now();
        lifecycle::replay_session(&mut self.cx.client, &mut server.link, now);
        self.cx.timers.start(Timer::Settle, SETTLE_TIMEOUT);
        Phase::Replaying(server, now)
    }

    fn await_settling(&mut self, mut server: Server, since: Instant, plan: &mut Plan) -> Stepped {
        let cx = &mut *self.cx;
        lifecycle::list_new_tools(&mut cx.client, &mut server.link);
        let old = self.children.serving.as_ref().map(|it| &it.link);
        match settling::of_child(&cx.client, &server.link, old, since, cx.timers.now()) {
            _ if cx.timers.has_expired(Timer::Settle) => {
                return self.hand_over(server, since, plan);
            }
            Settling::Done => return self.hand_over(server, since, plan),
            Settling::Until(time) => cx.timers.set(Timer::SettleStep, Some(time)),
            Settling::Waiting => {}
        }
        Stepped::Phase(Phase::Replaying(server, since))
    }
}
