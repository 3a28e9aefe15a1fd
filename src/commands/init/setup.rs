//! What every step of one run of `init` works with.

use std::env;
use std::path::PathBuf;

use anyhow::{Context, Result};

use super::client::ClientApp;
use super::entry::ServerEntry;
use super::program::OwnProgram;
use super::proxied::Proxied;
use super::report::InitReport;
use crate::files::paths::real;
use crate::project::{Scope, WatchOptions, Worktree};
use crate::text::Hinted;

#[derive(clap::Args)]
pub(crate) struct InitOptions {
    /// The servers to wrap [default: those whose code is local]
    #[arg(value_name = "SERVER")]
    pub(super) servers: Vec<String>,
    /// Whose config in this project to edit
    #[arg(long, value_enum, default_value = "claude")]
    pub(super) client: ClientApp,
    /// Wrap for you alone, in Claude Code's local scope, and change no shared file
    #[arg(long)]
    pub(super) local: bool,
    /// Run a TypeScript server from its sources, in place of building it for each reload
    #[arg(long, conflicts_with = "undo")]
    pub(super) sources: bool,
    /// Take the proxy and the hook out again
    #[arg(long)]
    pub(super) undo: bool,
    /// Show the change without making it
    #[arg(long)]
    pub(super) dry_run: bool,
}

pub(super) struct Setup {
    pub(super) options: InitOptions,
    pub(super) cwd: PathBuf,
    /// The folder that holds the client's config.
    pub(super) root: PathBuf,
    /// The folder by which Claude Code knows the project: for a worktree, the main checkout.
    pub(super) checkout: PathBuf,
    pub(super) program: OwnProgram,
    pub(super) report: InitReport,
}

impl Setup {
    pub(super) fn new(options: InitOptions) -> Result<Self> {
        if options.local && options.client != ClientApp::Claude {
            let hint = "leave out --local, and keep the config out of git";
            return Err(Hinted::new("only Claude Code has a local scope", hint).into());
        }
        let cwd = env::current_dir().context("cannot read the current folder")?;
        let root = options.client.project_root(&cwd).to_owned();
        let checkout = match Worktree::around(&root) {
            Some(tree) if tree.repository.ends_with(".git") => tree.repository.join(".."),
            Some(tree) => tree.top,
            None => root.clone(),
        };
        Ok(Self {
            options,
            cwd,
            root,
            checkout: real(&checkout),
            program: OwnProgram::locate()?,
            report: InitReport::default(),
        })
    }

    pub(super) fn expand(&self, value: &str) -> String {
        self.options.client.expand(value, &self.root)
    }

    pub(super) fn expand_all(&self, words: &[String]) -> Vec<String> {
        words.iter().map(|word| self.expand(word)).collect()
    }

    pub(super) fn is_selected(&self, server: &ServerEntry) -> bool {
        self.options.servers.is_empty() || self.options.servers.contains(&server.name)
    }

    /// The command that edits the same place as this run.
    pub(super) fn init_command(&self) -> String {
        let local = if self.options.local { " --local" } else { "" };
        self.options.client.init_command() + local
    }

    /// What the proxy would watch for `server`, given no flags.
    pub(super) fn scope(&self, server: &ServerEntry) -> Result<Scope, Hinted> {
        let command = Proxied::of(&server.command, &self.program).server;
        let command = Vec::from_iter(command.iter().map(|it| self.expand(it).into()));
        let cwd = self.expand(server.cwd.as_deref().unwrap_or("."));
        Scope::infer(&command, &self.root.join(cwd), &WatchOptions::default())
    }
}
