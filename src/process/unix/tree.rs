//! A child that leads its own process group, and the steps that end the whole of it.
//!
//! Invariant: the leader is reaped only once the whole tree is gone. Until then its zombie keeps
//! the group's id from being reused, so a signal can never reach a stranger.

use std::time::Duration;
use std::{io, thread};

use rustix::io::Errno;
use rustix::process::{WaitId, WaitIdOptions, waitid};
use tokio::process::{Child, ChildStderr, ChildStdin, ChildStdout, Command};
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::sync::oneshot;
use tokio::time::{Instant, sleep, timeout, timeout_at};

use super::guard::{self, GuardEntry};
use super::set::{ProcessSet, to_pid};
use crate::process::stopping::{KILL_TIMEOUT, KillScope, StopSignal};
use crate::process::{Exit, table};

/// Lists a tree's processes for someone who does not hold the tree. Stale once the tree is gone.
#[derive(Clone, Copy)]
pub(crate) struct Members(ProcessSet);

impl Members {
    pub(crate) fn pids(self) -> Vec<u32> {
        self.0.living()
    }

    /// Also lists the parts that have detached themselves, where those can be told.
    pub(crate) fn with_detached(self) -> Vec<u32> {
        table::select(self.0.group, self.0.mark)
    }
}

/// A child and what it starts. Dropping it kills whatever is left.
pub(crate) struct ProcessTree {
    /// The guard's record of this tree; `None` once the tree is gone.
    guard_entry: Option<GuardEntry>,
    child: Child,
    pid: u32,
    set: ProcessSet,
    child_signals: Signal,
    exit: Option<Exit>,
    stop_signal: StopSignal,
    terminated: bool,
    /// Whether the process table shows no member, if a thread is finding that out.
    look: Option<oneshot::Receiver<bool>>,
}

impl ProcessTree {
    /// Starts `command`, whose stdio, environment and working directory the caller has set.
    pub(crate) fn spawn(mut command: Command, scope: KillScope) -> io::Result<Self> {
        let child_signals = signal(SignalKind::child())?;
        let mut guard_entry = GuardEntry::register(&mut command, scope);
        if let Some(mark) = guard_entry.mark() {
            table::set_mark(&mut command, mark);
        }
        if scope == KillScope::Detached {
            // Orphans come to this process, to be reaped at once whatever init does.
            #[cfg(target_os = "linux")]
            let _ = rustix::process::set_child_subreaper(Some(rustix::process::getpid()));
        }
        let child = command.process_group(0).spawn()?;
        let pid = child.id().ok_or(io::ErrorKind::NotFound)?;
        Ok(Self {
            set: guard_entry.started(pid),
            guard_entry: Some(guard_entry),
            child,
            pid,
            child_signals,
            exit: None,
            stop_signal: StopSignal::Term,
            terminated: false,
            look: None,
        })
    }

    pub(crate) fn pid(&self) -> u32 {
        self.pid
    }

    /// Has [`Self::stop`] send `signal` in place of SIGTERM.
    pub(crate) fn set_stop_signal(&mut self, signal: StopSignal) {
        self.stop_signal = signal;
    }

    pub(crate) fn take_stdio(
        &mut self,
    ) -> (Option<ChildStdin>, Option<ChildStdout>, Option<ChildStderr>) {
        let child = &mut self.child;
        (child.stdin.take(), child.stdout.take(), child.stderr.take())
    }

    pub(crate) fn members(&self) -> Members {
        Members(self.set)
    }

    /// Waits for the leader alone. Cancel-safe, and may be called again.
    pub(crate) async fn exited(&mut self) -> Exit {
        loop {
            if let Some(exit) = self.exit {
                return exit;
            }
            self.exit = self.peek_exit();
            if self.exit.is_some() {
                self.is_gone().await;
            } else {
                self.child_signals.recv().await;
                guard::replace_if_killed();
                if self.set.scope == KillScope::Detached {
                    // Reaps the orphans that were adopted.
                    self.set.living();
                }
            }
        }
    }

