//! `mcp-reload hook`: tells Claude Code's model what became of its edit.
//!
//! A hook that fails is noise in someone's session, so whatever goes wrong, it says nothing.

mod dev_news;
mod memory;
mod proxy_news;

use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use serde::Deserialize;
use serde_json::json;

use self::memory::Hearer;
use crate::process::start_time;
use crate::text::shorten;

/// The events after which code may have changed.
const AFTER_TOOLS: [&str; 3] = ["PostToolBatch", "PostToolUse", "PostToolUseFailure"];
/// The other events whose context reaches the model. `Stop`'s would make it start another turn.
const OTHER_EVENTS: [&str; 3] = ["UserPromptSubmit", "SessionStart", "PreToolUse"];
/// Claude Code replaces longer context with a preview.
const LONGEST_CONTEXT: usize = 9500;

#[derive(Deserialize)]
struct HookEvent {
    hook_event_name: String,
    /// Set when a subagent runs the hook.
    agent_id: Option<String>,
    cwd: Option<PathBuf>,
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
    let (name, client) = (event.hook_event_name.as_str(), client_pid());
    let states = if AFTER_TOOLS.contains(&name) {
        proxy_news::settle(proxy_news::own_servers(client))
    } else if OTHER_EVENTS.contains(&name) {
        proxy_news::own_servers(client)
    } else {
        return None;
    };
    let hearer = Hearer {
        subagent: event.agent_id.as_deref(),
        is_new: name == "SessionStart",
    };
    let news = |state| proxy_news::news(state, hearer, event.cwd.as_deref());
    let mut lines = Vec::from_iter(states.iter().filter_map(news));
    lines.extend(dev_news::lines(client, hearer));
    let share = LONGEST_CONTEXT.checked_div(lines.len())?;
    Some(Vec::from_iter(lines.iter().map(|line| shorten(line, share))).join("\n"))
}

/// The client that has run the hook, if it names itself and is alive.
fn client_pid() -> Option<u32> {
    let pid = std::env::var("CLAUDE_PID").ok()?.parse().ok()?;
    start_time(pid).map(|_| pid)
}
