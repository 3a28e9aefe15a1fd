//! The state as others see it: in `reload.json`, in notices, and through `reload_status`.

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::due::Blocker;
use super::swap::Phase;
use super::{Action, ReloadProxy, Role};
use crate::router::Staleness;
use crate::wire::json;

/// These are keys of `reload.json`, so they may be added to but never changed.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Status {
    pub(crate) state: State,
    pub(crate) child_pid: Option<u32>,
    pub(crate) child_stamp: Option<u64>,
    pub(crate) reloads: u64,
    pub(crate) waiting_on: Option<String>,
    pub(crate) last_error: Option<String>,
    /// How many failures and crashes there have been, which tells a new `last_error` from an old one.
    pub(crate) errors: u64,
    /// Why a saved source is not part of what runs.
    pub(crate) unbuilt: Option<String>,
    pub(crate) tool_changes: Option<ToolChanges>,
}

/// The last reload that changed any tool definition, and how.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct ToolChanges {
    /// The value of `reloads` after it.
    pub(crate) reload: u64,
    pub(crate) details: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum State {
    Serving,
    /// A reload waits on running work.
    Waiting,
    Building,
    /// The old child serves on, as the new code has failed or is not built.
    Stale,
    Down,
    /// The server runs without a proxy.
    Direct,
    /// Also any state that only a later release knows.
    #[default]
    #[serde(other)]
    Starting,
}

impl ReloadProxy {
    pub(super) fn record(&mut self, blocker: Option<&Blocker>) {
        let staleness = self.staleness(blocker);
        self.status.state = match self.phase() {
            _ if blocker.is_some() => State::Waiting,
            Some(Phase::AwaitingBuild | Phase::Building { .. }) => State::Building,
            _ if self.reload_pending() => State::Starting,
            _ if self.serving.is_none() => State::Down,
            _ if staleness.is_some() => State::Stale,
            _ => State::Serving,
        };
        self.router.set_staleness(staleness);

        // Until a client connects, the first child is only a candidate.
        let first = self.attempts_child();
        let first = first.filter(|child| child.role == Role::Server && self.tried_stamp == 0);
        let child = self.serving.as_ref().or(first);
        (self.status.child_pid, self.status.child_stamp) = (
            child.and_then(|child| child.pid),
            child.map(|child| child.stamp),
        );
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
