//! Follows a command through its launchers, shells and scripts, and lists the steps.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use super::next::{self, Next};
use super::{Kind, Launch, Script, Step, batch, launchers, shell};
use crate::files::paths::{self, real};
use crate::files::text_file;

/// Scripts can call each other in a circle, so only this many steps are followed.
const MOST_STEPS: usize = 200;
/// A shell script longer than this is a program in its own right, not a wrapper around one.
const MAX_WRAPPER_BYTES: u64 = 4096;

/// The ways in which a script names the folder that it is in.
const OWN_FOLDER: [&str; 4] = [
    r#"$(dirname "$0")"#,
    "$(dirname $0)",
    r#"$(dirname "${BASH_SOURCE[0]}")"#,
    "${0%/*}",
];

pub(crate) fn read(command: &[impl AsRef<OsStr>], cwd: &Path) -> Launch {
    let words = Vec::from_iter(command.iter().map(|word| word.as_ref().to_owned()));
    let mut launch = Launch::default();
    let mut first = blank_step(cwd);
    first.position = Some(0);
    launch.add(None, &words, first);
    launch
        .files_read
        .retain(|file| !next::has_variable(file) || file.exists());
    launch
}

/// Reads a line that the system's shell runs.
pub(crate) fn read_line(line: &str, cwd: &Path) -> Launch {
    let mut launch = Launch::default();
    launch.add_commands(&shell::split(line), blank_step(cwd));
    launch
}

fn blank_step(cwd: &Path) -> Step {
    Step {
        cwd: real(cwd),
        ..Step::default()
    }
}

impl Launch {
    /// Adds the command in `words` and all that it launches. `step` comes with what the command
    /// inherits, and is returned with the folder and variables that a shell's `cd` or `export` keeps.
    fn add(&mut self, kind: Option<Kind>, mut words: &[OsString], mut step: Step) -> Step {
        while let Some((name, value)) = words.first().and_then(|it| shell::assignment(it)) {
            step.env.insert(name.to_owned(), value.into());
            step.position = step.position.map(|position| position + 1);
            words = &words[1..];
        }
        let first = words
            .split_first()
            .filter(|_| self.steps.len() < MOST_STEPS);
        let Some((program, args)) = first else {
            return step;
        };
        step.program.clone_from(program);
        step.kind = kind.or_else(|| launchers::kind(program));
        (step.args, step.own_args) = (args.to_vec(), args.len());
        let parsed = launchers::args(&step.name(), args);
        let next = next::after(&mut step, parsed, self);
        match &next {
            Next::Words(_, rest) => step.own_args -= rest.len(),
            Next::Script(script, extra) => {
                step.own_args -= extra.len();
                step.script = Some(Script::Package(script.name.clone()));
            }
            Next::File(path) => step.script = Some(Script::File(path.clone())),
            Next::Nothing | Next::Line(_) | Next::Lines(_) => {}
        }
        let mut inner = Step {
            parent: Some(self.steps.len()),
            ..step.surroundings()
        };
        let position = step.position.map(|it| it + 1 + step.own_args);
        self.steps.push(step);
        match next {
            Next::Nothing => {}
            Next::Words(kind, rest) => inner = self.add(kind, rest, Step { position, ..inner }),
            Next::Line(line) => self.add_line(&line, &inner),
            Next::Lines(lines) => {
                self.extra_programs += lines.len().saturating_sub(1);
                lines.iter().for_each(|line| self.add_line(line, &inner));
            }
            Next::Script(script, extra) => {
                script
                    .before
                    .iter()
                    .for_each(|it| self.add_line(it, &inner));
                self.add_line(&next::with_words(&script.line, extra), &inner);
            }
            Next::File(path) => {
                let known = self.files_read.len();
                self.add_line(&wrapper_text(&path), &inner);
                for file in &mut self.files_read[known..] {
                    *file = beside_wrapper(file, &path).unwrap_or_else(|| file.clone());
                }
                self.files_read.push(path);
            }
        }
        inner
    }

    fn add_line(&mut self, line: &str, shell: &Step) {
        self.add_commands(&shell::split(line), shell.surroundings());
    }

    fn add_commands(&mut self, commands: &[shell::ShellCommand], mut shell: Step) {
        for (index, command) in commands.iter().enumerate() {
            let mut step = shell.surroundings();
            step.is_background |= command.in_background;
            self.extra_programs += usize::from(command.in_background && index + 1 < commands.len());
            self.add_commands(&command.subshell, step.surroundings());
            let path = |word: &String| shell.path(expand(&shell, word));
            let input = command.input.as_ref().map(path);
            self.files_read.extend(input.filter(|it| it.is_file()));
            step.outputs.extend(command.output.as_ref().map(path));
            let words = Vec::from_iter(command.words.iter().map(|word| expand(&shell, word)));
            let after = self.add(None, &words, step);
            let program = words.iter().find(|it| shell::assignment(it).is_none());
            if program.is_none_or(|it| it == "cd" || it == "export") {
                (shell.cwd, shell.env) = (after.cwd, after.env);
            }
        }
    }
}

impl Step {
    /// A blank step with what a command inherits from this one.
    fn surroundings(&self) -> Self {
        Self {
            cwd: self.cwd.clone(),
            env: self.env.clone(),
            is_background: self.is_background,
            parent: self.parent,
            ..Self::default()
        }
    }
}

/// The commands of a wrapper script, with its own folder filled in. Empty for a long script.
fn wrapper_text(script: &Path) -> String {
    let text = text_file::start(script, MAX_WRAPPER_BYTES);
    let real = real(script);
    let folder = real.parent().unwrap_or(&real).to_string_lossy();
    if text.len() as u64 >= MAX_WRAPPER_BYTES {
        String::new()
    } else if batch::is_batch_file(script) {
        batch::to_shell(&text, &folder)
    } else {
        let in_place = |text: String, idiom| text.replace(idiom, &folder);
        OWN_FOLDER.into_iter().fold(text, in_place)
    }
}

/// Where a file is that a wrapper reads as in `source "$TOP/env.sh"`. No report tells of such a read,
/// and the variable nearly always holds the wrapper's own folder or the one above.
fn beside_wrapper(file: &Path, wrapper: &Path) -> Option<PathBuf> {
    let variable = file
        .ancestors()
        .find(|it| paths::name(it).starts_with('$'))?;
    let rest = file
        .strip_prefix(variable)
        .ok()
        .filter(|it| it.file_name().is_some())?;
    let wrapper = real(wrapper);
    let mut places = wrapper
        .ancestors()
        .skip(1)
        .take(2)
        .map(|it| real(&it.join(rest)));
    places.clone().find(|it| it.is_file()).or(places.next())
}

/// Expands a leading `~` or variable, which is how scripts spell a folder.
fn expand(shell: &Step, word: &str) -> OsString {
    let (head, tail) = word.split_at(word.find('/').unwrap_or(word.len()));
    let name = head.strip_prefix('$').map(|it| it.trim_matches(['{', '}']));
    let value = match name {
        Some("PWD") => Some(shell.cwd.clone().into()),
        Some(name) if !name.is_empty() => shell.variable(name),
        None if head == "~" => shell.variable("HOME"),
        _ => None,
    };
    let mut expanded = value.unwrap_or_else(|| head.into());
    expanded.push(tail);
    expanded
}
