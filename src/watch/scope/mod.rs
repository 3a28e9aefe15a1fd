//! Decides which folders and files are a server's code, from its command and the watch options.

mod infer;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::project::{self, in_real_folder, real};
use super::{command, index, kinds, workspace};
use crate::preload::{Cold, Runtime};

#[derive(Clone, Debug, Default)]
pub(crate) struct WatchOptions {
    pub(crate) watch: Vec<PathBuf>,
    pub(crate) watch_also: Vec<PathBuf>,
    pub(crate) no_preload: bool,
    pub(crate) warm: bool,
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
    /// The files that the arguments name. They are not stored, since arguments may be secrets.
    #[serde(skip)]
    pub(super) arguments: Vec<PathBuf>,
    /// The folders of installed packages.
    pub(super) packages: Vec<PathBuf>,
    /// The workspace that the project is a member of.
    pub(super) workspace: Option<PathBuf>,
    /// `--watch` has replaced what was inferred.
    pub(super) is_replaced: bool,
    /// The runtimes that get the preload.
    #[serde(skip)]
    pub(super) runtimes: Vec<Runtime>,
    /// Whether to keep a spare.
    #[serde(skip)]
    pub(super) warm: bool,
    #[serde(skip)]
    pub(super) launch: LaunchInputs,
    /// Where the command has Python keep its bytecode.
    #[serde(skip)]
    pub(super) bytecode_prefix: Option<PathBuf>,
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

/// A package whose build output the server runs, and which nothing in its command builds.
pub(crate) struct Built {
    pub(crate) package: PathBuf,
    pub(crate) output: PathBuf,
    pub(crate) is_javascript: bool,
}

/// What the command uses before the project's code runs, whether or not it is watched.
#[derive(Clone, Debug, Default)]
pub(super) struct LaunchInputs {
    pub(super) files: Vec<PathBuf>,
    pub(super) packages: Vec<PathBuf>,
    /// It first runs a build or another step, which may depend on anything.
    pub(super) prepares: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Root {
    pub(super) path: PathBuf,
    pub(super) kind: RootKind,
    /// For a package with an output of its own; the rest are built as the scope says.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) build: Option<Build>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum RootKind {
    Project,
    /// Only the files directly in it: a script's own folder, when that is `$HOME` or the like.
    Shallow,
    /// Given by `--watch`, so `.gitignore` files above it have no say.
    Named,
    /// Given by `--watch-also`: the same, and its files count whether or not they are loaded.
    Added,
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
        let prepares = launch.prepares();
        infer::cover(&mut scope, launch, options);
        scope.launch = LaunchInputs {
            files: scope.files.clone(),
            packages: scope.packages.clone(),
            prepares,
        };
        scope
            .launch
            .files
            .retain(|file| Some(file) != scope.script.as_ref());
        scope.warm = options.warm && scope.warm_obstacle().is_none();
        if !options.watch.is_empty() {
            scope.roots.clear();
            scope.files.clear();
            scope.arguments.clear();
            scope.packages.clear();
            scope.is_replaced = true;
            if scope.build != Build::OnStart {
                scope.build = Build::None;
            }
        }
        infer::adjusted(scope, options)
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
        infer::adjusted(scope, options)
    }

    /// Where `--build` runs: the cwd, if there is no project.
    pub(crate) fn project_root(&self) -> &Path {
        &self.project_root
    }

    pub(crate) fn has_preload(&self) -> bool {
        !self.runtimes.is_empty()
    }

    /// Why no start of this command can be warm.
    pub(crate) fn warm_obstacle(&self) -> Option<Cold> {
        if self.launch.prepares {
            Some(Cold::CommandPrepares)
        } else if self.runtimes.iter().all(|it| *it == Runtime::Bun) {
            Some(Cold::OtherRuntime)
        } else {
            None
        }
    }

    pub(crate) fn has_local_code(&self) -> bool {
        !self.roots.is_empty() || !self.files.is_empty()
    }

