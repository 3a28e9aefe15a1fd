//! Requests from a child to the client.
//!
//! Every child counts its ids from the start, so they are replaced. Otherwise a late "yes" to an
//! old child's request could approve a new child's.

use std::collections::BTreeMap;

use super::output::Generation;
use crate::wire::{Id, Request, compose, json};

#[derive(Default)]
pub(super) struct ServerRequests {
    /// By the id that the client sees.
    open: BTreeMap<Id, ServerRequest>,
    count: i64,
}

pub(super) struct ServerRequest {
    pub(super) child: Generation,
    /// The id that the child chose.
    pub(super) id: Id,
    progress_token: Option<Id>,
}

impl ServerRequests {
    /// Records a child's request, and returns it as the client is to see it.
    pub(super) fn open(&mut self, child: Generation, request: Request) -> String {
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
                progress_token,
            },
        );
        line
    }

    pub(super) fn close(&mut self, seen_as: &Id) -> Option<ServerRequest> {
        self.open.remove(seen_as)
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
