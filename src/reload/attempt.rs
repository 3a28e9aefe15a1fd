//! One attempt to bring up a server, phase by phase. `docs/architecture.md` tells them in prose.
//!
//! Invariant: only [`Attempt::step`] changes the phase.

use std::mem;
use std::time::{Duration, Instant};

use super::child::{Child, Server};
use super::children::{Children, Role};
use super::conflicts::Conflicts;
use super::context::Context;
use super::event::StopMode;
use super::stamps::Stamps;
use super::timers::Timer;
use crate::explain::{Failure, Fault, LogEntry, NotUp, Stage};
use crate::router::{Handshake, Stamp, lifecycle, stand_in};
use crate::wire::Era;

/// How long a swap waits for lists of tools, which only the note needs.
pub(super) const TOOL_LIST_TIMEOUT: Duration = Duration::from_secs(2);

pub(super) struct Attempt {
    plan: Plan,
    phase: Phase,
}

/// The part of an attempt that outlasts its phases.
#[derive(Clone, Copy)]
pub(super) struct Plan {
    pub(super) cause: Cause,
    pub(super) stamp: Stamp,
    pub(super) began: Instant,
    /// Every other server must be gone before the new one starts.
    pub(super) stops_first: bool,
    /// A new server has already been started again on account of the client's probe.
    pub(super) survived_probe: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Cause {
    First,
    Reload,
    /// What is on disk runs again, without a build.
    Crash,
}

enum Phase {
    /// An abandoned build may still be exiting, and two must not write the same files.
    WaitingToBuild,
    Building(Child),
    Built,
    /// To stop the old server first, its work must end.
    WaitingForIdle,
    StoppingOld,
    Spawning(Server),
    Handshaking(Server),
    /// The new server is up, and the old one may still be at work.
    Ready(Server),
    Replaying(Server),
}

/// What an attempt works on besides its own child.
pub(super) struct Surroundings<'a> {
    pub(super) children: &'a mut Children,
    pub(super) stamps: &'a mut Stamps,
    pub(super) conflicts: &'a Conflicts,
    pub(super) is_old_server_busy: bool,
}

pub(super) enum Step {
    Waiting(Attempt),
    Moved(Attempt),
    Up(Plan, Server),
    Failed(Plan, Failure),
    Abandoned,
}

/// The same, before the plan is put with it.
enum Next {
    Phase(Phase),
    Up(Server),
    Failed(Failure),
    Abandoned,
}

impl Attempt {
    pub(super) fn new(plan: Plan, cx: &mut Context) -> Self {
        tracing::debug!("attempt begins: {:?} for {:?}", plan.cause, plan.stamp);
        cx.timers.start(Timer::ToolList, TOOL_LIST_TIMEOUT);
        let phase = if cx.settings.build.is_some() && plan.cause != Cause::Crash {
            Phase::WaitingToBuild
        } else {
            Phase::Built
        };
        Self { plan, phase }
    }

    pub(super) fn server(&self) -> Option<&Server> {
        use Phase::{Handshaking, Ready, Replaying, Spawning};
        match &self.phase {
            Spawning(it) | Handshaking(it) | Ready(it) | Replaying(it) => Some(it),
            _ => None,
        }
    }

    pub(super) fn server_mut(&mut self) -> Option<&mut Server> {
        use Phase::{Handshaking, Ready, Replaying, Spawning};
        match &mut self.phase {
            Spawning(it) | Handshaking(it) | Ready(it) | Replaying(it) => Some(it),
            _ => None,
        }
    }

    pub(super) fn into_server(self) -> Option<Server> {
        use Phase::{Handshaking, Ready, Replaying, Spawning};
        match self.phase {
            Spawning(it) | Handshaking(it) | Ready(it) | Replaying(it) => Some(it),
            _ => None,
        }
    }

    pub(super) fn child_mut(&mut self) -> Option<&mut Child> {
        match self.phase {
            Phase::Building(ref mut build) => Some(build),
            _ => self.server_mut().map(Server::child_mut),
        }
    }

    pub(super) fn is_building(&self) -> bool {
        matches!(self.phase, Phase::WaitingToBuild | Phase::Building(_))
    }

