//! Describes what is watched, for `status` and the log.

use std::fmt;
use std::path::Path;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::children::Usage;
use super::index::{FileIndex, survey};
use super::scope::{Build, RootKind, Scope};

pub(super) const CACHED_COPY: &str = "the command runs a cached copy of the project, which edits do \
                                      not reach; add `--with-editable .` to uvx, or use `uv run`";

/// What is watched, and how well. It is part of `reload.json`, so keys may only be added.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Coverage {
    pub(crate) roots: Vec<String>,
    pub(crate) files: usize,
    pub(crate) freshness: Freshness,
    pub(crate) note: Option<String>,
    #[serde(default, skip_serializing_if = "Basis::is_inference")]
    pub(crate) basis: Basis,
}

/// How long a save can go unseen. It is written as `exact`, `unknown`, or as in `within 500ms`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub(crate) enum Freshness {
    #[default]
    Exact,
    Within(Duration),
    /// Something else runs the server.
    Unknown,
}

/// How the files that cause a reload are known.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Basis {
    /// From the command and the files' names.
    #[default]
    Inference,
    /// From the server's complete report of what it loads.
    Report,
}

impl Basis {
    fn is_inference(&self) -> bool {
        *self == Self::Inference
    }
}

impl Coverage {
    pub(super) fn of(index: &FileIndex, freshness: Freshness, usage: Option<&Usage>) -> Self {
        let mut notes = notes(index.scope());
        notes.extend(
            index
                .events()
                .gap()
                .map(|gap| format!("polling, because {gap}")),
        );
        notes.extend(unlisted_note(index));
        let gap = usage.and_then(Usage::gap);
        notes.extend(gap.map(|gap| format!("the report of loaded files is incomplete: {gap}")));
        Self {
            roots: roots(index.scope()),
            files: survey::count(index),
            freshness,
            note: (!notes.is_empty()).then(|| notes.join("; ")),
            basis: if usage.is_some_and(Usage::is_complete) {
                Basis::Report
            } else {
                Basis::Inference
            },
        }
    }

    pub(crate) fn of_attached_server() -> Self {
        Self {
            freshness: Freshness::Unknown,
            note: Some("something else runs the server, so its freshness is unknown".to_owned()),
            ..Self::default()
        }
    }

    pub(crate) fn is_from_report(&self) -> bool {
        self.basis == Basis::Report
    }

    /// Whether no save can cause a reload.
    pub(crate) fn watches_nothing(&self) -> bool {
        self.files == 0
    }
}

impl fmt::Display for Coverage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (roots, freshness) = (self.roots.join(", "), self.freshness);
        let files = match self.files {
            1 => "1 file".to_owned(),
            count => format!("{count} files"),
        };
        let basis = match self.basis {
            Basis::Inference => "by inference",
            Basis::Report => "by the server's report of what it loads",
        };
        match (roots.is_empty(), self.watches_nothing()) {
            (true, true) => f.write_str("nothing")?,
            (true, false) => write!(f, "{files} (freshness: {freshness}), {basis}")?,
            (false, _) => write!(f, "{files} in {roots} (freshness: {freshness}), {basis}")?,
        }
        self.note.iter().try_for_each(|note| write!(f, "; {note}"))
    }
}

impl fmt::Display for Freshness {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Exact => f.write_str("exact"),
            Self::Unknown => f.write_str("unknown"),
            Self::Within(delay) => write!(f, "within {}", humantime::format_duration(*delay)),
        }
    }
}

impl From<Freshness> for String {
    fn from(freshness: Freshness) -> Self {
        freshness.to_string()
    }
}

impl TryFrom<String> for Freshness {
    type Error = humantime::DurationError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        match text.strip_prefix("within ") {
            Some(delay) => humantime::parse_duration(delay).map(Self::Within),
            None if text == "unknown" => Ok(Self::Unknown),
            None => Ok(Self::Exact),
        }
    }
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

fn unlisted_note(index: &FileIndex) -> Option<String> {
    let first = index.unlisted().first()?.display();
    Some(match index.unlisted().len() {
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
    if let Some(interval) = scope.poll {
        notes.push(format!(
            "polling every {}",
            humantime::format_duration(interval)
        ));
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
