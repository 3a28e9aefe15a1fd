//! Makes a scope from what a command runs, and from what the server then reports.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::kinds::{self, LOCK_FILES, OUTPUT_FOLDERS};
use super::scope::Start;
use super::target::{EntryPoint, Target};
use super::{Build, Root, RootKind, Scope, WatchOptions, dependencies, folders, python};
use crate::files::paths::{self, in_real_folder, real};
use crate::launch;
use crate::text::Hinted;

/// The files at the top of a workspace that bear on every member, lock files aside.
const WORKSPACE_FILES: [&str; 3] = ["package.json", "pnpm-workspace.yaml", "pyproject.toml"];

impl Scope {
    /// The code that `command` runs. Reads a few manifests, and walks no tree.
    pub(crate) fn infer(
        command: &[OsString],
        cwd: &Path,
        options: &WatchOptions,
    ) -> Result<Self, Hinted> {
        options.adjust(inferred(command, cwd, options, None))
    }

    /// The code of the built-in server: this executable, and whatever `--watch` names.
    pub(crate) fn of_executable(
        executable: &Path,
        cwd: &Path,
        options: &WatchOptions,
    ) -> Result<Self, Hinted> {
        let mut scope = Self::empty(cwd);
        let executable = in_real_folder(&scope.cwd.join(executable));
        if options.build.is_some() && !options.watch.is_empty() {
            scope.build = Build::OnStart;
            scope.excluded.push(executable);
        } else {
            scope.files.push(executable);
        }
        options.adjust(scope)
    }

    /// The scope as the command reads now, if that differs. `loaded` outranks the command's script.
    pub(crate) fn read_again(&self, loaded: Option<&Path>) -> Option<Self> {
        if self.start.command.is_empty() {
            return None;
        }
        let mut scope = inferred(&self.start.command, &self.cwd, &self.options, loaded);
        // An output that was known only by being missing is there by now.
        if scope.build == Build::OnStart {
            scope.excluded.extend(self.excluded.iter().cloned());
        }
        let scope = self.options.adjust(scope).ok()?;
        // Code that has gone missing is still to be watched for.
        let is_lost = scope.roots.is_empty() && !self.roots.is_empty();
        (!is_lost && scope != *self).then_some(scope)
    }

    /// The script that really runs, going by the `scripts` that a server has loaded or started, in
    /// their order. `None` if they add nothing to what the command says.
    pub(crate) fn entry_among<'a>(&self, scripts: &'a [PathBuf]) -> Option<&'a PathBuf> {
        let is_named = self.start.source_file().is_some()
            || scripts
                .iter()
                .any(|it| Some(it) == self.start.script.as_ref());
        let is_source = |script: &&PathBuf| kinds::is_code(paths::extension(script));
        let first = scripts.iter().find(is_source).filter(|_| !is_named);
        let own_project = first.and_then(|script| folders::nearest(script.parent()?));
        let project = own_project.as_ref().unwrap_or(&self.project_root);
        let configured = folders::typescript_output(project);
        let built = Vec::from_iter(scripts.iter().filter(|script| {
            configured.as_ref().is_some_and(|it| script.starts_with(it))
                || folders::usual_output(project, script).is_some()
        }));
        // Where most of the code is a build's output, the rest only launches it.
        let is_output = 2 * built.len() >= scripts.len();
        built.first().copied().filter(|_| is_output).or(first)
    }
}

fn inferred(
    command: &[OsString],
    cwd: &Path,
    options: &WatchOptions,
    loaded: Option<&Path>,
) -> Scope {
    let mut scope = Scope::empty(cwd);
    let launch = launch::read(command, &scope.cwd);
    let mut target = Target::of(&launch);
    let has_steps = target.builds
        || launch.leaves().count() > 1
        || matches!(target.entry, Some(EntryPoint::Wrapper(_)));
    let has_preload = !options.no_preload && !target.runs_cached_copy;
    scope.start = Start {
        command: command.to_vec(),
        is_elsewhere: command.is_empty(),
        script: match &target.entry {
            Some(EntryPoint::Script(script)) => Some(real(script)),
            _ => None,
        },
        prepares: has_steps && !target.runtimes.is_empty(),
        runtimes: target.runtimes.drain(..).filter(|_| has_preload).collect(),
        installs: target.writes_lock_file || options.build.is_some(),
        runs_cached_copy: target.runs_cached_copy && options.build.is_none(),
        bytecode_prefix: target.bytecode_prefix.take(),
        ..Start::default()
    };
    if let Some(script) = loaded {
        let named = target.entry.replace(EntryPoint::Script(script.to_owned()));
        let named = named.map(|entry| entry.path().to_owned());
        target
            .files
            .extend(named.filter(|path| real(path) != script));
    }
    cover(&mut scope, target, options);
    scope.start.files.clone_from(&scope.files);
    scope
        .start
        .files
        .retain(|it| Some(it) != scope.script.as_ref());
    scope.start.packages.clone_from(&scope.packages);
    options.replace(&mut scope);
    scope
}

