//! Fills a scope from what its command runs, and then from the watch options.

use std::path::{Path, PathBuf};

use super::{Build, Root, RootKind, Scope, WatchOptions};
use crate::hint::Hinted;
use crate::watch::command::{self, Entry, Launch};
use crate::watch::globs::{self, Globs};
use crate::watch::kinds::{self, LOCK_FILES, OUTPUT_FOLDERS};
use crate::watch::project::{self, in_real_folder, real};
use crate::watch::{packages, workspace};

/// The files at the top of a workspace that bear on every member, lock files aside.
const WORKSPACE_FILES: [&str; 3] = ["package.json", "pnpm-workspace.yaml", "pyproject.toml"];

pub(super) fn cover(scope: &mut Scope, mut launch: Launch, options: &WatchOptions) {
    let builds = options.build.is_some() || launch.builds;
    scope.writes_lock_file = launch.writes_lock_file || options.build.is_some();
    scope.runs_cached_copy = launch.runs_cached_copy && options.build.is_none();
    scope.files = std::mem::take(&mut launch.files);
    let project = project_of(scope, &launch, builds);
    if !options.no_preload && !launch.runs_cached_copy {
        scope.runtimes = launch.runtimes();
    }
    scope.bytecode_prefix = launch.bytecode_prefix.take();
    if let Some(project) = &project {
        scope.project_root.clone_from(project);
        add_project(scope, project);
    }
    if let Some(named) = &launch.project {
        add_project(scope, named);
    }
    if builds {
        scope.build = Build::OnStart;
        scope.excluded.extend(launch.outputs);
        scope
            .excluded
            .extend(project::typescript_output(&scope.project_root));
        if let Some(build) = &options.build {
            scope
                .excluded
                .extend(command::outputs_of(build, &scope.project_root));
        }
    }
    match launch.entry {
        Some(Entry::Script(script)) => cover_script(scope, script),
        Some(Entry::Binary(binary)) => cover_binary(scope, binary, project.is_some()),
        None => {}
    }
    cover_dependencies(scope, launch.environment.as_deref());
    // A build that writes into the project's own folder cannot take all of it out of view.
    let sources = scope.project_root.join("src");
    scope.excluded.retain(|output| !sources.starts_with(output));
    launch.arguments.retain(|file| {
        let is_script = scope.script.as_ref() == Some(&real(file));
        !is_script && !scope.files.contains(file) && !scope.excludes(file)
    });
    scope.arguments = launch.arguments;
}

/// Adds the local packages that the projects depend on, and the folders of installed ones.
fn cover_dependencies(scope: &mut Scope, environment: Option<&Path>) {
    let projects = scope
        .roots
        .iter()
        .filter(|root| root.kind == RootKind::Project);
    let projects = Vec::from_iter(projects.map(|root| root.path.clone()));
    let mut environments = Vec::from_iter(environment.map(Path::to_owned));
    for project in &projects {
        for package in workspace::dependencies(project) {
            add_package(scope, package);
        }
        scope.packages.extend(packages::node_folders(project));
        environments.push(project.join(".venv"));
        if let Some(root) = workspace::root_of(project).filter(|root| root != project) {
            let names = LOCK_FILES.iter().chain(WORKSPACE_FILES);
            let files = names.map(|name| root.join(name));
            scope.files.extend(files.filter(|file| file.is_file()));
            environments.push(root.join(".venv"));
            scope.workspace = Some(root);
        }
    }
    let folders = environments
        .iter()
        .flat_map(|it| packages::python_folders(it));
    scope.packages.extend(folders);
    // A binary's packages are settled by its build.
    if scope.script.is_none() && matches!(scope.build, Build::Elsewhere { .. }) {
        scope.packages.clear();
    }
    scope.packages = scope.packages.iter().map(|it| real(it)).collect();
    scope.packages.sort();
    scope.packages.dedup();
}

/// Adds a package that the server depends on, whose own build output may be what is imported.
fn add_package(scope: &mut Scope, package: PathBuf) {
    if scope.roots.iter().any(|root| root.path == package) {
        return;
    }
    let mut build = None;
    match project::package_output(&package) {
        Some(output) if scope.build == Build::OnStart => scope.excluded.push(output),
        Some(output) => {
            add_root(scope, output.clone(), RootKind::Output);
            build = Some(built_elsewhere(&package, output));
        }
        None => {}
    }
    let (path, kind) = (package, RootKind::Project);
    scope.roots.push(Root { path, kind, build });
}

fn project_of(scope: &Scope, launch: &Launch, builds: bool) -> Option<PathBuf> {
    let entry = launch.entry.as_ref().map(|entry| real(entry.path()));
    let folder = entry.as_deref().and_then(Path::parent);
    let marked = folder.and_then(project::nearest);
    let is_inside = |named: &PathBuf| marked.as_ref().is_none_or(|own| own.starts_with(named));
    if let Some(project) = launch.project.clone().filter(is_inside).or(marked) {
        return Some(project);
    }
    let here = || {
        let unmarked = || Some(scope.cwd.clone()).filter(|cwd| !project::is_shared(cwd));
        project::nearest(&scope.cwd).or_else(unmarked)
    };
    match (&launch.entry, folder) {
        (Some(Entry::Script(_)), Some(folder)) => {
            let above_output = folder.parent().filter(|parent| {
                OUTPUT_FOLDERS.has(kinds::name(folder)) && !project::is_shared(parent)
            });
            let built_here = here().filter(|here| builds && folder.starts_with(here));
            built_here.or_else(|| Some(above_output.unwrap_or(folder).to_owned()))
        }
        _ if builds => here(),
        _ => None,
    }
}

