//! Finds the places that hold a project's servers: the client's config, and Claude Code's own scopes.
//!
//! An entry of those scopes is edited as a small config of its own, which is never written as a file.

use std::path::Path;

use anyhow::Result;
use serde_json::{Map, Value, json};

use super::claude_config::{EntryChange, stored_entries};
use super::client::{ClientApp, PLUGIN_MANIFEST, PLUGIN_ROOT};
use super::document::quote;
use super::entry::{self, ServerEntry};
use super::file::ConfigFile;
use super::git;
use super::setup::Setup;
use super::tree::Syntax;
use crate::files::text_file;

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
    pub(super) servers: Vec<ServerEntry>,
    /// The entry that Claude Code has in this place. A copy has none yet.
    stored: Option<Value>,
}

/// Every place, each before those whose entries it hides.
pub(super) fn read(setup: &mut Setup) -> Result<Vec<Place>> {
    let format = setup.options.client.format();
    let config = ConfigFile::read(setup.root.join(format.file), format.syntax)?;
    if setup.options.client != ClientApp::Claude {
        return Ok(vec![Place::new(setup, ConfigScope::Project, config)?]);
    }
    let [local, user] = stored_entries(&setup.checkout).unwrap_or_else(|problem| {
        setup.report.note(format!(
            "the servers of Claude Code's local and user scopes are left out, as its .claude.json {problem}."
        ));
        Default::default()
    });
    let is_a_plugins = is_a_plugins(&setup.root, &config);
    let shipped = plugin_entries(&setup.root, is_a_plugins);
    // Claude Code passes over an entry that it cannot read.
    let each = |scope, entries: Map<String, Value>| {
        let (setup, entries) = (&*setup, entries.into_iter());
        entries.flat_map(move |(name, entry)| Place::of_entry(setup, scope, &name, entry))
    };
    let mut places = Vec::from_iter(each(ConfigScope::Local, local));
    if !is_a_plugins || setup.options.undo {
        places.push(Place::new(setup, ConfigScope::Project, config)?);
    }
    places.extend(each(ConfigScope::User, user));
    places.extend(each(ConfigScope::Plugin, shipped));
    Ok(places)
}

impl Place {
    fn new(setup: &Setup, scope: ConfigScope, config: ConfigFile) -> Result<Self> {
        Ok(Self {
            scope,
            servers: entry::read_all(&config.document, setup.options.client)?,
            config,
            stored: None,
        })
    }

    fn of_entry(setup: &Setup, scope: ConfigScope, name: &str, entry: Value) -> Result<Self> {
        // Undo records are filed under the title, so rewording it would lose them.
        let title = match scope {
            ConfigScope::User => "Claude Code's user scope".to_owned(),
            _ => format!("Claude Code's local scope for {}", setup.checkout.display()),
        };
        let text = json!({"mcpServers": {name: entry}}).to_string();
        let config = ConfigFile::of_text(title.into(), &text, Syntax::Json)?;
        Ok(Self {
            stored: Some(entry),
            ..Self::new(setup, scope, config)?
        })
    }

    /// One of this place's entries as a new one in the local scope, where it hides the original.
    pub(super) fn local_copy(&self, setup: &Setup, server: &ServerEntry) -> Result<Self> {
        let entry = serde_json::from_str(self.config.document.source(&server.table))?;
        Ok(Self {
            stored: None,
            ..Self::of_entry(setup, ConfigScope::Local, &server.name, entry)?
        })
    }

    /// What `claude` has to do for the edits to take effect. `None` for a file, or with no edits.
    pub(super) fn change(&self) -> Option<EntryChange<'_>> {
        let scope = match self.scope {
            ConfigScope::Local if self.config.is_changed() => "local",
            ConfigScope::User if self.config.is_changed() => "user",
            _ => return None,
        };
        let name = &self.servers.first()?.name;
        let edited: Value = serde_json::from_str(&self.config.document.text).ok()?;
        Some(EntryChange {
            scope,
            name,
            old: self.stored.as_ref(),
            new: edited["mcpServers"].get(name).cloned(),
        })
    }
}

/// A plugin is shipped by git, so a file that git does not track is its author's own.
fn is_a_plugins(root: &Path, config: &ConfigFile) -> bool {
    let variable = format!("${{{PLUGIN_ROOT}}}");
    config.document.text.contains(&variable)
        || root.join(PLUGIN_MANIFEST).exists() && git::tracks(root, ".mcp.json") != Some(false)
}

/// The entries of the plugin in `root`, as they would have to be written outside a plugin.
fn plugin_entries(root: &Path, has_config: bool) -> Map<String, Value> {
    let mut sources = Vec::from_iter(has_config.then(|| ".mcp.json".into()));
    match text_file::json(&root.join(PLUGIN_MANIFEST)).get("mcpServers") {
        Some(Value::Array(several)) => sources.extend_from_slice(several),
        one => sources.extend(one.cloned()),
    }
    let quoted = quote(&root.to_string_lossy());
    let folder = &quoted[1..quoted.len() - 1];
    let mut entries = Map::new();
    for source in sources {
        let config = match source {
            Value::String(file) => text_file::json(&root.join(file)),
            inline => inline,
        };
        let servers = config.get("mcpServers").unwrap_or(&config).as_object();
        for (name, entry) in servers.into_iter().flatten().filter(|it| it.1.is_object()) {
            let json = (entry.to_string())
                .replace(&format!("${{{PLUGIN_ROOT}}}"), folder)
                .replace("${CLAUDE_PROJECT_DIR}", folder);
            let mut entry: Value = serde_json::from_str(&json).unwrap_or_default();
            let env = &entry["env"];
            if entry["command"].is_string() && (env.is_object() || env.is_null()) {
                entry["env"][PLUGIN_ROOT] = root.to_string_lossy().into();
            }
            entries.insert(name.clone(), entry);
        }
    }
    entries
}
