//! What a walk has found in one folder.

use std::collections::BTreeSet;
use std::ffi::OsStr;

use crate::watch::rules::FileRole;
use crate::watch::snapshot::Snapshot;

pub(super) type WalkedFile = (Snapshot, FileRole);

#[derive(Default)]
pub(super) struct Folder {
    /// An index into the scope's roots.
    pub(super) root: usize,
    pub(super) files: Files,
    pub(super) subfolders: BTreeSet<Box<OsStr>>,
}

impl Folder {
    pub(super) fn has(&self, name: &OsStr) -> bool {
        self.files.get(name).is_some() || self.subfolders.contains(name)
    }

    pub(super) fn names(&self) -> impl Iterator<Item = &OsStr> {
        let files = self.files.iter().map(|(name, _)| name);
        files.chain(self.subfolders.iter().map(|name| &**name))
    }
}

/// A folder's files, sorted by name. They are most of the proxy's heap in a large project, and a map
/// would take twice the room.
#[derive(Default)]
pub(super) struct Files(Vec<(Box<OsStr>, WalkedFile)>);

impl Files {
    pub(super) fn get(&self, name: &OsStr) -> Option<WalkedFile> {
        Some(self.0[self.position(name).ok()?].1)
    }

    pub(super) fn insert(&mut self, name: &OsStr, file: WalkedFile) {
        match self.position(name) {
            Ok(at) => self.0[at].1 = file,
            Err(at) => self.0.insert(at, (name.into(), file)),
        }
    }

    pub(super) fn remove(&mut self, name: &OsStr) -> Option<WalkedFile> {
        let at = self.position(name).ok()?;
        Some(self.0.remove(at).1)
    }

    pub(super) fn iter(&self) -> impl ExactSizeIterator<Item = (&OsStr, &WalkedFile)> {
        self.0.iter().map(|(name, file)| (&**name, file))
    }

    pub(super) fn shrink_to_fit(&mut self) {
        self.0.shrink_to_fit();
    }

    fn position(&self, name: &OsStr) -> Result<usize, usize> {
        self.0.binary_search_by(|(known, _)| (**known).cmp(name))
    }
}
