//! The record on disk of each server's dev processes, which `status`, `logs` and the hook read.
//!
//! A server has a private folder with `processes.json`, a log for each process, and a lock that it
//! holds while it lives. Invariant: no argument or variable of a command is written there.

pub(super) mod writer;

use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use super::edits;
use super::summary::Summary;
use crate::state::Folder;

/// The folder, under the state root, that holds every server's folder.
const FOLDER: &str = "dev";
const RECORD_FILE: &str = "processes.json";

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
    folder: Folder,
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
        let entries = fs::read_dir(state_root.join(FOLDER)).into_iter();
        let mut records = Vec::new();
        for entry in entries.flatten().flatten() {
            let folder = Folder(entry.path());
            // The record is written only once the lock is held.
            let Ok(bytes) = fs::read(folder.0.join(RECORD_FILE)) else {
                continue;
            };
            if !folder.is_locked() {
                folder.remove();
            } else if let Ok(record) = serde_json::from_slice(&bytes) {
                records.push(Self { folder, ..record });
            }
        }
        records.sort_by_key(|record| record.pid);
        records
    }

    pub(crate) fn is_alive(&self) -> bool {
        self.folder.is_locked()
    }

    /// Whether `folder` is the server's own, or lies above or below it.
    pub(crate) fn concerns(&self, folder: &Path) -> bool {
        folder.starts_with(&self.cwd) || Path::new(&self.cwd).starts_with(folder)
    }

    /// The log of `process`: its older half, and then the one being written.
    pub(crate) fn logs(&self, process: &ProcessRecord) -> [PathBuf; 2] {
        ["old.log", "log"].map(|end| self.folder.0.join(format!("{}.{end}", process.log)))
    }

    /// What the hook has already said.
    pub(crate) fn hook_memory(&self) -> PathBuf {
        self.folder.hook_memory()
    }
}
