//! Reads one server's report, and says which paths its records make inputs.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use super::input::{HowUsed, Written};
use super::inputs::Inputs;
use super::print;
use super::tree::Probe;
use super::watch_event::Generation;
use crate::files::paths::{self, extension, name};
use crate::preload::{self, Record, Report, Use, Used, Version};
use crate::process;
use crate::project::{Rules, kinds};

/// Past this many paths only modules are followed, to keep the proxy's memory small.
const MAX_PATHS: usize = 5_000;
/// The system makes these anew for each reader, or changes them only with itself.
const SYSTEM_FOLDERS: [&str; 8] = [
    "/proc",
    "/sys",
    "/dev",
    "/run",
    "/usr/lib",
    "/usr/share",
    "/etc/ssl",
    "/System",
];

/// A path that a record has just made an input, or has named again.
pub(super) struct Sighting {
    pub(super) path: PathBuf,
    pub(super) probe: Probe,
    /// The file as the server found it, where what the server has of it dates from this record.
    pub(super) version: Option<Option<Version>>,
}

#[derive(Default)]
pub(super) struct Usage {
    pub(super) report: Option<Report>,
    /// The code that the server loaded or started before it answered, in order.
    pub(super) scripts: Vec<PathBuf>,
    /// The server has started a program, whose reads and writes are not reported.
    pub(super) has_spawned: bool,
    /// Why the report may leave out files, apart from a flaw in the report itself.
    doubt: Option<&'static str>,
    /// No process reported before the server answered, so one that does later is only its helper.
    is_silent: bool,
}

impl Usage {
    pub(super) fn new(report: Option<Report>) -> Self {
        Self {
            report,
            ..Self::default()
        }
    }

    /// The processes that run the project's code.
    pub(super) fn servers(&self) -> &[u32] {
        self.report.as_ref().map_or(&[], |it| &it.servers)
    }

    /// Whether a process that runs the project's code is reporting.
    pub(super) fn has_report(&self) -> bool {
        !self.is_silent && !self.servers().is_empty()
    }

    /// Whether a file that the report does not name is known not to be loaded.
    pub(super) fn is_complete(&self) -> bool {
        self.has_report() && self.gap().is_none()
    }

    /// Whether that holds for every program that the server has started, too.
    pub(super) fn covers_everything(&self) -> bool {
        self.is_complete() && !self.has_spawned
    }

