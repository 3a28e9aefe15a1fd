//! One attempt to bring up a server, and the table of steps from each phase to the next.
//!
//! Invariant: only [`Attempt::step`] changes the phase.

mod handover;
mod handshake;
mod setbacks;

use std::mem;
use std::time::{Duration, Instant};

use super::child::{Child, Server};
use super::children::{Children, Role};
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
    plan: Plan,
    phase: Phase,
    last_step: Instant,
}

/// The part of an attempt that outlasts its phases.
#[derive(Clone)]
pub(super) struct Plan {
    pub(super) cause: Cause,
    pub(super) stamp: Stamp,
    pub(super) began: Instant,
    pub(super) times: Times,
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

pub(super) enum Step {
    Waiting(Attempt),
    Moved(Attempt),
    Up(Plan, Server),
    Failed(Plan, Failure),
    Abandoned,
    /// The code with this stamp works, but newer code is on disk, so the old server is kept.
    Overtaken(Stamp),
}

/// A [`Step`], before the plan is put with it.
enum Next {
    Phase(Phase),
    Up(Server),
    Failed(Failure),
    Abandoned,
    Overtaken,
}

impl Plan {
    pub(super) fn new(cause: Cause, stamp: Stamp, began: Instant) -> Self {
        Self {
            cause,
            stamp,
            began,
            times: Times::default(),
            replaces_server: false,
            second_start: None,
            survived_probe: false,
            cold: None,
            preload_off: None,
        }
    }
}

impl Attempt {
    /// `phase` is [`Phase::WaitingToBuild`], or [`Phase::Built`] if there is nothing to build.
    pub(super) fn new(plan: Plan, phase: Phase, cx: &mut Context) -> Self {
        tracing::debug!("attempt begins: {:?} for {:?}", plan.cause, plan.stamp);
        cx.timers.start(Timer::Settle, SETTLE_TIMEOUT);
        let last_step = cx.timers.now();
        Self {
            plan,
            phase,
            last_step,
        }
    }

    pub(super) fn plan(&self) -> &Plan {
        &self.plan
    }

    pub(super) fn phase(&self) -> &Phase {
        &self.phase
    }

    pub(super) fn server_mut(&mut self) -> Option<&mut Server> {
        self.phase.server_mut()
    }

    pub(super) fn child_mut(&mut self) -> Option<&mut Child> {
        match self.phase {
            Phase::Building(ref mut build) => Some(build),
            _ => self.server_mut().map(Server::child_mut),
        }
    }

    pub(super) fn into_phase(self) -> Phase {
        self.phase
    }

