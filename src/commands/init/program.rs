//! Decides how a config should name `mcp-reload`, and recognises it in a command.

use std::env;
use std::path::Path;

use anyhow::{Context, Result};

use super::tree::Node;
use crate::files::paths::is_installed;
use crate::launch::{Kind, launchers, program_name};

const NAME: &str = "mcp-reload";

/// The folders in which `npx`, `pnpm dlx` and `uvx` unpack what they run.
const RUNNER_CACHES: [&str; 3] = ["_npx", "dlx", "archive-v0"];

pub(super) struct OwnProgram {
    executable: String,
    on_path: bool,
}

impl OwnProgram {
    pub(super) fn locate() -> Result<Self> {
        let executable = env::current_exe().context("cannot find mcp-reload's own path")?;
        let mut found = which::which_all_global(NAME).into_iter().flatten();
        Ok(Self {
            executable: executable.to_string_lossy().into_owned(),
            on_path: found.any(|program| program.parent().is_some_and(is_lasting)),
        })
    }

    /// The bare name if the client will find that, since a config is shared; else the full path.
    pub(super) fn command(&self) -> &str {
        if self.on_path { NAME } else { &self.executable }
    }

    /// The command for an entry. npm's launcher starts through `/usr/bin/env`, at
    /// which macOS drops `DYLD_*`, so an entry that sets one names the binary behind the launcher.
    pub(super) fn command_for(&self, entry: &Node) -> String {
        let is_from_npm = is_installed(self.executable.as_ref());
        let mut variables = entry.get("env").into_iter().flat_map(Node::members);
        match is_from_npm && variables.any(|it| it.key.starts_with("DYLD_")) {
            true => self.executable.clone(),
            false => self.command().to_owned(),
        }
    }

    /// What the user should know about [`Self::command`].
    pub(super) fn caveat(&self) -> Option<&'static str> {
        if self.on_path {
            None
        } else if is_cached(Path::new(&self.executable)) {
            Some(
                "this mcp-reload is in a cache of npx or uvx, and the servers will not start once \
                 that is cleared. Install it on PATH and run `mcp-reload init` again.",
            )
        } else {
            Some(
                "mcp-reload is not installed on PATH, so it is named by a path that holds on this \
                 machine only. Before sharing the config, install it and shorten that to \"mcp-reload\".",
            )
        }
    }

    /// Whether a command runs `mcp-reload`, directly or as in `npx mcp-reload`.
    pub(super) fn is_run_by(&self, words: &[String]) -> bool {
        let Some((first, args)) = words.split_first() else {
            return false;
        };
        let mut own_args = args.iter().take_while(|&arg| arg != "--");
        *first == self.executable
            || program_name(first) == NAME
            || (is_runner(first) && own_args.any(|arg| arg.split('@').next() == Some(NAME)))
    }

    /// Whether `command` is a path to `mcp-reload` that is gone, or may go at any time.
    pub(super) fn supersedes(&self, command: &str) -> bool {
        let path = Path::new(command);
        command != self.command()
            && program_name(command) == NAME
            && path.is_absolute()
            && (!path.exists() || is_cached(path))
    }
}

/// Runners and virtual environments extend PATH for one command or shell, not for the client.
fn is_lasting(folder: &Path) -> bool {
    folder.is_absolute()
        && !folder.ends_with("node_modules/.bin")
        && !folder.with_file_name("pyvenv.cfg").exists()
}

fn is_cached(path: &Path) -> bool {
    path.iter()
        .any(|part| RUNNER_CACHES.iter().any(|cache| part == *cache))
}

/// Whether `program` runs another one, named among its arguments.
fn is_runner(program: &str) -> bool {
    use Kind::{Cmd, Env, PackageManager, PackageRunner, PythonTool, Uv};
    let kind = launchers::kind(program);
    matches!(
        kind,
        Some(Cmd | Env | PackageManager | PackageRunner | PythonTool | Uv)
    )
}
