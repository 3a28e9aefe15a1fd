//! Decides which folders and files are a server's code, from its command and the watch options.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::command::{self, Entry, Launch};
use super::globs::{self, Globs};
use super::kinds::{self, OUTPUT_FOLDERS};
use super::project::{self, in_real_folder, real};
use crate::hint::Hinted;

#[derive(Clone, Debug, Default)]
pub(crate) struct WatchOptions {
    pub(crate) watch: Vec<PathBuf>,
    pub(crate) ignore: Vec<String>,
    pub(crate) ext: Vec<String>,
    pub(crate) poll: Option<Duration>,
    /// The `--build` command, which may name its output.
    pub(crate) build: Option<String>,
    /// The proxy's trace and state files, which are never a change.
    pub(crate) own_files: Vec<PathBuf>,
}

/// Where a server's code is. Every path in it is absolute.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Scope {
    pub(super) project_root: PathBuf,
    pub(super) cwd: PathBuf,
    pub(super) roots: Vec<Root>,
    /// Files that count whatever their name, and whether or not they exist yet.
    pub(super) files: Vec<PathBuf>,
    /// The script that runs: the folders above it are entered whatever they are called.
    pub(super) script: Option<PathBuf>,
    /// Files and folders that are written by a build or by the proxy itself.
    pub(super) excluded: Vec<PathBuf>,
    pub(super) build: Build,
    /// Starting the server brings its lock file up to date, as `uv run` and `cargo run` do.
    pub(super) writes_lock_file: bool,
    /// A restart runs the code as it was when the manifest last changed.
    pub(super) runs_cached_copy: bool,
    pub(super) ignore: Vec<String>,
    pub(super) extensions: Vec<String>,
    pub(super) poll: Option<Duration>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Root {
    pub(super) path: PathBuf,
    pub(super) kind: RootKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum RootKind {
    Project,
    /// Only the files directly in it: a script's own folder, when that is `$HOME` or the like.
    Shallow,
    /// Given by `--watch`, so `.gitignore` files above it have no say.
    Named,
    /// The build output that the command runs.
    Output,
}

/// How the sources become what runs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum Build {
    /// They run as they are.
    #[default]
    None,
    /// Each start builds them, by `--build` or by the command itself.
    OnStart,
    /// Someone else builds them, so only the output is a reason to reload.
    Elsewhere {
        output: PathBuf,
        /// The extensions of the sources; none if the project's manifests do not settle them.
        sources: Vec<String>,
    },
}

impl Scope {
    /// The code that `command` runs. Reads a few manifests, and walks no tree.
    pub(crate) fn infer(
        command: &[OsString],
        cwd: &Path,
        options: &WatchOptions,
    ) -> anyhow::Result<Self> {
        let mut scope = Self::empty(cwd);
        let launch = command::read(command, &scope.cwd);
        scope.cover(launch, options);
        if !options.watch.is_empty() {
            scope.roots.clear();
            scope.files.clear();
            if scope.build != Build::OnStart {
                scope.build = Build::None;
            }
        }
        scope.adjusted(options)
    }

    /// The code of the built-in server: this executable, and whatever `--watch` names.
    pub(crate) fn of_executable(
        executable: &Path,
        cwd: &Path,
        options: &WatchOptions,
    ) -> anyhow::Result<Self> {
        let mut scope = Self::empty(cwd);
        let executable = in_real_folder(&scope.cwd.join(executable));
        if options.build.is_some() && !options.watch.is_empty() {
            scope.build = Build::OnStart;
            scope.excluded.push(executable);
        } else {
            scope.files.push(executable);
        }
        scope.adjusted(options)
    }

    /// Where `--build` runs: the cwd, if there is no project.
    pub(crate) fn project_root(&self) -> &Path {
        &self.project_root
    }

    pub(crate) fn has_local_code(&self) -> bool {
        !self.roots.is_empty() || !self.files.is_empty()
    }

    /// `path` as a person would name it.
    pub(super) fn display(&self, path: &Path) -> String {
        let relative = path.strip_prefix(&self.project_root).ok();
        let relative = relative.filter(|relative| !relative.as_os_str().is_empty());
        relative.unwrap_or(path).display().to_string()
    }

    fn empty(cwd: &Path) -> Self {
        let cwd = real(cwd);
        Self {
            project_root: cwd.clone(),
            cwd,
            ..Self::default()
        }
    }

    fn cover(&mut self, mut launch: Launch, options: &WatchOptions) {
        let builds = options.build.is_some() || launch.builds;
        self.writes_lock_file = launch.writes_lock_file || options.build.is_some();
        self.runs_cached_copy = launch.runs_cached_copy && options.build.is_none();
        self.files = std::mem::take(&mut launch.files);
        let project = self.project_of(&launch, builds);
        if let Some(project) = &project {
            self.project_root.clone_from(project);
            self.add_project(project);
        }
        if let Some(named) = &launch.project {
            self.add_project(named);
        }
        if builds {
            self.build = Build::OnStart;
            self.excluded.extend(launch.outputs);
            self.excluded
                .extend(project::typescript_output(&self.project_root));
            if let Some(build) = &options.build {
                self.excluded
                    .extend(command::outputs_of(build, &self.project_root));
            }
        }
        match launch.entry {
            Some(Entry::Script(script)) => self.cover_script(script),
            Some(Entry::Binary(binary)) => self.cover_binary(binary, project.is_some()),
            None => {}
        }
        // A build that writes into the project's own folder cannot take all of it out of view.
        let sources = self.project_root.join("src");
        self.excluded.retain(|output| !sources.starts_with(output));
    }

