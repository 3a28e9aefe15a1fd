//! What each tool does. Texts that mcp-rewatch also gave are kept word for word.

use std::sync::Arc;
use std::time::{Duration, Instant};

use rmcp::model::{CallToolResult, ContentBlock};
use schemars::JsonSchema;
use serde::Serialize;

use super::arguments::{Logs, Named, WaitFor};
use super::listing::ProcessList;
use crate::devserver::config::{start_order, url_path};
use crate::devserver::log::{LogSlice, Query};
use crate::devserver::outcome::{ReplyStatus, WaitReply};
use crate::devserver::processes::{Processes, Started};
use crate::devserver::ready::{Conclusion, Goal, Mode, Verdict};
use crate::devserver::run::Run;
use crate::devserver::{pattern, sentences};

const SHUTTING_DOWN: &str = "The server is shutting down";

/// The error is a message for the caller.
type Reply = Result<CallToolResult, String>;

pub(super) async fn restart(processes: &Arc<Processes>, Named { name }: Named) -> Reply {
    let began = Instant::now();
    let config = processes.config()?;
    let process = config.find(&name)?.as_ref()?;
    let mut notices = Vec::new();
    for (dependency, settings) in start_order(&config, &name, process)? {
        let started = processes.start(dependency, settings.clone()).await;
        let Started { run, notices: more } = started.ok_or(SHUTTING_DOWN)?;
        notices.extend(more);
        let end = run.wait(Goal::Start, None, None).await;
        let outcome = WaitReply::report(processes, &run, &end, (began, None), &notices);
        match outcome.status {
            ReplyStatus::Ready | ReplyStatus::Finished => {}
            ReplyStatus::Started => notices.push(format!(
                "Its dependency '{dependency}' runs, but nothing shows that it is ready."
            )),
            ReplyStatus::Failed | ReplyStatus::Timeout => {
                let cursor = processes
                    .run(&name)
                    .map_or(0, |run| run.state().log.cursor());
                return Ok(outcome_reply(&outcome.blocking(&name, dependency, cursor)));
            }
        }
    }
    let started = processes.restart(&name, process.clone()).await;
    let Started { run, notices: more } = started.ok_or(SHUTTING_DOWN)?;
    notices.extend(more);
    // A command of which nothing is known is not waited for.
    let is_unknown =
        run.state().checks().mode == Mode::Unrecognised && run.state().ending.is_none();
    let end = match is_unknown {
        true => Ok(Conclusion {
            verdict: Some(Verdict::Unjudged),
            has_rebuilt: None,
            unbuilt: None,
        }),
        false => run.wait(Goal::Start, None, None).await,
    };
    let outcome = WaitReply::report(processes, &run, &end, (began, None), &notices);
    Ok(outcome_reply(&outcome))
}

pub(super) async fn wait(processes: &Processes, arguments: WaitFor) -> Reply {
    let began = Instant::now();
    let WaitFor {
        name,
        since,
        path,
        timeout,
    } = arguments;
    let path = path.map(|path| {
        url_path(&path)
            .ok_or(r#"path must be a path on the process's own server, such as "/about""#)
    });
    let path = path.transpose()?;
    let Some(run) = processes.settled_run(&name).await else {
        check_configured(processes, &name)?;
        return Err(format!(
            "Process '{name}' has not been started. Start it with restart_process."
        ));
    };
    check_cursor(&run, since)?;
    // After a restart, the news since an older cursor is how the new run came up.
    let since = since.filter(|&since| run.state().log.covers(since));
    let goal = since.map_or(Goal::Verdict, Goal::Rebuild);
    let end = run
        .wait(goal, path, timeout.map(Duration::from_millis))
        .await;
    let outcome = WaitReply::report(processes, &run, &end, (began, since), &[]);
    Ok(outcome_reply(&outcome))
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
        None => check_configured(processes, &arguments.name).map(|()| LogSlice::default())?,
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
    let listing = ProcessList::of(processes, config.as_ref().ok()).await;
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
    /// Names those that had to be killed.
    #[serde(skip_serializing_if = "Option::is_none")]
    hint: Option<String>,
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
    Ok(stop_reply(text, &stopped))
}

pub(super) async fn stop_all(processes: &Arc<Processes>) -> CallToolResult {
    let stopped = running(processes, |_| true);
    processes.stop_all().await;
    stop_reply("All processes stopped".to_owned(), &stopped)
}

fn running(processes: &Processes, wanted: impl Fn(&str) -> bool) -> Vec<Arc<Run>> {
    let mut runs = processes.runs();
    runs.retain(|run| !run.is_gone() && wanted(&run.name));
    runs
}

fn stop_reply(text: String, runs: &[Arc<Run>]) -> CallToolResult {
    let kills = Vec::from_iter(
        runs.iter()
            .filter_map(|run| sentences::killed(&run.name, &run.state())),
    );
    let stopped = Stopped {
        stopped: runs.iter().map(|run| run.name.clone()).collect(),
        hint: (!kills.is_empty()).then(|| kills.join("\n")),
    };
    reply([text].into_iter().chain(stopped.hint.clone()), &stopped)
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

fn outcome_reply(outcome: &WaitReply) -> CallToolResult {
    let mut result = reply(serde_json::to_string(outcome), outcome);
    result.is_error = Some(outcome.status == ReplyStatus::Failed);
    result
}

fn reply(texts: impl IntoIterator<Item = String>, data: &impl Serialize) -> CallToolResult {
    let mut result = CallToolResult::success(texts.into_iter().map(ContentBlock::text).collect());
    result.structured_content = serde_json::to_value(data).ok();
    result
}
