//! Changes an entry in one of Claude Code's own scopes, through the `claude` command.
//!
//! Every running Claude Code writes `~/.claude.json`, so only Claude Code can do that safely.

use std::ffi::OsString;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use serde_json::Value;

use super::client::PLUGIN_ROOT;
use super::report::{HIDDEN, without_secrets};
use crate::secret::Redactor;
use crate::text::Hinted;
use crate::text::plain;

/// The keys of an entry whose values are names with secrets.
const SECRET_TABLES: [&str; 3] = ["env", "headers", "oauth"];

/// `old` and `new` are the entry as JSON, where there is one.
pub(super) struct EntryChange<'a> {
    pub(super) scope: &'static str,
    pub(super) name: &'a str,
    pub(super) old: Option<&'a str>,
    pub(super) new: Option<String>,
}

pub(super) struct ClaudeCommand {
    program: PathBuf,
    folder: PathBuf,
}

impl ClaudeCommand {
    pub(super) fn locate(folder: &Path) -> Option<Self> {
        let program = which::which_global("claude").ok()?;
        Some(Self {
            program,
            folder: folder.to_owned(),
        })
    }

    /// `claude` cannot replace an entry, so a backup stands in its config while the entry is away.
    pub(super) fn apply(&self, change: &EntryChange) -> Result<()> {
        let (scope, name) = (change.scope, change.name);
        let (old, new) = match (change.old, &change.new) {
            (Some(old), Some(new)) => (old, new),
            (None, Some(new)) => return self.add(scope, name, new),
            (_, None) => return self.remove(scope, name),
        };
        let backup = format!("{name}-mcp-reload-backup");
        self.add(scope, &backup, old)?;
        let mut outcome = self.remove(scope, name);
        if outcome.is_ok() {
            outcome = self.add(scope, name, new);
            if let Err(error) = &outcome
                && self.add(scope, name, old).is_err()
            {
                let hint =
                    format!("the entry is kept as {backup:?}; see `claude mcp get {backup}`");
                return Err(Hinted::new(error.to_string(), hint).into());
            }
        }
        outcome.and(self.remove(scope, &backup))
    }

    fn add(&self, scope: &str, name: &str, json: &str) -> Result<()> {
        let entry: Value = serde_json::from_str(json)?;
        let variables = Vec::from_iter(secrets(&entry));
        // Any user can read a command line. One that runs the server shows its arguments anyway.
        let is_public = variables.is_empty() && entry["url"].is_null();
        let line = entry.to_string();
        let (argument, input) = if is_public { (&*line, "") } else { ("-", json) };
        let args = entry["args"].as_array().into_iter().flatten();
        let args = args.filter_map(|word| Some(word.as_str()?.as_ref()));
        let redactor = Redactor::new(args, variables);
        self.run("add-json", scope, &[name, argument], input, &redactor)
    }

    fn remove(&self, scope: &str, name: &str) -> Result<()> {
        self.run("remove", scope, &[name], "", &Redactor::default())
    }

    fn run(
        &self,
        verb: &str,
        scope: &str,
        operands: &[&str],
        input: &str,
        redactor: &Redactor,
    ) -> Result<()> {
        let (stdin, mut writer) = std::io::pipe()?;
        let mut command = Command::new(&self.program);
        command
            .args(["mcp", verb, "--scope", scope, "--"])
            .args(operands);
        command.current_dir(&self.folder).stdin(stdin);
        let output = std::thread::scope(|threads| {
            // If `claude` does not read this, its status says why.
            threads.spawn(move || writer.write_all(input.as_bytes()));
            let output = command.output();
            drop(command);
            output
        });
        let output = output.context("cannot run `claude`")?;
        if output.status.success() {
            return Ok(());
        }
        let said = redactor.redact([output.stderr, output.stdout].concat());
        let said = String::from_utf8_lossy(said.as_bytes());
        let said = plain(said.trim().lines().next().unwrap_or_default());
        anyhow::bail!("`claude mcp {verb}` failed for {:?}: {said}", operands[0])
    }
}

impl EntryChange<'_> {
    /// The commands for the user to run, with the secrets left for them to fill in.
    pub(super) fn by_hand(&self) -> String {
        let quote = |word: &str| shlex::try_quote(word).unwrap_or_default().into_owned();
        let operands = format!("--scope {} {}", self.scope, quote(&plain(self.name)));
        let mut commands =
            Vec::from_iter(self.old.map(|_| format!("claude mcp remove {operands}")));
        if let Some(Ok(mut entry)) = self.new.as_deref().map(serde_json::from_str::<Value>) {
            hide_secrets(&mut entry);
            let json = entry.to_string().replace('\'', r"'\''");
            commands.push(format!("claude mcp add-json {operands} '{json}'"));
        }
        let line = commands.join(" && ");
        match line.contains(HIDDEN) {
            true => format!("fill in each {HIDDEN} and run: {line}"),
            false => format!("run: {line}"),
        }
    }
}

fn secrets(entry: &Value) -> impl Iterator<Item = (OsString, OsString)> {
    let tables = SECRET_TABLES
        .iter()
        .filter_map(|key| entry[key].as_object());
    let pair =
        |(name, value): (&String, &Value)| (name.into(), value.as_str().unwrap_or_default().into());
    tables.flatten().map(pair)
}

fn hide_secrets(entry: &mut Value) {
    for (key, value) in entry.as_object_mut().into_iter().flatten() {
        match value {
            Value::Object(table) => {
                let unknown = table.iter_mut().filter(|(name, _)| *name != PLUGIN_ROOT);
                unknown.for_each(|(_, value)| *value = HIDDEN.into());
            }
            Value::String(text) if key != "command" => {
                let words = [text.clone()];
                *text = without_secrets(&words, &words).concat();
            }
            Value::Array(_) => {
                let words: Vec<String> = serde_json::from_value(value.take()).unwrap_or_default();
                *value = without_secrets(&words, &words).into();
            }
            _ => {}
        }
    }
}
