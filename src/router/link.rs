//! The protocol's state with one child: what it owes, and what it offers.

use std::collections::{BTreeSet, HashMap};
use std::mem;
use std::time::Instant;

use super::catalog::{Features, Pages, next_cursor};
use super::held::Stamp;
use super::jobs::Jobs;
use super::ledger::Ledger;
use super::output::Generation;
use super::purpose::{Kind, Purpose};
use crate::text::shorten;
use crate::wire::{Id, Response, json};

pub(crate) struct Link {
    generation: Generation,
    handshake: Handshake,
    /// The client has been told of this child, and any of its lines may be passed on.
    is_open: bool,
    /// The client's requests that a reload waits for.
    blocking: Ledger<Pending>,
    non_blocking: Ledger<Pending>,
    own_requests: HashMap<Id, OwnRequest>,
    /// The client's listens that this child has been sent.
    listens: BTreeSet<Id>,
    jobs: Jobs,
    /// It was sent the client's `server/discover`, which locks some servers and kills others.
    saw_probe: bool,
    owes_batch: bool,
    features: Features,
    /// The tools in `features` are whole, and the child has announced no change since.
    knows_tools: bool,
    client_pages: Option<Pages>,
    own_pages: Option<Pages>,
}

/// A request of the client's that a child has been sent.
pub(super) struct Pending {
    /// The method and the tool's name, as `waitingOn` shows them.
    pub(super) label: String,
    pub(super) purpose: Purpose,
    pub(super) since: Instant,
    /// The code stamp when the request came.
    pub(super) stamp: Option<Stamp>,
}

/// A request of the proxy's own. The answers to those that replay settings are not awaited.
pub(super) enum OwnRequest {
    Handshake,
    Tools,
    TaskStatus { task_id: String },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Handshake {
    /// The client has sent nothing to shake hands with.
    NotSent,
    Sent,
    Answered,
    Refused(String),
}

impl Handshake {
    pub(super) fn refused_with(answer: &Response) -> Self {
        let message: String = json::get(&answer.line, &["error", "message"]).unwrap_or_default();
        Self::Refused(shorten(&message, 1000))
    }
}

impl Link {
    pub(crate) fn new(generation: Generation) -> Self {
        Self {
            generation,
            handshake: Handshake::NotSent,
            is_open: false,
            blocking: Ledger::default(),
            non_blocking: Ledger::default(),
            own_requests: HashMap::new(),
            listens: BTreeSet::new(),
            jobs: Jobs::default(),
            saw_probe: false,
            owes_batch: false,
            features: Features::default(),
            knows_tools: false,
            client_pages: None,
            own_pages: None,
        }
    }

    pub(crate) fn generation(&self) -> Generation {
        self.generation
    }

    pub(crate) fn handshake(&self) -> &Handshake {
        &self.handshake
    }

    pub(crate) fn saw_probe(&self) -> bool {
        self.saw_probe
    }

    /// The label of the oldest request that a reload waits for, and when it was sent.
    pub(crate) fn oldest_in_flight(&self) -> Option<(&str, Instant)> {
        let oldest = self.blocking.front()?;
        Some((&oldest.label, oldest.since))
    }

    /// Whether an answer is to come that the client waits for.
    pub(crate) fn owes_answers(&self) -> bool {
        let is_ping = |pending: &Pending| matches!(pending.purpose, Purpose::Ping);
        !self.blocking.is_empty() || self.non_blocking.front().is_some_and(is_ping)
    }

    /// Whether the proxy awaits this child's list of tools.
    pub(crate) fn is_listing(&self) -> bool {
        self.own_pages.is_some()
    }

    pub(crate) fn tools_json(&self) -> Option<String> {
        self.features.tools_json()
    }

    pub(super) fn is_open(&self) -> bool {
        self.is_open
    }

    pub(super) fn open(&mut self) {
        self.is_open = true;
    }

    pub(super) fn set_handshake(&mut self, handshake: Handshake) {
        self.handshake = handshake;
    }

