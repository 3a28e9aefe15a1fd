//! Looks for a project's file in a folder and in those above it.

use std::path::{Path, PathBuf};

/// The nearest `name` from `start` up.
pub(crate) fn find_upward(start: &Path, name: &str) -> Option<PathBuf> {
    let mut paths = search_path(start).map(|folder| folder.join(name));
    paths.find(|path| path.symlink_metadata().is_ok())
}

/// `start` and the folders above it, no higher than the repository's root or the home folder.
pub(crate) fn search_path(start: &Path) -> impl Iterator<Item = &Path> {
    let home = std::env::home_dir().and_then(|home| home.canonicalize().ok());
    std::iter::successors(Some(start), move |folder| {
        let is_home = home.is_some() && folder.canonicalize().ok() == home;
        if is_home || folder.join(".git").exists() {
            None
        } else {
            folder.parent()
        }
    })
}