fn cover(scope: &mut Scope, mut target: Target, options: &WatchOptions) {
    let builds = options.build.is_some() || target.builds;
    scope.files = std::mem::take(&mut target.files);
    let project = project_of(scope, &target, builds);
    if let Some(project) = &project {
        scope.project_root.clone_from(project);
        add_project(scope, project);
    }
    if let Some(named) = &target.project {
        add_project(scope, named);
    }
    if builds {
        scope.build = Build::OnStart;
        scope.excluded.extend(target.outputs);
        scope
            .excluded
            .extend(folders::typescript_output(&scope.project_root));
        if let Some(build) = &options.build {
            scope
                .excluded
                .extend(Target::of(&launch::read_line(build, &scope.project_root)).outputs);
        }
    }
    match target.entry {
        Some(EntryPoint::Script(script) | EntryPoint::Wrapper(script)) => {
            cover_script(scope, script)
        }
        Some(EntryPoint::Binary(binary)) => cover_binary(scope, binary, project.is_some()),
        None => {}
    }
    cover_dependencies(scope, target.environment.as_deref());
    // A build that writes into the project's own folder cannot take all of it out of view.
    let sources = scope.project_root.join("src");
    scope.excluded.retain(|output| !sources.starts_with(output));
    if builds {
        let is_output = |file: &PathBuf| scope.excluded.iter().any(|it| file.starts_with(it));
        scope.files.retain(|file| !is_output(file));
    }
    target.arguments.retain(|file| {
        let is_script = scope.script.as_ref() == Some(&real(file));
        !is_script && !scope.files.contains(file) && !scope.excludes(file)
    });
    target.arguments.sort();
    target.arguments.dedup();
    scope.arguments = target.arguments;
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
        for package in dependencies::of(project) {
            add_package(scope, package);
        }
        scope
            .packages
            .extend(folders::node_package_records(project));
        environments.push(project.join(".venv"));
        if let Some(root) = dependencies::workspace_of(project).filter(|root| root != project) {
            let names = LOCK_FILES.iter().chain(WORKSPACE_FILES);
            let files = names.map(|name| root.join(name));
            scope.files.extend(files.filter(|file| file.is_file()));
            environments.push(root.join(".venv"));
            scope.workspace = Some(root);
        }
    }
    let folders = environments
        .iter()
        .flat_map(|it| python::package_folders(it));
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
    match folders::package_output(&package) {
        Some(output) if scope.build == Build::OnStart => scope.excluded.push(output),
        Some(output) => {
            scope.add_root(output.clone(), RootKind::Output);
            build = Some(built_elsewhere(&package, output));
        }
        None => {}
    }
    let (path, kind) = (package, RootKind::Project);
    scope.roots.push(Root { path, kind, build });
}

fn project_of(scope: &Scope, target: &Target, builds: bool) -> Option<PathBuf> {
    let entry = target.entry.as_ref().map(|entry| real(entry.path()));
    let folder = entry.as_deref().and_then(Path::parent);
    let marked = folder.and_then(folders::nearest);
    let is_inside = |named: &PathBuf| marked.as_ref().is_none_or(|own| own.starts_with(named));
    if let Some(project) = target.project.clone().filter(is_inside).or(marked) {
        return Some(project);
    }
    let here = || {
        let unmarked = || Some(scope.cwd.clone()).filter(|cwd| !folders::is_shared(cwd));
        folders::nearest(&scope.cwd).or_else(unmarked)
    };
    match (&target.entry, folder) {
        (Some(EntryPoint::Script(_) | EntryPoint::Wrapper(_)), Some(folder)) => {
            let above_output = folder.parent().filter(|parent| {
                OUTPUT_FOLDERS.has(paths::name(folder)) && !folders::is_shared(parent)
            });
            let built_here = here().filter(|here| builds && folder.starts_with(here));
            built_here.or_else(|| Some(above_output.unwrap_or(folder).to_owned()))
        }
        _ if builds => here(),
        _ => None,
    }
}

fn add_project(scope: &mut Scope, project: &Path) {
    if folders::is_shared(project) {
        return scope.add_root(project.to_owned(), RootKind::Shallow);
    }
    scope.add_root(project.to_owned(), RootKind::Project);
    let shared = folders::shared_folders().into_iter();
    scope
        .excluded
        .extend(shared.filter(|folder| folder.starts_with(project)));
}

fn cover_script(scope: &mut Scope, named: PathBuf) {
    let script = real(&named);
    let own_project = script.parent().and_then(folders::nearest);
    let project = own_project.unwrap_or_else(|| scope.project_root.clone());
    let output = folders::output_folder(&project, &script)
        .or_else(|| folders::output_behind(&project, &script));
    if scope.build == Build::OnStart {
        // A script that is not there yet can only be what the build is about to write.
        let awaited = || (!script.exists()).then(|| top_level(&project, &script));
        scope.excluded.extend(output.or_else(awaited));
        if !kinds::is_code(paths::extension(&script)) && !scope.excludes(&script) {
            scope.files.push(named);
        }
    } else {
        if let Some(output) = output {
            scope.add_root(output.clone(), RootKind::Output);
            scope.build = built_elsewhere(&project, output);
        } else if folders::is_compiled_in_place(&script) {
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
    let top = top.filter(|top| !top.exists() || paths::name(top) == "lib");
    top.unwrap_or(file).to_owned()
}
