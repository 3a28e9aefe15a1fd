//! Turns changes in the tree into the stamp, and paces the walks that back up the events.
//!
//! It runs on the main loop and has no thread: every walk is cut into short slices.

mod bytecode;

use std::future::poll_fn;
use std::path::PathBuf;
use std::pin::Pin;
use std::task::Poll;
use std::time::Duration;

use tokio::time::{Instant, Sleep};

use super::coverage::{CACHED_COPY, Coverage};
use super::events::{Events, Hint};
use super::kinds::{self, LOCK_FILES, MANIFESTS};
use super::rules::FileRole;
use super::scope::{Build, Scope};
use super::snapshot;
use super::tree::{Change, Pass, Tree};

// Budgets for walking, in the tree's units of about a microsecond.
/// Enough that a usual project is fully watched before its server starts.
const START_BUDGET: usize = 2_000;
/// What a request may wait for folders that have just appeared.
const PROMPTED_BUDGET: usize = 20_000;
const SLICE_BUDGET: usize = 250;
/// Ends a slice early on a mount where each step is a trip over the network.
const LONGEST_SLICE: Duration = Duration::from_millis(1);

const POLL_INTERVAL: Duration = Duration::from_millis(500);
const BACKING_INTERVAL: Duration = Duration::from_secs(2);
/// How many times as long as a rescan takes to rest after it, with events and without.
const BACKING_REST: u32 = 2_000;
const POLL_REST: u32 = 20;

/// How long after a manifest changes a launcher may take to bring the lock file in line.
const LOCKING_TIME: Duration = Duration::from_secs(30);
const MOST_FILES_NAMED: usize = 20;

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum WatchEvent {
    /// `files` are for people: relative to the project root where they can be, and capped.
    Changed {
        code_stamp: u64,
        files: Vec<String>,
    },
    /// The command runs a build output with no `--build`, and this source is newer than it.
    Unbuilt(Option<String>),
    Coverage(Coverage),
}

pub(crate) struct Watcher {
    tree: Tree,
    code_stamp: u64,
    next_rescan: Pin<Box<Sleep>>,
    /// The cost of the last walk of everything, or of the one under way.
    walk_cost: usize,
    interval: Duration,
    /// Until then, a write to a lock file is the launcher's own doing.
    locking_until: Option<Instant>,
    /// Whether `coverage` and `unbuilt`, as last reported, may be out of date.
    needs_review: bool,
    coverage: Option<Coverage>,
    unbuilt: Option<Option<String>>,
}

impl Watcher {
    /// Call this on the runtime, just before the first child is spawned. It returns at once, and
    /// any edit made afterwards is reported.
    pub(crate) fn start(scope: Scope) -> Self {
        let events = if scope.has_local_code() {
            Events::native()
        } else {
            Events::none()
        };
        Self::with_events(scope, events)
    }

    fn with_events(scope: Scope, events: Events) -> Self {
        let mut tree = Tree::new(scope, events);
        tree.thorough |= tree.scope().poll.is_some();
        tree.advance(Pass::First, START_BUDGET);
        // The child is yet to start, so it will run whatever was found so far.
        tree.changes.clear();
        let mut watcher = Self {
            walk_cost: tree.spent,
            tree,
            code_stamp: now_in_ms(),
            next_rescan: Box::pin(tokio::time::sleep(POLL_INTERVAL)),
            interval: POLL_INTERVAL,
            locking_until: None,
            needs_review: true,
            coverage: None,
            unbuilt: None,
        };
        watcher.rest();
        watcher
    }

    pub(crate) fn code_stamp(&self) -> u64 {
        self.code_stamp
    }

    /// The freshness barrier: while freshness is exact, every write completed before the call is
    /// in its result. With nothing changed, that costs one non-blocking read.
    pub(crate) fn check(&mut self) -> Vec<WatchEvent> {
        self.take_events();
        if !self.is_exact() {
            self.tree.look_at_named_files();
        }
        // A client that never pauses must not starve a walk that freshness depends on.
        if !self.is_exact() || !self.tree.is_done(Pass::First) {
            self.walk_a_slice();
        }
        self.report()
    }

