//! One run of a process, from its spawn until the last of its tree is gone.
//!
//! A task of its own holds the tree and reads the output; everyone else watches its [`RunState`].

mod follow;
mod launch;
mod observe;
mod output;
mod state;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::{Notify, watch};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use super::config::ProcessSpec;
use super::job::Job;
use super::log::{Log, Source};
use super::ready::{Checks, RunSnapshot};
use crate::process::{Exit, Members, PIPE_DELAY, ProcessTree, StopSignal, cpu_time, sockets};
use crate::text::Hinted;
use launch::launch;
pub(super) use state::{Ending, RunState};

/// From the stop signal to SIGKILL.
pub(super) const STOP_TIMEOUT: Duration = Duration::from_secs(5);
/// For the last output of a process that has exited. What it left behind may hold the pipes open.
const LAST_OUTPUT_TIMEOUT: Duration = Duration::from_millis(25);

pub(super) struct Run {
    pub(super) name: String,
    pub(super) cwd: PathBuf,
    pub(super) warnings: Vec<String>,
    /// The leader's pid and the way to the rest; `None` if it could not be started.
    spawned: Option<(u32, Members)>,
    state: watch::Sender<RunState>,
    /// When to kill the tree, once it has been asked to stop.
    kill_at: watch::Sender<Option<Instant>>,
    /// Each caller that waits for a verdict holds a receiver.
    waiters: watch::Sender<()>,
    /// Wakes the loop that takes snapshots, for it to reconsider when the next is due.
    activity: Notify,
}

impl Run {
    /// Starts `process`, numbering its log lines from `cursor`.
    pub(super) fn start(name: &str, process: &ProcessSpec, cursor: u64) -> Arc<Self> {
        let checks = Checks::of(process);
        let (started, tree) = (Instant::now(), launch(process, &checks));
        let first_line = match (&tree, &checks.frameworks()[..]) {
            // The reason names the command, which may hold a secret, and the log is written to disk.
            (Err(_), _) => "Could not be started".to_owned(),
            (Ok(tree), []) => format!("Started with PID {}", tree.pid()),
            (Ok(tree), names) => format!(
                "Started with PID {}, recognised as {}",
                tree.pid(),
                names.join(" and ")
            ),
        };
        let mut log = Log::starting_at(cursor);
        log.push(Source::System, &first_line);
        let mut state = RunState::new(checks, started, log);
        if let Err(Hinted { error, hint }) = &tree {
            let (error, hint) = (error.clone(), hint.clone());
            state.ending = Some(Ending::NotSpawned { error, hint });
            state.gone = true;
        }
        let run = Arc::new(Self {
            name: name.to_owned(),
            cwd: process.cwd.clone(),
            warnings: process.warnings.clone(),
            spawned: tree.as_ref().ok().map(|tree| (tree.pid(), tree.members())),
            state: watch::Sender::new(state),
            kill_at: watch::Sender::new(None),
            waiters: watch::Sender::new(()),
            activity: Notify::new(),
        });
        if let Ok(tree) = tree {
            let job = Job::report(name, tree.pid());
            tokio::spawn(Arc::clone(&run).supervise(tree, job));
        }
        run
    }

