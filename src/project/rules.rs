//! Gives each file below a root its role: by its name, `--ignore` and `.gitignore`.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use ignore::gitignore::{Gitignore, GitignoreBuilder};

use super::folders;
use super::kinds::{
    self, ASSET_FOLDERS, FOREIGN_MARKERS, LOCK_FILES, MANIFESTS, OUTPUT_FOLDERS, SIDE_FOLDERS,
    TEST_FOLDERS,
};
use super::scope::{Build, Root, RootKind, Scope};
use crate::files::paths::{extension, name};
use crate::files::text_file;

/// What a file is to the server, going by where it is and what it is called.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Role {
    /// Code, a manifest or an asset, which runs as it is or is built on each start.
    Code,
    /// What a build outside the proxy wrote.
    Output,
    /// What that build reads.
    Source,
    /// It may be configuration or data.
    Data,
    Test,
    Other,
}

pub(crate) struct Rules {
    pub(crate) scope: Scope,
    /// The patterns of `--ignore`.
    option: Gitignore,
    /// By the folder that each is in, with the text that it was made from.
    gitignores: HashMap<PathBuf, (String, Gitignore)>,
}

impl Rules {
    pub(crate) fn new(scope: Scope) -> Self {
        Self {
            option: patterns(&scope.ignore.join("\n")),
            gitignores: HashMap::new(),
            scope,
        }
    }

    pub(crate) fn set_scope(&mut self, scope: Scope) {
        let gitignores = std::mem::take(&mut self.gitignores);
        *self = Self {
            gitignores,
            ..Self::new(scope)
        };
    }

    /// Reads the `.gitignore` in `folder`, and for a project's root those up to the top of its
    /// repository. Returns whether any is not what it was.
    pub(crate) fn read_gitignores(&mut self, root: &Root, folder: &Path) -> bool {
        let mut places = vec![folder];
        if folder == root.path && root.kind == RootKind::Project {
            let above = Vec::from_iter(folders::ancestors(folder).skip(1));
            if above.last().is_some_and(|top| top.join(".git").exists()) {
                places.extend(above);
            }
        }
        let mut has_changed = false;
        for place in places {
            let text = text_file::lossy(&place.join(".gitignore"));
            if self.gitignores.get(place).map_or("", |(known, _)| known) != text {
                let patterns = patterns(&text);
                self.gitignores.insert(place.to_owned(), (text, patterns));
                has_changed = true;
            }
        }
        has_changed
    }

    /// Whether `--ignore` covers `path`, or a folder above it.
    pub(crate) fn is_ignored(&self, path: &Path) -> bool {
        if self.option.is_empty() {
            return false;
        }
        let mut bases = vec![self.scope.project_root.as_path(), &self.scope.cwd];
        bases.extend(self.scope.roots.iter().map(|root| root.path.as_path()));
        // A pattern with no slash also matches a loaded file that is far from all of these.
        if !bases.iter().any(|base| path.starts_with(base)) {
            bases.extend(path.parent());
        }
        bases.iter().any(|base| hides(&self.option, base, path))
    }

    /// Whether a flag has asked for `file`, so that it counts even if the server has not loaded it.
    pub(crate) fn is_requested(&self, file: &Path) -> bool {
        let is_added = |root: &Root| root.kind == RootKind::Added && file.starts_with(&root.path);
        self.has_added_extension(file) || self.scope.roots.iter().any(is_added)
    }

    pub(crate) fn admits_folder(&self, root: &Root, folder: &Path) -> bool {
        if root.kind == RootKind::Shallow || self.scope.excludes(folder) {
            return false;
        }
        if let Some(ignored) = self.ignored_by_option(root, folder, true) {
            return !ignored;
        }
        if self.scope.holds_script(folder) {
            // When each start builds, an ignored folder that holds the script is the output.
            return self.scope.build != Build::OnStart || !self.gitignored(root, folder, true);
        }
        !(name(folder).starts_with('.')
            || kinds::is_dependency_folder(name(folder))
            || self.gitignored(root, folder, true)
            || self.is_usual_output(root, folder)
            || FOREIGN_MARKERS.iter().any(|it| folder.join(it).exists()))
    }

    /// The role of a file that the command or a flag names.
    pub(crate) fn named_role(&self, file: &Path) -> Option<Role> {
        let is_output = || self.scope.outputs().any(|output| file.starts_with(output));
        let is_named = self.scope.files.iter().any(|named| named == file);
        is_named.then(|| {
            if is_output() {
                Role::Output
            } else {
                Role::Code
            }
        })
    }

    /// `None` for a file that no change to can matter, unless the server reports using it.
    pub(crate) fn role(&self, root: &Root, file: &Path) -> Option<Role> {
        let by_option = self.ignored_by_option(root, file, false);
        let is_let_in = by_option == Some(false);
        let is_script = self.scope.script.as_deref() == Some(file);
        let is_code = is_let_in || self.counts_by_name(root, file);
        let is_leftover = kinds::is_dropping(name(file)) || (!is_code && kinds::is_leftover(file));
        if by_option == Some(true)
            || self.scope.excludes(file)
            || (is_leftover && !is_let_in && !is_script)
        {
            return None;
        }
        let build = self.scope.build_of(root);
        if !is_let_in && !is_script && self.is_test(root, file) {
            Some(if is_code { Role::Test } else { Role::Other })
        } else if kinds::is_env_file(name(file)) {
            Some(Role::Code)
        } else if *build != Build::None && folders::is_compiled_in_place(file) {
            (*build != Build::OnStart).then_some(Role::Output)
        } else if !is_let_in && self.gitignored(root, file, false) {
            Some(Role::Other)
        } else {
            let role = match build {
                _ if !is_code => None,
                Build::OnStart => Some(Role::Code),
                _ if root.kind == RootKind::Output => Some(Role::Output),
                Build::Elsewhere { sources, .. } if root.kind != RootKind::Added => {
                    self.role_beside_output(root, file, sources)
                }
                _ => Some(Role::Code),
            };
            let data = || kinds::may_be_data(file).then_some(Role::Data);
            role.or_else(data).or(Some(Role::Other))
        }
    }

