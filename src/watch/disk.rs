//! Decides when the [`Tree`] looks at which paths.
//!
//! There are two queues. The urgent one has what events name, and a request waits for it. The
//! routine one has the scan of everything that backs the events up, and is worked on in short slices.

use std::collections::{BTreeSet, VecDeque};
use std::future::poll_fn;
use std::mem;
use std::path::{Path, PathBuf};
use std::pin::Pin;
use std::task::Poll;
use std::time::Duration;

use tokio::time::{Instant, Sleep};

use super::coverage::Freshness;
use super::events::{Events, Hint};
use super::tree::{Change, Depth, Look, Probe, Tree};
use crate::files::paths::{self, name};
use crate::project::{Scope, kinds};

/// Work goes on until it has had both so much time and so many looks. The count keeps the result
/// the same when a busy machine pauses the proxy.
#[derive(Clone, Copy)]
struct Budget(Duration, usize);

/// Enough that a usual project is fully watched before its server starts.
const START: Budget = Budget(Duration::ZERO, 200);
const REQUEST: Budget = Budget(Duration::from_millis(25), 1_000);
const SLICE: Budget = Budget(Duration::from_micros(250), 1);
/// Ends any budget, on a mount where each look is a trip over the network.
const OVERRUN_TIMEOUT: Duration = Duration::from_millis(250);
/// With more paths than this, a request does not try to look at them all.
const MAX_PATHS_FOR_A_REQUEST: usize = 3_000;
/// A request looks at this many however slow the disk is, as it would at the known files anyway.
const MIN_PATHS_FOR_A_REQUEST: usize = 50;
const MAX_RECENT_FILES: usize = 64;

/// Ample for an event to arrive, where events are not synchronous.
const EVENT_DELAY: Duration = Duration::from_millis(500);
const POLL_INTERVAL: Duration = Duration::from_millis(500);
const RESCAN_INTERVAL: Duration = Duration::from_secs(2);
/// How many times as long as a scan takes to rest after it, with events and without.
const RESCAN_REST_FACTOR: u32 = 2_000;
const POLL_REST_FACTOR: u32 = 20;

pub(super) struct Disk {
    pub(super) tree: Tree,
    urgent: VecDeque<Look>,
    routine: VecDeque<Look>,
    /// The routine queue has the first scan of this scope.
    is_first_scan: bool,
    /// The time and the number of looks that the routine scan has taken so far.
    spent: (Duration, u32),
    /// The time that one look took in the last two scans. The shorter counts, since the proxy may
    /// have been paused in the other.
    paces: [Duration; 2],
    last_scan: Duration,
    next_scan: Pin<Box<Sleep>>,
    /// The files that changed last, which are the likeliest to change again.
    recent: VecDeque<PathBuf>,
}

impl Disk {
    pub(super) fn new(scope: Scope, events: Events) -> Self {
        let mut disk = Self {
            tree: Tree::new(scope, events),
            urgent: VecDeque::new(),
            routine: VecDeque::new(),
            is_first_scan: true,
            spent: (Duration::ZERO, 0),
            paces: [Duration::ZERO; 2],
            last_scan: Duration::ZERO,
            next_scan: Box::pin(tokio::time::sleep(POLL_INTERVAL)),
            recent: VecDeque::new(),
        };
        disk.begin_first_scan(Vec::new());
        disk
    }

    pub(super) fn scope(&self) -> &Scope {
        &self.tree.rules.scope
    }

    /// Goes over to another scope. `wanted` is as for [`Self::follow_only`].
    pub(super) fn set_scope(&mut self, scope: Scope, wanted: Vec<(PathBuf, Probe)>) {
        self.tree.rules.set_scope(scope);
        self.begin_first_scan(wanted);
    }

    /// Takes `path` into the picture, and brings it up to date there.
    pub(super) fn follow(&mut self, path: &Path, probe: Probe) {
        let added = self.tree.add_probe(path, probe);
        if added.is_empty() && probe != Probe::Edits {
            let look = self.unprompted(path.to_owned(), Depth::Itself);
            self.urgent.extend(self.tree.look(look));
        }
        added.into_iter().for_each(|path| self.look_anew(path));
    }

    /// Follows the scope's paths and `wanted`, and no others.
    pub(super) fn follow_only(&mut self, wanted: Vec<(PathBuf, Probe)>) {
        let changed = self.tree.set_probes(wanted);
        changed.into_iter().for_each(|path| self.look_anew(path));
    }

    pub(super) fn take_changes(&mut self) -> Vec<Change> {
        let changes = mem::take(&mut self.tree.changes);
        for change in changes.iter().take(MAX_RECENT_FILES) {
            self.recent.retain(|path| *path != change.path);
            self.recent.push_front(change.path.clone());
        }
        self.recent.truncate(MAX_RECENT_FILES);
        changes
    }

