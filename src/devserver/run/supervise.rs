//! The task that holds a run's tree, until that has ended by itself or has been stopped.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use super::job::JobReport;
use super::{Ending, Life, Run, STOP_TIMEOUT};
use crate::devserver::log::LogSource;
use crate::process::{Exit, PIPE_DELAY, ProcessTree, StopSignal};

/// For the last output of a process that has exited. What it left behind may hold the pipes open.
const LAST_OUTPUT_TIMEOUT: Duration = Duration::from_millis(25);

impl Run {
    pub(super) async fn supervise(self: Arc<Self>, mut tree: ProcessTree, job: Option<JobReport>) {
        // Stdin is held open, since some dev servers take its end as the order to quit.
        let (_stdin, stdout, stderr) = tree.take_stdio();
        let (mut readers, mut changes) = (JoinSet::new(), self.state.subscribe());
        if let (Some(stdout), Some(stderr)) = (stdout, stderr) {
            readers.spawn(Arc::clone(&self).read(stdout, LogSource::Stdout));
            readers.spawn(Arc::clone(&self).read(stderr, LogSource::Stderr));
        }
        let exit = tokio::select! {
            exit = self.natural_end(&mut tree) => Some(exit),
            _ = changes.wait_for(|state| state.ending.is_some()) => None,
            never = self.observe() => match never {},
        };
        if let Some(exit) = exit {
            self.update(|state, _| state.life = Life::Ending);
            drain(&mut readers).await;
            let line = format!("Ended with {exit}");
            self.update(|state, _| state.judge.log.push(LogSource::Exit, &line));
            match exit.success() && !self.state().judge.contradicts_success() {
                true => self.end(Ending::Finished, STOP_TIMEOUT),
                false => self.end(Ending::Exited(exit), STOP_TIMEOUT),
            }
        }
        let reached_deadline = loop {
            let deadline = self.state().kill_at.unwrap_or_else(Instant::now);
            let grace = deadline.saturating_duration_since(Instant::now());
            tokio::select! {
                () = tree.stop(Duration::ZERO, grace) => break Instant::now() >= deadline,
                _ = changes.wait_for(|state| state.kill_at != Some(deadline)) => {}
            }
        };
        drain(&mut readers).await;
        drop(job);
        self.update(|state, _| {
            let sent_signal = cfg!(unix) && state.judge.checks.stop_signal != StopSignal::Kill;
            (state.was_killed, state.life) = (reached_deadline && sent_signal, Life::Gone);
            match (exit, state.was_killed) {
                (Some(_), _) => {}
                (None, true) => state.judge.log.push(LogSource::System, "Killed"),
                (None, false) => state.judge.log.push(LogSource::System, "Stopped"),
            }
        });
    }

    /// Waits for the command to fail, or to succeed and leave nothing running.
    async fn natural_end(&self, tree: &mut ProcessTree) -> Exit {
        let (exit, exited) = (tree.exited().await, Instant::now());
        while exit.success() && !tree.is_gone().await {
            if self.state().life == Life::Running {
                self.update(|state, _| state.life = Life::Detached);
            }
            // No event tells of a daemon's end, so this looks often while it matters.
            let watched = !self.waiters.is_closed() || exited.elapsed() < Duration::from_secs(1);
            sleep(Duration::from_millis(if watched { 20 } else { 500 })).await;
        }
        exit
    }
}

async fn drain(readers: &mut JoinSet<()>) {
    let ended = async { while readers.join_next().await.is_some() {} };
    let _ = timeout(LAST_OUTPUT_TIMEOUT + PIPE_DELAY, ended).await;
}
