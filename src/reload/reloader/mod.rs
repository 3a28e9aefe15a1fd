//! Begins an attempt when a reload is due, steps it, and abandons it if it is overtaken.

mod outcome;

use std::mem;
use std::time::Duration;

use super::attempt::{Attempt, Cause, Stepped, Stepper};
use super::build_lock::BuildLock;
use super::child::{Child, Server};
use super::children::{ChildKind, Children};
use super::context::Context;
use super::crashes::Crashes;
use super::event::{Connection, StopMode, Termination};
use super::history::History;
use super::loops::{ChangeKind, Finding, LoopGuard, SUSPECT_DELAY};
use super::phase::Phase;
use super::preloading::Preloading;
use super::stamps::Stamps;
use super::timers::Timer;
use crate::explain::{Advice, Failure, Fault, LogEntry, NotUp, Swap, ToolChanges};
use crate::preload::SpareEvent;
use crate::process::sockets::Holder;
use crate::router::{Stamp, lifecycle};
use crate::watch::{ChangedFile, Generation};

/// Gathers a burst of writes into one reload, unless someone is waiting.
const QUIET_DELAY: Duration = Duration::from_millis(50);
/// After this many, an attempt runs to its end, or steady edits would let none finish.
const MOST_ABANDONED: u8 = 2;
/// A start may write a whole folder of files, and a few of them say enough.
const MOST_FINDINGS: usize = 3;

pub(super) struct Reloader {
    pub(super) children: Children,
    pub(super) attempt: Option<Attempt>,
    /// The code has been edited since the last step.
    is_superseded: bool,
    abandoned_in_a_row: u8,
    pub(super) is_paused: bool,
    has_suggested_sources: bool,
    pub(super) stamps: Stamps,
    pub(super) loops: LoopGuard,
    pub(super) crashes: Crashes,
    pub(super) build_lock: BuildLock,
    pub(super) history: History,
    pub(super) preloading: Preloading,
}

/// What the rest of the proxy has to say about the next step.
#[derive(Clone, Copy)]
pub(super) struct Conditions {
    /// Someone has asked for a reload, whether or not the code has changed.
    pub(super) is_asked: bool,
    /// A request or a waiter is kept waiting.
    pub(super) is_awaited: bool,
    pub(super) is_old_server_busy: bool,
    /// The client has gone, and is owed nothing.
    pub(super) is_ending: bool,
}

pub(super) enum Progress {
    Moved,
    Swapped(Stamp, Swap, ToolChanges),
    Failed(Stamp, Failure),
}

impl Reloader {
    pub(super) fn new(code_stamp: Stamp) -> Self {
        Self {
            children: Children::default(),
            attempt: None,
            is_superseded: false,
            abandoned_in_a_row: 0,
            is_paused: false,
            has_suggested_sources: false,
            stamps: Stamps::new(code_stamp),
            loops: LoopGuard::default(),
            crashes: Crashes::default(),
            build_lock: BuildLock::default(),
            history: History::default(),
            preloading: Preloading::default(),
        }
    }

    pub(super) fn serving(&self) -> Option<&Server> {
        self.children.serving.as_ref()
    }

    /// The serving child, and then the one that is starting.
    pub(super) fn servers(&self) -> impl Iterator<Item = &Server> {
        let starting = self.phase().and_then(Phase::server);
        self.children.serving.iter().chain(starting)
    }

    pub(super) fn servers_mut(&mut self) -> impl Iterator<Item = &mut Server> {
        let starting = self.attempt.as_mut().and_then(|it| it.phase.server_mut());
        self.children.serving.iter_mut().chain(starting)
    }

    /// `None` for a child that has been told to stop.
    pub(super) fn child_mut(&mut self, generation: Generation) -> Option<&mut Child> {
        let starting = self.attempt.as_mut().and_then(|it| it.phase.child_mut());
        let starting = starting.filter(|child| child.generation == generation);
        starting.or_else(|| self.children.child_mut(generation))
    }

    pub(super) fn on_spare_event(&mut self, cx: &Context, child: Generation, event: SpareEvent) {
        match self.attempt.as_mut().and_then(|it| it.phase.server_mut()) {
            Some(server) if server.child.generation == child => {
                server.warmth = server.warmth.after(&event)
            }
            _ => self.children.spares.on_event(cx, child, event),
        }
    }

    /// The phase of the attempt, if one is under way.
    pub(super) fn phase(&self) -> Option<&Phase> {
        self.attempt.as_ref().map(|it| &it.phase)
    }

