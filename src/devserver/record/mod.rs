//! The record on disk of each server's dev processes, which `status`, `logs` and the hook read.
//!
//! A server has a private folder with `processes.json`, a log for each process, and a lock that it
//! holds while it lives. Invariant: no argument or variable of a command is written there.

mod writer;

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};
pub(super) use writer::Recorder;

use super::edits;
use super::summary::Summary;

/// The folder, under the state root, that holds every server's folder.
const FOLDER: &str = "dev";
const RECORD_FILE: &str = "processes.json";
const LOCK_FILE: &str = "lock";

/// One dev-process server. Keys may be added; a reader gives any that are missing their defaults.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct ServerRecord {
    pub(crate) pid: u32,
    /// The pids above the server, nearest first: its proxy, if it has one, and its client.
    pub(crate) ancestors: Vec<u32>,
    pub(crate) cwd: String,
    /// It serves over HTTP, so its clients are not among its ancestors.
    pub(crate) is_shared: bool,
    pub(crate) processes: Vec<ProcessRecord>,
    #[serde(skip)]
    folder: PathBuf,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct ProcessRecord {
    pub(crate) summary: Summary,
    /// When the rebuild that is under way began.
    rebuilding_since: Option<SystemTime>,
    /// Its working directory, while it runs and is known to watch its files.
    watched_folder: Option<String>,
    /// A failure that no reply has told of.
    pub(crate) unreported: Option<Problem>,
    /// The number in its log files' names. Its own name can be any text.
    log: usize,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Problem {
    /// Differs from one failure of the process to the next.
    pub(crate) id: u64,
    /// What follows the process's name in a sentence.
    pub(crate) text: String,
}

impl ProcessRecord {
    /// When a file was last saved that its watcher may act on.
    pub(crate) fn last_edit(&self) -> Option<SystemTime> {
        let (time, _) = edits::newest_file(Path::new(self.watched_folder.as_ref()?))?;
        Some(time)
    }

    /// For how long it has been rebuilding, if it is.
    pub(crate) fn rebuild_age(&self) -> Option<Duration> {
        Some(self.rebuilding_since?.elapsed().unwrap_or_default())
    }
}

impl ServerRecord {
    /// The records of all live servers. Those of dead ones are removed.
    pub(crate) fn read_all(state_root: &Path) -> Vec<Self> {
        let entries = fs::read_dir(state_root.join(FOLDER))
            .into_iter()
            .flatten()
            .flatten();
        let mut records = Vec::new();
        for folder in entries.map(|entry| entry.path()) {
            // The record is written only once the lock is held.
            let Ok(bytes) = fs::read(folder.join(RECORD_FILE)) else {
                continue;
            };
            if !is_locked(&folder) {
                let _ = fs::remove_dir_all(&folder);
            } else if let Ok(record) = serde_json::from_slice(&bytes) {
                records.push(Self { folder, ..record });
            }
        }
        records.sort_by_key(|record| record.pid);
        records
    }

    pub(crate) fn is_alive(&self) -> bool {
        is_locked(&self.folder)
    }

    /// Whether `folder` is the server's own, or lies above or below it.
    pub(crate) fn concerns(&self, folder: &Path) -> bool {
        folder.starts_with(&self.cwd) || Path::new(&self.cwd).starts_with(folder)
    }

    /// The log of `process`: its older half, and then the one being written.
    pub(crate) fn logs(&self, process: &ProcessRecord) -> [PathBuf; 2] {
        log_files(&self.folder, process.log)
    }

    /// What the hook has already said.
    pub(crate) fn hook_memory(&self) -> PathBuf {
        self.folder.join("hook.json")
    }

    /// Replaces the record in its folder, so that no reader sees half of it.
    fn write(&self) -> io::Result<()> {
        let mut draft = tempfile::NamedTempFile::new_in(&self.folder)?;
        draft.write_all(&serde_json::to_vec_pretty(self)?)?;
        draft.persist(self.folder.join(RECORD_FILE))?;
        Ok(())
    }
}

fn log_files(folder: &Path, number: usize) -> [PathBuf; 2] {
    [format!("{number}.old.log"), format!("{number}.log")].map(|name| folder.join(name))
}

fn is_locked(folder: &Path) -> bool {
    let lock = File::open(folder.join(LOCK_FILE));
    lock.is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
}
