//! Requests from a child to the client.
//!
//! Every child counts its ids from the start, so they are replaced. Otherwise a late "yes" to an
//! old child's request could approve a new child's.

use std::collections::BTreeMap;
use std::time::Instant;

use crate::watch::Generation;
use crate::wire::{Id, Request, compose, json};

#[derive(Default)]
pub(super) struct ServerRequests {
    /// By the id that the client sees.
    open: BTreeMap<Id, ServerRequest>,
    count: i64,
    /// The newest child that has asked for the roots, and how far that has come.
    roots: Option<(Generation, Roots)>,
}

#[derive(Clone, Copy)]
pub(super) enum Roots {
    NotAsked,
    Asked,
    Answered(Instant),
}

pub(super) struct ServerRequest {
    pub(super) child: Generation,
    /// The id that the child chose.
    pub(super) id: Id,
    is_for_roots: bool,
    progress_token: Option<Id>,
}

impl ServerRequests {
    /// Records a child's request, and returns it as the client is to see it.
    pub(super) fn open(&mut self, child: Generation, request: Request) -> String {
        let is_for_roots = request.method == "roots/list";
        if is_for_roots && self.roots.is_none_or(|(asker, _)| asker <= child) {
            self.roots = Some((child, Roots::Asked));
        }
        let Request { id, mut line, .. } = request;
        // Never 0: some clients ignore its cancellation.
        self.count += 1;
        json::set(&mut line, &["id"], &self.count.to_string());
        let progress_token = Id::at(&line, &["params", "_meta", "progressToken"]);
        self.open.insert(
            Id::Integer(self.count),
            ServerRequest {
                child,
                id,
                is_for_roots,
                progress_token,
            },
        );
        line
    }

    pub(super) fn close(&mut self, seen_as: &Id, now: Instant) -> Option<ServerRequest> {
        let request = self.open.remove(seen_as)?;
        if request.is_for_roots && self.roots.is_some_and(|(asker, _)| asker == request.child) {
            self.roots = Some((request.child, Roots::Answered(now)));
        }
        Some(request)
    }

    pub(super) fn roots(&self, child: Generation) -> Roots {
        match self.roots {
            Some((asker, roots)) if asker == child => roots,
            _ => Roots::NotAsked,
        }
    }

    /// The id under which the client knows a child's open request.
    pub(super) fn seen_as(&self, child: Generation, id: &Id) -> Option<Id> {
        let mut open = self.open.iter();
        open.find(|(_, request)| request.child == child && request.id == *id)
            .map(|(seen_as, _)| seen_as.clone())
    }

    pub(super) fn owner_of_progress(&self, token: &Id) -> Option<Generation> {
        let mut open = self.open.values();
        open.find(|request| request.progress_token.as_ref() == Some(token))
            .map(|request| request.child)
    }

    /// Closes the requests of a child that is gone, and returns their cancellations.
    pub(super) fn withdraw(&mut self, child: Generation) -> Vec<String> {
        self.open
            .extract_if(.., |_, request| request.child == child)
            .map(|(seen_as, _)| compose::cancelled(&seen_as, "The server was restarted"))
            .collect()
    }
}
