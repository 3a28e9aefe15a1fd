//! Finds the places that hold a project's servers: the client's config, and Claude Code's own scopes.
//!
//! An entry of those scopes is edited as a small config of its own, which is never written as a file.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

use anyhow::Result;
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;
use xxhash_rust::xxh3::xxh3_64;

use super::claude_command::EntryChange;
use super::client::{Client, PLUGIN_ROOT};
use super::document::quote;
use super::file::ConfigFile;
use super::servers::{self, Entry, Server};
use super::tree::Syntax;
use super::{Run, git};
use crate::files::paths::real;
use crate::files::text_file;

pub(super) const PLUGIN_MANIFEST: &str = ".claude-plugin/plugin.json";
const NO_SERVERS: &str = "{}";

/// In the order in which an entry hides another of its name.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum ConfigScope {
    Local,
    Project,
    User,
    /// Shipped with a plugin, to users who may not have `mcp-reload`.
    Plugin,
}

/// A config, and its servers as they were before any edit.
pub(super) struct Place {
    pub(super) scope: ConfigScope,
    pub(super) config: ConfigFile,
    pub(super) servers: Vec<Server>,
    /// The entry that Claude Code has in this place. A copy has none yet.
    stored: Option<String>,
}

/// The part of `~/.claude.json` that is read.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ClaudeConfig {
    mcp_servers: BTreeMap<String, Box<RawValue>>,
    projects: BTreeMap<PathBuf, ClaudeConfig>,
}

/// Every place, each before those whose entries it hides.
pub(super) fn read(run: &mut Run) -> Result<Vec<Place>> {
    let format = run.client.format();
    let config = ConfigFile::read(run.root.join(format.file), format.syntax)?;
    let is_a_plugins = run.client == Client::Claude && is_a_plugins(&run.root, &config);
    let is_editable = !is_a_plugins || run.options.undo;
    let project = is_editable.then(|| Place::new(run, ConfigScope::Project, config, None));
    if run.client != Client::Claude {
        return project.into_iter().collect();
    }
    let mut user = claude_config().unwrap_or_else(|problem| {
        run.report.note(format!(
            "the servers of Claude Code's local and user scopes are left out, as its .claude.json {problem}."
        ));
        ClaudeConfig::default()
    });
    let local = user.projects.remove(&run.checkout).unwrap_or_default();
    let stored = |scope, config: ClaudeConfig| {
        let entries = config.mcp_servers.into_iter();
        // Claude Code passes over an entry that it cannot read.
        let place = |(name, json): (String, Box<RawValue>)| {
            Place::of_entry(run, scope, &name, json.get()).ok()
        };
        Vec::from_iter(entries.filter_map(place))
    };
    let mut places = stored(ConfigScope::Local, local);
    places.extend(project.transpose()?);
    places.extend(stored(ConfigScope::User, user));
    for (name, entry) in plugin_entries(&run.root, is_a_plugins) {
        places.extend(Place::of_entry(run, ConfigScope::Plugin, &name, &entry));
    }
    Ok(places)
}

impl Place {
    fn new(
        run: &Run,
        scope: ConfigScope,
        config: ConfigFile,
        stored: Option<String>,
    ) -> Result<Self> {
        let servers = servers::read(&config.document, run.client)?;
        Ok(Self {
            scope,
            config,
            servers,
            stored,
        })
    }

