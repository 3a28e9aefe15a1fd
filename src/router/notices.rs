//! Adds the proxy's notes to tool results, the only place where a model will see them.

use std::mem;

use serde_json::json;

use super::catalog::Features;
use super::held::Stamp;
use crate::explain::{HowToReload, Note, Staleness, Swap, ToolChanges};
use crate::wire::json;

/// The code of the child that gave an answer, beside the code on disk.
pub(crate) struct CodeAge {
    pub(crate) stamp: Stamp,
    pub(crate) staleness: Option<Staleness>,
}

/// An answer that can take notes.
pub(super) struct Answer<'a> {
    pub(super) line: &'a mut String,
    /// Where the tool result is in the line.
    pub(super) result: &'a [&'a str],
    /// The code stamp when its request came.
    pub(super) asked_at: Option<Stamp>,
    pub(super) how_to_reload: HowToReload,
}

/// What the model has and has not been told.
#[derive(Default)]
pub(super) struct Notices {
    has_told_failure: bool,
    /// The latest swap that no note has mentioned, with what the model knew before the first such.
    untold_swap: Option<(Swap, Features)>,
    /// A file that has been found to loop.
    untold_loop: Option<String>,
}

impl Notices {
    pub(super) fn on_swap(&mut self, swap: Swap, before: Features) {
        let earlier = self.untold_swap.take().map(|(_, earlier)| earlier);
        self.untold_swap = Some((swap, earlier.unwrap_or(before)));
    }

    /// A new attempt has failed, which is told in full even if it failed in the same words.
    pub(super) fn on_failure(&mut self) {
        self.has_told_failure = false;
    }

    pub(super) fn on_loop_found(&mut self, file: String) {
        self.untold_loop = Some(file);
    }

    /// What has happened since the model was last told; after this, it counts as told.
    pub(super) fn take_swap(&mut self, features: &Features) -> Option<(Swap, ToolChanges)> {
        let (swap, before) = self.untold_swap.take()?;
        Some((swap, features.changes_since(&before)))
    }

    pub(super) fn annotate(&mut self, answer: Answer<'_>, age: &CodeAge, features: &Features) {
        let (swap, untold_loop) = (self.take_swap(features), self.untold_loop.take());
        let looping = match &age.staleness {
            Some(Staleness::Looping(file)) => Some(file),
            _ => untold_loop.as_ref(),
        };
        let notes = [
            swap.as_ref()
                .map(|(swap, tools)| Note::Swapped(swap, tools)),
            self.stale_note(&answer, age),
            looping.map(|file| Note::Looping(file)),
        ];
        let notes = notes.iter().flatten();
        let notes: Vec<String> = notes.map(|note| format!("[mcp-reload] {note}")).collect();
        if !notes.is_empty() {
            append(answer.line, answer.result, &notes.join("\n"));
        }
    }

    fn stale_note<'a>(&mut self, answer: &Answer<'_>, age: &'a CodeAge) -> Option<Note<'a>> {
        let reload = answer.how_to_reload;
        let was_fresh_when_asked = answer.asked_at <= Some(age.stamp);
        Some(match age.staleness.as_ref()? {
            Staleness::Failed(failure) if mem::replace(&mut self.has_told_failure, true) => {
                Note::StillFailed(failure, reload)
            }
            Staleness::Failed(failure) => Note::Failed(failure, reload),
            Staleness::Waiting(_) | Staleness::Reloading if was_fresh_when_asked => {
                Note::ChangedDuringCall(reload)
            }
            Staleness::Waiting(work) => Note::Waiting(work, reload),
            Staleness::Reloading => Note::Reloading(reload),
            Staleness::Unbuilt(why) => Note::Unbuilt(why, reload),
            Staleness::Looping(_) => return None,
        })
    }
}

fn append(answer: &mut String, result: &[&str], note: &str) {
    let member = |key| [result, &[key]].concat();
    if json::extend(answer, &["error", "message"], &format!("\n\n{note}")) {
        return;
    }
    // Beside `structuredContent`, Claude Code drops text blocks but shows resources.
    let is_structured = json::has(answer, &member("structuredContent"))
        && json::get(answer, &member("isError")) != Some(true);
    let block = if is_structured {
        json!({"type": "resource", "resource": {"uri": "reload://notice", "mimeType": "text/plain", "text": note}})
    } else {
        json!({"type": "text", "text": note})
    };
    let is_object = json::find(answer, result).is_some_and(|result| result.starts_with('{'));
    let content = member("content");
    if !json::push(answer, &content, &block.to_string())
        && is_object
        && !json::has(answer, &content)
    {
        json::set(answer, &content, &format!("[{block}]"));
    }
}
