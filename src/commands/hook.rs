//! `mcp-reload hook`: tells Claude Code's model what became of its edit.
//!
//! A hook that fails is noise in someone's session, so whatever goes wrong, it says nothing.

use std::fs;
use std::io::{self, IsTerminal, Write};
use std::mem;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::{Duration, UNIX_EPOCH};

use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::task::JoinSet;

use super::select;
use crate::explain::Advice;
use crate::process::lineage;
use crate::process::runtime;
use crate::project::{self, Worktree};
use crate::reload::State;
use crate::state::control::{self, Request};
use crate::state::{ProxyState, read_live_states, write_atomically};
use crate::text::shorten;

/// The events after which code may have changed.
const AFTER_TOOLS: [&str; 3] = ["PostToolBatch", "PostToolUse", "PostToolUseFailure"];
/// The other events whose context reaches the model. `Stop`'s would make it start another turn.
const OTHER_EVENTS: [&str; 3] = ["UserPromptSubmit", "SessionStart", "PreToolUse"];
/// A proxy replies within 5 s, unless it is frozen.
const REPLY_TIMEOUT: Duration = Duration::from_millis(5500);
/// Claude Code replaces longer context with a preview.
const LONGEST_CONTEXT: usize = 9500;
const MOST_SUBAGENTS: usize = 32;

#[derive(Deserialize)]
struct HookEvent {
    hook_event_name: String,
    /// Set when a subagent runs the hook, whose context the main agent does not see.
    agent_id: Option<String>,
    cwd: Option<PathBuf>,
}

/// What has been said of one proxy: to the main agent, and to the latest subagents.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Memory {
    #[serde(flatten)]
    main: Told,
    subagents: Vec<(String, Told)>,
}

impl Memory {
    fn of(&mut self, agent_id: Option<&str>) -> &mut Told {
        let Some(agent_id) = agent_id else {
            return &mut self.main;
        };
        let at = self
            .subagents
            .iter()
            .position(|(id, _)| id == agent_id)
            .unwrap_or_else(|| {
                // What the main agent has heard happened before this one began.
                self.subagents
                    .insert(0, (agent_id.to_owned(), self.main.clone()));
                self.subagents.truncate(MOST_SUBAGENTS);
                0
            });
        &mut self.subagents[at].1
    }
}

/// What one agent has been told.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Told {
    errors: u64,
    tool_changes: Option<u64>,
    waiting_on: Option<String>,
    reconnect: bool,
    paused: bool,
    worktrees: Vec<PathBuf>,
}

pub(crate) fn run() -> ExitCode {
    if io::stdin().is_terminal() {
        let _ = writeln!(
            io::stderr(),
            "Claude Code runs this hook, with an event on stdin; `mcp-reload init` sets it up."
        );
    } else if let Ok(event) = serde_json::from_reader::<_, HookEvent>(io::stdin().lock())
        && let Some(context) = context_for(&event)
    {
        let name = event.hook_event_name;
        let output =
            json!({"hookSpecificOutput": {"hookEventName": name, "additionalContext": context}});
        let _ = writeln!(io::stdout(), "{output}");
    }
    ExitCode::SUCCESS
}

fn context_for(event: &HookEvent) -> Option<String> {
    let name = event.hook_event_name.as_str();
    let states = if AFTER_TOOLS.contains(&name) {
        settle(own_clients(read_live_states()))?
    } else if OTHER_EVENTS.contains(&name) {
        own_clients(read_live_states())
    } else {
        return None;
    };
    let lines: Vec<String> = states
        .iter()
        .filter_map(|state| news(state, event))
        .chain(super::dev_news::lines())
        .collect();
    let share = LONGEST_CONTEXT.checked_div(lines.len())?;
    Some(
        lines
            .iter()
            .map(|line| shorten(line, share))
            .collect::<Vec<_>>()
            .join("\n"),
    )
}

/// Those of `states` that belong to the client which ran this hook.
fn own_clients(mut states: Vec<ProxyState>) -> Vec<ProxyState> {
    // Every process is under init, which says nothing unless init is the client itself.
    let is_under = |state: &ProxyState, pid: u32| {
        state.ancestors.contains(&pid) && (pid != 1 || state.ancestors == [1])
    };
    match select::client_pid() {
        Some(client) => states.retain(|state| state.ancestors.contains(&client)),
        None => {
            let mut ancestors = lineage(std::process::id()).into_iter();
            let nearest = ancestors.find(|pid| states.iter().any(|state| is_under(state, *pid)));
            states.retain(|state| nearest.is_some_and(|pid| is_under(state, pid)));
        }
    }
    states
}