    /// Whether a change calls for a reload. A pause protects a server's memory, so it needs a server.
    pub(super) fn wants_untried_code(&self) -> bool {
        self.stamps.wants_untried_code() && !(self.is_paused && self.serving().is_some())
    }

    pub(super) fn on_exit(&mut self, child: Generation, termination: Termination) {
        // An older server on the port is no fault: the new one is then a trial.
        if let Fault::PortHeld(_, Holder::Pid(pid)) = termination.fault
            && self
                .servers()
                .flat_map(|it| &it.rivals)
                .any(|it| it.held.pids.contains(&pid))
        {
            return;
        }
        if let Some(child) = self.child_mut(child) {
            child.on_exit(termination);
        }
    }

    /// No save tells when an outside server is mended or a port is freed, so each request tries again.
    pub(super) fn on_request(&mut self, cx: &Context) {
        // Even a file that loops is reloaded for, once someone waits for the latest code.
        self.stamps.want_latest();
        let error = self.history.last_error();
        let is_outside = cx.settings.connection == Connection::Attached;
        if self.servers().next().is_none()
            && (is_outside || error.is_some_and(Failure::has_outside_cause))
        {
            self.crashes.on_session_lost();
        }
    }

    pub(super) fn on_code_changed(
        &mut self,
        cx: &mut Context,
        stamp: Stamp,
        files: Vec<ChangedFile>,
    ) {
        let found = files
            .iter()
            .map(|it| self.loops.on_change(cx.timers.now(), it));
        let (kinds, findings): (Vec<_>, Vec<_>) = found.unzip();
        let findings = findings
            .into_iter()
            .zip(&files)
            .filter(|(it, _)| it.is_some());
        for (finding, file) in findings.take(MOST_FINDINGS) {
            match finding {
                Some(Finding::Blamed) => cx.advise(Advice::Looping(file.name.clone())),
                _ => cx.log(LogEntry::Deferred(file.name.clone())),
            }
        }
        let in_use = files.into_iter().filter(|file| file.is_in_use);
        self.stamps
            .on_change(stamp, in_use.map(|file| file.name).collect());
        let quiet_delay = match kinds.into_iter().max() {
            Some(ChangeKind::Looping) => return,
            Some(ChangeKind::Untested) => {
                self.stamps.want_latest();
                return cx.timers.start(Timer::Quiet, SUSPECT_DELAY);
            }
            Some(ChangeKind::Suspect) => SUSPECT_DELAY,
            Some(ChangeKind::Edit) | None => QUIET_DELAY,
        };
        self.stamps.on_edit();
        self.crashes.reset_count();
        self.is_superseded = self.attempt.is_some();
        cx.timers.start(Timer::Quiet, quiet_delay);
    }

    /// The serving child runs the code on disk after all.
    pub(super) fn on_reverted(&mut self) {
        if let Some(server) = &mut self.children.serving {
            self.stamps.on_reverted(server.stamp);
            self.history.failed = None;
            server.stamp = self.stamps.code_stamp;
            // An attempt that someone has asked for must not go on with the undone edit.
            self.abandoned_in_a_row = 0;
            self.is_superseded = true;
        }
    }

    /// Stops a serving child that has ended, and an attempt that is overtaken or no longer wanted.
    pub(super) fn clear_up(&mut self, cx: &mut Context, is_asked: bool) {
        // The command's own watcher is about to end the server, and would leave its calls unanswered.
        if cx.settings.own_watcher.is_some() && self.stamps.has_untried_edit() {
            self.children
                .stop_serving(cx, &NotUp::Reloaded, StopMode::Immediate);
        }
        self.stop_crashed_server(cx);
        self.children.stop_lost_spares(cx);
        let is_superseded = mem::take(&mut self.is_superseded);
        let Some(is_idle) = self.phase().map(Phase::is_idle) else {
            return;
        };
        // A server that is up is kept if there is no other, in case the newer code is broken.
        let is_only_server =
            self.serving().is_none() && self.phase().is_some_and(Phase::is_replaying);
        if self.serving().is_some() && !is_asked && !self.wants_untried_code() {
            self.abandon(cx);
        } else if is_superseded
            && !is_only_server
            && (is_idle || self.abandoned_in_a_row < MOST_ABANDONED)
        {
            self.abandoned_in_a_row += u8::from(!is_idle);
            self.abandon(cx);
        }
    }

