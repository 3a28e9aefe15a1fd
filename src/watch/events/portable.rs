//! File events on macOS and Windows, which `notify` gathers on a thread of its own.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::pin::Pin;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use notify::{Config, Event, EventKindMask, RecommendedWatcher, RecursiveMode, Watcher};
use tokio::time::{Instant, Sleep, sleep};

use super::{Hint, Hints, Source};
use crate::watch::{kinds, project};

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
    /// Whole trees, since these systems allow few watches and make recursive ones cheap.
    trees: BTreeSet<PathBuf>,
    /// The folders of followed files that are in none of those trees.
    folders: BTreeSet<PathBuf>,
    /// Events name real paths; this leads from those back to the links that were asked about.
    links: BTreeMap<PathBuf, PathBuf>,
}

#[derive(Default)]
struct EventQueue {
    hints: Hints,
    /// When the first and the last of them came.
    span: Option<(Instant, Instant)>,
    waker: Option<Waker>,
    /// The folders of installed packages that are watched on purpose. An install floods the rest.
    wanted_packages: BTreeSet<PathBuf>,
}

impl EventQueue {
    fn receive(&mut self, event: notify::Result<Event>) {
        match event {
            Ok(event) if !event.need_rescan() && self.hints.paths.len() < MAX_HINTS => {
                // These arrive late and merged, perhaps after a rescan has seen the same change,
                // so they prove nothing.
                for path in event.paths {
                    let is_wanted = |folder: &Path| self.wanted_packages.contains(folder);
                    if !kinds::is_installed(&path) || path.parent().is_some_and(is_wanted) {
                        self.hints.add(path, Hint::Maybe);
                    }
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
            trees: BTreeSet::new(),
            folders: BTreeSet::new(),
            links: BTreeMap::new(),
        })
    }

    fn covers(&self, folder: &Path) -> bool {
        self.trees.iter().any(|tree| folder.starts_with(tree))
    }

    fn add(&mut self, folder: &Path, mode: RecursiveMode) -> Result<(), String> {
        if kinds::is_installed(folder) {
            lock(&self.queue).wanted_packages.insert(folder.to_owned());
        }
        if self.covers(folder) || !folder.is_dir() {
            return Ok(());
        }
        let known = match mode {
            RecursiveMode::Recursive => &mut self.trees,
            RecursiveMode::NonRecursive => &mut self.folders,
        };
        if !known.contains(folder) {
            self.watcher
                .watch(folder, mode)
                .map_err(|error| unavailable(&error))?;
            known.insert(folder.to_owned());
        }
        Ok(())
    }
}

impl Source for Portable {
    fn is_synchronous(&self) -> bool {
        false
    }

    fn has_settled(&self) -> bool {
        let time = lock(&self.queue).settles_at();
        time.is_none_or(|time| time <= Instant::now())
    }

    fn watch(&mut self, folder: &Path) -> Result<(), String> {
        let real = project::real(folder);
        if !self.covers(&real) && project::is_shared(&real) {
            self.add(&real, RecursiveMode::NonRecursive)
        } else {
            self.add(&real, RecursiveMode::Recursive)
        }
    }

    fn watch_alone(&mut self, folder: &Path) -> Result<(), String> {
        self.add(&project::real(folder), RecursiveMode::NonRecursive)
    }

    fn unwatch(&mut self, folder: &Path) {
        if self.trees.remove(folder) {
            let _ = self.watcher.unwatch(folder);
        }
    }

    fn follow(&mut self, path: &Path) -> Result<(), String> {
        let real = project::real(path);
        if real != path {
            self.links.insert(path.to_owned(), real.clone());
        }
        // On Windows a watch on the folder above a root would keep it from being renamed.
        match real.parent() {
            Some(folder) if !real.is_dir() => self.add(folder, RecursiveMode::NonRecursive),
            _ => Ok(()),
        }
    }

    fn unfollow(&mut self, path: &Path) {
        self.links.remove(path);
    }

    fn drain(&mut self) -> Hints {
        let mut hints = lock(&self.queue).take();
        let mut aliases = Vec::new();
        for (link, real) in &self.links {
            let below = hints
                .paths
                .keys()
                .filter_map(|path| path.strip_prefix(real).ok());
            aliases.extend(below.map(|rest| link.components().chain(rest.components()).collect()));
        }
        aliases
            .into_iter()
            .for_each(|path| hints.add(path, Hint::Maybe));
        hints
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
    use crate::watch::scratch::Scratch;

    #[tokio::test]
    async fn a_save_is_left_alone_until_it_is_over() {
        let (scratch, mut events) = (Scratch::with(""), Portable::new().unwrap());
        events.watch(&scratch.root).unwrap();
        let began = Instant::now();
        scratch.write("draft.tmp", "");
        poll_fn(|context| events.poll_ready(context)).await;
        assert!(began.elapsed() >= QUIET_DELAY);
        assert!(!events.drain().paths.is_empty());
    }
}
