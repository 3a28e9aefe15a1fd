//! One run of a process, from its spawn until the last of its tree is gone.
//!
//! A task of its own holds the tree and reads the output; everyone else watches its [`RunState`].

mod job;
mod launch;
mod observe;
mod output;
mod state;
mod supervise;

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::watch;

use super::config::ProcessSpec;
use super::edits;
use super::log::{Log, LogSource};
use super::ready::{Checks, Conclusion, Goal, Judge, Ruling, Wait};
use crate::process::Members;
use job::JobReport;
pub(super) use state::{Ending, Life, RunState};

/// From the stop signal to SIGKILL.
pub(super) const STOP_TIMEOUT: Duration = Duration::from_secs(5);

pub(super) struct Run {
    pub(super) name: String,
    pub(super) process: ProcessSpec,
    /// The leader's pid and the way to the rest; `None` if it could not be started.
    spawned: Option<(u32, Members)>,
    pub(super) state: watch::Sender<RunState>,
    /// Each caller that waits for a verdict holds a receiver, and has snapshots taken often.
    waiters: watch::Sender<()>,
}

impl Run {
    /// Starts `process`, numbering its log lines from `cursor`.
    pub(super) fn start(name: &str, process: ProcessSpec, cursor: u64) -> Arc<Self> {
        let (checks, mut log) = (Checks::of(&process), Log::starting_at(cursor));
        let (started, tree) = (Instant::now(), launch::launch(&process, &checks));
        let spawned = tree.as_ref().ok().map(|tree| (tree.pid(), tree.members()));
        let presets = Vec::from_iter(checks.presets().map(|preset| preset.name)).join(" and ");
        let first_line = match spawned {
            // The reason names the command, which may hold a secret, and the log is written to disk.
            None => "Could not be started".to_owned(),
            Some((pid, _)) if presets.is_empty() => format!("Started with PID {pid}"),
            Some((pid, _)) => format!("Started with PID {pid}, recognised as {presets}"),
        };
        log.push(LogSource::System, &first_line);
        let run = Arc::new(Self {
            name: name.to_owned(),
            process,
            spawned,
            state: watch::Sender::new(RunState {
                judge: Judge::new(checks, log, started),
                life: Life::Running,
                ending: None,
                kill_at: None,
                listeners: Vec::new(),
                was_killed: false,
                reported: None,
            }),
            waiters: watch::Sender::new(()),
        });
        match tree {
            Ok(tree) => {
                let job = JobReport::report(name, tree.pid());
                tokio::spawn(Arc::clone(&run).supervise(tree, job));
            }
            Err(why) => run.update(|state, _| {
                (state.ending, state.life) = (Some(Ending::NotSpawned(why)), Life::Gone)
            }),
        }
        run
    }

    pub(super) fn state(&self) -> watch::Ref<'_, RunState> {
        self.state.borrow()
    }

    /// Changes the state at the present time, brings the verdict up to date, and tells who watches.
    pub(super) fn update<T>(&self, change: impl FnOnce(&mut RunState, Instant) -> T) -> T {
        let result = self.update_quietly(change);
        self.state.send_modify(|state| {
            // A run that is being stopped prints errors of its own, which are no failure.
            if state.ending.is_none() {
                state.judge.conclude(Instant::now());
            }
        });
        result
    }

    /// Changes the state in a way that nobody waits for.
    fn update_quietly<T>(&self, change: impl FnOnce(&mut RunState, Instant) -> T) -> T {
        let mut result = None;
        self.state.send_if_modified(|state| {
            result = Some(change(state, Instant::now()));
            false
        });
        result.expect("the closure is always called")
    }

    /// Waits for `goal`; `None` if the run ends first. [`Wait::begin`] explains the rest.
    pub(super) async fn wait(
        &self,
        goal: Goal,
        path: Option<String>,
        timeout: Option<Duration>,
    ) -> Option<Conclusion> {
        let _waiter = self.waiters.subscribe();
        let edit = match goal {
            Goal::Start => None,
            Goal::Verdict | Goal::Rebuild(_) => edits::latest(&self.process.cwd).await,
        };
        let mut wait =
            self.update(|it, now| Wait::begin(&mut it.judge, goal, edit, path, timeout, now));
        let mut changes = self.state.subscribe();
        self.take_snapshot();
        // While there is a waiter, each snapshot is a change, so no timer is needed here.
        while self.state().ending.is_none() {
            if self.is_alive()
                && let Some(end) = self.update_quietly(|it, now| wait.step(&mut it.judge, now))
            {
                return Some(end);
            }
            let _ = changes.changed().await;
        }
        None
    }

    /// Brings the verdict up to date. One that is not good is checked as a wait would check it.
    pub(super) async fn refresh(&self) {
        self.take_snapshot();
        let is_good = matches!(self.state().judge.verdict, Ruling::Ready | Ruling::Unjudged);
        if self.state().ending.is_none() && !(is_good && self.is_alive()) {
            self.wait(Goal::Verdict, None, Some(Duration::ZERO)).await;
        }
    }

    /// The leader's pid, or once it has detached that of what it left running.
    pub(super) fn pid(&self) -> Option<u32> {
        match (self.state().life, self.spawned?) {
            (Life::Detached, (leader, _)) => self.pids().first().copied().or(Some(leader)),
            (life, (leader, _)) => (life < Life::Gone).then_some(leader),
        }
    }

    pub(super) fn pids(&self) -> Vec<u32> {
        match self.spawned {
            Some((_, members)) if !self.is_gone() => members.pids(),
            _ => Vec::new(),
        }
    }

    fn is_alive(&self) -> bool {
        self.state().life < Life::Ending
    }

    pub(super) fn is_gone(&self) -> bool {
        self.state().life >= Life::Gone
    }

    /// Asks the tree to end, and has it killed within `grace`. A later call can only hasten that.
    pub(super) fn end(&self, ending: Ending, grace: Duration) {
        self.update(|state, now| {
            state.ending.get_or_insert(ending);
            state.life = state.life.max(Life::Ending);
            state.kill_at = state.kill_at.into_iter().chain([now + grace]).min();
        });
    }

    pub(super) async fn gone(&self) {
        let mut changes = self.state.subscribe();
        let _ = changes.wait_for(|state| state.life >= Life::Gone).await;
    }
}
