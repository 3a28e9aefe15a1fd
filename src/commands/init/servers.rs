//! Reads, wraps and unwraps the entries of `.mcp.json`.

use std::env;
use std::ffi::OsString;
use std::iter;
use std::path::Path;

use anyhow::{Context, Result};
use jsonc_parser::ast::{Array, Object, Value};

use super::json::{self, Document, Edit, List};
use crate::watch::{Scope, WatchOptions};

#[derive(PartialEq)]
pub(super) struct Server {
    pub(super) name: String,
    pub(super) launch: Launch,
}

#[derive(PartialEq)]
pub(super) enum Launch {
    /// The command, then its arguments.
    Stdio(Vec<String>),
    Remote,
}

pub(super) fn read(config: &Document) -> Result<Vec<Server>> {
    let root = config.root()?;
    let Some(entries) = config.get(&root, "mcpServers", "an object", Value::as_object)? else {
        return Ok(Vec::new());
    };
    let mut servers = Vec::<Server>::new();
    for name in entries.properties.iter().map(|entry| entry.name.as_str()) {
        if servers.iter().all(|server| server.name != name)
            && let Some(entry) = config.get(entries, name, "an object", Value::as_object)?
        {
            servers.push(Server {
                name: name.to_owned(),
                launch: launch(config, entry)?,
            });
        }
    }
    Ok(servers)
}

fn launch(config: &Document, entry: &Object) -> Result<Launch> {
    let kind = config.get(entry, "type", "a string", json::string)?;
    let command = config.get(entry, "command", "a string", json::string)?;
    let (None | Some("stdio"), Some(command)) = (kind, command) else {
        return Ok(Launch::Remote);
    };
    let args = config.get(entry, "args", "an array of strings", |args| {
        let elements = args.as_array()?.elements.iter();
        elements.map(json::string).collect::<Option<Vec<_>>>()
    })?;
    let words = iter::once(command).chain(args.unwrap_or_default());
    Ok(Launch::Stdio(words.map(str::to_owned).collect()))
}

pub(super) fn wrap(config: &mut Document, name: &str, program: &str) -> Result<()> {
    edit(config, name, |config, entry| {
        let words = [r#""--""#, config.source(entry.command)];
        let args = match entry.args {
            Some((_, args)) => config.prepend(&List::elements(args), &words),
            None => {
                let args = format!(r#""args": [{}]"#, words.join(", "));
                config.insert_after(&entry.members, entry.command_index, &args)
            }
        };
        vec![Edit::replace(entry.command, json::quote(program)), args]
    })
}

/// Leaves what follows the first `--`. An entry with nothing there is the dev-process server, and stays.
pub(super) fn unwrap(config: &mut Document, name: &str) -> Result<()> {
    edit(config, name, |config, entry| {
        let Some((args_index, args)) = entry.args else {
            return Vec::new();
        };
        let mut words = args.elements.iter().enumerate();
        words.find(|(_, word)| json::string(word) == Some("--"));
        let Some((last, command)) = words.next() else {
            return Vec::new();
        };
        // This is how `wrap` writes "args" where there was none; an empty one it fills otherwise.
        let args_were_added =
            config.source(args) == format!(r#"["--", {}]"#, config.source(command));
        let prefix = if args_were_added {
            entry.members.remove(args_index, args_index)
        } else {
            List::elements(args).remove(0, last)
        };
        vec![Edit::replace(entry.command, config.source(command)), prefix]
    })
}

pub(super) fn set_command(config: &mut Document, name: &str, program: &str) -> Result<()> {
    edit(config, name, |_, entry| {
        vec![Edit::replace(entry.command, json::quote(program))]
    })
}

/// The parts of a stdio server's entry.
struct Entry<'a> {
    members: List,
    command: &'a Value<'a>,
    command_index: usize,
    args: Option<(usize, &'a Array<'a>)>,
}

impl<'a> Entry<'a> {
    fn find(root: &'a Object<'a>, name: &str) -> Option<Self> {
        let entries = json::member(root, "mcpServers")?.1.value.as_object()?;
        let entry = json::member(entries, name)?.1.value.as_object()?;
        let (command_index, command) = json::member(entry, "command")?;
        Some(Self {
            members: List::members(entry),
            command: &command.value,
            command_index,
            args: json::member(entry, "args")
                .and_then(|(index, args)| Some((index, args.value.as_array()?))),
        })
    }
}

fn edit(
    config: &mut Document,
    name: &str,
    plan: impl FnOnce(&Document, Entry) -> Vec<Edit>,
) -> Result<()> {
    let root = config.root()?;
    let entry = Entry::find(&root, name).with_context(|| format!("{name:?} has no command"))?;
    let edits = plan(config, entry);
    config.apply(edits);
    Ok(())
}

/// Whether the proxy would find code to watch for this command.
pub(super) fn has_local_code(words: &[String], root: &Path) -> bool {
    let command: Vec<OsString> = words.iter().map(|word| expand(word).into()).collect();
    Scope::infer(&command, root, &WatchOptions::default()).is_ok_and(|scope| scope.has_local_code())
}

/// Expands `${NAME}` and `${NAME:-default}`, as Claude Code does before it runs a command.
fn expand(word: &str) -> String {
    let variable = word.split_once("${").and_then(|(before, rest)| {
        let (variable, after) = rest.split_once('}')?;
        let (name, default) = variable.split_once(":-").unwrap_or((variable, ""));
        let value = env::var(name).unwrap_or_else(|_| default.to_owned());
        Some(format!("{before}{value}{}", expand(after)))
    });
    variable.unwrap_or_else(|| word.to_owned())
}
