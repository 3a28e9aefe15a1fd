//! Judges each change against the builds and servers that are alive.
//!
//! Invariant: reports are read after the changes are found and before they are judged, so a use or a
//! write that came before a change is always known.

mod baseline;
mod child;
mod usage;

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use super::index::{Change, FileIndex, Subject};
use super::kinds::{self, LOCK_FILES};
use super::reason::Reason;
use super::rules::FileRole;
use super::scope::{Build, Scope};
use super::watch_event::{NotReloaded, Writer};
use crate::preload::Report;
use baseline::{Baseline, Key};
use child::{Child, Phase};
pub(super) use usage::{Usage, Used, Written};

/// A server that keeps writing new data files stops getting notes for them after this many.
const MAX_DATA_NOTES: usize = 100;

#[derive(Default)]
pub(super) struct Children {
    alive: BTreeMap<u64, Child>,
    /// That of the last good `--build`, whose output every server runs.
    built: Option<Baseline>,
    failure: Option<Failure>,
    /// Whether the last server to answer had a complete report, as the next is then likely to.
    expects_report: bool,
    /// The last retry was for a file that the failed child may itself have written.
    was_retry_doubtful: bool,
    /// The changes being judged came while a launcher was at work, whose writes are not reported.
    was_launching: bool,
}

struct Failure {
    generation: u64,
    is_of_build: bool,
    /// What it had used, once it is gone.
    usage: Option<Usage>,
}

/// What some changes come to.
#[derive(Default)]
pub(super) struct Verdict {
    pub(super) is_reload: bool,
    /// The causes of the reload that are, or may be, part of the running code.
    pub(super) causes: BTreeSet<Key>,
    pub(super) is_reverted: bool,
    pub(super) notes: BTreeMap<NotReloaded, Vec<PathBuf>>,
    pub(super) withdrawn: Vec<PathBuf>,
}

impl Children {
    pub(super) fn add_build(&mut self, generation: u64) {
        self.failure = None;
        let child = Child::new(Phase::Building, Usage::new(None), Baseline::default());
        self.alive.insert(generation, child);
    }

    pub(super) fn add_server(&mut self, generation: u64, report: Option<Report>) {
        // After a crash the last good build runs again, and the failed one still awaits its fix.
        self.failure.take_if(|failure| !failure.is_of_build);
        let baseline = self.built.clone().unwrap_or_default();
        let child = Child::new(Phase::Starting, Usage::new(report), baseline);
        self.alive.insert(generation, child);
    }

    pub(super) fn on_built(&mut self, generation: u64) {
        if let Some(build) = self.alive.get_mut(&generation) {
            build.phase = Phase::Stopped;
            self.built = Some(std::mem::take(&mut build.baseline));
        }
    }

    pub(super) fn on_answered(&mut self, generation: u64, scope: &Scope) {
        if let Some(child) = self.alive.get_mut(&generation)
            && child.phase == Phase::Starting
        {
            child.phase = Phase::Answered;
            child.usage.on_answered(scope.script.as_deref());
            self.expects_report = child.usage.is_complete();
        }
    }

    pub(super) fn on_serving(&mut self, generation: u64) {
        for (id, child) in &mut self.alive {
            if *id == generation {
                child.phase = Phase::Serving;
            } else if child.phase == Phase::Serving {
                child.phase = Phase::Stopped;
            }
        }
        self.was_retry_doubtful = false;
    }

    /// Returns whether the code changed while the child started, so that it is worth another try.
    pub(super) fn on_failed(&mut self, generation: u64, is_of_build: bool) -> bool {
        self.on_stopped(generation);
        self.failure = Some(Failure {
            generation,
            is_of_build,
            usage: None,
        });
        let child = self.alive.get_mut(&generation);
        let postponed = child.map(|child| child.baseline.take_undecided());
        let mut postponed = postponed.into_iter().flatten();
        let is_outdated =
            postponed.any(|((path, _), role)| role.is_some() && self.written(&path).is_none());
        // A launcher may write such a file at every start, so this is not done twice in a row.
        is_outdated && !std::mem::replace(&mut self.was_retry_doubtful, true)
    }

    pub(super) fn on_stopped(&mut self, generation: u64) {
        if let Some(child) = self.alive.get_mut(&generation) {
            child.phase = Phase::Stopped;
        }
    }

    pub(super) fn on_gone(&mut self, generation: u64) {
        let child = self.alive.remove(&generation);
        if let Some(failure) = &mut self.failure
            && failure.generation == generation
            && let Some(child) = child
        {
            failure.usage = Some(child.usage);
        }
    }

    pub(super) fn oldest_generation(&self) -> Option<u64> {
        self.alive.keys().next().copied()
    }

    /// Whether any change is a reason to try again.
    pub(super) fn awaits_fix(&self) -> bool {
        self.failure.is_some() && !self.alive.values().any(Child::is_attempt)
    }