    fn of_entry(run: &Run, scope: ConfigScope, name: &str, json: &str) -> Result<Self> {
        let title = match scope {
            ConfigScope::User => "Claude Code's user scope".to_owned(),
            _ => format!("Claude Code's local scope for {}", run.checkout.display()),
        };
        let text = format!(r#"{{"mcpServers": {{{}: {json}}}}}"#, quote(name));
        // Undo records are filed under the title, so rewording it would lose them.
        let config = ConfigFile::of_text(title.into(), &text, Syntax::Json)?;
        Self::new(run, scope, config, Some(json.to_owned()))
    }

    /// One of this place's entries as a new one in the local scope, where it hides the original.
    pub(super) fn local_copy(&mut self, run: &Run, name: &str) -> Result<Self> {
        let table = run.entry(&mut self.config.document, name).table()?;
        let json = self.config.document.source(&table);
        let copy = Self::of_entry(run, ConfigScope::Local, name, json)?;
        Ok(Self {
            stored: None,
            ..copy
        })
    }

    pub(super) fn is_copy(&self) -> bool {
        self.scope == ConfigScope::Local && self.stored.is_none()
    }

    pub(super) fn remove_entry(&mut self) {
        NO_SERVERS.clone_into(&mut self.config.document.text);
    }

    /// What `claude` has to do for the edits to take effect. `None` for a file, or with no edits.
    pub(super) fn change(&self) -> Option<EntryChange<'_>> {
        let scope = match self.scope {
            ConfigScope::Local => "local",
            ConfigScope::User => "user",
            ConfigScope::Project | ConfigScope::Plugin => return None,
        };
        let (name, document) = (&self.servers.first()?.name, &self.config.document);
        let root = document.root().ok().filter(|_| self.config.is_changed())?;
        let entry = root.get("mcpServers").and_then(|it| it.get(name));
        let new = entry.map(|entry| document.source(entry).to_owned());
        let old = self.stored.as_deref();
        Some(EntryChange {
            scope,
            name,
            old,
            new,
        })
    }
}

/// Tells whether the user has put a variable of their own into a copy.
pub(super) fn env_hash(entry: &Entry) -> Result<u64> {
    let table: Value = serde_json::from_str(entry.config.source(&entry.table()?))?;
    let env = table["env"].as_object().cloned().unwrap_or_default();
    Ok(xxh3_64(Value::from(env).to_string().as_bytes()))
}

/// The error does not quote the file, which holds credentials.
fn claude_config() -> Result<ClaudeConfig, String> {
    let folder = env::var_os("CLAUDE_CONFIG_DIR").map(PathBuf::from);
    let file = folder.or_else(env::home_dir).unwrap_or_default();
    match fs::read(file.join(".claude.json")) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(ClaudeConfig::default()),
        Err(error) => Err(format!("cannot be read: {error}")),
        Ok(bytes) => serde_json::from_str(&encoding_rs::UTF_8.decode(&bytes).0)
            .map_err(|error| format!("has a mistake in line {}", error.line())),
    }
}

/// The folder under which Claude Code keeps the local scope of `root`.
pub(super) fn checkout(root: &Path) -> PathBuf {
    git::main_checkout(root).unwrap_or_else(|| real(root))
}

/// A plugin is shipped by git, so a file that git does not track is its author's own.
fn is_a_plugins(root: &Path, config: &ConfigFile) -> bool {
    config
        .document
        .text
        .contains(&format!("${{{PLUGIN_ROOT}}}"))
        || root.join(PLUGIN_MANIFEST).exists() && git::tracks(root, ".mcp.json") != Some(false)
}

/// The entries of the plugin in `root`, as they would have to be written outside a plugin.
fn plugin_entries(root: &Path, has_config: bool) -> BTreeMap<String, String> {
    let declared = match text_file::json(&root.join(PLUGIN_MANIFEST)).get("mcpServers") {
        Some(Value::Array(several)) => several.clone(),
        one => Vec::from_iter(one.cloned()),
    };
    let folder = root.to_string_lossy();
    let quoted = quote(&folder);
    let mut entries = BTreeMap::new();
    for source in has_config
        .then(|| ".mcp.json".into())
        .into_iter()
        .chain(declared)
    {
        let config = match source {
            Value::String(file) => text_file::json(&root.join(file)),
            inline => inline,
        };
        let servers = config.get("mcpServers").unwrap_or(&config).as_object();
        for (name, entry) in servers.into_iter().flatten().filter(|it| it.1.is_object()) {
            let mut entry = entry.clone();
            if entry["command"].is_string() && (entry["env"].is_object() || entry["env"].is_null())
            {
                entry["env"][PLUGIN_ROOT] = folder.as_ref().into();
            }
            let fill = |json: String, name| {
                json.replace(&format!("${{{name}}}"), &quoted[1..quoted.len() - 1])
            };
            let json = [PLUGIN_ROOT, "CLAUDE_PROJECT_DIR"]
                .into_iter()
                .fold(entry.to_string(), fill);
            entries.insert(name.clone(), json);
        }
    }
    entries
}
