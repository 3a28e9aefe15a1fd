//! JavaScript packages: their scripts, their package manager, and the members of a workspace.

use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::files::paths::search_path;
use crate::files::text_file;

/// The flags by which npm, pnpm and bun name a member.
pub(super) const FLAGS: &str = "--workspace -w --filter -F";

const MANIFESTS: [&str; 3] = ["package.json", "deno.json", "deno.jsonc"];
/// Where members are looked for besides those that `package.json` lists.
const USUAL_PLACES: [&str; 3] = ["packages/*", "apps/*", "servers/*"];
const PNPM_WORKSPACE: &str = "pnpm-workspace.yaml";
const MAX_MEMBERS: usize = 200;
const LOCK_FILES: [(&str, &str); 5] = [
    ("package-lock.json", "npm"),
    ("pnpm-lock.yaml", "pnpm"),
    ("yarn.lock", "yarn"),
    ("bun.lock", "bun"),
    ("bun.lockb", "bun"),
];

/// A script in a `package.json`, or a task of Deno's.
pub(super) struct PackageScript {
    pub(super) name: String,
    pub(super) folder: PathBuf,
    pub(super) line: String,
    /// The script called `preNAME`.
    pub(super) before: Option<String>,
}

impl PackageScript {
    /// The script that a package manager would run in `cwd`.
    pub(super) fn find(cwd: &Path, name: &str) -> Option<Self> {
        let folder = nearest_package(cwd)?;
        let [package, deno, commented] = MANIFESTS.map(|it| text_file::json(&folder.join(it)));
        let deno = if deno.is_null() { commented } else { deno };
        let (scripts, task) = (&package["scripts"], &deno["tasks"][name]);
        let mut lines = [&scripts[name], task, &task["command"]].into_iter();
        Some(Self {
            name: name.to_owned(),
            folder: folder.to_owned(),
            line: lines.find_map(Value::as_str)?.to_owned(),
            before: scripts[format!("pre{name}")].as_str().map(str::to_owned),
        })
    }
}

/// The names of the nearest package's scripts that match `pattern`, which may end in `*`.
pub(super) fn scripts_matching(cwd: &Path, pattern: &str) -> Vec<String> {
    let folder = nearest_package(cwd).unwrap_or(cwd);
    let manifest = text_file::json(&folder.join("package.json"));
    let prefix = pattern
        .ends_with('*')
        .then(|| pattern.trim_end_matches('*'));
    let matches =
        |name: &&String| *name == pattern || prefix.is_some_and(|it| name.starts_with(it));
    let names = manifest["scripts"]
        .as_object()
        .into_iter()
        .flat_map(|it| it.keys());
    names.filter(matches).cloned().collect()
}

fn nearest_package(cwd: &Path) -> Option<&Path> {
    search_path(cwd).find(|folder| MANIFESTS.iter().any(|it| folder.join(it).is_file()))
}

/// The nearest package manager that a `package.json` declares or a lock file shows, else npm.
pub(crate) fn package_manager(package: &Path) -> &'static str {
    let found = search_path(package).find_map(|folder| {
        let manifest = text_file::json(&folder.join("package.json"));
        let declared = manifest["packageManager"].as_str().unwrap_or_default();
        let by_name = LOCK_FILES
            .iter()
            .find(|(_, name)| declared.starts_with(name));
        by_name.or_else(|| {
            LOCK_FILES
                .iter()
                .find(|(file, _)| folder.join(file).exists())
        })
    });
    found.map_or("npm", |(_, name)| name)
}

/// The folder of the member of `root` that has this path or package name.
pub(crate) fn member(root: &Path, name: &str) -> Option<PathBuf> {
    if root.join(name).join("package.json").is_file() {
        return Some(root.join(name));
    }
    let manifest = |folder: &Path| text_file::json(&folder.join("package.json"));
    let workspaces = &manifest(root)["workspaces"];
    let listed = workspaces.as_array().or(workspaces["packages"].as_array());
    let pnpm = text_file::lossy(&root.join(PNPM_WORKSPACE));
    let items = pnpm
        .lines()
        .filter_map(|line| line.trim().strip_prefix("- "));
    let listed = listed.into_iter().flatten().filter_map(Value::as_str);
    listed
        .chain(items.map(|item| item.trim().trim_matches(['"', '\''])))
        .chain(USUAL_PLACES)
        .flat_map(|pattern| folders(root, pattern))
        .take(MAX_MEMBERS)
        .find(|folder| manifest(folder)["name"] == name)
}

pub(crate) fn is_root(folder: &Path) -> bool {
    folder.join(PNPM_WORKSPACE).is_file()
        || !text_file::json(&folder.join("package.json"))["workspaces"].is_null()
}

/// The folders that a workspace's pattern for its members matches.
pub(crate) fn folders(root: &Path, pattern: &str) -> Vec<PathBuf> {
    let root = glob::Pattern::escape(&root.to_string_lossy());
    // `**` would walk every node_modules, so it stands for one level or two.
    let mut patterns = vec![pattern.replace("**", "*"), pattern.replace("**", "*/*")];
    patterns.dedup();
    let matches = patterns
        .iter()
        .flat_map(|it| glob::glob(&format!("{root}/{it}")));
    matches
        .flatten()
        .flatten()
        .filter(|it| it.is_dir())
        .collect()
}
