//! Reads the reports, has the disk follow what they name, and gives each process its changes.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::{fs, mem};

use super::Watcher;
use crate::files::paths;
use crate::preload::Version;
use crate::process;
use crate::project::{Role, Scope};
use crate::watch::input::{Circumstances, HowUsed, WRITE_TIME};
use crate::watch::print::{self, Print};
use crate::watch::spares::SpareFiles;
use crate::watch::tree::Probe;
use crate::watch::usage::Sighting;
use crate::watch::watch_event::{Generation, WatchEvent};

impl Watcher {
    pub(super) fn follow_what_is_needed(&mut self, new_scope: Option<Scope>) {
        let scope = new_scope.as_ref().unwrap_or(self.disk.scope());
        let used = self.roster.members.values().flat_map(|it| &it.inputs.used);
        let mut wanted = Vec::from_iter(used.map(|(path, used)| (path.clone(), used.probe())));
        let set_up = self.client_setup.parts.keys();
        wanted.extend(set_up.map(|path| (path.clone(), Probe::Itself)));
        if !self.spares.waiting.is_empty() {
            wanted.extend(SpareFiles::surroundings(scope));
        }
        if let Some(worktrees) = &mut self.worktrees {
            let serving = self.roster.get(self.roster.serving).map(|it| &it.inputs);
            wanted.extend(worktrees.probes(&self.disk.tree, serving));
        }
        match new_scope {
            Some(scope) => self.disk.set_scope(scope, wanted),
            None => self.disk.follow_only(wanted),
        }
    }

    /// Reads the reports, and gives each process the changes and its own uses.
    pub(super) fn take_in(&mut self) {
        // The disk hands each change over only once, so nothing else would call for a judgement.
        self.needs_review = true;
        let mut sightings: Vec<(Generation, Sighting)> = Vec::new();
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
        let newest = self
            .roster
            .members
            .keys()
            .last()
            .copied()
            .unwrap_or_default();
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
            self.client_setup.on_change(&change.path);
            if is_foreign && change.before.is_some_and(|it| !it.matches(change.after)) {
                just_saved.insert(change.path);
            }
            self.needs_survey |= !matches!(change.role, Some(Role::Data | Role::Other));
        }
        for (generation, sighting) in sightings {
            self.on_sighting(generation, &sighting, &just_saved);
            self.needs_survey = true;
        }
        self.end_finished_writes();
    }

    /// The proxy is about to mend a server's write to `path`, which is no more a change than that was.
    pub(crate) fn expect_write(&mut self, path: &Path) {
        if let Some(write) = self.roster.written.get_mut(&paths::real(path)) {
            write.until = write.until.max(print::now() + WRITE_TIME);
        }
    }

    pub(crate) fn set_call_running(&mut self, is_running: bool) {
        if mem::replace(&mut self.roster.is_call_running, is_running) && !is_running {
            self.end_finished_writes();
        }
    }

    /// Once a server has changed a file, closed it and answered, the next change is someone else's.
    fn end_finished_writes(&mut self) {
        let (now, is_idle) = (print::now(), !self.roster.is_call_running);
        let writes = self.roster.written.iter_mut();
        for (path, write) in writes.filter(|(_, it)| it.is_under_way(now)) {
            // An empty file may be one that `open` has yet to return.
            let has_begun = || {
                fs::metadata(path).is_ok_and(|it| it.len() > 0 && Version::of(&it) != write.before)
            };
            let writer = self.roster.members.get(&write.generation);
            if is_idle
                && has_begun()
                && !writer.is_some_and(|it| process::may_have_open(it.usage.servers(), path))
                && let Ok(closed) = fs::metadata(path)
            {
                write.until = print::changed(&closed);
            } else if writer.is_none_or(|it| it.inputs.sealed.is_some() || it.is_stopped) {
                write.until = write.until.min(now + WRITE_TIME);
            }
        }
    }

    /// For the files in `just_saved`, timestamps are too coarse to tell whether the use came first.
    fn on_sighting(
        &mut self,
        generation: Generation,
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
        let cx = Circumstances {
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
