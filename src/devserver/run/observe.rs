//! The loop that drives a run's judge: it takes snapshots and sends requests, and decides nothing.

use std::convert::Infallible;
use std::time::{Duration, Instant};

use tokio::task::JoinSet;
use tokio::time::sleep_until;

use super::{Life, Run};
use crate::devserver::ready::RunSnapshot;
use crate::devserver::{edits, page};
use crate::process::{cpu_time, sockets, start_time};

/// Between snapshots while a caller waits.
const WAITING_INTERVAL: Duration = Duration::from_millis(10);
/// Between checks that the run's processes are alive, which cost far less than a snapshot.
const LIVENESS_INTERVAL: Duration = Duration::from_secs(1);

impl Run {
    pub(super) async fn observe(&self) -> Infallible {
        let (mut requests, mut changes) = (JoinSet::new(), self.state.subscribe());
        let [mut not_before, mut checked, mut searched] = [Instant::now(); 3];
        loop {
            let now = Instant::now();
            let mut is_due = now >= self.next_snapshot(not_before);
            if !is_due && now >= checked + LIVENESS_INTERVAL {
                let has_exited = |pid: &u32| start_time(*pid).is_none();
                (is_due, checked) = (self.state().judge.pids.living.keys().any(has_exited), now);
            }
            if is_due {
                self.take_snapshot();
                checked = Instant::now();
                // Where the system's tables are slow to read, they are read less often.
                not_before = now + WAITING_INTERVAL.max((checked - now) * 2);
            }
            // With no caller to tell of an edit, only the files say whether output is of a rebuild.
            let may_search = now >= searched + LIVENESS_INTERVAL;
            if may_search && self.state().judge.suspects_edit_since(searched) {
                searched = now;
                if let Some(edit) = edits::latest(&self.process.cwd).await {
                    self.update(|state, now| state.judge.take_edit(edit.time, now));
                    self.take_snapshot();
                }
            }
            for request in self.update_quietly(|state, now| state.judge.begin_requests(now)) {
                requests.spawn(async move { (page::fetch(&request).await, request) });
            }
            let wake = self.next_snapshot(not_before);
            changes.mark_unchanged();
            tokio::select! {
                Some(finished) = requests.join_next() => {
                    if let Ok((answer, request)) = finished {
                        self.update(|state, now| state.judge.take_answer(&request, answer, now));
                    }
                }
                // Output, or a new waiter, can bring the next snapshot forward.
                _ = changes.changed() => {}
                () = sleep_until(wake.min(checked + LIVENESS_INTERVAL).into()) => {}
            }
        }
    }

    fn next_snapshot(&self, not_before: Instant) -> Instant {
        match self.waiters.is_closed() {
            true => self.state().judge.next_snapshot().max(not_before),
            false => not_before,
        }
    }

    /// Takes a snapshot now, so that the verdict is current.
    pub(super) fn take_snapshot(&self) {
        let Some((leader, _)) = self.spawned.filter(|_| self.is_alive()) else {
            return;
        };
        let pids = self.pids();
        let snapshot = RunSnapshot {
            listeners: sockets::still_held_by(&pids, &self.state().listeners),
            cpu: cpu_time(&pids),
            pids,
        };
        self.update(|state, now| {
            // Once the command has exited, that is about to tell more than a snapshot would.
            let has_daemon = state.life == Life::Detached && !snapshot.pids.is_empty();
            if has_daemon || snapshot.pids.contains(&leader) {
                state.judge.take_snapshot(&snapshot, now);
                state.listeners = snapshot.listeners;
            }
        });
    }
}
