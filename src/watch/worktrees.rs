//! Which git worktree the server runs from, and whether someone edits its code in another.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use super::input::HowUsed;
use super::inputs::Inputs;
use super::tree::{Probe, Tree};
use crate::files::paths::{self, extension};
use crate::project::{Relocation, Role, Scope, Worktree, kinds};

/// How many folders of code are followed in each other tree, and in how many trees.
const MAX_FOLDERS: usize = 100;
const MAX_TREES: usize = 20;

pub(super) struct Worktrees {
    /// The tree in which the proxy was started, and the scope that it had there.
    checkout: Worktree,
    first_scope: Scope,
    /// To the tree that the server runs from, which is the checkout at first.
    pub(super) relocation: Relocation,
    /// The other trees, apart from those that have had their note.
    unnoted: Vec<PathBuf>,
    noted: BTreeSet<PathBuf>,
}

impl Worktrees {
    /// `None` if the server's code is in no repository.
    pub(super) fn of(scope: &Scope) -> Option<Self> {
        let checkout =
            Worktree::around(&scope.project_root).filter(|_| scope.start.has_command())?;
        let (from, to) = (checkout.top.clone(), checkout.top.clone());
        Some(Self {
            checkout,
            first_scope: scope.clone(),
            relocation: Relocation { from, to },
            unnoted: Vec::new(),
            noted: BTreeSet::new(),
        })
    }

    pub(super) fn has_moved(&self) -> bool {
        self.relocation.from != self.relocation.to
    }

    pub(super) fn has_others(&self) -> bool {
        !self.unnoted.is_empty()
    }

    /// The checkout, if the server runs from another tree that has been removed.
    pub(super) fn way_back(&self) -> Option<PathBuf> {
        let is_gone = self.has_moved() && !self.relocation.to.join(".git").exists();
        is_gone.then(|| self.checkout.top.clone())
    }

    /// Returns the scope in `tree`, and what the project lacks there; or why it cannot run there.
    pub(super) fn move_to(&mut self, tree: &Path) -> Result<(Scope, Vec<PathBuf>), String> {
        let (from, project) = (self.checkout.top.clone(), &self.first_scope.project_root);
        let (named, all) = (
            paths::real(&self.first_scope.cwd.join(tree)),
            self.checkout.all(),
        );
        let mut relocations = all.iter().map(|to| Relocation {
            from: from.clone(),
            to: to.clone(),
        });
        let Some(relocation) = relocations.find(|it| it.to == named || it.path(project) == named)
        else {
            let known = Vec::from_iter(all.iter().map(|it| it.display().to_string())).join(", ");
            return Err(format!(
                "{} is not a worktree of the server's repository, which has {known}",
                named.display()
            ));
        };
        let scope = relocation.scope(&self.first_scope).map_err(|it| it.error)?;
        let missing = relocation.missing(project);
        self.relocation = relocation;
        Ok((scope, missing))
    }

    /// What to follow: git's register of trees, and the folders of the server's code in each other tree.
    pub(super) fn probes(
        &mut self,
        tree: &Tree,
        serving: Option<&Inputs>,
    ) -> Vec<(PathBuf, Probe)> {
        let here = &self.relocation.to;
        self.unnoted = self.checkout.all();
        self.unnoted
            .retain(|top| top != here && !self.noted.contains(top));
        self.unnoted.truncate(MAX_TREES);
        let entries = self
            .checkout
            .entries()
            .into_iter()
            .map(|entry| (entry, Probe::Itself));
        let mut probes =
            Vec::from_iter(entries.chain([(self.checkout.register(), Probe::Entries)]));
        if self.has_moved() {
            probes.push((here.join(".git"), Probe::Itself));
        }
        if self.unnoted.is_empty() {
            return probes;
        }
        let used = serving.into_iter().flat_map(|it| &it.used);
        let modules = used
            .filter(|(_, how)| **how == HowUsed::Module)
            .map(|(path, _)| path);
        let is_code = |role| matches!(role, Some(Role::Code | Role::Source));
        let code = tree
            .entries
            .iter()
            .filter(|(_, it)| is_code(it.role))
            .map(|(path, _)| path);
        let mut folders = BTreeSet::new();
        for folder in modules
            .chain(code)
            .filter_map(|file| file.parent()?.strip_prefix(here).ok())
        {
            if folders.len() < MAX_FOLDERS {
                folders.insert(folder);
            }
        }
        for top in &self.unnoted {
            probes.extend(
                folders
                    .iter()
                    .map(|folder| (top.join(folder), Probe::Edits)),
            );
        }
        probes
    }

    /// Whether a change to `path` may mean that a tree has come or gone.
    pub(super) fn is_in_register(&self, path: &Path) -> bool {
        path.starts_with(self.checkout.register())
    }

    /// The other tree in which `path` has just been saved, the first time that its code differs.
    pub(super) fn edited_tree(&mut self, path: &Path) -> Option<PathBuf> {
        let here = &self.relocation.to;
        let is_around = |top: &&PathBuf| path.starts_with(top) && kinds::is_code(extension(path));
        // One tree may lie inside another.
        let top = self.unnoted.iter().filter(is_around).max()?;
        let is_inside_here = path.starts_with(here) && here.starts_with(top);
        let counterpart = here.join(path.strip_prefix(top).ok()?);
        let saved = fs::read(path)
            .ok()
            .filter(|it| !it.is_empty() && !is_inside_here)?;
        let is_edit = fs::read(counterpart).ok() != Some(saved);
        (is_edit && self.noted.insert(top.clone())).then(|| top.clone())
    }

    /// A module that a server which has moved still loads from the checkout, as by an editable install.
    pub(super) fn left_behind<'a>(&self, inputs: &'a Inputs) -> Option<&'a PathBuf> {
        let Relocation { from, to } = &self.relocation;
        let mut modules = inputs
            .used
            .iter()
            .filter(|(_, how)| **how == HowUsed::Module);
        let found = modules.find(|(path, _)| path.starts_with(from) && !path.starts_with(to));
        found.map(|(path, _)| path)
    }
}
