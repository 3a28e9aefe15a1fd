//! How a server's tools and instructions differ from those of an earlier one.

use crate::text::shorten;

/// The most that a description of changes may take of a model's context, in bytes.
const CHANGES_LIMIT: usize = 6000;
/// The most that one definition, or one list of names, may take of that.
const ENTRY_LIMIT: usize = 2000;

#[derive(Clone, Debug, Default)]
pub(crate) struct ToolChanges {
    /// Names with their definitions, or for a changed tool with the parts that differ.
    pub(crate) added: Vec<(String, String)>,
    pub(crate) changed: Vec<(String, String)>,
    pub(crate) removed: Vec<String>,
    /// Added tools whose definitions the client has been given.
    pub(crate) already_listed: Vec<String>,
    /// The new instructions, if they differ.
    pub(crate) instructions: Option<Option<String>>,
    /// The reader has `reload_call`, and may not have been given the added tools.
    pub(crate) names_reload_call: bool,
}

impl ToolChanges {
    /// The names alone, for the log: `added a, b; removed c`.
    pub(crate) fn summary(&self) -> Option<String> {
        let groups = [
            ("added", names(self.added.iter().map(|(name, _)| name))),
            ("changed", names(self.changed.iter().map(|(name, _)| name))),
            ("removed", names(&self.removed)),
        ];
        let groups = groups.iter().filter(|(_, names)| !names.is_empty());
        let parts: Vec<String> = groups
            .map(|(verb, names)| format!("{verb} {names}"))
            .collect();
        (!parts.is_empty()).then(|| parts.join("; "))
    }

    /// The definitions, for a model. Changed tools go first: a client shows added ones by itself.
    pub(crate) fn details(&self) -> Option<String> {
        let mut lines = Vec::new();
        if !self.removed.is_empty() {
            lines.push(format!("Removed tools: {}", names(&self.removed)));
        }
        if !self.already_listed.is_empty() {
            lines.push(format!(
                "New in your tool list: {}",
                names(&self.already_listed)
            ));
        }
        if let Some(instructions) = &self.instructions {
            let text = shorten(instructions.as_deref().unwrap_or("(none)"), ENTRY_LIMIT);
            lines.push(format!("The server's instructions are now: {text}"));
        }
        let mut size: usize = lines.iter().map(String::len).sum();
        let mut left_out = Vec::new();
        for (verb, tools) in [("Changed", &self.changed), ("Added", &self.added)] {
            for (name, definition) in tools {
                let line = shorten(&format!("{verb} tool {name}: {definition}"), ENTRY_LIMIT);
                if size + line.len() > CHANGES_LIMIT {
                    left_out.push(name);
                } else {
                    size += line.len() + 1;
                    lines.push(line);
                }
            }
        }
        if !left_out.is_empty() {
            let count = left_out.len();
            lines.push(format!(
                "{count} more added or changed: {}",
                names(left_out)
            ));
        }
        if self.names_reload_call && !self.added.is_empty() {
            lines.push(
                "If an added tool is not in your tool list, call it with reload_call.".to_owned(),
            );
        }
        (!lines.is_empty()).then(|| lines.join("\n"))
    }
}

fn names<'a>(names: impl IntoIterator<Item = &'a String>) -> String {
    let names: Vec<&str> = names.into_iter().map(String::as_str).collect();
    shorten(&names.join(", "), ENTRY_LIMIT)
}
