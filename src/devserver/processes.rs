//! The latest run of each process, shared by every client.
//!
//! Invariant: a name has at most one tree. Restarts and stops take turns, and each is carried
//! through even if its caller goes away.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::task::JoinHandle;

use super::config::{Config, ProcessSpec};
use super::record::RecordWriter;
use super::run::{Ending, Run, STOP_TIMEOUT};
use super::sentences;

pub(super) struct Processes {
    config_file: Option<PathBuf>,
    recorder: Option<Arc<Mutex<RecordWriter>>>,
    table: Mutex<Table>,
}

/// A run, and what is to be told of the one that it replaced.
pub(super) struct Started {
    pub(super) run: Arc<Run>,
    pub(super) notices: Vec<String>,
}

/// What to do with a name in its turn.
enum Turn {
    Stop,
    Restart(ProcessSpec),
    StartUnlessRunning(ProcessSpec),
}

#[derive(Default)]
struct Table {
    slots: BTreeMap<String, Slot>,
    closed: bool,
}

#[derive(Default)]
struct Slot {
    run: Option<Arc<Run>>,
    /// The task that records the run on disk.
    recording: Option<JoinHandle<()>>,
    turn: Arc<tokio::sync::Mutex<()>>,
}

impl Processes {
    pub(super) fn new(
        config_file: Option<PathBuf>,
        recorder: Option<Arc<Mutex<RecordWriter>>>,
    ) -> Arc<Self> {
        Arc::new(Self {
            config_file,
            recorder,
            table: Mutex::default(),
        })
    }

    pub(super) fn config(&self) -> Result<Config, String> {
        Config::load(self.config_file.as_deref())
    }

    pub(super) fn run(&self, name: &str) -> Option<Arc<Run>> {
        self.table().slots.get(name)?.run.clone()
    }

    /// The run of `name`, once the restarts and stops that were asked for earlier are through.
    pub(super) async fn settled_run(&self, name: &str) -> Option<Arc<Run>> {
        let turn = Arc::clone(&self.table().slots.get(name)?.turn);
        // Those are tasks of their own, which may not have joined the queue yet.
        tokio::task::yield_now().await;
        let _turn = turn.lock().await;
        self.run(name)
    }

    pub(super) fn runs(&self) -> Vec<Arc<Run>> {
        self.table()
            .slots
            .values()
            .filter_map(|slot| slot.run.clone())
            .collect()
    }

    /// Starts `process` once the old tree is gone. `None` if the server is shutting down.
    pub(super) async fn restart(
        self: &Arc<Self>,
        name: &str,
        process: ProcessSpec,
    ) -> Option<Started> {
        self.order(name, Turn::Restart(process)).await.ok()?
    }

    /// Starts `process`, unless its run is not over: that is left alone, and returned.
    pub(super) async fn start(
        self: &Arc<Self>,
        name: &str,
        process: ProcessSpec,
    ) -> Option<Started> {
        self.order(name, Turn::StartUnlessRunning(process))
            .await
            .ok()?
    }

    /// Returns once the tree is gone.
    pub(super) async fn stop(self: &Arc<Self>, name: &str) {
        let _ = self.order(name, Turn::Stop).await;
    }

    pub(super) async fn stop_all(self: &Arc<Self>) {
        let names = Vec::from_iter(self.table().slots.keys().cloned());
        let stop = |name: &String| self.order(name, Turn::Stop);
        for task in Vec::from_iter(names.iter().map(stop)) {
            let _ = task.await;
        }
    }

    /// Ends every tree within `grace`, and starts no more. A later call can shorten the time.
    pub(super) async fn close(&self, grace: Duration) {
        self.table().closed = true;
        let runs = self.runs();
        for run in &runs {
            run.end(Ending::Stopped, grace);
        }
        for run in &runs {
            run.gone().await;
        }
        if let Some(recorder) = &self.recorder {
            recorder
                .lock()
                .unwrap_or_else(PoisonError::into_inner)
                .close();
        }
    }

    /// Carries out `order` in its turn, in a task that no cancellation reaches.
    fn order(self: &Arc<Self>, name: &str, order: Turn) -> JoinHandle<Option<Started>> {
        let (this, name) = (Arc::clone(self), name.to_owned());
        let turn = Arc::clone(&self.table().slots.entry(name.clone()).or_default().turn);
        tokio::spawn(async move {
            let _turn = turn.lock().await;
            match (order, this.run(&name)) {
                (Turn::Stop, old) => {
                    let old = old?;
                    old.end(Ending::Stopped, STOP_TIMEOUT);
                    old.gone().await;
                    None
                }
                (Turn::StartUnlessRunning(_), Some(run)) if run.state().ending.is_none() => {
                    let notices = Vec::new();
                    Some(Started { run, notices })
                }
                (Turn::Restart(process) | Turn::StartUnlessRunning(process), old) => {
                    this.replace(&name, old, &process).await
                }
            }
        })
    }

    async fn replace(
        &self,
        name: &str,
        old: Option<Arc<Run>>,
        process: &ProcessSpec,
    ) -> Option<Started> {
        let (mut cursor, mut notices) = (0, Vec::new());
        if let Some(old) = old {
            // Its log is about to go, and with it the only sign of a crash that nobody has seen.
            let was_running = old.state().ending.is_none();
            if let Some(problem) = sentences::unreported_problem(&old.state()) {
                notices.push(format!("Before this restart, '{name}' {problem}"));
            }
            old.end(Ending::Superseded, STOP_TIMEOUT);
            old.gone().await;
            old.update(|state| state.is_replaced = true);
            if was_running {
                notices.extend(sentences::killed(name, &old.state()));
            }
            cursor = old.state().log.cursor();
        }
        let mut table = self.table();
        if table.closed {
            return None;
        }
        let slot = table.slots.get_mut(name)?;
        let run = Arc::clone(slot.run.insert(Run::start(name, process, cursor)));
        if let Some(recorder) = self.recorder.clone() {
            let recording = RecordWriter::follow(recorder, Arc::clone(&run), slot.recording.take());
            slot.recording = Some(tokio::spawn(recording));
        }
        Some(Started { run, notices })
    }

    fn table(&self) -> MutexGuard<'_, Table> {
        self.table.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
