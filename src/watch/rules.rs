//! Says whether a file or folder below a root counts: by its name, `--ignore` and `.gitignore`.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use super::globs::Globs;
use super::kinds::{
    self, ASSET_FOLDERS, FOREIGN_MARKERS, LOCK_FILES, MANIFESTS, OUTPUT_FOLDERS, SIDE_FOLDERS,
    TEST_FOLDERS,
};
use super::project;
use super::scope::{Build, Root, RootKind, Scope};
use crate::text_file;

/// Why a file is watched.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum FileRole {
    /// A change to it calls for a reload.
    Runs,
    /// The same, and it is what a build outside the proxy wrote.
    Output,
    /// A change to it does nothing until that build is run.
    Source,
}

pub(super) struct Rules {
    pub(super) scope: Scope,
    globs: Globs,
    /// By the folder that each is in, with the text that it was made from.
    gitignores: HashMap<PathBuf, (String, Globs)>,
}

impl Rules {
    pub(super) fn new(scope: Scope) -> Self {
        Self {
            globs: Globs::parse(&scope.ignore.join("\n")),
            gitignores: HashMap::new(),
            scope,
        }
    }

    /// Reads the `.gitignore` in `folder`, and returns whether it is not what it was.
    pub(super) fn read_gitignore(&mut self, folder: &Path) -> bool {
        self.set_gitignore(folder, text_file::lossy(&folder.join(".gitignore")))
    }

    /// The same for those between a project and the top of its repository.
    pub(super) fn read_gitignores_above(&mut self, root: &Path) -> bool {
        let above: Vec<_> = project::ancestors(root).skip(1).collect();
        let in_repository = above.last().is_some_and(|top| top.join(".git").exists());
        if !in_repository {
            return false;
        }
        above.iter().fold(false, |changed, folder| {
            self.read_gitignore(folder) | changed
        })
    }

    pub(super) fn forget_gitignore(&mut self, folder: &Path) {
        self.gitignores.remove(folder);
    }

    fn set_gitignore(&mut self, folder: &Path, text: String) -> bool {
        let known = self.gitignores.get(folder).map_or("", |(text, _)| text);
        let changed = known != text;
        if changed {
            let globs = Globs::parse(&text);
            self.gitignores.insert(folder.to_owned(), (text, globs));
        }
        changed
    }

    /// Whether a walk gets to `folder` from a root without going through a link.
    pub(super) fn reaches(&self, folder: &Path) -> bool {
        self.scope.roots.iter().any(|root| {
            let mut steps = folder.ancestors().take_while(|step| *step != root.path);
            folder.starts_with(&root.path) && steps.all(|step| self.admits_folder(root, step))
        })
    }

    /// Whether `--ignore` covers `path`, or a folder above it.
    pub(super) fn is_ignored_by_option(&self, path: &Path) -> bool {
        if self.scope.ignore.is_empty() {
            return false;
        }
        let mut bases = vec![self.scope.project_root.as_path(), &self.scope.cwd];
        bases.extend(self.scope.roots.iter().map(|root| root.path.as_path()));
        // A pattern with no slash also matches a loaded file that is far from all of these.
        if !bases.iter().any(|base| path.starts_with(base)) {
            bases.extend(path.parent());
        }
        self.globs.hide_file(&bases, path)
    }

    /// Whether no change to `path` counts, even if the server uses it.
    pub(super) fn is_left_out(&self, path: &Path) -> bool {
        let is_script = self.scope.script.as_deref() == Some(path);
        !is_script && (self.scope.excludes(path) || self.is_ignored_by_option(path))
    }

    /// Whether a flag has asked for `file`, so that it counts even if the server has not loaded it.
    pub(super) fn is_requested(&self, file: &Path) -> bool {
        let is_added = |root: &Root| root.kind == RootKind::Added && file.starts_with(&root.path);
        self.has_added_extension(kinds::name(file)) || self.scope.roots.iter().any(is_added)
    }

    /// Whether git ignores a file whose folder is walked.
    pub(super) fn is_gitignored_file(&self, root: &Root, file: &Path) -> bool {
        self.gitignored(root, file, false)
    }

    pub(super) fn role_of_named(&self, file: &Path) -> Option<FileRole> {
        if !self.scope.files.iter().any(|named| named == file) {
            None
        } else if self.scope.outputs().any(|output| file.starts_with(output)) {
            Some(FileRole::Output)
        } else {
            Some(FileRole::Runs)
        }
    }

    pub(super) fn admits_folder(&self, root: &Root, folder: &Path) -> bool {
        if root.kind == RootKind::Shallow || self.scope.excludes(folder) {
            return false;
        }
        if let Some(ignored) = self.ignored_by_option(root, folder, true) {
            return !ignored;
        }
        let script = self.scope.script.as_deref();
        if script.is_some_and(|script| script.starts_with(folder)) {
            // When each start builds, an ignored folder that holds the script is the output.
            return self.scope.build != Build::OnStart || !self.gitignored(root, folder, true);
        }
        let name = kinds::name(folder);
        !(name.starts_with('.')
            || kinds::is_dependency_folder(name)
            || TEST_FOLDERS.has(name)
            || self.gitignored(root, folder, true)
            || self.is_usual_output(root, folder)
            || FOREIGN_MARKERS
                .iter()
                .any(|file| folder.join(file).exists()))
    }

