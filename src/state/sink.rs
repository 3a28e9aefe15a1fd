//! A bounded queue of output, and the thread that writes it.
//!
//! Each destination has its own, so that a reader who never reads, or a full disk, costs that
//! destination some output and holds up nothing else.

use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};
use std::{mem, thread};

/// A sink that takes longer than this over one write is not waited for.
const STALL_TIMEOUT: Duration = Duration::from_millis(100);

pub(super) struct Sink {
    /// The bytes of printed output that may wait. The proxy's own entries get as many again.
    limit: usize,
    queue: Mutex<Backlog>,
    changed: Condvar,
}

struct Backlog {
    is_open: bool,
    bytes: Vec<u8>,
    is_mid_line: bool,
    dropped: usize,
    writing_since: Option<Instant>,
}

impl Sink {
    /// It ignores what it is given until it is started.
    pub(super) const fn new(limit: usize) -> Self {
        let queue = Backlog {
            is_open: false,
            bytes: Vec::new(),
            is_mid_line: false,
            dropped: 0,
            writing_since: None,
        };
        Self {
            limit,
            queue: Mutex::new(queue),
            changed: Condvar::new(),
        }
    }

    /// `write` is given each batch, and how many bytes were dropped after it.
    pub(super) fn start(
        &'static self,
        name: &str,
        mut write: impl FnMut(Vec<u8>, usize) + Send + 'static,
    ) {
        let thread = thread::Builder::new().name(name.to_owned()).spawn(move || {
            loop {
                let (batch, dropped) = self.next_batch();
                write(batch, dropped);
            }
        });
        self.lock().is_open = thread.is_ok();
    }

    pub(super) fn is_open(&self) -> bool {
        self.lock().is_open
    }

    /// Has it ignore all that it is given from now on.
    pub(super) fn close(&self) {
        self.lock().is_open = false;
    }

    /// Whether it has dropped output since its thread last took a batch.
    pub(super) fn is_dropping(&self) -> bool {
        self.lock().dropped > 0
    }

    /// Queues what a child has printed, which may be cut anywhere.
    pub(super) fn push_printed(&self, bytes: &[u8]) {
        let Some(mut queue) = self.lock_if_open() else {
            return;
        };
        let has_room = queue.bytes.len() < self.limit;
        let kept = &bytes[..bytes.len().min(if has_room { self.limit } else { 0 })];
        queue.dropped += bytes.len() - kept.len();
        if let Some(&last) = kept.last() {
            queue.bytes.extend_from_slice(kept);
            queue.is_mid_line = last != b'\n';
            self.changed.notify_all();
        }
    }

    /// Queues an entry of the proxy's own, whole and on a new line, or not at all.
    pub(super) fn push_entry(&self, entry: &str) {
        let Some(mut queue) = self.lock_if_open() else {
            return;
        };
        if queue.bytes.len() >= 2 * self.limit {
            queue.dropped += entry.len();
            return;
        }
        if mem::take(&mut queue.is_mid_line) {
            queue.bytes.push(b'\n');
        }
        queue.bytes.extend_from_slice(entry.as_bytes());
        self.changed.notify_all();
    }

    /// Whether a moment's pause would save output from being dropped.
    pub(super) fn is_congested(&self) -> bool {
        let queue = self.lock();
        queue.bytes.len() >= self.limit / 2
            && queue
                .writing_since
                .is_none_or(|since| since.elapsed() < STALL_TIMEOUT)
    }

    /// Waits until all that is queued has been written, or until `deadline`.
    pub(super) fn flush(&self, deadline: Instant) {
        let is_busy =
            |queue: &mut Backlog| !queue.bytes.is_empty() || queue.writing_since.is_some();
        let timeout = deadline.saturating_duration_since(Instant::now());
        drop(
            self.changed
                .wait_timeout_while(self.lock(), timeout, is_busy),
        );
    }

    fn next_batch(&self) -> (Vec<u8>, usize) {
        let mut queue = self.lock();
        queue.writing_since = None;
        self.changed.notify_all();
        let waited = self
            .changed
            .wait_while(queue, |queue| queue.bytes.is_empty());
        let mut queue = waited.unwrap_or_else(PoisonError::into_inner);
        queue.writing_since = Some(Instant::now());
        (mem::take(&mut queue.bytes), mem::take(&mut queue.dropped))
    }

    fn lock_if_open(&self) -> Option<MutexGuard<'_, Backlog>> {
        Some(self.lock()).filter(|queue| queue.is_open)
    }

    fn lock(&self) -> MutexGuard<'_, Backlog> {
        self.queue.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
