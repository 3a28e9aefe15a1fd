//! Describes what is watched, for `status` and the log.

use std::fmt;
use std::path::Path;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::scope::{Build, RootKind, Scope};
use super::tree::Tree;

const EXACT: &str = "exact";
pub(super) const CACHED_COPY: &str = "the command runs a cached copy of the project, which edits do \
                                      not reach; add `--with-editable .` to uvx, or use `uv run`";

/// What is watched, and how well.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Coverage {
    pub(crate) roots: Vec<String>,
    pub(crate) files: usize,
    /// `exact`, or as in `within 500ms`.
    pub(crate) freshness: String,
    pub(crate) note: Option<String>,
}

impl Coverage {
    /// `delay` is how long a change can go unseen, if it can at all.
    pub(super) fn of(tree: &Tree, delay: Option<Duration>) -> Self {
        let mut notes = notes(tree.scope());
        notes.extend(
            tree.events
                .gap
                .iter()
                .map(|gap| format!("polling, because {gap}")),
        );
        Self {
            roots: roots(tree.scope()),
            files: tree.count(),
            freshness: match delay {
                Some(delay) => format!("within {}", humantime::format_duration(delay)),
                None => EXACT.to_owned(),
            },
            note: (!notes.is_empty()).then(|| notes.join("; ")),
        }
    }

    pub(super) fn is_exact(&self) -> bool {
        self.freshness == EXACT
    }
}

impl fmt::Display for Coverage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (files, roots, freshness) = (self.files, self.roots.join(", "), &self.freshness);
        match files {
            _ if roots.is_empty() => f.write_str("nothing")?,
            1 => write!(f, "1 file in {roots} (freshness: {freshness})")?,
            _ => write!(f, "{files} files in {roots} (freshness: {freshness})")?,
        }
        self.note.iter().try_for_each(|note| write!(f, "; {note}"))
    }
}

/// The outermost folders and files in which a change calls for a reload.
fn roots(scope: &Scope) -> Vec<String> {
    let runs_output = matches!(scope.build, Build::Elsewhere { .. });
    let roots = scope
        .roots
        .iter()
        .filter(|root| !runs_output || root.kind == RootKind::Output);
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

fn notes(scope: &Scope) -> Vec<String> {
    let mut notes = Vec::new();
    if !scope.has_local_code() {
        let note = "the command names no local code, so nothing is watched; name it with --watch";
        notes.push(note.to_owned());
    }
    if scope.runs_cached_copy {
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
