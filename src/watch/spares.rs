//! The watcher's part in `--warm`: a spare's files, and whether what it has used is still current.
//!
//! That depends on no `--watch` or `--ignore`.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use super::inputs::{Change, Inputs};
use super::print;
use super::reason::Context;
use super::tree::Probe;
use super::usage::Usage;
use super::watch_event::{SpareEvent, WatchEvent};
use crate::paths;
use crate::preload::{Cold, Imports, Plan, Progress, Record, Report, Use, Version};
use crate::project::{Rules, Scope, kinds};

#[derive(Default)]
pub(super) struct Spares {
    waiting: BTreeMap<u64, Spare>,
    /// The plans of the servers that have yet to answer, cold ones included.
    starting: BTreeMap<u64, Starting>,
}

struct Spare {
    report: Report,
    plan: Plan,
    inputs: Inputs,
    limit: Option<Cold>,
    last_event: Option<SpareEvent>,
}

struct Starting {
    _plan: Plan,
    is_warm: bool,
    last_event: Option<SpareEvent>,
}

impl Spares {
    /// Has a cold start report its imports.
    pub(super) fn add_cold(&mut self, generation: u64, report: &Report) {
        match Plan::empty(report.path()) {
            Ok(plan) => self.start(generation, plan, false),
            Err(error) => tracing::warn!("cannot prepare for a spare: {error}"),
        }
    }

    /// Prepares a spare that imports what the `serving` child did.
    pub(super) fn add(
        &mut self,
        generation: u64,
        report: Report,
        serving: Option<&Usage>,
    ) -> Result<(), Cold> {
        let imports = serving.and_then(Usage::imports).ok_or(Cold::NoPreload)?;
        if let Some(why) = imports.obstacle() {
            return Err(why);
        }
        // The script that started another interpreter would be the one to wait.
        if !serving.is_some_and(|it| it.is_one_process() && it.has_whole_report()) {
            return Err(Cold::NowhereToWait);
        }
        let plan = Plan::for_spare(report.path(), &imports.plan()).map_err(|error| {
            tracing::warn!("cannot prepare a spare: {error}");
            Cold::NoSpare
        })?;
        let mut inputs = Inputs::begin(print::file_clock(), None);
        inputs.sealed = Some(inputs.began);
        let spare = Spare {
            report,
            plan,
            inputs,
            limit: imports.limit(),
            last_event: None,
        };
        self.waiting.insert(generation, spare);
        Ok(())
    }

    /// Where a runtime or a launcher may read something that the preload does not see.
    pub(super) fn surroundings(scope: &Scope) -> Vec<(PathBuf, Probe)> {
        let above_script = scope.script.iter().flat_map(|it| it.ancestors().skip(1));
        let folders = above_script.take_while(|it| it.starts_with(&scope.project_root));
        let tops = [&scope.cwd, &scope.project_root]
            .into_iter()
            .chain(&scope.workspace);
        let folders = folders.map(Path::to_owned).chain(tops.cloned());
        (folders.map(|it| (it, Probe::Entries)))
            .chain(
                scope
                    .start
                    .files
                    .iter()
                    .map(|it| (it.clone(), Probe::Itself)),
            )
            .chain(
                scope
                    .start
                    .packages
                    .iter()
                    .map(|it| (it.clone(), Probe::Packages)),
            )
            .collect()
    }

    /// A spare has yet to load the project's code, so only its surroundings are its inputs.
    pub(super) fn on_change(&mut self, change: &Change, rules: &Rules) {
        let path = &change.path;
        if kinds::configures_runtime(path)
            || paths::is_installed(path)
            || rules.scope.start.files.contains(path)
        {
            let cx = Context {
                rules,
                written: &BTreeMap::new(),
                is_starting: false,
            };
            for spare in self.waiting.values_mut() {
                spare.inputs.on_change(change, false, &cx);
            }
        }
    }

