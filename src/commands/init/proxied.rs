//! An entry's command as plain words, in two parts: the proxy's and the server's.

use std::path::Path;

use super::program::OwnProgram;
use crate::launch::{self, OwnWatcher};

pub(super) struct Proxied {
    /// The program and its flags. Empty if the command does not run `mcp-reload`.
    pub(super) proxy: Vec<String>,
    /// Empty for the dev-process server, and for a bare `--url`.
    pub(super) server: Vec<String>,
}

impl Proxied {
    pub(super) fn of(command: &[String], program: &OwnProgram) -> Self {
        let mut parts = command.splitn(2, |word| word == "--");
        let (proxy, server) = match program.is_run_by(command) {
            true => (parts.next(), parts.next()),
            false => (None, Some(command)),
        };
        let [proxy, server] = [proxy, server].map(|it| it.unwrap_or_default().to_vec());
        Self { proxy, server }
    }

    pub(super) fn words(&self) -> Vec<String> {
        let separator = (!self.server.is_empty()).then(|| "--".to_owned());
        [&self.proxy, separator.as_slice(), &self.server].concat()
    }

    pub(super) fn has(&self, flag: &str) -> bool {
        let mut names = self.proxy.iter().map(|word| word.split('=').next());
        names.any(|name| name == Some(flag))
    }

    pub(super) fn add(&mut self, flag: &str, value: &str) {
        match value.starts_with('-') {
            true => self.proxy.push(format!("{flag}={value}")),
            false => self.proxy.extend([flag, value].map(str::to_owned)),
        }
    }

    /// Takes out each use of `flag`, and returns its values.
    pub(super) fn take(&mut self, flag: &str) -> Vec<String> {
        let (mut words, mut values) = (std::mem::take(&mut self.proxy).into_iter(), Vec::new());
        while let Some(word) = words.next() {
            match word.split_once('=') {
                Some((name, value)) if name == flag => values.push(value.to_owned()),
                _ if word == flag => values.extend(words.next()),
                _ => self.proxy.push(word),
            }
        }
        values
    }
}

/// Takes out the words that turn on a watcher of the command's own, and returns them with their indexes.
pub(super) fn drop_watch_flags(command: &mut Vec<String>) -> Vec<(usize, String)> {
    let indexes = OwnWatcher::flags_in(&launch::read(command, Path::new(".")));
    let indexes = indexes.into_iter().enumerate();
    let take = |(gone, index)| (index, command.remove(index - gone));
    indexes.map(take).collect()
}
