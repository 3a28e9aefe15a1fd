//! What a child offers: its capabilities, tool definitions and instructions.

use std::collections::BTreeMap;

use serde_json::Value;
use serde_json::value::RawValue;

use super::purpose::Kind;
use crate::explain::ToolChanges;
use crate::wire::json;

/// A server that pages for ever is not followed for ever.
const MOST_PAGES: usize = 100;

/// Tool definitions by name, as JSON text, which takes a fraction of the memory of parsed values.
type Tools = BTreeMap<String, Box<str>>;

/// What a child's handshake and lists say that it has.
#[derive(Default)]
pub(super) struct Features {
    /// `None` without a handshake.
    capabilities: Option<Vec<Kind>>,
    /// `None` until a whole list has been seen.
    tools: Option<Tools>,
    instructions: Option<String>,
}

impl Features {
    pub(super) fn nothing() -> Self {
        Self::of_handshake("{}")
    }

    pub(super) fn of_handshake(answer: &str) -> Self {
        let has = |kind: &Kind| json::has(answer, &["result", "capabilities", kind.name()]);
        Self {
            capabilities: Some(Kind::ALL.into_iter().filter(has).collect()),
            tools: (!has(&Kind::Tools)).then(Tools::new),
            instructions: json::get(answer, &["result", "instructions"]),
        }
    }

    /// Takes in a handshake, keeping the tools that were listed after an earlier one.
    pub(super) fn update(&mut self, answer: &str) {
        let earlier = std::mem::replace(self, Self::of_handshake(answer));
        self.tools = self.tools.take().or(earlier.tools);
    }

    pub(super) fn set_tools(&mut self, pages: Pages) {
        self.tools = Some(pages.tools);
    }

    pub(super) fn lacks(&self, kind: Kind) -> bool {
        let capabilities = self.capabilities.as_ref();
        capabilities.is_some_and(|kinds| !kinds.contains(&kind))
    }

    pub(super) fn has_tool(&self, name: &str) -> bool {
        self.tools.iter().any(|tools| tools.contains_key(name))
    }

    /// The tool definitions as a JSON array.
    pub(super) fn tools_json(&self) -> Option<String> {
        let tools: Vec<&str> = self.tools.as_ref()?.values().map(AsRef::as_ref).collect();
        Some(format!("[{}]", tools.join(",")))
    }

    pub(super) fn changes_since(&self, before: &Self) -> ToolChanges {
        let mut changes = ToolChanges::default();
        if before.instructions != self.instructions {
            changes.instructions = Some(self.instructions.clone());
        }
        let (Some(old), Some(new)) = (&before.tools, &self.tools) else {
            return changes;
        };
        let removed = old.keys().filter(|name| !new.contains_key(*name));
        changes.removed = removed.cloned().collect();
        for (name, tool) in new {
            match old.get(name) {
                None => changes.added.push((name.clone(), definition(tool))),
                Some(before) if !same_json(before, tool) => {
                    changes.changed.push((name.clone(), definition(tool)));
                }
                Some(_) => {}
            }
        }
        changes
    }
}

/// The pages of a `tools/list` so far.
#[derive(Default)]
pub(super) struct Pages {
    tools: Tools,
    count: usize,
}

impl Pages {
    /// Adds the page in a `tools/list` answer, and returns the names on it.
    pub(super) fn add(&mut self, answer: &str) -> Vec<String> {
        self.count += 1;
        let tools = json::find(answer, &["result", "tools"]).unwrap_or_default();
        let tools: Vec<&RawValue> = serde_json::from_str(tools).unwrap_or_default();
        let mut names = Vec::new();
        for tool in tools.into_iter().map(RawValue::get) {
            if let Some(name) = json::get::<String>(tool, &["name"]) {
                self.tools.insert(name.clone(), tool.into());
                names.push(name);
            }
        }
        names
    }

    pub(super) fn has_tool(&self, name: &str) -> bool {
        self.tools.contains_key(name)
    }

    pub(super) fn is_endless(&self) -> bool {
        self.count >= MOST_PAGES
    }
}

/// An empty cursor is legal, but the servers that send one mean that there is no more.
pub(super) fn next_cursor(answer: &str) -> Option<String> {
    json::get(answer, &["result", "nextCursor"]).filter(|cursor: &String| !cursor.is_empty())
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
