//! What the command line and the client's config say of routing.

use std::collections::BTreeSet;

use crate::secret::Redactor;

#[derive(Clone, Default)]
pub(crate) struct RouterSettings {
    /// The server's name, for a handshake that the proxy answers itself.
    pub(crate) name: String,
    /// Sets the ids of this proxy's own requests apart from any client's, another proxy included.
    pub(crate) id_prefix: String,
    pub(crate) own_tools: bool,
    pub(crate) tool_rules: ToolRules,
    /// The child is the built-in dev-process server, and no code of the user's.
    pub(crate) is_built_in: bool,
    pub(crate) is_http: bool,
    /// Something else runs the server.
    pub(crate) is_outside: bool,
    pub(crate) notices: bool,
    pub(crate) max_message: usize,
    pub(crate) redactor: Redactor,
}

/// What the client's config says of the tools that the client has yet to see.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct ToolRules {
    /// The tools that are disabled, or that the user is asked about.
    pub(crate) restricted: BTreeSet<String>,
    /// Lists of which each names the only tools that are as free as `reload_call` is.
    pub(crate) allow_lists: Vec<BTreeSet<String>>,
}

impl ToolRules {
    pub(super) fn restrict(&self, tool: &str) -> bool {
        self.restricted.contains(tool) || self.allow_lists.iter().any(|it| !it.contains(tool))
    }
}
