//! The line router: where each line goes, and who is owed an answer. No I/O and no clock.
//!
//! Each function here works on the [`ClientSide`] and on one child's [`Link`]. Which child serves,
//! and when held lines may pass, is for `reload` to say.
//!
//! Invariant: an accepted request is in exactly one place until it is answered or cancelled. It is
//! held, or pending on one link, or an open listen, or a call to one of the proxy's own tools.

mod catalog;
pub(crate) mod from_child;
pub(crate) mod from_client;
mod held;
mod jobs;
mod ledger;
pub(crate) mod lifecycle;
mod link;
mod notices;
mod output;
mod own_tools;
mod purpose;
mod server_requests;
mod session;
pub(crate) mod stand_in;
pub(crate) mod to_child;

use std::collections::HashSet;

use serde_json::Value;

pub(crate) use held::{HeldLine, QUEUE_LIMIT, Stamp};
pub(crate) use link::{Handshake, Link};
pub(crate) use notices::CodeAge;
pub(crate) use output::{Generation, Output};
pub(crate) use own_tools::OwnCall;

use crate::explain::{NotUp, ToolChanges};
use crate::wire::{Era, Id, compose};
use catalog::Features;
use held::Held;
use link::OwnRequest;
use notices::Notices;
use output::Outputs;
use own_tools::OwnTool;
use server_requests::ServerRequests;
use session::Session;

#[derive(Clone)]
pub(crate) struct Settings {
    /// The server's name, for a handshake that the proxy answers itself.
    pub(crate) name: String,
    /// Sets the ids of this proxy's own requests apart from any client's, another proxy included.
    pub(crate) id_prefix: String,
    pub(crate) own_tools: bool,
    pub(crate) notices: bool,
    pub(crate) max_message: usize,
}

/// What the proxy knows of its client, which outlasts every child.
pub(crate) struct ClientSide {
    settings: Settings,
    session: Session,
    held: Held,
    server_requests: ServerRequests,
    /// Calls to the proxy's own tools that are not answered yet.
    own_calls: HashSet<Id>,
    /// Every tool name that the client has been given in a list.
    listed_tools: HashSet<String>,
    /// What the client was offered before the next child: by the last one, or by the proxy alone.
    last_features: Option<Features>,
    /// While set, the proxy answers handshakes and lists itself, and this is why.
    standing_in: Option<NotUp>,
    has_been_served: bool,
    notices: Notices,
    out: Outputs,
}

impl ClientSide {
    pub(crate) fn new(settings: Settings) -> Self {
        Self {
            session: Session::new(settings.id_prefix.clone()),
            settings,
            held: Held::default(),
            server_requests: ServerRequests::default(),
            own_calls: HashSet::new(),
            listed_tools: HashSet::new(),
            last_features: None,
            standing_in: None,
            has_been_served: false,
            notices: Notices::default(),
            out: Outputs::default(),
        }
    }

    pub(crate) fn poll_output(&mut self) -> Option<Output> {
        self.out.pop()
    }

    /// Whether any child has ever been up.
    pub(crate) fn has_been_served(&self) -> bool {
        self.has_been_served
    }

    /// Until a client has connected, no start can be judged.
    pub(crate) fn has_connected(&self) -> bool {
        self.has_been_served || self.era().is_some()
    }

    pub(crate) fn era(&self) -> Option<Era> {
        self.session.era()
    }

    pub(crate) fn next_held(&self) -> Option<&HeldLine> {
        self.held.front()
    }

    /// Whether a request that is with no child is still to be answered.
    pub(crate) fn awaits_answers(&self) -> bool {
        self.held.front().is_some() || !self.own_calls.is_empty()
    }

    pub(crate) fn on_failed_attempt(&mut self) {
        self.notices.on_failure();
    }

    pub(crate) fn on_loop_found(&mut self, file: String) {
        self.notices.on_loop_found(file);
    }

    /// The changes that no note has told of yet, for a reply to tell instead.
    pub(crate) fn take_untold_swap(&mut self, link: &Link) -> Option<ToolChanges> {
        Some(self.notices.take_swap(link.features())?.1)
    }

    /// Answers a call to one of the proxy's tools, unless it has been cancelled.
    pub(crate) fn answer_own_call(&mut self, call: &OwnCall, outcome: Result<String, String>) {
        if self.own_calls.remove(&call.id) {
            self.out
                .client(compose::tool_result(&call.id, call.era, outcome));
        }
    }

    /// Sends a child a request of the proxy's own, whose answer the client never sees.
    fn ask(&mut self, link: &mut Link, request: OwnRequest, method: &str, params: Value) {
        let (id, line) = self.session.own_request(method, params);
        link.expect_own(id, request);
        self.out.child(link.generation(), line);
    }

    /// Lists the proxy's tools, less any that `link` has one of the same name for.
    fn list_own_tools(&mut self, link: Option<&Link>, not_up: Option<&NotUp>) -> Vec<Value> {
        if !self.settings.own_tools {
            return Vec::new();
        }
        let is_free = |tool: &OwnTool| !link.is_some_and(|link| link.has_tool(tool.name()));
        let tools = OwnTool::ALL.into_iter().filter(is_free);
        self.listed_tools
            .extend(tools.clone().map(|tool| tool.name().to_owned()));
        tools.map(|tool| tool.definition(not_up)).collect()
    }
}
