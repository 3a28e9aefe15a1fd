//! Begins a reload when one is due, runs its attempt, and deals with the outcome or a crash.

use std::mem;
use std::time::Duration;

use super::attempt::{Attempt, Cause, Plan, Step, Surroundings};
use super::child::{Child, Server};
use super::children::Children;
use super::conflicts::Conflicts;
use super::context::Context;
use super::crashes::Crashes;
use super::event::StopMode;
use super::history::History;
use super::loops::LoopGuard;
use super::stamps::Stamps;
use super::timers::Timer;
use crate::explain::{Failure, LogEntry, NotUp, Stage, Swap, ToolChanges};
use crate::router::lifecycle::{self, Announce};
use crate::router::{Generation, Stamp};

/// Gathers a burst of writes into one reload, unless someone is waiting.
const QUIET_DELAY: Duration = Duration::from_millis(50);
/// After this much silence, a traceback is whole and can be judged.
const STDERR_QUIET_DELAY: Duration = Duration::from_millis(250);
/// After this many, an attempt runs to its end, or steady edits would let none finish.
const MOST_ABANDONED: u8 = 2;

pub(super) struct Reloader {
    children: Children,
    attempt: Option<Attempt>,
    /// The code has been edited since the last step.
    is_superseded: bool,
    abandoned_in_a_row: u8,
    stamps: Stamps,
    loops: LoopGuard,
    crashes: Crashes,
    conflicts: Conflicts,
    history: History,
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
    pub(super) fn new(code_stamp: Stamp, stop_first: bool) -> Self {
        Self {
            children: Children::default(),
            attempt: None,
            is_superseded: false,
            abandoned_in_a_row: 0,
            stamps: Stamps::new(code_stamp),
            loops: LoopGuard::default(),
            crashes: Crashes::default(),
            conflicts: Conflicts::new(stop_first),
            history: History::default(),
        }
    }

    pub(super) fn serving(&self) -> Option<&Server> {
        self.children.serving()
    }

    pub(super) fn serving_mut(&mut self) -> Option<&mut Server> {
        self.children.serving_mut()
    }

    /// The serving child, and then the one that is starting.
    pub(super) fn servers(&self) -> impl Iterator<Item = &Server> {
        let starting = self.attempt.as_ref().and_then(Attempt::server);
        self.children.serving().into_iter().chain(starting)
    }

    pub(super) fn servers_mut(&mut self) -> impl Iterator<Item = &mut Server> {
        let starting = self.attempt.as_mut().and_then(Attempt::server_mut);
        self.children.serving_mut().into_iter().chain(starting)
    }

    /// `None` for a child that has been told to stop.
    pub(super) fn child_mut(&mut self, generation: Generation) -> Option<&mut Child> {
        let starting = self.attempt.as_mut().and_then(Attempt::child_mut);
        let serving = self.children.serving_mut().map(Server::child_mut);
        let mut children = serving.into_iter().chain(starting);
        children.find(|child| child.generation() == generation)
    }

    pub(super) fn attempt(&self) -> Option<&Attempt> {
        self.attempt.as_ref()
    }

    pub(super) fn stamps(&self) -> &Stamps {
        &self.stamps
    }

    pub(super) fn history(&self) -> &History {
        &self.history
    }

    pub(super) fn looping_file(&self) -> Option<&String> {
        self.loops.any_looping()
    }

    pub(super) fn restart_wanted(&self) -> bool {
        self.crashes.restart_wanted()
    }

    pub(super) fn on_printed(&mut self, cx: &mut Context, generation: Generation, bytes: &[u8]) {
        if self
            .servers()
            .any(|it| it.child().generation() == generation)
        {
            self.history.on_stderr(bytes);
            if self
                .serving()
                .is_none_or(|it| it.child().generation() != generation)
            {
                cx.timers.start(Timer::StderrQuiet, STDERR_QUIET_DELAY);
            }
        }
        if let Some(child) = self.child_mut(generation) {
            child.on_printed(bytes);
        }
    }

    pub(super) fn on_gone(&mut self, child: Generation) {
        self.children.on_gone(child);
    }

