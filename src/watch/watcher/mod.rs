//! The watcher as the main loop sees it: it is told of the children, and reports [`WatchEvent`]s.
//!
//! It runs on the main loop and has no thread: every scan is cut into short slices.
//!
//! Invariant: reports are read after changes are found and before they are judged, so a use or a
//! write that came before a change is always known.

mod announce;
mod children;
mod intake;

use std::collections::BTreeSet;
use std::mem;
use std::path::{Path, PathBuf};

use super::bytecode::StaleBytecode;
use super::client_setup::ClientSetup;
use super::coverage::Coverage;
use super::disk::Disk;
use super::events::Events;
use super::print;
use super::roster::Roster;
use super::spares::SpareFiles;
use super::watch_event::{ChangedFile, Generation, Unbuilt, WatchEvent, WrittenBy};
use super::why::{self, Why};
use super::worktrees::Worktrees;
use crate::preload::{Preload, Report};
use crate::project::{Relocation, Scope};

pub(crate) struct Watcher {
    pub(super) disk: Disk,
    pub(super) roster: Roster,
    spares: SpareFiles,
    bytecode: StaleBytecode,
    client_setup: ClientSetup,
    worktrees: Option<Worktrees>,
    /// A worktree may have come or gone.
    needs_new_probes: bool,
    /// The proxy's arguments, until the client's set-up has been read by them.
    own_args: Option<Vec<String>>,
    preload: Option<Preload>,
    /// The script that the last server really ran, where its command does not say.
    loaded_script: Option<PathBuf>,
    pub(crate) code_stamp: u64,
    /// The events that are yet to be handed over.
    pub(super) outbox: Vec<WatchEvent>,
    /// Whether changes have been taken in, or a child has moved on, since the last judgement.
    needs_review: bool,
    /// Whether `coverage` and `unbuilt`, as last reported, may be out of date.
    needs_survey: bool,
    coverage: Option<Coverage>,
    unbuilt: Option<Unbuilt>,
    /// The names in the last [`WatchEvent::Unreloaded`].
    unreloaded: BTreeSet<String>,
}

impl Watcher {
    /// Call this on the runtime, just before the first child is spawned. It returns at once, and
    /// any edit made afterwards is reported. `preload_folder` is made when it is first needed.
    pub(crate) fn start(scope: Scope, preload_folder: Option<PathBuf>) -> Self {
        let args = std::env::args_os().skip(1);
        Self {
            own_args: Some(args.map(|it| it.to_string_lossy().into_owned()).collect()),
            ..Self::with_events(scope, preload_folder, Events::of_this_system())
        }
    }

    pub(super) fn with_events(
        scope: Scope,
        preload_folder: Option<PathBuf>,
        events: Events,
    ) -> Self {
        let mut disk = Disk::new(scope, events);
        // The child is yet to start, so it will run whatever was found so far.
        disk.take_changes();
        Self {
            preload: preload_folder.map(|folder| Preload { folder }),
            worktrees: Worktrees::of(disk.scope()),
            needs_new_probes: false,
            disk,
            roster: Roster::default(),
            spares: SpareFiles::default(),
            bytecode: StaleBytecode::default(),
            client_setup: ClientSetup::default(),
            own_args: None,
            loaded_script: None,
            code_stamp: print::now_in_ms(),
            outbox: Vec::new(),
            needs_review: true,
            needs_survey: true,
            coverage: None,
            unbuilt: None,
            unreloaded: BTreeSet::new(),
        }
    }

    /// The freshness barrier: while freshness is exact, every write completed before the call is
    /// in its result.
    pub(crate) fn check(&mut self) -> Vec<WatchEvent> {
        self.read_client_setup();
        // A check straight after a swap is for the handshake's answer, which must not wait.
        let is_inferred = self
            .roster
            .live_server()
            .is_some_and(|it| !it.usage.is_complete());
        if is_inferred && !self.needs_review && !self.disk.is_scanned() {
            self.disk.hurry_first_scan();
            self.needs_review = true;
        }
        let has_news = self.disk.check();
        self.update(has_news);
        mem::take(&mut self.outbox)
    }

