//! `mcp-reload init`: puts the proxy into a client's config and its hook into Claude Code's
//! settings, or takes them out.
//!
//! `server_setup` and `hook_setup` decide on the changes, `command_entry`, `url_entry` and `hooks`
//! make them, and `edit` keeps the layout. The files are edited in memory first, so a mistake in
//! one leaves all as they were.

mod build;
mod client;
mod command_entry;
mod document;
mod edit;
mod file;
mod hook_setup;
mod hooks;
mod program;
mod report;
mod server_setup;
mod servers;
mod tree;
mod undo_record;
mod url_entry;

use std::env;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::ValueEnum;

pub(crate) use self::client::Client;
use self::document::Document;
use self::file::ConfigFile;
use self::hooks::SETTINGS_FILE;
use self::program::Program;
use self::report::Report;
use self::servers::{Entry, Launch, Server};
use self::tree::Syntax;
use self::undo_record::UndoRecords;
use crate::hint::Hinted;
use crate::paths::search_path;

pub(crate) struct Options {
    pub(crate) client: Client,
    pub(crate) servers: Vec<String>,
    pub(crate) undo: bool,
    pub(crate) dry_run: bool,
}

pub(crate) fn run(options: Options) -> Result<ExitCode> {
    let cwd = env::current_dir().context("cannot read the current folder")?;
    let (client, format) = (options.client, options.client.format());
    let mut run = Run {
        client,
        root: project_root(&cwd, client).to_owned(),
        program: Program::locate()?,
        report: Report::default(),
        records: UndoRecords::default(),
    };
    let mut config = ConfigFile::read(run.root.join(format.file), format.syntax)?;
    let mut settings = (client == Client::Claude)
        .then(|| ConfigFile::read(run.root.join(SETTINGS_FILE), Syntax::Json))
        .transpose()?;
    let others = run.other_configs(&cwd, options.undo);

    let before = run.select(&config, &options.servers, &others)?;
    if options.undo {
        run.take_out(&mut config, settings.as_mut(), &before, &options.servers)?;
    } else {
        run.check_editable(&config, &before, &others)?;
        run.put_in(&mut config, &before, !options.servers.is_empty(), &others)?;
        if let Some(settings) = &mut settings {
            hook_setup::put_in(&mut run, settings)?;
        }
    }
    let after = servers::read(&config.document, client)?;
    let changes = report::changes(&before, &after, |word| run.expand(word));
    run.report.servers(changes);
    // One who names a client knows of the others.
    for other in others.iter().filter(|_| client == Client::Claude) {
        run.report.note(format!("{other}."));
    }

    if !options.dry_run {
        let files = [Some(config), settings].into_iter().flatten();
        for write in files.map(ConfigFile::stage).collect::<Result<Vec<_>>>()? {
            write.commit()?;
        }
        if let Err(error) = run.records.commit() {
            run.report.note(format!(
                "`--undo` will not put back a watch flag or the layout, as its record cannot be kept: {error}"
            ));
        }
    }
    run.report.print(&run.root, &options)?;
    Ok(ExitCode::SUCCESS)
}

/// The nearest folder with the client's config, in this repository and below the home folder; else `cwd`.
fn project_root(cwd: &Path, client: Client) -> &Path {
    let home = env::home_dir().and_then(|home| home.canonicalize().ok());
    search_path(cwd)
        .filter(|folder| folder.canonicalize().ok() != home)
        .find(|folder| folder.join(client.format().file).exists())
        .unwrap_or(cwd)
}

/// What every step of one run works with.
struct Run {
    client: Client,
    root: PathBuf,
    program: Program,
    report: Report,
    records: UndoRecords,
}

impl Run {
    fn entry<'a>(&self, config: &'a mut Document, name: &'a str) -> Entry<'a> {
        let client = self.client;
        Entry {
            config,
            client,
            name,
        }
    }

    fn expand(&self, value: &str) -> String {
        self.client.expand(value, &self.root)
    }

    fn is_proxied(&self, server: &Server) -> bool {
        matches!(&server.launch, Launch::Stdio(words) if self.program.is_run_by(words))
    }

    /// The servers with these names, or all of them.
    fn select(
        &self,
        config: &ConfigFile,
        names: &[String],
        others: &[String],
    ) -> Result<Vec<Server>> {
        let mut servers = servers::read(&config.document, self.client)?;
        let known = Vec::from_iter(servers.iter().map(|server| &server.name));
        if let Some(unknown) = names.iter().find(|name| !known.contains(name)) {
            let error = format!(
                "{} has no server named {unknown:?}",
                self.client.format().file
            );
            let hint = if known.is_empty() {
                self.client.how_to_add()
            } else {
                format!("its servers are {known:?}")
            };
            return Err(refusal(error, hint, others));
        }
        servers.retain(|server| names.is_empty() || names.contains(&server.name));
        Ok(servers)
    }

