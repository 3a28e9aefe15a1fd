//! The watcher as the main loop sees it: it is told of the children, and reports [`WatchEvent`]s.
//!
//! It runs on the main loop and has no thread: every walk is cut into short slices.

use std::mem;
use std::path::{Path, PathBuf};

use super::children::{Children, Usage, Verdict};
use super::coverage::Coverage;
use super::events::Events;
use super::index::walk::Pass;
use super::index::{Subject, survey};
use super::python::StaleBytecode;
use super::scanner::Scanner;
use super::scope::Scope;
use super::spares::Spares;
use super::watch_event::{ChangedFile, ChildEvent, Unbuilt, WatchEvent};
use super::why::{self, Why};
use super::{project, python, snapshot};
use crate::preload::{Cold, Environment, Preload, Report};

const MAX_FILES_NAMED: usize = 20;

pub(crate) struct Watcher {
    scanner: Scanner,
    children: Children,
    preload: Option<Preload>,
    spares: Spares,
    bytecode: StaleBytecode,
    code_stamp: u64,
    newest_generation: u64,
    /// The generation of the latest `--build`.
    build: Option<u64>,
    /// The events that are yet to be handed over.
    outbox: Vec<WatchEvent>,
    /// Whether a child has moved on, so that what was judged and reported may be out of date.
    needs_review: bool,
    /// Whether `coverage` and `unbuilt`, as last reported, may be out of date.
    needs_survey: bool,
    coverage: Option<Coverage>,
    unbuilt: Option<Option<Unbuilt>>,
}

impl Watcher {
    /// Call this on the runtime, just before the first child is spawned. It returns at once, and
    /// any edit made afterwards is reported. `preload_folder` is made when it is first needed.
    pub(crate) fn start(scope: Scope, preload_folder: Option<PathBuf>) -> Self {
        let events = if scope.is_empty() {
            Events::none()
        } else {
            Events::of_this_system()
        };
        Self::with_events(scope, preload_folder, events)
    }

