//! The paths that are watched one by one, wherever they are: those that the command names or a
//! server has used, and the folders of installed packages.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::fs::{self, Metadata};
use std::path::{Path, PathBuf};

use super::change::{Changes, ENTRY_COST, FILE_COST, FOLDER_COST, Subject};
use crate::watch::events::{Events, Hint};
use crate::watch::rules::FileRole;
use crate::watch::snapshot::{Content, Snapshot};
use crate::watch::{kinds, packages};

#[derive(Default)]
pub(super) struct Followed {
    files: BTreeMap<PathBuf, FollowedFile>,
    folders: BTreeMap<PathBuf, FollowedFolder>,
    /// Folders of packages that events have named, each to be read once after all of them.
    stirred_packages: BTreeSet<PathBuf>,
}

#[derive(Clone, Copy)]
pub(super) struct FollowedFile {
    pub(super) snapshot: Option<Snapshot>,
    pub(super) role: Option<FileRole>,
}

#[derive(Default)]
struct FollowedFolder {
    /// Its entries, if a server has listed it.
    entries: Option<BTreeSet<OsString>>,
    /// What is installed in it, if it holds packages.
    packages: Option<Content>,
}

impl Followed {
    pub(super) fn files(&self) -> &BTreeMap<PathBuf, FollowedFile> {
        &self.files
    }

    /// Returns whether `path` is followed.
    pub(super) fn set_role(&mut self, path: &Path, role: Option<FileRole>) -> bool {
        let file = self.files.get_mut(path);
        file.map(|file| file.role = file.role.or(role)).is_some()
    }

    /// Follows a file on the events of its folder, which costs less than following its whole path.
    pub(super) fn add_file(&mut self, path: &Path, file: FollowedFile, events: &mut Events) {
        if let Some(folder) = path.parent() {
            self.folder(folder, events);
        }
        if path.is_symlink() {
            events.pin_file(path);
        }
        self.files.insert(path.to_owned(), file);
    }

    pub(super) fn add_named_file(&mut self, path: &Path, file: FollowedFile, events: &mut Events) {
        events.pin_file(path);
        self.files.insert(path.to_owned(), file);
    }

    pub(super) fn add_listing(&mut self, path: &Path, events: &mut Events) {
        let folder = self.folder(path, events);
        folder.entries.get_or_insert_with(|| entries_of(path));
    }

    pub(super) fn add_packages(&mut self, path: &Path, events: &mut Events) {
        let folder = self.folder(path, events);
        folder
            .packages
            .get_or_insert_with(|| packages::content(path).0);
    }

    /// Stops following what inference does not watch and nobody needs. Returns those paths.
    pub(super) fn retain(&mut self, is_needed: impl Fn(&Path) -> bool) -> Vec<PathBuf> {
        let is_spare =
            |path: &PathBuf, file: &mut FollowedFile| file.role.is_none() && !is_needed(path);
        let spare_files = self.files.extract_if(.., is_spare);
        let mut dropped: Vec<_> = spare_files.map(|(path, _)| path).collect();
        let parents: BTreeSet<_> = self.files.keys().filter_map(|it| it.parent()).collect();
        let spare_folders = self.folders.extract_if(.., |path, folder| {
            if !is_needed(path) {
                *folder = FollowedFolder::default();
            }
            !is_needed(path) && !parents.contains(path.as_path())
        });
        dropped.extend(spare_folders.map(|(path, _)| path));
        dropped
    }

    pub(super) fn take_hint(
        &mut self,
        path: &Path,
        hint: Hint,
        events: &mut Events,
        changes: &mut Changes,
    ) {
        if self.files.contains_key(path) {
            if events.is_pinned(path) || path.is_symlink() {
                events.pin_file(path);
            }
            self.look_at_file(path, hint, changes);
        }
        if self.folders.contains_key(path) {
            events.pin_folder(path);
            self.look_at_folder(path, changes);
            let below = self.files.range(path.to_owned()..).map(|(file, _)| file);
            let below = below.take_while(|file| file.starts_with(path));
            let inside = below.filter(|file| file.parent() == Some(path));
            for file in Vec::from_iter(inside.cloned()) {
                self.look_at_file(&file, Hint::Maybe, changes);
            }
        }
        let Some((parent, name)) = path.parent().zip(path.file_name()) else {
            return;
        };
        let Some(folder) = self.folders.get_mut(parent) else {
            return;
        };
        if folder.packages.is_some() {
            self.stirred_packages.insert(parent.to_owned());
        }
        if let Some(entries) = &mut folder.entries
            && !kinds::is_leftover(path)
        {
            let exists = path.symlink_metadata().is_ok();
            let has_changed = if exists {
                entries.insert(name.to_owned())
            } else {
                entries.remove(name)
            };
            if has_changed {
                push_entry(path.to_owned(), changes);
            }
        }
    }

