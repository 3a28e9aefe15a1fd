//! After the main loop: stops every child while the last answers are written.

use std::time::Duration;

use tokio::time::sleep;

use super::client::ClientStdio;
use super::processes::Processes;
use super::supervisor::StopPlan;
use crate::process::StopSignals;

/// How long a killed tree is waited for. If it takes longer, the guard sees to it.
const KILL_TIMEOUT: Duration = Duration::from_millis(70);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Urgency {
    EndOfInput,
    Signal,
}

impl Urgency {
    fn plan(self) -> StopPlan {
        let (term_after, kill_after) = match self {
            // Clients signal a server 2 s after closing its stdin, and kill it 2 s after that.
            Self::EndOfInput => (1000, 2000),
            // Claude Code kills a server 500 ms after its first signal.
            Self::Signal => (0, 250),
        };
        StopPlan {
            term_after: Duration::from_millis(term_after),
            kill_after: Duration::from_millis(kill_after),
        }
    }
}

pub(super) async fn run(
    client: &mut ClientStdio,
    processes: &mut Processes,
    signals: &mut StopSignals,
    mut urgency: Urgency,
) {
    loop {
        let (plan, unwritten) = (urgency.plan(), client.backlog());
        tokio::select! {
            _ = async { tokio::join!(processes.stop_all(plan), client.drain()) } => return,
            // A slow client that is still reading gets its last answer whole.
            () = sleep(plan.kill_after + KILL_TIMEOUT) => {
                if urgency == Urgency::Signal || client.backlog() == unwritten {
                    return;
                }
            }
            () = signals.recv(), if urgency != Urgency::Signal => urgency = Urgency::Signal,
        }
    }
}