    /// Why the report may be incomplete, if there is one.
    pub(super) fn gap(&self) -> Option<&'static str> {
        self.report.as_ref().and_then(Report::flaw).or(self.doubt)
    }

    /// To be called once the report is read up to the server's first answer.
    pub(super) fn on_answered(&mut self, has_loaded_script: bool) {
        self.is_silent = !self.has_report();
        self.report.iter_mut().for_each(Report::on_answered);
        if self.is_silent {
            return;
        }
        let is_running = self
            .servers()
            .iter()
            .any(|pid| process::start_time(*pid).is_some());
        if !is_running || !has_loaded_script {
            self.doubt = Some("it does not come from the process that runs the server");
        } else if preload::has_silent_interpreter(self.servers()) {
            self.doubt = Some("another interpreter runs beside the server");
        }
    }

    /// Reads the new records into `inputs` and `written`.
    pub(super) fn read(
        &mut self,
        generation: Generation,
        inputs: &mut Inputs,
        written: &mut BTreeMap<PathBuf, Written>,
        rules: &Rules,
    ) -> Vec<Sighting> {
        let records = self.report.as_mut().map(Report::read).unwrap_or_default();
        let Some(report) = self
            .report
            .as_ref()
            .filter(|_| !records.is_empty() && !self.is_silent)
        else {
            return Vec::new();
        };
        // The records may be read long after they were written.
        let time =
            fs::metadata(&report.path).map_or_else(|_| print::now(), |it| print::modified(&it));
        let has_answered = inputs.sealed.is_some();
        let mut sightings = Vec::new();
        for record in records {
            let (used, named, version) = match record {
                Record::Used(used) if used.how.may_write() => {
                    if written.len() < 4 * MAX_PATHS {
                        let write = written.entry(paths::real(&used.path)).or_default();
                        write.on_record(generation, has_answered, &used, time);
                    }
                    continue;
                }
                Record::Used(used) if used.how == Use::Found => {
                    // These matter least, so they must not use up the room for the others.
                    if has_answered || inputs.used.len() >= MAX_PATHS / 10 {
                        continue;
                    }
                    (HowUsed::Found, used.path, None)
                }
                Record::Used(Used { how, path, version }) => {
                    let used = match how {
                        Use::Module => HowUsed::Module,
                        Use::Read | Use::Missed if has_answered => HowUsed::ReadLater,
                        Use::Read => HowUsed::ReadAtStart,
                        Use::Missed => HowUsed::Missed,
                        Use::List if !has_answered => HowUsed::Listed,
                        _ => continue,
                    };
                    (used, path, Some(version))
                }
                Record::Packages(folder) if !rules.scope.is_replaced => {
                    (HowUsed::Packages, folder, None)
                }
                Record::Installed(folder) => (HowUsed::Installed, folder, None),
                Record::Packages(_) => continue,
                Record::Script(script) => {
                    self.scripts
                        .extend((!has_answered).then(|| paths::real(&script)));
                    continue;
                }
                Record::Spawned(program) => {
                    self.has_spawned = true;
                    if preload::may_run_project_code(&program) {
                        self.doubt = Some("the server starts another interpreter or a script");
                    }
                    continue;
                }
            };
            if used != HowUsed::Module && inputs.used.len() >= MAX_PATHS {
                self.doubt = Some("it names too many files");
                continue;
            }
            let path = paths::real(&named);
            if !is_input(&path, used, version.flatten().is_some(), rules) {
                continue;
            }
            if used == HowUsed::Module && !has_answered {
                self.scripts.push(path.clone());
            }
            // A link on the way can be pointed elsewhere.
            let links = (path != named && version.is_some()).then(|| paths::links(&named));
            let links = links
                .into_iter()
                .flatten()
                .map(|link| (link, used.min(HowUsed::ReadAtStart), None));
            // Node reads the manifest of a linked package natively.
            let is_linked = used == HowUsed::Module && !path.starts_with(&rules.scope.project_root);
            let manifest = is_linked.then(|| package_manifest(&path)).flatten();
            let manifest = manifest.map(|it| (it, used, None));
            for (path, used, version) in links.chain(manifest).chain([(path, used, version)]) {
                let known = inputs.used.get(&path).copied();
                inputs
                    .used
                    .insert(path.clone(), used.max(known.unwrap_or(used)));
                // A server keeps what it has loaded, but may drop what a call read for a later read.
                let version = version.filter(|_| known <= Some(HowUsed::ReadLater));
                sightings.push(Sighting {
                    path,
                    probe: used.probe(),
                    version,
                });
            }
        }
        sightings
    }
}

/// The `package.json` that says how `module` is found and read, if that is JavaScript's.
fn package_manifest(module: &Path) -> Option<PathBuf> {
    let folders = module.ancestors().skip(1);
    let mut manifests = folders.map(|it| it.join("package.json"));
    (extension(module) != "py").then(|| manifests.find(|it| it.is_file()))?
}

/// Whether a change to a path that is used in this way could matter.
fn is_input(path: &Path, used: HowUsed, is_there: bool, rules: &Rules) -> bool {
    if matches!(used, HowUsed::Installed | HowUsed::Packages) {
        return true;
    }
    let is_left_out =
        paths::is_installed(path) || rules.is_ignored(path) || path.iter().any(|it| it == ".git");
    let is_in_project = rules.scope.is_in_project(path);
    let may_be_settings = kinds::may_be_data(path) || kinds::is_env_file(name(path));
    match used {
        _ if rules.scope.script.as_deref() == Some(path) => true,
        _ if is_left_out => false,
        HowUsed::Module => true,
        HowUsed::Listed => is_in_project,
        HowUsed::Found => is_in_project && !kinds::is_leftover(path) && !path.is_dir(),
        _ if kinds::is_log_or_database(path) || (is_there && path.is_dir()) => false,
        _ if !is_in_project && SYSTEM_FOLDERS.iter().any(|it| path.starts_with(it)) => false,
        HowUsed::ReadAtStart => true,
        // The project may be known only once the server has answered.
        HowUsed::Missed => {
            is_in_project
                || may_be_settings
                || kinds::is_code(extension(path))
                || path.starts_with(&rules.scope.cwd)
        }
        _ => may_be_settings || (is_in_project && is_there),
    }
}
