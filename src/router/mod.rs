//! The line router: where each line goes, and who is owed an answer. No I/O and no clock.
//!
//! It knows two children at most: the one that serves, and a candidate to replace it. When they
//! come and go, and when held lines may pass, is for `reload` to say.
//!
//! Invariant: an accepted request is in exactly one place until it is answered or cancelled. It is
//! held, or pending on one child, or an open listen, or a caller of one of the proxy's tools.

mod candidate;
mod catalog;
mod from_child;
mod from_client;
mod held;
mod jobs;
mod ledger;
mod link;
mod notices;
mod own_tools;
mod purpose;
mod questions;
mod session;
mod stand_in;

use std::collections::{HashSet, VecDeque};
use std::time::Instant;

use serde_json::json;

pub(crate) use catalog::Changes;
pub(crate) use from_client::{Arrival, Signal};
pub(crate) use held::QUEUE_LIMIT;
pub(crate) use link::Readiness;
pub(crate) use notices::Staleness;
pub(crate) use own_tools::Caller;

use crate::wire::{Era, Id, compose};
use held::Held;
use link::{Link, Links, Offer, Own};
use notices::Notices;
use questions::Questions;
use session::Session;

/// Names one process that the proxy started, so that its late output is never taken for another's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Generation(pub(crate) u64);

#[derive(Debug)]
pub(crate) enum Output {
    ToClient(String),
    ToChild(Generation, String),
    /// A line of a child's stdout that is not for the client.
    Stray(Generation, String),
    Warning(String),
}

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

pub(crate) struct Router {
    settings: Settings,
    session: Session,
    links: Links,
    has_served: bool,
    /// What the client was offered before the next child: by the last one, or by the proxy alone.
    last_offer: Option<Offer>,
    /// While set, the proxy answers handshakes and lists itself, and this is why.
    standing_in: Option<String>,
    held: Held,
    questions: Questions,
    /// Calls to the proxy's own tools that are not answered yet.
    callers: HashSet<Id>,
    /// Every tool name that the client has been given in a list.
    given_tools: HashSet<String>,
    notices: Notices,
    own_ids: OwnIds,
    out: Outputs,
}

impl Router {
    pub(crate) fn new(settings: Settings) -> Self {
        Self {
            own_ids: OwnIds {
                prefix: settings.id_prefix.clone(),
                count: 0,
            },
            settings,
            session: Session::default(),
            links: Links::default(),
            has_served: false,
            last_offer: None,
            standing_in: None,
            held: Held::default(),
            questions: Questions::default(),
            callers: HashSet::new(),
            given_tools: HashSet::new(),
            notices: Notices::default(),
            out: Outputs::default(),
        }
    }

    pub(crate) fn poll_output(&mut self) -> Option<Output> {
        self.out.0.pop_front()
    }

    pub(crate) fn era(&self) -> Option<Era> {
        self.session.era
    }

    /// Whether any child has ever been up.
    pub(crate) fn has_served(&self) -> bool {
        self.has_served
    }

    /// The oldest request in flight on the serving child, and when it was forwarded.
    pub(crate) fn oldest_in_flight(&self) -> Option<(&str, Instant)> {
        let oldest = self.links.serving.as_ref()?.work.front()?;
        Some((&oldest.label, oldest.since))
    }

    /// A task or an open question that would be lost with the serving child. The child is asked
    /// about any task that the client has stopped polling.
    pub(crate) fn running_job(&mut self, now: Instant) -> Option<String> {
        let link = self.links.serving.as_mut()?;
        let (child, running) = (link.generation, link.jobs.running(now));
        for task_id in link.jobs.take_neglected(now) {
            let params = json!({ "taskId": task_id }).to_string();
            self.ask(child, Own::TaskStatus { task_id }, "tasks/get", params);
        }
        running
    }

