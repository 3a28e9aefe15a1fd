//! Which code is on disk, which is wanted, and which has been tried.

use std::collections::BTreeSet;
use std::path::Path;

use crate::explain::Files;
use crate::files::paths::{extension, name};
use crate::project::kinds::{LOCK_FILES, is_code};
use crate::router::Stamp;

/// How many changed files are remembered, to name in the log.
const MOST_FILES: usize = 100;

pub(super) struct Stamps {
    /// The code on disk.
    pub(super) code_stamp: Stamp,
    /// The newest code to reload for. It trails `code_stamp` only for files that loop.
    wanted: Stamp,
    /// The newest code that is due to a file that does not loop.
    edited: Stamp,
    /// The newest code that has been served or has failed.
    pub(super) tried: Option<Stamp>,
    /// The code of the last build that succeeded, unless that is known to be neither on disk nor running.
    pub(super) built: Option<Stamp>,
    /// The files changed since the last attempt began.
    changed: BTreeSet<String>,
    /// The files changed before that, since the serving child's stamp.
    pub(super) attempted: BTreeSet<String>,
}

impl Stamps {
    pub(super) fn new(code_stamp: Stamp) -> Self {
        Self {
            code_stamp,
            wanted: code_stamp,
            edited: code_stamp,
            tried: None,
            built: None,
            changed: BTreeSet::new(),
            attempted: BTreeSet::new(),
        }
    }

    pub(super) fn wants_untried_code(&self) -> bool {
        Some(self.wanted) > self.tried
    }

    pub(super) fn has_untried_edit(&self) -> bool {
        Some(self.edited) > self.tried
    }

    pub(super) fn has_edit_after(&self, stamp: Stamp) -> bool {
        self.edited > stamp
    }

    /// The files that the latest attempt is for. Only a few are named, so sources go first and lock
    /// files last.
    pub(super) fn attempted_files(&self) -> Files {
        let mut files = Vec::from_iter(self.attempted.iter().cloned());
        files.sort_by_key(|file| {
            let file = Path::new(file);
            (!is_code(extension(file)), LOCK_FILES.has(name(file)))
        });
        Files(files)
    }

    pub(super) fn on_change(&mut self, code_stamp: Stamp, files: Vec<String>) {
        self.code_stamp = code_stamp;
        let room = MOST_FILES.saturating_sub(self.changed.len());
        self.changed.extend(files.into_iter().take(room));
    }

    /// The latest change is an edit, and not a file that loops.
    pub(super) fn on_edit(&mut self) {
        self.edited = self.code_stamp;
        self.want_latest();
    }

    pub(super) fn want_latest(&mut self) {
        self.wanted = self.code_stamp;
    }

    /// The files are back to those of the serving child, whose stamp was `served`.
    pub(super) fn on_reverted(&mut self, served: Stamp) {
        let is_output_current = self.built == Some(served) && self.attempted.is_empty();
        self.built = is_output_current.then_some(self.code_stamp);
        self.on_tried(self.code_stamp);
        self.changed.clear();
        self.attempted.clear();
    }

    pub(super) fn on_attempt(&mut self) {
        self.attempted.append(&mut self.changed);
    }

    pub(super) fn on_tried(&mut self, stamp: Stamp) {
        self.tried = self.tried.max(Some(stamp));
    }
}
