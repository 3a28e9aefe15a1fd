//! Puts the proxy in front of an entry's command, and takes it away.

use anyhow::{Context, Result};

use super::document::{array, quote};
use super::servers::Entry;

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

    /// The index in `args` of the `--`.
    pub(super) fn separator(&self) -> usize {
        self.own.len() - 1
    }
}

/// `flags` are the proxy's.
pub(super) fn wrap(entry: &mut Entry, program: &str, flags: &[String]) -> Result<()> {
    let command = entry.get("command")?.context("it has no command")?;
    let mut args = Vec::from_iter(flags.iter().map(|flag| quote(flag)));
    args.extend([quote("--"), entry.config.source(&command).to_owned()]);
    entry.insert_args(0, &args)?;
    entry.replace("command", "command", &quote(program))
}

/// Leaves what follows the `--`.
pub(super) fn unwrap(entry: &mut Entry, proxied: &Proxied) -> Result<()> {
    let args = entry.get("args")?.context("it has no arguments")?;
    let sources = args.elements().iter().map(|arg| entry.config.source(arg));
    let sources = Vec::from_iter(sources.map(str::to_owned));
    let command = proxied.separator() + 1;
    // This is how `wrap` writes "args" where there was none; an empty one it fills otherwise.
    if proxied.command.len() == 1 && entry.config.source(&args) == array(&sources) {
        entry.remove("args")?;
    } else {
        (0..=command).try_for_each(|_| entry.remove_arg(0))?;
    }
    entry.replace("command", "command", &sources[command])
}
