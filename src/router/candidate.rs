//! A child's way in and out: its greeting, the replay, the swap, and what is owed when it goes.

use std::time::{Duration, Instant};

use super::catalog::Changes;
use super::held::{ClientLine, HeldLine};
use super::link::{Link, Own, Readiness};
use super::purpose::{Kind, Purpose};
use super::{Generation, Router};
use crate::wire::{Era, Message, compose};

/// A request this young may have been forwarded between a child's death and the news of it.
const JUST_SENT: Duration = Duration::from_millis(150);

impl Router {
    pub(crate) fn add_candidate(&mut self, child: Generation) {
        self.links.candidate = Some(Link::new(child));
    }

    /// Greets the candidate, if there is anything to greet it with, and tells how far it is.
    pub(crate) fn greet_candidate(&mut self, now: Instant) -> Option<Readiness> {
        let child = self.links.candidate.as_ref()?.generation;
        if let refused @ Readiness::Refused(_) = &self.links.get(child)?.readiness {
            return Some(refused.clone());
        }
        if self.session.era.is_none() {
            self.pass_handshakes(now, child);
        } else if self.links.get(child)?.readiness == Readiness::AwaitingClient {
            let id = self.own_ids.mint();
            self.out.child(child, self.session.greeting(&id));
            let link = self.links.get(child)?;
            link.own.insert(id, Own::Greeting);
            link.readiness = Readiness::Greeted;
        }
        Some(self.links.get(child)?.readiness.clone())
    }

    /// Whether the candidate's failure may be due to the client's probe rather than to its code.
    pub(crate) fn candidate_saw_probe(&self) -> bool {
        self.links
            .candidate
            .as_ref()
            .is_some_and(|link| link.saw_probe)
            && self.session.era != Some(Era::Modern)
    }

    /// Tells the candidate the rest of the session, and asks for its tools.
    pub(crate) fn replay_session(&mut self) {
        let Some(link) = &mut self.links.candidate else {
            return;
        };
        link.is_in_session = true;
        let child = link.generation;
        // The answers match nothing that is pending, so a refused setting blocks no swap.
        for line in self.session.replay(|| self.own_ids.mint()) {
            self.out.child(child, line);
        }
        // The first child's tools are news to nobody.
        if self.session.is_open() && (self.links.serving.is_some() || self.last_offer.is_some()) {
            self.list_tools(child);
        }
    }

    /// Makes the candidate the serving child, once the last one has been dropped. `headline` is
    /// for the model, unless the client has known no other child. Changed tools are always announced.
    pub(crate) fn promote_candidate(&mut self, headline: String, must_announce: bool) -> Changes {
        self.links.serving = self.links.candidate.take();
        self.has_served = true;
        let (Some(link), Some(before)) = (&self.links.serving, self.last_offer.take()) else {
            return Changes::default();
        };
        let changes = Changes::between(&before.catalog, &link.offer.catalog);
        if self.session.era.is_some() && (must_announce || changes.summary().is_some()) {
            let either_has = |kind: &Kind| {
                *kind == Kind::Tools || !before.lacks(*kind) || !link.offer.lacks(*kind)
            };
            let kinds: Vec<Kind> = Kind::ALL.into_iter().filter(either_has).collect();
            self.out.client_all(self.session.announcements(&kinds));
        }
        self.notices.on_swap(headline, before.catalog);
        changes
    }

    /// Holds again the requests among `unsent`, which came after the serving child had died. They
    /// have not run, so the next child may run them.
    pub(crate) fn take_back(&mut self, now: Instant, unsent: Vec<String>) {
        let Some(link) = &mut self.links.serving else {
            return;
        };
        for line in unsent.into_iter().rev() {
            if let Ok(Message::Request(request)) = Message::from_text(line)
                && link
                    .work
                    .get(&request.id)
                    .is_some_and(|pending| now - pending.since < JUST_SENT)
            {
                link.work.take(&request.id);
                self.held.push_front(HeldLine {
                    line: ClientLine::Request(request),
                    since: now,
                    stamp: 0,
                });
            }
        }
    }

    /// Forgets the serving child. The requests that it leaves unanswered fail with `cause`.
    pub(crate) fn drop_serving(&mut self, cause: &str) {
        let Some(mut link) = self.links.serving.take() else {
            return;
        };
        for (id, pending) in link.work.take_all().chain(link.asides.take_all()) {
            let era = self.session.era.unwrap_or(Era::Legacy);
            self.out.client(match pending.purpose {
                Purpose::Ping => compose::result(&id, era, serde_json::json!({})),
                Purpose::Handshake(probe)
                    if probe.method == "server/discover" && era == Era::Legacy =>
                {
                    super::stand_in::no_discover(&id)
                }
                _ => compose::restarted_mid_call(&id, cause),
            });
        }
        self.out.client_all(self.session.acknowledge_listens());
        self.out
            .client_all(self.questions.withdraw(link.generation));
        self.last_offer = Some(link.offer);
    }

    /// Forgets the candidate. The client's handshakes, which are all that it can owe, are held again.
    pub(crate) fn drop_candidate(&mut self, now: Instant) {
        let Some(mut link) = self.links.candidate.take() else {
            return;
        };
        for (_, pending) in link.work.take_all().rev() {
            if let Purpose::Handshake(request) = pending.purpose {
                self.held.push_front(HeldLine {
                    line: ClientLine::Request(*request),
                    since: now,
                    stamp: 0,
                });
            }
        }
        self.out
            .client_all(self.questions.withdraw(link.generation));
    }

    /// Refuses the probes at the head of the queue, so that the client goes on to `initialize`.
    pub(crate) fn refuse_held_probes(&mut self) {
        while let Some(HeldLine {
            line: ClientLine::Request(request),
            ..
        }) = self.held.front()
            && request.method == "server/discover"
        {
            self.out.client(super::stand_in::no_discover(&request.id));
            self.held.pop_front();
        }
    }

    /// Before there is a session, the client's own handshakes are the greeting.
    fn pass_handshakes(&mut self, now: Instant, child: Generation) {
        let has_served = self.has_served;
        while !has_served && self.held.front().is_some_and(HeldLine::is_handshake) {
            self.release_next_held(now, child, false);
        }
        let Some(link) = self.links.get(child) else {
            return;
        };
        if !link.work.is_empty() {
            link.readiness = Readiness::Greeted;
        } else if has_served || self.held.front().is_some() {
            // This client does without a handshake, so there is nothing to wait for.
            link.readiness = Readiness::Up;
        } else {
            link.readiness = Readiness::AwaitingClient;
        }
    }
}