    /// Lets a spare go on if all that it has used is as it was, and returns its report.
    pub(super) fn release(&mut self, generation: u64) -> Result<Report, Cold> {
        let mut spare = self.waiting.remove(&generation).ok_or(Cold::NoSpare)?;
        let (packages, files): (Vec<_>, Vec<_>) = spare
            .inputs
            .differing_paths()
            .partition(|it| paths::is_installed(it));
        if !files.is_empty() || spare.report.peek().iter().any(is_outdated) {
            return Err(Cold::FilesChanged);
        }
        let is_changed = |file: &PathBuf| {
            !fs::metadata(file).is_ok_and(|it| print::changed(&it) <= spare.inputs.began)
        };
        let dependencies = spare.report.take_dependencies();
        if !packages.is_empty() || dependencies.iter().any(is_changed) {
            return Err(Cold::PackagesChanged);
        }
        spare.plan.release().map_err(|_| Cold::SpareEnded)?;
        self.start(generation, spare.plan, true);
        Ok(spare.report)
    }

    /// What the reports say that has not been said yet.
    pub(super) fn events<'a>(
        &mut self,
        imports_of: impl Fn(u64) -> Option<&'a Imports>,
    ) -> Vec<WatchEvent> {
        let mut events = Vec::new();
        let mut tell = |generation, last: &mut Option<_>, event: Option<SpareEvent>| {
            if let Some(event) = event.filter(|it| last.replace(*it) != Some(*it)) {
                events.push(WatchEvent::Spare { generation, event });
            }
        };
        for (generation, spare) in &mut self.waiting {
            spare.report.peek();
            let (imports, limit) = (spare.report.imports(), spare.limit);
            let ready =
                (imports.progress() == Progress::Ready).then_some(SpareEvent::Ready { limit });
            let event = imports.cold().map(SpareEvent::Cold).or(ready);
            tell(*generation, &mut spare.last_event, event);
        }
        for (generation, server) in self.starting.iter_mut().filter(|(_, it)| it.is_warm) {
            let event = imports_of(*generation).and_then(|imports| {
                let is_released = imports.progress() == Progress::Released;
                let released = is_released.then_some(SpareEvent::Released);
                imports.cold().map(SpareEvent::Cold).or(released)
            });
            tell(*generation, &mut server.last_event, event);
        }
        events
    }

    /// A server has answered. If it was a spare, returns whether it may serve.
    pub(super) fn on_answered(&mut self, generation: u64, usage: &Usage) -> Option<WatchEvent> {
        self.starting.remove(&generation).filter(|it| it.is_warm)?;
        let imports = usage.imports().filter(|_| usage.has_whole_report());
        let event = match imports {
            None => SpareEvent::Cold(Cold::SpareFailed),
            Some(imports) => match imports.cold() {
                Some(why) => SpareEvent::Cold(why),
                None if imports.match_the_preloaded() => SpareEvent::Confirmed,
                None => SpareEvent::Cold(Cold::ImportsChanged),
            },
        };
        Some(WatchEvent::Spare { generation, event })
    }

    pub(super) fn on_stopped(&mut self, generation: u64) {
        self.waiting.remove(&generation);
        self.starting.remove(&generation);
    }

    fn start(&mut self, generation: u64, plan: Plan, is_warm: bool) {
        let starting = Starting {
            _plan: plan,
            is_warm,
            last_event: None,
        };
        self.starting.insert(generation, starting);
    }
}

fn is_outdated(record: &Record) -> bool {
    matches!(record, Record::Used { how, path, version }
        if !how.may_write() && *how != Use::Found && version_of(path) != *version && !is_generated(path))
}

/// The system makes these anew for each reader.
fn is_generated(path: &Path) -> bool {
    ["/proc", "/sys", "/dev"]
        .iter()
        .any(|it| path.starts_with(it))
}

fn version_of(path: &Path) -> Option<Version> {
    Version::of(&fs::metadata(path).ok()?)
}