    fn project_of(&self, launch: &Launch, builds: bool) -> Option<PathBuf> {
        let entry = launch.entry.as_ref().map(|entry| real(entry.path()));
        let folder = entry.as_deref().and_then(Path::parent);
        let marked = folder.and_then(project::nearest);
        let is_inside = |named: &PathBuf| marked.as_ref().is_none_or(|own| own.starts_with(named));
        if let Some(project) = launch.project.clone().filter(is_inside).or(marked) {
            return Some(project);
        }
        let here = || {
            let unmarked = || Some(self.cwd.clone()).filter(|cwd| !project::is_shared(cwd));
            project::nearest(&self.cwd).or_else(unmarked)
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

    fn add_project(&mut self, project: &Path) {
        if project::is_shared(project) {
            return self.add_root(project.to_owned(), RootKind::Shallow);
        }
        self.add_root(project.to_owned(), RootKind::Project);
        let shared = project::shared_folders().into_iter();
        self.excluded
            .extend(shared.filter(|folder| folder.starts_with(project)));
        for companion in project::companions(project) {
            self.add_root(companion, RootKind::Project);
        }
    }

    fn add_root(&mut self, path: PathBuf, kind: RootKind) {
        if self.roots.iter().all(|root| root.path != path) {
            self.roots.push(Root { path, kind });
        }
    }

    fn cover_script(&mut self, named: PathBuf) {
        let script = real(&named);
        let own_project = script.parent().and_then(project::nearest);
        let project = own_project.unwrap_or_else(|| self.project_root.clone());
        let output = project::output_folder(&project, &script)
            .or_else(|| project::output_behind(&project, &script));
        if self.build == Build::OnStart {
            // A script that is not there yet can only be what the build is about to write.
            let awaited = || (!script.exists()).then(|| top_level(&project, &script));
            self.excluded.extend(output.or_else(awaited));
            if !kinds::is_code(kinds::extension(&script)) && !self.excludes(&script) {
                self.files.push(named);
            }
        } else {
            if let Some(output) = output {
                self.add_root(output.clone(), RootKind::Output);
                self.build = built_elsewhere(&project, output);
            } else if project::is_compiled_in_place(&script) {
                self.build = built_elsewhere(&project, script.clone());
            }
            self.files.push(named);
        }
        self.script = Some(script);
    }

    fn cover_binary(&mut self, binary: PathBuf, has_project: bool) {
        if self.build == Build::OnStart {
            return self.excluded.extend([real(&binary), binary]);
        }
        if has_project {
            self.build = built_elsewhere(&self.project_root, binary.clone());
        }
        self.files.push(binary);
    }

    pub(super) fn excludes(&self, path: &Path) -> bool {
        self.excluded
            .iter()
            .any(|excluded| path.starts_with(excluded))
    }

    fn adjusted(mut self, options: &WatchOptions) -> anyhow::Result<Self> {
        self.poll = options.poll;
        for list in &options.ext {
            self.extensions.push(extension(list)?);
        }
        for glob in &options.ignore {
            globs::validate(glob)?;
            self.ignore.push(self.anchored(glob));
        }
        let globs = Globs::parse(&self.ignore.join("\n"));
        let bases = [self.project_root.as_path(), self.cwd.as_path()];
        self.files.retain(|file| !globs.hide_file(&bases, file));
        for named in &options.watch {
            let path = in_real_folder(&self.cwd.join(named));
            match path.metadata() {
                Ok(found) if found.is_dir() => {
                    self.excluded.retain(|output| !path.starts_with(output));
                    self.add_root(real(&path), RootKind::Named);
                }
                Ok(_) => self.files.push(path),
                Err(error) => {
                    let error = format!("cannot watch {}: {error}", named.display());
                    let cwd = self.cwd.display();
                    let hint =
                        format!("--watch takes a file or folder, not a glob, found from {cwd}");
                    return Err(Hinted::new(error, hint).into());
                }
            }
        }
        let own_files = options.own_files.iter();
        self.excluded
            .extend(own_files.map(|file| in_real_folder(&self.cwd.join(file))));
        self.files.sort();
        self.files.dedup();
        Ok(self)
    }

    /// `glob` in `.gitignore` terms, where neither `./x` nor an absolute path would match.
    fn anchored(&self, glob: &str) -> String {
        let bases = [Path::new("."), &self.project_root, &self.cwd];
        let relative = bases
            .iter()
            .find_map(|base| Path::new(glob).strip_prefix(base).ok());
        relative.map_or_else(|| glob.to_owned(), |rest| format!("/{}", rest.display()))
    }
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

#[cfg(test)]
mod tests;
