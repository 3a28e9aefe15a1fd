//! What the router knows of one child: what it owes, and what it offers.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use super::Generation;
use super::catalog::{Catalog, Pages, Tools};
use super::jobs::Jobs;
use super::ledger::Ledger;
use super::purpose::{Kind, Purpose};
use crate::wire::{Id, Response, json};

#[derive(Default)]
pub(super) struct Links {
    pub(super) serving: Option<Link>,
    pub(super) candidate: Option<Link>,
}

impl Links {
    pub(super) fn get(&mut self, child: Generation) -> Option<&mut Link> {
        self.iter_mut().find(|link| link.generation == child)
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &Link> {
        self.serving.iter().chain(&self.candidate)
    }

    pub(super) fn iter_mut(&mut self) -> impl Iterator<Item = &mut Link> {
        self.serving.iter_mut().chain(&mut self.candidate)
    }
}

pub(super) struct Link {
    pub(super) generation: Generation,
    /// The client's requests that a reload waits for.
    pub(super) work: Ledger<Pending>,
    /// The client's requests that it does not wait for.
    pub(super) asides: Ledger<Pending>,
    pub(super) own: HashMap<Id, Own>,
    pub(super) jobs: Jobs,
    pub(super) readiness: Readiness,
    /// It was sent the client's `server/discover`, which locks some servers and kills others.
    pub(super) saw_probe: bool,
    /// It has been told all of the session, and so must be told what is added to it.
    pub(super) is_in_session: bool,
    pub(super) owes_batch: bool,
    pub(super) offer: Offer,
    /// The tools in `offer` are whole, and the child has announced no change since.
    pub(super) knows_tools: bool,
    pub(super) client_pages: Option<Pages>,
    pub(super) own_pages: Option<Pages>,
}

pub(super) struct Pending {
    /// The method and the tool's name, as `waitingOn` shows them.
    pub(super) label: String,
    pub(super) purpose: Purpose,
    pub(super) since: Instant,
    /// The code on disk was already newer than the child's when this was forwarded.
    pub(super) was_stale: bool,
}

/// A request of the proxy's own. The answers to those that replay settings are not awaited.
pub(super) enum Own {
    Greeting,
    Tools,
    TaskStatus { task_id: String },
}

/// How far a candidate is with its handshake.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Readiness {
    /// The client has not said anything to greet it with.
    AwaitingClient,
    Greeted,
    Up,
    Refused(String),
}

impl Readiness {
    pub(super) fn refused_with(answer: &Response) -> Self {
        let message: String = json::get(&answer.line, &["error", "message"]).unwrap_or_default();
        Self::Refused(message[..message.floor_char_boundary(1000)].to_owned())
    }
}

/// What a child's handshake and lists say that it has.
#[derive(Clone, Default)]
pub(super) struct Offer {
    /// `None` without a handshake.
    kinds: Option<Vec<Kind>>,
    pub(super) catalog: Catalog,
}

impl Offer {
    pub(super) fn nothing() -> Self {
        Self {
            kinds: Some(Vec::new()),
            catalog: Catalog {
                tools: Some(Arc::default()),
                instructions: None,
            },
        }
    }

    pub(super) fn lacks(&self, kind: Kind) -> bool {
        self.kinds
            .as_ref()
            .is_some_and(|kinds| !kinds.contains(&kind))
    }
}

impl Link {
    pub(super) fn new(generation: Generation) -> Self {
        Self {
            generation,
            work: Ledger::default(),
            asides: Ledger::default(),
            own: HashMap::new(),
            jobs: Jobs::default(),
            readiness: Readiness::AwaitingClient,
            saw_probe: false,
            is_in_session: false,
            owes_batch: false,
            offer: Offer::default(),
            knows_tools: false,
            client_pages: None,
            own_pages: None,
        }
    }

    pub(super) fn expect(&mut self, id: Id, pending: Pending) {
        let ledger = if pending.purpose.is_work() {
            &mut self.work
        } else {
            &mut self.asides
        };
        ledger.push_back(Some(id), pending);
    }

    /// Some servers never answer the probe, and clients move on without cancelling it.
    pub(super) fn set_probes_aside(&mut self) {
        for (id, pending) in self.work.take_all() {
            let is_probe = matches!(&pending.purpose, Purpose::Handshake(request) if request.method != "initialize");
            let ledger = if is_probe {
                &mut self.asides
            } else {
                &mut self.work
            };
            ledger.push_back(Some(id), pending);
        }
    }

    pub(super) fn take_pending(&mut self, id: &Id) -> Option<Pending> {
        self.work.take(id).or_else(|| self.asides.take(id))
    }

    pub(super) fn is_pending(&self, id: &Id) -> bool {
        self.work.contains(id) || self.asides.contains(id) || self.own.contains_key(id)
    }

    pub(super) fn owes_answers(&self) -> bool {
        !self.work.is_empty()
            || self
                .asides
                .front()
                .is_some_and(|aside| matches!(aside.purpose, Purpose::Ping))
    }

    pub(super) fn accept_handshake(&mut self, answer: &str) {
        let has = |kind: &Kind| json::has(answer, &["result", "capabilities", kind.name()]);
        self.offer.kinds = Some(Kind::ALL.into_iter().filter(has).collect());
        self.offer.catalog.instructions = json::get(answer, &["result", "instructions"]);
        self.readiness = Readiness::Up;
        if self.offer.lacks(Kind::Tools) {
            self.accept_tools(Tools::new());
        }
    }

    pub(super) fn accept_tools(&mut self, tools: Tools) {
        self.offer.catalog.tools = Some(Arc::new(tools));
        self.knows_tools = true;
    }

    /// Returns whether a `tools/list` is to be sent.
    pub(super) fn begin_own_listing(&mut self) -> bool {
        let is_needed = self.own_pages.is_none() && !self.offer.lacks(Kind::Tools);
        if is_needed {
            self.own_pages = Some(Pages::default());
        }
        is_needed
    }

    pub(super) fn has_tool(&self, name: &str) -> bool {
        self.offer
            .catalog
            .tools
            .as_ref()
            .is_some_and(|tools| tools.contains_key(name))
            || self
                .client_pages
                .as_ref()
                .is_some_and(|pages| pages.tools.contains_key(name))
    }
}