    pub(super) fn is_scanned(&self) -> bool {
        !self.is_first_scan
    }

    pub(super) fn has_work(&self) -> bool {
        !self.urgent.is_empty() || !self.routine.is_empty()
    }

    pub(super) fn freshness(&self) -> Freshness {
        if !self.urgent.is_empty() {
            Freshness::Within(self.interval())
        } else if self.trusts_events() || self.fits_a_request() {
            Freshness::Exact
        } else if self.tree.events.are_whole() && self.scope().options.poll.is_none() {
            Freshness::Within(EVENT_DELAY)
        } else {
            Freshness::Within(self.interval())
        }
    }

    /// Finds every write that has completed, as far as a request can wait. Returns false if nothing
    /// can have been written, which costs one read and a few `stat`s to find out.
    pub(super) fn check(&mut self) -> bool {
        let has_events = self.take_events();
        if self.trusts_events() {
            let short_list = self.tree.tops.union(&self.tree.aliases);
            self.urge(short_list.cloned().collect());
        } else if self.fits_a_request() {
            self.urgent.extend(self.scan(Depth::Below));
            let spent = self.run(true, Budget(OVERRUN_TIMEOUT, 0));
            self.note_pace(spent);
        } else {
            self.urge_known_files();
        }
        self.run(true, REQUEST);
        // A client that never pauses must not starve a scan that freshness depends on.
        let is_behind = self.is_first_scan || self.freshness() != Freshness::Exact;
        if is_behind {
            self.work_on_scan(SLICE);
        }
        has_events || is_behind || !self.trusts_events() || !self.tree.changes.is_empty()
    }

    /// Spends a request's budget on the first scan, for a server that does not say what it loads.
    pub(super) fn hurry_first_scan(&mut self) {
        if self.is_first_scan {
            self.work_on_scan(REQUEST);
        }
    }

    /// Works off what [`Self::follow`] has left in the queue, as far as a request can wait.
    pub(super) fn catch_up(&mut self) {
        self.run(true, REQUEST);
    }

    /// Waits for an event or for the time of the next scan. Cancel-safe.
    pub(super) async fn wait(&mut self) {
        poll_fn(|context| match self.tree.events.poll_ready(context) {
            Poll::Pending => self.next_scan.as_mut().poll(context),
            ready => ready,
        })
        .await;
    }

    /// Takes the events that have come, and goes on a little with any scan that is due. Returns
    /// whether there were events, or the scan is over.
    pub(super) fn work(&mut self) -> bool {
        let has_events = self.tree.events.have_settled() && self.take_events();
        self.run(true, if has_events { REQUEST } else { SLICE });
        self.work_on_scan(SLICE);
        has_events || !self.has_work()
    }

    #[cfg(test)]
    pub(super) fn scan_after(&mut self, delay: Duration) {
        self.next_scan.as_mut().reset(Instant::now() + delay);
    }

    fn begin_first_scan(&mut self, wanted: Vec<(PathBuf, Probe)>) {
        self.is_first_scan = true;
        // Named files come first, so that a large tree cannot keep them waiting.
        for path in self.tree.set_probes(wanted) {
            self.tree.look(Look::first(path));
        }
        (self.routine, self.spent) = (self.scan(Depth::Below), (Duration::ZERO, 0));
        self.work_on_scan(START);
    }

    /// Whether every completed write has an event waiting, those on the short list aside.
    pub(super) fn trusts_events(&self) -> bool {
        self.tree.events.are_whole()
            && self.tree.events.are_synchronous()
            && self.scope().options.poll.is_none()
    }

    fn fits_a_request(&self) -> bool {
        let count = self.tree.entries.len();
        let is_quick = |pace: &Duration| *pace * count as u32 <= REQUEST.0;
        let fits = count <= MAX_PATHS_FOR_A_REQUEST && self.paces.iter().any(is_quick);
        !self.is_first_scan && (fits || count <= MIN_PATHS_FOR_A_REQUEST)
    }

    /// A look for which no event has asked.
    fn unprompted(&self, path: PathBuf, depth: Depth) -> Look {
        let hint = if self.trusts_events() {
            Hint::Maybe
        } else {
            Hint::Redated
        };
        Look {
            path,
            hint,
            depth,
            is_first: self.is_first_scan,
        }
    }

    fn scan(&self, depth: Depth) -> VecDeque<Look> {
        // A shared folder that is a root has the files in it looked at already.
        let is_outermost = |top: &&PathBuf| {
            !top.parent()
                .is_some_and(|it| self.tree.probes.contains_key(it))
        };
        let tops = self.tree.tops.iter().filter(is_outermost);
        tops.map(|path| self.unprompted(path.clone(), depth))
            .collect()
    }

