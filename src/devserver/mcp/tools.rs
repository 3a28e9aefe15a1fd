//! What each tool does. Texts that mcp-rewatch also gave are kept word for word.

use std::sync::Arc;
use std::time::{Duration, Instant};

use rmcp::model::{CallToolResult, ContentBlock};
use schemars::JsonSchema;
use serde::Serialize;

use super::arguments::{Logs, Named, WaitFor};
use crate::devserver::config::url_path;
use crate::devserver::log::LogPage;
use crate::devserver::outcome::{ReplyStatus, WaitReply};
use crate::devserver::processes::DevProcesses;
use crate::devserver::ready::{Conclusion, Goal, Mode, Ruling};
use crate::devserver::run::Run;
use crate::devserver::summary::{RunPhase, Summary};
use crate::devserver::{pattern, sentences};

/// The error is a message for the caller.
type ToolReply = Result<CallToolResult, String>;

pub(super) async fn restart(processes: &Arc<DevProcesses>, Named { name }: Named) -> ToolReply {
    let (began, config, mut notices) = (Instant::now(), processes.config()?, Vec::new());
    let mut start = async |name, is_target| {
        let process = config.find(name)?.clone()?;
        let started = processes.start(name, process, is_target).await;
        let (run, more) = started.ok_or("The server is shutting down")?;
        notices.extend(more);
        // A command of which nothing is known is waited for only if another needs it.
        let is_unknown = run.state().judge.checks.mode == Mode::Unrecognised;
        let end = match is_target && is_unknown && run.state().ending.is_none() {
            true => Some(Conclusion {
                verdict: Some(Ruling::Unjudged),
                ..Conclusion::default()
            }),
            false => run.wait(Goal::Start, None, None).await,
        };
        let outcome = WaitReply::report(processes, &run, end, (began, None), &notices);
        if outcome.status == ReplyStatus::Started {
            notices.push(format!(
                "Its dependency '{name}' runs, but nothing shows that it is ready."
            ));
        }
        Ok::<_, String>(outcome)
    };
    for dependency in config.start_order(&name)? {
        let outcome = start(dependency, false).await?;
        if outcome.status.went_wrong() {
            let cursor = processes.run(&name).map(|run| run.state().judge.log.cursor);
            return outcome_reply(outcome.blocking(&name, dependency, cursor.unwrap_or(0)));
        }
    }
    outcome_reply(start(&name, true).await?)
}

pub(super) async fn wait(processes: &DevProcesses, arguments: WaitFor) -> ToolReply {
    const NOT_A_PATH: &str = r#"path must be a path on the process's own server, such as "/about""#;
    let (began, name) = (Instant::now(), &arguments.name);
    let path = arguments.path.map(|path| url_path(&path).ok_or(NOT_A_PATH));
    let path = path.transpose()?;
    let Some(run) = processes.settled_run(name).await else {
        processes.config()?.find(name)?;
        return Err(format!(
            "Process '{name}' has not been started. Start it with restart_process."
        ));
    };
    check_cursor(&run, arguments.since)?;
    // After a restart, the news since an older cursor is how the new run came up.
    let since = arguments
        .since
        .filter(|it| *it > run.state().judge.log.first);
    let goal = since.map_or(Goal::Verdict, Goal::Rebuild);
    let timeout = arguments.timeout.map(Duration::from_millis);
    let end = run.wait(goal, path, timeout).await;
    outcome_reply(WaitReply::report(processes, &run, end, (began, since), &[]))
}

pub(super) fn logs(processes: &DevProcesses, arguments: Logs) -> ToolReply {
    let grep = arguments.grep.as_deref().map(pattern::compile).transpose();
    let grep = grep.map_err(|error| format!("grep: {error}"))?;
    let (since, last) = (arguments.since, arguments.lines.map(|it| it as usize));
    let mut page = LogPage::default();
    if let Some(run) = processes.run(&arguments.name) {
        check_cursor(&run, since)?;
        page = run.state().judge.log.page(since, last, grep.as_ref());
    } else {
        processes.config()?.find(&arguments.name)?;
    }
    let mut footer = format!("cursor: {}", page.cursor);
    footer.extend(page.hint.iter().map(|hint| format!("\n{hint}")));
    match page.logs.is_empty() {
        true => reply(["No logs available".to_owned(), footer], &page),
        false => reply([page.logs.join("\n"), footer], &page),
    }
}

#[derive(Serialize, JsonSchema)]
pub(super) struct ProcessList {
    processes: Vec<Summary>,
}

pub(super) async fn list(processes: &DevProcesses) -> ToolReply {
    let (config, mut runs, mut listed) = (processes.config(), processes.runs(), Vec::new());
    for run in &runs {
        run.refresh().await;
    }
    if let Ok(config) = &config {
        for (name, _) in &config.processes {
            let run = processes.run(name);
            let mut entry = run.map_or_else(|| Summary::stopped(name), |run| Summary::of(&run));
            if let (Err(mistake), None) = (config.start_order(name), entry.pid) {
                (entry.state, entry.detail) = (RunPhase::Error, Some(mistake));
            }
            listed.push(entry);
        }
    }
    // What runs is shown even if the config has lost it or cannot be read.
    runs.retain(|run| !run.is_gone() && listed.iter().all(|entry| entry.name != run.name));
    listed.extend(runs.iter().map(|run| Summary::of(run)));
    let text = Vec::from_iter(listed.iter().map(Summary::to_string)).join("\n");
    let listing = ProcessList { processes: listed };
    match config {
        Err(error) => Err(format!("{error}\n{text}").trim_end().to_owned()),
        Ok(_) if text.is_empty() => reply(["No processes configured".into()], &listing),
        Ok(_) => reply([text], &listing),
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

/// Stops the process that is `named`, or else all.
pub(super) async fn stop(processes: &Arc<DevProcesses>, named: Option<Named>) -> ToolReply {
    let name = named.map(|named| named.name);
    let runs = processes.stop(name.as_deref()).await;
    let text = match name {
        None => "All processes stopped".to_owned(),
        Some(name) if !runs.is_empty() => format!("Process '{name}' stopped"),
        Some(name) => {
            if processes.run(&name).is_none() {
                processes.config()?.find(&name)?;
            }
            format!("Process '{name}' was not running")
        }
    };
    let kills = Vec::from_iter(runs.iter().filter_map(|run| sentences::killed(run)));
    let stopped = Stopped {
        stopped: runs.iter().map(|run| run.name.clone()).collect(),
        hint: (!kills.is_empty()).then(|| kills.join("\n")),
    };
    reply([text].into_iter().chain(stopped.hint.clone()), &stopped)
}

fn check_cursor(run: &Run, since: Option<u64>) -> Result<(), String> {
    let (name, cursor) = (&run.name, run.state().judge.log.cursor);
    match since.filter(|&since| since > cursor) {
        None => Ok(()),
        Some(since) => Err(format!(
            "since is {since}, but the log of '{name}' is at cursor {cursor}. \
             Use a cursor from a reply about this process."
        )),
    }
}

fn outcome_reply(outcome: WaitReply) -> ToolReply {
    let mut result = reply(serde_json::to_string(&outcome), &outcome)?;
    result.is_error = Some(outcome.status == ReplyStatus::Failed);
    Ok(result)
}

fn reply(texts: impl IntoIterator<Item = String>, data: &impl Serialize) -> ToolReply {
    let mut result = CallToolResult::success(texts.into_iter().map(ContentBlock::text).collect());
    result.structured_content = serde_json::to_value(data).ok();
    Ok(result)
}
