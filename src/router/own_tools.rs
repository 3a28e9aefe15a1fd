//! The proxy's own tools: their definitions and arguments.

use std::path::PathBuf;

use serde_json::{Value, json};

use crate::explain::NotUp;
use crate::wire::{Era, Id, Message, Request, json};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum OwnTool {
    Status,
    Reload,
    Call,
}

/// A call to one of the proxy's tools.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct OwnCall {
    pub(crate) id: Id,
    pub(super) era: Era,
}

impl OwnTool {
    pub(super) const ALL: [Self; 3] = [Self::Status, Self::Reload, Self::Call];

    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Status => "reload_status",
            Self::Reload => "reload_server",
            Self::Call => "reload_call",
        }
    }

    /// `not_up` says why the server's own tools are missing, if they are.
    pub(super) fn definition(self, is_built_in: bool, not_up: Option<&NotUp>) -> Value {
        let (description, schema, annotations) = match self {
            Self::Status => (
                "Shows whether this server runs its latest code, why not, and its recent stderr.",
                json!({"type": "object", "properties": {
                    "tools": {"type": "boolean", "description": "Also return the current tool definitions"},
                }}),
                json!({"readOnlyHint": true, "openWorldHint": false}),
            ),
            Self::Reload => (
                "Reloads this server now, which resets its memory, and returns the tool changes or the failure.",
                json!({"type": "object", "properties": {
                    "force": {"type": "boolean", "description": "End the calls and jobs that are running"},
                    "worktree": {"type": "string", "description": "Run the server from this git worktree from now on"},
                }}),
                json!({"readOnlyHint": false, "destructiveHint": true, "openWorldHint": false}),
            ),
            Self::Call => (
                "Calls a tool that a reload added to this server and that is not in your tool list.",
                json!({"type": "object", "required": ["name"], "properties": {
                    "name": {"type": "string", "description": "The tool's name"},
                    "arguments": {"type": "object", "description": "The tool's arguments"},
                }}),
                json!({"readOnlyHint": false, "destructiveHint": true, "openWorldHint": true}),
            ),
        };
        let description = match self {
            _ if is_built_in => format!(
                "Concerns only mcp-reload itself, never a dev process: for those, use restart_process and list_processes. {description}"
            ),
            Self::Status => {
                format!("{description} The server reloads by itself when its code is saved.")
            }
            Self::Reload => format!(
                "{description} Not needed after an edit: a call made after a save runs the saved code."
            ),
            Self::Call => description.to_owned(),
        };
        let description = match not_up {
            Some(why) if self == Self::Status => {
                format!("{description}\nWhen this list was made, the server was not up: {why}")
            }
            _ => description,
        };
        json!({"name": self.name(), "description": description, "inputSchema": schema, "annotations": annotations})
    }
}

/// A boolean argument. Models sometimes quote them.
pub(super) fn flag(call: &Request, name: &str) -> bool {
    matches!(
        json::find(&call.line, &["params", "arguments", name]),
        Some("true" | r#""true""#)
    )
}

/// The `worktree` argument. One that is no string stays as it is written, and so is refused as a path.
pub(super) fn worktree(call: &Request) -> Option<PathBuf> {
    let given = json::find(&call.line, &["params", "arguments", "worktree"])
        .filter(|it| !matches!(*it, "null" | r#""""#))?;
    Some(serde_json::from_str(given).unwrap_or_else(|_| given.into()))
}

/// The call that a `reload_call` stands for, under the same id.
pub(super) fn unwrap_call(call: &Request) -> Result<Request, &'static str> {
    let argument = |key| json::find(&call.line, &["params", "arguments", key]);
    let name = argument("name")
        .filter(|name| name.starts_with('"'))
        .ok_or("reload_call needs `name`, the tool to call, as a string.")?;
    let arguments = argument("arguments")
        .filter(|arguments| *arguments != "null")
        .unwrap_or("{}");
    let mut line = call.line.clone();
    json::set(&mut line, &["params", "name"], name);
    json::set(&mut line, &["params", "arguments"], arguments);
    match Message::from_text(line) {
        Ok(Message::Request(inner)) if arguments.starts_with('{') => Ok(inner),
        _ => Err("reload_call needs `arguments` to be an object."),
    }
}
