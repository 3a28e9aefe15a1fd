//! Reads shells, their scripts, and the programs that set up another command's environment.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use super::{Entry, Reader, Runner};
use crate::command_line::shell::{CMD_SWITCHES, Command, LINE_FLAGS, assignment, split};
use crate::command_line::{Args, batch, launchers};
use crate::text_file;
use crate::watch::project;
use crate::words::Words;

/// A shell script longer than this is a program in its own right, not a wrapper around one.
const MAX_WRAPPER_BYTES: u64 = 2048;

/// The ways in which a script names the folder that it is in.
const OWN_FOLDER: [&str; 4] = [
    r#"$(dirname "$0")"#,
    "$(dirname $0)",
    r#"$(dirname "${BASH_SOURCE[0]}")"#,
    "${0%/*}",
];

pub(super) fn shell(reader: &mut Reader, mut args: Args<'_>) {
    if args.has(LINE_FLAGS) {
        return shell_line(reader, args.peek());
    }
    if let Some(script) = args.take() {
        shell_script(reader, reader.path(script));
    }
}

pub(super) fn shell_script(reader: &mut Reader, script: PathBuf) {
    let text = text_file::start(&script, MAX_WRAPPER_BYTES);
    let is_short = (text.len() as u64) < MAX_WRAPPER_BYTES;
    let real = project::real(&script);
    let folder = real.parent().unwrap_or(Path::new("/")).to_string_lossy();
    let text = if batch::is_batch_file(&script) {
        batch::to_shell(&text, &folder)
    } else {
        let in_place = |text: String, idiom| text.replace(idiom, &folder);
        OWN_FOLDER.into_iter().fold(text, in_place)
    };
    let last_line = text.lines().rev().find(|line| !line.trim().is_empty());
    let hands_over = last_line
        .and_then(|line| shlex::Shlex::new(line).next())
        .is_some_and(|first| first == "exec" || launchers::find(first).is_some());
    if hands_over && is_short {
        shell_line(reader, &text);
    }
    if reader
        .launch
        .entry
        .as_ref()
        .is_some_and(|entry| entry.path().exists())
    {
        reader.launch.files.push(script);
    } else {
        reader.launch.entry = None;
        reader.launch.has_other_steps = true;
        reader.launch.runner = Runner::Unknown;
        reader.script(script);
    }
}

/// Reads each command in `line`. The server is the last one that runs local code.
pub(super) fn shell_line(reader: &mut Reader, line: &str) {
    let mut server = None;
    let commands = split(line);
    let steps = commands.iter().filter(|it| !only_sets_up_the_shell(it));
    reader.launch.has_other_steps |= steps.count() > 1 || line.contains("$(") || line.contains('`');
    for command in commands {
        for output in &command.outputs {
            reader
                .launch
                .outputs
                .push(reader.path(expand(reader, output)));
        }
        let words: Vec<_> = command
            .words
            .iter()
            .map(|word| expand(reader, word))
            .collect();
        let runner = reader.launch.runner;
        reader.command(&words);
        if reader.launch.entry.is_some() {
            reader.add_arguments(&words);
        } else if server.is_some() {
            reader.launch.runner = runner;
        }
        server = match (reader.launch.entry.take(), server) {
            // As in `node server.js | some-filter`.
            (Some(Entry::Binary(_)), Some(Entry::Script(script))) if !reader.launch.builds => {
                Some(Entry::Script(script))
            }
            (entry, earlier) => entry.or(earlier),
        };
    }
    reader.launch.entry = server;
}

fn only_sets_up_the_shell(command: &Command) -> bool {
    let mut words = command.words.iter();
    let program = words.find(|word| assignment(word.as_ref()).is_none());
    program.is_none_or(|word| Words("cd export set unset").has(word))
}

/// Expands a leading `~` or variable, which is how scripts spell a folder.
fn expand(reader: &Reader, word: &str) -> OsString {
    let (head, tail) = word.split_at(word.find('/').unwrap_or(word.len()));
    let value = match head
        .strip_prefix('$')
        .map(|name| name.trim_matches(['{', '}']))
    {
        Some("PWD") => Some(reader.cwd.clone().into()),
        Some(name) if !name.is_empty() => reader.variable(name),
        None if head == "~" => reader.variable("HOME"),
        _ => None,
    };
    let mut expanded = value.unwrap_or_else(|| head.into());
    expanded.push(tail);
    expanded
}

pub(super) fn cmd(reader: &mut Reader, mut args: Args<'_>) {
    while args.take_if(CMD_SWITCHES) {}
    match args.rest {
        [_] => shell_line(reader, &args.peek().replace('\\', "/")),
        words => reader.command(words),
    }
}

pub(super) fn cd(reader: &mut Reader, mut args: Args<'_>) {
    reader.change_folder(
        args.take()
            .filter(|folder| reader.cwd.join(folder).is_dir()),
    );
}

pub(super) fn env(reader: &mut Reader, args: Args<'_>) {
    reader.change_folder(args.value("-C --chdir"));
    let split = args
        .value("-S --split-string")
        .and_then(OsStr::to_str)
        .and_then(shlex::split);
    let words = split.into_iter().flatten().map(OsString::from);
    reader.command(&words.chain(args.rest.iter().cloned()).collect::<Vec<_>>());
}

pub(super) fn dotenv(reader: &mut Reader, mut args: Args<'_>) {
    args.take_if("run");
    reader.add_env_files(&args, "-e -f --file --env-file");
    reader.command(args.rest);
}
