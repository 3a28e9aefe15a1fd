//! What the watcher does at each step in the life of a build, a server or a spare.

use super::Watcher;
use crate::preload::{Cold, Environment, Report};
use crate::watch::coverage::Freshness;
use crate::watch::events::Extent;
use crate::watch::input::HowUsed;
use crate::watch::print;
use crate::watch::roster::Member;
use crate::watch::spares::SpareFiles;
use crate::watch::usage::Usage;
use crate::watch::watch_event::{ChildEvent, Generation};
use crate::watch::worktrees::Worktrees;

impl Watcher {
    /// Call this just before a server is spawned, and give it the variables that are returned.
    pub(crate) fn spawning(&mut self, generation: Generation, with_preload: bool) -> Environment {
        self.prepare_start(generation);
        let prepared = with_preload.then(|| self.prepare_preload(generation));
        let (report, environment) = prepared.flatten().unzip();
        self.begin(generation, report, false);
        environment.unwrap_or_default()
    }

    /// As [`Self::spawning`], for a spare, which counts as a server only from its release.
    pub(crate) fn spawning_spare(&mut self, generation: Generation) -> Result<Environment, Cold> {
        let serving = self.roster.live_server().map(|it| &it.usage);
        if let Some(why) = SpareFiles::obstacle(serving) {
            return Err(why);
        }
        let bytes = serving
            .and_then(|it| it.report.as_ref())
            .map_or(0, Report::resident_bytes);
        let (report, environment) = self.prepare_preload(generation).ok_or(Cold::NoPreload)?;
        let gate = self
            .preload
            .as_mut()
            .ok_or(Cold::NoPreload)?
            .prepare_spare(&report, bytes);
        let gate = gate
            .inspect_err(|error| tracing::warn!("cannot prepare a spare: {error}"))
            .or(Err(Cold::NoSpare))?;
        for (path, probe) in SpareFiles::surroundings(self.disk.scope()) {
            self.disk.follow(&path, probe);
        }
        self.disk.check();
        self.take_in();
        self.spares.add(generation, report, gate);
        Ok(environment)
    }

    /// Lets a spare run the project's code, unless something that it has used has changed.
    pub(crate) fn release(&mut self, generation: Generation) -> Result<(), Cold> {
        self.prepare_start(generation);
        let report = self.spares.release(generation)?;
        self.begin(generation, Some(report), false);
        Ok(())
    }

    pub(crate) fn on_child(&mut self, generation: Generation, event: ChildEvent) {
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
                // The router forgets its notes with the old server, but some may still hold.
                self.unreloaded.clear();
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

    /// Reads the command again, and takes in every change that the new process is going to see.
    fn prepare_start(&mut self, generation: Generation) {
        self.read_command_again();
        self.disk.check();
        self.take_in();
        let mut alive = self.roster.members.iter().filter(|(_, it)| !it.is_gone);
        let oldest = alive.next().map_or(generation, |(oldest, _)| *oldest);
        let prefix = self.disk.scope().start.bytecode_prefix.as_deref();
        self.bytecode.remove(prefix, oldest);
    }

    fn prepare_preload(&mut self, generation: Generation) -> Option<(Report, Environment)> {
        let runtimes = &self.disk.scope().start.runtimes;
        let preload = self.preload.as_mut().filter(|_| !runtimes.is_empty())?;
        let prepared = preload
            .prepare(generation.0, runtimes)
            .inspect_err(|error| tracing::warn!("cannot add the preload: {error}"))
            .ok()?;
        // A report that grows then has an event, so `check` need not read it to find out.
        self.disk.tree.events.watch(&preload.folder, Extent::Folder);
        Some(prepared)
    }

    fn begin(&mut self, generation: Generation, report: Option<Report>, is_build: bool) {
        let mut member = Member {
            usage: Usage::new(report),
            is_build,
            ..Member::default()
        };
        member.inputs.began = print::file_clock();
        self.roster.begin(generation, member);
    }

    /// Ends the start of a process, and returns whether it was still under way.
    fn seal(&mut self, generation: Generation) -> bool {
        let is_open = |it: &Member| it.inputs.sealed.is_none();
        if !self.roster.members.get(&generation).is_some_and(is_open) {
            return false;
        }
        self.take_in();
        let member = self.roster.members.entry(generation);
        member.and_modify(|it| it.inputs.sealed = Some(print::file_clock()));
        true
    }

    fn on_built(&mut self, generation: Generation) {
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

    fn on_answered(&mut self, generation: Generation) {
        if !self.seal(generation) {
            return;
        }
        if let Some(member) = self.roster.members.get_mut(&generation) {
            let script = self.disk.scope().start.source_file();
            let is_loaded = |it| member.inputs.used.get(it) > Some(&HowUsed::Found);
            let has_loaded_script = script.is_none_or(is_loaded);
            member.usage.on_answered(has_loaded_script);
        }
        self.adopt_report(generation);
        // The reply to a move is made at the swap, before any survey of the new server.
        if self.relocation().is_some() {
            self.set_unbuilt(self.left_behind(self.roster.get(Some(generation))));
        }
    }

    /// Takes the project, the entry and any build output from what the process has really loaded.
    fn adopt_report(&mut self, generation: Generation) {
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
}
