//! Decides when to look at which files: at once for events, in short slices for the walks that back
//! them up, and before each request wherever events cannot be relied on.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::path::{Path, PathBuf};
use std::pin::Pin;
use std::task::Poll;
use std::time::Duration;

use tokio::time::{Instant, Sleep};

use super::coverage::Freshness;
use super::events::Events;
use super::index::walk::{self, Pass};
use super::index::{Change, FileIndex, Hashing, Subject};
use super::scope::Scope;

// Budgets for walking, in the index's units of about a microsecond.
/// Enough that a usual project is fully watched before its server starts.
const START_BUDGET: usize = 2_500;
const REQUEST_BUDGET: usize = 25_000;
const SLICE_BUDGET: usize = 250;

/// How long the checks before a request should take.
const REQUEST_TIMEOUT: Duration = time_limit(25);
/// Ends a check that was expected to fit. It is generous, since a busy machine may pause the proxy.
const OVERRUN_TIMEOUT: Duration = time_limit(250);
/// Ends a slice early on a mount where each step is a trip over the network.
const SLICE_TIMEOUT: Duration = Duration::from_millis(1);

/// Ample for an event to arrive, where events are not synchronous.
const EVENT_DELAY: Duration = Duration::from_millis(500);

const POLL_INTERVAL: Duration = Duration::from_millis(500);
const RESCAN_INTERVAL: Duration = Duration::from_secs(2);
/// How many times as long as a rescan takes to rest after it, with events and without.
const RESCAN_REST_FACTOR: u32 = 2_000;
const POLL_REST_FACTOR: u32 = 20;

const MAX_RECENT_FILES: usize = 64;

/// In unit tests only the budgets end a check, so that a slow machine gets the same results.
const fn time_limit(millis: u64) -> Duration {
    Duration::from_millis(if cfg!(test) { 60_000 } else { millis })
}

pub(super) struct Scanner {
    index: FileIndex,
    next_rescan: Pin<Box<Sleep>>,
    interval: Duration,
    /// The cost and the time of the walk of everything that is under way.
    walking: (usize, Duration),
    walk_cost: usize,
    /// How long the last few walks took. The shortest counts, since the others were interrupted.
    walk_times: [Duration; 3],
    /// The last check before a request ran out of time.
    has_overrun: bool,
    /// The files that changed last, which are the likeliest to change again.
    recent: VecDeque<PathBuf>,
    /// Whether anything has been looked at since the changes were last taken.
    has_looked: bool,
    /// Whether a walk has ended since that was last asked.
    has_walked: bool,
}

impl Scanner {
    pub(super) fn start(scope: Scope, events: Events) -> Self {
        let mut scanner = Self {
            index: FileIndex::new(scope, events),
            next_rescan: Box::pin(tokio::time::sleep(POLL_INTERVAL)),
            interval: POLL_INTERVAL,
            walking: (0, Duration::ZERO),
            walk_cost: 0,
            walk_times: [Duration::ZERO; 3],
            has_overrun: false,
            recent: VecDeque::new(),
            has_looked: true,
            has_walked: true,
        };
        scanner.update_thoroughness();
        scanner.walk(Pass::First, START_BUDGET, REQUEST_TIMEOUT);
        // The child is yet to start, so it will run whatever was found so far.
        scanner.index.changes_mut().take();
        scanner
    }

    pub(super) fn index(&self) -> &FileIndex {
        &self.index
    }

    pub(super) fn index_mut(&mut self) -> &mut FileIndex {
        &mut self.index
    }

    pub(super) fn is_walking(&self) -> bool {
        let passes = [Pass::Prompted, Pass::First, Pass::Rescan];
        passes.iter().any(|pass| !self.index.is_done(*pass))
    }

    pub(super) fn freshness(&self) -> Freshness {
        let is_covered = self.trusts_events() || self.walk_fits_a_request();
        if self.has_overrun || !self.index.is_done(Pass::Prompted) {
            Freshness::Within(self.interval)
        } else if is_covered {
            Freshness::Exact
        } else if self.has_every_event() && self.index.scope().poll.is_none() {
            Freshness::Within(EVENT_DELAY)
        } else {
            Freshness::Within(self.interval)
        }
    }

