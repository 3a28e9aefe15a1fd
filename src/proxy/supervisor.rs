//! A child's process, and the task that sees it through: its stderr, its exit, and the end of its tree.

use std::io;
use std::process::Stdio;
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::process::{ChildStderr, ChildStdin, ChildStdout, Command};
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use crate::explain::Fault;
use crate::process::{KillScope, Members, PIPE_DELAY, ProcessTree};
use crate::secret::{Redacted, Redactor};
use crate::state::log;
use crate::watch::Generation;

/// How long output is waited for after an exit. It ends at once unless a grandchild holds the pipe.
const OUTPUT_TIMEOUT: Duration = Duration::from_millis(100);
/// A process that has closed one of its pipes is most often exiting, and its status says more.
const EXIT_TIMEOUT: Duration = Duration::from_secs(1);

pub(super) type NewsSender = mpsc::Sender<(Generation, ProcessNews)>;

pub(super) enum ProcessNews {
    Printed(Redacted),
    Exited(Fault),
    Gone,
}

#[derive(Clone, Copy)]
pub(super) struct StopPlan {
    pub(super) term_after: Duration,
    pub(super) kill_after: Duration,
}

impl StopPlan {
    /// This plan, shortened to end within `limit`.
    pub(super) fn within(self, limit: Duration) -> Self {
        let kill_after = self.kill_after.min(limit);
        Self {
            term_after: self.term_after.min(kill_after / 2),
            kill_after,
        }
    }
}

/// The handle on a running supervisor.
pub(super) struct Process {
    pub(super) pid: u32,
    pub(super) members: Members,
    /// Kept open for an HTTP server, since some exit at the end of their input.
    _stdin: Option<ChildStdin>,
    orders: mpsc::UnboundedSender<Order>,
    has_given_up: bool,
}

enum Order {
    RelayOutput,
    GiveUp(Fault),
    Stop(StopPlan),
}

impl Process {
    /// Returns the pipes too, if they carry the protocol.
    pub(super) fn spawn(
        child: Generation,
        mut command: Command,
        is_stdio: bool,
        news_to: NewsSender,
        redactor: Redactor,
    ) -> io::Result<(Self, Option<(ChildStdin, ChildStdout)>)> {
        command.stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut tree = ProcessTree::spawn(command, KillScope::Group)?;
        let (pid, (mut stdin, mut stdout, stderr)) = (tree.pid(), tree.take_stdio());
        let pipes = is_stdio.then(|| stdin.take().zip(stdout.take())).flatten();
        let (order_to, orders) = mpsc::unbounded_channel();
        let supervisor = Supervisor {
            child,
            tree,
            orders,
            news_to,
            redactor,
            unread: (stdout, stderr),
            printers: JoinSet::new(),
        };
        let process = Self {
            pid,
            members: supervisor.tree.members(),
            _stdin: stdin,
            orders: order_to,
            has_given_up: false,
        };
        tokio::spawn(supervisor.run());
        Ok((process, pipes))
    }

    /// Until this is called, what the process prints stays in its pipes.
    pub(super) fn relay_output(&self) {
        let _ = self.orders.send(Order::RelayOutput);
    }

    /// The process can no longer serve. `fault` is reported unless it exits soon.
    pub(super) fn give_up(&mut self, fault: Fault) {
        if !std::mem::replace(&mut self.has_given_up, true) {
            let _ = self.orders.send(Order::GiveUp(fault));
        }
    }

    /// A later plan replaces an earlier one, unless that was to kill at once.
    pub(super) fn stop(&self, plan: StopPlan) {
        let _ = self.orders.send(Order::Stop(plan));
    }
}

struct Supervisor {
    child: Generation,
    tree: ProcessTree,
    orders: mpsc::UnboundedReceiver<Order>,
    news_to: NewsSender,
    redactor: Redactor,
    /// The pipes for the log, until [`Order::RelayOutput`].
    unread: (Option<ChildStdout>, Option<ChildStderr>),
    printers: JoinSet<()>,
}

impl Supervisor {
    /// Sends what comes from `pipe` to the log, and to the state machine for its error messages.
    fn print(&mut self, pipe: Option<impl AsyncRead + Unpin + Send + 'static>) {
        if let Some(pipe) = pipe {
            self.printers.spawn(relay_to_log(
                pipe,
                self.redactor.clone(),
                Some((self.child, self.news_to.clone())),
            ));
        }
    }

    async fn run(mut self) {
        let Some(mut plan) = self.await_stop().await else {
            return;
        };
        loop {
            tokio::select! {
                () = self.tree.stop(plan.term_after, plan.kill_after) => break,
                Some(order) = self.orders.recv(), if !plan.kill_after.is_zero() => if let Order::Stop(sooner) = order {
                    plan = sooner;
                },
            }
        }
        self.await_last_output().await;
        // A daemon that has detached may go on printing, and must not find its pipe closed.
        self.printers.detach_all();
        self.tell(ProcessNews::Gone).await;
    }

    async fn await_stop(&mut self) -> Option<StopPlan> {
        let mut given_up = None;
        let fault = loop {
            // Orders come first, or a quick exit would be reported without its output.
            tokio::select! {
                biased;
                order = self.orders.recv() => match order? {
                    Order::RelayOutput => {
                        let (stdout, stderr) = std::mem::take(&mut self.unread);
                        self.print(stderr);
                        self.print(stdout);
                    }
                    Order::GiveUp(fault) => given_up = Some(fault),
                    Order::Stop(plan) => return Some(plan),
                },
                exit = self.tree.exited() => break Fault::Exited(exit),
                () = sleep(EXIT_TIMEOUT), if given_up.is_some() => break given_up?,
            }
        };
        self.await_last_output().await;
        self.tell(ProcessNews::Exited(fault)).await;
        loop {
            if let Order::Stop(plan) = self.orders.recv().await? {
                return Some(plan);
            }
        }
    }

    async fn await_last_output(&mut self) {
        let _ = timeout(OUTPUT_TIMEOUT + PIPE_DELAY, async {
            while self.printers.join_next().await.is_some() {}
        })
        .await;
    }

    async fn tell(&mut self, news: ProcessNews) {
        let _ = self.news_to.send((self.child, news)).await;
    }
}

/// Copies `pipe` to the log until it ends, with a copy for `listener` if there is one.
pub(super) async fn relay_to_log(
    mut pipe: impl AsyncRead + Unpin,
    redactor: Redactor,
    listener: Option<(Generation, NewsSender)>,
) {
    let (mut bytes, mut has_ended) = (Vec::new(), false);
    while !has_ended {
        bytes.reserve(32 * 1024);
        has_ended = !matches!(pipe.read_buf(&mut bytes).await, Ok(1..));
        let printed = if has_ended {
            redactor.redact(std::mem::take(&mut bytes))
        } else {
            redactor.redact_so_far(&mut bytes)
        };
        if printed.as_bytes().is_empty() {
            continue;
        }
        log::relay(&printed);
        if let Some((child, news_to)) = &listener {
            let _ = news_to.send((*child, ProcessNews::Printed(printed))).await;
        }
        while log::is_congested() {
            sleep(Duration::from_millis(1)).await;
        }
    }
}
