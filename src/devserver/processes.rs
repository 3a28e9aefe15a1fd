//! The latest run of each process, shared by every client.
//!
//! Invariant: a name has at most one tree. Restarts and stops take turns, and each is carried
//! through in a task of its own, even if its caller goes away.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::task::JoinHandle;

use super::config::{Config, ProcessSpec};
use super::record::writer::RecordWriter;
use super::run::{Ending, Life, Run, STOP_TIMEOUT};
use super::sentences;

/// Held for a restart or a stop of one name. It has the task that records the latest run on disk.
type Turn = Arc<tokio::sync::Mutex<Option<JoinHandle<()>>>>;

#[derive(Default)]
pub(super) struct DevProcesses {
    pub(super) config_file: Option<PathBuf>,
    pub(super) recorder: Option<Arc<tokio::sync::Mutex<RecordWriter>>>,
    pub(super) table: Mutex<Table>,
}

#[derive(Default)]
pub(super) struct Table {
    runs: BTreeMap<String, Arc<Run>>,
    turns: BTreeMap<String, Turn>,
    is_closed: bool,
}

impl DevProcesses {
    pub(super) fn config(&self) -> Result<Config, String> {
        Config::load(self.config_file.as_deref())
    }

    pub(super) fn run(&self, name: &str) -> Option<Arc<Run>> {
        self.table().runs.get(name).cloned()
    }

    pub(super) fn runs(&self) -> Vec<Arc<Run>> {
        self.table().runs.values().cloned().collect()
    }

    /// The run of `name`, once the restarts and stops that were asked for earlier are through.
    pub(super) async fn settled_run(&self, name: &str) -> Option<Arc<Run>> {
        let turn = self.table().turns.get(name).cloned()?;
        // Those are tasks of their own, which may not have joined the queue yet.
        tokio::task::yield_now().await;
        let _turn = turn.lock().await;
        self.run(name)
    }

    /// Starts `process` once the old tree is gone. A run that is not over is left alone unless this
    /// `is_restart`. Gives the run and what to tell of the old one; `None` if the server is closing.
    pub(super) async fn start(
        self: &Arc<Self>,
        name: &str,
        process: ProcessSpec,
        is_restart: bool,
    ) -> Option<(Arc<Run>, Vec<String>)> {
        let (this, name) = (Arc::clone(self), name.to_owned());
        let turn = Arc::clone(self.table().turns.entry(name.clone()).or_default());
        let task = tokio::spawn(async move {
            let mut recording = turn.lock().await;
            let (cursor, notices) = match this.run(&name) {
                Some(run) if !is_restart && run.state().ending.is_none() => {
                    return Some((run, Vec::new()));
                }
                Some(old) => retire(&old).await,
                None => (0, Vec::new()),
            };
            let mut table = Some(this.table()).filter(|table| !table.is_closed)?;
            let run = Run::start(&name, process, cursor);
            table.runs.insert(name, Arc::clone(&run));
            if let Some(recorder) = this.recorder.clone() {
                let task = RecordWriter::follow(recorder, Arc::clone(&run), recording.take());
                *recording = Some(tokio::spawn(task));
            }
            Some((run, notices))
        });
        task.await.ok()?
    }

    /// Stops the process `only`, or all. Once the trees are gone, gives the runs that had one.
    pub(super) async fn stop(self: &Arc<Self>, only: Option<&str>) -> Vec<Arc<Run>> {
        let mut turns = self.table().turns.clone();
        turns.retain(|name, _| only.is_none_or(|only| only == name));
        let stop = |(name, turn): (String, Turn)| {
            let this = Arc::clone(self);
            tokio::spawn(async move {
                let _turn = turn.lock().await;
                let run = this.run(&name).filter(|run| !run.is_gone())?;
                run.end(Ending::Stopped, STOP_TIMEOUT);
                run.gone().await;
                Some(run)
            })
        };
        let mut stopped = Vec::new();
        for task in Vec::from_iter(turns.into_iter().map(stop)) {
            stopped.extend(task.await.ok().flatten());
        }
        stopped
    }

    /// Ends every tree within `grace`, and starts no more. A later call can shorten the time.
    pub(super) async fn close(&self, grace: Duration) {
        self.table().is_closed = true;
        let runs = self.runs();
        runs.iter().for_each(|run| run.end(Ending::Stopped, grace));
        for run in &runs {
            run.gone().await;
        }
        if let Some(recorder) = &self.recorder {
            recorder.lock().await.close();
        }
    }

    fn table(&self) -> MutexGuard<'_, Table> {
        self.table.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Ends a run that is to be replaced. Returns its last cursor, and what to tell of it.
async fn retire(old: &Run) -> (u64, Vec<String>) {
    // Its log is about to go, and with it the only sign of a crash that nobody has seen.
    let problem = sentences::unreported_problem(&old.state());
    let problem = problem.map(|it| format!("Before this restart, '{}' {it}", old.name));
    let was_running = old.state().ending.is_none();
    old.end(Ending::Superseded, STOP_TIMEOUT);
    old.gone().await;
    old.update(|state, _| state.life = Life::Replaced);
    let killed = sentences::killed(old).filter(|_| was_running);
    let notices = problem.into_iter().chain(killed).collect();
    (old.state().judge.log.cursor, notices)
}
