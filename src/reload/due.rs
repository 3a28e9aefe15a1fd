//! When a reload is due, what it waits on, and what becomes of new requests meanwhile.

use std::time::Duration;

use super::swap::{Cause, Phase};
use super::{Action, ReloadProxy};

/// While everything in flight is younger than this, new requests are held, so that overlapping
/// short calls cannot starve a reload.
const BRIEF: Duration = Duration::from_secs(1);
/// How often a waiting reload looks again: job files end without an event.
const RECHECK: Duration = Duration::from_millis(500);

/// What keeps the serving child from being replaced, in the words of `waitingOn`.
pub(super) enum Blocker {
    /// Calls that are worth holding new requests for.
    Brief(String),
    /// A job or a long call. New requests go to the old child.
    Lasting(String),
}

impl Blocker {
    pub(super) fn is_lasting(&self) -> bool {
        matches!(self, Self::Lasting(_))
    }

    pub(super) fn waiting_on(&self) -> &str {
        let (Self::Brief(work) | Self::Lasting(work)) = self;
        work
    }
}

/// The job files have been asked for, and nothing can be decided until they are listed.
pub(super) struct AwaitingJobs;

impl ReloadProxy {
    /// Whether a reload is wanted or under way.
    pub(super) fn reload_pending(&self) -> bool {
        self.attempt.is_some() || self.reload_wanted()
    }

    fn reload_wanted(&self) -> bool {
        self.wanted_stamp > self.tried_stamp || self.is_asked()
    }

    fn reload_due(&mut self, blocker: Option<&Blocker>) -> bool {
        let is_awaited = self.router.next_held().is_some() || !self.waiters.is_empty();
        self.reload_wanted()
            && blocker.is_none()
            && (is_awaited || self.clock.has_reached(self.quiet_until))
    }

    /// Begins a reload or a restart, if one is due. Returns whether it did.
    pub(super) fn begin_if_due(&mut self, blocker: Option<&Blocker>) -> bool {
        if self.attempt.is_some() || self.ending.is_some() && !self.router.owes_answers() {
            return false;
        }
        let cause = if self.reload_due(blocker) {
            if self.tried_stamp == 0 {
                Cause::First
            } else {
                Cause::Reload
            }
        } else if !self.reload_wanted() && self.restart_wanted() {
            Cause::Crash
        } else {
            return false;
        };
        self.begin(cause);
        true
    }

    pub(super) fn restart_wanted(&self) -> bool {
        self.crash.is_some() && !self.crash_budget.is_spent()
    }

    /// What a pending reload waits on, if anything.
    pub(super) fn blocker(&mut self) -> Result<Option<Blocker>, AwaitingJobs> {
        // While the new child builds and starts, it is not the old one that is waited for.
        let needs_idle_child = self
            .phase()
            .map_or(self.reload_wanted(), Phase::needs_idle_child);
        if self.serving.is_none() || !needs_idle_child || self.is_forced() {
            return Ok(None);
        }
        let now = self.clock.now();
        let call = self.router.oldest_in_flight();
        let call =
            call.map(|(label, since)| (format!("{label}, {} s", (now - since).as_secs()), since));
        let blocker = match (self.jobs_running()?, call) {
            (None, None) => return Ok(None),
            (Some(jobs), Some((call, since))) if now - since >= BRIEF => {
                Blocker::Lasting(format!("{jobs}; {call}"))
            }
            (Some(jobs), _) => Blocker::Lasting(jobs),
            (None, Some((call, since))) if self.clock.has_reached(since + BRIEF) => {
                Blocker::Lasting(call)
            }
            (None, Some((call, _))) => Blocker::Brief(call),
        };
        self.clock.wake_at(now + RECHECK);
        Ok(Some(blocker))
    }

    fn jobs_running(&mut self) -> Result<Option<String>, AwaitingJobs> {
        let mut jobs: Vec<String> = match (
            &self.job_files,
            self.serving.as_ref().and_then(|child| child.pid),
        ) {
            (Some(names), _) => names
                .iter()
                .take(5)
                .map(|name| format!("job {name}"))
                .collect(),
            (None, None) => Vec::new(),
            (None, Some(child_pid)) => {
                self.act(Action::ListJobs { child_pid });
                return Err(AwaitingJobs);
            }
        };
        jobs.extend(self.router.running_job(self.clock.now()));
        Ok((!jobs.is_empty()).then(|| jobs.join("; ")))
    }

    /// Passes on or refuses the oldest held line, if it is not to wait. Returns whether it did.
    pub(super) fn move_next_held(&mut self, blocker: Option<&Blocker>) -> bool {
        let Some(held) = self.router.next_held() else {
            return false;
        };
        let (since, stamp) = (held.since, held.stamp);
        // The new child has been told the session, which must not change before the swap.
        if matches!(self.phase(), Some(Phase::Replaying { .. })) {
            return false;
        }
        if self.serving.is_some() {
            // A line need not wait for edits that were made after it came.
            let has_had_its_reload =
                self.attempt.is_none() && (stamp <= self.tried_stamp || !self.reload_wanted());
            let may_pass = has_had_its_reload && !self.is_asked()
                || blocker.is_some_and(Blocker::is_lasting)
                || self.clock.has_reached(since + self.settings.hold);
            return may_pass && self.release_next_held();
        }
        let trouble = if !self.reload_pending() && !self.restart_wanted() {
            "no server is running; save a fix, or ask for a reload to try again".to_owned()
        } else if !self.is_connecting() && self.clock.has_reached(since + self.settings.hold) {
            let hold = humantime::format_duration(self.settings.hold);
            format!("the server is still starting after {hold} (see --hold); try again shortly")
        } else {
            return false;
        };
        let last_error = self.status.last_error.as_ref();
        let cause = last_error.map(|error| format!(". The last error: {error}"));
        self.router
            .refuse_next_held(&(trouble + &cause.unwrap_or_default()))
    }

    /// A client's handshake has a limit of its own, after which the proxy answers it.
    fn is_connecting(&mut self) -> bool {
        self.awaits_client() && !self.is_out_of_patience()
    }

    /// Passes the oldest held line to the serving child. Returns whether there was one.
    pub(super) fn release_next_held(&mut self) -> bool {
        let (Some(child), Some(held)) = (&self.serving, self.router.next_held()) else {
            return false;
        };
        let is_stale = held.stamp > child.stamp;
        self.router
            .release_next_held(self.clock.now(), child.generation, is_stale);
        true
    }
}
