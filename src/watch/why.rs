//! Answers `mcp-reload why`.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::children::{Children, Used};
use super::index::{FileIndex, Subject, survey};
use super::reason::Reason;
use super::{kinds, project};

/// Keeps the answer within the control socket's limit.
const MAX_ANSWER_BYTES: usize = 600_000;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Why {
    pub(crate) paths: Vec<Explained>,
    /// How many more paths reload the server.
    pub(crate) left_out: usize,
    /// The last start or build failed, so a change to anything tries again.
    pub(crate) awaits_fix: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Explained {
    pub(crate) path: String,
    pub(crate) reloads: bool,
    pub(crate) reason: String,
}

pub(super) fn answer(path: Option<&Path>, children: &Children, index: &FileIndex) -> Why {
    let (scope, usage) = (index.scope(), children.current());
    let reason_of = |path: &Path, subject, role| {
        Reason::of((path, subject), role, usage, children.written(path), index)
    };
    let explain = |path: &Path, reason: Reason| Explained {
        path: scope.display(path),
        reloads: reason.reloads(),
        reason: reason.explanation().to_owned(),
    };
    let used = usage.iter().flat_map(|usage| usage.paths());
    let mut folders: Vec<(PathBuf, Reason)> = used
        .filter_map(|(path, used)| match used {
            Used::Listed if !scope.is_replaced || scope.is_in_a_root(path) => {
                Some((path.to_owned(), Reason::Listed))
            }
            Used::Packages => Some((path.to_owned(), Reason::Packages)),
            _ => None,
        })
        .collect();
    folders.extend(
        scope
            .packages
            .iter()
            .map(|it| (it.clone(), Reason::Packages)),
    );
    let mut why = Why {
        awaits_fix: children.awaits_fix(),
        ..Why::default()
    };
    if let Some(path) = path.map(project::in_real_folder) {
        let folder = folders.iter().find(|(folder, _)| *folder == path);
        let as_file = reason_of(&path, Subject::File, index.role(&path));
        let as_entry = reason_of(&path, Subject::Entry, None);
        let is_new_entry = !as_file.reloads() && as_entry.reloads() && !path.exists();
        let mut explained = match folder {
            Some((_, reason)) => explain(&path, *reason),
            None if is_new_entry => explain(&path, as_entry),
            None => explain(&path, as_file),
        };
        if folder.is_none() && path.is_dir() {
            explained.reloads = false;
            explained.reason = "it is a folder; ask about a file in it".to_owned();
        } else if !explained.reloads && kinds::is_installed(&path) {
            explained.reason =
                "it is part of an installed package; add it with --watch-also".to_owned();
        }
        why.paths.push(explained);
        return why;
    }
    let files = survey::files(index).map(|file| {
        let path = file.path();
        let reason = reason_of(&path, Subject::File, file.role());
        (path, reason)
    });
    folders.retain(|(folder, _)| folder.is_dir());
    let mut found: Vec<_> = files
        .filter(|(_, it)| it.reloads())
        .chain(folders)
        .collect();
    found.sort_by(|a, b| a.0.cmp(&b.0));
    found.dedup_by(|a, b| a.0 == b.0);
    let mut bytes = 0;
    for (path, reason) in &found {
        let explained = explain(path, *reason);
        bytes += serde_json::to_string(&explained).map_or(0, |json| json.len());
        if bytes > MAX_ANSWER_BYTES {
            break;
        }
        why.paths.push(explained);
    }
    why.left_out = found.len() - why.paths.len();
    why
}
