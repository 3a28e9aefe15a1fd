//! Keeps the record and the logs on disk up to date.
//!
//! Invariant: writing happens off the runtime's thread, and a failure costs one warning.

use std::fs::{self, File, OpenOptions};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, SystemTime};

use tokio::task::JoinHandle;
use tokio::time::sleep;

use super::{FOLDER, LOCK_FILE, Problem, ProcessRecord, ServerRecord, log_files};
use crate::devserver::Options;
use crate::devserver::ready::Verdict;
use crate::devserver::run::{Run, State};
use crate::devserver::sentences;
use crate::devserver::summary::{Phase, Summary};
use crate::private;
use crate::process::lineage;

/// The least time between two writes for one process.
const WRITE_INTERVAL: Duration = Duration::from_millis(20);
/// A log is two files of about this size.
const HALF_LOG_BYTES: u64 = 1 << 20;
/// Of a flood, only this many of the newest lines are written each time.
const MAX_BATCH_LINES: usize = 2_000;
const MAX_BATCH_BYTES: usize = 256 << 10;

pub(crate) struct Recorder {
    state_root: PathBuf,
    disk: Mutex<Disk>,
}

#[derive(Default)]
struct Disk {
    record: ServerRecord,
    /// Held from the first write until the folder is removed.
    lock: Option<File>,
    is_closed: bool,
    has_warned: bool,
}

impl Recorder {
    /// Nothing is written until a process is started.
    pub(crate) fn new(state_root: PathBuf, options: &Options) -> Arc<Self> {
        let pid = std::process::id();
        let cwd = std::env::current_dir().unwrap_or_default();
        let record = ServerRecord {
            pid,
            ancestors: lineage(pid).into_iter().skip(1).collect(),
            cwd: cwd.to_string_lossy().into_owned(),
            is_shared: options.http.is_some(),
            ..ServerRecord::default()
        };
        let disk = Mutex::new(Disk {
            record,
            ..Disk::default()
        });
        Arc::new(Self { state_root, disk })
    }

    /// Records `run` until it is replaced, once the task for the `previous` run has had its last word.
    pub(crate) async fn follow(self: Arc<Self>, run: Arc<Run>, previous: Option<JoinHandle<()>>) {
        if let Some(previous) = previous {
            let _ = previous.await;
        }
        let mut changes = run.changes();
        let mut cursor = run.state().log.first();
        let mut written = None;
        loop {
            let lines = new_lines(&changes.borrow_and_update(), &mut cursor);
            let (record, is_last) = (describe(&run, written.as_ref()), run.state().is_replaced);
            if !lines.is_empty() || written.as_ref() != Some(&record) {
                written = Some(record.clone());
                let this = Arc::clone(&self);
                let _ = tokio::task::spawn_blocking(move || this.write(record, &lines)).await;
                if !is_last {
                    sleep(WRITE_INTERVAL).await;
                }
            }
            if is_last {
                return;
            }
            let _ = changes.changed().await;
        }
    }

    /// Removes the folder, and writes no more.
    pub(crate) fn close(&self) {
        let mut disk = self.disk.lock().unwrap_or_else(PoisonError::into_inner);
        disk.is_closed = true;
        if disk.lock.take().is_some() {
            let _ = fs::remove_dir_all(&disk.record.folder);
        }
    }

    fn write(&self, process: ProcessRecord, lines: &str) {
        let mut disk = self.disk.lock().unwrap_or_else(PoisonError::into_inner);
        if !disk.is_closed
            && let Err(error) = disk.write(&self.state_root, process, lines)
            && !std::mem::replace(&mut disk.has_warned, true)
        {
            tracing::warn!(
                "cannot record the dev processes, so status, logs and the hook miss them: {error}"
            );
        }
    }
}

impl Disk {
    fn write(
        &mut self,
        state_root: &Path,
        mut process: ProcessRecord,
        lines: &str,
    ) -> io::Result<()> {
        // Someone may have cleared out the state folder.
        let is_new = !self.record.folder.is_dir();
        if is_new {
            self.create_folder(state_root)?;
        }
        let processes = &mut self.record.processes;
        let known = processes
            .iter()
            .position(|known| known.summary.name == process.summary.name);
        process.log = known.unwrap_or(processes.len());
        let appended = append(&log_files(&self.record.folder, process.log), lines);
        match known {
            Some(index) if processes[index] == process && !is_new => return appended,
            Some(index) => processes[index] = process,
            None => processes.push(process),
        }
        self.record.write().and(appended)
    }

    fn create_folder(&mut self, state_root: &Path) -> io::Result<()> {
        // Reading the records removes those of servers that were killed.
        ServerRecord::read_all(state_root);
        // Containers that share a home folder do not share pids.
        let name = format!(
            "{}-{:08x}",
            self.record.pid,
            getrandom::u32().unwrap_or_default()
        );
        self.record.folder = state_root.join(FOLDER).join(name);
        private::create_folder(&self.record.folder)?;
        let lock = File::create(self.record.folder.join(LOCK_FILE))?;
        lock.lock()?;
        self.lock = Some(lock);
        Ok(())
    }
}

fn append([older, current]: &[PathBuf; 2], lines: &str) -> io::Result<()> {
    if fs::metadata(current).is_ok_and(|file| file.len() > HALF_LOG_BYTES) {
        fs::rename(current, older)?;
    }
    let mut file = OpenOptions::new().create(true).append(true).open(current)?;
    file.write_all(lines.as_bytes())
}

/// The lines from `cursor` on, which is moved past them.
fn new_lines(state: &State, cursor: &mut u64) -> String {
    let mut bytes = 0;
    let newest = state
        .log
        .lines_from(*cursor)
        .rev()
        .take(MAX_BATCH_LINES)
        .take_while(|line| {
            bytes += line.text.len();
            bytes <= MAX_BATCH_BYTES
        });
    let mut lines = Vec::from_iter(newest.map(|line| format!("{line}\n")));
    if let skipped @ 1.. = state.log.cursor() - *cursor - lines.len() as u64 {
        lines.push(format!("[{skipped} lines came too fast to be kept]\n"));
    }
    *cursor = state.log.cursor();
    lines.into_iter().rev().collect()
}

/// The record of `run`, whose `last` one is given.
fn describe(run: &Run, last: Option<&ProcessRecord>) -> ProcessRecord {
    let (state, mut summary) = (run.state(), Summary::of(run));
    if summary.state == Phase::Error {
        // The full reason quotes the command.
        summary.detail = sentences::problem(&state);
    }
    let id = state.failure_id();
    let is_pending = state.ending.is_none() && matches!(state.judge.verdict(), Verdict::Pending(_));
    let is_watching = state.ending.is_none() && state.evidence().has_known_watcher();
    ProcessRecord {
        summary,
        watched_folder: is_watching.then(|| run.cwd.to_string_lossy().into_owned()),
        rebuilding_since: (is_pending && state.judge.has_rebuilt()).then(|| {
            last.and_then(|last| last.rebuilding_since)
                .unwrap_or_else(SystemTime::now)
        }),
        unreported: sentences::unreported_problem(&state).map(|text| Problem { id, text }),
        log: 0,
    }
}
