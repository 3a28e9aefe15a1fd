//! What each system's file events are reduced to.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::task::{Context, Poll};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::watch) enum Hint {
    /// It may have changed, and if it was written or touched, another event says so.
    Maybe,
    /// A new time with the same bytes is a `touch`: its attributes were set, or no event can tell.
    Redated,
    /// It was written, created, renamed or removed.
    Written,
}

/// What a watch of a folder is for.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::watch) enum Extent {
    /// The folders below it are going to be watched too.
    Tree,
    Folder,
    /// Where watches are scarce, or keep a folder from being renamed, it is left to the scans.
    IfCheap,
}

#[derive(Default)]
pub(in crate::watch) struct Hints {
    pub(in crate::watch) paths: BTreeMap<PathBuf, Hint>,
    /// Some events were dropped, so anything may have changed.
    pub(in crate::watch) overflowed: bool,
}

impl Hints {
    pub(super) fn add(&mut self, path: PathBuf, hint: Hint) {
        let known = self.paths.entry(path).or_insert(hint);
        *known = hint.max(*known);
    }
}

pub(super) trait EventSource {
    /// Whether a write's event can be read as soon as the write has returned.
    fn is_synchronous(&self) -> bool;
    /// Whether the saves that the waiting events tell of seem to be over.
    fn has_settled(&self) -> bool;
    /// An error is the reason, for people, why some changes will send no event.
    fn watch(&mut self, folder: &Path, extent: Extent) -> Result<(), String>;
    fn unwatch(&mut self, folder: &Path);
    fn drain(&mut self) -> Hints;
    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<()>;
}
