//! Paths: their parts, their links, and the search from a folder upward.

use std::path::{Component, Path, PathBuf};

/// The last part of `path`; empty if it has none that is text.
pub(crate) fn name(path: &Path) -> &str {
    path.file_name().and_then(|it| it.to_str()).unwrap_or("")
}

pub(crate) fn extension(path: &Path) -> &str {
    path.extension().and_then(|it| it.to_str()).unwrap_or("")
}

/// Whether a package manager put `path` there.
pub(crate) fn is_installed(path: &Path) -> bool {
    path.iter()
        .any(|part| part == "node_modules" || part == "site-packages" || part == "dist-packages")
}

/// `path` with its symbolic links resolved, as far as it exists.
pub(crate) fn real(path: &Path) -> PathBuf {
    if let Ok(real) = dunce::canonicalize(path) {
        return real;
    }
    let mut parts = path.components();
    match parts.next_back() {
        Some(Component::Normal(name)) => real(parts.as_path()).join(name),
        Some(Component::ParentDir) => {
            let mut folder = real(parts.as_path());
            folder.pop();
            folder
        }
        _ => path.to_owned(),
    }
}

/// `path` with its folder resolved, and itself left a link if it is one.
pub(crate) fn in_real_folder(path: &Path) -> PathBuf {
    match (path.parent(), path.file_name()) {
        (Some(folder), Some(name)) => real(folder).join(name),
        _ => real(path),
    }
}

/// The symbolic links in `path`, any of which can be pointed elsewhere.
pub(crate) fn links(path: &Path) -> impl Iterator<Item = PathBuf> {
    let links = path.ancestors().filter(|it| it.is_symlink());
    links.map(in_real_folder)
}

/// The nearest `name` from `start` up.
pub(crate) fn find_upward(start: &Path, name: &str) -> Option<PathBuf> {
    let mut paths = search_path(start).map(|folder| folder.join(name));
    paths.find(|path| path.symlink_metadata().is_ok())
}

/// `start` and the folders above it, no higher than the repository's root or the home folder.
pub(crate) fn search_path(start: &Path) -> impl Iterator<Item = &Path> {
    let home = std::env::home_dir().map(|home| real(&home));
    std::iter::successors(Some(start), move |folder| {
        let is_home = home
            .as_deref()
            .is_some_and(|home| home.file_name() == folder.file_name() && home == real(folder));
        let is_top = is_home || folder.join(".git").exists();
        folder.parent().filter(|_| !is_top)
    })
}
