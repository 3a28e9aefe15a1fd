//! The protocol's state with one child: what it owes, and what it offers.

use std::collections::{BTreeSet, HashMap};
use std::mem;
use std::time::{Duration, Instant};

use hashlink::LinkedHashMap;

use super::catalog::Features;
use super::held::Stamp;
use super::jobs::Jobs;
use super::listens::SentListens;
use super::pages::{Page, Pages};
use super::purpose::{Offering, Purpose};
use crate::explain::Fault;
use crate::secret::Redactor;
use crate::watch::Generation;
use crate::wire::{Id, Request, Response};

/// What a child does unprompted this soon after its handshake is part of its start.
const OPENING: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(crate) struct Link {
    pub(super) generation: Generation,
    pub(crate) handshake: Handshake,
    /// The client has been told of this child, and any of its lines may be passed on.
    pub(super) is_open: bool,
    /// The child only has to show that its code works, so the client is not asked its questions.
    pub(crate) is_trial: bool,
    /// The client's requests that a reload waits for.
    blocking: LinkedHashMap<Id, Pending>,
    non_blocking: LinkedHashMap<Id, Pending>,
    pub(super) own_requests: HashMap<Id, OwnRequest>,
    pub(crate) listens: SentListens,
    pub(super) jobs: Jobs,
    /// It was sent the client's `server/discover`, which locks some servers and kills others.
    pub(super) saw_probe: bool,
    /// The ids in the batches that it has been sent and has not answered, cancelled ones included.
    pub(super) batch_ids: BTreeSet<Id>,
    /// When its handshake was sent again, and when that was answered.
    replayed_at: Option<Instant>,
    answered_at: Option<Instant>,
    /// When the ping that it has yet to answer was sent.
    pub(crate) pinged_at: Option<Instant>,
    /// When the last ping that it answered was sent.
    pub(super) alive_at: Option<Instant>,
    pub(crate) features: Features,
    /// A list of its tools has been asked for since it last announced a change.
    pub(super) is_list_current: bool,
    client_pages: Option<Pages>,
    own_pages: Option<Pages>,
    /// While its tools are listed as a check: what it offered before.
    offered_before: Option<Features>,
    /// It speaks the legacy era to a modern client.
    pub(super) is_bridged: bool,
}

/// A request of the client's that a child has been sent.
pub(super) struct Pending {
    /// The method and the tool's name, as `waitingOn` shows them.
    pub(super) label: String,
    pub(super) purpose: Purpose,
    pub(super) since: Instant,
    /// The code stamp when the request came.
    pub(super) stamp: Option<Stamp>,
    /// When a reload stops waiting for an answer that may never come.
    pub(super) doubtful_from: Option<Instant>,
    pub(super) modern_meta: Option<Box<str>>,
    /// The request as it came, if the child was sent it in another era.
    pub(super) original: Option<Box<Request>>,
}

/// A request of the proxy's own.
pub(super) enum OwnRequest {
    Handshake,
    /// `initialize`, for a modern client.
    Bridge,
    /// A setting that is replayed. Its refusal blocks no swap.
    Setting,
    Ping,
    Tools,
    TaskStatus {
        task_id: String,
    },
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) enum Handshake {
    /// The client has sent nothing to shake hands with.
    #[default]
    NotSent,
    Sent,
    Answered,
    Refused(Fault),
}

impl Link {
    pub(crate) fn new(generation: Generation) -> Self {
        Self {
            generation,
            ..Self::default()
        }
    }

    /// The label of the oldest request that a reload waits for, and when it was sent.
    pub(crate) fn oldest_in_flight(&self) -> Option<(&str, Instant)> {
        let (_, oldest) = self.blocking.front()?;
        Some((&oldest.label, oldest.since))
    }

    /// Whether an answer is to come that the client waits for.
    pub(crate) fn owes_answers(&self) -> bool {
        let is_ping = |(_, it): (_, &Pending)| matches!(it.purpose, Purpose::Ping);
        !self.blocking.is_empty() || self.non_blocking.front().is_some_and(is_ping)
    }

    /// Whether the proxy awaits this child's list of tools.
    pub(crate) fn is_listing(&self) -> bool {
        self.own_pages.is_some()
    }

    pub(super) fn accept_handshake(&mut self, answer: &str, now: Instant) {
        self.answered_at = Some(now);
        self.features.update(answer);
        self.handshake = Handshake::Answered;
        // Some servers never answer the probe, and clients move on without cancelling it.
        for (id, pending) in mem::take(&mut self.blocking) {
            let requests = if pending.purpose.is_probe() {
                &mut self.non_blocking
            } else {
                &mut self.blocking
            };
            requests.insert(id, pending);
        }
    }

    /// Whether what the child sends now is part of its start, and no effect of a tool call.
    pub(super) fn is_opening(&self, now: Instant) -> bool {
        let is_call = |(_, it): (_, &Pending)| matches!(it.purpose, Purpose::ToolCall { .. });
        self.answered_at.is_none_or(|at| now - at < OPENING)
            && !self.blocking.front().is_some_and(is_call)
    }

