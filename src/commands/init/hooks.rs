//! Adds the hook to Claude Code's settings, and takes it out.

use anyhow::Result;
use serde::Serialize;

use super::document::{Document, quote};
use super::edit::items;
use super::program::Program;
use super::tree::Node;

pub(super) const SETTINGS_FILE: &str = ".claude/settings.local.json";

/// After the agent's own edits, and after those that the user made between two turns.
const EVENTS: [&str; 2] = ["PostToolBatch", "UserPromptSubmit"];

/// Well above the time for which the hook waits on a reload.
const TIMEOUT_SECONDS: u32 = 10;

/// What a new settings file starts from. One that is back to this is emptied.
const NEW_SETTINGS: &str = r#"{
  "$schema": "https://json.schemastore.org/claude-code-settings.json"
}
"#;

#[derive(Serialize)]
struct Group<'a> {
    hooks: [Hook<'a>; 1],
}

#[derive(Serialize)]
struct Hook<'a> {
    r#type: &'a str,
    command: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    args: Option<[&'a str; 1]>,
    timeout: u32,
}

/// Returns the events whose hook was added or mended.
pub(super) fn add(settings: &mut Document, program: &Program) -> Result<Vec<String>> {
    if settings.text.trim().is_empty() {
        NEW_SETTINGS.clone_into(&mut settings.text);
    }
    let mut changed = Vec::new();
    for event in EVENTS {
        while add_next_level(settings, event, program)? {
            changed.push(event.to_owned());
        }
    }
    changed.dedup();
    Ok(changed)
}

/// Takes one step towards `event` running the hook. Returns whether one was left to take.
fn add_next_level(settings: &mut Document, event: &str, program: &Program) -> Result<bool> {
    let root = settings.root()?;
    let Some(events) = settings.table(&root, "hooks")? else {
        settings.append(&root, settings.member("hooks", "{}"));
        return Ok(true);
    };
    let Some(groups) = settings.get(events, event, "an array", Node::as_array)? else {
        settings.append(events, settings.member(event, "[]"));
        return Ok(true);
    };
    let line = shell_line(program);
    if let Some(found) = find(groups, program) {
        let is_stale = program.supersedes(&found.program);
        let command = match &line {
            _ if !is_stale => return Ok(false),
            _ if found.has_args => program.command(),
            Some(line) => line,
            None => return Ok(false),
        };
        settings.replace(&found.command.span, &quote(command));
        return Ok(true);
    }
    let group = settings.render(&Group {
        hooks: [Hook {
            r#type: "command",
            command: line.as_deref().unwrap_or(program.command()),
            args: line.is_none().then_some(["hook"]),
            timeout: TIMEOUT_SECONDS,
        }],
    })?;
    settings.append(groups, group);
    Ok(true)
}

/// The hook as a line for the shell, since Claude Code before 2.1.139 ignores `args`. A path on
/// Windows needs `args` all the same: the shells there do not quote it alike.
fn shell_line(program: &Program) -> Option<String> {
    let word = shlex::try_quote(program.command()).ok()?;
    (cfg!(unix) || word == program.command()).then(|| format!("{word} hook"))
}

/// Returns the events that had the hook.
pub(super) fn remove(settings: &mut Document, program: &Program) -> Result<Vec<String>> {
    let mut changed = Vec::new();
    while let Some((event, list, index)) = next_removal(&settings.root()?, program) {
        settings.remove(list, index);
        changed.push(event.to_owned());
    }
    if !changed.is_empty() && settings.text == NEW_SETTINGS {
        settings.text.clear();
    }
    changed.dedup();
    Ok(changed)
}

/// An event that has the hook, and the item to take out: the hook, or the highest level above it
/// that holds nothing else.
fn next_removal<'a>(root: &'a Node, program: &Program) -> Option<(&'a str, &'a Node, usize)> {
    let (events_index, events) = (root.position("hooks")?, root.get("hooks")?);
    let mut members = events.members().iter().enumerate();
    members.find_map(|(event_index, event)| {
        let found = find(&event.node, program)?;
        let inner_levels = [
            (found.hooks, found.hook_index),
            (&event.node, found.group_index),
            (events, event_index),
        ];
        let (list, index) = inner_levels
            .into_iter()
            .find(|(list, _)| items(list).len() > 1)
            .unwrap_or((root, events_index));
        Some((event.key.as_str(), list, index))
    })
}

/// Where the hook is among an event's groups.
struct Found<'a> {
    group_index: usize,
    hooks: &'a Node,
    hook_index: usize,
    command: &'a Node,
    /// The first word of what it runs.
    program: String,
    has_args: bool,
}

fn find<'a>(groups: &'a Node, program: &Program) -> Option<Found<'a>> {
    let mut groups = groups.elements().iter().enumerate();
    groups.find_map(|(group_index, group)| {
        let hooks = group.get("hooks")?;
        let mut candidates = hooks.elements().iter().enumerate();
        candidates.find_map(|(hook_index, hook)| {
            let command = hook.get("command")?;
            let words = words(command.string()?, hook.get("args"))?;
            let is_ours = program.is_run_by(&words) && words.last()? == "hook";
            is_ours.then(|| Found {
                group_index,
                hooks,
                hook_index,
                command,
                program: words[0].clone(),
                has_args: hook.get("args").is_some(),
            })
        })
    })
}

/// A hook is a program with `args`, or else a line for the shell.
fn words(command: &str, args: Option<&Node>) -> Option<Vec<String>> {
    let Some(args) = args else {
        return shlex::split(command);
    };
    let args = args.elements().iter().filter_map(Node::string);
    let words = std::iter::once(command).chain(args);
    Some(words.map(str::to_owned).collect())
}
