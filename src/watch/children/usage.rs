//! What one server is known to have done with files, from its preload's report.

use std::collections::{BTreeMap, HashSet};
use std::fs;
use std::path::{Path, PathBuf};

use crate::preload::{self, Imports, Record, Report, Use, Version};
use crate::process;
use crate::watch::index::FileIndex;
use crate::watch::index::walk::Pass;
use crate::watch::snapshot::{self, Nanos};
use crate::watch::{kinds, project};

/// Past this many, a report counts as incomplete, to keep the proxy's memory small.
const MAX_PATHS: usize = 5_000;

/// The ways of using a path, from the least to the most telling.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::watch) enum Used {
    /// After the server first answered.
    ReadLater,
    ReadAtStart,
    Listed,
    Packages,
    Module,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(in crate::watch) enum Written {
    AtStart,
    Later,
}

/// What a newly read record says of the time before the path was followed.
pub(super) enum Finding {
    /// The server used this file as it is now.
    Current(PathBuf),
    /// The file has changed since the server used it.
    Outdated(PathBuf),
    /// This entry may have appeared after the server listed its folder.
    NewEntry(PathBuf),
}

pub(in crate::watch) struct Usage {
    report: Option<Report>,
    began: Nanos,
    has_answered: bool,
    used: BTreeMap<PathBuf, Used>,
    written: BTreeMap<PathBuf, Written>,
    /// The server has started a program, whose writes are not reported.
    has_spawned: bool,
    /// Why the report may leave out files, apart from a flaw in the report itself.
    doubt: Option<&'static str>,
    logged: HashSet<&'static str>,
}

impl Usage {
    pub(super) fn new(report: Option<Report>) -> Self {
        Self {
            report,
            began: snapshot::file_clock(),
            has_answered: false,
            used: BTreeMap::new(),
            written: BTreeMap::new(),
            has_spawned: false,
            doubt: None,
            logged: HashSet::new(),
        }
    }

    pub(in crate::watch) fn of(&self, path: &Path) -> Option<Used> {
        self.used.get(path).copied()
    }

    pub(in crate::watch) fn paths(&self) -> impl Iterator<Item = (&Path, Used)> {
        self.used.iter().map(|(path, used)| (path.as_path(), *used))
    }

    pub(in crate::watch) fn uses_anything_in(&self, folder: &Path) -> bool {
        let next = self.used.range(folder.to_owned()..).next();
        next.is_some_and(|(path, _)| path.starts_with(folder))
    }

    pub(in crate::watch) fn written_paths(&self) -> impl Iterator<Item = &Path> {
        self.written.keys().map(PathBuf::as_path)
    }

    pub(super) fn written(&self, path: &Path) -> Option<Written> {
        self.written.get(path).copied()
    }

    /// Whether a process that runs the project's code is reporting.
    pub(super) fn has_report(&self) -> bool {
        self.report
            .as_ref()
            .is_some_and(|it| !it.servers().is_empty())
    }

    pub(in crate::watch) fn report(&self) -> Option<&Report> {
        self.report.as_ref()
    }

    pub(in crate::watch) fn imports(&self) -> Option<&Imports> {
        self.report.as_ref().map(Report::imports)
    }

    /// Whether no record has been lost.
    pub(in crate::watch) fn has_whole_report(&self) -> bool {
        self.report.as_ref().is_some_and(|it| it.flaw().is_none())
    }

    /// Whether one process runs the project's code, and is the one that reports.
    pub(in crate::watch) fn is_one_process(&self) -> bool {
        let servers = self.report.as_ref().map(Report::servers);
        matches!(servers, Some([pid]) if process::start_time(*pid).is_some())
    }

    pub(super) fn awaits_report(&self) -> bool {
        self.report.is_some() && !self.has_report() && !self.has_answered
    }

    /// Whether a file that the report does not name is known not to be loaded.
    pub(in crate::watch) fn is_complete(&self) -> bool {
        self.has_report() && self.gap().is_none()
    }

