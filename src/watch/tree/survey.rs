//! What can be said of the tree as a whole, from memory.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use super::Tree;
use crate::watch::rules::Role;
use crate::watch::scope::Build;
use crate::watch::snapshot::{Nanos, Snapshot};

impl Tree {
    /// How many files could call for a reload.
    pub(in crate::watch) fn count(&self) -> usize {
        if matches!(self.scope().build, Build::Elsewhere { .. }) {
            return self
                .files()
                .filter(|(.., role)| *role != Role::Source)
                .count();
        }
        let in_folders: usize = self.folders.values().map(|folder| folder.files.len()).sum();
        in_folders + self.named.iter().flatten().count()
    }

    pub(in crate::watch) fn newest_change(&self) -> Option<Nanos> {
        let running = self.files().filter(|(.., role)| *role != Role::Source);
        running.map(|(_, _, snapshot, _)| snapshot.changed).max()
    }

    /// The newest source, if it is newer than all of the build's output.
    pub(in crate::watch) fn unbuilt_source(&self) -> Option<PathBuf> {
        let newest = |wanted| {
            let files = self.files().filter(move |(.., role)| *role == wanted);
            files
                .map(|(folder, name, snapshot, _)| (snapshot.modified, folder, name))
                .max()
        };
        let (edited, folder, name) = newest(Role::Source)?;
        let is_built = newest(Role::Output).is_some_and(|(built, ..)| built >= edited);
        (!is_built).then(|| folder.join(name))
    }

    /// Every file, as its folder and name.
    fn files(&self) -> impl Iterator<Item = (&Path, &OsStr, &Snapshot, Role)> {
        let named = self
            .scope()
            .files
            .iter()
            .zip(&self.named)
            .filter_map(|(path, snapshot)| {
                Some((
                    path.parent()?,
                    path.file_name()?,
                    snapshot.as_ref()?,
                    self.role_of_named(path),
                ))
            });
        named.chain(self.folders.iter().flat_map(|(path, folder)| {
            let files = folder.files.iter();
            files.map(|(name, (snapshot, role))| (path.as_path(), &**name, snapshot, *role))
        }))
    }
}