    fn check_editable(
        &self,
        config: &ConfigFile,
        servers: &[Server],
        others: &[String],
    ) -> Result<()> {
        let (format, root) = (self.client.format(), self.root.display());
        let is_a_plugins = self.client == Client::Claude
            && (self.root.join(".claude-plugin/plugin.json").exists()
                || config.document.text.contains("${CLAUDE_PLUGIN_ROOT}"));
        let (error, hint) = if !config.exists() {
            let error = format!("there is no {} in {root}", format.file);
            (error, self.client.how_to_add())
        } else if is_a_plugins {
            let error = format!(
                "{} is shipped with a Claude Code plugin, whose users may not have mcp-reload, so it is left alone",
                format.file
            );
            let hint = "add a copy of the server for yourself: `claude mcp add NAME-dev -- mcp-reload -- COMMAND`";
            (error, hint.to_owned())
        } else if servers.is_empty() {
            let error = format!("{} has no servers under {:?}", format.file, format.servers);
            (error, self.client.how_to_add())
        } else {
            return Ok(());
        };
        Err(refusal(error, hint, others))
    }

    fn put_in(
        &mut self,
        config: &mut ConfigFile,
        servers: &[Server],
        are_named: bool,
        others: &[String],
    ) -> Result<()> {
        let mut reasons = Vec::new();
        for server in servers {
            let name = &server.name;
            match server_setup::obstacle(self, config, server, are_named)? {
                None => server_setup::put_in(self, config, server)
                    .with_context(|| format!("cannot wrap {name:?}"))?,
                Some(reason) if are_named => {
                    let hint = "mcp-reload wraps a server that has a \"command\", or one on Streamable HTTP at a \
                                loopback URL with at most fixed headers";
                    return Err(Hinted::new(format!("cannot wrap {name:?}: {reason}"), hint).into());
                }
                Some(reason) => {
                    self.report.skipped(name, &reason);
                    reasons.push(format!("{name:?}: {reason}"));
                }
            }
        }
        if reasons.len() == servers.len() {
            let error = format!("found no server to wrap ({})", reasons.join("; "));
            let hint = format!(
                "`{} NAME` wraps a stdio server wherever its code is",
                self.client.init_command()
            );
            return Err(refusal(error, hint, others));
        }
        self.report.caveat(self.program.caveat());
        Ok(())
    }

    fn take_out(
        &mut self,
        config: &mut ConfigFile,
        settings: Option<&mut ConfigFile>,
        servers: &[Server],
        names: &[String],
    ) -> Result<()> {
        // Last first, as `put_in` went first to last, and TOML tables can lie within each other.
        for server in servers.iter().rev() {
            server_setup::take_out(self, config, server)
                .with_context(|| format!("cannot unwrap {:?}", server.name))?;
        }
        let left = servers::read(&config.document, self.client)?;
        let is_last = names.is_empty() || !left.iter().any(|server| self.is_proxied(server));
        match settings {
            Some(settings) if is_last => hook_setup::take_out(self, settings),
            _ => Ok(()),
        }
    }

    /// A sentence for each other client's config that has servers left to do.
    fn other_configs(&self, cwd: &Path, undo: bool) -> Vec<String> {
        let clients = Client::value_variants().iter().copied();
        let others = clients
            .filter(|&client| client != self.client)
            .filter_map(|client| {
                let (format, command) = (client.format(), client.init_command());
                let path = project_root(cwd, client).join(format.file);
                let servers = ConfigFile::read(path, format.syntax)
                    .and_then(|config| Ok(servers::read(&config.document, client)?));
                let is_set_up = servers.iter().flatten().any(|it| self.is_proxied(it));
                let has_servers = servers.map_or(true, |servers| !servers.is_empty());
                match (undo, is_set_up) {
                    (true, true) => Some(format!(
                        "{} also runs mcp-reload: `{command} --undo` takes it out",
                        format.file
                    )),
                    (false, false) if has_servers => Some(format!(
                        "{} is {}'s config: `{command}` edits that",
                        format.file, format.title
                    )),
                    _ => None,
                }
            });
        others.collect()
    }
}

/// An error whose hint first names the other configs, as one of them may be what the user meant.
fn refusal(error: String, hint: String, others: &[String]) -> anyhow::Error {
    let hints = [others, &[hint]].concat();
    Hinted::new(error, hints.join("; or ")).into()
}
