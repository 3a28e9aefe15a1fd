//! Decides what each entry needs, and makes the change so that `--undo` can give every byte back.

use std::ffi::OsString;
use std::path::Path;

use anyhow::{Context, Result};

use super::command_entry::{self, Proxied};
use super::document::{Document, quote};
use super::file::ConfigFile;
use super::servers::{Entry, Launch, Server};
use super::undo_record::{Subject, UndoRecord};
use super::{Run, build, url_entry};
use crate::launch::{self, OwnWatcher};
use crate::process::program_exists;
use crate::project::{Scope, WatchOptions};

/// With one of these, the user has already said how the server is built and watched.
const CHOICES: [&str; 3] = ["--build", "--watch", "--child"];

/// Why `server` is left as it is. One that the user has named needs no local code.
pub(super) fn obstacle(
    run: &Run,
    config: &mut ConfigFile,
    server: &Server,
    is_named: bool,
) -> Result<Option<String>> {
    Ok(match &server.launch {
        Launch::Stdio(words) if is_a_whole_line(&words[0]) => {
            Some(r#"its "command" holds arguments too; move them to "args""#.to_owned())
        }
        Launch::Stdio(words) if is_named || run.program.is_run_by(words) => None,
        Launch::Stdio(words) => {
            let has_code = scope(run, server, words).is_ok_and(|scope| scope.has_local_code());
            (!has_code).then(|| "its command names no local code".to_owned())
        }
        Launch::Url(url) if let Some(variable) = run.client.unset_variable(url, &run.root) => Some(
            format!("its URL cannot be checked, as {variable} is not set here"),
        ),
        Launch::Url(url) => {
            let table = run.entry(&mut config.document, &server.name).table()?;
            let how = || {
                format!(
                    "it is reached by URL, so it is wrapped only by name: `{} NAME`",
                    run.client.init_command()
                )
            };
            url_entry::obstacle(&table, &run.expand(url)).or((!is_named).then(how))
        }
        Launch::Other => {
            Some(r#"it has no URL, and no "command" with the type "stdio""#.to_owned())
        }
    })
}

/// Cursor splits such a command into words, and the proxy does not.
fn is_a_whole_line(command: &str) -> bool {
    let first = command.split_once(' ').map(|(first, _)| first);
    first.is_some_and(|first| program_exists(first.as_ref())) && !program_exists(command.as_ref())
}

pub(super) fn put_in(run: &mut Run, config: &mut ConfigFile, server: &Server) -> Result<()> {
    let subject = Subject(&config.path, Some(&server.name));
    let mut original = config.document.clone();
    restore(run, &mut original, &server.name, subject.load())?;

    let before = config.document.text.clone();
    let mut entry = run.entry(&mut config.document, &server.name);
    match &server.launch {
        Launch::Stdio(words) if run.program.is_run_by(words) => {
            complete(run, &mut entry, server, words)?;
        }
        Launch::Stdio(words) => {
            let flags = adapt(run, &mut entry, server, words, 0, true)?;
            command_entry::wrap(&mut entry, run.program.command(), &flags)?;
        }
        Launch::Url(_) | Launch::Other => {
            url_entry::wrap(&mut entry, run.program.command())?;
            run.report.note(format!(
                "you still start and restart {:?} yourself. To have the proxy do it, add \"--\" and the server's \
                 command to its args.",
                server.name
            ));
        }
    }
    if config.document.text != before {
        let record = record(run, &mut original, &mut config.document, &server.name)?;
        run.records.set(subject, record);
    }
    Ok(())
}

pub(super) fn take_out(run: &mut Run, config: &mut ConfigFile, server: &Server) -> Result<()> {
    let subject = Subject(&config.path, Some(&server.name));
    restore(run, &mut config.document, &server.name, subject.load())?;
    match run.entry(&mut config.document, &server.name).launch()? {
        Launch::Stdio(words) if run.program.is_run_by(&words) => {
            if Proxied::of(&words).has("--url") {
                let why =
                    "the proxy starts this HTTP server, which the client cannot do without it";
                run.report.skipped(&server.name, why);
            }
        }
        _ => run.records.set(subject, None),
    }
    Ok(())
}

/// Gives an entry that already runs the proxy what it lacks.
fn complete(run: &mut Run, entry: &mut Entry, server: &Server, words: &[String]) -> Result<()> {
    if run.program.supersedes(&words[0]) {
        entry.replace("command", "command", &quote(run.program.command()))?;
    }
    let proxied = Proxied::of(words);
    if proxied.command.is_empty() || proxied.has("--child") {
        return Ok(());
    }
    let may_build = !CHOICES.iter().any(|flag| proxied.has(flag));
    let start = words.len() - proxied.command.len();
    let flags = adapt(run, entry, server, proxied.command, start, may_build)?;
    if !flags.is_empty() {
        let flags = Vec::from_iter(flags.iter().map(|flag| quote(flag)));
        entry.insert_args(proxied.separator(), &flags)?;
    }
    Ok(())
}

/// Drops the watch flags of `command`, which is the entry's words from `start` on, and returns the
/// flags that the proxy needs for it.
fn adapt(
    run: &mut Run,
    entry: &mut Entry,
    server: &Server,
    command: &[String],
    start: usize,
    may_build: bool,
) -> Result<Vec<String>> {
    let name = &server.name;
    let mut command = command.to_vec();
    for (index, _) in watch_flags(&command).into_iter().rev() {
        command.remove(index);
        entry.remove_arg(start + index - 1)?;
    }
    let scope = scope(run, server, &command)?;
    let mut paths = command
        .iter()
        .filter(|word| word.contains('/') && !word.contains("://"));
    let unset = paths.find_map(|word| run.client.unset_variable(word, &run.root));
    if let Some(watcher) = OwnWatcher::of(&launch::read(&expanded(run, &command), &scope.cwd)) {
        run.report.note(format!(
            "{name:?} restarts itself, by `{}` in its command or in a script that it runs. Take that out: \
             mcp-reload does the watching, and keeps the old server when an edit is broken.",
            watcher.word
        ));
    }
    if entry
        .get("dev")?
        .is_some_and(|dev| dev.get("watch").is_some())
    {
        run.report.note(format!(
            "VS Code restarts {name:?} by its \"dev\": {{\"watch\"}} setting. Take that out: mcp-reload does the watching."
        ));
    }

    let built = scope.built_elsewhere();
    if let Some(variable) = unset.filter(|_| built.is_empty() && may_build) {
        run.report.note(format!(
            "{variable} is not set here, so it is not known whether {name:?} runs a build's output and needs \"--build\"."
        ));
    }
    if built.is_empty() || !may_build {
        return Ok(Vec::new());
    }
    let build = build::command(&scope.project_root, &built);
    if build.is_none() {
        run.report.note(format!(
            "{name:?} runs a build's output, and no build command was found. Put \"--build\" and that command \
             before the \"--\" in its args, or an edit to a source reloads nothing."
        ));
    }
    Ok(build.map_or_else(Vec::new, |line| vec!["--build".to_owned(), line]))
}

/// What the proxy would watch for `command`.
fn scope(run: &Run, server: &Server, command: &[String]) -> Result<Scope> {
    let cwd = run
        .root
        .join(run.expand(server.cwd.as_deref().unwrap_or(".")));
    Ok(Scope::infer(
        &expanded(run, command),
        &cwd,
        &WatchOptions::default(),
    )?)
}

fn expanded(run: &Run, command: &[String]) -> Vec<OsString> {
    command.iter().map(|word| run.expand(word).into()).collect()
}

/// Takes the proxy out of an entry: by its record if that still fits, and else by what it says.
fn restore(run: &Run, config: &mut Document, name: &str, record: Option<UndoRecord>) -> Result<()> {
    let mut entry = run.entry(config, name);
    let words = match entry.launch()? {
        Launch::Stdio(words) if run.program.is_run_by(&words) => words,
        _ => return Ok(()),
    };
    let (record, (_, anchor)) = (record.unwrap_or_default(), entry.locate()?);
    if let Some(text) = record.restore(&entry.config.text, anchor) {
        entry.config.text = text;
        return Ok(());
    }
    let proxied = Proxied::of(&words);
    match (proxied.has("--url"), proxied.command.is_empty()) {
        (true, true) => url_entry::unwrap(&mut entry, &proxied),
        (false, false) => {
            command_entry::unwrap(&mut entry, &proxied)?;
            put_back(&mut entry, proxied.command, &record.dropped)
        }
        (true, false) | (false, true) => Ok(()),
    }
}

/// Puts the dropped words back, if they are still watch flags where they stood.
fn put_back(entry: &mut Entry, command: &[String], dropped: &[(usize, String)]) -> Result<()> {
    let mut whole = command.to_vec();
    for (index, word) in dropped {
        whole.insert(whole.len().min(*index), word.clone());
    }
    if watch_flags(&whole) == dropped {
        for (index, word) in dropped {
            entry.insert_args(index - 1, &[quote(word)])?;
        }
    }
    Ok(())
}

/// The record that turns `edited` into `original`, unless `--undo` can do that without one.
fn record(
    run: &Run,
    original: &mut Document,
    edited: &mut Document,
    name: &str,
) -> Result<Option<UndoRecord>> {
    let mut undone = edited.clone();
    restore(run, &mut undone, name, None).context("the edit would leave it unreadable")?;
    if undone.text == original.text {
        return Ok(None);
    }
    let (table, anchor) = run.entry(edited, name).locate()?;
    let mut record = UndoRecord::new(&original.text, &edited.text, anchor..table.end());
    if let Launch::Stdio(words) = run.entry(original, name).launch()? {
        record.dropped = watch_flags(&words);
    }
    Ok(Some(record))
}

fn watch_flags(command: &[String]) -> Vec<(usize, String)> {
    let indexes = OwnWatcher::flags_in(&launch::read(command, Path::new("."))).into_iter();
    indexes
        .map(|index| (index, command[index].clone()))
        .collect()
}
