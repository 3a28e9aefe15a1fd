//! Compares a file with its last snapshot, and collects the changes.
//!
//! Events and rescans go through the same comparison, so neither repeats what the other found.

use std::collections::{BTreeSet, HashMap};
use std::fs::{self, Metadata};
use std::path::{Path, PathBuf};

use crate::watch::events::Hint;
use crate::watch::kinds;
use crate::watch::rules::FileRole;
use crate::watch::snapshot::{self, Content, Nanos, Snapshot};

const MAX_SMALL_FILE_BYTES: u64 = 1 << 20;
const MAX_OTHER_FILES: usize = 1024;

// What the steps of a walk cost, in units of about a microsecond.
pub(super) const ENTRY_COST: usize = 1;
pub(super) const FILE_COST: usize = 8;
pub(super) const FOLDER_COST: usize = 40;
const HASHED_BYTES_PER_COST: u64 = 2048;

/// A save. It may have left the content as it was.
#[derive(Clone, Debug)]
pub(in crate::watch) struct Change {
    pub(in crate::watch) subject: Subject,
    pub(in crate::watch) path: PathBuf,
    /// `None` for what inference does not watch.
    pub(in crate::watch) role: Option<FileRole>,
    pub(in crate::watch) before: Content,
    pub(in crate::watch) after: Content,
    /// It was touched, or cannot be told from that.
    pub(in crate::watch) is_touch: bool,
}

/// What it is about a path that has changed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::watch) enum Subject {
    /// The bytes of a file that has a snapshot.
    File,
    /// A file of the project that has none, so nothing is known but that it was written.
    OtherFile,
    /// Whether a listed folder has this entry.
    Entry,
    /// The packages that are installed in this folder.
    Packages,
}

/// Which files are hashed when they are looked at.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::watch) enum Hashing {
    Nothing,
    /// A request may be waiting.
    SmallFiles,
    /// Large ones too, once they have been left alone: a linker writes its output many times.
    Everything,
}

pub(in crate::watch) struct Changes {
    found: Vec<Change>,
    /// The cost of every step so far.
    cost: usize,
    /// The part of it that went to hashing, which a later walk does not repeat.
    hashing_cost: usize,
    hashing: Hashing,
    /// Whether events cannot be relied on, so that comparing has to do all the work.
    is_thorough: bool,
    /// A write through another of a file's names sends no event.
    hard_linked: BTreeSet<PathBuf>,
    /// Other files count from this time on, and then once for each modification time.
    others_since: Nanos,
    others: HashMap<PathBuf, Nanos>,
    /// Other files count whatever their name, not only as configuration or data.
    wants_every_file: bool,
}

impl Changes {
    pub(super) fn new() -> Self {
        Self {
            found: Vec::new(),
            cost: 0,
            hashing_cost: 0,
            hashing: Hashing::SmallFiles,
            is_thorough: false,
            hard_linked: BTreeSet::new(),
            others_since: snapshot::now(),
            others: HashMap::new(),
            wants_every_file: false,
        }
    }

    pub(in crate::watch) fn take(&mut self) -> Vec<Change> {
        std::mem::take(&mut self.found)
    }

    pub(in crate::watch) fn count(&self) -> usize {
        self.found.len()
    }

    pub(in crate::watch) fn cost(&self) -> usize {
        self.cost
    }

    pub(in crate::watch) fn hashing_cost(&self) -> usize {
        self.hashing_cost
    }

    pub(in crate::watch) fn set_hashing(&mut self, hashing: Hashing) {
        self.hashing = hashing;
    }

    pub(super) fn spend(&mut self, cost: usize) {
        self.cost += cost;
    }

    pub(super) fn is_thorough(&self) -> bool {
        self.is_thorough
    }

    pub(in crate::watch) fn set_thorough(&mut self, is_thorough: bool) {
        self.is_thorough = is_thorough;
    }

    pub(in crate::watch) fn hard_linked(&self) -> &BTreeSet<PathBuf> {
        &self.hard_linked
    }

    pub(in crate::watch) fn want_every_file(&mut self, is_wanted: bool) {
        if is_wanted {
            self.others_since = snapshot::now();
        }
        self.wants_every_file = is_wanted;
    }

