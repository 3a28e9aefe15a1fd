//! What can be said of all the watched files together, from memory.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use super::walk::{self, Pass};
use super::{FileIndex, Hashing};
use crate::watch::events::Events;
use crate::watch::kinds;
use crate::watch::rules::FileRole;
use crate::watch::scope::{Build, Scope};
use crate::watch::snapshot::Snapshot;

pub(in crate::watch) struct WatchedFile<'a> {
    folder: &'a Path,
    name: &'a OsStr,
    snapshot: &'a Snapshot,
    role: Option<FileRole>,
}

impl WatchedFile<'_> {
    pub(in crate::watch) fn path(&self) -> PathBuf {
        self.folder.join(self.name)
    }

    pub(in crate::watch) fn role(&self) -> Option<FileRole> {
        self.role
    }
}

pub(in crate::watch) fn files(index: &FileIndex) -> impl Iterator<Item = WatchedFile<'_>> {
    let walked = index.folders.iter().flat_map(|(folder, known)| {
        known
            .files
            .iter()
            .map(|(name, (snapshot, role))| WatchedFile {
                folder,
                name,
                snapshot,
                role: Some(*role),
            })
    });
    followed(index).chain(walked)
}

/// How many files could call for a reload.
pub(in crate::watch) fn count(index: &FileIndex) -> usize {
    let scope = index.scope();
    if scope.outputs().next().is_some() {
        let files = files(index);
        return files.filter(|it| it.role != Some(FileRole::Source)).count();
    }
    let walked: usize = index.folders.values().map(|it| it.files.iter().len()).sum();
    let is_watched = |file: &WatchedFile<'_>| {
        !scope.is_replaced || file.role.is_some() || scope.is_in_a_root(file.folder)
    };
    walked + followed(index).filter(is_watched).count()
}

/// When the code last changed, in milliseconds since the epoch. Walks the whole scope.
pub(in crate::watch) fn newest_change(scope: Scope) -> Option<u64> {
    let mut index = FileIndex::new(scope, Events::none());
    index.changes.set_hashing(Hashing::Nothing);
    walk::advance(&mut index, Pass::First, usize::MAX);
    let running = files(&index).filter(|file| file.role != Some(FileRole::Source));
    let newest = running.map(|file| file.snapshot.changed()).max()?;
    u64::try_from(newest / 1_000_000).ok()
}

/// A source that is newer than all of the output that it is built into. `is_used` tells the files
/// that the server uses as they are.
pub(in crate::watch) fn unbuilt_source(
    index: &FileIndex,
    is_used: impl Fn(&Path) -> bool,
) -> Option<PathBuf> {
    let scope = index.scope();
    let is_source = |file: &WatchedFile<'_>| file.role == Some(FileRole::Source);
    let used: Vec<_> = followed(index)
        .filter(|file| is_source(file) && is_used(&file.path()))
        .collect();
    scope.roots.iter().find_map(|root| {
        let Build::Elsewhere { output, .. } = scope.build_of(root) else {
            return None;
        };
        let is_in_root = |file: &WatchedFile<'_>| {
            let folder = index.folders.get(file.folder);
            folder.is_some_and(|folder| scope.roots[folder.root].path == root.path)
        };
        let is_code = |file: &WatchedFile<'_>| kinds::is_code(kinds::extension(file.name.as_ref()));
        // A package that is loaded from its sources needs no build.
        if root.path != scope.project_root && used.iter().any(|it| is_in_root(it) && is_code(it)) {
            return None;
        }
        let is_unused = |file: &WatchedFile<'_>| {
            !used
                .iter()
                .any(|it| (it.name, it.folder) == (file.name, file.folder))
        };
        let sources = files(index).filter(|it| is_source(it) && is_in_root(it) && is_unused(it));
        let source = sources.max_by_key(|file| (file.snapshot.modified(), file.name))?;
        // An output that is compiled in place has no folder of its own.
        let is_own_output = |folder: &Path| {
            let is_anothers = scope.outputs().any(|other| folder.starts_with(other));
            folder.starts_with(output) || (root.build.is_none() && !is_anothers)
        };
        let is_built = files(index).any(|file| {
            file.role == Some(FileRole::Output)
                && file.snapshot.modified() >= source.snapshot.modified()
                && is_own_output(file.folder)
        });
        (!is_built).then(|| source.path())
    })
}

fn followed(index: &FileIndex) -> impl Iterator<Item = WatchedFile<'_>> {
    index.followed.files().iter().filter_map(|(path, file)| {
        Some(WatchedFile {
            folder: path.parent()?,
            name: path.file_name()?,
            snapshot: file.snapshot.as_ref()?,
            role: file.role,
        })
    })
}
