//! Answers `mcp-reload why`.

use std::path::Path;

use serde::{Deserialize, Serialize};

use super::input::{Circumstances, Effect, Input};
use super::inputs::Inputs;
use super::reason::{self, Reason};
use super::roster::Roster;
use super::tree::{Probe, Tree};
use crate::files::paths;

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

pub(super) fn answer(path: Option<&Path>, roster: &Roster, tree: &Tree) -> Why {
    let cx = Circumstances {
        rules: &tree.rules,
        written: &roster.written,
        is_starting: false,
    };
    // The answer is for the server that runs, or would. `awaits_fix` says the rest.
    let blank = Inputs::default();
    let inputs = roster.current().map_or(&blank, |it| &it.inputs);
    let basis = inputs.running_basis(&cx);
    let explain = |path: &Path, exists: bool, is_folder: bool| {
        let input = Input::if_saved(tree.role(path).filter(|_| !is_folder), exists && !is_folder);
        let reason = match reason::of(path, &input, &inputs.used, &cx) {
            Reason::Unrelated if paths::is_installed(path) => Reason::Installed,
            reason => reason,
        };
        let is_asked_about = !is_folder || tree.is_listed(path);
        let words = if is_asked_about {
            reason.explanation(basis)
        } else {
            "it is a folder; ask about a file in it"
        };
        Explained {
            path: tree.rules.scope.display(path),
            reloads: is_asked_about && reason::effect(reason, basis) == Effect::Reload,
            reason: words.to_owned(),
        }
    };
    let mut why = Why {
        awaits_fix: roster.failed.is_some() && roster.starting.is_none(),
        ..Why::default()
    };
    if let Some(path) = path.map(paths::in_real_folder) {
        why.paths.push(explain(&path, path.exists(), path.is_dir()));
        return why;
    }
    // The entries of a folder of packages have that folder to stand for them.
    let is_package =
        |path: &Path| path.parent().and_then(|it| tree.probes.get(it)) == Some(&Probe::Packages);
    let entries = tree.entries.iter().filter(|(path, _)| !is_package(path));
    let mut bytes = 0;
    for explained in entries
        .map(|(path, it)| explain(path, true, it.is_folder))
        .filter(|it| it.reloads)
    {
        bytes += serde_json::to_string(&explained).map_or(0, |json| json.len());
        if bytes > MAX_ANSWER_BYTES {
            why.left_out += 1;
        } else {
            why.paths.push(explained);
        }
    }
    why
}
