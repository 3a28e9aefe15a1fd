//! Tells when packages are installed or removed, from the top level of their folder alone.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use super::snapshot::{self, Content};
use super::{kinds, project};
use crate::words::Words;

/// The files in `node_modules` in which npm, pnpm and yarn list what they have installed.
const NODE_RECORDS: Words =
    Words(".package-lock.json .pnpm/lock.yaml .yarn-state.yml .yarn-integrity");
const PYTHON_RECORDS: Words = Words("dist-info egg-info egg-link pth");

/// A value that changes when the packages in `folder` do, and not when they are merely used. With
/// it comes how many entries, or pages of a file, were read.
pub(super) fn content(folder: &Path) -> (Content, usize) {
    if kinds::name(folder) != "node_modules" {
        return entries(folder, |name| PYTHON_RECORDS.has(kinds::extension(name)));
    }
    // Bun keeps no such list.
    let has_lock = |name| folder.with_file_name(name).exists();
    if has_lock("bun.lock") || has_lock("bun.lockb") {
        return entries(folder, |name| !kinds::name(name).starts_with('.'));
    }
    let records = NODE_RECORDS.iter().map(|name| folder.join(name));
    let sizes = records.clone().flat_map(fs::metadata).map(|it| it.len());
    let hashes = Vec::from_iter(records.map(|record| snapshot::hash_file(&record)));
    (Content::of(hashes), (sizes.sum::<u64>() / 4096) as usize)
}

/// The `node_modules` folders that `project` imports from, its own even if it is missing.
pub(super) fn node_folders(project: &Path) -> Vec<PathBuf> {
    let is_used = |folder: &&Path| {
        folder.join("package.json").is_file()
            && (*folder == project || folder.join("node_modules").is_dir())
    };
    let folders = project::ancestors(project).filter(is_used);
    folders.map(|folder| folder.join("node_modules")).collect()
}

/// The `site-packages` folders of a virtual environment.
pub(super) fn python_folders(environment: &Path) -> Vec<PathBuf> {
    let versions = fs::read_dir(environment.join("lib")).into_iter().flatten();
    let versions = versions.flatten().map(|entry| entry.path());
    let libraries = versions.chain([environment.join("Lib")]);
    let folders = libraries.map(|library| library.join("site-packages"));
    folders.filter(|folder| folder.is_dir()).collect()
}

/// Installing a package again gives its entry a new identity.
fn entries(folder: &Path, is_package: impl Fn(&Path) -> bool) -> (Content, usize) {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let identities: BTreeMap<_, _> = entries
        .filter(|entry| is_package(entry.file_name().as_ref()))
        .map(|entry| {
            let metadata = entry.metadata().ok();
            (entry.file_name(), metadata.as_ref().map(snapshot::identity))
        })
        .collect();
    (Content::of(&identities), identities.len())
}
