//! Where a server's code is: from its command to a [`Scope`], and which files there count.
//!
//! `steps` finds what the steps of a command run, `infer` the project around that, and `rules`
//! the role of each file in it. Only manifests are read here; `watch` looks at the tree.

mod adjust;
mod dependencies;
mod folders;
mod infer;
pub(crate) mod kinds;
mod newest;
mod options;
mod python;
mod rules;
mod scope;
#[cfg(test)]
pub(crate) mod scratch;
mod steps;
mod target;
mod worktrees;

pub(crate) use folders::is_shared;
pub(crate) use newest::{newest_change, newest_file};
pub(crate) use options::WatchOptions;
pub(crate) use rules::{Role, Rules};
pub(crate) use scope::{Build, Built, Root, RootKind, Scope};
pub(crate) use worktrees::{Relocation, Worktree};

#[cfg(test)]
mod tests;