    /// Looks at a path whose probe has changed.
    fn look_anew(&mut self, path: PathBuf) {
        let depth = if self.tree.is_listed(&path) {
            Depth::Below
        } else {
            Depth::Itself
        };
        let mut look = self.unprompted(path, depth);
        look.is_first = true;
        self.urgent.extend(self.tree.look(look));
    }

    /// Puts `paths` at the front of the queue. A folder that only a probe lists is listed again.
    fn urge(&mut self, paths: BTreeSet<PathBuf>) {
        for path in paths.into_iter().rev() {
            let is_walked = self
                .tree
                .entries
                .get(&path)
                .is_some_and(|it| it.root.is_some());
            let is_listed = self.tree.is_listed(&path) && !is_walked && !self.trusts_events();
            let depth = if is_listed {
                Depth::Below
            } else {
                Depth::Itself
            };
            self.urgent.push_front(self.unprompted(path, depth));
        }
    }

    /// For when there is no time to look at everything.
    fn urge_known_files(&mut self) {
        let probed = self.tree.probes.keys();
        let probed = probed.filter(|it| !paths::is_installed(it) || self.tree.is_listed(it));
        let paths = probed.chain(&self.tree.aliases).chain(&self.recent);
        self.urge(paths.cloned().collect());
    }

    /// Queues what the events name, and returns whether there were any.
    fn take_events(&mut self) -> bool {
        let hints = self.tree.events.drain();
        let has_events = hints.overflowed || !hints.paths.is_empty();
        if hints.overflowed {
            self.urge_known_files();
            self.urgent.extend(self.scan(Depth::Below));
        }
        for (path, hint) in hints.paths.into_iter().rev() {
            // These decide which of the other entries of their folder count.
            let is_rule = name(&path) == ".gitignore" || kinds::FOREIGN_MARKERS.has(name(&path));
            let folder = path.parent().filter(|_| is_rule).map(Path::to_owned);
            let mut look = self.unprompted(path, Depth::Itself);
            look.hint = look.hint.max(hint);
            self.urgent.push_front(look);
            if let Some(folder) = folder {
                self.urgent
                    .push_front(self.unprompted(folder, Depth::Below));
            }
        }
        has_events
    }

    fn work_on_scan(&mut self, budget: Budget) {
        if self.routine.is_empty() && !self.is_first_scan {
            // A gap in the events that has only just opened cannot wait for a slow scan.
            let latest = Instant::now() + self.interval();
            if !self.tree.events.are_whole() && self.next_scan.deadline() > latest {
                self.next_scan.as_mut().reset(latest);
            }
            if Instant::now() < self.next_scan.deadline() {
                return;
            }
            self.routine = self.scan(Depth::Everything);
        }
        let (time, looks) = self.run(false, budget);
        self.spent = (self.spent.0 + time, self.spent.1 + looks);
        if self.routine.is_empty() {
            let spent = mem::take(&mut self.spent);
            // The first scan has every file to hash, which the others do not.
            if mem::take(&mut self.is_first_scan) {
                self.last_scan = spent.0 / 2;
            } else {
                self.last_scan = spent.0;
                self.note_pace(spent);
            }
            self.routine = VecDeque::new();
            let deadline = Instant::now() + self.interval();
            self.next_scan.as_mut().reset(deadline);
        }
    }

    /// Works on one of the queues, and returns the time and the number of looks that it took.
    fn run(&mut self, is_urgent: bool, Budget(time, count): Budget) -> (Duration, u32) {
        let queue = if is_urgent {
            &mut self.urgent
        } else {
            &mut self.routine
        };
        let (began, mut looks) = (Instant::now(), 0);
        while let Some(look) = queue.pop_front() {
            queue.extend(self.tree.look(look));
            looks += 1;
            if began.elapsed() >= if looks < count { OVERRUN_TIMEOUT } else { time } {
                break;
            }
        }
        (began.elapsed(), looks as u32)
    }

    fn note_pace(&mut self, (time, looks): (Duration, u32)) {
        self.paces = [time / looks.max(1), self.paces[0]];
    }

    /// The rest between two scans, which follows what the last one took.
    fn interval(&self) -> Duration {
        let (mut interval, factor) = match (self.trusts_events(), self.tree.events.are_whole()) {
            (true, _) => (RESCAN_INTERVAL, RESCAN_REST_FACTOR),
            (false, true) => (POLL_INTERVAL, RESCAN_REST_FACTOR),
            (false, false) => (POLL_INTERVAL, POLL_REST_FACTOR),
        };
        // Doubling keeps the figure in `status` round and steady.
        while interval < self.last_scan * factor {
            interval *= 2;
        }
        self.scope().options.poll.unwrap_or(interval)
    }
}