    /// Whether any request of the client's is still to be answered.
    pub(crate) fn owes_answers(&self) -> bool {
        self.held.front().is_some()
            || !self.callers.is_empty()
            || self.links.iter().any(Link::owes_answers)
    }

    /// Sets what answers say from now on of the serving child's age.
    pub(crate) fn set_staleness(&mut self, staleness: Option<Staleness>) {
        self.notices.staleness = staleness;
    }

    pub(crate) fn on_failed_attempt(&mut self) {
        self.notices.on_failure();
    }

    pub(crate) fn on_loop_found(&mut self, file: String) {
        self.notices.untold_loop = Some(file);
    }

    /// The swaps that no answer has told of yet, for the caller to tell instead.
    pub(crate) fn take_untold_swap(&mut self) -> Option<String> {
        self.notices
            .take_swap(&self.links.serving.as_ref()?.offer.catalog)
    }

    /// Has the serving child list its tools, unless they are known.
    pub(crate) fn learn_serving_tools(&mut self) {
        if let Some(link) = &self.links.serving
            && !link.knows_tools
            && self.session.is_open()
        {
            self.list_tools(link.generation);
        }
    }

    /// Whether the proxy awaits any child's list of tools.
    pub(crate) fn is_listing(&self) -> bool {
        self.links.iter().any(|link| link.own_pages.is_some())
    }

    /// The serving child's tool definitions, as JSON text.
    pub(crate) fn serving_tools(&self) -> Option<String> {
        let tools = self.links.serving.as_ref()?.offer.catalog.tools.as_ref()?;
        Some(format!(
            "[{}]",
            tools
                .values()
                .map(AsRef::as_ref)
                .collect::<Vec<_>>()
                .join(",")
        ))
    }

    /// Answers a call to one of the proxy's tools, unless it has been cancelled.
    pub(crate) fn answer_caller(&mut self, caller: &Caller, text: &str, is_error: bool) {
        if self.callers.remove(&caller.id) {
            self.out
                .client(compose::tool_result(&caller.id, caller.era, text, is_error));
        }
    }

    /// Fails every request that is owed an answer: the proxy is about to exit.
    pub(crate) fn close(&mut self, now: Instant, cause: &str) {
        self.drop_candidate(now);
        self.drop_serving(cause);
        while self.refuse_next_held(cause) {}
        for id in self.callers.drain() {
            self.out.client(compose::restarted_mid_call(&id, cause));
        }
    }

    /// Sends a child a request of the proxy's own, whose answer the client never sees.
    fn ask(&mut self, child: Generation, own: Own, method: &str, params: String) {
        let id = self.own_ids.mint();
        if let Some(link) = self.links.get(child) {
            self.out
                .child(child, self.session.own_request(&id, method, params));
            link.own.insert(id, own);
        }
    }

    fn list_tools(&mut self, child: Generation) {
        if self.links.get(child).is_some_and(Link::begin_own_listing) {
            self.ask(child, Own::Tools, "tools/list", "{}".to_owned());
        }
    }
}

struct OwnIds {
    prefix: String,
    count: u64,
}

impl OwnIds {
    fn mint(&mut self) -> Id {
        self.count += 1;
        Id::string(&format!("{}:{}", self.prefix, self.count))
    }
}

#[derive(Default)]
struct Outputs(VecDeque<Output>);

impl Outputs {
    fn client(&mut self, line: String) {
        self.0.push_back(Output::ToClient(line));
    }

    fn client_all(&mut self, lines: impl IntoIterator<Item = String>) {
        self.0.extend(lines.into_iter().map(Output::ToClient));
    }

    fn child(&mut self, child: Generation, line: String) {
        self.0.push_back(Output::ToChild(child, line));
    }

    fn stray(&mut self, child: Generation, line: String) {
        self.0.push_back(Output::Stray(child, line));
    }

    fn warn(&mut self, text: String) {
        self.0.push_back(Output::Warning(text));
    }
}