    pub(super) fn on_code_changed(&mut self, cx: &mut Context, stamp: Stamp, files: Vec<String>) {
        let now = cx.timers.now();
        for file in self.loops.on_change(now, &files) {
            cx.client.on_loop_found(file.clone());
            cx.log(LogEntry::Looping(file.clone()));
        }
        let is_edit = files.is_empty() || files.iter().any(|it| !self.loops.is_looping(now, it));
        self.stamps.on_change(stamp, files);
        if is_edit {
            self.stamps.on_edit();
            self.crashes.reset_count();
            self.is_superseded = self.attempt.is_some();
            cx.timers.start(Timer::Quiet, QUIET_DELAY);
        }
    }

    /// Someone waits for the latest code, so even a file that loops is reloaded for.
    pub(super) fn want_latest(&mut self) {
        self.stamps.want_latest();
    }

    pub(super) fn on_tool_call(&mut self) {
        self.loops.on_tool_call();
    }

    pub(super) fn on_reload_asked(&mut self) {
        self.crashes.reset_count();
        self.stamps.want_latest();
    }

    /// Stops the serving child if it has exited, and the attempt if newer code has overtaken it.
    pub(super) fn clear_up(&mut self, cx: &mut Context) {
        self.stop_crashed_server(cx);
        let Some(is_idle) = self.attempt.as_ref().map(Attempt::is_idle) else {
            return;
        };
        let may_abandon = is_idle || self.abandoned_in_a_row < MOST_ABANDONED;
        if mem::take(&mut self.is_superseded) && may_abandon {
            self.abandoned_in_a_row += u8::from(!is_idle);
            self.abandon(cx);
        }
    }

    /// Begins an attempt or takes it one phase on, if the facts allow.
    pub(super) fn step(&mut self, cx: &mut Context, conditions: Conditions) -> Option<Progress> {
        let Some(attempt) = self.attempt.take() else {
            let cause = self.due_cause(cx, conditions)?;
            self.begin(cx, cause);
            return Some(Progress::Moved);
        };
        let around = Surroundings {
            children: &mut self.children,
            stamps: &mut self.stamps,
            conflicts: &self.conflicts,
            is_old_server_busy: conditions.is_old_server_busy,
        };
        match attempt.step(cx, around) {
            Step::Waiting(attempt) => {
                self.attempt = Some(attempt);
                return None;
            }
            Step::Moved(attempt) => self.attempt = Some(attempt),
            Step::Abandoned => self.abandon(cx),
            Step::Up(plan, server) => return Some(self.swap(cx, plan, server, conditions)),
            Step::Failed(plan, failure) => return Some(self.fail(cx, plan, failure)),
        }
        Some(Progress::Moved)
    }

    /// Closes every link, and leaves the processes to the main loop, which stops them as it exits.
    pub(super) fn close(&mut self, cx: &mut Context) {
        if let Some(server) = self.attempt.take().and_then(Attempt::into_server) {
            lifecycle::discard(&mut cx.client, server.into_link(), cx.timers.now());
        }
        if let Some(server) = self.children.take_serving() {
            lifecycle::close(&mut cx.client, server.into_link(), &NotUp::ClientGone);
        }
    }

    fn due_cause(&self, cx: &Context, conditions: Conditions) -> Option<Cause> {
        if conditions.is_ending {
            None
        } else if !(self.stamps.wants_untried_code() || conditions.is_asked) {
            self.restart_wanted().then_some(Cause::Crash)
        } else if !reload_due(cx, conditions) {
            None
        } else if self.stamps.tried().is_none() {
            Some(Cause::First)
        } else {
            Some(Cause::Reload)
        }
    }

    fn begin(&mut self, cx: &mut Context, cause: Cause) {
        let stamp = if cause == Cause::Crash {
            self.stamps.runnable()
        } else {
            self.stamps.on_attempt();
            self.stamps.code_stamp()
        };
        self.loops.on_start();
        if let Some(old) = self.children.serving_mut() {
            lifecycle::list_tools(&mut cx.client, old.link_mut());
        }
        let plan = Plan {
            cause,
            stamp,
            began: cx.timers.now(),
            stops_first: self.conflicts.stops_first(),
            survived_probe: false,
        };
        self.attempt = Some(Attempt::new(plan, cx));
    }

    fn abandon(&mut self, cx: &mut Context) {
        tracing::debug!("attempt is abandoned");
        if let Some(attempt) = self.attempt.take() {
            attempt.abandon(cx, &mut self.children);
        }
        self.loops.on_start_stopped(cx.timers.now());
    }

