//! Finds the project that a file belongs to, and the part of it that a build writes.

use std::fs;
use std::path::{Path, PathBuf};

use super::kinds::{self, MANIFESTS, OUTPUT_FOLDERS};
use crate::files::paths::{self, real, search_path};
use crate::files::text_file;

/// The nearest folder with a manifest, from `folder` upward.
pub(super) fn nearest(folder: &Path) -> Option<PathBuf> {
    let found = ancestors(folder).find(|folder| has_manifest(folder))?;
    // Builds often copy a package.json into their output.
    let outer = found
        .parent()
        .filter(|parent| OUTPUT_FOLDERS.has(paths::name(found)) && has_manifest(parent));
    Some(outer.unwrap_or(found).to_owned())
}

/// `folder` and those above it, as far as one project could reach.
pub(super) fn ancestors(folder: &Path) -> impl Iterator<Item = &Path> {
    let shared = shared_folders();
    search_path(folder).take_while(move |folder| !is_among(folder, &shared))
}

/// Whether `folder` holds much besides one project, as `$HOME`, `/tmp` and `/` do.
pub(crate) fn is_shared(folder: &Path) -> bool {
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
    // Where `TMPDIR` is set, as it always is on macOS, `/tmp` is shared all the same.
    let usual = cfg!(unix).then(|| "/tmp".into());
    let folders = home.into_iter().chain(usual).chain([std::env::temp_dir()]);
    folders.map(|folder| real(&folder)).collect()
}

pub(super) fn has_manifest(folder: &Path) -> bool {
    MANIFESTS.iter().any(|name| folder.join(name).is_file())
        || dotnet_projects(folder).next().is_some()
}

pub(super) fn dotnet_projects(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    // Their names vary, so it takes a listing, which a huge folder must not make slow.
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let paths = entries.take(200).map(|entry| entry.path());
    paths.filter(|path| kinds::is_dotnet_project(paths::extension(path)))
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
    let configured = || typescript_output(project).filter(|output| script.starts_with(output));
    usual_output(project, script).or_else(configured)
}

/// The folder of `project` that holds `script` and has one of the usual names for an output.
pub(super) fn usual_output(project: &Path, script: &Path) -> Option<PathBuf> {
    let relative = script.parent()?.strip_prefix(project).ok()?;
    let mut folder = project.to_owned();
    for part in relative.iter().take_while(|part| *part != "src") {
        folder.push(part);
        if OUTPUT_FOLDERS.has(paths::name(&folder)) && !folder.join("__init__.py").exists() {
            return Some(folder);
        }
    }
    None
}

/// The `outDir` of the project's `tsconfig.json`.
pub(super) fn typescript_output(project: &Path) -> Option<PathBuf> {
    let config = text_file::json(&project.join("tsconfig.json"));
    let value = config["compilerOptions"]["outDir"].as_str()?;
    Some(real(&project.join(value))).filter(|output| !project.starts_with(output))
}

/// The output folder that a short launcher script, such as `bin/cli.js`, does nothing but load.
pub(super) fn output_behind(project: &Path, script: &Path) -> Option<PathBuf> {
    if !matches!(paths::extension(script), "js" | "mjs" | "cjs" | "") {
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
        let stem = paths::name(file).strip_suffix(output);
        stem.is_some_and(|stem| file.with_file_name(format!("{stem}{source}")).exists())
    })
}

/// What changes when the packages that `project` imports do, and not when they are merely used: the
/// files in which npm, pnpm and yarn list them, or for Bun, which keeps no list, the folder.
pub(super) fn node_package_records(project: &Path) -> Vec<PathBuf> {
    let lists = [
        ".package-lock.json",
        ".pnpm/lock.yaml",
        ".yarn-state.yml",
        ".yarn-integrity",
    ];
    let mut records = Vec::new();
    for folder in ancestors(project).filter(|it| it.join("package.json").is_file()) {
        let installed = folder.join("node_modules");
        if folder.join("bun.lock").exists() || folder.join("bun.lockb").exists() {
            records.push(installed);
        } else if folder == project || installed.is_dir() {
            records.extend(lists.map(|name| installed.join(name)));
        }
    }
    records
}