    /// The changes found since the last call, or `None` if nothing has been looked at.
    pub(super) fn take_changes(&mut self) -> Option<Vec<Change>> {
        if !std::mem::take(&mut self.has_looked) && self.index.changes().count() == 0 {
            return None;
        }
        let changes = self.index.changes_mut().take();
        let files = changes.iter().filter(|it| it.subject == Subject::File);
        for change in files.take(MAX_RECENT_FILES) {
            self.recent.retain(|path| *path != change.path);
            self.recent.push_front(change.path.clone());
        }
        self.recent.truncate(MAX_RECENT_FILES);
        Some(changes)
    }

    /// Whether the set of watched files or the freshness may have changed since the last call.
    pub(super) fn take_has_walked(&mut self) -> bool {
        std::mem::take(&mut self.has_walked)
    }

    /// Finds every write that has completed, as far as the budget allows. Where events can be relied
    /// on and there are none, that is one non-blocking read.
    pub(super) fn check(&mut self) {
        self.take_events();
        let has_overrun = if self.trusts_events() {
            !self.check_hard_links()
        } else {
            !self.check_known_files()
        };
        self.has_walked |= has_overrun != self.has_overrun;
        self.has_overrun = has_overrun;
        // A client that never pauses must not starve a walk that freshness depends on.
        if !self.index.is_done(Pass::First) || self.freshness() != Freshness::Exact {
            self.walk_a_slice();
        }
    }

