//! What each tool does. Texts that mcp-rewatch also gave are kept word for word.

use std::sync::Arc;
use std::time::{Duration, Instant};

use rmcp::model::{CallToolResult, ContentBlock};
use schemars::JsonSchema;
use serde::Serialize;

use super::arguments::{Logs, Named, WaitFor};
use super::listing::Listing;
use crate::devserver::log::{Page, Query};
use crate::devserver::outcome::{Outcome, Status};
use crate::devserver::processes::Processes;
use crate::devserver::run::Run;
use crate::devserver::{follow, pattern};

/// The error is a message for the caller.
type Reply = Result<CallToolResult, String>;

pub(super) async fn restart(processes: &Arc<Processes>, Named { name }: Named) -> Reply {
    let called = Instant::now();
    let process = processes.config()?.find(&name)?.clone()?;
    let run = processes.restart(&name, process).await;
    let run = run.ok_or("The server is shutting down")?;
    let limit = run.state().evidence.checks.timeout;
    let end = follow::wait(&run, None, limit).await;
    Ok(outcome_reply(&Outcome::new(&run, &end, None, called)))
}

pub(super) async fn wait(processes: &Processes, arguments: WaitFor) -> Reply {
    let called = Instant::now();
    let WaitFor {
        name,
        since,
        timeout,
    } = arguments;
    let Some(run) = processes.settled_run(&name).await else {
        check_configured(processes, &name)?;
        return Err(format!(
            "Process '{name}' has not been started. Start it with restart_process."
        ));
    };
    check_cursor(&run, since)?;
    // After a restart, the news since an older cursor is how the new run came up.
    let since = since.filter(|&since| run.state().log.covers(since));
    let limit = timeout.map_or(run.state().evidence.checks.timeout, Duration::from_millis);
    let end = follow::wait(&run, since, limit).await;
    Ok(outcome_reply(&Outcome::new(&run, &end, since, called)))
}

#[derive(Serialize, JsonSchema)]
pub(super) struct LogPage {
    /// Lines of the form `[ISO time] [stdout] text`.
    logs: Vec<String>,
    /// Pass it as `since` to get only what comes after these lines.
    cursor: u64,
    /// Says what was left out, if anything was.
    #[serde(skip_serializing_if = "Option::is_none")]
    hint: Option<String>,
}

pub(super) fn logs(processes: &Processes, arguments: Logs) -> Reply {
    let grep = arguments.grep.as_deref().map(pattern::compile).transpose();
    let query = Query {
        since: arguments.since,
        last: arguments.lines.map(|lines| lines as usize),
        grep: grep.map_err(|error| format!("grep: {error}"))?,
    };
    let page = match processes.run(&arguments.name) {
        Some(run) => check_cursor(&run, query.since).map(|()| run.state().log.page(&query))?,
        None => check_configured(processes, &arguments.name).map(|()| Page::default())?,
    };
    let hint = match (page.earlier, page.later) {
        (0, 0) => None,
        (earlier, 0) => Some(format!(
            "{earlier} earlier lines are not shown; use since or grep."
        )),
        (0, later) => Some(format!("{later} more lines follow this cursor.")),
        (earlier, later) => Some(format!(
            "{earlier} earlier lines are no longer kept, and {later} more follow this cursor."
        )),
    };
    let lines = if page.lines.is_empty() {
        "No logs available".to_owned()
    } else {
        page.lines.join("\n")
    };
    let mut footer = format!("cursor: {}", page.cursor);
    footer.extend(hint.iter().map(|hint| format!("\n{hint}")));
    let page = LogPage {
        logs: page.lines,
        cursor: page.cursor,
        hint,
    };
    Ok(reply([lines, footer], &page))
}

pub(super) async fn list(processes: &Processes) -> Reply {
    let config = processes.config();
    let listing = Listing::of(processes, config.as_ref().ok()).await;
    let text = listing.to_string();
    match config {
        Err(error) => Err(format!("{error}\n{text}").trim_end().to_owned()),
        Ok(_) if text.is_empty() => Ok(reply(["No processes configured".into()], &listing)),
        Ok(_) => Ok(reply([text], &listing)),
    }
}

#[derive(Serialize, JsonSchema)]
pub(super) struct Stopped {
    /// The processes that were running, and are now gone.
    stopped: Vec<String>,
}

pub(super) async fn stop(processes: &Arc<Processes>, Named { name }: Named) -> Reply {
    let stopped = running(processes, |running| running == name);
    if processes.run(&name).is_none() {
        check_configured(processes, &name)?;
    }
    processes.stop(&name).await;
    let text = if stopped.is_empty() {
        format!("Process '{name}' was not running")
    } else {
        format!("Process '{name}' stopped")
    };
    Ok(reply([text], &Stopped { stopped }))
}

pub(super) async fn stop_all(processes: &Arc<Processes>) -> CallToolResult {
    let stopped = running(processes, |_| true);
    processes.stop_all().await;
    reply(["All processes stopped".to_owned()], &Stopped { stopped })
}

fn running(processes: &Processes, wanted: impl Fn(&str) -> bool) -> Vec<String> {
    let runs = processes.runs().into_iter();
    let chosen = runs.filter(|run| !run.is_gone() && wanted(&run.name));
    chosen.map(|run| run.name.clone()).collect()
}

fn check_configured(processes: &Processes, name: &str) -> Result<(), String> {
    processes.config()?.find(name).map(drop)
}

fn check_cursor(run: &Run, since: Option<u64>) -> Result<(), String> {
    let cursor = run.state().log.cursor();
    match since.filter(|&since| since > cursor) {
        None => Ok(()),
        Some(since) => Err(format!(
            "since is {since}, but the log of '{}' is at cursor {cursor}. \
             Use a cursor from a reply about this process.",
            run.name
        )),
    }
}

fn outcome_reply(outcome: &Outcome) -> CallToolResult {
    let mut result = reply(serde_json::to_string(outcome), outcome);
    result.is_error = Some(outcome.status == Status::Failed);
    result
}

fn reply(texts: impl IntoIterator<Item = String>, data: &impl Serialize) -> CallToolResult {
    let mut result = CallToolResult::success(texts.into_iter().map(ContentBlock::text).collect());
    result.structured_content = serde_json::to_value(data).ok();
    result
}
