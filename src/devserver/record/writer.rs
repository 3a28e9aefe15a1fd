//! Keeps the record and the logs on disk up to date.
//!
//! Invariant: writing happens off the runtime's thread, and a failure costs one warning.

use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use tokio::sync::Mutex;
use tokio::task::JoinHandle;
use tokio::time::sleep;

use super::{FOLDER, Problem, ProcessRecord, RECORD_FILE, ServerRecord};
use crate::devserver::config::ProcessSpec;
use crate::devserver::log::Log;
use crate::devserver::ready::Ruling;
use crate::devserver::run::{Life, Run};
use crate::devserver::sentences;
use crate::devserver::summary::{RunPhase, Summary};
use crate::process::lineage;
use crate::secret::Redactor;
use crate::state::log::{HALF_LOG, append_rotating};
use crate::state::{Folder, write_atomically};

/// The least time between two writes for one process.
const WRITE_INTERVAL: Duration = Duration::from_millis(20);
/// Of a flood, only this much of the newest output is written each time.
const MAX_BATCH_BYTES: usize = 256 << 10;

pub(crate) struct RecordWriter {
    state_root: PathBuf,
    record: ServerRecord,
    /// Held from the first write until the folder is removed.
    lock: Option<File>,
    is_closed: bool,
    has_warned: bool,
}

impl RecordWriter {
    /// Nothing is written until a process is started.
    pub(crate) fn new(state_root: PathBuf, is_shared: bool) -> Arc<Mutex<Self>> {
        let (pid, cwd) = (std::process::id(), std::env::current_dir());
        let record = ServerRecord {
            pid,
            ancestors: lineage(pid).into_iter().skip(1).collect(),
            cwd: cwd.unwrap_or_default().to_string_lossy().into_owned(),
            is_shared,
            ..ServerRecord::default()
        };
        Arc::new(Mutex::new(Self {
            state_root,
            record,
            lock: None,
            is_closed: false,
            has_warned: false,
        }))
    }

    /// Records `run` until it is replaced, once the task for the `previous` run has had its last word.
    pub(crate) async fn follow(
        writer: Arc<Mutex<Self>>,
        run: Arc<Run>,
        previous: Option<JoinHandle<()>>,
    ) {
        if let Some(previous) = previous {
            let _ = previous.await;
        }
        let (mut changes, mut cursor) = (run.state.subscribe(), run.state().judge.log.first);
        let (mut written, redactor) = (ProcessRecord::default(), redactor(&run.process));
        loop {
            let lines = new_lines(&changes.borrow_and_update().judge.log, &mut cursor);
            let is_last = run.state().life == Life::Replaced;
            let record = describe(&run, &written, &redactor);
            if !lines.is_empty() || written != record {
                written = record.clone();
                let mut writer = Arc::clone(&writer).lock_owned().await;
                let redactor = redactor.clone();
                let write = move || writer.write(record, &redactor.redact_text(lines));
                let _ = tokio::task::spawn_blocking(write).await;
            }
            if is_last {
                return;
            }
            let _ = tokio::join!(changes.changed(), sleep(WRITE_INTERVAL));
        }
    }

    /// Removes the folder, and writes no more.
    pub(crate) fn close(&mut self) {
        self.is_closed = true;
        if self.lock.take().is_some() {
            self.record.folder.remove();
        }
    }

    fn write(&mut self, process: ProcessRecord, lines: &str) {
        if !self.is_closed
            && let Err(error) = self.try_write(process, lines)
            && !std::mem::replace(&mut self.has_warned, true)
        {
            tracing::warn!(
                "cannot record the dev processes, so status, logs and the hook miss them: {error}"
            );
        }
    }

    fn try_write(&mut self, mut process: ProcessRecord, lines: &str) -> io::Result<()> {
        // Someone may have cleared out the state folder.
        let is_new = !self.record.folder.0.is_dir();
        if is_new {
            // Reading the records removes those of servers that were killed.
            ServerRecord::read_all(&self.state_root);
            // Containers that share a home folder do not share pids.
            let random = getrandom::u32().unwrap_or_default();
            let name = format!("{}-{random:08x}", self.record.pid);
            self.record.folder = Folder(self.state_root.join(FOLDER).join(name));
            self.lock = Some(self.record.folder.lock()?);
        }
        let names = self.record.processes.iter().map(|it| &it.summary.name);
        process.log = names.take_while(|it| **it != process.summary.name).count();
        let appended = append_rotating(&self.record.logs(&process), HALF_LOG, lines.as_bytes());
        match self.record.processes.get_mut(process.log) {
            Some(known) if *known == process && !is_new => return appended,
            Some(known) => *known = process,
            None => self.record.processes.push(process),
        }
        write_atomically(&self.record.folder.0.join(RECORD_FILE), &self.record).and(appended)
    }
}

/// Masks what `process` is given: by its config, its package's script, this environment and env files.
fn redactor(process: &ProcessSpec) -> Redactor {
    let steps = process.launch().steps;
    let words = steps
        .iter()
        .flat_map(|it| &it.args)
        .map(OsString::as_os_str);
    let of_steps = steps.iter().flat_map(|it| it.env.clone());
    let of_config = process
        .env
        .iter()
        .map(|(name, it)| (name.clone(), it.into()));
    let given = of_steps
        .chain(of_config)
        .map(|(name, it)| (name.into(), it));
    let redactor = Redactor::new(words, std::env::vars_os().chain(given));
    let redactor = redactor.with_env_folders([process.cwd.clone()].into());
    redactor.read_env_files();
    redactor
}

/// The lines from `cursor` on, which is moved past them.
fn new_lines(log: &Log, cursor: &mut u64) -> String {
    let mut bytes = 0;
    let newest = log.lines_from(*cursor).rev().map(|it| format!("{it}\n"));
    let mut lines = Vec::from_iter(newest.take_while(|line| {
        bytes += line.len();
        bytes <= MAX_BATCH_BYTES
    }));
    if let skipped @ 1.. = log.cursor - *cursor - lines.len() as u64 {
        lines.push(format!("[{skipped} lines came too fast to be kept]\n"));
    }
    *cursor = log.cursor;
    lines.into_iter().rev().collect()
}

/// The record of `run`, whose `last` one is given.
fn describe(run: &Run, last: &ProcessRecord, redactor: &Redactor) -> ProcessRecord {
    let (state, mut summary) = (run.state(), Summary::of(run));
    if summary.state == RunPhase::Error {
        // The full reason quotes the command.
        summary.detail = sentences::problem(&state);
    }
    let redact = |text: String| redactor.redact_text(text);
    summary.detail = summary.detail.map(redact);
    let (id, is_running) = (state.failure_id(), state.ending.is_none());
    let is_rebuilding =
        matches!(state.judge.verdict, Ruling::Pending(_)) && state.judge.has_been_judged();
    ProcessRecord {
        summary,
        watched_folder: (is_running && state.judge.has_known_watcher())
            .then(|| run.process.cwd.to_string_lossy().into_owned()),
        rebuilding_since: (is_running && is_rebuilding)
            .then(|| last.rebuilding_since.unwrap_or_else(SystemTime::now)),
        unreported: sentences::unreported_problem(&state)
            .map(redact)
            .map(|text| Problem { id, text }),
        log: 0,
    }
}
