//! What the proxy and the preload tell each other for `--warm`.
//!
//! Two files lie beside a child's report. `REPORT.plan` lists what a spare is to import, as
//! `ROLE\tNAME\0`; it is empty for a cold start, and is removed when the start is over.
//! Only a spare has `REPORT.gate`, which `gate.rs` describes.
//!
//! | Record | Meaning |
//! |---|---|
//! | `warmable` | A spare can wait where this process now is |
//! | `import ROLE\tIMPORTER\tNAME` | The server has asked for this module |
//! | `changed NAME` | The server has changed this variable |
//! | `limit WHY` | Later imports cannot be done in advance |
//! | `preloaded ROLE\tNAME` | The spare has done this import |
//! | `dependency PATH\tPATH...` | The spare has loaded these files |
//! | `ready`, `released` | The spare waits; it goes on |
//! | `cold WHY` | A warm start would not give what a cold start gives |

use std::collections::{HashMap, HashSet};
use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use super::cold::Cold;
use super::gate::Gate;
use crate::private;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Role {
    /// A module of the project, which only gives the order of the others.
    Own,
    /// An installed package that the project's code imports.
    Package,
    /// The same for the standard library, whose order does not matter.
    Standard,
    /// What a library imports when it is called.
    Indirect,
}

impl Role {
    const NAMES: [(Self, &str); 4] = [
        (Self::Own, "own"),
        (Self::Package, "package"),
        (Self::Standard, "standard"),
        (Self::Indirect, "indirect"),
    ];

    fn parse(text: &str) -> Option<Self> {
        Some(Self::NAMES.iter().find(|(_, name)| *name == text)?.0)
    }

    fn name(self) -> &'static str {
        let found = Self::NAMES.iter().find(|(role, _)| *role == self);
        found.map_or("", |(_, name)| name)
    }
}

/// How far a spare has come.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Progress {
    #[default]
    Importing,
    Ready,
    Released,
}

/// What one child's report says about its imports.
#[derive(Default)]
pub(crate) struct Imports {
    is_warmable: bool,
    progress: Progress,
    cold: Option<Cold>,
    limit: Option<Cold>,
    /// Each importer's imports, in order. `""` stands for all that run as they are asked for.
    asked: Vec<(String, Vec<String>)>,
    roles: HashMap<String, Role>,
    /// The variables that have changed, and how many of them had by the last `require`.
    changed: Vec<String>,
    changed_before_import: usize,
    preloaded: Vec<(Role, String)>,
    dependencies: Vec<PathBuf>,
    is_closed: bool,
}

impl Imports {
    /// Takes in one record. `None` if it is malformed, or of no kind above.
    pub(super) fn add(&mut self, kind: &str, text: &str) -> Option<()> {
        match kind {
            "import" | "changed" | "limit" | "cold" if self.is_closed => {}
            // The server has replaced itself with another, which would not find the imports done.
            "warmable" if self.is_warmable => self.cold = Some(Cold::NowhereToWait),
            "warmable" => self.is_warmable = true,
            "ready" => self.progress = Progress::Ready,
            "released" => self.progress = Progress::Released,
            "cold" => self.cold = self.cold.or(Some(Cold::parse(text)?)),
            "limit" => self.limit = self.limit.or(Some(Cold::parse(text)?)),
            "changed" => self.changed.push(text.to_owned()),
            "dependency" => self.dependencies.extend(text.split('\t').map(Into::into)),
            "preloaded" => {
                let (role, name) = text.split_once('\t')?;
                self.preloaded.push((Role::parse(role)?, name.to_owned()));
            }
            "import" => {
                let (role, rest) = text.split_once('\t')?;
                let (importer, name) = rest.split_once('\t')?;
                self.add_import(Role::parse(role)?, importer, name);
            }
            _ => return None,
        }
        Some(())
    }

    fn add_import(&mut self, role: Role, importer: &str, name: &str) {
        self.changed_before_import = self.changed.len();
        // A dependency is `Own` from when it is resolved until it is loaded.
        let known = self.roles.entry(name.to_owned()).or_insert(role);
        if *known == Role::Own {
            *known = role;
        }
        let import = name.to_owned();
        match self.asked.iter_mut().rfind(|(it, _)| it == importer) {
            Some((_, imports)) => imports.push(import),
            None => self.asked.push((importer.to_owned(), vec![import])),
        }
    }

    /// The server has answered, so what it imports from now on is no part of its start.
    pub(super) fn close(&mut self) {
        self.is_closed = true;
    }

    pub(crate) fn progress(&self) -> Progress {
        self.progress
    }

    /// Why the process has found that it cannot be a warm start.
    pub(crate) fn cold(&self) -> Option<Cold> {
        self.cold
    }

    /// Why a spare could not do all of this server's imports.
    pub(crate) fn limit(&self) -> Option<Cold> {
        self.limit
    }

    /// Why no spare is worth starting for this server.
    pub(crate) fn obstacle(&self) -> Option<Cold> {
        let has_package = self.roles.values().any(|role| *role == Role::Package);
        let nowhere = (!self.is_warmable).then_some(Cold::NowhereToWait);
        self.cold
            .or(nowhere)
            .or(self.limit.filter(|_| !has_package))
    }

