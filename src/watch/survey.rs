//! Finds out what is watched, and which sources do not reach the server.

use std::path::{Path, PathBuf};

use super::coverage::{CACHED_COPY, Coverage, KnownBy};
use super::disk::Disk;
use super::input::HowUsed;
use super::roster::Member;
use super::tree::{Entry, Tree};
use super::usage::Usage;
use super::watch_event::{Unbuilt, WatchEvent};
use crate::files::paths::{extension, name};
use crate::project::{Build, Role, RootKind, Scope, kinds};

pub(super) fn coverage(disk: &Disk, files: usize, usage: Option<&Usage>) -> Coverage {
    let mut notes = notes(disk.scope());
    let gap = disk.tree.events.gap.as_ref();
    notes.extend(gap.map(|gap| format!("polling, because {gap}")));
    notes.extend(unlisted_note(&disk.tree));
    let gap = usage.and_then(Usage::gap);
    notes.extend(gap.map(|gap| format!("the report of loaded files is incomplete: {gap}")));
    Coverage {
        roots: roots(disk.scope()),
        files,
        freshness: disk.freshness(),
        note: (!notes.is_empty()).then(|| notes.join("; ")),
        basis: if usage.is_some_and(Usage::is_complete) {
            KnownBy::Report
        } else {
            KnownBy::Inference
        },
    }
}

/// How many files could call for a reload.
pub(super) fn count(tree: &Tree, server: Option<&Member>) -> usize {
    let scope = &tree.rules.scope;
    let counts = |(path, entry): &(&PathBuf, &Entry)| {
        let is_loaded = || match server.and_then(|it| it.inputs.used.get(*path)) {
            Some(HowUsed::Module) if !scope.is_replaced => true,
            used => used >= Some(&HowUsed::ReadAtStart) && scope.is_in_a_root(path),
        };
        matches!(entry.role, Some(Role::Code | Role::Output))
            || scope.arguments.contains(path)
            || is_loaded()
    };
    tree.entries
        .iter()
        .filter(|(_, it)| !it.is_folder)
        .filter(counts)
        .count()
}

/// A source that is newer than all of the output that it is built into.
pub(super) fn unbuilt_source<'a>(tree: &'a Tree, server: Option<&Member>) -> Option<&'a Path> {
    let scope = &tree.rules.scope;
    let is_used =
        |path: &Path| server.is_some_and(|it| it.inputs.used.get(path) > Some(&HowUsed::Missed));
    let with_role = |role| {
        tree.entries
            .iter()
            .filter(move |(_, it)| it.role == Some(role))
    };
    scope.outputs().find_map(|output| {
        let is_for_output =
            |build: &Build| matches!(build, Build::Elsewhere { output: it, .. } if it == output);
        let is_in_package = |entry: &Entry| {
            entry
                .root
                .as_ref()
                .is_some_and(|it| is_for_output(scope.build_of(it)))
        };
        let sources = with_role(Role::Source).filter(|(_, entry)| is_in_package(entry));
        let (used, unused): (Vec<_>, Vec<_>) = sources.partition(|(path, _)| is_used(path));
        // A package that is loaded from its sources needs no build.
        if !is_for_output(&scope.build) && used.iter().any(|(it, _)| kinds::is_code(extension(it)))
        {
            return None;
        }
        let (source, newest) = unused
            .into_iter()
            .max_by_key(|(_, it)| it.snapshot.modified)?;
        // An output that is compiled in place has no folder of its own.
        let is_own = |path: &Path, entry| {
            path.starts_with(output)
                || (is_in_package(entry) && !scope.outputs().any(|it| path.starts_with(it)))
        };
        let mut outputs = with_role(Role::Output).filter(|(path, entry)| is_own(path, entry));
        let is_built = outputs.any(|(_, it)| it.snapshot.modified >= newest.snapshot.modified);
        (!is_built).then_some(source.as_path())
    })
}

/// A reload cannot bring a source into a cached copy. Only a changed manifest has it made again.
pub(super) fn left_out_of_copy<'a>(
    scope: &Scope,
    mut changed: impl Iterator<Item = &'a PathBuf> + Clone,
) -> Option<WatchEvent> {
    if !scope.start.runs_cached_copy {
        return None;
    }
    if changed.clone().any(|file| name(file) == "pyproject.toml") {
        return Some(WatchEvent::Unbuilt(None));
    }
    let source = scope.display(changed.find(|file| extension(file) == "py")?);
    Some(WatchEvent::Unbuilt(Some(Unbuilt::CachedCopy { source })))
}

/// The outermost folders and files in which a change calls for a reload.
fn roots(scope: &Scope) -> Vec<String> {
    let roots = scope.roots.iter().filter(|root| {
        root.kind == RootKind::Output || !matches!(scope.build_of(root), Build::Elsewhere { .. })
    });
    let mut shown: Vec<&Path> = Vec::new();
    for path in roots.map(|root| &root.path).chain(&scope.files) {
        if !shown.iter().any(|outer| path.starts_with(outer)) {
            shown.retain(|inner| !inner.starts_with(path));
            shown.push(path);
        }
    }
    shown
        .iter()
        .map(|path| path.display().to_string())
        .collect()
}

fn unlisted_note(tree: &Tree) -> Option<String> {
    let first = tree.unlisted.first()?.display();
    Some(match tree.unlisted.len() {
        1 => format!("{first} cannot be listed, so it is not watched"),
        count => {
            format!("{count} folders cannot be listed, so they are not watched, such as {first}")
        }
    })
}

fn notes(scope: &Scope) -> Vec<String> {
    let mut notes = Vec::new();
    if !scope.has_local_code() {
        let note = "the command names no local code, so nothing is watched; name it with --watch";
        notes.push(note.to_owned());
    }
    if let Some(interval) = scope.options.poll {
        notes.push(format!(
            "polling every {}",
            humantime::format_duration(interval)
        ));
    }
    if scope.start.runs_cached_copy {
        notes.push(CACHED_COPY.to_owned());
    }
    if let Build::Elsewhere { output, .. } = &scope.build {
        let output = scope.display(output);
        notes.push(format!(
            "the command runs a build output, so {output} is watched in place of its sources; \
             add --build to rebuild on each edit"
        ));
    }
    for root in scope
        .roots
        .iter()
        .filter(|root| root.kind == RootKind::Shallow)
    {
        let root = root.path.display();
        notes.push(format!(
            "the folders in {root} are not watched; name them with --watch"
        ));
    }
    notes
}