    pub(super) fn state(&self) -> watch::Ref<'_, RunState> {
        self.state.borrow()
    }

    pub(super) fn changes(&self) -> watch::Receiver<RunState> {
        self.state.subscribe()
    }

    /// Changes the state, and tells those who watch it.
    pub(super) fn update<T>(&self, change: impl FnOnce(&mut RunState) -> T) -> T {
        let result = self.update_quietly(change);
        self.state.send_modify(|_| {});
        result
    }

    /// Changes the state in a way that nobody waits for.
    fn update_quietly<T>(&self, change: impl FnOnce(&mut RunState) -> T) -> T {
        let mut result = None;
        self.state.send_if_modified(|state| {
            result = Some(change(state));
            false
        });
        result.expect("the closure is always called")
    }

    /// Has snapshots taken often, for as long as the returned value is held.
    fn add_waiter(&self) -> watch::Receiver<()> {
        self.activity.notify_one();
        self.waiters.subscribe()
    }

    fn has_waiter(&self) -> bool {
        self.waiters.receiver_count() > 0
    }

    /// Takes a snapshot now, so that the verdict is current.
    fn observe(&self) {
        if self.state().ending.is_some() || self.state().exiting {
            return;
        }
        let pids = self.pids();
        let listeners = sockets::still_held_by(&pids, &self.state().listeners);
        // Once the command has exited, that is about to tell more than a snapshot would.
        let has_leader = self
            .spawned
            .is_some_and(|(leader, _)| pids.contains(&leader));
        let has_daemon = self.state().detached && !pids.is_empty();
        let snapshot = (has_leader || has_daemon).then(|| RunSnapshot {
            cpu: cpu_time(&pids),
            pids,
            listeners,
        });
        self.update(|state| {
            if let Some(snapshot) = &snapshot {
                state.take_snapshot(snapshot, Instant::now());
            }
        });
    }

    /// The leader's pid, or once it has detached that of what it left running.
    pub(super) fn pid(&self) -> Option<u32> {
        let leader = self.spawned.map(|(pid, _)| pid);
        if self.state().detached {
            self.pids().first().copied().or(leader)
        } else {
            leader
        }
    }

    pub(super) fn pids(&self) -> Vec<u32> {
        match self.spawned {
            Some((_, members)) if !self.is_gone() => members.pids(),
            _ => Vec::new(),
        }
    }

    pub(super) fn is_gone(&self) -> bool {
        self.state().gone
    }

    /// Asks the tree to end, and has it killed within `grace`. A later call can only hasten that.
    pub(super) fn end(&self, ending: Ending, grace: Duration) {
        self.update(|state| {
            state.ending.get_or_insert(ending);
        });
        let time = Instant::now() + grace;
        self.kill_at
            .send_modify(|kill_at| *kill_at = Some(kill_at.map_or(time, |set| set.min(time))));
    }

    pub(super) async fn gone(&self) {
        let _ = self.changes().wait_for(|state| state.gone).await;
    }

    async fn supervise(self: Arc<Self>, mut tree: ProcessTree, job: Option<Job>) {
        // Stdin is held open, since some dev servers take its end as the order to quit.
        let (_stdin, stdout, stderr) = tree.take_stdio();
        let mut readers = JoinSet::new();
        if let (Some(stdout), Some(stderr)) = (stdout, stderr) {
            readers.spawn(output::read(Arc::clone(&self), stdout, Source::Stdout));
            readers.spawn(output::read(Arc::clone(&self), stderr, Source::Stderr));
        }
        let mut kill_at = self.kill_at.subscribe();
        let exit = tokio::select! {
            exit = self.natural_end(&mut tree) => Some(exit),
            _ = kill_at.wait_for(Option::is_some) => None,
            never = observe::observe(&self) => match never {},
        };
        if let Some(exit) = exit {
            self.update(|state| state.exiting = true);
            drain(&mut readers).await;
            self.update(|state| state.log.push(Source::Exit, &format!("Ended with {exit}")));
            let has_finished = exit.success() && !self.state().evidence().contradicts_success();
            let ending = if has_finished {
                Ending::Finished
            } else {
                Ending::Exited(exit)
            };
            self.end(ending, STOP_TIMEOUT);
        }
        let reached_deadline = loop {
            let deadline = kill_at.borrow_and_update().unwrap_or_else(Instant::now);
            let grace = deadline.saturating_duration_since(Instant::now());
            tokio::select! {
                () = tree.stop(Duration::ZERO, grace) => break Instant::now() >= deadline,
                _ = kill_at.changed() => {}
            }
        };
        drain(&mut readers).await;
        drop(job);
        self.update(|state| {
            let sent_signal = cfg!(unix) && state.checks().stop_signal != StopSignal::Kill;
            state.was_killed = reached_deadline && sent_signal;
            if exit.is_none() {
                let line = if state.was_killed {
                    "Killed"
                } else {
                    "Stopped"
                };
                state.log.push(Source::System, line);
            }
            state.gone = true;
        });
    }

    /// Waits for the command to fail, or to succeed and leave nothing running.
    async fn natural_end(&self, tree: &mut ProcessTree) -> Exit {
        let exit = tree.exited().await;
        let exited = Instant::now();
        while exit.success() && !tree.is_gone().await {
            if !self.state().detached {
                self.update(|state| state.detached = true);
            }
            // No event tells of a daemon's end, so this looks often while it matters.
            let watched = self.has_waiter() || exited.elapsed() < Duration::from_secs(1);
            sleep(Duration::from_millis(if watched { 20 } else { 500 })).await;
        }
        exit
    }
}

async fn drain(readers: &mut JoinSet<()>) {
    let ended = async { while readers.join_next().await.is_some() {} };
    let _ = timeout(LAST_OUTPUT_TIMEOUT + PIPE_DELAY, ended).await;
}
