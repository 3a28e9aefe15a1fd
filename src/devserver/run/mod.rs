//! One run of a process, from its spawn until the last of its tree is gone.
//!
//! A task of its own holds the tree and reads the output; everyone else watches its [`State`].

mod launch;
mod state;

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use super::config::Process;
use super::job::Job;
use super::log::{Source, Splitter};
use super::ready::Checks;
use crate::hint::Hinted;
use crate::process::{Exit, Members, ProcessTree};
use launch::launch;
pub(super) use state::{Ending, State};

/// From SIGTERM to SIGKILL.
pub(super) const GRACE: Duration = Duration::from_secs(5);
/// A line that has had no newline for this long is shown and searched as it stands.
const UNFINISHED: Duration = Duration::from_millis(15);
/// For the last output of a process that has exited. What it left behind may hold the pipes open.
const LAST_OUTPUT: Duration = Duration::from_millis(25);

pub(super) struct Run {
    pub(super) name: String,
    pub(super) warnings: Vec<String>,
    /// The leader's pid and the way to the rest; `None` if it could not be started.
    spawned: Option<(u32, Members)>,
    state: watch::Sender<State>,
    /// When to kill the tree, once it has been asked to stop.
    kill_at: watch::Sender<Option<Instant>>,
}

impl Run {
    /// Starts `process`, numbering its log lines from `cursor`.
    pub(super) fn start(name: &str, process: &Process, cursor: u64) -> Arc<Self> {
        let checks = Checks::of(process);
        let tree = launch(process, &checks);
        let recognised = match &checks.frameworks[..] {
            [] => String::new(),
            frameworks => format!(", recognised as {}", frameworks.join(" and ")),
        };
        let mut state = State::new(checks, Instant::now(), cursor);
        match &tree {
            Ok(tree) => {
                let line = format!("Started with PID {}{recognised}", tree.pid());
                state.log.push(Source::System, &line);
            }
            Err(Hinted { error, hint }) => {
                state.log.push(Source::System, error);
                let (error, hint) = (error.clone(), hint.clone());
                state.ending = Some(Ending::NotSpawned { error, hint });
                state.gone = true;
            }
        }
        let run = Arc::new(Self {
            name: name.to_owned(),
            warnings: process.warnings.clone(),
            spawned: tree.as_ref().ok().map(|tree| (tree.pid(), tree.members())),
            state: watch::Sender::new(state),
            kill_at: watch::Sender::new(None),
        });
        if let Ok(tree) = tree {
            let job = Job::report(name, tree.pid());
            tokio::spawn(Arc::clone(&run).supervise(tree, job));
        }
        run
    }

    pub(super) fn state(&self) -> watch::Ref<'_, State> {
        self.state.borrow()
    }

    pub(super) fn changes(&self) -> watch::Receiver<State> {
        self.state.subscribe()
    }

    pub(super) fn update(&self, change: impl FnOnce(&mut State)) {
        self.state.send_modify(change);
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
        let live = self.spawned.filter(|_| !self.is_gone());
        live.map(|(_, members)| members.pids()).unwrap_or_default()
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
            readers.spawn(Arc::clone(&self).read(stdout, Source::Stdout));
            readers.spawn(Arc::clone(&self).read(stderr, Source::Stderr));
        }
        let mut kill_at = self.kill_at.subscribe();
        let exit = tokio::select! {
            exit = self.natural_end(&mut tree) => Some(exit),
            _ = kill_at.wait_for(Option::is_some) => None,
        };
        if let Some(exit) = exit {
            self.update(|state| state.exiting = true);
            drain(&mut readers).await;
            self.update(|state| state.log.push(Source::Exit, &format!("Ended with {exit}")));
            self.end(Ending::Exited(exit), GRACE);
        }
        loop {
            let deadline = kill_at.borrow_and_update().unwrap_or_else(Instant::now);
            let grace = deadline.saturating_duration_since(Instant::now());
            tokio::select! {
                () = tree.stop(Duration::ZERO, grace) => break,
                _ = kill_at.changed() => {}
            }
        }
        drain(&mut readers).await;
        drop(job);
        self.update(|state| {
            if exit.is_none() {
                state.log.push(Source::System, "Stopped");
            }
            state.gone = true;
        });
    }

    /// Waits for the command to fail, or to succeed and leave nothing running.
    async fn natural_end(&self, tree: &mut ProcessTree) -> Exit {
        let exit = tree.exited().await;
        let exited = Instant::now();
        while exit.success() && !tree.is_gone() {
            if !self.state().detached {
                self.update(|state| state.detached = true);
            }
            // No event tells of a daemon's end, so this looks often while it matters.
            let watched =
                self.state.receiver_count() > 0 || exited.elapsed() < Duration::from_secs(1);
            sleep(Duration::from_millis(if watched { 20 } else { 500 })).await;
        }
        exit
    }

    async fn read(self: Arc<Self>, mut stream: impl AsyncRead + Unpin, source: Source) {
        let mut splitter = Splitter::default();
        let mut buffer = vec![0; 64 * 1024];
        // When the unfinished line is next to be shown.
        let mut show_at = None;
        loop {
            let due = show_at.unwrap_or_else(tokio::time::Instant::now);
            tokio::select! {
                read = stream.read(&mut buffer) => {
                    let Ok(length @ 1..) = read else { break };
                    let bytes = &buffer[..length];
                    let now = Instant::now();
                    self.update(|state| {
                        splitter.feed(bytes, &mut |piece| state.take(source, piece, now));
                    });
                    if bytes.contains(&b'\n') {
                        show_at = None;
                    }
                    if !bytes.ends_with(b"\n") {
                        show_at.get_or_insert(tokio::time::Instant::now() + UNFINISHED);
                    }
                    // A flood must not keep requests waiting.
                    tokio::task::yield_now().await;
                }
                () = tokio::time::sleep_until(due), if show_at.is_some() => {
                    show_at = None;
                    self.update(|state| {
                        let now = Instant::now();
                        let text = splitter.peek(&mut |piece| state.take(source, piece, now));
                        state.log.set_unfinished(source, text.as_deref());
                    });
                }
            }
        }
        self.update(|state| {
            splitter.finish(&mut |piece| state.take(source, piece, Instant::now()))
        });
    }
}

async fn drain(readers: &mut JoinSet<()>) {
    let ended = async { while readers.join_next().await.is_some() {} };
    let _ = timeout(LAST_OUTPUT, ended).await;
}
