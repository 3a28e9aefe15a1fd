//! `mcp-reload init`: puts the proxy into a client's config and its hook into Claude Code's
//! settings, or takes them out.
//!
//! `scopes` finds the entries and `selection` picks among them. `wrap` and `hooks` change them, `edit`
//! keeps the layout and `undo` the way back. All is edited in memory first, so a mistake in one file
//! leaves all as they were.

mod build;
mod claude_config;
mod client;
mod document;
mod edit;
mod entry;
mod file;
mod git;
mod hooks;
mod other_configs;
mod program;
mod proxied;
mod report;
mod scopes;
mod selection;
mod setup;
mod sources;
mod tree;
mod undo;
mod undo_record;
mod url_entry;
mod warnings;
mod wrap;

use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, Result};

use self::client::ClientApp;
use self::file::ConfigFile;
use self::hooks::SETTINGS_FILE;
use self::scopes::{ConfigScope, Place};
pub(crate) use self::setup::InitOptions;
use self::setup::Setup;
use self::tree::Syntax;
use self::undo::Part;
use crate::text::Hinted;

pub(crate) fn run(options: InitOptions) -> Result<ExitCode> {
    let setup = &mut Setup::new(options)?;
    let mut places = scopes::read(setup)?;
    let mut settings = (setup.options.client == ClientApp::Claude)
        .then(|| ConfigFile::read(setup.root.join(SETTINGS_FILE), Syntax::Json))
        .transpose()?;
    let others = other_configs::sentences(setup);
    // One of the other configs may be what the user meant.
    let with_others =
        |Hinted { error, hint }| Hinted::new(error, [&others[..], &[hint]].concat().join("; or "));

    selection::narrow(setup, &mut places).map_err(with_others)?;
    if !setup.options.undo {
        for choice in selection::to_wrap(setup, &places).map_err(with_others)? {
            wrap::put_in(setup, &mut places, &choice)
                .with_context(|| format!("cannot wrap {:?}", choice.server.name))?;
        }
    } else if take_out(setup, &mut places)? {
        settings = None;
    }
    let claude = which::which_global("claude").ok();
    if claude.is_none() && !setup.options.dry_run {
        leave_to_the_user(setup, &mut places)?;
    }
    let last_step = report_servers(setup, &places)?;
    if let Some(settings) = &mut settings {
        change_hook(setup, settings)?;
    }
    // One who names a client knows of the others.
    if setup.options.client == ClientApp::Claude {
        for other in others {
            setup.report.note(format!("{other}."));
        }
    }
    if !setup.options.dry_run {
        write(setup, claude.as_deref(), &places, settings.as_ref())?;
    }
    print(setup, &last_step)?;
    Ok(ExitCode::SUCCESS)
}

/// Returns whether the hook is still needed, for a server that this run is not about.
fn take_out(setup: &mut Setup, places: &mut [Place]) -> Result<bool> {
    let mut is_any_left = false;
    let is_editable = |place: &&mut Place| place.scope != ConfigScope::Plugin;
    for place in places.iter_mut().filter(is_editable) {
        let is_meant = !setup.options.local || place.scope == ConfigScope::Local;
        // Last first, as wrapping went first to last, and TOML tables can lie within each other.
        for server in place.servers.clone().iter().rev() {
            if is_meant && setup.is_selected(server) {
                wrap::take_out(setup, place, server)
                    .with_context(|| format!("cannot unwrap {:?}", server.name))?;
            }
        }
        let left = entry::read_all(&place.config.document, setup.options.client)?;
        is_any_left |= left.iter().any(|it| setup.program.is_run_by(&it.command));
    }
    Ok(is_any_left && (setup.options.local || !setup.options.servers.is_empty()))
}

/// Gives the commands for what only `claude` can do. That is an error if there is nothing else to do.
fn leave_to_the_user(setup: &mut Setup, places: &mut Vec<Place>) -> Result<(), Hinted> {
    let steps = Vec::from_iter(places.iter().filter_map(|it| Some(it.change()?.by_hand())));
    if steps.is_empty() {
        return Ok(());
    }
    let steps = steps.join("\nand ");
    let problem = "`claude` is not on PATH, and only it can change Claude Code's own scopes";
    places.retain(|place| place.change().is_none());
    if !places.iter().any(|place| place.config.is_changed()) {
        let hint = format!("nothing was changed; put it on PATH, or {steps}");
        return Err(Hinted::new(problem, hint));
    }
    let note = format!("{problem}. Where you have it, {steps}");
    setup.report.note(note);
    Ok(())
}

