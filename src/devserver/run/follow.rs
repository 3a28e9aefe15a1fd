//! Follows a run until a caller is to be answered.

use std::time::{Duration, Instant};

use super::{Ending, Run};
use crate::devserver::edits;
use crate::devserver::ready::{Conclusion, Goal, Verdict, Wait};

impl Run {
    /// Waits for `goal`, or for the run to end. [`Wait::begin`] explains `path` and `timeout`.
    pub(crate) async fn wait(
        &self,
        goal: Goal,
        path: Option<String>,
        timeout: Option<Duration>,
    ) -> Result<Conclusion, Ending> {
        let _waiter = self.add_waiter();
        let edit = match goal {
            Goal::Start => None,
            Goal::Verdict | Goal::Rebuild(_) => edits::latest(self.cwd.clone()).await,
        };
        let mut wait = self.update(|state| {
            let wait = Wait::begin(&mut state.judge, goal, edit, path, timeout, Instant::now());
            state.conclude(Instant::now());
            wait
        });
        let mut changes = self.changes();
        self.observe();
        // While there is a waiter, each snapshot is a change, so no timer is needed here.
        loop {
            let end = self.update_quietly(|state| match &state.ending {
                Some(ending) => Some(Err(ending.clone())),
                None if state.exiting => None,
                None => wait.step(&mut state.judge, Instant::now()).map(Ok),
            });
            if let Some(end) = end {
                return end;
            }
            let _ = changes.changed().await;
        }
    }

    /// Brings the verdict up to date. One that is not good is checked as a wait would check it.
    pub(crate) async fn refresh(&self) {
        self.observe();
        let is_good = matches!(
            self.state().judge.verdict,
            Verdict::Ready | Verdict::Unjudged
        );
        if !is_good || self.state().exiting {
            let _ = self.wait(Goal::Verdict, None, Some(Duration::ZERO)).await;
        }
    }
}
