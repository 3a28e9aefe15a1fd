//! The router's state on the client's side.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::fmt::Display;
use std::hash::{BuildHasher, RandomState};
use std::time::Instant;

use serde_json::Value;

use super::catalog::{Features, Tools};
use super::habits::{Habits, Relist};
use super::held::Held;
use super::link::{Link, OwnRequest};
use super::listens::Listens;
use super::notices::Notices;
use super::output::Outputs;
use super::own_tools::{OwnCall, OwnTool};
use super::server_requests::ServerRequests;
use super::session::Session;
use super::settings::RouterSettings;
use super::unreloaded::Unreloaded;
use crate::explain::{Files, NotUp};
use crate::wire::{Era, Id, compose};

/// What the proxy knows of its client, which outlasts every child.
#[derive(Default)]
pub(crate) struct ClientSide {
    pub(super) settings: RouterSettings,
    pub(super) session: Session,
    pub(super) listens: Listens,
    pub(crate) held: Held,
    pub(super) server_requests: ServerRequests,
    /// Calls to the proxy's own tools that are not answered yet.
    pub(super) own_calls: HashSet<Id>,
    /// Every tool name that the client has been given in a list, with a hash of its first definition.
    pub(super) listed_tools: HashMap<String, u64>,
    pub(super) hasher: RandomState,
    /// The names in the first whole list that any child gave.
    pub(super) first_tools: Option<BTreeSet<String>>,
    /// What the client was offered before the next child: by the last one, or by the proxy alone.
    pub(super) last_features: Option<Features>,
    /// While set, the proxy answers handshakes and lists itself, and this is why.
    pub(crate) standing_in: Option<NotUp>,
    pub(super) has_stood_in: bool,
    /// A child has ended on `server/discover`, so the next is not sent one.
    pub(super) is_probe_fatal: bool,
    /// Some child has been up.
    pub(crate) has_been_served: bool,
    pub(super) outside_edit: Option<OutsideEdit>,
    pub(super) habits: Habits,
    pub(super) relist: Relist,
    pub(crate) notices: Notices,
    pub(crate) unreloaded: Unreloaded,
    pub(crate) out: Outputs,
}

/// For a server that something else runs, the latest edit that no restart has followed.
pub(super) struct OutsideEdit {
    pub(super) files: Files,
    pub(super) at: Instant,
    pub(super) is_told: bool,
}

impl ClientSide {
    pub(crate) fn new(settings: RouterSettings) -> Self {
        Self {
            session: Session::new(settings.id_prefix.clone()),
            settings,
            ..Self::default()
        }
    }

    /// Until a client has connected, no start can be judged.
    pub(crate) fn has_connected(&self) -> bool {
        self.has_been_served || self.era().is_some()
    }

    pub(crate) fn era(&self) -> Option<Era> {
        self.session.era
    }

    /// Until when the oldest held line waits for the client to list the tools again.
    pub(crate) fn awaits_relist_until(&self) -> Option<Instant> {
        self.relist.holds_back(self.held.front()?)
    }

    /// Whether a request that is with no child is still to be answered.
    pub(crate) fn awaits_answers(&self) -> bool {
        self.held.front().is_some() || !self.own_calls.is_empty()
    }

    pub(crate) fn on_failed_attempt(&mut self) {
        self.is_probe_fatal = false;
        // It is told in full, even if an earlier attempt failed in the same words.
        self.notices.has_told_failure = false;
    }

    /// Answers a call to one of the proxy's tools, unless it has been cancelled.
    pub(crate) fn answer_own_call(&mut self, call: &OwnCall, outcome: Result<String, String>) {
        if self.own_calls.remove(&call.id) {
            self.out
                .client(compose::tool_result(&call.id, call.era, outcome));
        }
    }

    /// Sends a child a request of the proxy's own, whose answer the client never sees.
    pub(super) fn ask(
        &mut self,
        link: &mut Link,
        request: OwnRequest,
        method: &str,
        params: impl Display,
    ) {
        let (id, line) = match link.is_bridged {
            true => self.session.bare_request(method, params),
            false => self.session.own_request(method, params),
        };
        link.own_requests.insert(id, request);
        self.out.child(link.generation, line);
    }

    /// A server's tool of the same name wins over one of the proxy's.
    pub(super) fn has_own_tool(&self, link: &Link, tool: OwnTool) -> bool {
        self.settings.own_tools && !link.has_tool(tool.name())
    }

    pub(super) fn list_own_tools(
        &mut self,
        link: Option<&Link>,
        not_up: Option<&NotUp>,
    ) -> Vec<Value> {
        let is_offered = |tool: &OwnTool| {
            link.map_or(self.settings.own_tools, |it| self.has_own_tool(it, *tool))
        };
        let tools: Vec<OwnTool> = OwnTool::ALL.into_iter().filter(is_offered).collect();
        self.on_tools_listed(
            tools
                .iter()
                .map(|it| (it.name().to_owned(), Box::default()))
                .collect(),
        );
        let define = |tool: &OwnTool| tool.definition(self.settings.is_built_in, not_up);
        tools.iter().map(define).collect()
    }

    pub(super) fn on_tools_listed(&mut self, tools: Tools) {
        for (name, definition) in tools {
            self.listed_tools
                .entry(name)
                .or_insert(self.hasher.hash_one(&*definition));
        }
    }
}