    /// The new server has been told the session, which must not change before the swap.
    pub(super) fn is_replaying(&self) -> bool {
        matches!(self.phase, Phase::Replaying(_))
    }

    /// Whether the next step needs the old server to be idle.
    pub(super) fn needs_idle_server(&self) -> bool {
        matches!(
            self.phase,
            Phase::WaitingForIdle | Phase::Ready(_) | Phase::Replaying(_)
        )
    }

    /// Whether it only waits for the old server or the client, so that giving it up wastes no time.
    pub(super) fn is_idle(&self) -> bool {
        match &self.phase {
            Phase::WaitingForIdle | Phase::Ready(_) => true,
            Phase::Handshaking(server) => *server.link().handshake() == Handshake::NotSent,
            _ => false,
        }
    }

    /// Takes the attempt one phase on, if the facts allow.
    pub(super) fn step(self, cx: &mut Context, mut around: Surroundings<'_>) -> Step {
        let Self { mut plan, phase } = self;
        let before = mem::discriminant(&phase);
        let children = &mut *around.children;
        let next = match phase {
            Phase::WaitingToBuild if !children.is_stopping(Role::Build) => {
                cx.timers.start(Timer::Build, cx.settings.build_timeout);
                Next::Phase(Phase::Building(children.start_build(cx)))
            }
            Phase::Building(build) => await_build(build, &plan, cx, &mut around),
            Phase::Built if plan.stops_first => Next::Phase(Phase::WaitingForIdle),
            Phase::Built => Next::Phase(Phase::Spawning(children.start_server(cx, plan.stamp))),
            Phase::WaitingForIdle
                if !around.is_old_server_busy && has_tools(cx, children, None) =>
            {
                children.stop_serving(cx, &NotUp::Reloaded, StopMode::Graceful);
                Next::Phase(Phase::StoppingOld)
            }
            Phase::StoppingOld if !children.is_stopping(Role::Server) => {
                Next::Phase(Phase::Spawning(children.start_server(cx, plan.stamp)))
            }
            Phase::Spawning(server)
            | Phase::Handshaking(server)
            | Phase::Ready(server)
            | Phase::Replaying(server)
                if let Some(fault) = server.child().fault().cloned() =>
            {
                on_refusal_or_exit(server, fault, &mut plan, cx, &mut around)
            }
            Phase::Spawning(server) if server.child().pid().is_some() => {
                cx.timers.stop(Timer::Handshake);
                Next::Phase(Phase::Handshaking(server))
            }
            Phase::Handshaking(server) => await_handshake(server, &mut plan, cx, &mut around),
            // The server is up, but without its port.
            Phase::Ready(server) | Phase::Replaying(server)
                if around.conflicts.has_met_one(&server) =>
            {
                start_again_alone(server, &mut plan, cx, children)
            }
            Phase::Ready(mut server) if !around.is_old_server_busy => {
                lifecycle::replay_session(&mut cx.client, server.link_mut());
                cx.timers.start(Timer::ToolList, TOOL_LIST_TIMEOUT);
                Next::Phase(Phase::Replaying(server))
            }
            // A job began with no request. The session may move on before it ends.
            Phase::Replaying(server) if around.is_old_server_busy => {
                children.discard(cx, server);
                Next::Abandoned
            }
            Phase::Replaying(server) if has_tools(cx, children, Some(&server)) => Next::Up(server),
            phase => Next::Phase(phase),
        };
        match next {
            Next::Phase(phase) if mem::discriminant(&phase) == before => {
                Step::Waiting(Self { plan, phase })
            }
            Next::Phase(phase) => {
                tracing::debug!("attempt is in phase {}", phase.name());
                Step::Moved(Self { plan, phase })
            }
            Next::Up(server) => Step::Up(plan, server),
            Next::Failed(failure) => Step::Failed(plan, failure),
            Next::Abandoned => Step::Abandoned,
        }
    }

    /// Gives the attempt up, and stops its child.
    pub(super) fn abandon(self, cx: &mut Context, children: &mut Children) {
        if let Phase::Building(build) = self.phase {
            children.stop_build(cx, build);
        } else if let Some(server) = self.into_server() {
            children.discard(cx, server);
        }
    }
}