    /// Why the report may be incomplete, if there is one.
    pub(in crate::watch) fn gap(&self) -> Option<&'static str> {
        let flaw = self.report.as_ref().and_then(Report::flaw);
        flaw.or(self.doubt)
    }

    /// Whether a write that the report does not name is known not to be the server's.
    pub(super) fn reports_every_write(&self) -> bool {
        self.is_complete() && !self.has_spawned
    }

    /// To be called once the report is read up to the server's first answer.
    pub(super) fn on_answered(&mut self, script: Option<&Path>) {
        self.has_answered = true;
        self.report.iter_mut().for_each(Report::close_imports);
        let Some(servers) = self.report.as_ref().map(Report::servers) else {
            return;
        };
        if servers.is_empty() {
            return;
        }
        let is_running = servers
            .iter()
            .any(|pid| process::start_time(*pid).is_some());
        let has_script = script.is_none_or(|script| self.used.contains_key(script));
        if !is_running || !has_script {
            self.doubt = Some("it does not come from the process that runs the server");
        } else if preload::has_silent_interpreter(servers) {
            self.doubt = Some("another interpreter runs beside the server");
        }
    }

    /// Reads the new records, and has `index` follow what they name.
    pub(super) fn read(&mut self, index: &mut FileIndex) -> Vec<Finding> {
        let mut findings = Vec::new();
        for record in self.report.as_mut().map(Report::read).unwrap_or_default() {
            if self.used.len() + self.written.len() >= MAX_PATHS {
                self.doubt = Some("it names too many files");
                break;
            }
            match record {
                Record::Used { how, path, version } => {
                    // A file is known by both of its names, since a link can be pointed elsewhere.
                    let real = project::real(&path);
                    let other_name = (real != path).then_some(path);
                    let is_in_project = index.scope().is_in_project(&real);
                    for path in [real].into_iter().chain(other_name) {
                        let is_wanted = how == Use::Module
                            || is_in_project
                            || index.scope().is_in_project(&path);
                        if is_wanted || index.scope().names(&path) {
                            self.add(how, path, version, index, &mut findings);
                        }
                    }
                }
                Record::Packages(folder) if !index.scope().is_replaced => {
                    let folder = project::real(&folder);
                    index.follow_packages(&folder);
                    self.used.insert(folder, Used::Packages);
                }
                Record::Packages(_) => {}
                Record::Spawned(program) => {
                    self.has_spawned = true;
                    if preload::may_run_project_code(&program) {
                        self.doubt = Some("the server starts another interpreter or a script");
                    }
                }
            }
        }
        if let Some(gap) = self.gap()
            && self.has_answered
            && self.logged.insert(gap)
        {
            tracing::info!("the report of loaded files is incomplete: {gap}");
        }
        findings
    }

    fn add(
        &mut self,
        how: Use,
        path: PathBuf,
        version: Option<Version>,
        index: &mut FileIndex,
        findings: &mut Vec<Finding>,
    ) {
        let used = match how {
            Use::Found => return,
            Use::Write | Use::Append | Use::Database => {
                let when = if self.has_answered {
                    Written::Later
                } else {
                    Written::AtStart
                };
                self.written.entry(path).or_insert(when);
                return;
            }
            Use::Module => Used::Module,
            Use::List if self.has_answered => return,
            Use::List => Used::Listed,
            Use::Read | Use::Missed if path.is_dir() || kinds::is_log_or_database(&path) => return,
            Use::Read | Use::Missed if !self.has_answered => Used::ReadAtStart,
            Use::Read if index.role(&path).is_some() || !index.is_done(Pass::First) => {
                Used::ReadLater
            }
            Use::Read | Use::Missed => return,
        };
        if kinds::is_installed(&path) || index.rules().is_left_out(&path) {
            return;
        }
        if let Some(known) = self.used.get_mut(&path) {
            *known = used.max(*known);
            return;
        }
        self.used.insert(path.clone(), used);
        if used == Used::Listed {
            index.follow_listing(&path);
        } else {
            index.follow_file(&path);
        }
        let is_current = fs::metadata(&path).ok().as_ref().and_then(Version::of) == version;
        match (used, is_current) {
            (Used::Listed, true) => {}
            (Used::Listed, false) => {
                findings.extend(self.new_entries(&path).map(Finding::NewEntry))
            }
            (_, true) => findings.push(Finding::Current(path)),
            (_, false) => findings.push(Finding::Outdated(path)),
        }
    }

    fn new_entries(&self, folder: &Path) -> impl Iterator<Item = PathBuf> {
        let is_new = |entry: &fs::DirEntry| {
            let file = entry.metadata();
            file.is_ok_and(|file| snapshot::is_since(snapshot::changed(&file), self.began))
        };
        let entries = fs::read_dir(folder).into_iter().flatten().flatten();
        let paths = entries.filter(is_new).map(|entry| entry.path());
        paths.filter(|path| !kinds::is_leftover(path))
    }
}
