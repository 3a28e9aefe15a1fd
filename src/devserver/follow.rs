//! Follows a run until a caller is to be answered.

use std::time::{Duration, Instant};

use tokio::time::timeout;

use super::edits;
use super::ready::{Edit, Goal, Mode, Pending, Step, Verdict, Wait};
use super::run::{Ending, Run, State};

/// How long a list waits for a verdict that is about to come.
const REFRESH_TIMEOUT: Duration = Duration::from_millis(150);

/// What a caller asks.
pub(super) struct Question {
    pub(super) goal: Goal,
    /// A path to request besides the usual pages.
    pub(super) path: Option<String>,
    /// In place of the process's own.
    pub(super) timeout: Option<Duration>,
}

/// How a wait ended.
pub(super) enum End {
    /// The verdict, and the edit that it does not cover, if there is one.
    Verdict(Verdict, Option<Edit>),
    Over(Ending),
    Timeout,
}

/// The outcome of a restart. A command of which nothing is known is not waited for.
pub(super) async fn restart(run: &Run) -> End {
    let is_unrecognised = run.state().checks().mode == Mode::Unrecognised;
    if is_unrecognised && run.state().ending.is_none() {
        return End::Verdict(Verdict::Unjudged, None);
    }
    start(run).await
}

/// Waits for the outcome of a start, for as long as the process's settings say.
pub(super) async fn start(run: &Run) -> End {
    let question = Question {
        goal: Goal::Start,
        path: None,
        timeout: None,
    };
    wait(run, question).await
}

pub(super) async fn wait(
    run: &Run,
    Question {
        goal,
        path,
        timeout,
    }: Question,
) -> End {
    let _waiter = run.add_waiter();
    let edit = match goal {
        Goal::Start => None,
        Goal::Verdict | Goal::Rebuild(_) => edits::latest(run.cwd.clone()).await,
    };
    let mut wait = Wait::new(goal, edit, timeout, Instant::now());
    run.update_quietly(|state| wait.begin(&mut state.judge, path));
    let mut changes = run.changes();
    run.observe();
    // While there is a waiter, each snapshot is a change, so no timer is needed here.
    loop {
        let end = run.update_quietly(|state| {
            if state.ending.is_some() || state.exiting {
                return state.ending.clone().map(End::Over);
            }
            match wait.step(&mut state.judge, Instant::now()) {
                Step::Answer => {
                    let unbuilt = wait.unbuilt_edit(&state.judge).cloned();
                    Some(End::Verdict(state.judge.verdict().clone(), unbuilt))
                }
                Step::Unjudged => Some(End::Verdict(Verdict::Unjudged, None)),
                Step::TimedOut => Some(End::Timeout),
                Step::Pause => None,
            }
        });
        if let Some(end) = end {
            return end;
        }
        let _ = changes.changed().await;
    }
}

/// Brings the verdict up to date, and gives one that is about to come the time to.
pub(super) async fn refresh(run: &Run) {
    let _waiter = run.add_waiter();
    run.observe();
    let is_near = |state: &State| {
        let is_checking = matches!(
            state.judge.verdict(),
            Verdict::Pending(Pending::Settle | Pending::Answer(_))
        );
        state.ending.is_none() && (is_checking || state.exiting)
    };
    let _ = timeout(
        REFRESH_TIMEOUT,
        run.changes().wait_for(|state| !is_near(state)),
    )
    .await;
}
