//! What the router asks to have written.

use std::collections::{BTreeMap, VecDeque};

use crate::explain::{LogEntry, Refusal};
use crate::watch::Generation;
use crate::wire::{Id, Message, compose};

pub(crate) enum Output {
    ToClient(String),
    ToChild(Generation, Message),
    Log(Box<LogEntry>),
}

#[derive(Default)]
pub(crate) struct Outputs(VecDeque<Output>);

impl Outputs {
    pub(crate) fn pop(&mut self) -> Option<Output> {
        self.0.pop_front()
    }

    pub(super) fn client(&mut self, line: String) {
        self.0.push_back(Output::ToClient(line));
    }

    pub(super) fn client_all(&mut self, lines: impl IntoIterator<Item = String>) {
        self.0.extend(lines.into_iter().map(Output::ToClient));
    }

    pub(super) fn forward(&mut self, child: Generation, message: Message) {
        self.0.push_back(Output::ToChild(child, message));
    }

    /// Sends a line that the proxy has written or edited.
    pub(super) fn child(&mut self, child: Generation, line: String) {
        if let Ok(message) = Message::from_text(line) {
            self.forward(child, message);
        }
    }

    pub(super) fn refuse(&mut self, id: &Id, refusal: &Refusal<'_>) {
        self.client(error(Some(id), refusal));
    }

    /// Marks the start of a batch's outputs, for [`Self::join_since`].
    pub(super) fn mark(&self) -> usize {
        self.0.len()
    }

    /// Joins the lines since `mark` into one batch for each peer.
    pub(super) fn join_since(&mut self, mark: usize) {
        let mut batches: BTreeMap<Option<Generation>, Vec<String>> = BTreeMap::new();
        for output in self.0.split_off(mark) {
            match output {
                Output::ToClient(line) => batches.entry(None).or_default().push(line),
                Output::ToChild(child, message) => batches
                    .entry(Some(child))
                    .or_default()
                    .push(message.into_line()),
                log @ Output::Log(_) => self.0.push_back(log),
            }
        }
        for (peer, lines) in batches {
            match peer {
                None => self.client(compose::batch(lines)),
                Some(child) => self.child(child, compose::batch(lines)),
            }
        }
    }

    pub(super) fn log(&mut self, entry: LogEntry) {
        self.0.push_back(Output::Log(Box::new(entry)));
    }
}

pub(super) fn error(id: Option<&Id>, refusal: &Refusal<'_>) -> String {
    compose::error(id, refusal.code(), &refusal.to_string())
}