fn add_project(scope: &mut Scope, project: &Path) {
    if project::is_shared(project) {
        return add_root(scope, project.to_owned(), RootKind::Shallow);
    }
    add_root(scope, project.to_owned(), RootKind::Project);
    let shared = project::shared_folders().into_iter();
    scope
        .excluded
        .extend(shared.filter(|folder| folder.starts_with(project)));
}

fn add_root(scope: &mut Scope, path: PathBuf, kind: RootKind) {
    if scope.roots.iter().all(|root| root.path != path) {
        scope.roots.push(Root {
            path,
            kind,
            build: None,
        });
    }
}

fn cover_script(scope: &mut Scope, named: PathBuf) {
    let script = real(&named);
    let own_project = script.parent().and_then(project::nearest);
    let project = own_project.unwrap_or_else(|| scope.project_root.clone());
    let output = project::output_folder(&project, &script)
        .or_else(|| project::output_behind(&project, &script));
    if scope.build == Build::OnStart {
        // A script that is not there yet can only be what the build is about to write.
        let awaited = || (!script.exists()).then(|| top_level(&project, &script));
        scope.excluded.extend(output.or_else(awaited));
        if !kinds::is_code(kinds::extension(&script)) && !scope.excludes(&script) {
            scope.files.push(named);
        }
    } else {
        if let Some(output) = output {
            add_root(scope, output.clone(), RootKind::Output);
            scope.build = built_elsewhere(&project, output);
        } else if project::is_compiled_in_place(&script) {
            scope.build = built_elsewhere(&project, script.clone());
        }
        scope.files.push(named);
    }
    scope.script = Some(script);
}

fn cover_binary(scope: &mut Scope, binary: PathBuf, has_project: bool) {
    if scope.build == Build::OnStart {
        return scope.excluded.extend([real(&binary), binary]);
    }
    if has_project {
        scope.build = built_elsewhere(&scope.project_root, binary.clone());
    }
    scope.files.push(binary);
}

pub(super) fn adjusted(mut scope: Scope, options: &WatchOptions) -> anyhow::Result<Scope> {
    scope.poll = options.poll;
    for list in &options.ext {
        scope.extensions.push(extension(list)?);
    }
    for glob in &options.ignore {
        globs::validate(glob)?;
        scope.ignore.push(anchored(&scope, glob));
    }
    let globs = Globs::parse(&scope.ignore.join("\n"));
    let bases = [scope.project_root.as_path(), scope.cwd.as_path()];
    scope.files.retain(|file| !globs.hide_file(&bases, file));
    scope
        .arguments
        .retain(|file| !globs.hide_file(&bases, file));
    let replacing = options
        .watch
        .iter()
        .map(|it| (it, "--watch", RootKind::Named));
    let added = options
        .watch_also
        .iter()
        .map(|it| (it, "--watch-also", RootKind::Added));
    for (named, flag, kind) in replacing.chain(added) {
        let path = in_real_folder(&scope.cwd.join(named));
        match path.metadata() {
            Ok(found) if found.is_dir() => {
                scope.excluded.retain(|output| !path.starts_with(output));
                let path = real(&path);
                scope
                    .roots
                    .retain(|root| root.path != path || root.kind == RootKind::Output);
                add_root(&mut scope, path, kind);
            }
            Ok(_) => scope.files.push(path),
            Err(error) => {
                let error = format!("cannot watch {}: {error}", named.display());
                let cwd = scope.cwd.display();
                let hint = format!("{flag} takes a file or folder, not a glob, found from {cwd}");
                return Err(Hinted::new(error, hint).into());
            }
        }
    }
    let own_files = options.own_files.iter();
    scope
        .excluded
        .extend(own_files.map(|file| in_real_folder(&scope.cwd.join(file))));
    scope.files.sort();
    scope.files.dedup();
    Ok(scope)
}

/// `glob` in `.gitignore` terms, where neither `./x` nor an absolute path would match.
fn anchored(scope: &Scope, glob: &str) -> String {
    let bases = [Path::new("."), &scope.project_root, &scope.cwd];
    let relative = bases
        .iter()
        .find_map(|base| Path::new(glob).strip_prefix(base).ok());
    relative.map_or_else(|| glob.to_owned(), |rest| format!("/{}", rest.display()))
}

fn built_elsewhere(project: &Path, output: PathBuf) -> Build {
    let languages = [
        ("Cargo.toml", "rs"),
        ("go.mod", "go"),
        ("tsconfig.json", "ts tsx mts cts"),
    ];
    let used = languages
        .iter()
        .filter(|(manifest, _)| project.join(manifest).is_file());
    let sources = used
        .flat_map(|(_, extensions)| extensions.split(' ').map(str::to_owned))
        .collect();
    Build::Elsewhere { output, sources }
}

/// The folder directly in `project` that holds `file`, or `file` itself if that could hold sources.
fn top_level(project: &Path, file: &Path) -> PathBuf {
    let top = file.ancestors().find(|path| path.parent() == Some(project));
    let top = top.filter(|top| !top.exists() || kinds::name(top) == "lib");
    top.unwrap_or(file).to_owned()
}

fn extension(given: &str) -> Result<String, Hinted> {
    let extension = given.trim().trim_start_matches(['*', '.']);
    if extension.is_empty() || extension.contains(['/', '\\', '*', ' ']) {
        let error = format!("{given:?} is not a file extension");
        return Err(Hinted::new(error, "list them as in --ext md,json"));
    }
    Ok(format!(".{extension}"))
}
