//! Follows a run until there is a verdict on it, sending the probes that this takes.

use std::time::{Duration, Instant};

use tokio::time::sleep_until;

use super::probe;
use super::ready::{Step, Verdict, Wait};
use super::run::{Ending, Run};

/// Time for a socket that is up to answer.
const GLANCE: Duration = Duration::from_millis(150);

/// How a wait ended.
pub(super) enum End {
    Verdict(Verdict),
    Over(Ending),
    Timeout,
}

/// Waits for `run` to be ready or, from the cursor `since`, to rebuild.
pub(super) async fn wait(run: &Run, since: Option<u64>, mut limit: Duration) -> End {
    // A socket that has answered before is given the time to do so again.
    if since.is_none() && run.state().evidence.answer.is_some() {
        limit = limit.max(GLANCE);
    }
    let wait = Wait::new(&run.state().evidence, since, Instant::now());
    follow(run, wait, limit).await
}

/// The readiness of `run`, taking an earlier answer from its socket as still good.
pub(super) async fn glance(run: &Run) -> End {
    let started = run.state().evidence.started;
    let wait = Wait::new(&run.state().evidence, None, started);
    let limit = match wait.step(&run.state().evidence, Instant::now()) {
        Step::Probe => GLANCE,
        _ => Duration::ZERO,
    };
    follow(run, wait, limit).await
}

async fn follow(run: &Run, wait: Wait, limit: Duration) -> End {
    let deadline = Instant::now() + limit;
    let mut changes = run.changes();
    let mut probing = None;
    loop {
        let now = Instant::now();
        let step = {
            let state = changes.borrow_and_update();
            if let Some(ending) = &state.ending {
                return End::Over(ending.clone());
            }
            if state.exiting {
                Step::Pause(None)
            } else {
                wait.step(&state.evidence, now)
            }
        };
        let wake = match step {
            Step::Done(verdict) => return End::Verdict(verdict),
            Step::Gather(_, verdict) if now >= deadline => return End::Verdict(verdict),
            _ if now >= deadline => return End::Timeout,
            Step::Gather(time, _) | Step::Pause(Some(time)) => time.min(deadline),
            Step::Pause(None) => deadline,
            Step::Probe => {
                if probing.is_none() {
                    let question = wait.probe(&run.state().evidence);
                    probing =
                        question.map(|question| Box::pin(probe::until_answered(run, question)));
                }
                deadline
            }
        };
        tokio::select! {
            Some(answer) = async { Some(probing.as_mut()?.await) } => {
                probing = None;
                run.update(|state| state.evidence.record(answer));
            }
            _ = changes.changed() => {}
            () = sleep_until(wake.into()) => {}
        }
    }
}
