//! How the files differ from what one build or server started from.
//!
//! Only differences are kept, so the cost follows the edits and not the size of the project.

use std::collections::{BTreeMap, BTreeSet};
use std::mem;
use std::path::PathBuf;

use crate::watch::index::{Change, Subject};
use crate::watch::rules::FileRole;
use crate::watch::snapshot::Content;

pub(super) type Key = (PathBuf, Subject);

#[derive(Clone, Default)]
pub(super) struct Baseline {
    /// What each thing that now differs was at the start.
    originals: BTreeMap<Key, Content>,
    /// The differences of which it is not yet decided whether they matter.
    undecided: BTreeMap<Key, Option<FileRole>>,
    /// Those that call for a reload.
    stale: BTreeSet<Key>,
    /// Those that have had a note.
    noted: BTreeSet<Key>,
    /// Those whose note no longer holds.
    withdrawn: Vec<PathBuf>,
}

impl Baseline {
    /// Takes in a change that came once the process had read what it needed to start.
    pub(super) fn apply(&mut self, change: &Change) {
        let key = (change.path.clone(), change.subject);
        let original = *self.originals.entry(key.clone()).or_insert(change.before);
        if original.matches(change.after, &change.path) {
            self.clear(&key);
        } else {
            self.undecided.insert(key, change.role);
        }
    }

    /// Takes in a change that the process may or may not have seen, so no undoing can cancel it.
    pub(super) fn apply_in_doubt(&mut self, key: Key, role: Option<FileRole>) {
        self.originals.insert(key.clone(), Content::Unknown);
        self.undecided.insert(key, role);
    }

    /// Says that the process has the thing as it is now.
    pub(super) fn clear(&mut self, key: &Key) {
        self.originals.remove(key);
        self.undecided.remove(key);
        self.stale.remove(key);
        if self.noted.remove(key) {
            self.withdrawn.push(key.0.clone());
        }
    }

    pub(super) fn take_undecided(&mut self) -> BTreeMap<Key, Option<FileRole>> {
        mem::take(&mut self.undecided)
    }

    pub(super) fn take_withdrawn(&mut self) -> Vec<PathBuf> {
        mem::take(&mut self.withdrawn)
    }

    /// Leaves a difference to be decided when more is known.
    pub(super) fn postpone(&mut self, key: Key, role: Option<FileRole>) {
        self.undecided.insert(key, role);
    }

    pub(super) fn mark_stale(&mut self, key: Key) {
        self.stale.insert(key);
    }

    /// Returns whether it has had no note before.
    pub(super) fn mark_noted(&mut self, key: Key) -> bool {
        self.noted.insert(key)
    }

    pub(super) fn note_count(&self) -> usize {
        self.noted.len()
    }

    pub(super) fn is_stale(&self) -> bool {
        !self.stale.is_empty()
    }
}
