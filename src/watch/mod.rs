//! The stamp watcher's I/O: from saves on disk to a stamp that says when a reload is due.
//!
//! A process has inputs, and is stale when one differs from what it saw. `tree` is the picture of the
//! disk, and `disk` says when to look again; `events` only says where, so a lost event delays a
//! change and never loses it. `usage` reads what a server reports, `inputs` keeps how the picture
//! differs from what each process saw, `reason` is the table of what that means, and `roster` says
//! whose differences count. `watcher` joins them up for the main loop.

mod bytecode;
mod client_setup;
mod coverage;
mod disk;
mod events;
mod input;
mod inputs;
mod jobs;
mod print;
mod reason;
mod roster;
mod spares;
mod survey;
mod tree;
mod usage;
mod watch_event;
mod watcher;
mod why;
mod worktrees;

pub(crate) use coverage::Coverage;
pub(crate) use jobs::JobFiles;
pub(crate) use watch_event::{
    ChangedFile, ChildEvent, Generation, NotReloaded, Unbuilt, UnreloadedFile, WatchEvent,
    WrittenBy,
};
pub(crate) use watcher::Watcher;
pub(crate) use why::Why;

#[cfg(test)]
mod tests;