    pub(super) fn usage(&self, generation: u64) -> Option<&Usage> {
        self.alive.get(&generation).map(|child| &child.usage)
    }

    pub(super) fn serving(&self) -> Option<&Usage> {
        let child = self.alive.values().find(|it| it.phase == Phase::Serving)?;
        Some(&child.usage)
    }

    /// The serving child's usage, or else that of the latest attempt.
    pub(super) fn current(&self) -> Option<&Usage> {
        self.serving().or_else(|| self.usages().last())
    }

    pub(super) fn is_used(&self, path: &Path) -> bool {
        self.usages().any(|usage| usage.of(path).is_some())
    }

    pub(super) fn written(&self, path: &Path) -> Option<Written> {
        let writes = self.usages().filter_map(|usage| usage.written(path));
        writes.min_by_key(|when| *when != Written::AtStart)
    }

    pub(super) fn writer(&self, path: &Path, index: &FileIndex) -> Writer {
        if self.written(path).is_some() {
            return Writer::Server;
        }
        // Native code writes data files unseen, but hardly ever source files.
        let is_module = self.usages().any(|it| it.of(path) == Some(Used::Module));
        let is_code = is_module || index.role(path).is_some();
        let is_reported = self.alive.values().all(|it| it.usage.reports_every_write());
        if is_code && is_reported && !self.was_launching {
            Writer::Other
        } else {
            Writer::Unknown
        }
    }

    /// Reads the reports, and judges `changes` along with any that reading them brings to light.
    pub(super) fn judge(&mut self, changes: &mut Vec<Change>, index: &mut FileIndex) -> Verdict {
        let was_stale = self.is_serving_child_stale();
        let is_launching = |child: &Child| child.is_attempt() && !child.usage.has_report();
        self.was_launching = self.alive.values().any(is_launching);
        let mut findings = Vec::new();
        loop {
            for (generation, child) in &mut self.alive {
                findings.push((*generation, child.usage.read(index)));
            }
            if index.changes().count() == 0 {
                break;
            }
            changes.extend(index.changes_mut().take());
        }
        let mut verdict = Verdict::default();
        let is_changed = |change: &&Change| !change.before.matches(change.after, &change.path);
        let saves: Vec<_> = changes.iter().filter(is_changed).collect();
        for change in &saves {
            self.apply(change, index);
        }
        let just_saved: HashSet<_> = saves.iter().map(|it| it.path.as_path()).collect();
        for (generation, findings) in findings {
            if let Some(child) = self.alive.get_mut(&generation) {
                child.take_findings(findings, &just_saved, index);
            }
        }
        for change in changes.iter().filter(|change| change.is_touch) {
            self.touch(change, index, &mut verdict);
        }
        let generations = |is_wanted: fn(&Child) -> bool| {
            let wanted = self.alive.iter().filter(|(_, child)| is_wanted(child));
            Vec::from_iter(wanted.map(|(generation, _)| *generation))
        };
        let serving = generations(|child| child.phase == Phase::Serving);
        let attempts = generations(Child::is_attempt);
        for generation in &serving {
            self.decide(*generation, index, &mut verdict);
        }
        if was_stale && !self.is_serving_child_stale() {
            self.failure = None;
            verdict.is_reverted = true;
            return verdict;
        }
        for generation in &attempts {
            self.decide(*generation, index, &mut verdict);
        }
        if self.awaits_fix() || (serving.is_empty() && attempts.is_empty()) {
            for change in changes.iter() {
                self.retry(change, index, &mut verdict);
            }
        }
        verdict
    }

    fn usages(&self) -> impl Iterator<Item = &Usage> {
        let failed = self.failure.iter().filter_map(|it| it.usage.as_ref());
        failed.chain(self.alive.values().map(|child| &child.usage))
    }

    fn is_serving_child_stale(&self) -> bool {
        let mut children = self.alive.values();
        children.any(|child| child.phase == Phase::Serving && child.is_stale())
    }

    fn reason(
        &self,
        (path, subject): &Key,
        role: Option<FileRole>,
        usage: Option<&Usage>,
        index: &FileIndex,
    ) -> Reason {
        Reason::of((path, *subject), role, usage, self.written(path), index)
    }

    /// Whether a build or a launcher is at work, which installs packages and updates the lock file.
    fn is_installers_own(&self, (path, subject): &Key, scope: &Scope) -> bool {
        let is_install = *subject == Subject::Packages || LOCK_FILES.has(kinds::name(path));
        is_install && scope.writes_lock_file && self.is_starting()
    }

    fn is_starting(&self) -> bool {
        let mut children = self.alive.values();
        children.any(|child| matches!(child.phase, Phase::Building | Phase::Starting))
    }

