//! Adds the proxy's notes to answers, each in the place where its reader will see it.

use std::collections::BTreeSet;
use std::mem;

use serde_json::json;

use super::catalog::Features;
use super::held::Stamp;
use crate::explain::{Advice, HowToReload, Note, Staleness, Swap};
use crate::wire::json;

/// The key of a note in `_meta`.
const META_KEY: &str = "mcp-reload/notice";
/// The key of a note in `structuredContent`.
const STRUCTURED_KEY: &str = "mcpReloadNotice";

/// The code of the child that gave an answer, beside the code on disk.
pub(crate) struct CodeAge {
    pub(crate) stamp: Stamp,
    pub(crate) staleness: Option<Staleness>,
}

/// The kinds of result, by where a note can go.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Shape {
    ToolResult,
    Prompt,
    /// Its contents are never altered.
    Other,
}

/// What the model has and has not been told.
#[derive(Default)]
pub(crate) struct Notices {
    pub(super) has_told_failure: bool,
    /// The latest swap that no note has mentioned, with what the model knew before the first such.
    pub(super) untold_swap: Option<(Swap, Features)>,
    untold_advice: Vec<Advice>,
    /// The capabilities that the client has been given, or has been told to reconnect for.
    known_capabilities: Option<BTreeSet<String>>,
}

impl Notices {
    pub(super) fn on_handshake(&mut self, capabilities: BTreeSet<String>) {
        self.known_capabilities = Some(capabilities);
    }

    pub(super) fn client_knows_of(&self, capability: &str) -> bool {
        self.known_capabilities
            .iter()
            .any(|all| all.contains(capability))
    }

    pub(super) fn on_swap(&mut self, swap: Swap, before: Features, now: &Features) {
        let earlier = self.untold_swap.take().map(|(_, earlier)| earlier);
        self.untold_swap = Some((swap, earlier.unwrap_or(before)));
        let Some(known) = &mut self.known_capabilities else {
            return;
        };
        // A client gets log messages without knowing of them.
        let is_new = |name: &&String| *name != "logging" && known.insert((*name).clone());
        let new: Vec<String> = now.capabilities().filter(is_new).cloned().collect();
        if !new.is_empty() {
            self.advise(Advice::ReconnectFor(new));
        }
    }

    /// Tells the model once, with the next tool result.
    pub(crate) fn advise(&mut self, advice: Advice) {
        if !self.untold_advice.contains(&advice) {
            self.untold_advice.push(advice);
        }
    }

    pub(crate) fn withdraw(&mut self, advice: &Advice) {
        self.untold_advice.retain(|it| it != advice);
    }

    pub(super) fn has_untold(&self) -> bool {
        self.untold_swap.is_some() || !self.untold_advice.is_empty()
    }

    /// The advice that the model has not been given; after this, it counts as given.
    pub(super) fn take_advice(&mut self, age: &CodeAge) -> Vec<Advice> {
        if let Some(Staleness::Looping(file)) = &age.staleness {
            self.advise(Advice::Looping(file.clone()));
        }
        mem::take(&mut self.untold_advice)
    }

    /// Returns whether the model had already been told the failure in full.
    pub(super) fn tell_failure(&mut self, age: &CodeAge) -> bool {
        matches!(age.staleness, Some(Staleness::Failed(_)))
            && mem::replace(&mut self.has_told_failure, true)
    }
}

/// Why an answer is from older code. `asked_at` is the code stamp when its request came.
pub(super) fn stale_note(
    age: &CodeAge,
    asked_at: Option<Stamp>,
    is_repeat: bool,
    reload: HowToReload,
) -> Option<Note<'_>> {
    let was_fresh_when_asked = asked_at <= Some(age.stamp);
    Some(match age.staleness.as_ref()? {
        Staleness::Failed(failure) if is_repeat => Note::StillFailed(failure, reload),
        Staleness::Failed(failure) => Note::Failed(failure, reload),
        Staleness::Waiting(_) | Staleness::Reloading if was_fresh_when_asked => {
            Note::ChangedDuringCall(reload)
        }
        Staleness::Waiting(work) => Note::Waiting(work, reload),
        Staleness::Reloading => Note::Reloading(reload),
        Staleness::Paused => Note::Paused(reload),
        Staleness::Unbuilt(why) => Note::Unbuilt(why, reload),
        Staleness::Looping(_) => return None,
    })
}

/// Adds `note` to the `result` or `error` that is at `outcome` in `line`.
pub(super) fn append(line: &mut String, outcome: &[&str], shape: Shape, note: &str) {
    let path = |keys: &[&'static str]| [outcome, keys].concat();
    if json::extend(line, &path(&["error", "message"]), &format!("\n\n{note}"))
        || !is_object(line, &path(&["result"]))
    {
        return;
    }
    let text = json!({"type": "text", "text": note});
    let (list, item) = match shape {
        Shape::Other => {
            return json::set(
                line,
                &path(&["result", "_meta", META_KEY]),
                &json::quote(note),
            );
        }
        Shape::Prompt => ("messages", json!({"role": "user", "content": text})),
        // Beside `structuredContent`, Claude Code drops text blocks but shows resources.
        Shape::ToolResult
            if json::has(line, &path(&["result", "structuredContent"]))
                && json::get(line, &path(&["result", "isError"])) != Some(true) =>
        {
            let resource =
                json!({"uri": "reload://notice", "mimeType": "text/plain", "text": note});
            ("content", json!({"type": "resource", "resource": resource}))
        }
        Shape::ToolResult => ("content", text),
    };
    let list = path(&["result", list]);
    if !json::push(line, &list, &item.to_string()) && !json::has(line, &list) {
        json::set(line, &list, &format!("[{item}]"));
    }
}

/// Puts `note` into a tool result's `structuredContent`, for a client that shows a model nothing else.
pub(super) fn append_structured(line: &mut String, outcome: &[&str], note: &str) {
    let path = [outcome, &["result", "structuredContent"]].concat();
    let Some(value) = json::find(line, &path).filter(|value| *value != "null") else {
        return;
    };
    if !value.starts_with('{') {
        let wrapped = format!(r#"{{"result":{value}}}"#);
        json::set(line, &path, &wrapped);
    }
    json::set(
        line,
        &[&path[..], &[STRUCTURED_KEY]].concat(),
        &json::quote(note),
    );
}

fn is_object(line: &str, path: &[&str]) -> bool {
    json::find(line, path).is_some_and(|value| value.starts_with('{'))
}