    pub(super) fn accept_handshake(&mut self, answer: &str) {
        self.features.update(answer);
        self.handshake = Handshake::Answered;
        // Some servers never answer the probe, and clients move on without cancelling it.
        for (id, pending) in self.blocking.take_all() {
            let ledger = if pending.purpose.is_probe() {
                &mut self.non_blocking
            } else {
                &mut self.blocking
            };
            ledger.push_back(Some(id), pending);
        }
    }

    pub(super) fn expect(&mut self, id: Id, pending: Pending) {
        self.saw_probe |= pending.purpose.is_probe();
        let ledger = if pending.purpose.blocks_reload() {
            &mut self.blocking
        } else {
            &mut self.non_blocking
        };
        ledger.push_back(Some(id), pending);
    }

    pub(super) fn pending(&self, id: &Id) -> Option<&Pending> {
        self.blocking.get(id).or_else(|| self.non_blocking.get(id))
    }

    pub(super) fn pending_count(&self) -> usize {
        self.blocking.len() + self.non_blocking.len()
    }

    pub(super) fn take_pending(&mut self, id: &Id) -> Option<Pending> {
        self.blocking
            .take(id)
            .or_else(|| self.non_blocking.take(id))
    }

    pub(super) fn take_all_pending(&mut self) -> Vec<(Id, Pending)> {
        let blocking = self.blocking.take_all();
        blocking.chain(self.non_blocking.take_all()).collect()
    }

    pub(super) fn expect_own(&mut self, id: Id, request: OwnRequest) {
        self.own_requests.insert(id, request);
    }

    pub(super) fn take_own(&mut self, id: &Id) -> Option<OwnRequest> {
        self.own_requests.remove(id)
    }

    pub(super) fn uses_id(&self, id: &Id) -> bool {
        self.pending(id).is_some() || self.own_requests.contains_key(id)
    }

    pub(super) fn expect_batch(&mut self) {
        self.owes_batch = true;
    }

    pub(super) fn take_batch(&mut self) -> bool {
        mem::take(&mut self.owes_batch)
    }

    pub(super) fn listens(&mut self) -> &mut BTreeSet<Id> {
        &mut self.listens
    }

    pub(super) fn jobs(&mut self) -> &mut Jobs {
        &mut self.jobs
    }

    pub(super) fn features(&self) -> &Features {
        &self.features
    }

    pub(super) fn into_features(self) -> Features {
        self.features
    }

    pub(super) fn has_tool(&self, name: &str) -> bool {
        self.features.has_tool(name) || self.client_pages.iter().any(|it| it.has_tool(name))
    }

    pub(super) fn on_tools_changed(&mut self) {
        self.knows_tools = false;
    }

    /// Takes in a page that the client asked for, and returns the names on it.
    pub(super) fn on_client_page(&mut self, is_first_page: bool, answer: &str) -> Vec<String> {
        if is_first_page {
            self.client_pages = Some(Pages::default());
        }
        // Pages that another child began are no whole list of this one's.
        let Some(mut pages) = self.client_pages.take() else {
            return Pages::default().add(answer);
        };
        let names = pages.add(answer);
        match next_cursor(answer) {
            Some(_) => self.client_pages = Some(pages),
            None => self.set_tools(pages),
        }
        names
    }

    /// Returns whether the proxy is to send a `tools/list`.
    pub(super) fn begin_listing(&mut self) -> bool {
        if self.knows_tools || self.is_listing() || self.features.lacks(Kind::Tools) {
            return false;
        }
        self.own_pages = Some(Pages::default());
        true
    }

    /// Takes in a page that the proxy asked for, and returns the cursor to go on with.
    pub(super) fn on_own_page(&mut self, answer: &Response) -> Option<String> {
        let mut pages = self.own_pages.take()?;
        if answer.is_error() {
            return None;
        }
        pages.add(&answer.line);
        let Some(cursor) = next_cursor(&answer.line) else {
            self.set_tools(pages);
            return None;
        };
        if pages.is_endless() {
            return None;
        }
        self.own_pages = Some(pages);
        Some(cursor)
    }

    fn set_tools(&mut self, pages: Pages) {
        self.features.set_tools(pages);
        self.knows_tools = true;
    }
}