    fn apply(&mut self, change: &Change, index: &FileIndex) {
        // A start may well write data files, and will read them as they are.
        if change.subject == Subject::OtherFile && self.is_starting() {
            return;
        }
        let key = (change.path.clone(), change.subject);
        let is_installers_own = self.is_installers_own(&key, index.scope());
        // Each server reads for itself what is not a source.
        let is_source = change.role.is_some() && !is_installers_own;
        if is_source && let Some(built) = &mut self.built {
            built.apply(change);
            // The serving child or the attempt that follows this build decides it now.
            for (key, _) in built.take_undecided() {
                built.mark_stale(key);
            }
        }
        for child in self.alive.values_mut() {
            match child.phase {
                Phase::Building if is_source => {
                    child.baseline.apply_in_doubt(key.clone(), change.role)
                }
                Phase::Starting if !is_installers_own => {
                    child.baseline.apply_in_doubt(key.clone(), change.role)
                }
                Phase::Answered | Phase::Serving => child.baseline.apply(change),
                Phase::Building | Phase::Starting | Phase::Stopped => {}
            }
        }
    }

    fn touch(&mut self, change: &Change, index: &FileIndex, verdict: &mut Verdict) {
        let key = (change.path.clone(), change.subject);
        let reason = self.reason(&key, change.role, self.current(), index);
        // The loop guard cannot see a start that touches an unloaded file, since that is not named.
        let is_trigger = reason == Reason::NotReloaded(NotReloaded::NeverLoaded)
            && (!self.is_starting() || self.writer(&change.path, index) == Writer::Other);
        let is_watched = reason.reloads() || is_trigger;
        let is_builds_own =
            index.scope().build == Build::OnStart && change.role.is_none() && self.is_starting();
        if !is_watched || is_builds_own || self.is_installers_own(&key, index.scope()) {
            return;
        }
        verdict.is_reload = true;
        verdict.causes.extend(reason.reloads().then_some(key));
        for child in self.alive.values_mut() {
            child.is_touched = true;
        }
    }

    /// Decides what a child's new differences mean for it.
    fn decide(&mut self, generation: u64, index: &FileIndex, verdict: &mut Verdict) {
        let Some(child) = self.alive.get_mut(&generation) else {
            return;
        };
        let phase = child.phase;
        let mut baseline = std::mem::take(&mut child.baseline);
        let usage = self.alive.get(&generation).map(|child| &child.usage);
        let is_about_to_report = self.expects_report && usage.is_some_and(Usage::awaits_report);
        let is_building = index.scope().build == Build::OnStart && self.is_starting();
        for (key, role) in baseline.take_undecided() {
            let reason = self.reason(&key, role, usage, index);
            // A server that has yet to load the file will load it as it is now.
            let may_load_it_yet = match reason {
                Reason::NotReloaded(NotReloaded::NeverLoaded) => true,
                Reason::Inferred => is_about_to_report,
                _ => false,
            };
            let is_attempts_own = phase == Phase::Serving
                && ((is_building && role.is_none()) || self.is_installers_own(&key, index.scope()));
            match reason {
                _ if phase == Phase::Starting && may_load_it_yet => baseline.postpone(key, role),
                Reason::NotReloaded(_) if phase == Phase::Answered => baseline.postpone(key, role),
                Reason::NotReloaded(why) if phase == Phase::Serving => {
                    // The server may itself write a data file on every call, so that is said once.
                    let is_data = why == NotReloaded::MayBeRead;
                    if is_data && baseline.note_count() >= MAX_DATA_NOTES {
                        baseline.clear(&key);
                    } else if baseline.mark_noted(key.clone()) || !is_data {
                        verdict.notes.entry(why).or_default().push(key.0);
                    }
                }
                _ if !reason.reloads() => baseline.clear(&key),
                _ if is_attempts_own => baseline.mark_stale(key),
                _ => {
                    verdict.is_reload = true;
                    verdict.causes.insert(key.clone());
                    baseline.mark_stale(key);
                }
            }
        }
        verdict.withdrawn.extend(baseline.take_withdrawn());
        if let Some(child) = self.alive.get_mut(&generation) {
            child.baseline = baseline;
        }
    }

    /// With no server, or after a failure, there is no telling which file holds the fix.
    fn retry(&mut self, change: &Change, index: &FileIndex, verdict: &mut Verdict) {
        let key = (change.path.clone(), change.subject);
        let reason = self.reason(&key, change.role, self.usages().last(), index);
        let is_never_a_fix = matches!(
            reason,
            Reason::Ignored | Reason::Output | Reason::ServerWrites
        );
        let is_watched = reason.reloads() || change.role.is_some_and(|it| it != FileRole::Source);
        if is_never_a_fix || (self.failure.is_none() && !is_watched) {
            return;
        }
        if !is_watched && !verdict.is_reload {
            let is_dying = self
                .failure
                .as_ref()
                .is_some_and(|it| self.alive.contains_key(&it.generation));
            if is_dying && self.was_retry_doubtful {
                return;
            }
            self.was_retry_doubtful = is_dying;
        }
        verdict.is_reload = true;
        verdict.causes.extend(reason.reloads().then_some(key));
    }
}