    /// Waits until there is something to report. Cancel-safe.
    pub(crate) async fn next(&mut self) -> Vec<WatchEvent> {
        loop {
            if self.has_work() {
                tokio::task::yield_now().await;
            } else {
                poll_fn(|context| match self.tree.events.poll_ready(context) {
                    Poll::Pending => self.next_rescan.as_mut().poll(context),
                    ready => ready,
                })
                .await;
            }
            self.take_events();
            self.walk_a_slice();
            let events = self.report();
            if !events.is_empty() {
                return events;
            }
        }
    }

    /// Whether [`Self::next`] has something to get on with, for which nothing will wake it.
    pub(crate) fn has_work(&self) -> bool {
        self.is_walking() || self.needs_review
    }

    /// The cause and the way out, for the source of a [`WatchEvent::Unbuilt`].
    pub(crate) fn explain_unbuilt(&self, source: &str) -> String {
        if self.tree.scope().runs_cached_copy {
            return format!("{source} has changed, but {CACHED_COPY}");
        }
        format!(
            "{source} is newer than the build output that runs. Run the build, or give mcp-reload \
             `--build CMD` to have it run on each save"
        )
    }

    fn is_exact(&self) -> bool {
        self.tree.events.are_complete() && self.tree.scope().poll.is_none()
    }

    fn is_walking(&self) -> bool {
        let passes = [Pass::Prompted, Pass::First, Pass::Rescan];
        passes.iter().any(|pass| !self.tree.is_done(*pass))
    }

    fn take_events(&mut self) {
        self.take_hints();
        if !self.tree.is_done(Pass::Prompted) {
            self.tree.advance(Pass::Prompted, PROMPTED_BUDGET);
            self.needs_review = true;
            // A write that the walk has just seen may have sent an event too: report them as one.
            self.take_hints();
        }
        if self.tree.is_done(Pass::Prompted) {
            self.tree.thorough = !self.is_exact();
        }
    }

    fn take_hints(&mut self) {
        let hints = self.tree.events.drain();
        if hints.overflowed {
            self.tree.thorough = true;
            self.tree.begin(Pass::Prompted);
        }
        // Rules first, since they decide which of the others count.
        let is_rule = |(path, _): &(PathBuf, Hint)| kinds::name(path) == ".gitignore";
        let (rules, others): (Vec<_>, Vec<_>) = hints.paths.into_iter().partition(is_rule);
        for (path, hint) in rules.into_iter().chain(others) {
            self.tree.take_hint(&path, hint);
        }
    }

    fn walk_a_slice(&mut self) {
        let (spent, found) = (self.tree.spent, self.tree.changes.len());
        let pass = if self.tree.is_done(Pass::First) {
            Pass::Rescan
        } else {
            Pass::First
        };
        if self.tree.is_done(pass) {
            if Instant::now() < self.next_rescan.deadline() {
                return;
            }
            self.walk_cost = 0;
            self.tree.begin(pass);
        }
        let (limit, deadline) = (
            self.tree.spent + SLICE_BUDGET,
            Instant::now() + LONGEST_SLICE,
        );
        loop {
            self.tree.advance(pass, 1);
            if self.tree.is_done(pass) || self.tree.spent >= limit || Instant::now() >= deadline {
                break;
            }
        }
        self.walk_cost += self.tree.spent - spent;
        if self.tree.changes.len() > found {
            self.take_events();
        }
        if self.tree.is_done(pass) {
            self.needs_review = true;
            self.rest();
        }
    }

    /// Sets the time of the next rescan by what the last one cost.
    fn rest(&mut self) {
        let events = &self.tree.events;
        let (mut interval, rest) = match (events.exist(), &events.gap) {
            _ if !self.tree.scope().has_local_code() => (Duration::from_hours(24), 0),
            _ if self.is_exact() => (BACKING_INTERVAL, BACKING_REST),
            (true, None) => (POLL_INTERVAL, BACKING_REST),
            _ => (POLL_INTERVAL, POLL_REST),
        };
        // Doubling keeps the figure in `status` round and steady.
        while interval < Duration::from_micros(self.walk_cost as u64) * rest {
            interval *= 2;
        }
        self.interval = self.tree.scope().poll.unwrap_or(interval);
        self.next_rescan
            .as_mut()
            .reset(Instant::now() + self.interval);
    }

