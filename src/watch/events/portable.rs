//! File events on macOS and Windows, which `notify` gathers on a thread of its own.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::pin::Pin;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use notify::{Config, Event, EventKindMask, RecommendedWatcher, RecursiveMode, Watcher};
use tokio::time::{Instant, Sleep, sleep};

use super::source::{EventSource, Extent, Hint, Hints};

/// Past this many paths, one rescan is cheaper than remembering them all.
const MAX_HINTS: usize = 4096;

/// A save takes several steps, and Windows refuses to replace a file while anyone has it open. So
/// events are offered only after this much quiet.
const QUIET_DELAY: Duration = Duration::from_millis(25);
/// The longest that a stream of events is held back.
const LONGEST_DELAY: Duration = Duration::from_millis(250);

pub(super) struct Portable {
    watcher: RecommendedWatcher,
    queue: Arc<Mutex<EventQueue>>,
    settling: Pin<Box<Sleep>>,
    /// These systems allow few watches and make recursive ones cheap, so one covers a whole tree.
    watched: BTreeMap<PathBuf, Extent>,
}

#[derive(Default)]
struct EventQueue {
    hints: Hints,
    /// When the first and the last of them came.
    span: Option<(Instant, Instant)>,
    waker: Option<Waker>,
}

impl EventQueue {
    fn receive(&mut self, event: notify::Result<Event>) {
        match event {
            Ok(event) if !event.need_rescan() && self.hints.paths.len() < MAX_HINTS => {
                // These arrive late and merged, perhaps after a rescan has seen the same change,
                // so they prove nothing.
                for path in event.paths {
                    self.hints.add(path, Hint::Maybe);
                }
            }
            _ => self.hints.overflowed = true,
        }
        if self.hints.overflowed || !self.hints.paths.is_empty() {
            let now = Instant::now();
            self.span.get_or_insert((now, now)).1 = now;
            self.waker.take().into_iter().for_each(Waker::wake);
        }
    }

    fn settles_at(&self) -> Option<Instant> {
        let (first, last) = self.span?;
        Some((last + QUIET_DELAY).min(first + LONGEST_DELAY))
    }

    fn take(&mut self) -> Hints {
        self.span = None;
        std::mem::take(&mut self.hints)
    }
}

impl Portable {
    pub(super) fn new() -> Result<Self, String> {
        Self::delayed_by(Duration::ZERO)
    }

    /// Stands in for FSEvents in tests.
    #[cfg(debug_assertions)]
    pub(super) fn late() -> Result<Self, String> {
        Self::delayed_by(Duration::from_millis(20))
    }

    fn delayed_by(delay: Duration) -> Result<Self, String> {
        let queue = Arc::new(Mutex::new(EventQueue::default()));
        let shared = Arc::clone(&queue);
        // Without the mask, reading a file is an event.
        let config = Config::default()
            .with_event_kinds(EventKindMask::CORE)
            .with_follow_symlinks(false);
        let receive = move |event| {
            std::thread::sleep(delay);
            lock(&shared).receive(event);
        };
        let watcher = RecommendedWatcher::new(receive, config);
        Ok(Self {
            watcher: watcher.map_err(|error| unavailable(&error))?,
            queue,
            settling: Box::pin(sleep(Duration::ZERO)),
            watched: BTreeMap::new(),
        })
    }
}

impl EventSource for Portable {
    fn is_synchronous(&self) -> bool {
        false
    }

    fn has_settled(&self) -> bool {
        let time = lock(&self.queue).settles_at();
        time.is_none_or(|time| time <= Instant::now())
    }

    fn watch(&mut self, folder: &Path, extent: Extent) -> Result<(), String> {
        let is_tree = |folder: &Path| self.watched.get(folder) == Some(&Extent::Tree);
        let is_covered =
            folder.ancestors().any(is_tree) || self.watched.get(folder) == Some(&extent);
        let mode = match extent {
            Extent::Tree if !is_covered => RecursiveMode::Recursive,
            Extent::Folder if !is_covered => RecursiveMode::NonRecursive,
            _ => return Ok(()),
        };
        match self.watcher.watch(folder, mode) {
            Ok(()) => drop(self.watched.insert(folder.to_owned(), extent)),
            Err(error) if extent == Extent::Tree && folder.is_dir() => {
                return Err(unavailable(&error));
            }
            Err(_) => {}
        }
        Ok(())
    }

    fn unwatch(&mut self, folder: &Path) {
        if self.watched.remove(folder).is_some() {
            let _ = self.watcher.unwatch(folder);
        }
    }

    fn drain(&mut self) -> Hints {
        lock(&self.queue).take()
    }

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<()> {
        let mut queue = lock(&self.queue);
        let Some(time) = queue.settles_at() else {
            queue.waker = Some(context.waker().clone());
            return Poll::Pending;
        };
        self.settling.as_mut().reset(time);
        self.settling.as_mut().poll(context)
    }
}

fn lock(queue: &Mutex<EventQueue>) -> MutexGuard<'_, EventQueue> {
    queue.lock().unwrap_or_else(PoisonError::into_inner)
}

fn unavailable(error: &notify::Error) -> String {
    format!("file events are not available ({error})")
}

#[cfg(test)]
mod tests {
    use std::future::poll_fn;

    use super::*;
    use crate::project::scratch::Scratch;

    #[tokio::test]
    async fn a_save_is_left_alone_until_it_is_over() {
        let (scratch, mut events) = (Scratch::with(""), Portable::new().unwrap());
        events.watch(&scratch.root, Extent::Tree).unwrap();
        let began = Instant::now();
        scratch.write("draft.tmp", "");
        poll_fn(|context| events.poll_ready(context)).await;
        assert!(began.elapsed() >= QUIET_DELAY);
        assert!(!events.drain().paths.is_empty());
    }
}
