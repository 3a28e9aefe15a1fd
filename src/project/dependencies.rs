//! Finds the local packages that a project depends on, and the workspace around it.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::folders;
use crate::files::paths::{self, real};
use crate::files::text_file::{self, json, toml};
use crate::launch::workspace;

const MAX_PACKAGES: usize = 200;

/// The folder of the npm, pnpm, yarn, bun or uv workspace that `project` is a member of.
pub(super) fn workspace_of(project: &Path) -> Option<PathBuf> {
    let is_node = project.join("package.json").is_file();
    let is_python = project.join("pyproject.toml").is_file();
    let root = folders::ancestors(project).find(|folder| {
        (is_node && workspace::is_root(folder))
            || (is_python
                && toml(&folder.join("pyproject.toml"))["tool"]["uv"]["workspace"].is_object())
    });
    root.map(Path::to_owned)
}

/// The projects that `project` depends on, directly or not. A Cargo or Go workspace counts whole.
pub(super) fn of(project: &Path) -> Vec<PathBuf> {
    let mut found = vec![project.to_owned()];
    let mut next = 0;
    while let Some(package) = found.get(next).cloned() {
        let direct = [node, python, cargo, go, dotnet].map(|read| read(&package));
        for folder in direct.iter().flatten().map(|folder| real(folder)) {
            let is_local = !paths::is_installed(&folder) && !folders::is_shared(&folder);
            let is_new = found.len() <= MAX_PACKAGES && !found.contains(&folder);
            if is_local && is_new && (folders::has_manifest(&folder) || is_go_workspace(&folder)) {
                found.push(folder);
            }
        }
        next += 1;
    }
    found.split_off(1)
}

fn node(package: &Path) -> Vec<PathBuf> {
    let manifest = json(&package.join("package.json"));
    let tables = [
        "dependencies",
        "devDependencies",
        "optionalDependencies",
        "peerDependencies",
    ];
    let listed = tables.iter().filter_map(|name| manifest[name].as_object());
    let mut listed = listed.flatten().peekable();
    if listed.peek().is_none() {
        return Vec::new();
    }
    let above = folders::ancestors(package).map(|folder| folder.join("node_modules"));
    let installed: Vec<_> = above.filter(|folder| folder.is_dir()).collect();
    let locate = |(name, range): (&String, &Value)| {
        let range = range.as_str()?;
        // Every package manager links a local package into node_modules.
        let mut links = installed.iter().map(|folder| folder.join(name));
        let link = links.find(|link| link.symlink_metadata().is_ok());
        match range.split_once(':') {
            Some(("file" | "link" | "portal", path)) if link.is_none() => Some(package.join(path)),
            Some(("workspace", _)) if link.is_none() => {
                workspace::member(&workspace_of(package)?, name)
            }
            _ => link.filter(|link| link.is_symlink()),
        }
    };
    listed.filter_map(locate).collect()
}

fn python(package: &Path) -> Vec<PathBuf> {
    let manifest = toml(&package.join("pyproject.toml"));
    let poetry = &manifest["tool"]["poetry"]["dependencies"];
    let mut found = Vec::from_iter(paths_in(poetry, package));
    let sources = &manifest["tool"]["uv"]["sources"];
    found.extend(paths_in(sources, package));
    if manifest.is_null() {
        return found;
    }
    let Some(root) = workspace_of(package) else {
        return found;
    };
    // A member inherits the root's sources, so its own may not say which dependencies are members.
    let requirements = manifest["project"]["dependencies"]
        .as_array()
        .into_iter()
        .flatten();
    let sourced = sources.as_object().into_iter().flat_map(|it| it.keys());
    let named = requirements
        .filter_map(Value::as_str)
        .chain(sourced.map(String::as_str));
    let wanted: Vec<_> = named.map(python_name).collect();
    let workspace = toml(&root.join("pyproject.toml"));
    let patterns = workspace["tool"]["uv"]["workspace"]["members"].as_array();
    let patterns = patterns.into_iter().flatten().filter_map(Value::as_str);
    let members = patterns.flat_map(|pattern| workspace::folders(&root, pattern));
    found.extend(
        members
            .chain([root.clone()])
            .take(MAX_PACKAGES)
            .filter(|member| {
                let manifest = toml(&member.join("pyproject.toml"));
                let name = manifest["project"]["name"].as_str();
                name.is_some_and(|name| wanted.contains(&python_name(name)))
            }),
    );
    found
}

/// The normalised name at the start of a requirement.
fn python_name(requirement: &str) -> String {
    let is_in_name = |c: &char| c.is_ascii_alphanumeric() || matches!(c, '-' | '_' | '.');
    let name: String = requirement.trim().chars().take_while(is_in_name).collect();
    name.to_ascii_lowercase().replace(['_', '.'], "-")
}

fn cargo(package: &Path) -> Vec<PathBuf> {
    if !package.join("Cargo.toml").is_file() {
        return Vec::new();
    }
    let manifest = toml(&package.join("Cargo.toml"));
    let is_workspace = |folder: &&Path| toml(&folder.join("Cargo.toml"))["workspace"].is_object();
    let workspace = folders::ancestors(package).find(is_workspace);
    let values = |name: &str| {
        manifest[name]
            .as_object()
            .into_iter()
            .flat_map(|it| it.values())
    };
    let owners = [&manifest, &manifest["workspace"]]
        .into_iter()
        .chain(values("target"));
    let tables = owners.flat_map(|owner| [&owner["dependencies"], &owner["build-dependencies"]]);
    let by_path = tables
        .chain(values("patch"))
        .flat_map(|table| paths_in(table, package));
    let outside = by_path.filter(|path| !real(path).starts_with(workspace.unwrap_or(package)));
    workspace
        .map(Path::to_owned)
        .into_iter()
        .chain(outside)
        .collect()
}

fn go(package: &Path) -> Vec<PathBuf> {
    if !package.join("go.mod").is_file() && !is_go_workspace(package) {
        return Vec::new();
    }
    let workspace = folders::ancestors(package).find(|folder| is_go_workspace(folder));
    let texts = ["go.mod", "go.work"].map(|name| text_file::lossy(&package.join(name)));
    let words = texts.iter().flat_map(|text| text.split_whitespace());
    let outside = words
        .map(|word| word.trim_matches('"'))
        .filter(|word| word.starts_with("../"));
    let outside = outside.map(|relative| package.join(relative));
    workspace
        .map(Path::to_owned)
        .into_iter()
        .chain(outside)
        .collect()
}

fn is_go_workspace(folder: &Path) -> bool {
    folder.join("go.work").is_file()
}

fn dotnet(package: &Path) -> Vec<PathBuf> {
    let mut found = Vec::new();
    for text in folders::dotnet_projects(package).map(|file| text_file::lossy(&file)) {
        let Ok(document) = roxmltree::Document::parse(&text) else {
            continue;
        };
        let references = document
            .descendants()
            .filter(|it| it.has_tag_name("ProjectReference"));
        for file in references.filter_map(|reference| reference.attribute("Include")) {
            found.extend(
                package
                    .join(file.replace('\\', "/"))
                    .parent()
                    .map(Path::to_owned),
            );
        }
    }
    found
}

/// The `path` of each dependency in a table.
fn paths_in(table: &Value, base: &Path) -> impl Iterator<Item = PathBuf> {
    let dependencies = table.as_object().into_iter().flat_map(|it| it.values());
    dependencies.filter_map(move |it| Some(base.join(it["path"].as_str()?)))
}