    /// To be called after a run of [`Self::take_hint`].
    pub(super) fn finish_hints(&mut self, changes: &mut Changes) {
        while let Some(folder) = self.stirred_packages.pop_first() {
            // After a failure, any sign of an install is worth a new try.
            if changes.wants_every_file() {
                let contents = [Content::Unknown; 2];
                changes.push(Subject::OtherFile, folder.clone(), None, contents);
            }
            self.look_at_folder(&folder, changes);
        }
    }

    /// Asks again for events, some of which may have been lost along with their watches.
    pub(super) fn watch_again(&self, events: &mut Events, changes: &mut Changes) {
        for file in self.files.keys() {
            if events.is_pinned(file) {
                changes.spend(FOLDER_COST);
                events.pin_file(file);
            }
        }
        for folder in self.folders.keys() {
            changes.spend(FOLDER_COST);
            events.pin_folder(folder);
        }
    }

    /// Looks at everything, files first, for as long as `has_time`. Returns whether it finished.
    pub(super) fn look_at_all(
        &mut self,
        changes: &mut Changes,
        has_time: impl Fn() -> bool,
    ) -> bool {
        for (path, file) in &mut self.files {
            if !has_time() {
                return false;
            }
            look_at_file(path, file, Hint::Maybe, changes);
        }
        for (path, folder) in &mut self.folders {
            if !has_time() {
                return false;
            }
            look_at_folder(path, folder, changes);
        }
        true
    }

    pub(super) fn look_at_file(&mut self, path: &Path, hint: Hint, changes: &mut Changes) {
        if let Some(file) = self.files.get_mut(path) {
            look_at_file(path, file, hint, changes);
        }
    }

    fn look_at_folder(&mut self, path: &Path, changes: &mut Changes) {
        if let Some(folder) = self.folders.get_mut(path) {
            look_at_folder(path, folder, changes);
        }
    }

    fn folder(&mut self, path: &Path, events: &mut Events) -> &mut FollowedFolder {
        self.folders.entry(path.to_owned()).or_insert_with(|| {
            events.pin_folder(path);
            FollowedFolder::default()
        })
    }
}

fn look_at_file(path: &Path, file: &mut FollowedFile, hint: Hint, changes: &mut Changes) {
    changes.spend(FILE_COST);
    let old = file.snapshot;
    let found = fs::metadata(path).ok().filter(Metadata::is_file);
    file.snapshot = found.map(|metadata| changes.snapshot(path, old, &metadata, hint));
    changes.compare(path, file.role, [old, file.snapshot], hint);
}

fn look_at_folder(path: &Path, folder: &mut FollowedFolder, changes: &mut Changes) {
    if let Some(known) = &mut folder.entries {
        let found = entries_of(path);
        changes.spend(FOLDER_COST + found.len() * ENTRY_COST);
        for name in known.symmetric_difference(&found) {
            push_entry(path.join(name), changes);
        }
        *known = found;
    }
    if let Some(known) = &mut folder.packages {
        let (found, reads) = packages::content(path);
        changes.spend(FOLDER_COST + reads * FILE_COST / 2);
        if found != *known {
            changes.push(Subject::Packages, path.to_owned(), None, [*known, found]);
        }
        *known = found;
    }
}

fn entries_of(folder: &Path) -> BTreeSet<OsString> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let names = entries.map(|entry| entry.file_name());
    names
        .filter(|name| !kinds::is_leftover(Path::new(name)))
        .collect()
}

/// Records that a listed folder has gained or lost the entry at `path`.
fn push_entry(path: PathBuf, changes: &mut Changes) {
    let mut contents = [Content::Missing, Content::of(())];
    if path.symlink_metadata().is_err() {
        contents.reverse();
    }
    changes.push(Subject::Entry, path, None, contents);
}
