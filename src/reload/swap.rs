//! One attempt to bring up a child, phase by phase, ending in the swap.
//!
//! Invariant: the old child is stopped only once the new one has proved itself, unless the two
//! cannot run side by side.

use std::time::{Duration, Instant};

use super::due::Blocker;
use super::output::Tail;
use super::status::ToolChanges;
use super::{Action, Child, Manner, ReloadProxy, Role};
use crate::router::{Generation, Readiness};

/// How long a swap waits for lists of tools, which only the notice needs.
pub(super) const LIST_PATIENCE: Duration = Duration::from_secs(2);
/// After this many, an attempt runs to its end, or steady edits would let none finish.
const MOST_ABANDONED: u8 = 2;

pub(super) struct Attempt {
    pub(super) cause: Cause,
    pub(super) stamp: u64,
    pub(super) began: Instant,
    pub(super) phase: Phase,
    /// The build or the candidate, in the phases that have one.
    pub(super) child: Option<Child>,
    /// Every other server must be gone before the candidate starts.
    pub(super) runs_alone: bool,
    /// A candidate has already been restarted on account of the client's probe.
    pub(super) probe_forgiven: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Cause {
    First,
    Reload,
    /// What is on disk runs again, without a build.
    Crash,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Phase {
    /// An abandoned build is still dying, and two must not write the same files.
    AwaitingBuild,
    Building {
        deadline: Instant,
    },
    /// To run alone, the candidate needs the old child to finish its work.
    AwaitingIdle,
    /// To run alone, it needs the others to be gone.
    Vacating,
    /// There is no deadline until there is a handshake to answer.
    Starting {
        deadline: Option<Instant>,
    },
    /// The candidate is up, and the old child is at work.
    Parked,
    Replaying {
        deadline: Instant,
    },
}

impl Phase {
    pub(super) fn needs_idle_child(self) -> bool {
        matches!(
            self,
            Self::AwaitingIdle | Self::Parked | Self::Replaying { .. }
        )
    }
}

impl ReloadProxy {
    pub(super) fn phase(&self) -> Option<Phase> {
        self.attempt.as_ref().map(|attempt| attempt.phase)
    }

    pub(super) fn begin(&mut self, cause: Cause) {
        let builds = self.settings.build.is_some() && cause != Cause::Crash;
        self.attempt = Some(Attempt {
            cause,
            stamp: self
                .built_stamp
                .filter(|_| !builds)
                .unwrap_or(self.code_stamp),
            began: self.clock.now(),
            phase: Phase::AwaitingBuild,
            child: None,
            runs_alone: self.stop_first
                || self
                    .crash
                    .as_ref()
                    .is_some_and(|crash| crash.was_crowded_out),
            probe_forgiven: false,
        });
        if cause != Cause::Crash {
            self.attempted_files.append(&mut self.changed_files);
        }
        self.loops.on_start();
        self.router.learn_serving_tools();
        if !builds {
            self.start_server();
        }
    }

    /// Takes the attempt one phase on, if it can go. Returns whether it did.
    pub(super) fn advance_attempt(&mut self, blocker: Option<&Blocker>) -> bool {
        let Some(Attempt { phase, began, .. }) = self.attempt else {
            return false;
        };
        let now = self.clock.now();
        match phase {
            Phase::AwaitingBuild if !self.is_stopping(Role::Build) => {
                self.spawn(
                    Role::Build,
                    Phase::Building {
                        deadline: now + self.settings.build_timeout,
                    },
                );
            }
            Phase::Building { deadline } if self.clock.has_reached(deadline) => {
                let limit = humantime::format_duration(self.settings.build_timeout);
                self.on_failed_build(&format!("not done after {limit}; see --build-timeout"));
            }
            Phase::AwaitingIdle
                if blocker.is_none() && self.has_listed_by(began + LIST_PATIENCE) =>
            {
                self.retire_serving();
                self.enter(Phase::Vacating);
            }
            Phase::Vacating if !self.is_stopping(Role::Server) => self.spawn_candidate(),
            Phase::Starting { .. } if self.is_stuck_on_busy_resource() => self.retry_alone(),
            // It is up, but limps on without its port.
            Phase::Parked | Phase::Replaying { .. } if self.is_crowded_out() => self.retry_alone(),
            Phase::Starting { deadline } => return self.await_greeting(deadline),
            Phase::Parked if blocker.is_none() => {
                self.router.replay_session();
                self.enter(Phase::Replaying {
                    deadline: now + LIST_PATIENCE,
                });
            }
            // A job began unasked. The session may move on before it ends, so this child is no use.
            Phase::Replaying { .. } if blocker.is_some() => self.abandon(),
            Phase::Replaying { deadline } if self.has_listed_by(deadline) => self.swap(),
            _ => return false,
        }
        true
    }

    pub(super) fn on_built(&mut self) {
        self.built_stamp = self.attempt.as_ref().map(|attempt| attempt.stamp);
        self.stop_attempts_child();
        self.start_server();
    }

    pub(super) fn abandon_for_newer_code(&mut self) {
        let Some(phase) = self.phase() else { return };
        // Nothing is starved by giving up an attempt that is itself only waiting.
        let is_waiting = matches!(
            phase,
            Phase::AwaitingIdle | Phase::Parked | Phase::Starting { deadline: None }
        );
        if is_waiting || self.abandoned_in_a_row < MOST_ABANDONED {
            self.abandoned_in_a_row += u8::from(!is_waiting);
            self.abandon();
        }
    }

    pub(super) fn enter(&mut self, phase: Phase) {
        if let Some(attempt) = &mut self.attempt {
            attempt.phase = phase;
        }
    }

    pub(super) fn stop_attempts_child(&mut self) {
        self.router.drop_candidate(self.clock.now());
        if let Some(child) = self
            .attempt
            .as_mut()
            .and_then(|attempt| attempt.child.take())
        {
            self.stop(child, Manner::AtOnce);
        }
    }

    /// Ends the attempt with an outcome, good or bad, so that its stamp is not tried again.
    pub(super) fn conclude(&mut self) -> Option<Attempt> {
        let attempt = self.attempt.take()?;
        self.tried_stamp = self.tried_stamp.max(attempt.stamp);
        self.abandoned_in_a_row = 0;
        Some(attempt)
    }

    /// The files that the attempt is for, as ` (a.py, b.py)`.
    pub(super) fn named_files(&self) -> String {
        let named: Vec<&str> = self
            .attempted_files
            .iter()
            .take(3)
            .map(String::as_str)
            .collect();
        match self.attempted_files.len() {
            0 => String::new(),
            1..=3 => format!(" ({})", named.join(", ")),
            _ => format!(" ({} and more)", named.join(", ")),
        }
    }

    fn start_server(&mut self) {
        if self
            .attempt
            .as_ref()
            .is_some_and(|attempt| attempt.runs_alone)
        {
            self.enter(Phase::AwaitingIdle);
        } else {
            self.spawn_candidate();
        }
    }

    fn spawn_candidate(&mut self) {
        self.spawn(Role::Server, Phase::Starting { deadline: None });
    }

    fn spawn(&mut self, role: Role, phase: Phase) {
        let overlaps = self.serving.is_some() || self.is_stopping(Role::Server);
        let Some(attempt) = &mut self.attempt else {
            return;
        };
        self.generations += 1;
        let generation = Generation(self.generations);
        attempt.phase = phase;
        attempt.child = Some(Child {
            generation,
            role,
            pid: None,
            stamp: attempt.stamp,
            output: Tail::default(),
            printed_at: self.clock.now(),
            overlapped_at: overlaps.then_some(self.clock.now()),
        });
        match role {
            Role::Build => self.act(Action::Build(generation)),
            Role::Server => {
                self.act(Action::Spawn(generation));
                self.router.add_candidate(generation);
            }
        }
    }

    fn await_greeting(&mut self, deadline: Option<Instant>) -> bool {
        let now = self.clock.now();
        match self.router.greet_candidate(now) {
            Some(Readiness::Up) => self.enter(Phase::Parked),
            Some(Readiness::Refused(message)) => {
                self.on_refusal_or_exit(&format!("it refused its handshake with {message:?}"))
            }
            Some(Readiness::Greeted) => {
                let deadline = deadline.unwrap_or(now + self.settings.start_timeout);
                self.enter(Phase::Starting {
                    deadline: Some(deadline),
                });
                if !self.clock.has_reached(deadline) {
                    return false;
                }
                let limit = humantime::format_duration(self.settings.start_timeout);
                self.on_failed_start(&format!(
                    "no answer to its handshake within {limit}; see --start-timeout"
                ));
            }
            Some(Readiness::AwaitingClient) | None => {
                self.enter(Phase::Starting { deadline: None });
                return false;
            }
        }
        true
    }

    fn has_listed_by(&mut self, deadline: Instant) -> bool {
        !self.router.is_listing() || self.clock.has_reached(deadline)
    }

    fn is_stopping(&self, role: Role) -> bool {
        self.stopping.values().any(|stopping| *stopping == role)
    }

    fn abandon(&mut self) {
        self.stop_attempts_child();
        self.attempt = None;
        self.loops.on_start_stopped(self.clock.now());
    }

    fn retire_serving(&mut self) {
        // Only a forced reload leaves work to fail here; any other leaves endless requests at most.
        self.router
            .drop_serving("the server was reloaded while this request was running");
        if let Some(old) = self.serving.take() {
            self.stop(old, Manner::Gently);
        }
    }

    fn swap(&mut self) {
        // Clients list after `list_changed`, and each list would reload for a looping file again.
        let is_for_loop =
            self.serving.is_some() && self.edited_stamp <= self.tried_stamp && !self.is_asked();
        self.retire_serving();
        self.loops.on_server_up(self.clock.now());
        let Some(Attempt {
            cause,
            stamp,
            began,
            child: Some(child),
            runs_alone,
            ..
        }) = self.conclude()
        else {
            return;
        };
        let complaints = child.output.complaints();
        let was_mended = complaints.is_subset(&self.usual_complaints);
        self.usual_complaints = complaints;
        if runs_alone && !self.stop_first && was_mended {
            self.stop_first = true;
            self.log(
                "the server holds a port or a lock, so from now on it is stopped before each start"
                    .to_owned(),
            );
        }
        let files = if cause == Cause::Reload {
            self.named_files()
        } else {
            String::new()
        };
        let (verb, headline) = match (cause, self.crash.take()) {
            (Cause::Crash, Some(crash)) => (
                "restarted",
                format!(
                    "The server crashed ({}) and was restarted; its memory was reset.",
                    crash.how
                ),
            ),
            _ if !self.router.has_served() => ("started", "The server is up now.".to_owned()),
            _ => (
                "reloaded",
                format!("The server was reloaded{files}; its memory was reset."),
            ),
        };
        let changes = self
            .router
            .promote_candidate(headline.clone(), !is_for_loop);

        let took = (self.clock.now() - began).as_millis();
        let pid = child
            .pid
            .map(|pid| format!(", pid {pid}"))
            .unwrap_or_default();
        let tools = changes
            .summary()
            .map(|summary| format!("; tools: {summary}"))
            .unwrap_or_default();
        self.log(format!("{verb}{files} in {took} ms{pid}{tools}"));

        self.serving = Some(child);
        self.job_files = Some(Vec::new());
        self.status.reloads += u64::from(cause == Cause::Reload);
        if let Some(details) = changes.details() {
            self.status.tool_changes = Some(ToolChanges {
                reload: self.status.reloads,
                details,
            });
        }
        // After a crash, an older build may run while the reason for that still holds.
        self.failure
            .take_if(|(failed_stamp, _)| *failed_stamp <= stamp);
        self.status.last_error = self.failure.as_ref().map(|(_, cause)| cause.clone());
        if self.failure.is_none() {
            self.attempted_files.clear();
        }
        self.tell_askers_of_swap(stamp, &headline, &changes);
    }
}