impl Phase {
    fn name(&self) -> &'static str {
        match self {
            Self::WaitingToBuild => "WaitingToBuild",
            Self::Building(_) => "Building",
            Self::Built => "Built",
            Self::WaitingForIdle => "WaitingForIdle",
            Self::StoppingOld => "StoppingOld",
            Self::Spawning(_) => "Spawning",
            Self::Handshaking(_) => "Handshaking",
            Self::Ready(_) => "Ready",
            Self::Replaying(_) => "Replaying",
        }
    }
}

fn await_build(build: Child, plan: &Plan, cx: &mut Context, around: &mut Surroundings<'_>) -> Next {
    let fault = match build.fault() {
        Some(fault) => fault.clone(),
        None if cx.timers.has_expired(Timer::Build) => {
            Fault::BuildTimeout(cx.settings.build_timeout)
        }
        None => return Next::Phase(Phase::Building(build)),
    };
    let next = if matches!(fault, Fault::Exited(exit) if exit.success()) {
        around.stamps.on_built(plan.stamp);
        Next::Phase(Phase::Built)
    } else {
        let command = cx.settings.build.clone().unwrap_or_default();
        Next::Failed(build.failure(Stage::Build(command), fault))
    };
    around.children.stop_build(cx, build);
    next
}

fn await_handshake(
    mut server: Server,
    plan: &mut Plan,
    cx: &mut Context,
    around: &mut Surroundings<'_>,
) -> Next {
    // A server may wait on its lock rather than exit for want of it.
    if !cx.timers.is_running(Timer::StderrQuiet) && around.conflicts.has_met_one(&server) {
        return start_again_alone(server, plan, cx, around.children);
    }
    lifecycle::shake_hands(&mut cx.client, server.link_mut(), cx.timers.now());
    let limit = cx.settings.start_timeout;
    match server.link().handshake().clone() {
        Handshake::Answered => return Next::Phase(Phase::Ready(server)),
        Handshake::Refused(message) => {
            return on_refusal_or_exit(server, Fault::RefusedHandshake(message), plan, cx, around);
        }
        Handshake::Sent if cx.timers.has_expired(Timer::Handshake) => {
            return on_failed_start(server, Fault::StartTimeout(limit), plan, cx, around);
        }
        Handshake::Sent => cx.timers.start_if_stopped(Timer::Handshake, limit),
        Handshake::NotSent => cx.timers.stop(Timer::Handshake),
    }
    Next::Phase(Phase::Handshaking(server))
}

/// Some servers exit on the client's probe, or refuse `initialize` after it. They get a second start.
fn on_refusal_or_exit(
    server: Server,
    fault: Fault,
    plan: &mut Plan,
    cx: &mut Context,
    around: &mut Surroundings<'_>,
) -> Next {
    let may_be_the_probe = server.link().saw_probe() && cx.client.era() != Some(Era::Modern);
    if !may_be_the_probe || mem::replace(&mut plan.survived_probe, true) {
        return on_failed_start(server, fault, plan, cx, around);
    }
    around.children.discard(cx, server);
    stand_in::refuse_held_probes(&mut cx.client);
    Next::Phase(Phase::StoppingOld)
}

fn on_failed_start(
    server: Server,
    fault: Fault,
    plan: &mut Plan,
    cx: &mut Context,
    around: &mut Surroundings<'_>,
) -> Next {
    if around.conflicts.has_met_one(&server) {
        return start_again_alone(server, plan, cx, around.children);
    }
    let failure = server
        .child()
        .failure(Stage::Start(cx.settings.command.clone()), fault);
    around.children.discard(cx, server);
    Next::Failed(failure)
}

fn start_again_alone(
    server: Server,
    plan: &mut Plan,
    cx: &mut Context,
    children: &mut Children,
) -> Next {
    cx.log(LogEntry::Conflict);
    children.discard(cx, server);
    plan.stops_first = true;
    Next::Phase(Phase::WaitingForIdle)
}

/// Whether the lists of tools that the note compares are in, or have taken too long.
fn has_tools(cx: &Context, children: &Children, new: Option<&Server>) -> bool {
    let mut servers = children.serving().into_iter().chain(new);
    cx.timers.has_expired(Timer::ToolList) || !servers.any(|server| server.link().is_listing())
}
