//! What follows from the state: whether a reload is pending, how stale a child is, and the status.

use serde_json::json;

use super::ReloadProxy;
use crate::explain::{Staleness, StartKind, WaitingOn};
use crate::reload::child::Server;
use crate::reload::phase::Phase;
use crate::reload::spares::Spares;
use crate::reload::status::{LastStart, State, Status};
use crate::router::{CodeAge, HeldLine};
use crate::watch::Coverage;
use crate::wire::json;

impl ReloadProxy {
    fn reload_wanted(&self) -> bool {
        self.reloader.wants_untried_code() || self.waiters.want_reload()
    }

    /// Whether a reload is wanted or under way.
    pub(super) fn reload_pending(&self) -> bool {
        self.reloader.phase().is_some() || self.reload_wanted()
    }

    /// Whether the next step waits for the serving child's work. A build or a start does not.
    pub(super) fn needs_idle_server(&self) -> bool {
        self.reloader
            .phase()
            .map_or(self.reload_wanted(), Phase::needs_idle_server)
            && !self.waiters.reloads.iter().any(|it| it.force)
    }

    pub(super) fn is_replaying(&self) -> bool {
        self.reloader.phase().is_some_and(Phase::is_replaying)
    }

    /// Whether `held` has no reload left to wait for. Edits made after it came do not count.
    pub(super) fn has_had_its_reload(&self, held: &HeldLine) -> bool {
        let tried = self.reloader.stamps.tried;
        let is_tried = held.stamp <= tried || !self.reloader.wants_untried_code();
        is_tried && self.reloader.phase().is_none() && !self.waiters.want_reload()
    }

    pub(super) fn code_age(&self, server: &Server) -> CodeAge {
        CodeAge {
            stamp: server.stamp,
            staleness: self.staleness(server),
        }
    }

    pub(super) fn status(&self) -> Status {
        let (reloader, history) = (&self.reloader, &self.reloader.history);
        let spares = reloader
            .children
            .wants_spares
            .then_some(&reloader.children.spares);
        // Until a client connects, the first child is only starting.
        let shown = match reloader.stamps.tried {
            Some(_) => reloader.serving(),
            None => reloader.servers().next(),
        };
        Status {
            state: self.state(),
            child_pid: shown.and_then(|server| server.child.pid),
            child_stamp: shown.map(|server| server.stamp.0),
            reloads: history.reloads,
            paused: reloader.is_paused,
            waiting_on: self.work.waiting_on.as_ref().map(WaitingOn::to_string),
            waiting_on_names: self.work.waiting_on.as_ref().map(WaitingOn::names),
            last_error: history.last_error().map(ToString::to_string),
            errors: history.errors,
            unbuilt: self.watched.unbuilt.as_ref().map(ToString::to_string),
            tool_changes: history.tool_changes.clone(),
            last_start: self.last_start(),
            last_reload: history.last_reload.clone(),
            preload_off: reloader.preloading.why_off().map(ToString::to_string),
            spare: spares.map(|it| it.state(&self.cx.settings).to_string()),
            spare_pids: spares.map(Spares::pids).unwrap_or_default(),
            spare_ends_at: spares.and_then(|it| it.end.clone()),
        }
    }

    fn last_start(&self) -> Option<LastStart> {
        let server = self.reloader.serving()?;
        server.child.pid?;
        let (start, took) = server.start();
        Some(LastStart {
            warm: start == StartKind::Warm,
            ms: took.as_millis().try_into().ok()?,
            why_cold: match start {
                StartKind::Cold(Some(why)) => Some(why.to_string()),
                StartKind::Cold(None) | StartKind::Warm => None,
            },
        })
    }

    /// The answer of `reload_status`.
    pub(super) fn report(&self, with_tools: bool) -> String {
        let (status, serving) = (self.status(), self.reloader.serving());
        let coverage = self.watched.coverage.as_ref();
        // With nothing watched, or a change that caused no reload, it is not known.
        let is_known = !coverage.is_some_and(Coverage::watches_nothing)
            && !self.cx.client.unreloaded.may_matter();
        let is_latest = serving.is_some_and(|server| self.staleness(server).is_none());
        let output = self
            .reloader
            .servers()
            .next()
            .map(|it| it.child.output.excerpt());
        let mut report = json!({
            "state": status.state,
            "runsLatestCode": (is_known || !is_latest).then_some(is_latest),
            "childPid": status.child_pid,
            "reloads": status.reloads,
            "waitingOn": status.waiting_on,
            "lastError": status.last_error,
            "unbuilt": status.unbuilt,
            "watching": coverage.map(ToString::to_string).unwrap_or_default(),
            "recentStderr": output.unwrap_or_default(),
        });
        if status.paused {
            report["paused"] = true.into();
        }
        if let Some(why) = status.preload_off {
            report["preloadOff"] = why.into();
        }
        if let Some(spare) = status.spare {
            report["lastStart"] = json!(status.last_start);
            report["spare"] = spare.into();
        }
        let mut report = report.to_string();
        if with_tools {
            let tools = serving.and_then(|server| server.link.features.tools_json());
            json::set(&mut report, &["tools"], tools.as_deref().unwrap_or("null"));
        }
        report
    }

    fn state(&self) -> State {
        match self.reloader.serving() {
            _ if self.work.waiting_on.is_some() => State::Waiting,
            _ if self.reloader.phase().is_some_and(Phase::is_building) => State::Building,
            _ if self.reload_pending() => State::Starting,
            None => State::Down,
            Some(server) if self.staleness(server).is_some() => State::Stale,
            Some(_) => State::Serving,
        }
    }

    fn staleness(&self, server: &Server) -> Option<Staleness> {
        let reloader = &self.reloader;
        if server.stamp >= reloader.stamps.code_stamp {
            return self.watched.unbuilt.clone().map(Staleness::Unbuilt);
        }
        let causes = (
            self.work.waiting_long_on(),
            reloader.history.failure(),
            reloader.loops.any_blamed(),
        );
        Some(match causes {
            _ if reloader.is_paused && !self.reload_pending() => Staleness::Paused,
            (Some(work), _, _) => Staleness::Waiting(work.clone()),
            (_, Some(failure), _) if reloader.phase().is_none() => {
                Staleness::Failed(failure.clone())
            }
            (_, _, Some(file)) if !self.reload_pending() => Staleness::Looping(file.clone()),
            _ => Staleness::Reloading,
        })
    }
}
