//! Puts the proxy into one entry, with the flags that its server needs, or takes it out.

use anyhow::Result;

use super::entry::ServerEntry;
use super::proxied::{Proxied, drop_watch_flags};
use super::scopes::{ConfigScope, Place};
use super::selection::Choice;
use super::setup::Setup;
use super::undo::{self, Part};
use super::undo_record::{UndoRecord, fingerprint};
use super::{build, sources, url_entry, warnings};
use crate::launch;
use crate::project::Scope;

pub(super) fn put_in(setup: &mut Setup, places: &mut Vec<Place>, choice: &Choice) -> Result<()> {
    let (client, name) = (setup.options.client, &choice.server.name);
    let mut place = &mut places[choice.place];
    let is_copy = setup.options.local && place.scope != ConfigScope::Local;
    if is_copy {
        let copy = place.local_copy(setup, &choice.server)?;
        place = places.push_mut(copy);
    }
    let (part, starts_anywhere) = (Part::Server(name), place.scope == ConfigScope::User);
    undo::apply(setup, &mut place.config, part, |setup, config, record| {
        let mut entry = config.entry(client, name);
        if is_copy {
            record.copied = Some(fingerprint(&choice.server, &setup.program));
        }
        let program = setup.program.command_for(&choice.server.table);
        if choice.server.url.is_some() {
            url_entry::wrap(&mut entry, &program)?;
            setup.report.note(format!(
                "you still start and restart {name:?} yourself. To have the proxy do it, add \"--\" and the \
                 server's command to its args."
            ));
        }
        let server = entry.read()?;
        let mut command = Proxied::of(&server.command, &setup.program);
        match command.proxy.first_mut() {
            None => command.proxy.push(program),
            Some(first) if setup.program.supersedes(first) => *first = program,
            Some(_) => {}
        }
        if choice.needs_name && !command.has("--name") {
            command.add("--name", name);
        }
        if !command.server.is_empty() && !command.has("--child") {
            complete(setup, server, &mut command, starts_anywhere, record)?;
        }
        entry.set_command(&command.words())
    })
}

pub(super) fn take_out(setup: &mut Setup, place: &mut Place, server: &ServerEntry) -> Result<()> {
    let (name, command) = (&server.name, Proxied::of(&server.command, &setup.program));
    if command.has("--url") && !command.server.is_empty() {
        let why = "the proxy starts this HTTP server, which the client cannot do without it";
        setup.report.skipped(name, why);
        return Ok(());
    }
    let record = undo::revert(setup, &mut place.config, Part::Server(name))?;
    let document = &mut place.config.document;
    let restored = document.entry(setup.options.client, name).read()?;
    if !command.proxy.is_empty() && record.copied == Some(fingerprint(&restored, &setup.program)) {
        // The place holds only this entry.
        "{}".clone_into(&mut document.text);
    }
    Ok(())
}

/// Makes edits reach the server: its own watcher goes, and it gets its build or runs from its sources.
fn complete(
    setup: &mut Setup,
    mut server: ServerEntry,
    command: &mut Proxied,
    starts_anywhere: bool,
    record: &mut UndoRecord,
) -> Result<()> {
    drop_watch_flags(&mut command.server);
    server.command = command.words();
    let (name, mut scope) = (server.name.clone(), setup.scope(&server)?);
    let launch = launch::read(&setup.expand_all(&command.server), &scope.cwd);
    let mut packages = scope.built_elsewhere().into_iter();
    let own = packages.find(|it| it.package == scope.project_root && it.is_javascript);
    match own.map(|built| sources::find(&command.server, &launch, &built, starts_anywhere)) {
        Some(Ok(found)) if setup.options.sources => {
            command.take("--build");
            (command.server, record.replaced) = (found.command, found.replaced);
            server.command = command.words();
            scope = setup.scope(&server)?;
            let tsx = match found.fetches_tsx {
                true => " npx fetches tsx, which is not installed where the server starts.",
                false => "",
            };
            setup.report.note(format!(
                "{name:?} now runs without its build, so types are not checked, and files that the build \
                 copies or generates are not made.{tsx}"
            ));
        }
        Some(Ok(_)) => setup.report.note(format!(
            "each reload of {name:?} waits for its build. `{} --sources` runs its TypeScript directly, which \
             is quicker.",
            setup.init_command()
        )),
        Some(Err(reason)) if setup.options.sources => {
            let note = format!("{name:?} cannot run from its sources: {reason}.");
            setup.report.note(note);
        }
        Some(Err(_)) | None => {}
    }
    // With one of these, the user has already said how the server is built and watched.
    let is_arranged = command.has("--build") || command.has("--watch");
    for warning in warnings::of(&server, &launch, &scope, is_arranged) {
        setup.report.note(warning);
    }
    if !is_arranged {
        add_build(setup, &name, command, &scope);
    }
    Ok(())
}

fn add_build(setup: &mut Setup, name: &str, command: &mut Proxied, scope: &Scope) {
    let built = scope.built_elsewhere();
    if built.is_empty() {
        let words = command.server.iter();
        let mut paths = words.filter(|word| word.contains('/') && !word.contains("://"));
        let unset = paths.find_map(|it| setup.options.client.unset_variable(it, &setup.root));
        if let Some(variable) = unset {
            setup.report.note(format!(
                "{variable} is not set here, so it is not known whether {name:?} runs a build's output and \
                 needs \"--build\"."
            ));
        }
    } else if let Some(line) = build::command(&scope.project_root, &built) {
        command.add("--build", &line);
    } else {
        setup.report.note(format!(
            "{name:?} runs a build's output, and no build command was found. Put \"--build\" and that command \
             before the \"--\" in its args, or an edit to a source reloads nothing."
        ));
    }
}
