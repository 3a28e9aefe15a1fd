//! What can be said of the tree as a whole, from memory.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use super::Tree;
use crate::watch::rules::FileRole;
use crate::watch::scope::{Build, Scope};
use crate::watch::snapshot::Snapshot;

impl Scope {
    /// When the code last changed, in milliseconds since the epoch. Walks the whole tree.
    pub(crate) fn newest_change(&self) -> Option<u64> {
        let tree = Tree::walked(self.clone());
        let running = tree.files().filter(|file| file.role != FileRole::Source);
        let newest = running.map(|file| file.snapshot.changed).max()?;
        u64::try_from(newest / 1_000_000).ok()
    }
}

struct Watched<'a> {
    folder: &'a Path,
    name: &'a OsStr,
    snapshot: &'a Snapshot,
    role: FileRole,
}

impl Tree {
    /// How many files could call for a reload.
    pub(in crate::watch) fn count(&self) -> usize {
        if matches!(self.scope().build, Build::Elsewhere { .. }) {
            return self
                .files()
                .filter(|file| file.role != FileRole::Source)
                .count();
        }
        let in_folders: usize = self.folders.values().map(|folder| folder.files.len()).sum();
        in_folders + self.named.iter().flatten().count()
    }

    /// The newest source, if it is newer than all of the build's output.
    pub(in crate::watch) fn unbuilt_source(&self) -> Option<PathBuf> {
        let newest = |wanted| {
            let files = self.files().filter(move |file| file.role == wanted);
            files
                .map(|file| (file.snapshot.modified, file.folder, file.name))
                .max()
        };
        let (edited, folder, name) = newest(FileRole::Source)?;
        let is_built = newest(FileRole::Output).is_some_and(|(built, ..)| built >= edited);
        (!is_built).then(|| folder.join(name))
    }

    fn files(&self) -> impl Iterator<Item = Watched<'_>> {
        let named = self.scope().files.iter().zip(&self.named);
        let named = named.filter_map(|(path, snapshot)| {
            Some(Watched {
                folder: path.parent()?,
                name: path.file_name()?,
                snapshot: snapshot.as_ref()?,
                role: self.role_of_named(path),
            })
        });
        named.chain(self.folders.iter().flat_map(|(folder, known)| {
            known.files.iter().map(|(name, (snapshot, role))| Watched {
                folder,
                name,
                snapshot,
                role: *role,
            })
        }))
    }
}