    pub(super) fn expect(&mut self, id: Id, pending: Pending) {
        self.saw_probe |= pending.purpose.is_probe();
        let requests = if pending.purpose.blocks_reload() {
            &mut self.blocking
        } else {
            &mut self.non_blocking
        };
        requests.insert(id, pending);
    }

    pub(super) fn pending(&self, id: &Id) -> Option<&Pending> {
        self.blocking.get(id).or_else(|| self.non_blocking.get(id))
    }

    pub(super) fn pending_count(&self) -> usize {
        self.blocking.len() + self.non_blocking.len()
    }

    pub(super) fn take_pending(&mut self, id: &Id) -> Option<Pending> {
        self.blocking
            .remove(id)
            .or_else(|| self.non_blocking.remove(id))
    }

    pub(super) fn take_all_pending(&mut self) -> Vec<(Id, Pending)> {
        let blocking = self.blocking.drain();
        blocking.chain(self.non_blocking.drain()).collect()
    }

    pub(super) fn uses_id(&self, id: &Id) -> bool {
        self.pending(id).is_some() || self.own_requests.contains_key(id)
    }

    /// Lets a reload go ahead of the requests whose answers are no longer counted on.
    pub(crate) fn stop_waiting_for_doubtful(&mut self, now: Instant) {
        while self
            .blocking
            .front()
            .is_some_and(|(_, it)| it.doubtful_from.is_some_and(|at| at <= now))
            && let Some((id, pending)) = self.blocking.pop_front()
        {
            self.non_blocking.insert(id, pending);
        }
    }

    /// Takes the ids of the requests in batches that are not answered.
    pub(super) fn take_batches(&mut self) -> Vec<Id> {
        let ids = mem::take(&mut self.batch_ids).into_iter();
        ids.filter(|id| self.take_pending(id).is_some()).collect()
    }

    /// Whether the child has answered a ping that was sent at `time` or later.
    pub(crate) fn was_alive_at(&self, time: Instant) -> bool {
        self.alive_at >= Some(time)
    }

    pub(super) fn on_handshake_replayed(&mut self, now: Instant) {
        (self.handshake, self.replayed_at) = (Handshake::Sent, Some(now));
    }

    /// How long the replayed handshake took, which is about how long the child took to start.
    pub(super) fn handshake_time(&self) -> Duration {
        let times = self.answered_at.zip(self.replayed_at);
        times.map_or(Duration::ZERO, |(answered, sent)| answered - sent)
    }

    pub(super) fn on_ping_answered(&mut self) {
        self.alive_at = self.pinged_at.take();
    }

    pub(super) fn has_tool(&self, name: &str) -> bool {
        self.features.tool(name).is_some()
            || self
                .client_pages
                .iter()
                .any(|it| it.tools.contains_key(name))
    }

    /// Takes in a page that the client asked for.
    pub(super) fn on_client_page(&mut self, is_first_page: bool, answer: &str) -> Page {
        let pages = self.client_pages.take().filter(|_| !is_first_page);
        // Pages that another child began are no whole list of this one's.
        let Some(pages) = pages.or(is_first_page.then(Pages::default)) else {
            return Pages::default().add(answer);
        };
        let page;
        (page, self.client_pages) = self.add_page(pages, answer);
        self.is_list_current |= page.may_end;
        page
    }

    /// Takes in a page that the proxy asked for, and returns the cursor to go on with.
    pub(super) fn on_own_page(&mut self, answer: &Response) -> Option<String> {
        let pages = self.own_pages.take().filter(|_| !answer.is_error())?;
        let page;
        (page, self.own_pages) = self.add_page(pages, &answer.line);
        page.next
    }

    /// Also returns `pages`, if more are to come.
    fn add_page(&mut self, mut pages: Pages, answer: &str) -> (Page, Option<Pages>) {
        let page = pages.add(answer);
        if page.may_end {
            self.features.tools = Some(pages.tools.clone());
        }
        let rest = page.next.is_some().then_some(pages);
        (page, rest)
    }

    /// Returns whether the proxy is to send a `tools/list`.
    pub(super) fn begin_listing(&mut self) -> bool {
        let has_failed = self.is_open && !self.features.knows_tools();
        let is_wanted = has_failed || !self.is_list_current;
        if !is_wanted || self.is_listing() || self.features.lacks(Offering::Tools) {
            return false;
        }
        (self.own_pages, self.is_list_current) = (Some(Pages::default()), true);
        true
    }

    /// Returns whether the proxy is to send a `tools/list` as its ping.
    pub(super) fn begin_check(&mut self) -> bool {
        if self.is_listing() || self.features.lacks(Offering::Tools) {
            return false;
        }
        let is_known = mem::replace(&mut self.is_list_current, false);
        self.offered_before = Some(if is_known {
            self.features.clone()
        } else {
            Features::default()
        });
        self.begin_listing()
    }

    /// Ends a check, if one is under way. Returns what the child offered before, if its tools have
    /// changed with no word from it.
    pub(super) fn end_check(&mut self) -> Option<Features> {
        let before = self.offered_before.take()?;
        self.on_ping_answered();
        let changes = self.features.changes_since(&before, &Redactor::default());
        let has_changed = changes.summary().is_some();
        (has_changed && self.is_list_current).then_some(before)
    }
}
