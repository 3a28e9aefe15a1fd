//! How a server's tools and instructions differ from those of an earlier one.

use std::collections::BTreeMap;
use std::fmt;

use serde_json::Value;

use super::difference::{self, ValueChange};
use crate::text::shorten;

/// The most lines of a model's context that one reload's changes take.
const MOST_LINES: usize = 20;
const LONGEST_NAMES: usize = 400;
const LONGEST_SIGNATURE: usize = 400;
const LONGEST_SUMMARY: usize = 80;

#[derive(Clone, Debug, Default)]
pub(crate) struct ToolChanges {
    pub(crate) added: Vec<AddedTool>,
    pub(crate) changed: Vec<(String, Vec<ValueChange>)>,
    pub(crate) removed: Vec<String>,
    pub(crate) instructions: Option<ValueChange>,
}

#[derive(Clone, Debug)]
pub(crate) struct AddedTool {
    pub(crate) name: String,
    pub(crate) definition: Value,
    pub(crate) access: Access,
}

/// How the reader can call an added tool.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Access {
    Unknown,
    /// The client has been given its definition.
    Listed,
    ReloadCall,
    Reconnect,
}

/// Why `reload_call` does not run a tool. It displays after the tool's name.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum OutOfReach {
    OnlyForApps,
    Listed,
    Restricted,
    NotAdded,
}

impl fmt::Display for OutOfReach {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::OnlyForApps => "is only for the server's own views.",
            Self::Listed => "has been listed to your client, so call it directly, if the client allows that.",
            Self::Restricted => {
                "is disabled or needs approval in the client's config, so reload_call does not run it. \
                 Reconnect the client, which then applies its rules."
            }
            Self::NotAdded => {
                "was not added by a reload, so the client may have rules for it, and reload_call does not \
                 run it. Reconnect the client to get it."
            }
        })
    }
}

impl ToolChanges {
    /// The names alone, for the log: `added a, b; removed c`.
    pub(crate) fn summary(&self) -> Option<String> {
        let groups = [
            ("added", names(self.added.iter().map(|tool| &tool.name))),
            ("changed", names(self.changed.iter().map(|(name, _)| name))),
            ("removed", names(&self.removed)),
        ];
        let groups = groups.iter().filter(|(_, names)| !names.is_empty());
        let parts: Vec<String> = groups
            .map(|(verb, names)| format!("{verb} {names}"))
            .collect();
        (!parts.is_empty()).then(|| parts.join("; "))
    }

    /// The differences, for a model. Changed tools go first: a client shows added ones by itself.
    pub(crate) fn details(&self) -> Option<String> {
        let added = |access| self.added.iter().filter(move |it| it.access == access);
        let added_names = |access| names(added(access).map(|tool| &tool.name));
        let lists = [
            ("Removed tools", names(&self.removed)),
            ("New in your tool list", added_names(Access::Listed)),
            (
                "Reconnect the client if your tool list lacks",
                added_names(Access::Reconnect),
            ),
        ];
        let lists = lists.iter().filter(|(_, names)| !names.is_empty());
        let mut lines: Vec<String> = lists
            .map(|(title, names)| format!("{title}: {names}"))
            .chain(
                self.instructions
                    .iter()
                    .map(|it| format!("The text of its {it}")),
            )
            .chain(self.shared_differences())
            .chain(added(Access::Unknown).map(ToString::to_string))
            .chain(added(Access::ReloadCall).map(ToString::to_string))
            .collect();
        if lines.len() > MOST_LINES {
            let more = lines.len() - MOST_LINES;
            lines.truncate(MOST_LINES);
            lines.push(format!(
                "{more} more changes are in reload_status with `tools`."
            ));
        }
        if added(Access::ReloadCall).next().is_some() {
            lines.push("If not in your tool list, use reload_call.".to_owned());
        }
        (!lines.is_empty()).then(|| lines.join("\n"))
    }

    /// One line for each difference, however many tools share it.
    fn shared_differences(&self) -> Vec<String> {
        let mut tools: BTreeMap<&ValueChange, Vec<&str>> = BTreeMap::new();
        for (name, differences) in &self.changed {
            for difference in differences {
                tools.entry(difference).or_default().push(name);
            }
        }
        let lines = tools
            .into_iter()
            .map(|(difference, tools)| match &tools[..] {
                [first, rest @ ..] if rest.len() > 2 => {
                    format!("{first} and {} more: {difference}", rest.len())
                }
                few => format!("{}: {difference}", few.join(", ")),
            });
        let mut lines: Vec<String> = lines.collect();
        lines.sort();
        lines
    }
}

impl fmt::Display for AddedTool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parameters = difference::parameters(&self.definition["inputSchema"]);
        let parameters = shorten(&parameters, LONGEST_SIGNATURE);
        write!(f, "Added tool {}({parameters})", self.name)?;
        let description = self.definition["description"].as_str().unwrap_or_default();
        let summary = description.trim().lines().next();
        summary.map_or(Ok(()), |it| write!(f, ": {}", shorten(it, LONGEST_SUMMARY)))
    }
}

fn names<'a>(names: impl IntoIterator<Item = &'a String>) -> String {
    let names: Vec<&str> = names.into_iter().map(String::as_str).collect();
    shorten(&names.join(", "), LONGEST_NAMES)
}
