//! Which tools `reload_call` may run. It must be no way round what a client allows for each tool.
//!
//! A client applies its rules to the tools that it has been given, and may have rules for those that
//! the server had from the start. Both kinds are out of reach, as is a tool that a config restricts.

use std::hash::BuildHasher;

use super::ClientSide;
use super::catalog::is_app_only;
use super::link::Link;
use super::own_tools::OwnTool;
use crate::explain::{Access, OutOfReach, Swap, ToolChanges};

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

/// What has changed since the model was last told of a swap, and how it can call each added tool.
/// After this, it counts as told.
pub(crate) fn take_untold_swap(
    client: &mut ClientSide,
    link: &Link,
) -> Option<(Swap, ToolChanges)> {
    let (swap, before) = client.notices.untold_swap.take()?;
    let mut changes = link
        .features
        .changes_since(&before, &client.settings.redactor);
    for tool in &mut changes.added {
        let definition = link.features.tool(&tool.name);
        let definition = definition.map(|it| client.hasher.hash_one(it));
        tool.access = match obstacle(client, link, &tool.name) {
            // Claude Code keeps the first definition that it is given, so only that one is no news.
            _ if client.listed_tools.get(&tool.name) == definition.as_ref() => Access::Listed,
            Some(OutOfReach::Listed) => Access::Unknown,
            None if client.has_own_tool(link, OwnTool::Call) => Access::ReloadCall,
            None => Access::Unknown,
            Some(_) => Access::Reconnect,
        };
    }
    Some((swap, changes))
}
