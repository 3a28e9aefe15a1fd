//! Reads `.claude/launch.json`, in which Claude Code's desktop app keeps a project's dev servers.

use std::path::Path;

use super::node::{self, Setting};
use super::project::Entries;
use super::{ProcessSpec, Readiness, Ready, cannot_read};
use crate::files::text_file;

pub(super) fn read(path: &Path) -> Result<Entries, String> {
    let text = text_file::read(path).map_err(|error| cannot_read(path, &error))?;
    let Some(value) = node::parse(path, &text)? else {
        return Ok(Entries::new());
    };
    let project = path.ancestors().nth(2).unwrap_or(path);
    let root = Setting::root(path, &text, &value);
    let mut entries = Entries::new();
    for entry in root
        .read("configurations", Setting::elements)?
        .unwrap_or_default()
    {
        let Some(name) = entry.read("name", Setting::text)? else {
            return Err(entry.mistake("\"name\" is missing"));
        };
        entries.extend(
            process(&entry, project)
                .transpose()
                .map(|process| (name, process)),
        );
    }
    Ok(entries)
}

/// `None` for an entry that only points at a server which something else runs.
fn process(entry: &Setting<'_>, project: &Path) -> Result<Option<ProcessSpec>, String> {
    let expand = |text: String| text.replace("${workspaceFolder}", &project.to_string_lossy());
    let program = entry.read("program", Setting::text)?;
    let command = match entry.read("runtimeExecutable", Setting::text)? {
        Some(command) => command,
        None if program.is_some() => "node".to_owned(),
        None => return Ok(None),
    };
    let mut args = entry
        .read("runtimeArgs", Setting::words)?
        .unwrap_or_default();
    args.extend(program);
    args.extend(entry.read("args", Setting::words)?.unwrap_or_default());
    let may_move = entry.read("autoPort", Setting::boolean)? == Some(true);
    let readiness = match entry.read("port", Setting::port)? {
        Some(port) if !may_move => Readiness::Set(Ready {
            port: Some(port),
            ..Ready::default()
        }),
        _ => Readiness::Unset,
    };
    let mut cwd = project.to_owned();
    cwd.extend(entry.read("cwd", Setting::text)?.map(expand));
    Ok(Some(ProcessSpec {
        command: expand(command),
        args: args.into_iter().map(expand).collect(),
        cwd,
        env: entry.read("env", Setting::variables)?.unwrap_or_default(),
        readiness,
        ..ProcessSpec::default()
    }))
}
