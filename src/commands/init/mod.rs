//! `mcp-reload init`: puts the proxy into a client's config and its hook into Claude Code's
//! settings, or takes them out.
//!
//! `scopes` finds the entries and `selection` picks among them. `server_setup` and `hook_setup`
//! decide on the changes, `command_entry`, `url_entry` and `hooks` make them, `edit` keeps the layout
//! and `undo` the way back. All is edited in memory first, so a mistake in one file leaves all as
//! they were.

mod build;
mod claude_command;
mod client;
mod command_entry;
mod document;
mod edit;
mod file;
mod git;
mod hook_setup;
mod hooks;
mod other_configs;
mod program;
mod report;
mod scopes;
mod selection;
mod server_setup;
mod servers;
mod sources;
mod tree;
mod undo;
mod undo_record;
mod url_entry;
mod warnings;

use std::env;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result};

use self::claude_command::ClaudeCommand;
pub(crate) use self::client::Client;
use self::document::Document;
use self::file::ConfigFile;
use self::hooks::SETTINGS_FILE;
use self::program::Program;
use self::report::Report;
use self::scopes::{ConfigScope, PLUGIN_MANIFEST, Place};
use self::servers::{Entry, Launch, Server};
use self::tree::Syntax;
use crate::files::paths::search_path;
use crate::text::Hinted;

pub(crate) struct Options {
    pub(crate) client: Client,
    pub(crate) servers: Vec<String>,
    pub(crate) local: bool,
    pub(crate) sources: bool,
    pub(crate) undo: bool,
    pub(crate) dry_run: bool,
}

pub(crate) fn run(options: Options) -> Result<ExitCode> {
    let cwd = env::current_dir().context("cannot read the current folder")?;
    let (client, is_claude) = (options.client, options.client == Client::Claude);
    if options.local && !is_claude {
        let hint = "leave out --local, and keep the config out of git";
        return Err(Hinted::new("only Claude Code has a local scope", hint).into());
    }
    let root = project_root(&cwd, client).to_owned();
    let mut run = Run {
        options,
        client,
        checkout: scopes::checkout(&root),
        root,
        program: Program::locate()?,
        report: Report::default(),
    };
    let mut places = scopes::read(&mut run)?;
    let mut settings = is_claude
        .then(|| ConfigFile::read(run.root.join(SETTINGS_FILE), Syntax::Json))
        .transpose()?;
    let others = other_configs::sentences(&run, &cwd);

    selection::narrow(&run, &mut places, &others)?;
    if run.options.undo {
        let is_last = take_out(&mut run, &mut places)?;
        settings = settings.filter(|_| is_last);
    } else {
        put_in(&mut run, &mut places, &others)?;
    }
    let claude = ClaudeCommand::locate(&run.root);
    if claude.is_none() && !run.options.dry_run {
        leave_to_the_user(&mut run, &mut places)?;
    }
    let last_step = report_servers(&mut run, &places)?;
    match &mut settings {
        Some(settings) if run.options.undo => hook_setup::take_out(&mut run, settings)?,
        Some(settings) => hook_setup::put_in(&mut run, settings)?,
        None => {}
    }
    // One who names a client knows of the others.
    for other in others.iter().filter(|_| is_claude) {
        run.report.note(format!("{other}."));
    }
    if !run.options.dry_run {
        write(&mut run, claude, &places, settings.as_ref())?;
    }
    run.report.print(&run.options, &last_step)?;
    Ok(ExitCode::SUCCESS)
}

/// The nearest folder with the client's config, in this repository and below the home folder; else `cwd`.
fn project_root(cwd: &Path, client: Client) -> &Path {
    let home = env::home_dir().and_then(|home| home.canonicalize().ok());
    let is_plugin =
        |folder: &Path| client == Client::Claude && folder.join(PLUGIN_MANIFEST).exists();
    search_path(cwd)
        .filter(|folder| folder.canonicalize().ok() != home)
        .find(|folder| folder.join(client.format().file).exists() || is_plugin(folder))
        .unwrap_or(cwd)
}

fn put_in(run: &mut Run, places: &mut Vec<Place>, others: &[String]) -> Result<()> {
    for choice in selection::to_wrap(run, places, others)? {
        let (mut index, name) = (choice.place, &choice.server.name);
        if run.options.local && places[index].scope != ConfigScope::Local {
            let copy = places[index].local_copy(run, name)?;
            index = places.len();
            places.push(copy);
        }
        server_setup::put_in(run, &mut places[index], &choice.server, choice.needs_name)
            .with_context(|| format!("cannot wrap {name:?}"))?;
    }
    run.report.caveat = run.program.caveat();
    Ok(())
}

