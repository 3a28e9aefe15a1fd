//! Finds the workspace member that a package manager's command names.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::text_file;

/// The flags by which npm, pnpm and bun name one.
pub(crate) const FLAGS: &str = "--workspace -w --filter -F";

/// Where members are looked for besides those that `package.json` lists.
const USUAL_PLACES: [&str; 3] = ["packages/*", "apps/*", "servers/*"];
const MOST_MEMBERS: usize = 200;

/// The folder of the member of `root` that has this path or package name.
pub(crate) fn member(root: &Path, name: &str) -> Option<PathBuf> {
    if root.join(name).join("package.json").is_file() {
        return Some(root.join(name));
    }
    let manifest = |folder: &Path| text_file::json(&folder.join("package.json"));
    let workspaces = &manifest(root)["workspaces"];
    let listed = workspaces.as_array().into_iter().flatten();
    listed
        .filter_map(Value::as_str)
        .chain(USUAL_PLACES)
        .flat_map(|pattern| folders(root, pattern))
        .take(MOST_MEMBERS)
        .find(|folder| manifest(folder)["name"] == name)
}

fn folders(root: &Path, pattern: &str) -> Vec<PathBuf> {
    let Some(parent) = pattern.strip_suffix("/*") else {
        return vec![root.join(pattern)];
    };
    let entries = fs::read_dir(root.join(parent)).into_iter().flatten();
    entries.flatten().map(|entry| entry.path()).collect()
}