    /// Takes the build lock if the attempt needs it, and releases it if nothing does.
    pub(super) fn update_build_lock(&mut self, cx: &mut Context) {
        if self.phase().is_some_and(Phase::uses_build_output) {
            self.build_lock.take(cx);
        } else if !self.children.is_stopping(ChildKind::Build) {
            self.build_lock.release(cx);
        }
    }

    /// Begins an attempt or takes it one phase on, if the facts allow.
    pub(super) fn step(&mut self, cx: &mut Context, conditions: Conditions) -> Option<Progress> {
        let Some(Attempt { mut plan, phase }) = self.attempt.take() else {
            let cause = self.due_cause(cx, conditions)?;
            self.begin(cx, cause);
            return Some(Progress::Moved);
        };
        let mut stepper = Stepper {
            is_in_the_way: conditions.is_asked || self.stamps.has_edit_after(plan.stamp),
            is_asked: conditions.is_asked,
            is_old_server_busy: conditions.is_old_server_busy,
            may_use_build_output: self.build_lock.allows_use(cx),
            children: &mut self.children,
            stamps: &mut self.stamps,
            preloading: &self.preloading,
            cx,
        };
        let before = phase.name();
        match stepper.step(phase, &mut plan) {
            Stepped::Phase(phase) => {
                let after = phase.name();
                self.attempt = Some(Attempt { plan, phase });
                if after == before {
                    return None;
                }
                tracing::debug!("attempt is in phase {after}");
            }
            Stepped::Abandoned => self.abandon(cx),
            // Calls that waited for this code get the old server's answer, or steady edits would starve them.
            Stepped::Overtaken => {
                self.stamps.on_tried(plan.stamp);
                self.abandon(cx);
            }
            Stepped::Up(server) => return Some(self.swap(cx, plan, server, conditions)),
            Stepped::Failed(failure) => return Some(self.fail(cx, plan, failure)),
        }
        Some(Progress::Moved)
    }

    /// Closes every link. The serving child and a build are left to the main loop, which stops them as it exits.
    pub(super) fn close(&mut self, cx: &mut Context) {
        if let Some(server) = self.attempt.take().and_then(|it| it.phase.into_server()) {
            self.children.discard(cx, server);
        }
        self.children.stop_spares(cx);
        if let Some(server) = self.children.serving.take() {
            lifecycle::close(&mut cx.client, server.link, &NotUp::ClientGone);
        }
    }

    fn due_cause(&self, cx: &Context, conditions: Conditions) -> Option<Cause> {
        if conditions.is_ending {
            None
        } else if !(self.wants_untried_code() || conditions.is_asked) {
            self.crashes.restart_wanted().then_some(Cause::Crash)
        } else if !reload_due(cx, conditions) {
            None
        } else if self.stamps.tried.is_none() {
            Some(Cause::First)
        } else {
            Some(Cause::Reload)
        }
    }

    fn begin(&mut self, cx: &mut Context, cause: Cause) {
        // After a crash, the last good build runs again.
        let built = if cause == Cause::Crash {
            self.stamps.built
        } else {
            self.stamps.on_attempt();
            None
        };
        let stamp = built.unwrap_or(self.stamps.code_stamp);
        self.loops.on_start(cx.timers.now());
        if let Some(old) = &mut self.children.serving {
            lifecycle::list_tools(&mut cx.client, &mut old.link);
        }
        let phase = match cx.settings.build {
            Some(_) if built.is_none() => Phase::WaitingToBuild,
            _ => Phase::Built,
        };
        let mut attempt = Attempt::begin(cx, cause, stamp, phase);
        attempt.plan.replaces_server = self.serving().is_some();
        self.attempt = Some(attempt);
    }

    fn abandon(&mut self, cx: &mut Context) {
        tracing::debug!("attempt is abandoned");
        let phase = self.attempt.take().map(|it| it.phase);
        if let Some(Phase::Building(build)) = phase {
            self.children.stop_build(cx, build);
        } else if let Some(server) = phase.and_then(Phase::into_server) {
            self.children.discard(cx, server);
        }
        self.loops.on_start_stopped(cx.timers.now());
    }
}

/// Whether a reload that is wanted may begin now.
fn reload_due(cx: &Context, conditions: Conditions) -> bool {
    let is_quiet = !cx.timers.is_running(Timer::Quiet);
    !conditions.is_old_server_busy && (conditions.is_awaited || is_quiet)
}