    /// Takes the attempt one phase on, if the facts allow.
    pub(super) fn step(self, mut stepper: Stepper<'_>) -> Step {
        let (mut plan, phase, last_step) = (self.plan, self.phase, stepper.cx.timers.now());
        if let Some(time) = phase.part_of(&mut plan.times) {
            *time += last_step - self.last_step;
        }
        let before = mem::discriminant(&phase);
        match stepper.next(phase, &mut plan) {
            Next::Phase(phase) if mem::discriminant(&phase) == before => Step::Waiting(Self {
                plan,
                phase,
                last_step,
            }),
            Next::Phase(phase) => {
                tracing::debug!("attempt is in phase {}", phase.name());
                Step::Moved(Self {
                    plan,
                    phase,
                    last_step,
                })
            }
            Next::Up(server) => Step::Up(plan, server),
            Next::Failed(failure) => Step::Failed(plan, failure),
            Next::Abandoned => Step::Abandoned,
            Next::Overtaken => Step::Overtaken(plan.stamp),
        }
    }
}

impl Stepper<'_> {
    fn next(&mut self, phase: Phase, plan: &mut Plan) -> Next {
        if self.is_asked {
            plan.cold = Some(Cold::Asked);
        }
        let setback = phase.server().and_then(|it| self.warm_setback(it, plan));
        let (cx, children) = (&mut *self.cx, &mut *self.children);
        Next::Phase(match phase {
            Phase::WaitingToBuild
                if self.may_use_build_output && !children.is_stopping(Role::Build) =>
            {
                cx.timers.start(Timer::Build, cx.settings.build_timeout);
                Phase::Building(children.start_build(cx))
            }
            Phase::Building(build) => return self.await_build(build, plan),
            Phase::Built if cx.settings.stop_first => Phase::WaitingForIdle,
            Phase::Built if !children.has_servers() => Phase::StoppingOld,
            Phase::Built if children.serving().is_none() && !cx.settings.stateless => {
                Phase::StoppingOld
            }
            // What a killed server has left is cleared away once it is gone.
            Phase::Built if self.may_use_build_output && !children.is_stopping(Role::Trial) => {
                self.start_beside_old(plan)
            }
            Phase::WaitingForIdle if !self.is_old_server_busy => return self.stop_old_first(plan),
            Phase::StoppingOld if self.may_use_build_output && !children.has_servers() => {
                self.start_server(None, plan)
            }
            Phase::StoppingOld
                if children.serving().is_some() && !children.is_stopping(Role::Server) =>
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
                if let Some(fault) = server.child().fault().cloned() =>
            {
                return self.on_refusal_or_exit(server, fault, plan);
            }
            Phase::Spawning(server) if server.child().is_spawned() => self.begin_handshake(server),
            Phase::Handshaking(server) => return self.await_handshake(server, plan),
            // A job began with no request. The session may move on before it ends.
            Phase::Replaying(server, _) if self.is_old_server_busy => {
                children.discard(cx, server);
                return Next::Abandoned;
            }
            Phase::Ready(server) if self.is_old_server_busy || !server.warmth().may_serve() => {
                Phase::Ready(server)
            }
            Phase::Ready(server) => self.replay(server),
            Phase::Replaying(server, since) => return self.await_settling(server, since, plan),
            phase => phase,
        })
    }

    fn await_build(&mut self, build: Child, plan: &Plan) -> Next {
        let cx = &mut *self.cx;
        let fault = match build.fault() {
            Some(fault) => fault.clone(),
            None if cx.timers.has_expired(Timer::Build) => {
                Fault::BuildTimeout(cx.settings.build_timeout)
            }
            None => return Next::Phase(Phase::Building(build)),
        };
        let next = if matches!(fault, Fault::Exited(exit) if exit.success()) {
            self.stamps.on_built(plan.stamp);
            cx.act(Action::Milestone(build.generation(), ChildEvent::Built));
            Next::Phase(Phase::Built)
        } else {
            let command = cx.settings.build.clone().unwrap_or_default();
            cx.act(build.failed_milestone());
            Next::Failed(build.failure(Stage::Build(command), fault))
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
        if server.rivals().is_some() && !self.cx.settings.stateless {
            match self
                .children
                .inspection(self.cx, Moment::Answered, Some(&server))
            {
                Some(inspection) => server.link_mut().is_trial = inspection.data == Data::Unknown,
                None => return Phase::Ready(server),
            }
        }
        let now = self.cx.timers.now();
        lifecycle::replay_session(&mut self.cx.client, server.link_mut(), now);
        self.cx.timers.start(Timer::Settle, SETTLE_TIMEOUT);
        Phase::Replaying(server, now)
    }

    fn await_settling(&mut self, mut server: Server, since: Instant, plan: &mut Plan) -> Next {
        let cx = &mut *self.cx;
        lifecycle::list_new_tools(&mut cx.client, server.link_mut());
        let old = self.children.serving().map(Server::link);
        match settling::of_child(&cx.client, server.link(), old, since, cx.timers.now()) {
            _ if cx.timers.has_expired(Timer::Settle) => {
                return self.hand_over(server, since, plan);
            }
            Settling::Done => return self.hand_over(server, since, plan),
            Settling::Until(time) => cx.timers.set(Timer::SettleStep, Some(time)),
            Settling::Waiting => {}
        }
        Next::Phase(Phase::Replaying(server, since))
    }
}
