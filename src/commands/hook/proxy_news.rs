//! What the hook says of MCP servers: why one runs other code than the agent has saved, and how its
//! tools have changed.

use std::path::Path;
use std::time::{Duration, UNIX_EPOCH};

use tokio::task::JoinSet;

use super::memory::{Hearer, Told};
use crate::explain::Advice;
use crate::process::{lineage, runtime};
use crate::project::{self, Worktree};
use crate::reload::State;
use crate::state::control::{self, ControlRequest};
use crate::state::{ProxyState, read_live_states};

/// A proxy replies within 5 s, unless it is frozen.
const REPLY_TIMEOUT: Duration = Duration::from_millis(5500);

/// The servers of the client that ran this hook, which has the pid `client` if it names itself.
pub(super) fn own_servers(client: Option<u32>) -> Vec<ProxyState> {
    let mut states = read_live_states();
    // Every process is under init, which says nothing unless init is the client itself.
    let is_under = |state: &ProxyState, pid: u32| {
        state.ancestors.contains(&pid) && (client.is_some() || pid != 1 || state.ancestors == [1])
    };
    let client = client.or_else(|| {
        let mut ancestors = lineage(std::process::id()).into_iter();
        ancestors.find(|pid| states.iter().any(|state| is_under(state, *pid)))
    });
    states.retain(|state| client.is_some_and(|pid| is_under(state, pid)));
    states
}

/// Has every proxy, at once, check its stamp and finish any reload.
pub(super) fn settle(states: Vec<ProxyState>) -> Vec<ProxyState> {
    let settled = |state: ProxyState| async {
        let Some(folder) = state.folder().filter(|_| state.proxy_pid.is_some()) else {
            return state;
        };
        match tokio::time::timeout(
            REPLY_TIMEOUT,
            control::call(&folder, &ControlRequest::Settle),
        )
        .await
        {
            Ok(Ok(reply)) => reply.state,
            _ => state,
        }
    };
    let calls = states.into_iter().map(settled);
    runtime::block_on(async { JoinSet::from_iter(calls).join_all().await }).unwrap_or_default()
}

/// What an agent that works in `cwd` has not yet heard of this server.
pub(super) fn news(state: &ProxyState, hearer: Hearer, cwd: Option<&Path>) -> Option<String> {
    let memory = state.folder().map(|folder| folder.hook_memory());
    hearer.tell(memory.as_deref(), |told| {
        let worktree = cwd.and_then(|cwd| worktree_line(state, cwd, told));
        let mut lines = Vec::from_iter(worktree);
        let mut sentences = stale_server_line(state, told);
        // A new context is shown the current tools anyway.
        if let Some(changes) = &state.status.tool_changes
            && told.is_news("toolChanges", changes.reload)
            && !hearer.is_new
        {
            sentences.push(format!("was reloaded.\n{}", changes.details));
        }
        let server = format!("[mcp-reload] The MCP server {:?}", state.name);
        lines.extend(sentences.iter().map(|it| format!("{server} {it}")));
        (!lines.is_empty()).then(|| lines.join("\n"))
    })
}

/// Says, once for each worktree, that the agent works in another than the server runs from.
fn worktree_line(state: &ProxyState, cwd: &Path, told: &mut Told) -> Option<String> {
    let servers = Worktree::around(state.watching.as_ref()?.roots.first()?.as_ref())?;
    let agents =
        Worktree::around(cwd).filter(|it| it.repository == servers.repository && *it != servers)?;
    let top = agents.top.display().to_string();
    told.is_news(&format!("worktree {top}"), true).then(|| {
        let (name, advice) = (&state.name, Advice::OtherWorktree(top));
        format!("[mcp-reload] About the MCP server {name:?}: {advice}")
    })
}

/// Why the server does not run the saved code, in sentences that go on from its name.
fn stale_server_line(state: &ProxyState, told: &mut Told) -> Vec<String> {
    let (status, mut sentences) = (&state.status, Vec::new());
    if is_outdated_without_proxy(state) && told.is_news("reconnect", true) {
        let sentence = "runs without the reload proxy, and its code has changed since it started. \
                        Ask the user to reconnect it (/mcp) to run the new code.";
        sentences.push(sentence.to_owned());
    }
    let is_held_by_pause = status.paused && status.state == State::Stale;
    let outcome = match status.state {
        State::Down => Some("is not running"),
        State::Stale => Some("still runs its older code"),
        State::Serving => Some("could not be reloaded"),
        // While newer code is being tried, the last error may be about to be mended.
        _ => None,
    };
    if let Some((outcome, error)) = outcome.zip(status.last_error.as_ref())
        && told.is_news("errors", status.errors)
    {
        let way_out = match is_held_by_pause {
            true => "",
            false => "\nSaving a fix reloads it.",
        };
        sentences.push(format!("{outcome}: {error}{way_out}"));
    }
    if told.is_news("paused", is_held_by_pause) && is_held_by_pause {
        let sentence = "runs older code, as its reloads are paused to keep its memory. \
                        `mcp-reload restart` reloads once; `mcp-reload resume` ends the pause.";
        sentences.push(sentence.to_owned());
    }
    let work = status.waiting_on_names.as_ref();
    let work = work.map(|work| format!("{}: {work}", status.reloads));
    if told.is_news("waitingOn", work)
        && let Some(work) = &status.waiting_on
    {
        sentences.push(format!("has newer code, and its reload waits on {work}."));
    }
    sentences
}

/// Only the record of a server that runs without the proxy has a scope.
fn is_outdated_without_proxy(state: &ProxyState) -> bool {
    let changed = state.scope.as_ref().and_then(project::newest_change);
    let times = changed.zip(state.status.child_stamp);
    times.is_some_and(|(changed, stamp)| changed > UNIX_EPOCH + Duration::from_millis(stamp))
}
