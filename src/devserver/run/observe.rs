//! The loop that drives a run's judge: it takes snapshots and sends requests, and decides nothing.

use std::collections::HashMap;
use std::convert::Infallible;
use std::time::{Duration, Instant};

use tokio::task::JoinSet;
use tokio::time::sleep_until;

use super::Run;
use crate::devserver::{edits, page};
use crate::process::start_time;

/// Between snapshots while a caller waits.
const WAITING_INTERVAL: Duration = Duration::from_millis(10);
/// Between checks that the run's processes are alive, which cost far less than a snapshot.
const LIVENESS_INTERVAL: Duration = Duration::from_secs(1);

pub(super) async fn observe(run: &Run) -> Infallible {
    let mut requests = JoinSet::new();
    let mut request_by_port = HashMap::new();
    let mut not_before = Instant::now();
    let (mut checked, mut searched) = (not_before, not_before);
    loop {
        let now = Instant::now();
        let mut is_due = now >= next_snapshot(run, not_before);
        if !is_due && now >= checked + LIVENESS_INTERVAL {
            is_due = run
                .state()
                .evidence()
                .pids()
                .any(|pid| start_time(pid).is_none());
            checked = now;
        }
        if is_due {
            run.observe();
            checked = Instant::now();
            // Where the system's tables are slow to read, they are read less often.
            not_before = now + WAITING_INTERVAL.max((checked - now) * 2);
        }
        // With no caller to tell of an edit, only the files say whether output is of a rebuild.
        if now >= searched + LIVENESS_INTERVAL && run.state().judge.suspects_edit_since(searched) {
            searched = now;
            if let Some(edit) = edits::latest(run.cwd.clone()).await {
                run.update(|state| state.judge.take_edit(edit.time, Instant::now()));
                run.observe();
            }
        }
        for request in run.update_quietly(|state| state.judge.begin_requests(Instant::now())) {
            let port = request.socket.port();
            let task = requests.spawn(async move { (page::fetch(&request).await, request) });
            // The socket that the older request went to is gone.
            if let Some(older) = request_by_port.insert(port, task) {
                older.abort();
            }
        }
        let wake = next_snapshot(run, not_before).min(checked + LIVENESS_INTERVAL);
        tokio::select! {
            Some(finished) = requests.join_next() => {
                if let Ok((answer, request)) = finished {
                    run.update(|state| state.take_answer(&request, answer, Instant::now()));
                }
            }
            () = run.activity.notified() => {}
            () = sleep_until(wake.into()) => {}
        }
    }
}

fn next_snapshot(run: &Run, not_before: Instant) -> Instant {
    if run.has_waiter() {
        not_before
    } else {
        run.state().judge.next_snapshot().max(not_before)
    }
}
