//! Stays awake for a moment when the next line is about to come.
//!
//! Being woken costs more than all else that the proxy does for a small message. So a peer that
//! spoke within the moment last time is polled for, and any slower one is slept for as usual.

use std::thread;
use std::time::{Duration, Instant};

const MOMENT: Duration = Duration::from_micros(200);

/// Whose turn it is to speak.
#[derive(Clone, Copy)]
pub(super) enum Peer {
    Client,
    Server,
}

#[derive(Default)]
pub(super) struct Linger {
    /// On one core, polling would only keep the peer waiting. Asked when it first matters.
    has_spare_core: Option<bool>,
    was_quick: [bool; 2],
    awaited: Option<(Peer, Instant)>,
}

impl Linger {
    /// Ends the last wait, and starts one for `next`.
    pub(super) fn await_peer(&mut self, next: Peer) {
        let now = Instant::now();
        if let Some((peer, since)) = self.awaited.replace((next, now)) {
            self.was_quick[peer as usize] = now - since < MOMENT
                && *self.has_spare_core.get_or_insert_with(|| {
                    thread::available_parallelism().is_ok_and(|cores| cores.get() > 1)
                });
        }
    }

    /// Keeps the runtime polling until the moment is over. It never returns.
    pub(super) async fn stay_awake(&self) {
        if let Some((_, since)) = self
            .awaited
            .filter(|(peer, _)| self.was_quick[*peer as usize])
        {
            while since.elapsed() < MOMENT {
                // The peer may need this very core.
                thread::yield_now();
                tokio::task::yield_now().await;
            }
        }
        std::future::pending().await
    }
}
