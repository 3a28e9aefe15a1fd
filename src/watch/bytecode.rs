//! Removes the bytecode of changed Python sources before a server starts.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::fs;
use std::path::{Component, Path, PathBuf};

use super::watch_event::Generation;
use crate::files::paths;

/// Where Apple's Python keeps bytecode, below the home folder.
const APPLE_CACHE: &str = "Library/Caches/com.apple.python";

/// The changed sources whose bytecode is to be removed before a server starts.
///
/// Python trusts a `.pyc` whose source has the same size and the same time in whole seconds. The
/// preload refuses such bytecode itself, but not every server has the preload.
#[derive(Default)]
pub(super) struct StaleBytecode {
    /// Each changed source, with the newest generation that may have read it before the change.
    sources: BTreeMap<PathBuf, Generation>,
}

impl StaleBytecode {
    pub(super) fn note_change(&mut self, path: &Path, newest_generation: Generation) {
        if paths::extension(path) == "py" {
            self.sources.insert(path.to_owned(), newest_generation);
        }
    }

    /// Lists each cache folder once. A source is remembered for as long as a child that has seen its
    /// old text lives, since that child may yet write the bytecode.
    pub(super) fn remove(&mut self, prefix: Option<&Path>, oldest_generation: Generation) {
        let mut stems: BTreeMap<&Path, BTreeSet<&OsStr>> = BTreeMap::new();
        for source in self.sources.keys() {
            if let Some((folder, stem)) = source.parent().zip(source.file_stem()) {
                stems.entry(folder).or_default().insert(stem);
            }
        }
        for (folder, stems) in stems {
            let listings = caches(folder, prefix).flat_map(fs::read_dir);
            for file in listings.flatten().flatten().map(|entry| entry.path()) {
                let is_stale = file.file_prefix().is_some_and(|it| stems.contains(it));
                if is_stale && paths::extension(&file) == "pyc" {
                    let _ = fs::remove_file(file);
                }
            }
        }
        self.sources
            .retain(|_, newest| *newest >= oldest_generation);
    }
}

/// The folders that may hold bytecode for the sources in `folder`.
fn caches(folder: &Path, prefix: Option<&Path>) -> impl Iterator<Item = PathBuf> {
    let mut prefixes = Vec::from_iter(prefix.map(Path::to_owned));
    if cfg!(target_os = "macos") {
        prefixes.extend(std::env::home_dir().map(|home| home.join(APPLE_CACHE)));
    }
    let is_name = |part: &Component<'_>| matches!(part, Component::Normal(_));
    let relative: PathBuf = folder.components().filter(is_name).collect();
    let relocated = prefixes.into_iter().map(move |it| it.join(&relative));
    relocated.chain([folder.join("__pycache__")])
}
