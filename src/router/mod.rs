//! The line router: where each line goes, and who is owed an answer. No I/O and no clock.
//!
//! Each function here works on the [`ClientSide`] and on one child's [`Link`]. Which child serves,
//! and when held lines may pass, is for `reload` to say.
//!
//! Invariant: an accepted request is in exactly one place until it is answered or cancelled. It is
//! held, or pending on one link, or an open listen, or a call to one of the proxy's own tools.

mod annotate;
mod bridge;
mod catalog;
pub(crate) mod from_child;
pub(crate) mod from_client;
mod held;
mod jobs;
pub(crate) mod lifecycle;
mod link;
mod listens;
mod notices;
mod output;
pub(crate) mod outside;
mod own_tools;
mod pages;
mod purpose;
mod reach;
mod server_requests;
mod session;
pub(crate) mod settling;
pub(crate) mod stand_in;
pub(crate) mod to_child;
mod unreloaded;

use std::collections::{BTreeSet, HashMap, HashSet};
use std::fmt::Display;
use std::hash::{BuildHasher, RandomState};
use std::time::Instant;

use serde_json::Value;

pub(crate) use held::{HeldLine, QUEUE_LIMIT, Stamp};
pub(crate) use link::{Handshake, Link};
pub(crate) use notices::CodeAge;
pub(crate) use output::{Generation, Output};
pub(crate) use own_tools::OwnCall;
pub(crate) use reach::ToolRules;

use crate::explain::{Access, Advice, NotUp, OutOfReach, Swap, ToolChanges};
use crate::secret::Redactor;
use crate::watch::NotReloaded;
use crate::wire::{Era, Id, compose};
use catalog::{Features, Tools};
use held::Held;
use link::OwnRequest;
use listens::Listens;
use notices::Notices;
use output::Outputs;
use own_tools::OwnTool;
use server_requests::ServerRequests;
use session::Session;
use settling::{Habits, Relist};
use unreloaded::Unreloaded;

#[derive(Clone)]
pub(crate) struct Settings {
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

/// What the proxy knows of its client, which outlasts every child.
pub(crate) struct ClientSide {
    settings: Settings,
    session: Session,
    listens: Listens,
    held: Held,
    server_requests: ServerRequests,
    /// Calls to the proxy's own tools that are not answered yet.
    own_calls: HashSet<Id>,
    /// Every tool name that the client has been given in a list, with a hash of its first definition.
    listed_tools: HashMap<String, u64>,
    hasher: RandomState,
    /// The names in the first whole list that any child gave.
    first_tools: Option<BTreeSet<String>>,
    /// What the client was offered before the next child: by the last one, or by the proxy alone.
    last_features: Option<Features>,
    /// While set, the proxy answers handshakes and lists itself, and this is why.
    standing_in: Option<NotUp>,
    has_stood_in: bool,
    /// A child has ended on `server/discover`, so the next is not sent one.
    is_probe_fatal: bool,
    has_been_served: bool,
    outside_edit: Option<outside::Edit>,
    habits: Habits,
    relist: Relist,
    notices: Notices,
    unreloaded: Unreloaded,
    out: Outputs,
}

impl ClientSide {
    pub(crate) fn new(settings: Settings) -> Self {
        Self {
            session: Session::new(settings.id_prefix.clone()),
            settings,
            listens: Listens::default(),
            held: Held::default(),
            server_requests: ServerRequests::default(),
            own_calls: HashSet::new(),
            listed_tools: HashMap::new(),
            hasher: RandomState::new(),
            first_tools: None,
            last_features: None,
            standing_in: None,
            has_stood_in: false,
            is_probe_fatal: false,
            has_been_served: false,
            outside_edit: None,
            habits: Habits::default(),
            relist: Relist::default(),
            notices: Notices::default(),
            unreloaded: Unreloaded::default(),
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

    pub(crate) fn held_bytes(&self) -> usize {
        self.held.bytes()
    }

    pub(crate) fn next_held(&self) -> Option<&HeldLine> {
        self.held.front()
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
        self.notices.on_failure();
    }

    /// Tells the model once, with the next tool result.
    pub(crate) fn advise(&mut self, advice: Advice) {
        self.notices.advise(advice);
    }

    pub(crate) fn on_not_reloaded(&mut self, files: Vec<String>, reason: NotReloaded) {
        self.unreloaded.add(files, reason);
    }

    pub(crate) fn on_note_withdrawn(&mut self, files: &[String]) {
        self.unreloaded.remove(files);
    }

    pub(crate) fn set_watches_nothing(&mut self, watches_nothing: bool) {
        self.notices.withdraw(&Advice::NothingWatched);
        if watches_nothing {
            self.notices.advise(Advice::NothingWatched);
        }
    }

    /// Whether the next tool result is to name files that have changed and caused no reload.
    pub(crate) fn has_unreloaded_files(&self) -> bool {
        self.unreloaded.has_untold()
    }

    /// Whether one of those, told or not, may be in use.
    pub(crate) fn may_run_older_files(&self) -> bool {
        self.unreloaded.may_matter()
    }

    /// What has changed since the model was last told of a swap; after this, it counts as told.
    pub(crate) fn take_untold_swap(&mut self, link: &Link) -> Option<(Swap, ToolChanges)> {
        let (swap, before) = self.notices.take_swap()?;
        let mut changes = link.features.changes_since(&before);
        for tool in &mut changes.added {
            let definition = link.features.tool(&tool.name);
            let definition = definition.map(|it| self.hasher.hash_one(it));
            tool.access = match reach::obstacle(self, link, &tool.name) {
                // Claude Code keeps the first definition that it is given, so only that one is no news.
                _ if self.listed_tools.get(&tool.name) == definition.as_ref() => Access::Listed,
                Some(OutOfReach::Listed) => Access::Unknown,
                None if self.has_own_tool(link, OwnTool::Call) => Access::ReloadCall,
                None => Access::Unknown,
                Some(_) => Access::Reconnect,
            };
        }
        Some((swap, changes))
    }

    /// Answers a call to one of the proxy's tools, unless it has been cancelled.
    pub(crate) fn answer_own_call(&mut self, call: &OwnCall, outcome: Result<String, String>) {
        if self.own_calls.remove(&call.id) {
            self.out
                .client(compose::tool_result(&call.id, call.era, outcome));
        }
    }

    /// Sends a child a request of the proxy's own, whose answer the client never sees.
    fn ask(&mut self, link: &mut Link, request: OwnRequest, method: &str, params: impl Display) {
        let (id, line) = match link.is_bridged {
            true => self.session.bare_request(method, params),
            false => self.session.own_request(method, params),
        };
        link.own_requests.insert(id, request);
        self.out.child(link.generation(), line);
    }

    /// A server's tool of the same name wins over one of the proxy's.
    fn has_own_tool(&self, link: &Link, tool: OwnTool) -> bool {
        self.settings.own_tools && !link.has_tool(tool.name())
    }

    fn list_own_tools(&mut self, link: Option<&Link>, not_up: Option<&NotUp>) -> Vec<Value> {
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

    fn on_tools_listed(&mut self, tools: Tools) {
        for (name, definition) in tools {
            self.listed_tools
                .entry(name)
                .or_insert(self.hasher.hash_one(&*definition));
        }
    }
}