    fn swap(
        &mut self,
        cx: &mut Context,
        plan: Plan,
        mut server: Server,
        conditions: Conditions,
    ) -> Progress {
        tracing::debug!("attempt succeeded: {} serves", server.child().generation());
        let now = cx.timers.now();
        // Clients list after `list_changed`, and each list would reload for a looping file again.
        let announce =
            if self.serving().is_none() || self.stamps.has_untried_edit() || conditions.is_asked {
                Announce::Always
            } else {
                Announce::IfToolsChanged
            };
        // Only a forced reload leaves work to fail here; any other leaves endless requests at most.
        self.children
            .stop_serving(cx, &NotUp::Reloaded, StopMode::Graceful);
        self.conclude(plan);
        self.loops.on_server_up(now);
        if self.conflicts.on_server_up(&server, plan.stops_first) {
            cx.log(LogEntry::StopsFirstFromNowOn);
        }

        let files = match plan.cause {
            Cause::Reload => self.stamps.attempted_files(),
            Cause::First | Cause::Crash => Default::default(),
        };
        let swap = match self.crashes.take_pending() {
            Some(fault) if plan.cause == Cause::Crash => Swap::RestartedAfter(fault),
            _ if cx.client.has_been_served() => Swap::Reloaded(files),
            _ => Swap::Started(files),
        };
        let changes = lifecycle::open(&mut cx.client, server.link_mut(), swap.clone(), announce);
        cx.log(LogEntry::Swapped {
            swap: swap.clone(),
            took: now - plan.began,
            pid: server.child().pid(),
            changes: changes.clone(),
        });
        self.children.serve(server);

        if plan.cause == Cause::Reload {
            self.history.on_reload();
        }
        self.history.on_swap(plan.stamp, &changes);
        if self.history.failure().is_none() {
            self.stamps.on_attempted_files_served();
        }
        Progress::Swapped(plan.stamp, swap, changes)
    }

    fn fail(&mut self, cx: &mut Context, plan: Plan, failure: Failure) -> Progress {
        tracing::debug!("attempt failed: {}", failure.fault.outline());
        let now = cx.timers.now();
        self.conclude(plan);
        self.loops.on_start_stopped(now);
        if plan.cause == Cause::Crash {
            self.crashes.on_failed_restart(now);
            self.report_crash(cx, failure.clone());
            return Progress::Failed(plan.stamp, failure);
        }
        // What is on disk has just failed to start, so there is nothing to restart.
        if matches!(failure.stage, Stage::Start(_)) {
            self.crashes.take_pending();
        }
        cx.log(LogEntry::GaveUp {
            files: self.stamps.attempted_files(),
            took: now - plan.began,
            keeps_serving: self.serving().is_some(),
            failure: failure.clone(),
        });
        cx.client.on_failed_attempt();
        self.history.on_failure(plan.stamp, failure.clone());
        Progress::Failed(plan.stamp, failure)
    }

    /// The attempt has an outcome, good or bad, so its stamp is not tried again.
    fn conclude(&mut self, plan: Plan) {
        self.stamps.on_tried(plan.stamp);
        self.abandoned_in_a_row = 0;
    }

    fn stop_crashed_server(&mut self, cx: &mut Context) {
        let Some(server) = self.children.serving_mut() else {
            return;
        };
        let Some(end) = server.child_mut().take_termination() else {
            return;
        };
        let now = cx.timers.now();
        lifecycle::take_back(&mut cx.client, server.link_mut(), end.unsent, now);
        let failure = server.child().failure(Stage::Serving, end.fault.clone());
        self.conflicts
            .on_crash(server, now, cx.settings.start_timeout);
        self.children
            .stop_serving(cx, &NotUp::Failed(failure.clone()), StopMode::Immediate);
        self.crashes.on_crash(now, end.fault);
        self.report_crash(cx, failure);
    }

    fn report_crash(&mut self, cx: &mut Context, mut failure: Failure) {
        failure.over_crash_limit = self.crashes.exceeded_limit();
        cx.log(LogEntry::Crashed(failure.clone()));
        self.history.on_crash(failure);
    }
}

/// Whether a reload that is wanted may begin now.
fn reload_due(cx: &Context, conditions: Conditions) -> bool {
    let is_quiet = !cx.timers.is_running(Timer::Quiet);
    !conditions.is_old_server_busy && (conditions.is_awaited || is_quiet)
}
