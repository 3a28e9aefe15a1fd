//! Reads the entries of Claude Code's own scopes, and changes one through the `claude` command.
//!
//! Every running Claude Code writes `~/.claude.json`, so only Claude Code can do that safely.

use std::collections::BTreeMap;
use std::env;
use std::ffi::{OsStr, OsString};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail};
use serde::Deserialize;
use serde_json::{Map, Value};

use super::client::PLUGIN_ROOT;
use super::report::{HIDDEN, without_secrets};
use super::setup::Setup;
use crate::files::text_file;
use crate::secret::Redactor;
use crate::text::{Hinted, plain};

/// The part of `~/.claude.json` that is read.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct StoredScopes {
    mcp_servers: Map<String, Value>,
    projects: BTreeMap<PathBuf, StoredScopes>,
}

/// The local scope of `checkout`, and the user scope. The error does not quote the file, which holds credentials.
pub(super) fn stored_entries(checkout: &Path) -> Result<[Map<String, Value>; 2], String> {
    let folder = env::var_os("CLAUDE_CONFIG_DIR").map(PathBuf::from);
    let folder = folder.or_else(env::home_dir).unwrap_or_default();
    let mut user = match text_file::read(&folder.join(".claude.json")) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => StoredScopes::default(),
        Err(error) => return Err(format!("cannot be read: {error}")),
        Ok(text) => serde_json::from_str(&text)
            .map_err(|error| format!("has a mistake in line {}", error.line()))?,
    };
    let local = user.projects.remove(checkout).unwrap_or_default();
    Ok([local.mcp_servers, user.mcp_servers])
}

/// `old` and `new` are the entry, where there is one.
pub(super) struct EntryChange<'a> {
    pub(super) scope: &'static str,
    pub(super) name: &'a str,
    pub(super) old: Option<&'a Value>,
    pub(super) new: Option<Value>,
}

impl EntryChange<'_> {
    /// `claude` cannot replace an entry, so a backup stands in its config while the entry is away.
    pub(super) fn apply(&self, claude: &Path, setup: &Setup) -> Result<()> {
        let folder = &setup.root;
        let set =
            |name: &str, entry| self.set(Command::new(claude).current_dir(folder), name, entry);
        let (name, backup) = (self.name, format!("{}-mcp-reload-backup", self.name));
        if self.old.is_none() || self.new.is_none() {
            return set(name, self.new.as_ref());
        }
        set(&backup, self.old)?;
        let mut outcome = self.check(&backup, setup).and_then(|()| set(name, None));
        if outcome.is_ok() {
            outcome = set(name, self.new.as_ref());
            if let Err(error) = &outcome
                && set(name, self.old).is_err()
            {
                let hint =
                    format!("the entry is kept as {backup:?}; see `claude mcp get {backup}`");
                return Err(Hinted::new(error.to_string(), hint).into());
            }
        }
        outcome.and(set(&backup, None))
    }

    /// `claude` drops the keys that it does not know, as the backup then shows.
    fn check(&self, backup: &str, setup: &Setup) -> Result<()> {
        let [local, user] = stored_entries(&setup.checkout).map_err(anyhow::Error::msg)?;
        let kept = if self.scope == "local" { local } else { user }.remove(backup);
        let is_kept = |key: &&String| kept.as_ref().is_some_and(|it| it.get(key).is_some());
        let old = self.old.and_then(Value::as_object).into_iter().flatten();
        let lost = Vec::from_iter(old.map(|it| it.0).filter(|key| !is_kept(key)));
        if lost.is_empty() {
            return Ok(());
        }
        let error = format!("`claude` would drop {lost:?} from {:?}", self.name);
        let hint = "the entry is as it was; take those keys out of it in ~/.claude.json, and run this again";
        Err(Hinted::new(error, hint).into())
    }

    /// Adds `entry` under `name`, or with none removes what is there.
    fn set(&self, claude: &mut Command, name: &str, entry: Option<&Value>) -> Result<()> {
        let verb = entry.map_or("remove", |_| "add-json");
        claude.args(["mcp", verb, "--scope", self.scope, "--", name]);
        let entry = entry.unwrap_or(&Value::Null);
        let (secrets, mut input) = (Vec::from_iter(secrets(entry)), String::new());
        // Any user can read a command line. One that runs the server shows its arguments anyway.
        if !secrets.is_empty() || entry["url"].is_string() {
            input = entry.to_string();
            claude.arg("-");
        } else if entry.is_object() {
            claude.arg(entry.to_string());
        }
        claude.stdout(Stdio::piped()).stderr(Stdio::piped());
        let started = claude.stdin(Stdio::piped()).spawn();
        let mut child = started.context("cannot run `claude`")?;
        // If `claude` does not read this, its status says why.
        let _ = (child.stdin.take()).map(|mut stdin| stdin.write_all(input.as_bytes()));
        let output = child.wait_with_output()?;
        if output.status.success() {
            return Ok(());
        }
        let args = entry["args"].as_array().into_iter().flatten();
        let words = args.chain([&entry["url"]]).filter_map(Value::as_str);
        let redactor = Redactor::new(words.map(OsStr::new), secrets);
        let said = redactor.redact_text([output.stderr, output.stdout].concat());
        let said = plain(said.trim().lines().next().unwrap_or_default());
        bail!("`claude mcp {verb}` failed for {name:?}: {said}")
    }

    /// The commands for the user to run, with the secrets left for them to fill in.
    pub(super) fn by_hand(&self) -> String {
        let name = plain(self.name);
        let name = shlex::try_quote(&name).unwrap_or_default();
        let operands = format!("--scope {} {name}", self.scope);
        let remove = self.old.map(|_| format!("claude mcp remove {operands}"));
        let add = self.new.clone().map(|entry| {
            let json = hide_secrets(entry).to_string().replace('\'', r"'\''");
            format!("claude mcp add-json {operands} '{json}'")
        });
        let line = Vec::from_iter(remove.into_iter().chain(add)).join(" && ");
        match line.contains(HIDDEN) {
            true => format!("fill in each {HIDDEN} and run: {line}"),
            false => format!("run: {line}"),
        }
    }
}

/// The values in an entry's tables, such as `env` and `headers`, each under a name that has it masked.
fn secrets(entry: &Value) -> impl Iterator<Item = (OsString, OsString)> {
    let values = entry.as_object().into_iter().flat_map(|it| it.values());
    let pairs = values.filter_map(Value::as_object).flatten();
    pairs.map(|(_, value)| ("SECRET".into(), value.as_str().unwrap_or_default().into()))
}

fn hide_secrets(mut entry: Value) -> Value {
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
    entry
}
