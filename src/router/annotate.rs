//! Picks the notes for one answer.

use std::collections::BTreeMap;

use serde_json::json;

use super::catalog::is_app_only;
use super::link::{Link, Pending};
use super::notices::{self, CodeAge, Shape};
use super::own_tools::OwnTool;
use super::purpose::Purpose;
use super::{ClientSide, outside, reach};
use crate::explain::{Advice, Files, HowToReload, Note, Swap, ToolChanges};
use crate::watch::NotReloaded;
use crate::wire::{compose, json};

const MARK: &str = "[mcp-reload]";
/// Codex shows a model only `structuredContent`, if a result has it.
pub(super) const CODEX: &str = "codex-mcp-client";

#[derive(Default)]
struct News {
    swap: Option<(Swap, ToolChanges)>,
    advice: Vec<Advice>,
    unreloaded: BTreeMap<NotReloaded, Files>,
    was_failure_told: bool,
}

/// Adds notes to the `result` or `error` that is at `outcome` in `line`. `request` is `None` for the
/// outcome of a task.
pub(super) fn annotate(
    client: &mut ClientSide,
    link: &Link,
    age: &CodeAge,
    request: Option<&Pending>,
    line: &mut String,
    outcome: &[&str],
) {
    if !client.settings.notices {
        return;
    }
    let (shape, tool) = match request.map(|request| &request.purpose) {
        None => (Shape::ToolResult, None),
        Some(Purpose::ToolCall { name }) => (Shape::ToolResult, name.as_deref()),
        Some(Purpose::Prompt) => (Shape::Prompt, None),
        Some(_) => (Shape::Other, None),
    };
    let reload = if client.has_own_tool(link, OwnTool::Reload) {
        HowToReload::Tool
    } else {
        HowToReload::Command
    };
    // What is told only once is kept for an answer that the model reads.
    let is_app_call = || {
        tool.and_then(|name| link.features.tool(name))
            .is_some_and(is_app_only)
    };
    let has_news =
        age.staleness.is_some() || client.notices.has_untold() || client.unreloaded.has_untold();
    let mut news = if shape == Shape::ToolResult && has_news && !is_app_call() {
        News {
            swap: reach::take_untold_swap(client, link),
            advice: client.notices.take_advice(age),
            unreloaded: client.unreloaded.take_untold(),
            was_failure_told: client.notices.tell_failure(age),
        }
    } else {
        News::default()
    };
    // No reload is to be had from a server that something else runs.
    if client.settings.is_outside {
        news.unreloaded.clear();
    }
    let asked_at = request.and_then(|request| request.stamp);
    let swapped = news.swap.as_ref();
    let swapped = swapped.map(|(swap, changes)| Note::Swapped(swap, changes));
    let stale = notices::stale_note(age, asked_at, news.was_failure_told, reload);
    let unreloaded = news.unreloaded.iter();
    let unreloaded = unreloaded.map(|(why, files)| Note::NotReloaded(files, *why, reload));
    let advice = news.advice.iter().map(Note::Advice);
    let notes = swapped.into_iter().chain(stale).chain(unreloaded);
    let mut notes = Vec::from_iter(notes.chain(advice).map(|it| format!("{MARK} {it}")));
    let is_read = shape == Shape::ToolResult;
    let edit = request.and_then(|request| outside::note(client, request.since, is_read));
    notes.extend(edit.map(|it| format!("{MARK} {it}")));
    if notes.is_empty() {
        return;
    }

    let note = notes.join("\n");
    notices::append(line, outcome, shape, &note);
    if shape == Shape::ToolResult && client.session.client_name().as_deref() == Some(CODEX) {
        notices::append_structured(line, outcome, &note);
    }
    if let Some(Pending {
        purpose: Purpose::Read,
        modern_meta,
        ..
    }) = request
        && client.session.wants_warnings(modern_meta.as_deref())
    {
        let mut log = compose::notification("notifications/message");
        let params = json!({"level": "warning", "logger": "mcp-reload", "data": note});
        json::set(&mut log, &["params"], &params.to_string());
        client.out.client(log);
    }
}
