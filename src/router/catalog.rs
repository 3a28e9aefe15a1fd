//! A child's tool definitions, and how they differ from another's.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::sync::Arc;

use serde_json::Value;
use serde_json::value::RawValue;

use crate::wire::json;

/// The most that a description of changes may take of a model's context, in bytes.
const CHANGES_LIMIT: usize = 6000;
/// The most that one definition, or one list of names, may take of that.
const ENTRY_LIMIT: usize = 2000;
/// A server that pages for ever is not followed for ever.
const MOST_PAGES: usize = 100;

/// Tool definitions by name, as JSON text, which takes a fraction of the memory of parsed values.
pub(super) type Tools = BTreeMap<String, Box<str>>;

/// What a model has to know of a server.
#[derive(Clone, Default)]
pub(super) struct Catalog {
    /// `None` until a whole list has been seen.
    pub(super) tools: Option<Arc<Tools>>,
    pub(super) instructions: Option<String>,
}

/// The pages of a `tools/list` so far.
#[derive(Default)]
pub(super) struct Pages {
    pub(super) tools: Tools,
    count: usize,
}

impl Pages {
    /// Adds the page in a `tools/list` answer, and returns the names on it.
    pub(super) fn add(&mut self, answer: &str) -> Vec<String> {
        self.count += 1;
        let tools = json::find(answer, &["result", "tools"]).unwrap_or_default();
        let tools: Vec<&RawValue> = serde_json::from_str(tools).unwrap_or_default();
        let named = tools
            .iter()
            .filter_map(|tool| Some((json::get::<String>(tool.get(), &["name"])?, tool.get())));
        named
            .map(|(name, tool)| {
                self.tools.insert(name.clone(), tool.into());
                name
            })
            .collect()
    }

    pub(super) fn is_endless(&self) -> bool {
        self.count >= MOST_PAGES
    }
}

/// How one catalog differs from an earlier one.
#[derive(Default)]
pub(crate) struct Changes {
    pub(super) added: Vec<(String, String)>,
    changed: Vec<(String, String)>,
    removed: Vec<String>,
    instructions: Option<String>,
}

impl Changes {
    pub(super) fn between(old: &Catalog, new: &Catalog) -> Self {
        let mut changes = Self::default();
        if old.instructions != new.instructions {
            changes.instructions = Some(
                new.instructions
                    .clone()
                    .unwrap_or_else(|| "(none)".to_owned()),
            );
        }
        let (Some(old), Some(new)) = (&old.tools, &new.tools) else {
            return changes;
        };
        changes.removed = old
            .keys()
            .filter(|name| !new.contains_key(*name))
            .cloned()
            .collect();
        for (name, tool) in new.iter() {
            match old.get(name) {
                None => changes.added.push((name.clone(), definition(tool))),
                Some(before) if !same_json(before, tool) => {
                    changes.changed.push((name.clone(), definition(tool)))
                }
                Some(_) => {}
            }
        }
        changes
    }

    pub(crate) fn adds_tools(&self) -> bool {
        !self.added.is_empty()
    }

    /// The names alone, for the log: `added a, b; removed c`.
    pub(crate) fn summary(&self) -> Option<String> {
        let groups = [
            ("added", names(self.added.iter().map(|(name, _)| name))),
            ("changed", names(self.changed.iter().map(|(name, _)| name))),
            ("removed", names(self.removed.iter())),
        ];
        let groups = groups.iter().filter(|(_, names)| !names.is_empty());
        let parts: Vec<String> = groups
            .map(|(verb, names)| format!("{verb} {names}"))
            .collect();
        (!parts.is_empty()).then(|| parts.join("; "))
    }

    /// The definitions, for a model. Changed tools go first: a client shows added ones by itself.
    pub(crate) fn details(&self) -> Option<String> {
        let mut text = String::new();
        if !self.removed.is_empty() {
            let _ = writeln!(text, "Removed tools: {}", names(self.removed.iter()));
        }
        if let Some(instructions) = &self.instructions {
            let _ = writeln!(
                text,
                "The server's instructions are now: {}",
                clipped(instructions)
            );
        }
        let mut left_out = Vec::new();
        for (verb, tools) in [("Changed", &self.changed), ("Added", &self.added)] {
            for (name, definition) in tools {
                let entry = clipped(&format!("{verb} tool {name}: {definition}"));
                if text.len() + entry.len() > CHANGES_LIMIT {
                    left_out.push(name);
                } else {
                    let _ = writeln!(text, "{entry}");
                }
            }
        }
        if !left_out.is_empty() {
            let _ = writeln!(
                text,
                "{} more added or changed: {}",
                left_out.len(),
                names(left_out.into_iter())
            );
        }
        text.pop().map(|_| text)
    }
}

/// Key order is no change: some servers build their schemas from hash maps.
fn same_json(a: &str, b: &str) -> bool {
    a == b || matches!((a.parse::<Value>(), b.parse::<Value>()), (Ok(a), Ok(b)) if a == b)
}

fn definition(tool: &str) -> String {
    let mut shown = "{}".to_owned();
    for key in ["description", "inputSchema"] {
        if let Some(value) = json::get::<Value>(tool, &[key]) {
            json::set(&mut shown, &[key], &value.to_string());
        }
    }
    shown
}

fn names<'a>(names: impl Iterator<Item = &'a String>) -> String {
    clipped(&names.map(String::as_str).collect::<Vec<_>>().join(", "))
}

fn clipped(text: &str) -> String {
    let kept = &text[..text.floor_char_boundary(ENTRY_LIMIT)];
    format!(
        "{kept}{}",
        if kept.len() < text.len() {
            "… (cut)"
        } else {
            ""
        }
    )
}