    fn report(&mut self) -> Vec<WatchEvent> {
        let mut events = Vec::new();
        if !self.tree.changes.is_empty() {
            self.needs_review = true;
            if let Some(files) = self.take_changes() {
                self.code_stamp = now_in_ms().max(self.code_stamp + 1);
                events.extend(self.left_out_of_copy(&files));
                events.push(WatchEvent::Changed {
                    code_stamp: self.code_stamp,
                    files,
                });
            }
        }
        if self.needs_review && self.tree.is_done(Pass::First) {
            self.needs_review = false;
            self.review(&mut events);
        }
        events
    }

    /// The names of the changed files, if any of them calls for a reload.
    fn take_changes(&mut self) -> Option<Vec<String>> {
        let mut changes = std::mem::take(&mut self.tree.changes);
        changes.retain(|change| change.role != FileRole::Source && !self.is_launchers_own(change));
        changes.sort_by(|a, b| a.path.cmp(&b.path));
        changes.dedup_by(|a, b| a.path == b.path);
        if changes.is_empty() {
            return None;
        }
        for change in &changes {
            bytecode::remove_stale(&change.path);
        }
        let named = changes.iter().take(MOST_FILES_NAMED);
        let scope = self.tree.scope();
        Some(named.map(|change| scope.display(&change.path)).collect())
    }

    /// A reload cannot bring a source into a cached copy, so callers have to be told.
    fn left_out_of_copy(&self, files: &[String]) -> Option<WatchEvent> {
        if !self.tree.scope().runs_cached_copy {
            return None;
        }
        if files.iter().any(|file| file == "pyproject.toml") {
            return Some(WatchEvent::Unbuilt(None));
        }
        let source = files.iter().find(|file| file.ends_with(".py"))?;
        Some(WatchEvent::Unbuilt(Some(source.clone())))
    }

    /// `uv run` and `cargo run` write the lock file as they start, if it is missing or the
    /// manifest has changed. Reloading for that would throw away a good start.
    fn is_launchers_own(&mut self, change: &Change) -> bool {
        if !self.tree.scope().writes_lock_file {
            return false;
        }
        let (name, now) = (kinds::name(&change.path), Instant::now());
        let is_lock_file = LOCK_FILES.has(name);
        if MANIFESTS.has(name) || (is_lock_file && change.is_new) {
            self.locking_until = Some(now + LOCKING_TIME);
        }
        is_lock_file
            && !self.tree.scope().files.contains(&change.path)
            && self.locking_until.is_some_and(|until| now < until)
    }

    fn review(&mut self, events: &mut Vec<WatchEvent>) {
        // A gap in the events that has only just opened cannot wait for a backing rescan.
        if self.coverage.as_ref().is_some_and(Coverage::is_exact) && self.tree.events.gap.is_some()
        {
            self.rest();
        }
        let scope = self.tree.scope();
        if matches!(scope.build, Build::Elsewhere { .. }) {
            let source = self.tree.unbuilt_source().map(|path| scope.display(&path));
            if self.unbuilt.as_ref() != Some(&source) {
                self.unbuilt = Some(source.clone());
                events.push(WatchEvent::Unbuilt(source));
            }
        }
        let coverage = self.current_coverage();
        if self.coverage.as_ref() != Some(&coverage) {
            self.coverage = Some(coverage.clone());
            events.push(WatchEvent::Coverage(coverage));
        }
    }

    fn current_coverage(&self) -> Coverage {
        let is_late = !self.is_exact() && self.tree.scope().has_local_code();
        Coverage::of(&self.tree, is_late.then_some(self.interval))
    }
}

fn now_in_ms() -> u64 {
    (snapshot::now() / 1_000_000).unsigned_abs()
}

#[cfg(test)]
mod tests;
