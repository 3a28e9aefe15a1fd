//! Finds the files by which a server says that it is running: pid files, lock files and sockets.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};
use std::{env, fs};

use crate::files::paths;
use crate::preload::Used;
use crate::process::Holdings;
use crate::project::kinds;

/// A pid file is shorter than this, also with a host name and a time in it.
const MAX_PID_FILE_BYTES: u64 = 512;
/// How many entries of a folder are looked at, for a server that gives no report.
const MAX_ENTRIES: usize = 2_000;
/// File times come from a clock that runs this far behind at most.
const FILE_CLOCK_LAG: Duration = Duration::from_millis(20);

/// A server, as one that may have made such files.
pub(super) struct Maker {
    began: SystemTime,
    held: Holdings,
    /// `None` if it gives no report.
    written: Option<BTreeSet<PathBuf>>,
}

impl Maker {
    pub(super) fn new(began: SystemTime, held: Holdings, uses: Option<Vec<Used>>) -> Self {
        let written = |used: Used| used.how.may_write().then_some(used.path);
        Self {
            began: began - FILE_CLOCK_LAG,
            held,
            written: uses.map(|uses| uses.into_iter().filter_map(written).collect()),
        }
    }

    /// The files that may be its own, and that a second copy may refuse to start on.
    pub(super) fn lock_files(&self, cwd: &Path) -> BTreeSet<PathBuf> {
        let mut files = self.candidates(cwd);
        files.retain(|path| self.has_its_pid(path) || (has_lock_name(path) && is_small(path)));
        files
    }

    /// Removes what a killed server has made and would have removed, unless `others` use it too.
    /// None of these files holds data, and each could stop the next start.
    pub(super) fn remove_leftovers(&self, others: &[Self], cwd: &Path) {
        // With no report, an empty lock may be any program's.
        let is_its_lock =
            |path: &Path| self.written.is_some() && has_lock_name(path) && is_empty(path);
        let files = self.candidates(cwd).into_iter();
        let files = files.filter(|path| self.has_its_pid(path) || is_its_lock(path));
        let sockets = self.held.sockets.iter().map(|socket| cwd.join(socket));
        for path in files.chain(sockets) {
            if self.is_made_since_its_start(&path) && !others.iter().any(|it| it.uses(&path, cwd)) {
                let _ = fs::remove_file(&path).or_else(|_| fs::remove_dir(&path));
            }
        }
    }

    fn candidates(&self, cwd: &Path) -> BTreeSet<PathBuf> {
        if let Some(written) = &self.written {
            return written.clone();
        }
        let is_own_folder = |path: &PathBuf| !kinds::is_dependency_folder(paths::name(path));
        let below = entries(cwd)
            .filter(is_own_folder)
            .flat_map(|path| entries(&path));
        let all = entries(cwd).chain(below).chain(entries(&env::temp_dir()));
        all.filter(|path| has_lock_name(path)).collect()
    }

    fn uses(&self, path: &Path, cwd: &Path) -> bool {
        let mut sockets = self.held.sockets.iter();
        sockets.any(|socket| cwd.join(socket) == path)
            || self.written.iter().any(|it| it.contains(path))
    }

    /// Whether `path` holds only its pid, or has a lock's name and holds that pid among other things.
    fn has_its_pid(&self, path: &Path) -> bool {
        let is_file = fs::metadata(path).is_ok_and(|file| file.is_file()) && is_small(path);
        let text = is_file
            .then(|| fs::read_to_string(path).ok())
            .flatten()
            .unwrap_or_default();
        let is_pid = |word: &str| word.parse().is_ok_and(|pid| self.held.pids.contains(&pid));
        let mut words = text.split(|c: char| !c.is_ascii_alphanumeric());
        is_pid(text.trim()) || (has_lock_name(path) && words.any(is_pid))
    }

    fn is_made_since_its_start(&self, path: &Path) -> bool {
        let made = fs::symlink_metadata(path).and_then(|file| file.created().or(file.modified()));
        made.is_ok_and(|made| made >= self.began)
    }
}

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.take(MAX_ENTRIES).map(|entry| entry.path())
}

fn has_lock_name(path: &Path) -> bool {
    let name = paths::name(path).to_ascii_lowercase();
    let mut words = name.split(['.', '-', '_']);
    let is_lock = words.any(|word| matches!(word, "lock" | "lockfile" | "lck" | "pid" | "pidfile"));
    is_lock && !kinds::configures_runtime(path) && !kinds::is_code(paths::extension(path))
}

fn is_small(path: &Path) -> bool {
    fs::metadata(path).is_ok_and(|file| file.is_dir() || file.len() <= MAX_PID_FILE_BYTES)
}

/// A folder passes, since removing one that has entries fails.
fn is_empty(path: &Path) -> bool {
    fs::metadata(path).is_ok_and(|file| file.is_dir() || file.len() == 0)
}
