//! Reads one stream of a run's output into its state.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::time::sleep_until;

use super::{Run, RunState};
use crate::devserver::log::{Source, Splitter};

/// A line that has had no newline for this long is shown and searched as it stands.
const UNFINISHED_DELAY: Duration = Duration::from_millis(15);

pub(super) async fn read(run: Arc<Run>, mut stream: impl AsyncRead + Unpin, source: Source) {
    let mut splitter = Splitter::default();
    let mut buffer = vec![0; 64 * 1024];
    // When the unfinished line is next to be shown.
    let mut show_at = None;
    loop {
        let due = show_at.unwrap_or_else(Instant::now);
        tokio::select! {
            read = stream.read(&mut buffer) => {
                let Ok(length @ 1..) = read else { break };
                let bytes = &buffer[..length];
                take(&run, |state, now| {
                    splitter.feed(bytes, &mut |piece| state.take_output(source, piece, now));
                });
                if bytes.contains(&b'\n') {
                    show_at = None;
                }
                if !bytes.ends_with(b"\n") {
                    show_at.get_or_insert(Instant::now() + UNFINISHED_DELAY);
                }
                // A flood must not keep requests waiting.
                tokio::task::yield_now().await;
            }
            () = sleep_until(due.into()), if show_at.is_some() => {
                show_at = None;
                take(&run, |state, now| {
                    let text = splitter.peek(&mut |piece| state.take_output(source, piece, now));
                    state.log.set_unfinished(source, text.as_deref());
                });
            }
        }
    }
    take(&run, |state, now| {
        splitter.finish(&mut |piece| state.take_output(source, piece, now));
    });
}

fn take(run: &Run, output: impl FnOnce(&mut RunState, Instant)) {
    run.update(|state| {
        let now = Instant::now();
        output(state, now);
        state.conclude(now);
    });
    run.activity.notify_one();
}
