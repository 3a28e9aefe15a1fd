//! The latest run of each process, shared by every client.
//!
//! Invariant: a name has at most one tree. Restarts and stops take turns, and each is carried
//! through even if its caller goes away.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::task::JoinHandle;

use super::config::{Config, Process};
use super::run::{Ending, GRACE, Run};

pub(super) struct Processes {
    config_file: Option<PathBuf>,
    table: Mutex<Table>,
}

#[derive(Default)]
struct Table {
    slots: BTreeMap<String, Slot>,
    closed: bool,
}

#[derive(Default)]
struct Slot {
    run: Option<Arc<Run>>,
    turn: Arc<tokio::sync::Mutex<()>>,
}

impl Processes {
    pub(super) fn new(config_file: Option<PathBuf>) -> Arc<Self> {
        Arc::new(Self {
            config_file,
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
        process: Process,
    ) -> Option<Arc<Run>> {
        let task = self.replace(name, Ending::Superseded, Some(process));
        task.await.ok().flatten()
    }

    /// Returns once the tree is gone.
    pub(super) async fn stop(self: &Arc<Self>, name: &str) {
        let _ = self.replace(name, Ending::Stopped, None).await;
    }

    pub(super) async fn stop_all(self: &Arc<Self>) {
        let names = Vec::from_iter(self.table().slots.keys().cloned());
        let stop = |name: &String| self.replace(name, Ending::Stopped, None);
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
    }

    /// Ends the run of `name` and starts `next`, in a task that no cancellation reaches.
    fn replace(
        self: &Arc<Self>,
        name: &str,
        ending: Ending,
        next: Option<Process>,
    ) -> JoinHandle<Option<Arc<Run>>> {
        let (this, name) = (Arc::clone(self), name.to_owned());
        let turn = Arc::clone(&self.table().slots.entry(name.clone()).or_default().turn);
        tokio::spawn(async move {
            let _turn = turn.lock().await;
            let mut cursor = 0;
            if let Some(old) = this.run(&name) {
                old.end(ending, GRACE);
                old.gone().await;
                cursor = old.state().log.cursor();
            }
            let mut table = this.table();
            let next = next.filter(|_| !table.closed)?;
            let run = Run::start(&name, &next, cursor);
            table.slots.get_mut(&name)?.run = Some(Arc::clone(&run));
            Some(run)
        })
    }

    fn table(&self) -> MutexGuard<'_, Table> {
        self.table.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