    /// Whether [`Self::check`] has only to read the events and look at a few paths.
    pub(crate) fn is_check_cheap(&self) -> bool {
        self.disk.trusts_events() && self.disk.is_scanned()
    }

    /// Waits until there is something to report. Cancel-safe.
    pub(crate) async fn next(&mut self) -> Vec<WatchEvent> {
        loop {
            if self.has_work() {
                tokio::task::yield_now().await;
            } else {
                self.disk.wait().await;
            }
            self.read_client_setup();
            let has_news = self.disk.work();
            self.update(has_news);
            if !self.outbox.is_empty() {
                return mem::take(&mut self.outbox);
            }
        }
    }

    /// Whether [`Self::next`] has something to get on with, for which nothing will wake it.
    pub(crate) fn has_work(&self) -> bool {
        self.disk.has_work() || self.needs_review || !self.outbox.is_empty()
    }

    pub(crate) fn report(&self, generation: Generation) -> Option<&Report> {
        self.roster.members.get(&generation)?.usage.report.as_ref()
    }

    /// Whether a file that the server's report does not name is known not to be used.
    pub(crate) fn has_complete_report(&self, generation: Generation) -> bool {
        self.roster
            .get(Some(generation))
            .is_some_and(|it| it.usage.is_complete())
    }

    /// How the paths in the server's command are to be mapped, if it runs from another worktree.
    pub(crate) fn relocation(&self) -> Option<&Relocation> {
        let worktrees = self.worktrees.as_ref().filter(|it| it.has_moved())?;
        Some(&worktrees.relocation)
    }

    /// Watches the same project in `tree`, as a change of its code. Returns what it lacks there.
    pub(crate) fn move_to(&mut self, tree: &Path) -> Result<Vec<PathBuf>, String> {
        let worktrees = self.worktrees.as_mut();
        let worktrees =
            worktrees.ok_or("the server's code is in no git repository, so it has no worktree")?;
        let (scope, missing) = worktrees.move_to(tree)?;
        let name = format!("the code in {}", worktrees.relocation.to.display());
        self.loaded_script = None;
        self.roster.on_moved();
        self.spares.waiting.clear();
        self.follow_what_is_needed(Some(scope));
        (self.needs_review, self.needs_survey) = (true, true);
        let (writer, is_in_use) = (WrittenBy::Other, true);
        self.raise_stamp(vec![ChangedFile {
            name,
            writer,
            is_in_use,
        }]);
        Ok(missing)
    }

    /// Says whether a change to `path` reloads the server, or with no path, which changes do.
    pub(crate) fn why(&mut self, path: Option<&Path>) -> Why {
        self.update(true);
        why::answer(path, &self.roster, &self.disk.tree)
    }

    /// A config can be large, so this waits until the first child is on its way, but not past the
    /// first request.
    fn read_client_setup(&mut self) {
        if let Some(own_args) = self.own_args.take() {
            self.client_setup = ClientSetup::read(self.disk.scope(), own_args);
            self.follow_what_is_needed(None);
        }
    }

    /// Judges what has been found, and puts the outcome in the outbox.
    pub(super) fn update(&mut self, has_news: bool) {
        if !(self.needs_review || has_news || !self.disk.tree.changes.is_empty()) {
            return;
        }
        if let Some(checkout) = self.worktrees.as_ref().and_then(Worktrees::way_back) {
            let _ = self.move_to(&checkout);
        }
        self.take_in();
        while mem::take(&mut self.needs_new_probes) {
            self.follow_what_is_needed(None);
            self.disk.catch_up();
            self.take_in();
        }
        self.needs_review = false;
        let judgement = self.roster.judge(&self.disk.tree.rules);
        self.announce(judgement);
        let report_of = |generation| self.roster.members.get(&generation)?.usage.report.as_ref();
        let warmup_of = |generation| report_of(generation).map(|it| &it.warmup);
        self.outbox.extend(self.spares.events(warmup_of));
        // Where the command names no code, the first report may yet show some.
        let is_starting = self.roster.is_starting();
        if self.disk.is_scanned() && (self.disk.scope().has_local_code() || !is_starting) {
            self.survey();
        }
    }
}
