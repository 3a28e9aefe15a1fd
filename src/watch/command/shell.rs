//! Reads shells, their scripts, and the programs that set up another command's environment.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use super::{Entry, Reader, Runner};
use crate::command_line::shell::{CMD_SWITCHES, LINE_FLAGS, split};
use crate::command_line::{Args, launchers};
use crate::text_file;
use crate::watch::project;

/// A shell script longer than this is a program in its own right, not a wrapper around one.
const LONGEST_WRAPPER: u64 = 2048;

/// The ways in which a script names the folder that it is in.
const OWN_FOLDER: [&str; 4] = [
    r#"$(dirname "$0")"#,
    "$(dirname $0)",
    r#"$(dirname "${BASH_SOURCE[0]}")"#,
    "${0%/*}",
];

impl Reader {
    pub(super) fn shell(&mut self, mut args: Args<'_>) {
        if args.has(LINE_FLAGS) {
            return self.shell_line(args.peek());
        }
        if let Some(script) = args.take() {
            self.shell_script(self.path(script));
        }
    }

    pub(super) fn shell_script(&mut self, script: PathBuf) {
        let text = text_file::start(&script, LONGEST_WRAPPER);
        let last_line = text.lines().rev().find(|line| !line.trim().is_empty());
        let hands_over = last_line
            .and_then(|line| line.split_whitespace().next())
            .is_some_and(|first| first == "exec" || launchers::find(first).is_some());
        if hands_over && (text.len() as u64) < LONGEST_WRAPPER {
            let real = project::real(&script);
            let folder = real.parent().unwrap_or(Path::new("/")).to_string_lossy();
            let in_place = |text: String, idiom| text.replace(idiom, &folder);
            self.shell_line(&OWN_FOLDER.into_iter().fold(text, in_place));
        }
        if self
            .launch
            .entry
            .as_ref()
            .is_some_and(|entry| entry.path().exists())
        {
            self.launch.files.push(script);
        } else {
            self.launch.entry = None;
            self.launch.runner = Runner::Unknown;
            self.script(script);
        }
    }

    /// Reads each command in `line`. The server is the last one that runs local code.
    pub(super) fn shell_line(&mut self, line: &str) {
        let mut server = None;
        for command in split(line) {
            for output in &command.outputs {
                self.launch.outputs.push(self.path(self.expand(output)));
            }
            let words: Vec<_> = command.words.iter().map(|word| self.expand(word)).collect();
            let runner = self.launch.runner;
            self.command(&words);
            if self.launch.entry.is_some() {
                self.add_arguments(&words);
            } else if server.is_some() {
                self.launch.runner = runner;
            }
            server = match (self.launch.entry.take(), server) {
                // As in `node server.js | some-filter`.
                (Some(Entry::Binary(_)), Some(Entry::Script(script))) if !self.launch.builds => {
                    Some(Entry::Script(script))
                }
                (entry, earlier) => entry.or(earlier),
            };
        }
        self.launch.entry = server;
    }

    /// Expands a leading `~` or variable, which is how scripts spell a folder.
    fn expand(&self, word: &str) -> OsString {
        let (head, tail) = word.split_at(word.find('/').unwrap_or(word.len()));
        let value = match head
            .strip_prefix('$')
            .map(|name| name.trim_matches(['{', '}']))
        {
            Some("PWD") => Some(self.cwd.clone().into()),
            Some(name) if !name.is_empty() => self.variable(name),
            None if head == "~" => self.variable("HOME"),
            _ => None,
        };
        let mut expanded = value.unwrap_or_else(|| head.into());
        expanded.push(tail);
        expanded
    }

    pub(super) fn cmd(&mut self, mut args: Args<'_>) {
        while args.take_if(CMD_SWITCHES) {}
        match args.rest {
            [_] => self.shell_line(&args.peek().replace('\\', "/")),
            words => self.command(words),
        }
    }

    pub(super) fn cd(&mut self, mut args: Args<'_>) {
        self.change_folder(args.take().filter(|folder| self.cwd.join(folder).is_dir()));
    }

    pub(super) fn env(&mut self, args: Args<'_>) {
        self.change_folder(args.value("-C --chdir"));
        let split = args
            .value("-S --split-string")
            .and_then(OsStr::to_str)
            .and_then(shlex::split);
        let words = split.into_iter().flatten().map(OsString::from);
        self.command(&words.chain(args.rest.iter().cloned()).collect::<Vec<_>>());
    }

    pub(super) fn dotenv(&mut self, mut args: Args<'_>) {
        args.take_if("run");
        self.add_env_files(&args, "-e -f --file --env-file");
        self.command(args.rest);
    }
}
