//! Reads `.claude/launch.json`, in which Claude Code's desktop app keeps a project's dev servers.

use std::path::Path;

use super::node::{self, Setting};
use super::spec::{Entries, ProcessSpec, Ready};

pub(super) fn parse(path: &Path, text: &str) -> Result<Entries, String> {
    let Some(value) = node::parse(path, text)? else {
        return Ok(Entries::new());
    };
    let project = path.ancestors().nth(2).unwrap_or(path);
    let root = Setting::root(path, text, &value);
    let mut entries = Entries::new();
    for entry in root.or_default("configurations", |it| it.list("a list"))? {
        let Some(name) = entry.read("name", Setting::text)? else {
            return Err(entry.mistake("\"name\" is missing"));
        };
        let process = process(&entry, project).transpose();
        entries.extend(process.map(|process| (name, process)));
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
    let mut args = entry.or_default("runtimeArgs", Setting::words)?;
    args.extend(program);
    args.extend(entry.or_default("args", Setting::words)?);
    let may_move = entry.read("autoPort", Setting::boolean)? == Some(true);
    let port = entry.read("port", Setting::port)?.filter(|_| !may_move);
    let mut cwd = project.to_owned();
    cwd.extend(entry.read("cwd", Setting::text)?.map(expand));
    Ok(Some(ProcessSpec {
        command: expand(command),
        args: args.into_iter().map(expand).collect(),
        cwd,
        env: entry.or_default("env", Setting::variables)?,
        ready: port.map(|_| Ready {
            port,
            ..Ready::default()
        }),
        ..ProcessSpec::default()
    }))
}