    /// Finds the completed writes to `paths`, and opens no other file without an event for it.
    pub(super) fn check_only<'a>(&mut self, paths: impl Iterator<Item = &'a Path>) {
        if self.trusts_events() {
            return self.check();
        }
        self.index.look_at_paths(paths);
        walk::advance(&mut self.index, Pass::Prompted, REQUEST_BUDGET);
    }

    /// Spends a request's budget on the first walk, for a server that does not say what it loads.
    pub(super) fn hurry_first_walk(&mut self) {
        if !self.index.is_done(Pass::First) {
            self.walk(Pass::First, REQUEST_BUDGET, REQUEST_TIMEOUT);
        }
    }

    /// Waits for an event or for the time of the next rescan. Cancel-safe.
    pub(super) async fn wait(&mut self) {
        poll_fn(
            |context| match self.index.events_mut().poll_ready(context) {
                Poll::Pending => self.next_rescan.as_mut().poll(context),
                ready => ready,
            },
        )
        .await;
    }

    /// Takes the events that have come, and goes on a little with any walk that is due.
    pub(super) fn work(&mut self) {
        if self.index.events().have_settled() || !self.index.is_done(Pass::Prompted) {
            self.take_events();
        }
        if self.index.is_done(Pass::First) {
            self.index.changes_mut().set_hashing(Hashing::Everything);
        }
        self.walk_a_slice();
        self.index.changes_mut().set_hashing(Hashing::SmallFiles);
    }

    #[cfg(test)]
    pub(super) fn rescan_after(&mut self, delay: Duration) {
        self.next_rescan.as_mut().reset(Instant::now() + delay);
    }

    /// Whether every completed write has an event waiting, writes through hard links aside.
    fn trusts_events(&self) -> bool {
        self.index.events().are_complete() && self.index.scope().poll.is_none()
    }

    /// Whether every write sends an event, if perhaps late.
    fn has_every_event(&self) -> bool {
        let events = self.index.events();
        events.exist() && events.gap().is_none()
    }

    fn update_thoroughness(&mut self) {
        let is_thorough = !self.trusts_events();
        self.index.changes_mut().set_thorough(is_thorough);
    }

    fn walk_fits_a_request(&self) -> bool {
        self.index.is_done(Pass::First)
            && self.walk_cost <= REQUEST_BUDGET
            && self.walk_times.iter().any(|time| *time <= REQUEST_TIMEOUT)
    }

    /// Returns whether there was time for all of them.
    fn check_hard_links(&mut self) -> bool {
        if self.index.changes().hard_linked().is_empty() {
            return true;
        }
        let limit = self.index.changes().cost() + REQUEST_BUDGET;
        for path in self.index.changes().hard_linked().clone() {
            if self.index.changes().cost() > limit {
                return false;
            }
            self.index.look_at_file(&path);
        }
        true
    }

    /// Returns whether there was time for all of them.
    fn check_known_files(&mut self) -> bool {
        self.has_looked = true;
        if self.walk_fits_a_request() {
            self.begin_rescan();
            return self.walk(Pass::Rescan, usize::MAX, OVERRUN_TIMEOUT);
        }
        let deadline = Instant::now() + REQUEST_TIMEOUT;
        for path in &self.recent {
            if Instant::now() < deadline {
                self.index.look_at_file(path);
            }
        }
        self.index.look_at_followed(|| Instant::now() < deadline) && self.check_hard_links()
    }

    fn take_events(&mut self) {
        let trusted_events = self.trusts_events();
        self.has_looked |= self.index.take_hints();
        if !self.index.is_done(Pass::Prompted) {
            self.has_walked = true;
            walk::advance(&mut self.index, Pass::Prompted, REQUEST_BUDGET);
            // A write that the walk has just seen may have sent an event too: report them as one.
            self.index.take_hints();
        }
        if self.index.is_done(Pass::Prompted) {
            self.update_thoroughness();
        }
        // A gap in the events that has only just opened cannot wait for a slow rescan.
        if trusted_events && !self.trusts_events() {
            self.has_walked = true;
            self.rest();
        }
    }

    fn walk_a_slice(&mut self) {
        let pass = if self.index.is_done(Pass::First) {
            Pass::Rescan
        } else {
            Pass::First
        };
        if self.index.is_done(pass) {
            if Instant::now() < self.next_rescan.deadline() {
                return;
            }
            self.begin_rescan();
        }
        let found = self.index.changes().count();
        self.walk(pass, SLICE_BUDGET, SLICE_TIMEOUT);
        if self.index.changes().count() > found {
            self.take_events();
        }
    }

    fn begin_rescan(&mut self) {
        let (cost, began) = (self.cost_of_looking(), Instant::now());
        walk::begin(&mut self.index, Pass::Rescan);
        self.walking = (self.cost_of_looking() - cost, began.elapsed());
    }

    fn cost_of_looking(&self) -> usize {
        self.index.changes().cost() - self.index.changes().hashing_cost()
    }

    /// Goes on with a walk of everything, and returns whether it is done.
    fn walk(&mut self, pass: Pass, budget: usize, timeout: Duration) -> bool {
        let (cost, began) = (self.index.changes().cost(), Instant::now());
        let cost_of_looking = self.cost_of_looking();
        while !self.index.is_done(pass)
            && self.index.changes().cost() - cost < budget
            && began.elapsed() < timeout
        {
            walk::advance(&mut self.index, pass, 1);
        }
        self.walking.0 += self.cost_of_looking() - cost_of_looking;
        self.walking.1 += began.elapsed();
        if !self.index.is_done(pass) {
            return false;
        }
        let (cost, time) = self.walking;
        self.walk_cost = cost;
        self.walk_times = [time, self.walk_times[0], self.walk_times[1]];
        (self.has_looked, self.has_walked) = (true, true);
        self.rest();
        true
    }

    /// Sets the time of the next rescan by what the last one cost.
    fn rest(&mut self) {
        let (mut interval, factor) = if self.index.scope().is_empty() {
            (Duration::from_hours(24), 0)
        } else if self.trusts_events() {
            (RESCAN_INTERVAL, RESCAN_REST_FACTOR)
        } else if self.has_every_event() {
            (POLL_INTERVAL, RESCAN_REST_FACTOR)
        } else {
            (POLL_INTERVAL, POLL_REST_FACTOR)
        };
        // Doubling keeps the figure in `status` round and steady.
        while interval < Duration::from_micros(self.walk_cost as u64) * factor {
            interval *= 2;
        }
        self.interval = self.index.scope().poll.unwrap_or(interval);
        let deadline = Instant::now() + self.interval;
        self.next_rescan.as_mut().reset(deadline);
    }
}