/// Returns whether the hook has no server left to tell of.
fn take_out(run: &mut Run, places: &mut [Place]) -> Result<bool> {
    let mut is_any_left = false;
    for place in places
        .iter_mut()
        .filter(|it| it.scope != ConfigScope::Plugin)
    {
        let is_meant = !run.options.local || place.scope == ConfigScope::Local;
        // Last first, as `put_in` went first to last, and TOML tables can lie within each other.
        for server in place.servers.clone().iter().rev() {
            if is_meant && run.is_selected(server) {
                server_setup::take_out(run, place, server)
                    .with_context(|| format!("cannot unwrap {:?}", server.name))?;
            }
        }
        let left = servers::read(&place.config.document, run.client)?;
        is_any_left |= left.iter().any(|server| run.is_proxied(server));
    }
    Ok(!is_any_left || (run.options.servers.is_empty() && !run.options.local))
}

/// Gives the commands for what only `claude` can do. That is an error if there is nothing else to do.
fn leave_to_the_user(run: &mut Run, places: &mut Vec<Place>) -> Result<()> {
    let steps = Vec::from_iter(places.iter().filter_map(|it| Some(it.change()?.by_hand())));
    places.retain(|place| place.change().is_none());
    let problem = "`claude` is not on PATH, and only it can change Claude Code's own scopes";
    if !steps.is_empty() && !places.iter().any(|place| place.config.is_changed()) {
        let hint = format!(
            "nothing was changed; put it on PATH, or {}",
            steps.join("\nand ")
        );
        return Err(Hinted::new(problem, hint).into());
    }
    for step in steps {
        run.report
            .note(format!("{problem}. Where you have it, {step}"));
    }
    Ok(())
}

/// Returns what is left for the user to do.
fn report_servers(run: &mut Run, places: &[Place]) -> Result<String> {
    let mut names = Vec::new();
    for place in places {
        let after = servers::read(&place.config.document, run.client)?;
        for old in &place.servers {
            let new = after.iter().find(|new| new.name == old.name);
            if new != Some(old) {
                let expand = |word: &str| run.client.expand(word, &run.root);
                run.report
                    .server(&place.config.document.name, (old, new), expand);
                names.push(&old.name);
            }
        }
    }
    // A copy of a plugin's server is a new one, which a running session does not know.
    let plugins = places.iter().filter(|it| it.scope == ConfigScope::Plugin);
    let is_new = plugins
        .flat_map(|it| &it.servers)
        .any(|it| names.contains(&&it.name));
    if run.client != Client::Claude || names.is_empty() || is_new {
        return Ok(run.client.format().last_step.to_owned());
    }
    let commands = names
        .iter()
        .map(|name| format!("`/mcp reconnect {}`", report::shown(name)));
    let commands = Vec::from_iter(commands).join(" and ");
    Ok(format!(
        "For this to take effect in a running Claude Code, type {commands}."
    ))
}

/// Files are made ready first and put in place last, so a failure of `claude` leaves them as they were.
fn write(
    run: &mut Run,
    claude: Option<ClaudeCommand>,
    places: &[Place],
    settings: Option<&ConfigFile>,
) -> Result<()> {
    let files = places.iter().filter(|it| it.scope == ConfigScope::Project);
    let files = Vec::from_iter(files.map(|place| &place.config).chain(settings));
    let staged = files.iter().map(|file| file.stage());
    let staged = staged.collect::<Result<Vec<_>>>()?;
    let mut keep_records = |config: &ConfigFile| {
        if let Err(error) = config.records.commit() {
            run.report.note(format!(
                "`--undo` will not put back what was taken out, as its record cannot be kept: {error}"
            ));
        }
    };
    for place in places {
        if let Some((claude, change)) = claude.as_ref().zip(place.change()) {
            claude.apply(&change)?;
            keep_records(&place.config);
        }
    }
    for (file, write) in files.into_iter().zip(staged) {
        write.commit()?;
        keep_records(file);
    }
    if settings.is_some() {
        hook_setup::update_ignore_rule(run);
    }
    Ok(())
}

/// What every step of one run works with.
struct Run {
    options: Options,
    client: Client,
    root: PathBuf,
    /// The folder by which Claude Code knows the project.
    checkout: PathBuf,
    program: Program,
    report: Report,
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

    fn is_selected(&self, server: &Server) -> bool {
        self.options.servers.is_empty() || self.options.servers.contains(&server.name)
    }

    /// The command that edits the same place as this run.
    fn init_command(&self) -> String {
        let local = if self.options.local { " --local" } else { "" };
        self.client.init_command() + local
    }
}
