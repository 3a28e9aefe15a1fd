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

use super::print::hash;
use super::watch_event::NotReloaded;
use crate::files::paths::{self, name};
use crate::files::text_file;
use crate::project::{Scope, kinds};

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
    /// For each file, the hash of its part in the set-up: at first, and now.
    parts: BTreeMap<PathBuf, (u64, u64)>,
}

/// The part of `~/.claude.json` that is read. The rest is large, and none of the proxy's business.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ClaudeConfig {
    mcp_servers: Value,
    projects: BTreeMap<PathBuf, ClaudeConfig>,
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
                setup.parts.insert(file, (part, part));
            }
        }
        setup
    }

    pub(super) fn files(&self) -> impl Iterator<Item = &PathBuf> {
        self.parts.keys()
    }

    /// Reads a file that has changed, and returns whether its part in the set-up has.
    pub(super) fn on_change(&mut self, file: &Path) -> bool {
        let is_known = self.parts.contains_key(file) || is_env_file(file);
        let Some(part) = is_known.then(|| self.part(file)).flatten() else {
            return false;
        };
        let (_, now) = self
            .parts
            .entry(file.to_owned())
            .or_insert((nothing(), nothing()));
        std::mem::replace(now, part) != part
    }

    /// The note for `file`, if its part is no longer what the proxy was started with.
    pub(super) fn note(&self, file: &Path) -> Option<NotReloaded> {
        self.parts.get(file).filter(|(first, now)| first != now)?;
        Some(if is_env_file(file) {
            NotReloaded::HiddenVariable
        } else {
            NotReloaded::ClientEntry
        })
    }

    /// `None` for a config that cannot be read, as in the middle of a save.
    fn part(&self, file: &Path) -> Option<u64> {
        if is_env_file(file) {
            return Some(hash_lines(file, true));
        }
        let tables = if name(file) == ".claude.json" {
            let config: ClaudeConfig =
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

/// For an `.env` file, a hash of the lines that a reload can apply.
pub(super) fn hash_of_env_file(file: &Path) -> Option<u64> {
    is_env_file(file).then(|| hash_lines(file, false))
}

fn is_env_file(file: &Path) -> bool {
    kinds::is_env_file(name(file)) && !kinds::is_dropping(name(file))
}

/// A hash of those lines of an `.env` file whose variable the proxy's environment sets, or of the rest.
fn hash_lines(file: &Path, are_hidden: bool) -> u64 {
    let is_hidden = |line: &str| {
        let key = line
            .split_once('=')
            .map(|(key, _)| key.trim().trim_start_matches("export "));
        key.is_some_and(|key| env::var_os(key).is_some())
    };
    hash(Vec::from_iter(
        text_file::lossy(file)
            .lines()
            .filter(|line| is_hidden(line) == are_hidden),
    ))
}

/// The hash of a file that has no part in the set-up.
fn nothing() -> u64 {
    hash(Vec::<&str>::new())
}
