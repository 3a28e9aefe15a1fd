//! The watcher's part in warm starts: a spare's files, and whether what it has used is still current.
//!
//! That depends on no `--watch` or `--ignore`.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, Metadata};
use std::path::{Path, PathBuf};

use super::input::Circumstances;
use super::inputs::Inputs;
use super::print;
use super::tree::{Change, Probe};
use super::usage::Usage;
use super::watch_event::{Generation, WatchEvent};
use crate::files::paths;
use crate::preload::{Cold, Gate, Record, Report, SpareEvent, Use, Used, Version, Warmup};
use crate::process;
use crate::project::{Rules, Scope, kinds};

const MAX_SPARE_BYTES: u64 = 1 << 30;

#[derive(Default)]
pub(super) struct SpareFiles {
    /// One that is not here cannot be released.
    pub(super) waiting: BTreeMap<Generation, WaitingSpare>,
    /// The gate of each spare, released or not, and the last event that has been told of it.
    gates: BTreeMap<Generation, (Gate, Option<SpareEvent>)>,
}

pub(super) struct WaitingSpare {
    report: Report,
    inputs: Inputs,
}

impl SpareFiles {
    /// Why there can be no spare for the `serving` child.
    pub(super) fn obstacle(serving: Option<&Usage>) -> Option<Cold> {
        let Some(report) = serving.and_then(|it| it.report.as_ref()) else {
            return Some(Cold::NoPreload);
        };
        // A script that starts another interpreter would be the one to wait.
        let is_one_process =
            matches!(report.servers[..], [pid] if process::start_time(pid).is_some());
        let is_known = is_one_process && report.flaw().is_none();
        report
            .warmup
            .obstacle()
            .or((!is_known).then_some(Cold::NowhereToWait))
    }

    pub(super) fn add(&mut self, generation: Generation, report: Report, gate: Gate) {
        let mut inputs = Inputs::begin(print::file_clock(), None);
        inputs.sealed = Some(inputs.began);
        self.waiting
            .insert(generation, WaitingSpare { report, inputs });
        self.gates.insert(generation, (gate, None));
    }

    /// Where a runtime or a launcher may read something that the preload does not see.
    pub(super) fn surroundings(scope: &Scope) -> Vec<(PathBuf, Probe)> {
        let above_script = scope.script.iter().flat_map(|it| it.ancestors().skip(1));
        let folders = above_script.take_while(|it| it.starts_with(&scope.project_root));
        let tops = [&scope.cwd, &scope.project_root]
            .into_iter()
            .chain(&scope.workspace);
        let folders = folders.map(Path::to_owned).chain(tops.cloned());
        let files = scope
            .start
            .files
            .iter()
            .map(|it| (it.clone(), Probe::Itself));
        let packages = scope
            .start
            .packages
            .iter()
            .map(|it| (it.clone(), Probe::Packages));
        let folders = folders.map(|it| (it, Probe::Entries));
        folders.chain(files).chain(packages).collect()
    }

    /// A spare has yet to load the project's code, so only its surroundings are its inputs. Links are
    /// among them, since Node remembers where each has led.
    pub(super) fn on_change(&mut self, change: &Change, rules: &Rules) {
        let path = &change.path;
        let is_around = kinds::configures_runtime(path)
            || paths::is_installed(path)
            || rules.scope.start.files.contains(path);
        let cx = Circumstances {
            rules,
            written: &BTreeMap::new(),
            is_starting: false,
        };
        for WaitingSpare { inputs, .. } in self.waiting.values_mut() {
            let is_old_link = |it: Metadata| it.is_symlink() && print::changed(&it) < inputs.began;
            let is_relinked = change.is_link && !fs::symlink_metadata(path).is_ok_and(is_old_link);
            if is_around || is_relinked {
                inputs.on_change(change, false, &cx);
            }
        }
    }

    /// Lets a spare go on if all that it has used is as it was, and returns its report.
    pub(super) fn release(&mut self, generation: Generation) -> Result<Report, Cold> {
        let mut spare = self.waiting.remove(&generation).ok_or(Cold::NoSpare)?;
        let (packages, files): (Vec<_>, Vec<_>) = spare
            .inputs
            .differing
            .keys()
            .partition(|it| paths::is_installed(it));
        if !files.is_empty() || is_outdated(spare.report.peek()) {
            return Err(Cold::FilesChanged);
        }
        let is_changed = |file: &PathBuf| {
            !fs::metadata(file).is_ok_and(|it| print::changed(&it) <= spare.inputs.began)
        };
        let dependencies = spare.report.warmup.take_dependencies();
        if !packages.is_empty() || dependencies.iter().any(is_changed) {
            return Err(Cold::PackagesChanged);
        }
        let (gate, _) = self.gates.get_mut(&generation).ok_or(Cold::NoSpare)?;
        gate.release().map_err(|_| Cold::SpareEnded)?;
        Ok(spare.report)
    }

    /// What the reports say that has not been said yet. `warmup_of` gives that of a released spare.
    pub(super) fn events<'a>(
        &mut self,
        warmup_of: impl Fn(Generation) -> Option<&'a Warmup>,
    ) -> Vec<WatchEvent> {
        let mut events = Vec::new();
        for (&generation, (_, told)) in &mut self.gates {
            let event = match self.waiting.get_mut(&generation) {
                Some(spare) if told.is_none() => spare.first_event(),
                Some(_) => None,
                None => warmup_of(generation).and_then(Warmup::latest).cloned(),
            };
            if let Some(event) = event.filter(|it| told.as_ref() != Some(it)) {
                *told = Some(event.clone());
                events.push(WatchEvent::Spare(generation, event));
            }
        }
        events
    }

    /// The child serves or has been stopped, so it is no spare any more.
    pub(super) fn forget(&mut self, generation: Generation) {
        self.waiting.remove(&generation);
        self.gates.remove(&generation);
    }
}

impl WaitingSpare {
    /// That it is ready, or why it is of no use.
    fn first_event(&mut self) -> Option<SpareEvent> {
        self.report.peek();
        let event = self.report.warmup.latest()?.clone();
        Some(if self.report.resident_bytes() > MAX_SPARE_BYTES {
            SpareEvent::Cold(Cold::TooLarge)
        } else {
            event
        })
    }
}

/// Whether a file is not as the spare found it. One that it has made itself, as in a cache, is its own.
fn is_outdated(records: &[Record]) -> bool {
    let mut uses = records.iter().filter_map(|record| match record {
        Record::Used(used) => Some(used),
        _ => None,
    });
    let is_making = |it: &&Used| it.how.may_write() && it.version.is_none();
    let made = BTreeSet::from_iter(uses.clone().filter(is_making).map(|it| &it.path));
    uses.any(|Used { how, path, version }| {
        let is_read = !how.may_write() && *how != Use::Found;
        is_read && !made.contains(path) && !is_generated(path) && version_of(path) != *version
    })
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