/// Has every proxy, at once, check its stamp and finish any reload.
fn settle(states: Vec<ProxyState>) -> Option<Vec<ProxyState>> {
    let settled = |state: ProxyState| async {
        let Some(folder) = state.folder().filter(|_| state.proxy_pid.is_some()) else {
            return state;
        };
        match tokio::time::timeout(REPLY_TIMEOUT, control::call(&folder, &Request::Settle)).await {
            Ok(Ok(reply)) => reply.state,
            _ => state,
        }
    };
    let all_settled = async {
        let calls: JoinSet<_> = states.into_iter().map(settled).collect();
        calls.join_all().await
    };
    runtime::block_on(all_settled).ok()
}

/// What the model has not yet heard of this server. In a new context, it has heard nothing.
fn news(state: &ProxyState, event: &HookEvent) -> Option<String> {
    let path = state.folder().map(|folder| folder.hook_memory());
    let remembered = path
        .as_ref()
        .and_then(|path| serde_json::from_slice(&fs::read(path).ok()?).ok());
    let before: Memory = remembered.unwrap_or_default();
    let mut memory = before.clone();
    let told = memory.of(event.agent_id.as_deref());
    if event.hook_event_name == "SessionStart" {
        // It is shown the current tools anyway.
        *told = Told {
            tool_changes: state
                .status
                .tool_changes
                .as_ref()
                .map(|changes| changes.reload),
            ..Told::default()
        };
    }
    let worktree = event
        .cwd
        .as_ref()
        .and_then(|cwd| worktree_line(state, cwd, told));
    let lines = Vec::from_iter(worktree.into_iter().chain(stale_server_line(state, told)));
    if let Some(path) = path
        && memory != before
    {
        let _ = write_atomically(&path, &memory);
    }
    (!lines.is_empty()).then(|| lines.join("\n"))
}

/// Says, once for each worktree, that the agent works in another than the server runs from.
fn worktree_line(state: &ProxyState, cwd: &Path, told: &mut Told) -> Option<String> {
    let servers = Worktree::around(state.watching.as_ref()?.roots.first()?.as_ref())?;
    let agents =
        Worktree::around(cwd).filter(|it| it.repository == servers.repository && *it != servers)?;
    if told.worktrees.contains(&agents.top) {
        return None;
    }
    let advice = Advice::OtherWorktree(agents.top.display().to_string());
    told.worktrees.push(agents.top);
    Some(format!(
        "[mcp-reload] About the MCP server {:?}: {advice}",
        state.name
    ))
}

fn stale_server_line(state: &ProxyState, told: &mut Told) -> Option<String> {
    let status = &state.status;
    let server = format!("[mcp-reload] The MCP server {:?}", state.name);
    if state.proxy_pid.is_none() {
        let started = UNIX_EPOCH + Duration::from_millis(status.child_stamp?);
        if told.reconnect || project::newest_change(state.scope.as_ref()?)? <= started {
            return None;
        }
        told.reconnect = true;
        return Some(format!(
            "{server} runs without the reload proxy, and its code has changed since it started. \
             Ask the user to reconnect it (/mcp) to run the new code."
        ));
    }
    let mut lines = Vec::new();
    let is_held_by_pause = status.paused && status.state == State::Stale;
    // While newer code is being tried, the last error may be about to be mended.
    let is_settled = matches!(status.state, State::Stale | State::Down | State::Serving);
    if let Some(error) = status
        .last_error
        .as_ref()
        .filter(|_| is_settled && told.errors != status.errors)
    {
        told.errors = status.errors;
        let outcome = match status.state {
            State::Down => "is not running",
            State::Stale => "still runs its older code",
            _ => "could not be reloaded",
        };
        let way_out = if is_held_by_pause {
            ""
        } else {
            "\nSaving a fix reloads it."
        };
        lines.push(format!("{server} {outcome}: {error}{way_out}"));
    }
    if !mem::replace(&mut told.paused, is_held_by_pause) && is_held_by_pause {
        lines.push(format!(
            "{server} runs older code, as its reloads are paused to keep its memory. \
             `mcp-reload restart` reloads once; `mcp-reload resume` ends the pause."
        ));
    }
    let work = status.waiting_on_names.as_ref();
    let work = work.map(|work| format!("{}: {work}", status.reloads));
    if let Some(waiting_on) = status
        .waiting_on
        .as_ref()
        .filter(|_| told.waiting_on != work)
    {
        lines.push(format!(
            "{server} has newer code, and its reload waits on {waiting_on}."
        ));
    }
    told.waiting_on = work;
    if let Some(changes) = status
        .tool_changes
        .as_ref()
        .filter(|changes| told.tool_changes != Some(changes.reload))
    {
        told.tool_changes = Some(changes.reload);
        lines.push(format!("{server} was reloaded.\n{}", changes.details));
    }
    (!lines.is_empty()).then(|| lines.join("\n"))
}
