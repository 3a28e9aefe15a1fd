//! Finds the project that a file belongs to, and the part of it that a build writes.

use std::fs;
use std::path::{Component, Path, PathBuf};

use super::kinds::{self, MANIFESTS, OUTPUT_FOLDERS};
use crate::text_file;

/// The nearest folder with a manifest, from `folder` upward.
pub(super) fn nearest(folder: &Path) -> Option<PathBuf> {
    let found = ancestors(folder).find(|folder| has_manifest(folder))?;
    // Builds often copy a package.json into their output.
    let outer = found
        .parent()
        .filter(|parent| OUTPUT_FOLDERS.has(kinds::name(found)) && has_manifest(parent));
    Some(outer.unwrap_or(found).to_owned())
}

/// `folder` and those above it, as far as one project could reach.
pub(super) fn ancestors(folder: &Path) -> impl Iterator<Item = &Path> {
    let shared = shared_folders();
    let mut left_repository = false;
    folder.ancestors().take_while(move |folder| {
        let within = !left_repository && !is_among(folder, &shared);
        left_repository = folder.join(".git").exists();
        within
    })
}

/// Whether `folder` holds much besides one project, as `$HOME`, `/tmp` and `/` do.
pub(super) fn is_shared(folder: &Path) -> bool {
    is_among(folder, &shared_folders())
}

fn is_among(folder: &Path, shared: &[PathBuf]) -> bool {
    // Such as `/home`. A deeper folder may be a project that keeps a home folder inside it.
    let is_near_top = folder.parent().and_then(Path::parent).is_none();
    folder.parent().is_none()
        || shared
            .iter()
            .any(|shared| shared == folder || (is_near_top && shared.starts_with(folder)))
}

pub(super) fn shared_folders() -> Vec<PathBuf> {
    let home = std::env::home_dir();
    let folders = home.into_iter().chain([std::env::temp_dir()]);
    folders.map(|folder| real(&folder)).collect()
}

pub(super) fn has_manifest(folder: &Path) -> bool {
    MANIFESTS.iter().any(|name| folder.join(name).is_file()) || has_dotnet_project(folder)
}

pub(super) fn has_dotnet_project(folder: &Path) -> bool {
    dotnet_projects(folder).next().is_some()
}

pub(super) fn dotnet_projects(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    // Their names vary, so it takes a listing, which a huge folder must not make slow.
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let paths = entries.take(200).map(|entry| entry.path());
    paths.filter(|path| kinds::is_dotnet_project(kinds::extension(path)))
}

/// The output folder from which a JavaScript package is imported, if it is built.
pub(super) fn package_output(package: &Path) -> Option<PathBuf> {
    let manifest = text_file::json(&package.join("package.json"));
    let mut values = vec![&manifest["module"], &manifest["main"], &manifest["exports"]];
    while let Some(value) = values.pop() {
        let file = value.as_str().filter(|file| !file.ends_with(".d.ts"));
        if let Some(output) = file.and_then(|it| output_folder(package, &real(&package.join(it)))) {
            return Some(output);
        }
        values.extend(value.as_object().into_iter().flat_map(|it| it.values()));
    }
    None
}

/// The output folder of `project` that holds `script`, if one does.
pub(super) fn output_folder(project: &Path, script: &Path) -> Option<PathBuf> {
    let relative = script.parent()?.strip_prefix(project).ok()?;
    let mut folder = project.to_owned();
    for part in relative.iter().take_while(|part| *part != "src") {
        folder.push(part);
        if OUTPUT_FOLDERS.has(kinds::name(&folder)) && !folder.join("__init__.py").exists() {
            return Some(folder);
        }
    }
    typescript_output(project).filter(|output| script.starts_with(output))
}

/// The `outDir` of the project's `tsconfig.json`.
pub(super) fn typescript_output(project: &Path) -> Option<PathBuf> {
    let config = text_file::json(&project.join("tsconfig.json"));
    let value = config["compilerOptions"]["outDir"].as_str()?;
    Some(real(&project.join(value))).filter(|output| !project.starts_with(output))
}

/// The output folder that a short launcher script, such as `bin/cli.js`, does nothing but load.
pub(super) fn output_behind(project: &Path, script: &Path) -> Option<PathBuf> {
    if !matches!(kinds::extension(script), "js" | "mjs" | "cjs" | "") {
        return None;
    }
    let text = text_file::start(script, 1024);
    if text.len() >= 1024 {
        return None;
    }
    let folder = script.parent()?;
    text.split(['"', '\''])
        .filter(|word| word.starts_with("./") || word.starts_with("../"))
        .find_map(|relative| output_folder(project, &real(&folder.join(relative))))
}

/// Whether `file` is what `tsc` writes beside a TypeScript source.
pub(super) fn is_compiled_in_place(file: &Path) -> bool {
    let pairs = [
        (".js", ".ts"),
        (".js", ".tsx"),
        (".mjs", ".mts"),
        (".cjs", ".cts"),
        (".d.ts", ".ts"),
    ];
    pairs.iter().any(|(output, source)| {
        let stem = kinds::name(file).strip_suffix(output);
        stem.is_some_and(|stem| file.with_file_name(format!("{stem}{source}")).exists())
    })
}

/// `path` with its symbolic links resolved, as far as it exists.
pub(super) fn real(path: &Path) -> PathBuf {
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
pub(super) fn in_real_folder(path: &Path) -> PathBuf {
    match (path.parent(), path.file_name()) {
        (Some(folder), Some(name)) => real(folder).join(name),
        _ => real(path),
    }
}
