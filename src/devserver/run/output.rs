//! Reads one stream of a run's output into its judge.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::time::sleep_until;

use super::Run;
use crate::devserver::log::{LogSource, Splitter};

/// A line that has had no newline for this long is shown and searched as it stands.
const UNFINISHED_DELAY: Duration = Duration::from_millis(15);

impl Run {
    pub(super) async fn read(self: Arc<Self>, mut pipe: impl AsyncRead + Unpin, source: LogSource) {
        let (mut splitter, mut buffer) = (Splitter::default(), vec![0; 64 * 1024]);
        // When the unfinished line is next to be shown.
        let mut show_at = None;
        loop {
            let due = show_at.unwrap_or_else(Instant::now);
            tokio::select! {
                read = pipe.read(&mut buffer) => {
                    let Ok(length @ 1..) = read else { break };
                    let bytes = &buffer[..length];
                    self.update(|state, now| {
                        splitter.feed(bytes, &mut |it| state.judge.take_output(source, it, now));
                    });
                    show_at.take_if(|_| bytes.contains(&b'\n'));
                    if !bytes.ends_with(b"\n") {
                        show_at.get_or_insert(Instant::now() + UNFINISHED_DELAY);
                    }
                    // A flood must not keep requests waiting.
                    tokio::task::yield_now().await;
                }
                () = sleep_until(due.into()), if show_at.is_some() => {
                    show_at = None;
                    self.update(|state, now| {
                        let text = splitter.peek(&mut |it| state.judge.take_output(source, it, now));
                        state.judge.log.set_unfinished(source, text.as_deref());
                    });
                }
            }
        }
        self.update(|state, now| {
            splitter.finish(&mut |it| state.judge.take_output(source, it, now));
        });
    }
}
