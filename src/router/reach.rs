//! Which tools `reload_call` may run. It must be no way round what a client allows for each tool.
//!
//! A client applies its rules to the tools that it has been given, and may have rules for those that
//! the server had from the start. Both kinds are out of reach, as is a tool that a config restricts.

use std::collections::BTreeSet;

use super::ClientSide;
use super::catalog::is_app_only;
use super::link::Link;
use crate::explain::OutOfReach;

/// What the client's config says of the tools that the client has yet to see.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct ToolRules {
    /// The tools that are disabled, or that the user is asked about.
    pub(crate) restricted: BTreeSet<String>,
    /// Lists of which each names the only tools that are as free as `reload_call` is.
    pub(crate) allow_lists: Vec<BTreeSet<String>>,
}

impl ToolRules {
    fn restrict(&self, tool: &str) -> bool {
        self.restricted.contains(tool) || self.allow_lists.iter().any(|it| !it.contains(tool))
    }
}

/// Why `reload_call` may not run `tool` on `link`.
pub(super) fn obstacle(client: &ClientSide, link: &Link, tool: &str) -> Option<OutOfReach> {
    let was_there_first = client
        .first_tools
        .as_ref()
        .is_none_or(|it| it.contains(tool));
    if link.features.tool(tool).is_some_and(is_app_only) {
        Some(OutOfReach::OnlyForApps)
    } else if client.settings.tool_rules.restrict(tool) {
        Some(OutOfReach::Restricted)
    } else if client.listed_tools.contains_key(tool) {
        Some(OutOfReach::Listed)
    } else {
        was_there_first.then_some(OutOfReach::NotAdded)
    }
}

/// Keeps the server's first whole list of tools, if `link` has just given it.
pub(super) fn remember_first_tools(client: &mut ClientSide, link: &Link) {
    if client.first_tools.is_none() && link.features.knows_tools() {
        client.first_tools = Some(link.features.tool_names().cloned().collect());
    }
}
