//! Adds the hook to Claude Code's settings, and takes it out.

use std::iter;

use anyhow::Result;

use super::document::{Document, quote};
use super::edit::items;
use super::program::OwnProgram;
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

/// Whether `settings` begins as a new file does.
pub(super) fn is_made_by_init(settings: &Document) -> bool {
    let start = NEW_SETTINGS.trim_end_matches(['\n', '}']);
    settings.text.starts_with(start)
}

/// Returns the events whose hook was added or mended.
pub(super) fn add(settings: &mut Document, program: &OwnProgram) -> Result<Vec<&'static str>> {
    if settings.text.trim().is_empty() {
        NEW_SETTINGS.clone_into(&mut settings.text);
    }
    let mut changed = Vec::new();
    for event in EVENTS {
        while add_next_level(settings, event, program)? {
            changed.push(event);
        }
    }
    changed.dedup();
    Ok(changed)
}

/// Takes one step towards `event` running the hook. Returns whether one was left to take.
fn add_next_level(settings: &mut Document, event: &str, program: &OwnProgram) -> Result<bool> {
    let root = settings.root()?;
    let Some(events) = settings.table(&root, "hooks")? else {
        settings.append(&root, settings.member("hooks", "{}"));
        return Ok(true);
    };
    let Some(groups) = settings.get(events, event, "an array", Node::as_array)? else {
        settings.append(events, settings.member(event, "[]"));
        return Ok(true);
    };
    match find(groups, program) {
        None => settings.append(groups, format!(r#"{{"hooks": [{}]}}"#, hook(program))),
        Some(([(hooks, index), _], first_word)) if program.supersedes(&first_word) => {
            settings.replace(&hooks.elements()[index].span, &hook(program));
        }
        Some(_) => return Ok(false),
    }
    Ok(true)
}

/// The hook is a line for the shell, since Claude Code before 2.1.139 ignores `args`. A path on
/// Windows needs `args` all the same: the shells there do not quote it alike.
fn hook(program: &OwnProgram) -> String {
    let command = match shlex::try_quote(program.command()) {
        Ok(word) if cfg!(unix) || word == program.command() => quote(&format!("{word} hook")),
        _ => format!(r#"{}, "args": ["hook"]"#, quote(program.command())),
    };
    format!(r#"{{"type": "command", "command": {command}, "timeout": {TIMEOUT_SECONDS}}}"#)
}

/// Returns the events that had the hook.
pub(super) fn remove(settings: &mut Document, program: &OwnProgram) -> Result<Vec<String>> {
    let mut changed = Vec::new();
    while let Some((event, (list, index))) = next_removal(&settings.root()?, program) {
        settings.remove(list, index);
        changed.push(event.to_owned());
    }
    if !changed.is_empty() && settings.text == NEW_SETTINGS {
        settings.text.clear();
    }
    changed.dedup();
    Ok(changed)
}

/// An array or a table, and the index of one of its items.
type Item<'a> = (&'a Node, usize);

/// An event that has the hook, and the item to take out: the hook, or the highest level above it
/// that holds nothing else.
fn next_removal<'a>(root: &'a Node, program: &OwnProgram) -> Option<(&'a str, Item<'a>)> {
    let (top, events) = ((root, root.position("hooks")?), root.get("hooks")?);
    let mut members = events.members().iter().enumerate();
    members.find_map(|(index, event)| {
        let (levels, _) = find(&event.node, program)?;
        let mut levels = levels.into_iter().chain([(events, index)]);
        let item = levels.find(|(list, _)| items(list).len() > 1);
        Some((event.key.as_str(), item.unwrap_or(top)))
    })
}

/// The hook in its group, that group among an event's `groups`, and the first word of what it runs.
fn find<'a>(groups: &'a Node, program: &OwnProgram) -> Option<([Item<'a>; 2], String)> {
    let mut all = groups.elements().iter().enumerate();
    all.find_map(|(group_index, group)| {
        let hooks = group.get("hooks")?;
        let mut candidates = hooks.elements().iter().enumerate();
        candidates.find_map(|(index, hook)| {
            let words = words(hook)?;
            let is_ours = program.is_run_by(&words) && words.last()? == "hook";
            is_ours.then(|| ([(hooks, index), (groups, group_index)], words[0].clone()))
        })
    })
}

/// A hook is a program with `args`, or else a line for the shell.
fn words(hook: &Node) -> Option<Vec<String>> {
    let command = hook.get("command")?.string()?;
    let Some(args) = hook.get("args") else {
        return shlex::split(command);
    };
    let args = args.elements().iter().filter_map(Node::string);
    Some(iter::once(command).chain(args).map(str::to_owned).collect())
}
