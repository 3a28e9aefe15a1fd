//! The end of an attempt, by a swap or a failure, and the end of a server by a crash.

use std::time::Duration;

use super::{Conditions, Progress, Reloader};
use crate::explain::{Failure, Fault, Files, LogEntry, NotUp, Stage, Swap, ToolChanges};
use crate::reload::attempt::{Attempt, Cause, Plan};
use crate::reload::child::Server;
use crate::reload::context::Context;
use crate::reload::event::{Action, StopMode};
use crate::reload::phase::Phase;
use crate::reload::preloading::Preloading;
use crate::reload::status::{LastReload, LastToolChanges};
use crate::reload::timers::Timer;
use crate::router::lifecycle::{self, Announce};
use crate::watch::ChildEvent;

const EDITING_TIMEOUT: Duration = Duration::from_secs(15 * 60);
const LATE_BIND_TIMEOUT: Duration = Duration::from_secs(5);

impl Reloader {
    pub(super) fn swap(
        &mut self,
        cx: &mut Context,
        plan: Plan,
        mut server: Server,
        conditions: Conditions,
    ) -> Progress {
        tracing::debug!("attempt succeeded: {} serves", server.child.generation);
        let now = cx.timers.now();
        // Clients list after `list_changed`, and each list would reload for a looping file again.
        let announce =
            if !plan.replaces_server || self.stamps.has_untried_edit() || conditions.is_asked {
                Announce::Always
            } else {
                Announce::IfToolsChanged
            };
        // Only a forced reload leaves work to fail here; any other leaves endless requests at most.
        self.children
            .stop_serving(cx, &NotUp::Reloaded, StopMode::Graceful);
        cx.act(Action::Milestone(
            server.child.generation,
            ChildEvent::Serving,
        ));
        self.conclude(cx, &plan);
        self.judge_preload(cx, &plan);
        self.loops.on_server_up(now);

        let files: Files = match plan.cause {
            Cause::Reload => self.stamps.attempted_files(),
            Cause::First | Cause::Crash => Default::default(),
        };
        let is_typescript = files
            .0
            .iter()
            .any(|file| file.ends_with(".ts") || file.ends_with(".mts"));
        let is_mostly_build = plan.times.build * 2 > now - plan.began;
        if is_typescript
            && is_mostly_build
            && !std::mem::replace(&mut self.has_suggested_sources, true)
        {
            cx.log(LogEntry::CouldRunSources);
        }
        let swap = match self.crashes.pending.take() {
            _ if !cx.client.has_been_served => Swap::Started(files),
            Some(fault) if plan.cause == Cause::Crash => Swap::RestartedAfter(fault),
            _ => Swap::Reloaded(files),
        };
        let changes = lifecycle::open(
            &mut cx.client,
            &mut server.link,
            swap.clone(),
            announce,
            now,
        );
        cx.log(LogEntry::Swapped {
            swap: swap.clone(),
            took: now - plan.began,
            times: plan.times,
            pid: server.child.pid,
            start: server.start().0,
            changes: changes.clone(),
        });
        if server.rivals.is_some() {
            cx.timers.start(Timer::LateBind, LATE_BIND_TIMEOUT);
        } else {
            cx.timers.stop(Timer::LateBind);
        }
        self.children.serve(cx, server, plan.times);

        self.record_swap(&plan, &changes);
        Progress::Swapped(plan.stamp, swap, changes)
    }

    pub(super) fn fail(&mut self, cx: &mut Context, plan: Plan, failure: Failure) -> Progress {
        tracing::debug!("attempt failed: {}", failure.fault.outline());
        let now = cx.timers.now();
        self.conclude(cx, &plan);
        self.loops.on_start_stopped(now);
        if plan.cause == Cause::Crash && !failure.has_outside_cause() {
            self.crashes.on_failed_restart(now);
            self.report_crash(cx, failure.clone());
            return Progress::Failed(plan.stamp, failure);
        }
        // What is on disk has just failed to start, so there is nothing to restart.
        if !matches!(failure.stage, Stage::Build(_)) {
            self.crashes.pending.take();
        }
        cx.log(LogEntry::GaveUp {
            files: self.stamps.attempted_files(),
            took: now - plan.began,
            keeps_serving: self.serving().is_some(),
            failure: failure.clone(),
        });
        cx.client.on_failed_attempt();
        self.history.errors += 1;
        (self.history.failed, self.history.crash) = (Some((plan.stamp, failure.clone())), None);
        Progress::Failed(plan.stamp, failure)
    }

    pub(super) fn stop_crashed_server(&mut self, cx: &mut Context) {
        let Some(server) = &mut self.children.serving else {
            return;
        };
        let Some(end) = server.child.termination.take() else {
            return;
        };
        lifecycle::take_back(
            &mut cx.client,
            &mut server.link,
            end.unsent,
            cx.timers.now(),
        );
        if end.fault == Fault::SessionLost && self.attempt.is_none() {
            return self.renew_session(cx);
        }
        let failure = server.child.failure(Stage::Serving, end.fault.clone());

        self.children
            .stop_serving(cx, &NotUp::Failed(failure.clone()), StopMode::Immediate);
        self.crashes.on_crash(cx.timers.now(), end.fault);
        self.report_crash(cx, failure);
    }

    /// The attempt has an outcome, good or bad, so its stamp is not tried again.
    fn conclude(&mut self, cx: &mut Context, plan: &Plan) {
        if plan.cause == Cause::Reload {
            cx.timers.start(Timer::Editing, EDITING_TIMEOUT);
        }
        self.stamps.on_tried(plan.stamp);
        self.abandoned_in_a_row = 0;
        self.children.spares.loss = None;
    }

    fn record_swap(&mut self, plan: &Plan, changes: &ToolChanges) {
        let history = &mut self.history;
        if plan.cause == Cause::Reload {
            history.last_reload = Some(LastReload::new(plan.times, plan.second_start.as_ref()));
            history.reloads += 1;
        }
        if let Some(details) = changes.details() {
            let reload = history.reloads;
            history.tool_changes = Some(LastToolChanges { reload, details });
        }
        history.crash = None;
        // After a crash, an older build may run while the reason for that still holds.
        history.failed.take_if(|(failed, _)| *failed <= plan.stamp);
        if history.failed.is_none() {
            self.stamps.attempted.clear();
        }
    }

    fn judge_preload(&mut self, cx: &mut Context, plan: &Plan) {
        match (&plan.preload_off, &self.preloading) {
            (None, Preloading::Unproven) => self.preloading = Preloading::Proven,
            // An edit between the two starts may be what has mended the server.
            (Some(why), _) if !self.stamps.has_edit_after(plan.stamp) => {
                cx.log(LogEntry::PreloadOff(why.clone()));
                self.preloading = Preloading::Off(why.clone());
            }
            _ => {}
        }
    }

    /// Shakes hands again with a server that has forgotten the session, or has been away.
    fn renew_session(&mut self, cx: &mut Context) {
        let Some(mut server) = self.children.serving.take() else {
            return;
        };
        lifecycle::close(&mut cx.client, server.renew_link(), &NotUp::SessionLost);
        self.crashes.on_session_lost();
        let (stamp, phase) = (server.stamp, Phase::Spawning(server));
        self.attempt = Some(Attempt::begin(cx, Cause::Crash, stamp, phase));
    }

    fn report_crash(&mut self, cx: &mut Context, mut failure: Failure) {
        failure.over_crash_limit = self.crashes.exceeded_limit();
        cx.log(LogEntry::Crashed(failure.clone()));
        self.history.errors += 1;
        self.history.crash = Some(failure);
    }
}
