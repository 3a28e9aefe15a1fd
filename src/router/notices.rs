//! The notes that the proxy appends to tool results, the only place where a model will see them.

use serde_json::json;

use super::catalog::{Catalog, Changes};
use crate::wire::json;

/// Why the serving child is older than the code on disk.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Staleness {
    /// The newer code did not build or start; its first line is a summary.
    Failed(String),
    /// The reload waits on this.
    Waiting(String),
    /// The reload is about to start, or is under way.
    Reloading,
    /// What runs is made from the sources, and has not been made again; this says how to.
    Unbuilt(String),
    /// This file changes with every start, so it is not reloaded for unasked.
    Looping(String),
}

#[derive(Default)]
pub(super) struct Notices {
    pub(super) staleness: Option<Staleness>,
    /// The failure that has been told in full.
    told_failure: Option<String>,
    untold_swap: Option<UntoldSwap>,
    /// A file that has been found to loop.
    pub(super) untold_loop: Option<String>,
}

/// One or more swaps that no answer has mentioned yet.
struct UntoldSwap {
    headline: String,
    /// What the model knew before the first of them.
    before: Catalog,
}

impl Notices {
    pub(super) fn on_swap(&mut self, headline: String, before: Catalog) {
        let before = self
            .untold_swap
            .take()
            .map_or(before, |earlier| earlier.before);
        self.untold_swap = Some(UntoldSwap { headline, before });
    }

    /// A new attempt has failed, which is news even if it failed in the same words.
    pub(super) fn on_failure(&mut self) {
        self.told_failure = None;
    }

    /// What has happened since the model last heard; after this, it has heard.
    pub(super) fn take_swap(&mut self, now_serving: &Catalog) -> Option<String> {
        let UntoldSwap { headline, before } = self.untold_swap.take()?;
        Some(match Changes::between(&before, now_serving).details() {
            Some(details) => format!("{headline}\n{details}"),
            None => headline,
        })
    }

    /// Appends what there is to tell to `answer`, whose tool result is at `result`.
    pub(super) fn annotate(&mut self, answer: &mut String, result: &[&str], call: &Call<'_>) {
        let notes = [
            self.take_swap(call.catalog),
            self.stale_note(call),
            self.loop_note(),
        ];
        if notes.iter().any(Option::is_some) {
            let notes: Vec<String> = notes
                .into_iter()
                .flatten()
                .map(|note| format!("[mcp-reload] {note}"))
                .collect();
            append(answer, result, &notes.join("\n"));
        }
    }

    fn stale_note(&mut self, call: &Call<'_>) -> Option<String> {
        let lead = "This answer is from older code";
        let reload = call.how_to_reload;
        Some(match self.staleness.as_ref()? {
            Staleness::Failed(failure) if self.told_failure.as_ref() == Some(failure) => {
                let summary = failure
                    .lines()
                    .next()
                    .unwrap_or_default()
                    .trim_end_matches([':', '.']);
                format!(
                    "{lead}: {summary}. Save a fix, or use {reload} to try again and see the error."
                )
            }
            Staleness::Failed(failure) => {
                self.told_failure = Some(failure.clone());
                format!(
                    "{lead}: {failure}\nSaving a fix reloads the server; {reload} tries again as it is."
                )
            }
            Staleness::Waiting(_) | Staleness::Reloading if !call.was_stale => {
                format!(
                    "{lead}: the code changed while this call ran. A reload follows; {reload} asks for it now."
                )
            }
            Staleness::Waiting(work) => {
                format!(
                    "{lead}: the reload waits on {work}. To end that and reload now, use {reload} with force."
                )
            }
            Staleness::Reloading => {
                format!("{lead}: the reload is still under way. Use {reload} to wait for it.")
            }
            Staleness::Unbuilt(why) => format!("{lead}: {why}; {reload} alone will not help."),
            Staleness::Looping(_) => return None,
        })
    }

    fn loop_note(&mut self) -> Option<String> {
        let file = match (self.untold_loop.take(), &self.staleness) {
            (_, Some(Staleness::Looping(file))) => file.clone(),
            (untold, _) => untold?,
        };
        Some(format!(
            "{file} changed during several starts in a row, so it now reloads the server only when a request \
             comes. If the server or its build writes that file, give mcp-reload `--ignore {file}`."
        ))
    }
}

/// The call whose answer is being annotated.
pub(super) struct Call<'a> {
    /// The code had already changed when the call was forwarded.
    pub(super) was_stale: bool,
    pub(super) catalog: &'a Catalog,
    pub(super) how_to_reload: &'static str,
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
