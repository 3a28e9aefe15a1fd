//! The client's lines that have not gone to a child yet, in the order in which they came.

use std::collections::HashSet;
use std::time::Instant;

use hashlink::LinkedHashMap;

use crate::wire::{Id, Message, Notification, Request, compose};

/// The bytes that may be queued for a child before new requests are refused.
pub(crate) const QUEUE_LIMIT: usize = 64 << 20;
/// What keeping track of one request is taken to cost, so that tiny ones add up too.
pub(super) const OVERHEAD: usize = 256;
const LARGE: usize = 1 << 20;

#[derive(Default)]
pub(crate) struct Held {
    lines: LinkedHashMap<Key, HeldLine>,
    count: u64,
    bytes: usize,
    /// The costs of the lines over [`LARGE`].
    large: Vec<usize>,
    /// The ids in the held batches that have not been cancelled.
    batched: HashSet<Id>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
enum Key {
    Request(Id),
    /// The number of a line that has no id.
    Other(u64),
}

/// The age of some code: when it was last changed, in milliseconds since the epoch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Stamp(pub(crate) u64);

pub(crate) struct HeldLine {
    pub(super) line: ClientLine,
    pub(crate) since: Instant,
    /// The code stamp when the line came: it has a right to code at least this new.
    pub(crate) stamp: Option<Stamp>,
    /// It is the call that a `reload_call` stands for, and has yet to be allowed.
    pub(super) is_through_reload_call: bool,
}

pub(super) enum ClientLine {
    Request(Request),
    Notification(Notification),
    Batch(String),
}

impl Held {
    pub(super) fn push_back(&mut self, held: HeldLine) {
        self.insert(held);
    }

    pub(super) fn push_front(&mut self, held: HeldLine) {
        let key = self.insert(held);
        self.lines.to_front(&key);
    }

    pub(crate) fn front(&self) -> Option<&HeldLine> {
        self.lines.front().map(|(_, held)| held)
    }

    pub(super) fn pop_front(&mut self) -> Option<HeldLine> {
        let (_, mut held) = self.lines.pop_front()?;
        self.uncount(&held);
        if let ClientLine::Batch(line) = &mut held.line {
            let mut messages = Message::in_batch(line);
            let count = messages.len();
            messages.retain(
                |it| !matches!(it, Message::Request(request) if !self.batched.remove(&request.id)),
            );
            if messages.len() < count {
                *line = compose::batch(messages.into_iter().map(Message::into_line));
            }
        }
        Some(held)
    }

    /// Returns whether the request was held.
    pub(super) fn cancel(&mut self, id: &Id) -> bool {
        let held = self.lines.remove(&Key::Request(id.clone()));
        let held = held.inspect(|held| self.uncount(held));
        held.is_some() || self.batched.remove(id)
    }

    pub(super) fn contains(&self, id: &Id) -> bool {
        self.lines.contains_key(&Key::Request(id.clone())) || self.batched.contains(id)
    }

    /// The bytes that are held, less the largest line: one message alone does not fill the queue.
    pub(crate) fn bytes(&self) -> usize {
        self.bytes - self.large.iter().max().unwrap_or(&0)
    }

    fn insert(&mut self, mut held: HeldLine) -> Key {
        // A long line comes with spare room, which a queue would pile up.
        if let (1.., ClientLine::Request(request)) = (self.bytes, &mut held.line) {
            request.line.shrink_to_fit();
        }
        self.count += 1;
        self.bytes += held.cost();
        if held.cost() > LARGE {
            self.large.push(held.cost());
        }
        if let ClientLine::Batch(line) = &held.line {
            let messages = Message::in_batch(line);
            self.batched
                .extend(messages.iter().flat_map(Message::request_ids));
        }
        let id = held.request().map(|request| request.id.clone());
        let key = id.map_or(Key::Other(self.count), Key::Request);
        self.lines.insert(key.clone(), held);
        key
    }

    fn uncount(&mut self, held: &HeldLine) {
        self.bytes -= held.cost();
        if let Some(at) = self.large.iter().position(|cost| *cost == held.cost()) {
            self.large.swap_remove(at);
        }
    }
}

impl HeldLine {
    pub(super) fn new(line: ClientLine, since: Instant, stamp: Option<Stamp>) -> Self {
        Self {
            line,
            since,
            stamp,
            is_through_reload_call: false,
        }
    }

    /// A request that a child was sent and did not run. Any code may answer it.
    pub(super) fn again(request: Request, now: Instant) -> Self {
        Self::new(ClientLine::Request(request), now, None)
    }

    pub(super) fn request(&self) -> Option<&Request> {
        match &self.line {
            ClientLine::Request(request) => Some(request),
            ClientLine::Notification(_) | ClientLine::Batch(_) => None,
        }
    }

    pub(super) fn called_tool(&self) -> Option<&str> {
        let call = self.request().filter(|it| it.method == "tools/call")?;
        call.name.as_deref()
    }

    pub(super) fn is_handshake(&self) -> bool {
        let method = self.request().map(|request| request.method.as_str());
        matches!(method, Some("initialize" | "server/discover"))
    }

    fn cost(&self) -> usize {
        let (ClientLine::Request(Request { line, .. })
        | ClientLine::Notification(Notification { line, .. })
        | ClientLine::Batch(line)) = &self.line;
        line.len() + OVERHEAD
    }
}
