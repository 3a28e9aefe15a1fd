//! What goes wrong with a child: a failed build, a failed start, a busy port, a crash.

use std::time::Duration;

use super::crashes::MOST_CRASHES;
use super::swap::{Cause, Phase};
use super::{Child, Exit, Manner, ReloadProxy, Role};
use crate::router::Generation;

/// After this much silence, a traceback is whole and can be judged.
const SAID_IT_ALL: Duration = Duration::from_millis(250);

pub(super) struct Crash {
    pub(super) how: String,
    /// It died on a port or lock that its predecessor may still have held.
    pub(super) was_crowded_out: bool,
}

impl ReloadProxy {
    pub(super) fn on_printed(&mut self, generation: Generation, bytes: &[u8]) {
        let now = self.clock.now();
        let Some(child) = self.child(generation) else {
            return;
        };
        child.output.push(bytes);
        child.printed_at = now;
        if child.role == Role::Server {
            self.recent_stderr.push(bytes);
        }
    }

    /// Some servers say on stdout why they cannot start.
    pub(super) fn on_stray_print(&mut self, generation: Generation, line: &str) {
        let is_starting = self.serving() != Some(generation);
        if let Some(child) = self.child(generation).filter(|_| is_starting) {
            child.output.push(line.as_bytes());
        }
    }

    pub(super) fn on_exit(
        &mut self,
        generation: Generation,
        Exit {
            success,
            how,
            unsent,
        }: Exit,
    ) {
        match self.child(generation).map(|child| child.role) {
            // It was told to stop.
            None => {}
            Some(Role::Build) if success => self.on_built(),
            Some(Role::Build) => self.on_failed_build(&how),
            Some(Role::Server) if self.serving() == Some(generation) => {
                self.router.take_back(self.clock.now(), unsent);
                self.on_crash(&how);
            }
            Some(Role::Server) => self.on_refusal_or_exit(&how),
        }
    }

    pub(super) fn on_failed_build(&mut self, how: &str) {
        let build = self.settings.build.as_deref().unwrap_or_default();
        self.fail(&format!("the build failed (`{build}`: {how})"));
    }

    pub(super) fn on_refusal_or_exit(&mut self, how: &str) {
        match &mut self.attempt {
            Some(attempt) if !attempt.probe_forgiven && self.router.candidate_saw_probe() => {
                attempt.probe_forgiven = true;
                attempt.phase = Phase::Vacating;
                self.stop_attempts_child();
                self.router.refuse_held_probes();
            }
            _ => self.on_failed_start(how),
        }
    }

    pub(super) fn on_failed_start(&mut self, how: &str) {
        if self.is_crowded_out() {
            return self.retry_alone();
        }
        // What is on disk has just failed, so there is nothing to restart.
        if self
            .attempt
            .as_ref()
            .is_some_and(|attempt| attempt.cause != Cause::Crash)
        {
            self.crash = None;
        }
        self.fail(&format!(
            "the server failed to start (`{}`: {how})",
            self.settings.command
        ));
    }

    /// Whether the candidate found a port or lock taken that another of the proxy's children may
    /// hold. What the last good start said as well is only how this server talks.
    pub(super) fn is_crowded_out(&self) -> bool {
        self.attempts_child()
            .is_some_and(|child| child.overlapped_at.is_some() && self.has_new_complaint(child))
    }

    /// Whether the candidate seems to wait on its lock, rather than exit for want of it.
    pub(super) fn is_stuck_on_busy_resource(&mut self) -> bool {
        let printed_at = self.attempts_child().map(|child| child.printed_at);
        printed_at.is_some_and(|printed_at| self.clock.has_reached(printed_at + SAID_IT_ALL))
            && self.is_crowded_out()
    }

    fn has_new_complaint(&self, child: &Child) -> bool {
        !child.output.complaints().is_subset(&self.usual_complaints)
    }

    pub(super) fn retry_alone(&mut self) {
        self.log(
            "the new server found a port or a lock in use; stopping the old one first".to_owned(),
        );
        self.stop_attempts_child();
        if let Some(attempt) = &mut self.attempt {
            attempt.runs_alone = true;
            attempt.phase = Phase::AwaitingIdle;
        }
    }

    fn fail(&mut self, summary: &str) {
        let child = self.attempts_child();
        let cause = child.map_or_else(|| summary.to_owned(), |child| child.output.explain(summary));
        self.stop_attempts_child();
        let Some(attempt) = self.conclude() else {
            return;
        };
        self.loops.on_start_stopped(self.clock.now());
        if attempt.cause == Cause::Crash {
            self.crash_budget.on_failed_restart(self.clock.now());
            self.report_crash(cause.clone());
        } else {
            let outcome = if self.serving.is_some() {
                "the old server keeps serving"
            } else {
                "no server is running"
            };
            let took = (self.clock.now() - attempt.began).as_millis();
            self.log(format!(
                "gave up on the new code{} after {took} ms, and {outcome}: {cause}",
                self.named_files()
            ));
            self.failure = Some((attempt.stamp, cause.clone()));
            self.router.on_failed_attempt();
            self.set_last_error(cause.clone());
        }
        self.tell_askers_of_failure(attempt.stamp, &cause);
    }

    fn on_crash(&mut self, how: &str) {
        let Some(child) = self.serving.take() else {
            return;
        };
        let cause = child.output.explain(&format!("the server crashed ({how})"));
        self.router.drop_serving(&cause);
        // Some servers answer their handshake before they bind. Much later, it is another matter.
        let is_young = |started| self.clock.now() - started < self.settings.start_timeout;
        let was_crowded_out =
            child.overlapped_at.is_some_and(is_young) && self.has_new_complaint(&child);
        self.crash = Some(Crash {
            how: how.to_owned(),
            was_crowded_out,
        });
        self.stop(child, Manner::AtOnce);
        self.crash_budget.on_crash(self.clock.now());
        self.report_crash(cause);
    }

    fn report_crash(&mut self, cause: String) {
        let cause = if self.crash_budget.is_spent() {
            format!(
                "after more than {MOST_CRASHES} crashes, restarts have stopped until the code changes; {cause}"
            )
        } else {
            cause
        };
        self.log(cause.clone());
        self.set_last_error(cause);
    }

    fn set_last_error(&mut self, cause: String) {
        self.status.errors += 1;
        self.status.last_error = Some(cause);
    }
}
