//! What goes wrong with a child: a failed build, a failed start, a busy port, a crash.

use super::crashes::MOST_CRASHES;
use super::swap::{Cause, Phase};
use super::{Exit, Manner, ReloadProxy, Role};
use crate::router::Generation;

pub(super) struct Crash {
    pub(super) how: String,
    /// It died on a port or lock that its predecessor may still have held.
    pub(super) was_crowded_out: bool,
}

impl ReloadProxy {
    pub(super) fn on_printed(&mut self, generation: Generation, bytes: &[u8]) {
        let Some(child) = self.child(generation) else {
            return;
        };
        child.output.push(bytes);
        if child.role == Role::Build {
            return;
        }
        self.recent_stderr.push(bytes);
        // A candidate may wait on its lock, or limp on without its port, rather than exit. If the
        // serving child says the same, though, it is only how this server talks.
        if self.serving() != Some(generation)
            && self.is_crowded_out()
            && !self
                .serving
                .as_ref()
                .is_some_and(|serving| serving.output.shows_busy_resource())
        {
            self.retry_alone();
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

    /// Whether the candidate found a port or lock taken that another of the proxy's children may hold.
    fn is_crowded_out(&self) -> bool {
        let candidate = self
            .attempt
            .as_ref()
            .and_then(|attempt| attempt.child.as_ref());
        candidate.is_some_and(|child| {
            child.overlapped_at.is_some() && child.output.shows_busy_resource()
        })
    }

    fn retry_alone(&mut self) {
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
        let child = self
            .attempt
            .as_ref()
            .and_then(|attempt| attempt.child.as_ref());
        let cause = child.map_or_else(|| summary.to_owned(), |child| child.output.explain(summary));
        self.stop_attempts_child();
        let Some(attempt) = self.conclude() else {
            return;
        };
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
            child.overlapped_at.is_some_and(is_young) && child.output.shows_busy_resource();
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
