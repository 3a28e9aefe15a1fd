//! `mcp-reload init`: puts the proxy and its hook into a project's Claude Code files, or takes
//! them out.
//!
//! Both files are edited in memory first, so a mistake in either leaves both as they were.

mod file;
mod hooks;
mod json;
mod program;
mod report;
mod servers;

use std::env;
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, Result};

use self::file::ConfigFile;
use self::json::Document;
use self::program::Program;
use self::report::Report;
use self::servers::{Launch, Server};
use crate::hint::Hinted;

const SERVERS_FILE: &str = ".mcp.json";
const SETTINGS_FILE: &str = ".claude/settings.local.json";
const HOW_TO_ADD: &str = "add a server with `claude mcp add --scope project NAME -- COMMAND`, \
                          then run `mcp-reload init` again";

pub(crate) struct Options {
    pub(crate) servers: Vec<String>,
    pub(crate) undo: bool,
    pub(crate) dry_run: bool,
}

pub(crate) fn run(options: Options) -> Result<ExitCode> {
    let cwd = env::current_dir().context("cannot read the current folder")?;
    let root = project_root(&cwd);
    let mut config = ConfigFile::read(root.join(SERVERS_FILE), "{}")?;
    let mut settings = ConfigFile::read(root.join(SETTINGS_FILE), hooks::NEW_SETTINGS)?;
    if !config.exists() && !options.undo {
        let error = format!("there is no {SERVERS_FILE} in {}", cwd.display());
        return Err(Hinted::new(error, HOW_TO_ADD).into());
    }

    let mut project = Project {
        root,
        config: &mut config.document,
        settings: &mut settings.document,
        program: Program::locate()?,
        report: Report::default(),
    };
    if options.undo {
        project.take_out(&options.servers)?;
    } else {
        project.put_in(&options.servers)?;
    }
    let report = project.report;

    if !options.dry_run {
        for write in [config.stage()?, settings.stage()?] {
            write.commit()?;
        }
    }
    report.print(root, &options)?;
    Ok(ExitCode::SUCCESS)
}

/// The nearest folder with a `.mcp.json` in this repository and below the home folder, else `cwd`.
fn project_root(cwd: &Path) -> &Path {
    let home = env::home_dir().and_then(|home| home.canonicalize().ok());
    cwd.ancestors()
        .take_while(|folder| folder.canonicalize().ok() != home)
        .find(|folder| folder.join(SERVERS_FILE).exists() || folder.join(".git").exists())
        .filter(|folder| folder.join(SERVERS_FILE).exists())
        .unwrap_or(cwd)
}

struct Project<'a> {
    root: &'a Path,
    config: &'a mut Document,
    settings: &'a mut Document,
    program: Program,
    report: Report,
}

impl Project<'_> {
    fn put_in(&mut self, names: &[String]) -> Result<()> {
        let program = self.program.command();
        let mut skipped = Vec::new();
        let before = self.select(names)?;
        for Server { name, launch } in &before {
            match launch {
                Launch::Remote if names.is_empty() => {
                    skipped.push((name, "it is not a stdio server"));
                }
                Launch::Remote => {
                    return Err(Hinted::new(
                        format!("{name:?} is not a stdio server"),
                        "mcp-reload wraps a server that has a \"command\", not one reached by URL",
                    )
                    .into());
                }
                Launch::Stdio(words) if self.program.is_run_by(words) => {
                    if self.program.supersedes(&words[0]) {
                        servers::set_command(self.config, name, program)?;
                    }
                }
                Launch::Stdio(words)
                    if names.is_empty() && !servers::has_local_code(words, self.root) =>
                {
                    skipped.push((name, "its command names no local code"));
                }
                Launch::Stdio(_) => servers::wrap(self.config, name, program)?,
            }
        }
        if skipped.len() == before.len() {
            return Err(nothing_to_wrap(&skipped).into());
        }

        self.report.skipped(&skipped);
        self.report.servers(&before, &servers::read(self.config)?);
        let events = hooks::add(self.settings, &self.program)?;
        self.report.hooks_added(&events, program);
        self.report.caveat(self.program.caveat());
        Ok(())
    }

    fn take_out(&mut self, names: &[String]) -> Result<()> {
        let before = self.select(names)?;
        for server in &before {
            if self.is_proxied(server) {
                servers::unwrap(self.config, &server.name)?;
            }
        }
        let after = servers::read(self.config)?;
        self.report.servers(&before, &after);

        if names.is_empty() || !after.iter().any(|server| self.is_proxied(server)) {
            let events = hooks::remove(self.settings, &self.program)?;
            self.report.hooks_removed(&events);
        }
        Ok(())
    }

    /// The servers with these names, or all of them.
    fn select(&self, names: &[String]) -> Result<Vec<Server>> {
        let mut servers = servers::read(self.config)?;
        let known: Vec<_> = servers.iter().map(|server| &server.name).collect();
        if let Some(unknown) = names.iter().find(|name| !known.contains(name)) {
            let error = format!("{SERVERS_FILE} has no server named {unknown:?}");
            let hint = if known.is_empty() {
                HOW_TO_ADD.to_owned()
            } else {
                format!("its servers are {known:?}")
            };
            return Err(Hinted::new(error, hint).into());
        }
        servers.retain(|server| names.is_empty() || names.contains(&server.name));
        Ok(servers)
    }

    fn is_proxied(&self, server: &Server) -> bool {
        matches!(&server.launch, Launch::Stdio(words) if self.program.is_run_by(words))
    }
}

fn nothing_to_wrap(skipped: &[(&String, &str)]) -> Hinted {
    if skipped.is_empty() {
        return Hinted::new(
            format!("{SERVERS_FILE} has no servers under \"mcpServers\""),
            HOW_TO_ADD,
        );
    }
    let reasons: Vec<_> = skipped
        .iter()
        .map(|(name, reason)| format!("{name:?}: {reason}"))
        .collect();
    Hinted::new(
        format!("found no server to wrap ({})", reasons.join("; ")),
        "`mcp-reload init NAME` wraps a stdio server wherever its code is",
    )
}