    fn is_usual_output(&self, root: &Root, folder: &Path) -> bool {
        let (name, Some(parent)) = (kinds::name(folder), folder.parent()) else {
            return false;
        };
        match name {
            "target" if parent.join("Cargo.toml").exists() => true,
            "bin" | "obj" => project::has_dotnet_project(parent),
            // With no build in sight, `dist` may well be what the server loads.
            _ if *self.scope.build_of(root) == Build::None || root.kind == RootKind::Output => {
                false
            }
            _ => {
                OUTPUT_FOLDERS.has(name)
                    && (parent == self.scope.project_root || project::has_manifest(parent))
            }
        }
    }

    pub(super) fn role(&self, root: &Root, file: &Path) -> Option<FileRole> {
        let name = file.file_name()?.to_string_lossy();
        let by_name = self.counts_by_name(root, file, &name);
        if (!by_name && self.scope.ignore.is_empty()) || self.scope.excludes(file) {
            return None;
        }
        let by_option = self.ignored_by_option(root, file, false);
        if by_option.unwrap_or(!by_name) {
            return None;
        }
        if kinds::is_env_file(&name) {
            return Some(FileRole::Runs);
        }
        let build = self.scope.build_of(root);
        if *build != Build::None && project::is_compiled_in_place(file) {
            return (*build != Build::OnStart).then_some(FileRole::Output);
        }
        if by_option.is_none() && self.gitignored(root, file, false) {
            return None;
        }
        match build {
            Build::OnStart => Some(FileRole::Runs),
            _ if root.kind == RootKind::Output => Some(FileRole::Output),
            _ if root.kind == RootKind::Added => Some(FileRole::Runs),
            Build::None => Some(FileRole::Runs),
            Build::Elsewhere { sources, .. } => self.role_beside_output(root, file, sources),
        }
    }

    /// A file that no build reads must not be a source: it would stay newer than the output.
    fn role_beside_output(&self, root: &Root, file: &Path, sources: &[String]) -> Option<FileRole> {
        let (name, extension) = (kinds::name(file), kinds::extension(file));
        let is_in_src = file.starts_with(root.path.join("src"));
        let is_built = match sources {
            [] => kinds::is_code(extension),
            listed => listed.iter().any(|source| source == extension),
        };
        if SIDE_FOLDERS
            .iter()
            .any(|folder| file.starts_with(root.path.join(folder)))
        {
            return None;
        }
        if is_built || is_in_src {
            return (!name.contains(".config.")).then_some(FileRole::Source);
        }
        // A script's packages are looked up as it starts; a binary's were settled by its build.
        let is_manifest = LOCK_FILES.has(name) || MANIFESTS.has(name);
        let is_read_at_start = self.has_added_extension(name)
            || is_in_asset_folder(root, file)
            || (is_manifest && self.scope.script.is_some());
        is_read_at_start.then_some(FileRole::Runs)
    }

    fn counts_by_name(&self, root: &Root, file: &Path, name: &str) -> bool {
        let extension = kinds::extension(file);
        let is_wanted = kinds::is_code(extension)
            || kinds::is_env_file(name)
            || kinds::is_project_file(name, extension)
            || self.has_added_extension(name)
            || (root.kind == RootKind::Added
                && (kinds::is_asset(extension) || kinds::may_be_data(file)))
            || (root.kind == RootKind::Output && kinds::is_compiled(extension))
            || (kinds::is_asset(extension) && is_in_asset_folder(root, file));
        is_wanted
            && (self.scope.script.as_deref() == Some(file)
                || !(kinds::is_dropping(name) || is_test(name)))
    }

    fn has_added_extension(&self, name: &str) -> bool {
        let mut extensions = self.scope.extensions.iter();
        extensions.any(|extension| name.ends_with(extension))
    }

    fn ignored_by_option(&self, root: &Root, path: &Path, is_folder: bool) -> Option<bool> {
        if self.scope.ignore.is_empty() {
            return None;
        }
        [&self.scope.project_root, &self.scope.cwd, &root.path]
            .iter()
            .find_map(|base| self.globs.verdict(path.strip_prefix(base).ok()?, is_folder))
    }

    fn gitignored(&self, root: &Root, path: &Path, is_folder: bool) -> bool {
        if self.gitignores.is_empty() || root.kind == RootKind::Output {
            return false;
        }
        let verdict = |folder: &Path| {
            let (_, globs) = self.gitignores.get(folder)?;
            let ignored = globs.verdict(path.strip_prefix(folder).ok()?, is_folder)?;
            // A repository that ignores the whole project says nothing about the files in it.
            let applies = folder.starts_with(&root.path)
                || (root.kind == RootKind::Project
                    && !globs.hide_file(&[folder], &root.path.join("any file")));
            applies.then_some(ignored)
        };
        path.ancestors().skip(1).find_map(verdict).unwrap_or(false)
    }
}

fn is_test(name: &str) -> bool {
    !kinds::is_env_file(name) && kinds::is_test_file(name)
}

fn is_in_asset_folder(root: &Root, file: &Path) -> bool {
    // A project that happens to be called `prompts` is not all assets.
    let counts = |folder: &&Path| {
        folder.starts_with(&root.path)
            && (matches!(root.kind, RootKind::Named | RootKind::Added) || *folder != root.path)
    };
    let mut folders = file.ancestors().skip(1).take_while(counts);
    folders.any(|folder| ASSET_FOLDERS.has(kinds::name(folder)))
}
