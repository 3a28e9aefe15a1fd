//! Reads shell command lines and the programs that only wrap another command.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use super::args::Args;
use super::{Entry, Reader};
use crate::watch::project;

/// A shell script longer than this is a program in its own right, not a wrapper around one.
const LONGEST_WRAPPER: u64 = 2048;

impl Reader {
    pub(super) fn shell(&mut self, mut args: Args<'_>) {
        if args.has("-c -lc -ec -ic -xc -euc -ilc -lic") {
            return self.shell_line(args.peek());
        }
        if let Some(script) = args.take() {
            self.shell_script(self.path(script));
        }
    }

    pub(super) fn shell_script(&mut self, script: PathBuf) {
        let text = project::read_start(&script, LONGEST_WRAPPER);
        let last_line = text.lines().rev().find(|line| !line.trim().is_empty());
        let hands_over = last_line
            .and_then(|line| line.split_whitespace().next())
            .is_some_and(|first| {
                first == "exec" || super::launchers::find(first.as_ref()).is_some()
            });
        if hands_over && (text.len() as u64) < LONGEST_WRAPPER {
            let real = project::real(&script);
            let folder = real.parent().unwrap_or(Path::new("/")).to_string_lossy();
            let own_folder = [
                r#"$(dirname "$0")"#,
                "$(dirname $0)",
                r#"$(dirname "${BASH_SOURCE[0]}")"#,
                "${0%/*}",
            ];
            self.shell_line(
                &own_folder
                    .iter()
                    .fold(text, |text, idiom| text.replace(idiom, &folder)),
            );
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
            self.script(script);
        }
    }

    /// Reads each command in `line`. The server is the last one that runs local code.
    pub(super) fn shell_line(&mut self, line: &str) {
        let mut server = None;
        for words in split(line) {
            let words: Vec<_> = self.without_redirections(&words);
            self.command(&words);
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

    fn without_redirections(&mut self, words: &[String]) -> Vec<OsString> {
        let mut kept = Vec::new();
        let mut words = words.iter();
        while let Some(word) = words.next() {
            let operator = word.trim_start_matches(['1', '2', '&']);
            if !operator.starts_with(['<', '>']) {
                kept.push(self.expand(word));
                continue;
            }
            let target = match operator.trim_start_matches(['<', '>']) {
                "" => words.next().map_or("", String::as_str),
                attached => attached,
            };
            if operator.starts_with('>') && !target.starts_with('&') {
                self.launch.outputs.push(self.path(self.expand(target)));
            }
        }
        kept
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
        while args.take_if("/c /C /d /D /s /S") {}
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

    pub(super) fn wrapper(&mut self, args: Args<'_>) {
        self.command(args.rest);
    }

    /// As in `timeout 60 COMMAND` and `conda run COMMAND`.
    pub(super) fn wrapper_with_operand(&mut self, mut args: Args<'_>) {
        args.take();
        self.command(args.rest);
    }

    pub(super) fn dotenv(&mut self, mut args: Args<'_>) {
        args.take_if("run");
        self.add_env_files(&args, "-e -f --file --env-file");
        self.command(args.rest);
    }
}

/// The words of each command in `text`. An operator inside quotes gains spaces, which is harmless.
fn split(text: &str) -> Vec<Vec<String>> {
    let text = text
        .replace("\\\n", " ")
        .replace("&&", " && ")
        .replace(';', " ; ");
    let mut commands = Vec::new();
    for words in text.lines().filter_map(shlex::split) {
        let is_operator = |word: &String| matches!(word.as_str(), "&&" | "||" | ";" | "|" | "&");
        commands.extend(words.split(is_operator).map(<[String]>::to_vec));
    }
    commands
}
