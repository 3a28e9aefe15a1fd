//! What passes between the main loop and a session's task.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicU8;
use std::sync::{Mutex, MutexGuard, PoisonError};

use tokio::sync::Notify;

use crate::explain::Fault;
use crate::wire::{Frame, Message};

pub(super) enum FromServer {
    Frame(Frame),
    /// What is wrong with the server's address, if anything. The first such report follows the start.
    Address(Option<Fault>),
    /// The session is over. What it did not send is in the outbox.
    SessionLost,
}

/// The messages that have not reached the server, numbered in the order in which they came. One that
/// waits its turn stays here, so that it outlives the server.
#[derive(Default)]
pub(super) struct Outbox {
    queue: Mutex<Unsent>,
    changed: Notify,
    /// How many sessions in a row have ended without serving a call.
    pub(super) lost_sessions: AtomicU8,
}

#[derive(Default)]
struct Unsent {
    messages: BTreeMap<u64, Message>,
    count: u64,
    bytes: usize,
}

impl Outbox {
    pub(super) fn push(&self, message: Message) {
        let number = self.queue().count;
        self.queue().count += 1;
        self.put_back(number, message);
        self.changed.notify_one();
    }

    /// Returns a message that the server cannot have run.
    pub(super) fn put_back(&self, number: u64, message: Message) {
        let mut queue = self.queue();
        queue.bytes += message.len();
        queue.messages.insert(number, message);
    }

    /// Waits for a message numbered `from` or higher, and has `read` look at it. Cancel-safe.
    pub(super) async fn peek<T>(&self, from: u64, read: impl Fn(&Message) -> T) -> (u64, T) {
        loop {
            if let Some((number, message)) = self.queue().messages.range(from..).next() {
                return (*number, read(message));
            }
            self.changed.notified().await;
        }
    }

    pub(super) fn take(&self, number: u64) -> Option<Message> {
        let mut queue = self.queue();
        let message = queue.messages.remove(&number)?;
        queue.bytes -= message.len();
        Some(message)
    }

    pub(super) fn take_all(&self) -> Vec<Message> {
        let mut queue = self.queue();
        queue.bytes = 0;
        std::mem::take(&mut queue.messages).into_values().collect()
    }

    pub(super) fn bytes(&self) -> usize {
        self.queue().bytes
    }

    fn queue(&self) -> MutexGuard<'_, Unsent> {
        self.queue.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