    pub(super) fn wants_every_file(&self) -> bool {
        self.wants_every_file
    }

    /// The file's new snapshot. Its bytes are read only if they may differ from `old`'s.
    pub(super) fn snapshot(
        &mut self,
        path: &Path,
        old: Option<Snapshot>,
        metadata: &Metadata,
        hint: Hint,
    ) -> Snapshot {
        let is_hard_linked = snapshot::has_hard_links(metadata);
        if !is_hard_linked {
            self.hard_linked.remove(path);
        } else if !self.hard_linked.contains(path) {
            self.hard_linked.insert(path.to_owned());
        }
        let new = Snapshot::of(metadata);
        let is_small = new.size() <= MAX_SMALL_FILE_BYTES;
        let may_hide_a_write = is_small && (self.is_thorough || is_hard_linked);
        let is_worth_hashing = match old {
            Some(old) if hint != Hint::Written && new.has_same_metadata(&old) => {
                let is_doubtful = may_hide_a_write && old.is_racy();
                if old.is_hashed() && !is_doubtful {
                    return old;
                }
                is_small || (self.hashing == Hashing::Everything && !new.is_racy())
            }
            Some(old) => is_small || (old.is_hashed() && old.size() == new.size()),
            None => is_small,
        };
        let is_allowed =
            self.hashing != Hashing::Nothing && new.size() <= snapshot::MAX_HASHED_BYTES;
        if !is_worth_hashing || !is_allowed {
            return new;
        }
        let cost = FILE_COST + (new.size() / HASHED_BYTES_PER_COST) as usize;
        self.cost += cost;
        self.hashing_cost += cost;
        let new = Snapshot::hashed(path, metadata);
        // An event is on its way that will say whether this is a touch or a save of the same bytes.
        let awaits_event =
            hint == Hint::Maybe && !self.is_thorough && !is_hard_linked && new.is_racy();
        match old {
            Some(old) if awaits_event && new.is_redated(&old) => old,
            _ => new,
        }
    }

    /// Records a change if the file was saved, made or removed.
    pub(super) fn compare(
        &mut self,
        path: &Path,
        role: Option<FileRole>,
        [old, new]: [Option<Snapshot>; 2],
        hint: Hint,
    ) {
        let is_touch = match (old, new) {
            (None, None) => return,
            (Some(old), Some(new)) if hint == Hint::Written => {
                new.is_redated(&old) && new.has_chosen_time()
            }
            (Some(old), Some(new)) if new.was_saved_since(&old) => new.is_redated(&old),
            (Some(_), Some(_)) => return,
            (Some(_), None) => {
                self.hard_linked.remove(path);
                false
            }
            (None, Some(_)) => false,
        };
        let [before, after] = [old, new].map(|it| it.map_or(Content::Missing, |it| it.content()));
        self.found.push(Change {
            subject: Subject::File,
            path: path.to_owned(),
            role,
            before,
            after,
            is_touch,
        });
    }

    /// Records a change that no pair of snapshots shows.
    pub(super) fn push(
        &mut self,
        subject: Subject,
        path: PathBuf,
        role: Option<FileRole>,
        [before, after]: [Content; 2],
    ) {
        self.found.push(Change {
            subject,
            path,
            role,
            before,
            after,
            is_touch: false,
        });
    }

    /// Looks at a file of the project that has no snapshot.
    pub(super) fn look_at_other(&mut self, path: &Path, hint: Hint) {
        let is_wanted = if self.wants_every_file {
            !kinds::is_leftover(path)
        } else {
            kinds::may_be_data(path)
        };
        if !is_wanted {
            return;
        }
        self.cost += FILE_COST;
        let modified = fs::metadata(path).ok().as_ref().map(snapshot::modified);
        let is_new = modified.is_some_and(|time| {
            snapshot::is_since(time, self.others_since) && self.others.get(path) != Some(&time)
        });
        if hint != Hint::Written && !is_new {
            return;
        }
        if self.others.len() >= MAX_OTHER_FILES {
            self.others.clear();
            self.others_since = snapshot::now();
        }
        self.others.insert(path.into(), modified.unwrap_or(0));
        let contents = [Content::Unknown; 2];
        self.push(Subject::OtherFile, path.to_owned(), None, contents);
    }
}
