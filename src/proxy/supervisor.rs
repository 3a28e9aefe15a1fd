//! The task that sees one process through: its output, its exit, and the end of its whole tree.

use std::time::Duration;

use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use crate::process::ProcessTree;
use crate::router::Generation;
use crate::state::log;

/// How long output is waited for after an exit. It ends at once unless a grandchild holds the pipe.
const LAST_OUTPUT: Duration = Duration::from_millis(100);
/// A process that has closed one of its pipes is most often exiting, and its status says more.
const EXITING: Duration = Duration::from_secs(1);

pub(super) type Reports = mpsc::Sender<(Generation, Report)>;

pub(super) enum Report {
    Printed(Vec<u8>),
    Exited { success: bool, how: String },
    Gone,
}

pub(super) enum Order {
    /// It can no longer serve, for this reason, whether or not it exits.
    GiveUp(&'static str),
    /// A later plan replaces an earlier one.
    Stop(StopPlan),
}

#[derive(Clone, Copy)]
pub(super) struct StopPlan {
    pub(super) term_after: Duration,
    pub(super) kill_after: Duration,
}

impl StopPlan {
    pub(super) const fn in_millis(term_after: u64, kill_after: u64) -> Self {
        Self {
            term_after: Duration::from_millis(term_after),
            kill_after: Duration::from_millis(kill_after),
        }
    }
}

pub(super) struct Supervisor {
    pub(super) child: Generation,
    pub(super) tree: ProcessTree,
    pub(super) orders: mpsc::UnboundedReceiver<Order>,
    pub(super) reports: Reports,
    pub(super) printers: JoinSet<()>,
}

impl Supervisor {
    /// Sends what comes from `pipe` to the log, and to the state machine for its error messages.
    pub(super) fn print(&mut self, pipe: Option<impl AsyncRead + Unpin + Send + 'static>) {
        if let Some(pipe) = pipe {
            self.printers
                .spawn(relay_to_log(pipe, Some((self.child, self.reports.clone()))));
        }
    }

    pub(super) async fn run(mut self) {
        let Some(mut plan) = self.await_stop().await else {
            return;
        };
        loop {
            tokio::select! {
                () = self.tree.stop(plan.term_after, plan.kill_after) => break,
                Some(order) = self.orders.recv() => if let Order::Stop(sooner) = order {
                    plan = sooner;
                },
            }
        }
        self.await_last_output().await;
        // A daemon that has detached may go on printing, and must not find its pipe closed.
        self.printers.detach_all();
        self.report(Report::Gone).await;
    }

    async fn await_stop(&mut self) -> Option<StopPlan> {
        let mut lost = None;
        let (success, how) = loop {
            tokio::select! {
                exit = self.tree.exited() => break (exit.success(), exit.to_string()),
                () = sleep(EXITING), if lost.is_some() => break (false, String::from(lost?)),
                order = self.orders.recv() => match order? {
                    Order::GiveUp(reason) => lost = lost.or(Some(reason)),
                    Order::Stop(plan) => return Some(plan),
                },
            }
        };
        self.await_last_output().await;
        self.report(Report::Exited { success, how }).await;
        loop {
            if let Order::Stop(plan) = self.orders.recv().await? {
                return Some(plan);
            }
        }
    }

    async fn await_last_output(&mut self) {
        let _ = timeout(LAST_OUTPUT, async {
            while self.printers.join_next().await.is_some() {}
        })
        .await;
    }

    async fn report(&mut self, report: Report) {
        let _ = self.reports.send((self.child, report)).await;
    }
}

/// Copies `pipe` to the log until it ends, with a copy for `listener` if there is one.
pub(super) async fn relay_to_log(
    mut pipe: impl AsyncRead + Unpin,
    listener: Option<(Generation, Reports)>,
) {
    let mut bytes = Vec::with_capacity(32 * 1024);
    while let Ok(1..) = pipe.read_buf(&mut bytes).await {
        log::relay(&bytes);
        if let Some((child, reports)) = &listener {
            let _ = reports.send((*child, Report::Printed(bytes.clone()))).await;
        }
        bytes.clear();
        while log::is_congested() {
            sleep(Duration::from_millis(1)).await;
        }
    }
}
