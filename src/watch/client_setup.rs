//! What the client fixed when it started the proxy, so that only connecting again can change it: this
//! server's entry in the client's config, and the variables that hide those of an `.env` file.
//!
//! Only hashes are kept, since both hold secrets.

use std::collections::BTreeMap;
use std::env;
use std::fs::{self, File};
use std::io::BufReader;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::Value;

use super::print::{hash, hash_variables, is_env_file};
use super::watch_event::NotReloaded;
use crate::files::paths::{self, name};
use crate::files::text_file;
use crate::project::Scope;

/// Where clients keep their servers, in a project or in the home folder.
const CONFIGS: [&str; 6] = [
    ".mcp.json",
    ".claude.json",
    ".cursor/mcp.json",
    ".vscode/mcp.json",
    ".gemini/settings.json",
    ".codex/config.toml",
];
/// The keys of an entry that bear on how its server is started.
const LAUNCH_KEYS: [&str; 6] = ["command", "args", "env", "env_vars", "envFile", "cwd"];

#[derive(Default)]
pub(super) struct ClientSetup {
    /// The proxy's own arguments, by which its entry is known.
    own_args: Vec<String>,
    cwd: PathBuf,
    pub(super) parts: BTreeMap<PathBuf, SetupPart>,
}

/// Hashes of what one file has to do with the set-up.
pub(super) struct SetupPart {
    at_first: u64,
    now: u64,
    /// What was last handed over as a note.
    told: u64,
}

impl SetupPart {
    fn new(hash: u64) -> Self {
        Self {
            at_first: hash,
            now: hash,
            told: hash,
        }
    }
}

/// The part of `~/.claude.json` that is read. The rest is large, and none of the proxy's business.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ClaudeServers {
    mcp_servers: Value,
    projects: BTreeMap<PathBuf, ClaudeServers>,
}

impl ClientSetup {
    pub(super) fn read(scope: &Scope, own_args: Vec<String>) -> Self {
        let mut setup = Self {
            own_args,
            cwd: scope.cwd.clone(),
            parts: BTreeMap::new(),
        };
        let folders = paths::search_path(&scope.cwd).map(Path::to_owned);
        let folders = folders
            .chain([scope.project_root.clone()])
            .chain(env::home_dir());
        let configs = folders.flat_map(|folder| CONFIGS.map(|config| folder.join(config)));
        let beside = [&scope.cwd, &scope.project_root]
            .into_iter()
            .flat_map(fs::read_dir);
        let beside = beside.flatten().flatten().map(|entry| entry.path());
        let env_files = beside
            .chain(scope.files.iter().cloned())
            .filter(|it| is_env_file(it));
        for file in configs
            .filter(|it| it.is_file())
            .map(|it| paths::real(&it))
            .chain(env_files)
        {
            if let Some(part) = setup.part(&file).filter(|it| *it != nothing()) {
                setup.parts.insert(file, SetupPart::new(part));
            }
        }
        setup
    }

    pub(super) fn on_change(&mut self, file: &Path) {
        let is_known = self.parts.contains_key(file) || is_env_file(file);
        if let Some(hash) = is_known.then(|| self.part(file)).flatten() {
            let part = self.parts.entry(file.to_owned());
            part.or_insert(SetupPart::new(nothing())).now = hash;
        }
    }

    /// The files whose part is no longer what the proxy was started with, and whether that is news.
    pub(super) fn notes(&mut self) -> Vec<(PathBuf, NotReloaded, bool)> {
        let mut notes = Vec::new();
        for (file, part) in &mut self.parts {
            let is_news = std::mem::replace(&mut part.told, part.now) != part.now;
            let reason = if is_env_file(file) {
                NotReloaded::HiddenVariable
            } else {
                NotReloaded::ClientEntry
            };
            notes.extend((part.now != part.at_first).then(|| (file.clone(), reason, is_news)));
        }
        notes
    }

    /// `None` for a config that cannot be read, as in the middle of a save.
    fn part(&self, file: &Path) -> Option<u64> {
        if is_env_file(file) {
            return Some(hash_variables(file, true));
        }
        let tables = if name(file) == ".claude.json" {
            let config: ClaudeServers =
                serde_json::from_reader(BufReader::new(File::open(file).ok()?)).ok()?;
            let projects = config
                .projects
                .into_iter()
                .filter(|(it, _)| self.cwd.starts_with(it));
            projects
                .map(|(_, it)| it.mcp_servers)
                .chain([config.mcp_servers])
                .collect()
        } else {
            let is_toml = paths::extension(file) == "toml";
            let config = if is_toml {
                text_file::toml(file)
            } else {
                text_file::json(file)
            };
            config.as_object()?;
            Vec::from(["mcpServers", "servers", "mcp_servers"].map(|key| config[key].clone()))
        };
        let entries = tables
            .iter()
            .filter_map(Value::as_object)
            .flat_map(|it| it.values());
        let own = entries.filter(|entry| self.is_own(entry));
        Some(hash(Vec::from_iter(
            own.map(|entry| LAUNCH_KEYS.map(|key| entry[key].to_string())),
        )))
    }

    fn is_own(&self, entry: &Value) -> bool {
        let args = entry["args"].as_array().into_iter().flatten();
        let words = Vec::from_iter(
            [&entry["command"]]
                .into_iter()
                .chain(args)
                .filter_map(Value::as_str),
        );
        let Some(start) = words.len().checked_sub(self.own_args.len()) else {
            return false;
        };
        // The client fills in variables, so a word that has one may have become anything.
        let matches = |(word, own): (&&str, &String)| word == own || word.contains('$');
        words[..start]
            .iter()
            .any(|word| word.contains("mcp-reload"))
            && words[start..].iter().zip(&self.own_args).all(matches)
    }
}

/// The hash of a file that has no part in the set-up.
fn nothing() -> u64 {
    hash(Vec::<&str>::new())
}