    /// Whether nothing is left of the tree. Only true after [`Self::exited`] has returned.
    /// Cancel-safe.
    pub(crate) async fn is_gone(&mut self) -> bool {
        if self.guard_entry.is_some() && self.exit.is_some() && self.has_no_members().await {
            // For a member that the process table hides; the leader still holds the id.
            self.set.kill();
            self.guard_entry = None;
            let _ = self.child.try_wait();
        }
        self.guard_entry.is_none()
    }

    /// Returns once the whole tree is gone, sending SIGTERM after `term_after` and SIGKILL after
    /// `kill_after`. Cancel-safe: a later call goes on with its own times, and no second SIGTERM.
    pub(crate) async fn stop(&mut self, term_after: Duration, kill_after: Duration) {
        let began = Instant::now();
        if !self.terminated && term_after < kill_after {
            if !term_after.is_zero() && timeout(term_after, self.gone()).await.is_ok() {
                return;
            }
            if self.guard_entry.is_some() {
                self.set.terminate(self.stop_signal);
                self.terminated = true;
            }
        }
        if timeout_at(began + kill_after, self.gone()).await.is_ok() {
            return;
        }
        let killed = Instant::now();
        // Again and again, since a detached part can fork between being found and being killed.
        while self.guard_entry.is_some() && killed.elapsed() < KILL_TIMEOUT {
            self.set.kill();
            let _ = timeout(Duration::from_millis(50), self.gone()).await;
        }
        if self.guard_entry.is_some() {
            tracing::warn!("could not stop the processes {:?}", self.set.living());
        }
    }

    /// No event tells of a grandchild's end, so this looks often at first and then less so.
    async fn gone(&mut self) {
        self.exited().await;
        let began = Instant::now();
        while !self.is_gone().await {
            let pause = began.elapsed() / 16;
            sleep(pause.clamp(Duration::from_millis(1), Duration::from_millis(10))).await;
        }
    }

    /// Reading the whole process table takes too long for the loop, so a thread does it.
    async fn has_no_members(&mut self) -> bool {
        let set = self.set;
        let look = self.look.get_or_insert_with(|| {
            let (done, look) = oneshot::channel();
            let _ = thread::Builder::new().spawn(move || done.send(set.is_gone()));
            look
        });
        let seen = look.await;
        self.look = None;
        // No thread could be had.
        seen.unwrap_or_else(|_| set.is_gone())
    }

    /// Reads the leader's status without reaping it.
    fn peek_exit(&mut self) -> Option<Exit> {
        let options = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
        match waitid(WaitId::Pid(to_pid(self.pid)?), options) {
            Ok(None) | Err(Errno::INTR) => None,
            Ok(Some(status)) => (status.exit_status().map(Exit::Code))
                .or_else(|| status.terminating_signal().map(Exit::Signal)),
            Err(_) => {
                self.set.group = None;
                Some(Exit::Unknown)
            }
        }
    }
}

impl Drop for ProcessTree {
    fn drop(&mut self) {
        if self.guard_entry.is_some() {
            self.set.kill();
        }
    }
}

#[cfg(test)]
mod tests {
    use std::process::Stdio;

    use tokio::io::{AsyncBufReadExt, BufReader};

    use super::*;
    use crate::process::{shell, start_time};

    const NEVER: Duration = Duration::from_secs(600);

    /// Starts `script`, and waits for the pid that it prints once it is set up.
    async fn start(script: &str, scope: KillScope) -> (ProcessTree, u32) {
        let mut command = shell(script);
        command.stdin(Stdio::null()).stdout(Stdio::piped());
        let mut tree = ProcessTree::spawn(command, scope).unwrap();
        let mut lines = BufReader::new(tree.take_stdio().1.unwrap()).lines();
        let pid = lines.next_line().await.unwrap().unwrap().parse().unwrap();
        (tree, pid)
    }

