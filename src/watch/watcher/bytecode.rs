//! Removes a changed Python file's bytecode.
//!
//! Python trusts a `.pyc` whose source has the same size and the same time in whole seconds.

use std::fs;
use std::path::Path;

use crate::watch::kinds;

pub(super) fn remove_stale(source: &Path) {
    let Some(stem) = kinds::name(source).strip_suffix(".py") else {
        return;
    };
    let Ok(cache) = fs::read_dir(source.with_file_name("__pycache__")) else {
        return;
    };
    let prefix = format!("{stem}.");
    for file in cache.flatten().map(|entry| entry.path()) {
        if kinds::name(&file).starts_with(&prefix) && kinds::extension(&file) == "pyc" {
            let _ = fs::remove_file(file);
        }
    }
}