    /// What `--build` would have to build, each package after those that it depends on.
    pub(crate) fn built_elsewhere(&self) -> Vec<Built> {
        let extension = self.script.as_deref().map(kinds::extension);
        let runs_javascript = matches!(extension, Some("js" | "mjs" | "cjs"));
        let siblings = self
            .roots
            .iter()
            .filter_map(|root| Some((&root.path, root.build.as_ref()?)));
        let builds = siblings.chain([(&self.project_root, &self.build)]);
        let mut built = Vec::from_iter(builds.filter_map(|(package, build)| match build {
            Build::Elsewhere { output, .. } => Some(Built {
                package: package.clone(),
                output: output.clone(),
                is_javascript: runs_javascript || *package != self.project_root,
            }),
            Build::None | Build::OnStart => None,
        }));
        // A package depends, directly or not, on more than any of its dependencies does.
        built.sort_by_cached_key(|it| workspace::dependencies(&it.package).len());
        built
    }

    /// When the code last changed, in milliseconds since the epoch. Walks the whole scope.
    pub(crate) fn newest_change(&self) -> Option<u64> {
        index::survey::newest_change(self.clone())
    }

    pub(super) fn is_empty(&self) -> bool {
        !self.has_local_code() && self.arguments.is_empty()
    }

    /// The files that are watched by name. A script outside `--watch` is, for the sake of a note.
    pub(super) fn named_files(&self) -> impl Iterator<Item = &PathBuf> {
        let script = self
            .script
            .iter()
            .filter(|it| self.is_replaced && !self.is_in_a_root(it));
        self.files.iter().chain(&self.arguments).chain(script)
    }

    pub(super) fn names(&self, path: &Path) -> bool {
        self.named_files().any(|file| file == path)
    }

    pub(super) fn build_of<'a>(&'a self, root: &'a Root) -> &'a Build {
        root.build.as_ref().unwrap_or(&self.build)
    }

    /// The outputs of builds that are run outside the proxy.
    pub(super) fn outputs(&self) -> impl Iterator<Item = &Path> {
        let builds = self.roots.iter().filter_map(|root| root.build.as_ref());
        builds.chain([&self.build]).filter_map(|build| match build {
            Build::Elsewhere { output, .. } => Some(output.as_path()),
            Build::None | Build::OnStart => None,
        })
    }

    pub(super) fn is_in_a_root(&self, path: &Path) -> bool {
        self.roots.iter().any(|root| match root.kind {
            RootKind::Shallow => path == root.path || path.parent() == Some(&root.path),
            _ => path.starts_with(&root.path),
        })
    }

    /// Whether `path` belongs to the server's own project or workspace, watched or not.
    pub(super) fn is_in_project(&self, path: &Path) -> bool {
        let is_in_replaced = || {
            self.is_replaced
                && path.starts_with(&self.project_root)
                && !project::is_shared(&self.project_root)
        };
        let is_in_workspace = self
            .workspace
            .as_ref()
            .is_some_and(|it| path.starts_with(it));
        let is_gits = path.ancestors().any(|it| kinds::name(it) == ".git");
        !is_gits && (self.is_in_a_root(path) || is_in_workspace || is_in_replaced())
    }

    /// `path` as a person would name it.
    pub(super) fn display(&self, path: &Path) -> String {
        let top = self.workspace.as_ref().unwrap_or(&self.project_root);
        let bases = self
            .project_root
            .ancestors()
            .take_while(|it| it.starts_with(top));
        let relative = bases.enumerate().find_map(|(height, base)| {
            let up: PathBuf = std::iter::repeat_n("..", height).collect();
            let rest = path.strip_prefix(base).ok()?;
            (path != base).then(|| up.join(rest))
        });
        relative.as_deref().unwrap_or(path).display().to_string()
    }

    fn empty(cwd: &Path) -> Self {
        let cwd = real(cwd);
        Self {
            project_root: cwd.clone(),
            cwd,
            ..Self::default()
        }
    }

    pub(super) fn excludes(&self, path: &Path) -> bool {
        self.excluded
            .iter()
            .any(|excluded| path.starts_with(excluded))
    }
}

#[cfg(test)]
mod tests;
