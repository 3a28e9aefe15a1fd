//! Requests from a child to the client.
//!
//! Every child counts its ids from the start, so they are replaced. Otherwise a late "yes" to an
//! old child's question could approve a new child's.

use std::collections::BTreeMap;

use super::Generation;
use crate::wire::{Id, Request, compose, json};

#[derive(Default)]
pub(super) struct Questions {
    /// By the id that the client sees.
    open: BTreeMap<Id, Question>,
    asked: i64,
}

pub(super) struct Question {
    pub(super) child: Generation,
    /// The id that the child chose.
    pub(super) id: Id,
    progress_token: Option<Id>,
}

impl Questions {
    /// Records a child's request, and returns it as the client is to see it.
    pub(super) fn ask(&mut self, child: Generation, request: Request) -> String {
        let Request { id, mut line, .. } = request;
        // Never 0: some clients ignore its cancellation.
        self.asked += 1;
        json::set(&mut line, &["id"], &self.asked.to_string());
        let progress_token = Id::at(&line, &["params", "_meta", "progressToken"]);
        self.open.insert(
            Id::Integer(self.asked),
            Question {
                child,
                id,
                progress_token,
            },
        );
        line
    }

    pub(super) fn close(&mut self, seen_as: &Id) -> Option<Question> {
        self.open.remove(seen_as)
    }

    /// The id under which the client knows a child's open question.
    pub(super) fn seen_as(&self, child: Generation, id: &Id) -> Option<Id> {
        let mut open = self.open.iter();
        open.find(|(_, question)| question.child == child && question.id == *id)
            .map(|(seen_as, _)| seen_as.clone())
    }

    pub(super) fn owner_of_progress(&self, token: &Id) -> Option<Generation> {
        let mut open = self.open.values();
        open.find(|question| question.progress_token.as_ref() == Some(token))
            .map(|question| question.child)
    }

    /// Closes a departed child's questions, and returns their cancellations.
    pub(super) fn withdraw(&mut self, child: Generation) -> Vec<String> {
        self.open
            .extract_if(.., |_, question| question.child == child)
            .map(|(seen_as, _)| {
                let mut line = compose::notification("notifications/cancelled");
                json::set(&mut line, &["params", "requestId"], &seen_as.to_string());
                json::set(
                    &mut line,
                    &["params", "reason"],
                    r#""The server was restarted""#,
                );
                line
            })
            .collect()
    }
}