    fn with_events(scope: Scope, preload_folder: Option<PathBuf>, events: Events) -> Self {
        let preload = match preload_folder {
            Some(folder) if !scope.runtimes.is_empty() => {
                Some(Preload::new(folder, scope.runtimes.clone(), scope.warm))
            }
            _ => None,
        };
        Self {
            scanner: Scanner::start(scope, events),
            children: Children::default(),
            preload,
            spares: Spares::default(),
            bytecode: StaleBytecode::default(),
            code_stamp: now_in_ms(),
            newest_generation: 0,
            build: None,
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
    /// in its result. On Linux with nothing changed, that costs one non-blocking read.
    pub(crate) fn check(&mut self) -> Vec<WatchEvent> {
        self.scanner.check();
        // A check straight after a swap is for the handshake's answer, which must not wait.
        let serving = self.children.serving();
        if !self.needs_review && serving.is_some_and(|it| !it.is_complete()) {
            self.scanner.hurry_first_walk();
        }
        self.update();
        mem::take(&mut self.outbox)
    }

    /// Waits until there is something to report. Cancel-safe.
    pub(crate) async fn next(&mut self) -> Vec<WatchEvent> {
        loop {
            if self.has_work() {
                tokio::task::yield_now().await;
            } else {
                self.scanner.wait().await;
            }
            self.scanner.work();
            self.update();
            if !self.outbox.is_empty() {
                return mem::take(&mut self.outbox);
            }
        }
    }

    /// Whether [`Self::next`] has something to get on with, for which nothing will wake it.
    pub(crate) fn has_work(&self) -> bool {
        self.scanner.is_walking() || self.needs_review || !self.outbox.is_empty()
    }

    /// Call this just before a server is spawned, and give it the variables that are returned.
    pub(crate) fn spawning(&mut self, generation: u64, with_preload: bool) -> Environment {
        self.remove_stale_bytecode(generation);
        let prepared = with_preload.then(|| self.prepare_preload(generation));
        let (report, environment) = prepared.flatten().unzip();
        if let Some(report) = &report
            && self.scanner.index().scope().warm
        {
            self.spares.add_cold(generation, report);
        }
        self.children.add_server(generation, report);
        self.on_step(generation);
        environment.unwrap_or_default()
    }

    /// The same for a spare, which counts as a server only from its release.
    pub(crate) fn spawning_spare(&mut self, generation: u64) -> Result<Environment, Cold> {
        let (report, environment) = self.prepare_preload(generation).ok_or(Cold::NoPreload)?;
        let (serving, scope) = (self.children.serving(), self.scanner.index().scope());
        self.spares.add(generation, report, serving, scope)?;
        Ok(environment)
    }

    /// Lets a spare run the project's code, unless something that it has used has changed.
    pub(crate) fn release(&mut self, generation: u64) -> Result<(), Cold> {
        self.remove_stale_bytecode(generation);
        let report = self
            .spares
            .release(generation, self.scanner.index().scope())?;
        self.children.add_server(generation, Some(report));
        self.on_step(generation);
        Ok(())
    }

    pub(crate) fn on_child(&mut self, generation: u64, event: ChildEvent) {
        match event {
            ChildEvent::Building => {
                self.build = Some(generation);
                self.children.add_build(generation);
            }
            ChildEvent::Built => {
                self.review();
                self.children.on_built(generation);
            }
            ChildEvent::Answered => self.on_answered(generation),
            ChildEvent::Serving => {
                self.on_answered(generation);
                self.children.on_serving(generation);
                self.needs_survey = true;
            }
            ChildEvent::Failed => self.on_failed(generation),
            ChildEvent::Stopped => {
                self.children.on_stopped(generation);
                self.spares.on_stopped(generation);
            }
            ChildEvent::Gone => {
                self.find_last_writes(generation);
                self.children.on_gone(generation);
                let index = self.scanner.index_mut();
                index.unfollow_unused(|path| self.children.is_used(path));
            }
        }
        self.on_step(generation);
    }

    pub(crate) fn report(&self, generation: u64) -> Option<&Report> {
        self.children.usage(generation)?.report()
    }

    /// Whether a file that the server's report does not name is known not to be used.
    pub(crate) fn has_complete_report(&self, generation: u64) -> bool {
        self.children
            .usage(generation)
            .is_some_and(Usage::is_complete)
    }

    /// Says whether a change to `path` reloads the server, or with no path, which changes do.
    pub(crate) fn why(&mut self, path: Option<&Path>) -> Why {
        self.review();
        why::answer(path, &self.children, self.scanner.index())
    }

    /// A child's last writes have to be seen while they are still known to be its own. This comes just
    /// after an answer, when the next save may be under way, so other files are left alone.
    fn find_last_writes(&mut self, generation: u64) {
        if self.children.awaits_fix() {
            // Any file could be taken for the fix.
            self.scanner.check();
        } else {
            self.review();
            let usage = self.children.usage(generation).into_iter();
            self.scanner
                .check_only(usage.flat_map(Usage::written_paths));
        }
        self.review();
    }

    fn remove_stale_bytecode(&mut self, generation: u64) {
        let oldest = self.children.oldest_generation().unwrap_or(generation);
        let prefix = self.scanner.index().scope().bytecode_prefix.as_deref();
        self.bytecode.remove(prefix, oldest);
    }

    fn prepare_preload(&mut self, generation: u64) -> Option<(Report, Environment)> {
        let preload = self.preload.as_mut()?;
        let prepared = preload
            .prepare(generation)
            .inspect_err(|error| tracing::warn!("cannot add the preload: {error}"))
            .ok()?;
        // A report that grows then has an event, so `check` need not read it to find out.
        let events = self.scanner.index_mut().events_mut();
        events.pin_folder(preload.folder());
        Some(prepared)
    }

    fn on_step(&mut self, generation: u64) {
        self.newest_generation = self.newest_generation.max(generation);
        self.needs_review = true;
        self.scanner
            .index_mut()
            .changes_mut()
            .want_every_file(self.children.awaits_fix());
    }

    fn on_answered(&mut self, generation: u64) {
        self.review();
        self.children
            .on_answered(generation, self.scanner.index().scope());
        let usage = self.children.usage(generation);
        self.outbox
            .extend(self.spares.on_answered(generation, usage));
    }

    fn on_failed(&mut self, generation: u64) {
        self.review();
        let is_outdated = self
            .children
            .on_failed(generation, self.build == Some(generation));
        if is_outdated {
            self.raise_stamp(Vec::new());
        }
    }

    fn review(&mut self) {
        self.needs_review = true;
        self.update();
    }

    /// Judges what has been found, and puts the outcome in the outbox.
    fn update(&mut self) {
        let changes = self.scanner.take_changes();
        self.needs_survey |= self.scanner.take_has_walked();
        if mem::take(&mut self.needs_review) || changes.is_some() {
            let mut changes = changes.unwrap_or_default();
            let gap = self.children.current().and_then(Usage::gap);
            let verdict = self.children.judge(&mut changes, self.scanner.index_mut());
            for change in changes.iter().filter(|it| it.before != it.after) {
                self.bytecode
                    .note_change(&change.path, self.newest_generation);
            }
            self.announce(verdict);
            let imports_of = |generation| self.children.usage(generation)?.imports();
            self.outbox.extend(self.spares.events(imports_of));
            let has_new_gap = self.children.current().and_then(Usage::gap) != gap;
            self.needs_survey |= has_new_gap || !changes.is_empty();
        }
        if self.needs_survey && self.scanner.index().is_done(Pass::First) {
            self.needs_survey = false;
            self.survey();
        }
    }

    fn announce(&mut self, mut verdict: Verdict) {
        if !verdict.withdrawn.is_empty() {
            let files = verdict.withdrawn.iter().map(|it| self.name(it)).collect();
            self.outbox.push(WatchEvent::NoteWithdrawn { files });
        }
        if verdict.is_reverted {
            self.scanner
                .index_mut()
                .changes_mut()
                .want_every_file(false);
            self.outbox.push(WatchEvent::Reverted);
        }
        // The next server starts from all of the files, so none of them needs a note.
        if !verdict.is_reload {
            for (reason, paths) in mem::take(&mut verdict.notes) {
                let named = paths.iter().take(MAX_FILES_NAMED);
                let mut files: Vec<_> = named.map(|it| self.name(it)).collect();
                files.sort();
                files.dedup();
                self.outbox.push(WatchEvent::NotReloaded { files, reason });
            }
            return;
        }
        let scope = self.scanner.index().scope();
        let mut files: Vec<ChangedFile> = Vec::new();
        for (path, subject) in verdict.causes.iter().take(MAX_FILES_NAMED) {
            let name = match subject {
                Subject::Packages => "the installed packages".to_owned(),
                _ => self.name(path),
            };
            if files.iter().all(|file| file.name != name) {
                let writer = self.children.writer(path, self.scanner.index());
                files.push(ChangedFile { name, writer });
            }
        }
        let causes = verdict.causes.iter().map(|(path, _)| path.as_path());
        self.outbox.extend(python::left_out_of_copy(scope, causes));
        self.raise_stamp(files);
    }

    fn raise_stamp(&mut self, files: Vec<ChangedFile>) {
        self.code_stamp = now_in_ms().max(self.code_stamp + 1);
        let code_stamp = self.code_stamp;
        self.outbox.push(WatchEvent::Changed { code_stamp, files });
    }

    fn name(&self, path: &Path) -> String {
        let scope = self.scanner.index().scope();
        if path.starts_with(scope.project_root()) {
            scope.display(path)
        } else {
            scope.display(&project::in_real_folder(path))
        }
    }

    fn survey(&mut self) {
        let index = self.scanner.index();
        let usage = self.children.current();
        if index.scope().outputs().next().is_some() {
            let is_used = |path: &Path| usage.is_some_and(|it| it.of(path).is_some());
            let source = survey::unbuilt_source(index, is_used);
            let unbuilt = source.map(|path| Unbuilt::NewerThanOutput {
                source: self.name(&path),
            });
            if self.unbuilt.as_ref() != Some(&unbuilt) {
                self.unbuilt = Some(unbuilt.clone());
                self.outbox.push(WatchEvent::Unbuilt(unbuilt));
            }
        }
        let coverage = Coverage::of(index, self.scanner.freshness(), usage);
        if self.coverage.as_ref() != Some(&coverage) {
            self.coverage = Some(coverage.clone());
            self.outbox.push(WatchEvent::Coverage(coverage));
        }
    }
}

fn now_in_ms() -> u64 {
    (snapshot::now() / 1_000_000).unsigned_abs()
}

#[cfg(test)]
mod tests;
