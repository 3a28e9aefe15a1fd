//! The stamp watcher's I/O: from a command to a [`Scope`], and from file events to a stamp.
//!
//! `command`, `project` and `workspace` work out where the code is, and `kinds` and `rules` which
//! files there count. `index` remembers how each one last looked, and `scanner` says when to look
//! again; `events` only says where, so a lost event delays a change and never loses it. `children`
//! knows what each server has loaded, and judges each change by the table in `reason`.

mod children;
mod command;
mod coverage;
mod events;
mod globs;
mod index;
mod jobs;
pub(crate) mod kinds;
mod packages;
mod project;
mod python;
mod reason;
mod rules;
mod scanner;
#[allow(dead_code)]
mod scope;
#[cfg(test)]
mod scratch;
mod snapshot;
mod spares;
mod watch_event;
mod watcher;
mod why;
mod workspace;

pub(crate) use coverage::Coverage;
pub(crate) use jobs::JobFiles;
pub(crate) use scope::{Scope, WatchOptions};
pub(crate) use watch_event::{
    ChangedFile, ChildEvent, NotReloaded, SpareEvent, Unbuilt, WatchEvent, Writer,
};
pub(crate) use watcher::Watcher;
pub(crate) use why::Why;
