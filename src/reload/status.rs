//! The state as others see it: in `reload.json`, in notices, and through `reload_status`.

use serde_json::json;

use super::due::Blocker;
use super::swap::Phase;
use super::{Action, ReloadProxy, Role};
use crate::router::Staleness;
use crate::wire::json;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Status {
    /// `starting`, `building`, `serving`, `waiting`, `stale` or `down`.
    pub(crate) state: &'static str,
    pub(crate) child_pid: Option<u32>,
    pub(crate) child_stamp: Option<u64>,
    pub(crate) reloads: u64,
    pub(crate) waiting_on: Option<String>,
    pub(crate) last_error: Option<String>,
    /// How many failures and crashes there have been, which tells a new `last_error` from an old one.
    pub(crate) errors: u64,
    pub(crate) unbuilt: Option<String>,
    /// The last reload that changed any tool definition, and how.
    pub(crate) tool_changes: Option<(u64, String)>,
}

impl ReloadProxy {
    pub(super) fn record(&mut self, blocker: Option<&Blocker>) {
        let staleness = self.staleness(blocker);
        self.status.state = match self.phase() {
            _ if blocker.is_some() => "waiting",
            Some(Phase::AwaitingBuild | Phase::Building { .. }) => "building",
            _ if self.reload_pending() => "starting",
            _ if self.serving.is_none() => "down",
            _ if staleness.is_some() => "stale",
            _ => "serving",
        };
        self.router.set_staleness(staleness);

        // Until a client connects, the first child is only a candidate.
        let first = self
            .attempt
            .as_ref()
            .and_then(|attempt| attempt.child.as_ref());
        let first = first.filter(|child| child.role == Role::Server && self.tried_stamp == 0);
        let child = self.serving.as_ref().or(first);
        self.status.child_pid = child.and_then(|child| child.pid);
        self.status.child_stamp = child.map(|child| child.stamp);
        self.status.waiting_on = blocker.map(|blocker| blocker.waiting_on().to_owned());
        if self.recorded.as_ref() != Some(&self.status) {
            self.recorded = Some(self.status.clone());
            self.act(Action::Record(self.status.clone()));
        }
    }

    /// The answer of `reload_status`.
    pub(super) fn report(&self, with_tools: bool) -> String {
        let status = &self.status;
        let is_latest = status.child_stamp == Some(self.code_stamp) && status.unbuilt.is_none();
        let mut report = json!({
            "state": status.state,
            "runsLatestCode": is_latest && self.serving.is_some(),
            "childPid": status.child_pid,
            "reloads": status.reloads,
            "waitingOn": status.waiting_on,
            "lastError": status.last_error,
            "unbuilt": status.unbuilt,
            "watching": self.watching,
            "recentStderr": self.recent_stderr.excerpt(),
        })
        .to_string();
        if with_tools {
            json::set(
                &mut report,
                &["tools"],
                self.router.serving_tools().as_deref().unwrap_or("null"),
            );
        }
        report
    }

    fn staleness(&self, blocker: Option<&Blocker>) -> Option<Staleness> {
        if self.serving.as_ref()?.stamp >= self.code_stamp {
            return self.status.unbuilt.clone().map(Staleness::Unbuilt);
        }
        Some(match (blocker, &self.failure, self.loops.any_looping()) {
            (Some(Blocker::Lasting(work)), _, _) => Staleness::Waiting(work.clone()),
            (_, Some((_, cause)), _) if self.attempt.is_none() => Staleness::Failed(cause.clone()),
            (_, _, Some(file)) if !self.reload_pending() => Staleness::Looping(file.clone()),
            _ => Staleness::Reloading,
        })
    }
}
