//! A breadth-first walk that can pause after any entry, so that it never holds up a request.

use std::collections::VecDeque;
use std::ffi::OsStr;
use std::fs::{FileType, ReadDir};
use std::path::{Path, PathBuf};

use super::snapshot::Nanos;

#[derive(Default)]
pub(super) struct Walk {
    pub(super) waiting: VecDeque<Visit>,
    pub(super) open: Option<Listing>,
}

impl Walk {
    pub(super) fn is_done(&self) -> bool {
        self.open.is_none() && self.waiting.is_empty()
    }
}

/// A folder to go through, along with everything below it.
pub(super) struct Visit {
    pub(super) folder: PathBuf,
    /// An index into the scope's roots.
    pub(super) root: usize,
    pub(super) news: News,
}

/// Which of the files that a walk meets for the first time are changes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum News {
    All,
    /// Nobody was looking here before, so only their timestamps can tell.
    Since(Nanos),
}

/// A visit in progress: first to the names known from before, then to those on disk.
pub(super) struct Listing {
    pub(super) visit: Visit,
    pub(super) known: Vec<Box<OsStr>>,
    pub(super) on_disk: ReadDir,
    /// The folder changed before it was first listed, and no entry in it has yet shown why.
    pub(super) unexplained: bool,
}

impl Listing {
    /// The next entry; `is_known` weeds out those that the first half has covered.
    pub(super) fn next(
        &mut self,
        is_known: impl Fn(&OsStr) -> bool,
    ) -> Option<(PathBuf, Option<FileType>)> {
        if let Some(name) = self.known.pop() {
            return Some((self.visit.folder.join(Path::new(&name)), None));
        }
        let mut entries = self.on_disk.by_ref().map_while(Result::ok);
        let entry = entries.find(|entry| !is_known(&entry.file_name()))?;
        Some((entry.path(), entry.file_type().ok()))
    }
}