    /// The files that a spare has loaded, if it leaves it to the proxy to see that they are unchanged.
    pub(super) fn take_dependencies(&mut self) -> Vec<PathBuf> {
        std::mem::take(&mut self.dependencies)
    }

    /// Whether the server has asked for all that its spare imported, with the packages in the same
    /// order and no other package before them.
    pub(crate) fn match_the_preloaded(&self) -> bool {
        let asked = self.in_order();
        let of_role = |wanted| {
            let preloaded = self.preloaded.iter();
            preloaded.filter_map(move |(role, name)| (*role == wanted).then_some(name.as_str()))
        };
        let packages = asked.iter().filter(|(role, _)| *role == Role::Package);
        let packages = Vec::from_iter(packages.map(|(_, name)| *name));
        packages.starts_with(&Vec::from_iter(of_role(Role::Package)))
            && of_role(Role::Standard).all(|name| self.roles.contains_key(name))
    }

    /// What a spare for this server is to import.
    pub(crate) fn plan(&self) -> String {
        // No change is known to have come after the evaluation of an ES module.
        let has_es_modules = self.asked.iter().any(|(importer, _)| !importer.is_empty());
        let count = if has_es_modules {
            self.changed.len()
        } else {
            self.changed_before_import
        };
        let changed = self.changed.iter().take(count);
        let imports = self.in_order().into_iter();
        let lines = changed
            .map(|name| ("changed", name.as_str()))
            .chain(imports.map(|(role, name)| (role.name(), name)));
        lines.fold(String::new(), |plan, (role, name)| {
            plan + role + "\t" + name + "\0"
        })
    }

    /// The dependencies in the order in which they run: depth first, each at its first import.
    fn in_order(&self) -> Vec<(Role, &str)> {
        let imports_of: HashMap<_, _> = self.asked.iter().map(|(it, all)| (&**it, all)).collect();
        let mut waiting = Vec::from_iter(self.asked.iter().rev().map(|(it, _)| it.as_str()));
        let (mut seen, mut order) = (HashSet::new(), Vec::new());
        while let Some(name) = waiting.pop() {
            if !seen.insert(name) {
                continue;
            }
            let role = self.roles.get(name).filter(|role| **role != Role::Own);
            order.extend(role.map(|role| (*role, name)));
            let imports = imports_of.get(name).into_iter().copied().flatten();
            waiting.extend(imports.rev().map(String::as_str));
        }
        order
    }
}

/// A child's plan, and a spare's gate. Both are removed when this is dropped, which ends a spare
/// that still waits.
pub(crate) struct Plan {
    report: PathBuf,
    gate: Option<Gate>,
}

impl Plan {
    /// Has a cold start report its imports.
    pub(crate) fn empty(report: &Path) -> io::Result<Self> {
        Self::write(report, "")
    }

    pub(crate) fn for_spare(report: &Path, imports: &str) -> io::Result<Self> {
        let mut plan = Self::write(report, imports)?;
        plan.gate = Some(Gate::create(&report.with_extension("gate"))?);
        Ok(plan)
    }

    pub(crate) fn release(&mut self) -> io::Result<()> {
        self.gate.as_mut().ok_or(io::ErrorKind::NotFound)?.release()
    }

    fn write(report: &Path, imports: &str) -> io::Result<Self> {
        let path = report.with_extension("plan");
        let mut file = private::file_options()
            .write(true)
            .truncate(true)
            .open(path)?;
        file.write_all(imports.as_bytes())?;
        let (report, gate) = (report.to_owned(), None);
        Ok(Self { report, gate })
    }
}

impl Drop for Plan {
    fn drop(&mut self) {
        for extension in ["plan", "gate"] {
            let _ = fs::remove_file(self.report.with_extension(extension));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn imports_of(records: &[&str]) -> Imports {
        let mut imports = Imports::default();
        for record in records {
            let (kind, text) = record.split_once(' ').unwrap();
            imports.add(kind, &text.replace(' ', "\t")).unwrap();
        }
        imports
    }

    #[test]
    fn the_plan_follows_the_order_of_evaluation_and_not_of_resolution() {
        let imports = imports_of(&[
            "import own main setup",
            "import own main sdk",
            "import own main only-resolved",
            "import package main sdk",
            "import own setup main",
            "import package setup polyfill",
        ]);
        assert_eq!(imports.plan(), "package\tpolyfill\0package\tsdk\0");
    }

    #[test]
    fn only_a_package_must_keep_its_place() {
        let matches = |asked: &[&str]| {
            let preloaded = [
                "preloaded standard json",
                "preloaded package a",
                "preloaded indirect b",
            ];
            imports_of(&[&preloaded, asked].concat()).match_the_preloaded()
        };
        let (json, a, new) = (
            "import standard  json",
            "import package  a",
            "import package  new",
        );
        assert!(matches(&["import standard  csv", a, json, new]));
        assert!(!matches(&[json, new, a]) && !matches(&[json]) && !matches(&[a]));
    }
}
