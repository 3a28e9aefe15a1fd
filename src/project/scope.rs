//! The folders and files that are a server's code, and how they become what runs.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::{WatchOptions, dependencies, folders, kinds};
use crate::files::paths;
use crate::preload::{Cold, Runtime};

/// Where a server's code is. Every path in it is absolute.
///
/// What `Rules` needs of it is stored in `reload.json`, for the hook of a server with no proxy.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(Debug))]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Scope {
    /// Where `--build` runs: the cwd, if there is no project.
    pub(crate) project_root: PathBuf,
    pub(crate) cwd: PathBuf,
    pub(crate) roots: Vec<Root>,
    /// Files that count whatever their name, and whether or not they exist yet.
    pub(crate) files: Vec<PathBuf>,
    /// The script that runs: the folders above it are entered whatever they are called.
    pub(crate) script: Option<PathBuf>,
    /// Files and folders that are written by a build or by the proxy itself.
    pub(super) excluded: Vec<PathBuf>,
    pub(crate) build: Build,
    pub(super) ignore: Vec<String>,
    pub(super) extensions: Vec<String>,
    /// The files and folders that record which packages are installed.
    pub(crate) packages: Vec<PathBuf>,
    /// The workspace that the project is a member of.
    pub(crate) workspace: Option<PathBuf>,
    /// `--watch` has replaced what was inferred.
    pub(crate) is_replaced: bool,
    /// The files that the arguments name. They are not stored, since arguments may be secrets.
    #[serde(skip)]
    pub(crate) arguments: Vec<PathBuf>,
    #[serde(skip)]
    pub(crate) start: Start,
    #[serde(skip)]
    pub(crate) options: WatchOptions,
}

/// What a start of the command involves, whether or not that is watched.
#[derive(Clone, Default, PartialEq)]
#[cfg_attr(test, derive(Debug))]
pub(crate) struct Start {
    /// Empty for the built-in server.
    pub(super) command: Vec<OsString>,
    /// The script that the command names.
    pub(crate) script: Option<PathBuf>,
    /// The runtimes that get the preload.
    pub(crate) runtimes: Vec<Runtime>,
    /// What it reads before the project's code runs.
    pub(crate) files: Vec<PathBuf>,
    pub(crate) packages: Vec<PathBuf>,
    /// It first runs a build or another step, which may depend on anything.
    pub(super) prepares: bool,
    /// It brings the lock file and the packages up to date, as `uv run` and `cargo run` do.
    pub(crate) installs: bool,
    /// There is no command: something else starts the server, at times that are not known.
    pub(crate) is_elsewhere: bool,
    /// It runs the code as it was when the manifest last changed.
    pub(crate) runs_cached_copy: bool,
    /// Where it has Python keep its bytecode.
    pub(crate) bytecode_prefix: Option<PathBuf>,
}

impl Start {
    pub(crate) fn has_command(&self) -> bool {
        !self.command.is_empty()
    }

    /// The script, unless it has no extension, and so may be only a launcher.
    pub(crate) fn source_file(&self) -> Option<&PathBuf> {
        self.script
            .as_ref()
            .filter(|it| kinds::is_code(paths::extension(it)))
    }
}

/// A package whose build output the server runs, and which nothing in its command builds.
pub(crate) struct Built {
    pub(crate) package: PathBuf,
    pub(crate) output: PathBuf,
    pub(crate) is_javascript: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Root {
    pub(crate) path: PathBuf,
    pub(crate) kind: RootKind,
    /// For a package with an output of its own; the rest are built as the scope says.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) build: Option<Build>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum RootKind {
    Project,
    /// Only the files directly in it: a script's own folder, when that is `$HOME` or the like.
    Shallow,
    /// Given by `--watch`, so `.gitignore` files above it have no say.
    Named,
    /// Given by `--watch-also`, so as for `--watch`, and its files count whether or not they are loaded.
    Added,
    /// The build output that the command runs.
    Output,
}

/// How the sources become what runs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Build {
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
    pub(super) fn empty(cwd: &Path) -> Self {
        let cwd = paths::real(cwd);
        Self {
            project_root: cwd.clone(),
            cwd,
            ..Self::default()
        }
    }

    pub(super) fn add_root(&mut self, path: PathBuf, kind: RootKind) {
        if self.roots.iter().all(|root| root.path != path) {
            let build = None;
            self.roots.push(Root { path, kind, build });
        }
    }

    pub(crate) fn has_preload(&self) -> bool {
        !self.start.runtimes.is_empty()
    }

    /// Why no start of this command can be warm.
    pub(crate) fn warm_obstacle(&self) -> Option<Cold> {
        if self.start.prepares {
            Some(Cold::CommandPrepares)
        } else if self.start.runtimes.iter().all(|it| *it == Runtime::Bun) {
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
        let extension = self.script.as_deref().map(paths::extension);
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
        built.sort_by_cached_key(|it| dependencies::of(&it.package).len());
        built
    }

    /// The files that are watched by name. A script outside `--watch` is, for the sake of a note.
    pub(crate) fn named_files(&self) -> impl Iterator<Item = &PathBuf> {
        let script = self
            .script
            .iter()
            .filter(|it| self.is_replaced && !self.is_in_a_root(it));
        self.files.iter().chain(&self.arguments).chain(script)
    }

    pub(super) fn holds_script(&self, folder: &Path) -> bool {
        self.script
            .as_ref()
            .is_some_and(|it| it.starts_with(folder))
    }

    pub(crate) fn build_of<'a>(&'a self, root: &'a Root) -> &'a Build {
        root.build.as_ref().unwrap_or(&self.build)
    }

    /// The outputs of builds that are run outside the proxy.
    pub(crate) fn outputs(&self) -> impl Iterator<Item = &Path> {
        let builds = self.roots.iter().filter_map(|root| root.build.as_ref());
        builds.chain([&self.build]).filter_map(|build| match build {
            Build::Elsewhere { output, .. } => Some(output.as_path()),
            Build::None | Build::OnStart => None,
        })
    }

    pub(crate) fn is_in_a_root(&self, path: &Path) -> bool {
        self.roots.iter().any(|root| match root.kind {
            RootKind::Shallow => path == root.path || path.parent() == Some(&root.path),
            _ => path.starts_with(&root.path),
        })
    }

    /// Whether `path` belongs to the server's own project or workspace, watched or not.
    pub(crate) fn is_in_project(&self, path: &Path) -> bool {
        let is_in_replaced = || {
            self.is_replaced
                && path.starts_with(&self.project_root)
                && !folders::is_shared(&self.project_root)
        };
        let is_in_workspace = self
            .workspace
            .as_ref()
            .is_some_and(|it| path.starts_with(it));
        self.is_in_a_root(path) || is_in_workspace || is_in_replaced()
    }

    /// `path` as a person would name it.
    pub(crate) fn display(&self, path: &Path) -> String {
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

    pub(crate) fn excludes(&self, path: &Path) -> bool {
        self.excluded
            .iter()
            .any(|excluded| path.starts_with(excluded))
    }
}