    /// A file that no build reads must not be a source: it would stay newer than the output.
    fn role_beside_output(&self, root: &Root, file: &Path, sources: &[String]) -> Option<Role> {
        let is_in = |folder: &str| file.starts_with(root.path.join(folder));
        let is_built = match sources {
            [] => kinds::is_code(extension(file)),
            listed => listed.iter().any(|source| source == extension(file)),
        };
        if SIDE_FOLDERS.iter().any(is_in) {
            return None;
        }
        if is_built || is_in("src") {
            return (!name(file).contains(".config.")).then_some(Role::Source);
        }
        // A script's packages are looked up as it starts; a binary's were settled by its build.
        let is_manifest = LOCK_FILES.has(name(file)) || MANIFESTS.has(name(file));
        let is_read_at_start = self.has_added_extension(file)
            || is_in_asset_folder(root, file)
            || (is_manifest && self.scope.script.is_some());
        is_read_at_start.then_some(Role::Code)
    }

    fn counts_by_name(&self, root: &Root, file: &Path) -> bool {
        let extension = extension(file);
        kinds::is_code(extension)
            || kinds::is_project_file(file)
            || self.has_added_extension(file)
            || (root.kind == RootKind::Added
                && (kinds::is_asset(extension) || kinds::may_be_data(file)))
            || (root.kind == RootKind::Output && kinds::is_compiled(extension))
            || (kinds::is_asset(extension) && is_in_asset_folder(root, file))
    }

    fn is_test(&self, root: &Root, file: &Path) -> bool {
        let holds_tests = |folder: &Path| {
            TEST_FOLDERS.has(name(folder))
                && !self.scope.holds_script(folder)
                && self.ignored_by_option(root, folder, true).is_none()
        };
        let mut folders = file.ancestors().skip(1).take_while(|it| *it != root.path);
        (kinds::is_test_file(name(file)) && !kinds::is_env_file(name(file)))
            || folders.any(holds_tests)
    }

    fn is_usual_output(&self, root: &Root, folder: &Path) -> bool {
        let parent = folder.parent().unwrap_or(folder);
        match name(folder) {
            "target" if parent.join("Cargo.toml").exists() => true,
            "bin" | "obj" => folders::dotnet_projects(parent).next().is_some(),
            // With no build in sight, `dist` may well be what the server loads.
            _ if *self.scope.build_of(root) == Build::None || root.kind == RootKind::Output => {
                false
            }
            name => {
                OUTPUT_FOLDERS.has(name)
                    && (parent == self.scope.project_root || folders::has_manifest(parent))
            }
        }
    }

    fn has_added_extension(&self, file: &Path) -> bool {
        let mut extensions = self.scope.extensions.iter();
        extensions.any(|extension| name(file).ends_with(extension))
    }

    fn ignored_by_option(&self, root: &Root, path: &Path, is_folder: bool) -> Option<bool> {
        let mut bases = [&self.scope.project_root, &self.scope.cwd, &root.path].into_iter();
        bases.find_map(|base| verdict(&self.option, base, path, is_folder))
    }

    fn gitignored(&self, root: &Root, path: &Path, is_folder: bool) -> bool {
        if self.gitignores.is_empty() || root.kind == RootKind::Output {
            return false;
        }
        let verdict = |folder: &Path| {
            let (_, patterns) = self.gitignores.get(folder)?;
            let ignored = verdict(patterns, folder, path, is_folder)?;
            // A repository that ignores the whole project says nothing about the files in it.
            let applies = folder.starts_with(&root.path)
                || (root.kind == RootKind::Project
                    && !hides(patterns, folder, &root.path.join("any file")));
            applies.then_some(ignored)
        };
        path.ancestors().skip(1).find_map(verdict).unwrap_or(false)
    }
}

/// The patterns in the text of a `.gitignore`. Like git, this passes over one that is malformed.
pub(super) fn patterns(text: &str) -> Gitignore {
    if text.is_empty() {
        return Gitignore::empty();
    }
    let mut builder = GitignoreBuilder::new(".");
    for line in text.lines() {
        let _ = builder.add_line(None, line);
    }
    builder.build().unwrap_or_else(|_| Gitignore::empty())
}

/// Whether the last of the patterns in `base` to match ignores `path`, or lets it in with `!`.
fn verdict(patterns: &Gitignore, base: &Path, path: &Path, is_folder: bool) -> Option<bool> {
    if patterns.is_empty() {
        return None;
    }
    let found = patterns.matched(path.strip_prefix(base).ok()?, is_folder);
    (!found.is_none()).then(|| found.is_ignore())
}

/// Whether `file` or a folder above it is ignored.
fn hides(patterns: &Gitignore, base: &Path, file: &Path) -> bool {
    let mut paths = file.ancestors().take_while(|it| *it != base).enumerate();
    paths.any(|(height, path)| verdict(patterns, base, path, height > 0) == Some(true))
}

fn is_in_asset_folder(root: &Root, file: &Path) -> bool {
    // A project that happens to be called `prompts` is not all assets.
    let counts = |folder: &&Path| {
        folder.starts_with(&root.path)
            && (matches!(root.kind, RootKind::Named | RootKind::Added) || *folder != root.path)
    };
    let mut folders = file.ancestors().skip(1).take_while(counts);
    folders.any(|folder| ASSET_FOLDERS.has(name(folder)))
}
