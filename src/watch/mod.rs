//! The stamp watcher's I/O: from a command to a [`Scope`], and from file events to a stamp.
//!
//! `command` and `project` work out where the code is, `kinds` and `rules` which files there
//! count, and `tree` remembers how each one last looked. `events` only says where to look again,
//! so a lost event delays a change until the next rescan and never loses it.

mod command;
mod coverage;
mod events;
mod globs;
mod jobs;
mod kinds;
mod project;
mod rules;
mod scope;
#[cfg(test)]
mod scratch;
mod snapshot;
mod tree;
mod watcher;

pub(crate) use coverage::Coverage;
pub(crate) use jobs::JobFiles;
pub(crate) use scope::{Scope, WatchOptions};
pub(crate) use watcher::{WatchEvent, Watcher};