    #[tokio::test]
    async fn the_exit_can_be_asked_for_twice() {
        let (mut tree, _) = start("echo $$; exit 3", KillScope::Group).await;
        assert_eq!(tree.exited().await.to_string(), "exit status 3");
        assert_eq!(tree.exited().await.code(), Some(3));
        assert!(tree.is_gone().await);
    }

    #[tokio::test]
    async fn stop_waits_for_a_grandchild_that_outlives_the_leader() {
        let script = "trap '' TERM; sleep 600 & echo $!";
        let (mut tree, grandchild) = start(script, KillScope::Group).await;
        assert!(tree.exited().await.success());
        assert_eq!(tree.members().pids(), [grandchild]);
        tree.stop(Duration::ZERO, Duration::from_millis(20)).await;
        assert_eq!(start_time(grandchild), None);
    }

    #[cfg(target_os = "linux")]
    #[tokio::test]
    async fn the_process_table_is_not_read_on_the_loop() {
        let bytes_read = || {
            let counts = std::fs::read_to_string("/proc/thread-self/io").unwrap();
            let count = counts.split_whitespace().nth(1).unwrap();
            count.parse::<usize>().unwrap()
        };
        let script = "for _ in $(seq 50); do sleep 600 & done; echo $!";
        let (mut tree, member) = start(script, KillScope::Group).await;
        let entry = std::fs::read(format!("/proc/{member}/stat")).unwrap();
        let before = bytes_read();
        tree.exited().await;
        assert!(!tree.is_gone().await);
        assert!(bytes_read() - before < 25 * entry.len());
    }

    #[tokio::test]
    async fn a_cancelled_stop_goes_on_with_shorter_times() {
        let (mut tree, _) = start("trap '' TERM; echo $$; sleep 600", KillScope::Group).await;
        let patient = timeout(Duration::from_millis(5), tree.stop(Duration::ZERO, NEVER));
        assert!(patient.await.is_err());
        tree.stop(Duration::ZERO, Duration::ZERO).await;
        assert_eq!(tree.exited().await.to_string(), "signal 9 (SIGKILL)");
    }

    #[tokio::test]
    async fn a_suspended_child_is_woken_to_end() {
        let (mut tree, _) = start("echo $$; exec sleep 600", KillScope::Group).await;
        let pid = to_pid(tree.pid()).unwrap();
        rustix::process::kill_process(pid, rustix::process::Signal::STOP).unwrap();
        tree.stop(Duration::ZERO, NEVER).await;
        assert_eq!(tree.exited().await, Exit::Signal(libc::SIGTERM));
    }

    #[tokio::test]
    async fn a_server_that_its_launcher_moves_to_another_group_is_known_and_stopped() {
        let script = "exec bash -c 'set -m; sleep 600 & echo $!; wait'";
        let (mut tree, server) = start(script, KillScope::Group).await;
        assert_eq!(table::group_of(server), Some(server));
        assert!(tree.members().with_detached().contains(&server));
        let family = crate::process::family(server);
        assert!(family.iter().map(|it| it.0).eq([tree.pid(), server]));
        tree.stop(Duration::ZERO, NEVER).await;
        let ended = async {
            while start_time(server).is_some() {
                tokio::task::yield_now().await;
            }
        };
        timeout(Duration::from_secs(60), ended).await.unwrap();
    }

    #[cfg(target_os = "linux")]
    #[tokio::test]
    async fn only_the_wider_scope_stops_a_daemon() {
        let script = "setsid env -i /bin/sh -c 'echo $$; exec sleep 600' &";
        let (mut narrow, spared) = start(script, KillScope::Group).await;
        let (mut wide, stopped) = start(script, KillScope::Detached).await;
        narrow.stop(Duration::ZERO, NEVER).await;
        wide.stop(Duration::ZERO, NEVER).await;
        assert_eq!(start_time(stopped), None);
        assert!(start_time(spared).is_some());
        rustix::process::kill_process(to_pid(spared).unwrap(), rustix::process::Signal::KILL)
            .unwrap();
    }
}
