//! Adds the hook to Claude Code's settings, and takes it out.

use anyhow::Result;
use jsonc_parser::ast::{Array, Object, Value};
use serde::Serialize;

use super::json::{self, Document, Edit, List};
use super::program::Program;

/// After the agent's own edits, and after those that the user made between two turns.
const EVENTS: [&str; 2] = ["PostToolBatch", "UserPromptSubmit"];

/// Well above the time for which the hook waits on a reload.
const TIMEOUT_SECONDS: u32 = 10;

/// What a new settings file starts from. One that is back to this is removed.
pub(super) const NEW_SETTINGS: &str = r#"{
  "$schema": "https://json.schemastore.org/claude-code-settings.json"
}
"#;

#[derive(Serialize)]
struct Group<'a> {
    hooks: [Hook<'a>; 1],
}

/// With `args` no shell runs the hook, so its path needs no quoting.
#[derive(Serialize)]
struct Hook<'a> {
    r#type: &'a str,
    command: &'a str,
    args: [&'a str; 1],
    timeout: u32,
}

/// Returns the events whose hook was added or mended.
pub(super) fn add(settings: &mut Document, program: &Program) -> Result<Vec<String>> {
    let mut changed = Vec::new();
    for event in EVENTS {
        while let Some(edit) = next_addition(settings, event, program)? {
            settings.apply([edit]);
            changed.push(event.to_owned());
        }
    }
    changed.dedup();
    Ok(changed)
}

/// The next step towards `event` running the hook: each missing level is added in turn.
fn next_addition(settings: &Document, event: &str, program: &Program) -> Result<Option<Edit>> {
    let root = settings.root()?;
    let Some(events) = settings.get(&root, "hooks", "an object", Value::as_object)? else {
        return Ok(Some(
            settings.append(&List::members(&root), r#""hooks": {}"#),
        ));
    };
    let Some(groups) = settings.get(events, event, "an array", Value::as_array)? else {
        let member = format!("{}: []", json::quote(event));
        return Ok(Some(settings.append(&List::members(events), &member)));
    };
    if let Some(Found { command, .. }) = find(groups, program) {
        let is_stale = json::string(command).is_some_and(|path| program.supersedes(path));
        return Ok(is_stale.then(|| Edit::replace(command, json::quote(program.command()))));
    }
    let group = settings.render(&Group {
        hooks: [Hook {
            r#type: "command",
            command: program.command(),
            args: ["hook"],
            timeout: TIMEOUT_SECONDS,
        }],
    })?;
    Ok(Some(settings.append(&List::elements(groups), &group)))
}

/// Returns the events that had the hook.
pub(super) fn remove(settings: &mut Document, program: &Program) -> Result<Vec<String>> {
    let mut changed = Vec::new();
    while let Some((event, edit)) = next_removal(&settings.root()?, program) {
        settings.apply([edit]);
        changed.push(event);
    }
    changed.dedup();
    Ok(changed)
}

/// Takes out one hook, with every level above it that holds nothing else.
fn next_removal(root: &Object, program: &Program) -> Option<(String, Edit)> {
    let (events_index, events) = json::member(root, "hooks")?;
    let events = events.value.as_object()?;
    let mut members = events.properties.iter().enumerate();
    members.find_map(|(event_index, event)| {
        let groups = event.value.as_array()?;
        let found = find(groups, program)?;
        let inner_levels = [
            (List::elements(found.hooks), found.hook_index),
            (List::elements(groups), found.group_index),
            (List::members(events), event_index),
        ];
        let (list, index) = inner_levels
            .into_iter()
            .find(|(list, _)| list.len() > 1)
            .unwrap_or((List::members(root), events_index));
        Some((event.name.as_str().to_owned(), list.remove(index, index)))
    })
}

/// Where the hook is among an event's groups.
struct Found<'a> {
    group_index: usize,
    hooks: &'a Array<'a>,
    hook_index: usize,
    command: &'a Value<'a>,
}

fn find<'a>(groups: &'a Array<'a>, program: &Program) -> Option<Found<'a>> {
    let mut groups = groups.elements.iter().enumerate();
    groups.find_map(|(group_index, group)| {
        let hooks = group.as_object()?.get_array("hooks")?;
        let mut candidates = hooks.elements.iter().enumerate();
        candidates.find_map(|(hook_index, hook)| {
            let hook = hook.as_object()?;
            let command = &hook.get("command")?.value;
            let words = words(json::string(command)?, hook.get_array("args"))?;
            let is_ours = program.is_run_by(&words) && words.last()? == "hook";
            is_ours.then_some(Found {
                group_index,
                hooks,
                hook_index,
                command,
            })
        })
    })
}

/// A hook is a program with `args`, or else a line for the shell.
fn words(command: &str, args: Option<&Array>) -> Option<Vec<String>> {
    let Some(args) = args else {
        return shlex::split(command);
    };
    let args = args.elements.iter().filter_map(json::string);
    Some(
        [command]
            .into_iter()
            .chain(args)
            .map(str::to_owned)
            .collect(),
    )
}
