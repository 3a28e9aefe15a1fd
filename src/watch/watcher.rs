//! The watcher as the main loop sees it: it is told of the children, and reports [`WatchEvent`]s.
//!
//! It runs on the main loop and has no thread: every scan is cut into short slices.
//!
//! Invariant: reports are read after changes are found and before they are judged, so a use or a
//! write that came before a change is always known.

use std::collections::BTreeSet;
use std::fs;
use std::mem;
use std::path::{Path, PathBuf};

use super::bytecode::StaleBytecode;
use super::client_setup::ClientSetup;
use super::coverage::{Coverage, Freshness};
use super::disk::Disk;
use super::events::{Events, Extent};
use super::inputs::HowUsed;
use super::print::{self, Print};
use super::reason::Context;
use super::roster::{Member, Roster};
use super::spares::Spares;
use super::tree::Probe;
use super::usage::{Sighting, Usage};
use super::watch_event::{ChangedFile, ChildEvent, Unbuilt, WatchEvent, Writer};
use super::why::{self, Why};
use super::worktrees::Worktrees;
use crate::preload::{Cold, Environment, Preload, Report, Version};
use crate::project::{Relocation, Role, Scope};

pub(crate) struct Watcher {
    pub(super) disk: Disk,
    pub(super) roster: Roster,
    spares: Spares,
    bytecode: StaleBytecode,
    pub(super) client_setup: ClientSetup,
    worktrees: Option<Worktrees>,
    /// A worktree may have come or gone.
    needs_new_probes: bool,
    /// The proxy's arguments, until the client's set-up has been read by them.
    own_args: Option<Vec<String>>,
    preload: Option<Preload>,
    /// The script that the last server really ran, where its command does not say.
    loaded_script: Option<PathBuf>,
    pub(super) code_stamp: u64,
    /// The events that are yet to be handed over.
    pub(super) outbox: Vec<WatchEvent>,
    /// Whether a child has moved on, so that what was judged and reported may be out of date.
    needs_review: bool,
    /// Whether `coverage` and `unbuilt`, as last reported, may be out of date.
    pub(super) needs_survey: bool,
    pub(super) coverage: Option<Coverage>,
    pub(super) unbuilt: Option<Unbuilt>,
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
            preload: preload_folder.map(Preload::new),
            worktrees: Worktrees::of(disk.scope()),
            needs_new_probes: false,
            disk,
            roster: Roster::default(),
            spares: Spares::default(),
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
        }
    }

    pub(crate) fn code_stamp(&self) -> u64 {
        self.code_stamp
    }

    /// The freshness barrier: while freshness is exact, every write completed before the call is
    /// in its result.
    pub(crate) fn check(&mut self) -> Vec<WatchEvent> {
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

    /// Waits until there is something to report. Cancel-safe.
    pub(crate) async fn next(&mut self) -> Vec<WatchEvent> {
        loop {
            if self.has_work() {
                tokio::task::yield_now().await;
            } else {
                self.disk.wait().await;
            }
            // This waits until the first child is on its way, since a config can be large.
            if let Some(own_args) = self.own_args.take() {
                self.client_setup = ClientSetup::read(self.disk.scope(), own_args);
                self.follow_what_is_needed(None);
            }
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

    /// Call this just before a server is spawned, and give it the variables that are returned.
    pub(crate) fn spawning(&mut self, generation: u64, with_preload: bool) -> Environment {
        self.prepare_start(generation);
        let prepared = with_preload.then(|| self.prepare_preload(generation));
        let (report, environment) = prepared.flatten().unzip();
        self.begin(generation, report, false);
        environment.unwrap_or_default()
    }

    /// As [`Self::spawning`], for a spare, which counts as a server only from its release.
    pub(crate) fn spawning_spare(&mut self, generation: u64) -> Result<Environment, Cold> {
        if let Some(why) = Spares::obstacle(self.roster.live_server().map(|it| &it.usage)) {
            return Err(why);
        }
        let (report, environment) = self.prepare_preload(generation).ok_or(Cold::NoPreload)?;
        let gate = self
            .preload
            .as_mut()
            .ok_or(Cold::NoPreload)?
            .prepare_spare(&report);
        let gate = gate
            .inspect_err(|error| tracing::warn!("cannot prepare a spare: {error}"))
            .or(Err(Cold::NoSpare))?;
        for (path, probe) in Spares::surroundings(self.disk.scope()) {
            self.disk.follow(&path, probe);
        }
        self.disk.check();
        self.take_in();
        self.spares.add(generation, report, gate);
        Ok(environment)
    }

    /// Lets a spare run the project's code, unless something that it has used has changed.
    pub(crate) fn release(&mut self, generation: u64) -> Result<(), Cold> {
        self.prepare_start(generation);
        let report = self.spares.release(generation)?;
        self.begin(generation, Some(report), false);
        Ok(())
    }

    pub(crate) fn on_child(&mut self, generation: u64, event: ChildEvent) {
        match event {
            ChildEvent::Building => {
                self.prepare_start(generation);
                self.begin(generation, None, true);
            }
            ChildEvent::Built => self.on_built(generation),
            ChildEvent::Answered => self.on_answered(generation),
            ChildEvent::Serving => {
                self.on_answered(generation);
                self.roster.on_serving(generation);
                self.spares.forget(generation);
                self.needs_new_probes |= self.worktrees.as_ref().is_some_and(Worktrees::has_others);
                // The router forgets its notes with the old server, but these still hold.
                for file in Vec::from_iter(self.client_setup.files().cloned()) {
                    self.note_client_setup(&file, false);
                }
                self.needs_survey = true;
            }
            ChildEvent::Failed => {
                self.seal(generation);
                self.roster.on_stopped(generation);
                if let Some(member) = self.roster.members.get_mut(&generation) {
                    member.inputs.has_failed = true;
                    self.roster.failed = Some(generation);
                }
                // The failure may be that of a command whose project only the report shows.
                self.adopt_report(generation);
            }
            ChildEvent::Stopped => {
                self.roster.on_stopped(generation);
                self.spares.forget(generation);
            }
            ChildEvent::Gone => {
                // Its last writes are known to be its own only from its report.
                self.take_in();
                self.roster.on_stopped(generation);
                self.roster
                    .members
                    .entry(generation)
                    .and_modify(|it| it.is_gone = true);
                if self.roster.drop_unneeded() {
                    self.follow_what_is_needed(None);
                }
            }
        }
        self.needs_review = true;
    }

    pub(crate) fn report(&self, generation: u64) -> Option<&Report> {
        self.roster.members.get(&generation)?.usage.report.as_ref()
    }

    /// Whether a file that the server's report does not name is known not to be used.
    pub(crate) fn has_complete_report(&self, generation: u64) -> bool {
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
        self.spares.disown();
        self.follow_what_is_needed(Some(scope));
        (self.needs_review, self.needs_survey) = (true, true);
        let (writer, is_in_use) = (Writer::Other, true);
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

    /// Reads the command again, and takes in every change that the new process is going to see.
    fn prepare_start(&mut self, generation: u64) {
        self.read_command_again();
        self.disk.check();
        self.take_in();
        let mut alive = self.roster.members.iter().filter(|(_, it)| !it.is_gone);
        let oldest = alive.next().map_or(generation, |(oldest, _)| *oldest);
        let prefix = self.disk.scope().start.bytecode_prefix.as_deref();
        self.bytecode.remove(prefix, oldest);
        self.needs_review = true;
    }

    fn prepare_preload(&mut self, generation: u64) -> Option<(Report, Environment)> {
        let runtimes = &self.disk.scope().start.runtimes;
        let preload = self.preload.as_mut().filter(|_| !runtimes.is_empty())?;
        let prepared = preload
            .prepare(generation, runtimes)
            .inspect_err(|error| tracing::warn!("cannot add the preload: {error}"))
            .ok()?;
        // A report that grows then has an event, so `check` need not read it to find out.
        self.disk
            .tree
            .events
            .watch(preload.folder(), Extent::Folder);
        Some(prepared)
    }

    fn begin(&mut self, generation: u64, report: Option<Report>, is_build: bool) {
        let mut member = Member {
            usage: Usage::new(report),
            is_build,
            ..Member::default()
        };
        member.inputs.began = print::file_clock();
        self.roster.begin(generation, member);
    }

    /// Ends the start of a process, and returns whether it was still under way.
    fn seal(&mut self, generation: u64) -> bool {
        let is_open = |it: &Member| it.inputs.sealed.is_none();
        if !self.roster.members.get(&generation).is_some_and(is_open) {
            return false;
        }
        self.take_in();
        let member = self.roster.members.entry(generation);
        member.and_modify(|it| it.inputs.sealed = Some(print::file_clock()));
        true
    }

    fn on_built(&mut self, generation: u64) {
        let is_build = self
            .roster
            .get(self.roster.starting)
            .is_some_and(|it| it.is_build);
        if is_build && self.roster.starting == Some(generation) {
            self.disk.check();
            self.seal(generation);
            let is_seen_whole = self.disk.freshness() == Freshness::Exact;
            self.roster
                .on_built(generation, is_seen_whole, &self.disk.tree.rules);
        }
    }

    fn on_answered(&mut self, generation: u64) {
        if !self.seal(generation) {
            return;
        }
        if let Some(member) = self.roster.members.get_mut(&generation) {
            let script = self.disk.scope().start.source_file();
            let has_loaded_script = script.is_none_or(|it| member.inputs.used.contains_key(it));
            member.usage.on_answered(has_loaded_script);
        }
        self.adopt_report(generation);
        // The reply to a move is made at the swap, before any survey of the new server.
        if self.relocation().is_some() {
            self.set_unbuilt(self.left_behind(self.roster.get(Some(generation))));
        }
    }

    pub(super) fn left_behind(&self, server: Option<&Member>) -> Option<Unbuilt> {
        let source = self.worktrees.as_ref()?.left_behind(&server?.inputs)?;
        Some(Unbuilt::FromCheckout {
            source: source.display().to_string(),
        })
    }

    pub(super) fn set_unbuilt(&mut self, unbuilt: Option<Unbuilt>) {
        if self.unbuilt != unbuilt {
            self.unbuilt.clone_from(&unbuilt);
            self.outbox.push(WatchEvent::Unbuilt(unbuilt));
        }
    }

    /// Takes the project, the entry and any build output from what the process has really loaded.
    fn adopt_report(&mut self, generation: u64) {
        let scope = self.disk.scope();
        let Some(member) = self.roster.members.get(&generation) else {
            return;
        };
        let entry = scope.entry_among(&member.usage.scripts);
        let entry = entry.filter(|it| Some(*it) != scope.start.script.as_ref());
        // A start that failed early has shown little, so it only adds to what is known.
        let is_telling = !member.inputs.has_failed || self.loaded_script.is_none();
        if is_telling && entry != self.loaded_script.as_ref() {
            self.loaded_script = entry.cloned();
            self.read_command_again();
        }
    }

    fn read_command_again(&mut self) {
        if let Some(scope) = self.disk.scope().read_again(self.loaded_script.as_deref()) {
            self.follow_what_is_needed(Some(scope));
            self.needs_survey = true;
        }
    }

    fn follow_what_is_needed(&mut self, new_scope: Option<Scope>) {
        let scope = new_scope.as_ref().unwrap_or(self.disk.scope());
        let for_spares = if self.spares.any_waits() {
            Spares::surroundings(scope)
        } else {
            Vec::new()
        };
        let serving = self.roster.get(self.roster.serving).map(|it| &it.inputs);
        let worktrees = self.worktrees.as_mut();
        let for_worktrees = worktrees
            .map(|it| it.probes(&self.disk.tree, serving))
            .unwrap_or_default();
        let used = self.roster.members.values().flat_map(|it| &it.inputs.used);
        let wanted = (used.map(|(path, used)| (path, used.probe())))
            .chain(
                for_spares
                    .iter()
                    .chain(&for_worktrees)
                    .map(|(path, probe)| (path, *probe)),
            )
            .chain(self.client_setup.files().map(|path| (path, Probe::Itself)))
            .map(|(path, probe)| (path.as_path(), probe));
        match new_scope {
            Some(scope) => self.disk.set_scope(scope, wanted),
            None => self.disk.follow_only(wanted),
        }
    }

    /// Judges what has been found, and puts the outcome in the outbox.
    pub(super) fn update(&mut self, has_news: bool) {
        if !(mem::take(&mut self.needs_review) || has_news || !self.disk.tree.changes.is_empty()) {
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
        let judgement = self.roster.judge(&self.disk.tree.rules);
        self.announce(judgement);
        let report_of = |generation| self.roster.members.get(&generation)?.usage.report.as_ref();
        let warmup_of = |generation| report_of(generation).map(Report::warmup);
        self.outbox.extend(self.spares.events(warmup_of));
        // Where the command names no code, the first report may yet show some.
        let is_starting = self.roster.context(&self.disk.tree.rules).is_starting;
        if self.disk.is_scanned() && (self.disk.scope().has_local_code() || !is_starting) {
            self.survey();
        }
    }

    /// Reads the reports, and gives each process the changes and its own uses.
    fn take_in(&mut self) {
        let mut sightings: Vec<(u64, Sighting)> = Vec::new();
        // Following a path can find a change, whose write may have a record by now.
        loop {
            let known = sightings.len();
            for (&generation, member) in
                self.roster.members.iter_mut().filter(|(_, it)| !it.is_gone)
            {
                let (written, rules) = (&mut self.roster.written, &self.disk.tree.rules);
                let read = member
                    .usage
                    .read(generation, &mut member.inputs, written, rules);
                sightings.extend(read.into_iter().map(|it| (generation, it)));
            }
            let found = self.disk.tree.changes.len();
            for (_, sighting) in &sightings[known..] {
                self.disk.follow(&sighting.path, sighting.probe);
            }
            if sightings.len() > known {
                self.disk.catch_up();
            }
            if self.disk.tree.changes.len() == found {
                break;
            }
        }
        let newest = self.roster.members.keys().last().copied().unwrap_or(0);
        let mut just_saved = BTreeSet::new();
        for change in self.disk.take_changes() {
            let rules = &self.disk.tree.rules;
            self.spares.on_change(&change, rules);
            if let Some(worktrees) = &mut self.worktrees {
                self.needs_new_probes |= worktrees.is_in_register(&change.path);
                self.outbox.extend(
                    worktrees
                        .edited_tree(&change.path)
                        .map(WatchEvent::EditedIn),
                );
            }
            self.bytecode.note_change(&change.path, newest);
            let is_foreign = self.roster.on_change(&change, rules);
            if self.client_setup.on_change(&change.path) {
                self.note_client_setup(&change.path, true);
            }
            if is_foreign && change.before.is_some_and(|it| !it.matches(change.after)) {
                just_saved.insert(change.path);
            }
            self.needs_survey |= !matches!(change.role, Some(Role::Data | Role::Other));
        }
        for (generation, sighting) in sightings {
            self.on_sighting(generation, &sighting, &just_saved);
            self.needs_survey = true;
        }
    }

    /// For the files in `just_saved`, timestamps are too coarse to tell whether the use came first.
    fn on_sighting(
        &mut self,
        generation: u64,
        sighting: &Sighting,
        just_saved: &BTreeSet<PathBuf>,
    ) {
        let (Some(version), Some(member)) =
            (sighting.version, self.roster.members.get_mut(&generation))
        else {
            return;
        };
        let (path, tree) = (sighting.path.as_path(), &self.disk.tree);
        let found = fs::metadata(path).ok();
        let written = &self.roster.written;
        let is_own = written
            .get(path)
            .is_some_and(|it| it.covers(found.as_ref().map(print::changed)));
        let is_same = found.as_ref().and_then(Version::of) == version && !just_saved.contains(path);
        let now = tree
            .entries
            .get(path)
            .map_or(Print::Missing, |it| it.snapshot.print());
        let cx = Context {
            rules: &tree.rules,
            written,
            is_starting: false,
        };
        let is_current =
            is_same || (is_own && member.inputs.used.get(path) != Some(&HowUsed::Module));
        member
            .inputs
            .on_use(path, now, tree.role(path), is_current, &cx);
    }
}
