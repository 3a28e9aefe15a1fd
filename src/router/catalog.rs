//! What a child offers: its capabilities, tool definitions and instructions.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::purpose::Offering;
use crate::explain::{Access, AddedTool, ToolChanges, ValueChange};
use crate::secret::Redactor;
use crate::wire::json;

/// Tool definitions by name, as JSON text, which takes a fraction of the memory of parsed values.
pub(super) type Tools = BTreeMap<String, Box<str>>;

/// The parts whose change a model is told of.
const CHANGE_KEYS: [&str; 6] = [
    "description",
    "inputSchema",
    "outputSchema",
    "title",
    "annotations",
    "execution",
];

/// What a child's handshake and lists say that it has.
#[derive(Clone, Default)]
pub(crate) struct Features {
    /// As in `tools` and `resources.subscribe`. `None` without a handshake.
    capabilities: Option<BTreeSet<String>>,
    pub(super) version: Option<String>,
    /// `None` until a whole list has been seen.
    pub(super) tools: Option<Tools>,
    instructions: Option<String>,
}

impl Features {
    pub(super) fn nothing() -> Self {
        let mut features = Self::default();
        features.update("{}");
        features
    }

    /// Takes in the answer to a handshake.
    pub(super) fn update(&mut self, answer: &str) {
        self.capabilities = Some(capabilities(answer));
        self.version = json::get(answer, &["result", "protocolVersion"]);
        self.instructions = json::get(answer, &["result", "instructions"]);
        if self.lacks(Offering::Tools) {
            self.tools = Some(Tools::new());
        }
    }

    pub(super) fn capabilities(&self) -> impl Iterator<Item = &String> {
        self.capabilities.iter().flatten()
    }

    pub(super) fn lacks(&self, kind: Offering) -> bool {
        self.capabilities
            .iter()
            .any(|all| !all.contains(kind.name()))
    }

    pub(super) fn knows_tools(&self) -> bool {
        self.tools.is_some()
    }

    pub(super) fn tool(&self, name: &str) -> Option<&str> {
        Some(self.tools.as_ref()?.get(name)?)
    }

    pub(super) fn tool_names(&self) -> impl Iterator<Item = &String> {
        self.tools.iter().flat_map(Tools::keys)
    }

    /// The definitions that a model may see, as a JSON array.
    pub(crate) fn tools_json(&self) -> Option<String> {
        let tools: Vec<&str> = for_models(self.tools.as_ref()?).into_values().collect();
        Some(format!("[{}]", tools.join(",")))
    }

    /// The changes that a model may see. A definition can hold a secret, as a parameter's default.
    pub(super) fn changes_since(&self, before: &Self, redactor: &Redactor) -> ToolChanges {
        let [old, new] =
            [before, self].map(|it| redactor.redact_definition(it.instructions.clone().into()));
        let mut changes = ToolChanges {
            instructions: ValueChange::all("instructions", &old, &new).pop(),
            ..ToolChanges::default()
        };
        let (Some(old), Some(new)) = (&before.tools, &self.tools) else {
            return changes;
        };
        let (old, new) = (for_models(old), for_models(new));
        let removed = old.keys().filter(|name| !new.contains_key(*name));
        changes.removed = removed.map(|name| (*name).to_owned()).collect();
        let parse =
            |tool: &str| redactor.redact_definition(serde_json::from_str(tool).unwrap_or_default());
        for (name, tool) in new
            .into_iter()
            .filter(|(name, it)| old.get(name) != Some(it))
        {
            let (before, definition) = (old.get(name).map(|it| parse(it)), parse(tool));
            let Some(before) = before else {
                changes.added.push(AddedTool {
                    name: name.to_owned(),
                    definition,
                    access: Access::Unknown,
                });
                continue;
            };
            let differ = |key: &&str| ValueChange::all(key, &before[key], &definition[key]);
            let differences = Vec::from_iter(CHANGE_KEYS.iter().flat_map(differ));
            if !differences.is_empty() {
                changes.changed.push((name.to_owned(), differences));
            }
        }
        changes
    }

    /// The tools whose answers a client that has only seen `before` would check against the wrong schema.
    pub(super) fn new_output_schemas(&self, before: &Self) -> BTreeSet<String> {
        let schema = |tool| json::get::<Value>(tool, &["outputSchema"]);
        let is_new = |name: &&String| match (before.tool(name), self.tool(name)) {
            (Some(old), Some(new)) => {
                old != new && schema(old).is_some() && schema(old) != schema(new)
            }
            _ => false,
        };
        self.tool_names().filter(is_new).cloned().collect()
    }
}

/// Whether only an MCP App's view may call this tool.
pub(super) fn is_app_only(tool: &str) -> bool {
    let visibility: Option<Vec<String>> = json::get(tool, &["_meta", "ui", "visibility"]);
    visibility.is_some_and(|to| !to.iter().any(|reader| reader == "model"))
}

/// The capabilities in the answer to a handshake, with the parts that a client must know of to use.
pub(super) fn capabilities(answer: &str) -> BTreeSet<String> {
    let all: BTreeMap<String, Value> =
        json::get(answer, &["result", "capabilities"]).unwrap_or_default();
    let mut names = BTreeSet::new();
    for (name, value) in all.into_iter().filter(|(_, value)| !value.is_null()) {
        if matches!(name.as_str(), "extensions" | "experimental") {
            let parts = value.as_object().into_iter().flatten();
            names.extend(parts.map(|(part, _)| format!("{name}.{part}")));
            continue;
        }
        if value["subscribe"] == true {
            names.insert(format!("{name}.subscribe"));
        }
        names.insert(name);
    }
    names
}

fn for_models(tools: &Tools) -> BTreeMap<&str, &str> {
    let shown = tools.iter().filter(|(_, tool)| !is_app_only(tool));
    shown.map(|(name, tool)| (name.as_str(), &**tool)).collect()
}
