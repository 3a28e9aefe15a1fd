//! What the router asks to have written.

use std::collections::VecDeque;
use std::fmt;

use crate::explain::{LogEntry, Refusal};
use crate::wire::{Id, compose};

/// Names one process that the proxy started, so that its late output is never taken for another's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Generation(pub(crate) u64);

impl fmt::Display for Generation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "child {}", self.0)
    }
}

pub(crate) enum Output {
    ToClient(String),
    ToChild(Generation, String),
    Log(Box<LogEntry>),
}

#[derive(Default)]
pub(super) struct Outputs(VecDeque<Output>);

impl Outputs {
    pub(super) fn pop(&mut self) -> Option<Output> {
        self.0.pop_front()
    }

    pub(super) fn client(&mut self, line: String) {
        self.0.push_back(Output::ToClient(line));
    }

    pub(super) fn client_all(&mut self, lines: impl IntoIterator<Item = String>) {
        self.0.extend(lines.into_iter().map(Output::ToClient));
    }

    pub(super) fn child(&mut self, child: Generation, line: String) {
        self.0.push_back(Output::ToChild(child, line));
    }

    pub(super) fn refuse(&mut self, id: &Id, refusal: &Refusal<'_>) {
        self.client(error(Some(id), refusal));
    }

    pub(super) fn log(&mut self, entry: LogEntry) {
        self.0.push_back(Output::Log(Box::new(entry)));
    }
}

pub(super) fn error(id: Option<&Id>, refusal: &Refusal<'_>) -> String {
    compose::error(id, refusal.code(), &refusal.to_string())
}