/// Returns what is left for the user to do.
fn report_servers(setup: &mut Setup, places: &[Place]) -> Result<String> {
    let (client, mut names) = (setup.options.client, Vec::new());
    for place in places {
        let document = &place.config.document;
        let after = entry::read_all(document, client)?;
        for old in &place.servers {
            let new = after.iter().find(|new| new.name == old.name);
            if new.is_none_or(|new| new.words() != old.words()) {
                let given = setup.expand_all(old.arguments());
                setup.report.server(&document.name, old, new, &given);
                names.push(&old.name);
            }
        }
    }
    // A copy of a plugin's server is a new one, which a running session does not know.
    let plugins = places.iter().filter(|it| it.scope == ConfigScope::Plugin);
    let mut shipped = plugins.flat_map(|it| &it.servers);
    let is_new = shipped.any(|it| names.contains(&&it.name));
    if client != ClientApp::Claude || names.is_empty() || is_new {
        return Ok(client.format().last_step.to_owned());
    }
    let command = |name: &String| format!("`/mcp reconnect {}`", report::shown(name));
    let commands = Vec::from_iter(names.into_iter().map(command)).join(" and ");
    Ok(format!(
        "For this to take effect in a running Claude Code, type {commands}."
    ))
}

fn change_hook(setup: &mut Setup, settings: &mut ConfigFile) -> Result<()> {
    let place = settings.document.name.clone();
    if setup.options.undo {
        for event in hooks::remove(&mut settings.document.clone(), &setup.program)? {
            setup.report.removed(&place, &event, "mcp-reload hook");
        }
        return undo::revert(setup, settings, Part::Hooks).map(drop);
    }
    if git::tracks(&setup.root, SETTINGS_FILE) == Some(true) {
        let outcome = match setup.options.local {
            true => "is left out",
            false => "would be committed",
        };
        setup.report.note(format!(
            "git tracks {SETTINGS_FILE}, which is meant for your own settings, so the hook {outcome}. Untrack and ignore it."
        ));
        if setup.options.local {
            return Ok(());
        }
    }
    undo::apply(setup, settings, Part::Hooks, |setup, document, _| {
        let line = format!("{} hook", report::shown(setup.program.command()));
        for event in hooks::add(document, &setup.program)? {
            setup.report.added(&place, event, &line);
        }
        Ok(())
    })
}

/// Files are drafted first and put in place last, so a failure of `claude` leaves them as they were.
fn write(
    setup: &mut Setup,
    claude: Option<&Path>,
    places: &[Place],
    settings: Option<&ConfigFile>,
) -> Result<()> {
    let files = places.iter().filter(|it| it.scope == ConfigScope::Project);
    let files = Vec::from_iter(files.map(|place| &place.config).chain(settings));
    let drafts: Vec<_> = files.iter().map(|it| it.draft()).collect::<Result<_>>()?;
    for place in places {
        if let Some((claude, change)) = claude.zip(place.change()) {
            change.apply(claude, setup)?;
            undo::keep_records(setup, &place.config);
        }
    }
    for (file, draft) in files.into_iter().zip(drafts) {
        file.commit(draft)?;
        undo::keep_records(setup, file);
    }
    // A file that `init` made may have gained private settings since, so it keeps its rule.
    let keeps_rule = |it: &ConfigFile| setup.options.undo && hooks::is_made_by_init(&it.document);
    if settings.is_some_and(|it| !keeps_rule(it))
        && let Err(error) = git::set_excluded(&setup.root, SETTINGS_FILE, !setup.options.undo)
    {
        setup.report.note(format!(
            "git's ignore rule for {SETTINGS_FILE} cannot be changed in .git/info/exclude: {error}"
        ));
    }
    Ok(())
}

fn print(setup: &mut Setup, last_step: &str) -> std::io::Result<()> {
    let (options, report) = (&setup.options, &mut setup.report);
    if report.has_changes()
        && !options.undo
        && let Some(caveat) = setup.program.caveat()
    {
        report.note(caveat.to_owned());
    }
    report.print(&match (report.has_changes(), options.undo) {
        (false, true) => "Nothing to change: there is nothing here that --undo takes out.".into(),
        (false, false) => "Nothing to change: mcp-reload is already set up here.".into(),
        _ if options.dry_run => "This was a dry run: nothing was written.".into(),
        _ => format!("Done. {last_step}"),
    })
}
