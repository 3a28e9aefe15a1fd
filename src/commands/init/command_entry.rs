//! Puts the proxy in front of an entry's command, and takes it away.

use std::path::Path;

use anyhow::{Context, Result};

use super::document::{array, quote};
use super::servers::Entry;
use crate::launch::{self, OwnWatcher};

/// A command that runs the proxy, in its two parts.
pub(super) struct Proxied<'a> {
    /// The program and its flags.
    own: &'a [String],
    /// What follows the first `--`: nothing, for the dev-process server and for a bare `--url`.
    pub(super) command: &'a [String],
}

impl<'a> Proxied<'a> {
    pub(super) fn of(words: &'a [String]) -> Self {
        let end = words.iter().position(|word| word == "--");
        let (own, rest) = words.split_at(end.unwrap_or(words.len()));
        let command = rest.get(1..).unwrap_or_default();
        Self { own, command }
    }

    pub(super) fn has(&self, flag: &str) -> bool {
        let mut names = self.own.iter().map(|word| word.split('=').next());
        names.any(|name| name == Some(flag))
    }

    pub(super) fn values(&self, flag: &str) -> Vec<&'a str> {
        let values = self.own.iter().enumerate().filter_map(|(index, word)| {
            match word.strip_prefix(flag)? {
                "" => self.own.get(index + 1).map(String::as_str),
                attached => attached.strip_prefix('='),
            }
        });
        values.collect()
    }

    /// The indexes in `args` of `flag` and its values.
    pub(super) fn positions(&self, flag: &str) -> Vec<usize> {
        let is_part = |&index: &usize| {
            self.own[index] == flag || self.own[index + 1].split('=').next() == Some(flag)
        };
        (0..self.separator()).filter(is_part).collect()
    }

    /// The index in `args` of the `--`, or of their end.
    pub(super) fn separator(&self) -> usize {
        self.own.len() - 1
    }
}

pub(super) fn wrap(entry: &mut Entry, program: &str) -> Result<()> {
    let command = entry.get("command")?.context("it has no command")?;
    let args = [quote("--"), entry.config.source(&command).to_owned()];
    entry.insert_args(0, &args)?;
    entry.replace("command", "command", &quote(program))
}

/// Leaves what follows the `--`.
pub(super) fn unwrap(entry: &mut Entry, proxied: &Proxied) -> Result<()> {
    let member = entry.table()?.take("args").context("it has no arguments")?;
    let args = &member.node;
    let written = &entry.config.text[member.key_span.start..args.span.end];
    let sources = args.elements().iter().map(|arg| entry.config.source(arg));
    let sources = Vec::from_iter(sources.map(str::to_owned));
    let command = proxied.separator() + 1;
    // This is how `wrap` writes "args" where there was none; an empty one it fills otherwise.
    if proxied.command.len() == 1 && written == entry.config.member("args", &array(&sources)) {
        entry.remove("args")?;
    } else {
        (0..=command).try_for_each(|_| entry.remove_arg(0))?;
    }
    entry.replace("command", "command", &sources[command])
}

/// The words of `command` that turn on a watcher of its own, with their indexes.
pub(super) fn watch_flags(command: &[String]) -> Vec<(usize, String)> {
    let indexes = OwnWatcher::flags_in(&launch::read(command, Path::new("."))).into_iter();
    indexes
        .map(|index| (index, command[index].clone()))
        .collect()
}
