//! What passes between the main loop and a session's task.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use tokio::sync::Notify;

use crate::process::sockets::Holder;

pub(super) enum FromServer {
    Line(Vec<u8>),
    /// Whether another process holds the child's port. The first such report follows the start.
    Stranger(Option<Holder>),
    /// The session is over. What it did not send is in the outbox.
    SessionLost,
}

/// The lines that have not reached the server, numbered in the order in which they came.
#[derive(Default)]
pub(super) struct Outbox {
    queue: Mutex<Queue>,
    changed: Notify,
}

#[derive(Default)]
struct Queue {
    lines: BTreeMap<u64, String>,
    count: u64,
    bytes: usize,
}

impl Outbox {
    pub(super) fn push(&self, line: String) {
        let number = self.queue().count;
        self.queue().count += 1;
        self.put_back(number, line);
        self.changed.notify_one();
    }

    /// Returns a line that the server cannot have run.
    pub(super) fn put_back(&self, number: u64, line: String) {
        let mut queue = self.queue();
        queue.bytes += line.len();
        queue.lines.insert(number, line);
    }

    /// Cancel-safe.
    pub(super) async fn pop(&self) -> (u64, String) {
        loop {
            let next = self.queue().lines.pop_first();
            if let Some((number, line)) = next {
                self.queue().bytes -= line.len();
                return (number, line);
            }
            self.changed.notified().await;
        }
    }

    pub(super) fn take_all(&self) -> Vec<String> {
        let mut queue = self.queue();
        queue.bytes = 0;
        std::mem::take(&mut queue.lines).into_values().collect()
    }

    pub(super) fn bytes(&self) -> usize {
        self.queue().bytes
    }

    fn queue(&self) -> MutexGuard<'_, Queue> {
        self.queue.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
