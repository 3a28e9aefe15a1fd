//! Splits shell text into its commands. Nothing is expanded.

use std::ffi::OsStr;

use deno_task_shell::parser::{
    self, CommandInner, IoFile, PipelineInner, RedirectOp, Sequence, SequentialList, WordPart,
};

use crate::text::Words;

/// The parser recurses, and backtracks over substitutions, so it is given no more than this.
const MAX_BYTES: usize = 8192;
const MAX_PARENTHESES: usize = 16;

/// The words of `if` and of loops, which the parser refuses.
const KEYWORDS: Words = Words("if then elif else fi while until do done");

#[derive(Debug, Default, PartialEq)]
pub(crate) struct ShellCommand {
    /// Leading assignments included. A variable stays as `$NAME`.
    pub(crate) words: Vec<String>,
    /// The files that its input and its output are redirected to.
    pub(crate) input: Option<String>,
    pub(crate) output: Option<String>,
    pub(crate) in_background: bool,
    /// The commands that run first, in a shell of their own: those of `(...)` and `$(...)`.
    pub(crate) subshell: Vec<ShellCommand>,
}

/// The commands in `text`. One that the parser refuses comes out as a bare `sh`.
pub(crate) fn split(text: &str) -> Vec<ShellCommand> {
    // The parser takes one redirection for each command, and this one names no file.
    let mut text = text.replace("\\\n", " ").replace("2>&1", "");
    if cfg!(windows) {
        // In cmd.exe a backslash is part of a path, and escapes nothing.
        let pieces = text.split("\\\"").map(|it| it.replace('\\', "/"));
        text = Vec::from_iter(pieces).join("\\\"");
    }
    parse(&text).unwrap_or_else(|| {
        let lines = text.lines().filter(|it| !it.trim_start().starts_with('#'));
        let pieces = lines.flat_map(|line| line.split(';'));
        pieces.flat_map(parse_piece).collect()
    })
}

/// The name and value in a word such as `PORT=3000`.
pub(crate) fn assignment(word: &OsStr) -> Option<(&str, &str)> {
    let is_name = |name: &str| name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    word.to_str()?
        .split_once('=')
        .filter(|(name, _)| is_name(name))
}

fn parse_piece(piece: &str) -> Vec<ShellCommand> {
    let piece = piece.trim();
    let (first, rest) = piece.split_once(' ').unwrap_or((piece, ""));
    match if KEYWORDS.has(first) { rest } else { piece } {
        "" => Vec::new(),
        piece => parse(piece).unwrap_or_else(|| split("sh")),
    }
}

fn parse(text: &str) -> Option<Vec<ShellCommand>> {
    let is_small = text.len() <= MAX_BYTES && text.matches('(').count() <= MAX_PARENTHESES;
    let list = is_small.then(|| parser::parse(text))?.ok()?;
    Some(of_list(&list))
}

fn of_list(list: &SequentialList) -> Vec<ShellCommand> {
    let mut commands = Vec::new();
    for item in &list.items {
        let mut subshell = of_sequence(&item.sequence);
        if item.is_async {
            commands.push(ShellCommand {
                subshell,
                in_background: true,
                ..ShellCommand::default()
            });
        } else {
            commands.append(&mut subshell);
        }
    }
    commands
}

fn of_sequence(sequence: &Sequence) -> Vec<ShellCommand> {
    let mut commands = Vec::new();
    match sequence {
        Sequence::ShellVar(variable) => {
            let mut command = ShellCommand::default();
            command.assign(variable);
            commands.push(command);
        }
        Sequence::BooleanList(list) => {
            commands.extend(
                [&list.current, &list.next]
                    .into_iter()
                    .flat_map(of_sequence),
            );
        }
        Sequence::Pipeline(pipeline) => {
            let mut rest = &pipeline.inner;
            while let PipelineInner::PipeSequence(pipe) = rest {
                commands.push(ShellCommand::of(&pipe.current));
                rest = &pipe.next;
            }
            if let PipelineInner::Command(last) = rest {
                commands.push(ShellCommand::of(last));
            }
        }
    }
    commands
}

impl ShellCommand {
    fn of(parsed: &parser::Command) -> Self {
        let mut command = Self::default();
        match &parsed.inner {
            CommandInner::Subshell(list) => command.subshell = of_list(list),
            CommandInner::Simple(simple) => {
                simple.env_vars.iter().for_each(|it| command.assign(it));
                for word in &simple.args {
                    let text = command.text(word.parts());
                    command.words.push(text);
                }
            }
        }
        if let Some(redirect) = &parsed.redirect
            && let IoFile::Word(file) = &redirect.io_file
        {
            let file = Some(command.text(file.parts()));
            match redirect.op {
                RedirectOp::Input(_) => command.input = file,
                RedirectOp::Output(_) => command.output = file,
            }
        }
        command
    }

    fn assign(&mut self, variable: &parser::EnvVar) {
        let value = self.text(variable.value.parts());
        self.words.push(format!("{}={value}", variable.name));
    }

    /// A word as it was written, less its quotes. The commands in it go to `subshell`.
    fn text(&mut self, parts: &[WordPart]) -> String {
        let texts = parts.iter().map(|part| match part {
            WordPart::Text(text) => text.clone(),
            WordPart::Variable(name) => format!("${name}"),
            WordPart::Tilde => "~".to_owned(),
            WordPart::Quoted(parts) => self.text(parts),
            WordPart::Brace(_) => "*".to_owned(),
            WordPart::Command(list) => {
                self.subshell.extend(of_list(list));
                "$()".to_owned()
            }
        });
        texts.collect()
    }
}
