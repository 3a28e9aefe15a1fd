//! Keeps the sources that seldom have news off the path of every message.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll, Wake, Waker};

/// Belongs to one task. What it guards must keep its waker when a future is dropped, as a channel,
/// a signal or a pinned timer does.
pub(super) struct Doorbell(Arc<Bell>);

struct Bell {
    has_rung: AtomicBool,
    task: OnceLock<Waker>,
}

impl Doorbell {
    pub(super) fn new() -> Self {
        Self(Arc::new(Bell {
            has_rung: AtomicBool::new(true),
            task: OnceLock::new(),
        }))
    }

    /// Has the next [`Self::answer`] poll its future: there is something new to wait for.
    pub(super) fn ring(&self) {
        self.0.has_rung.store(true, Ordering::SeqCst);
    }

    /// Awaits `future`, but polls it only when it, or an earlier one, has asked to be.
    pub(super) async fn answer<T>(&self, future: impl Future<Output = T>) -> T {
        let mut future = pin!(future);
        poll_fn(|context| {
            self.0.task.get_or_init(|| context.waker().clone());
            if !self.0.has_rung.swap(false, Ordering::SeqCst) {
                return Poll::Pending;
            }
            let waker = Waker::from(Arc::clone(&self.0));
            let poll = future.as_mut().poll(&mut Context::from_waker(&waker));
            if poll.is_ready() {
                // One source had news, and the others may not have been asked.
                self.ring();
            }
            poll
        })
        .await
    }
}

impl Wake for Bell {
    fn wake(self: Arc<Self>) {
        self.has_rung.store(true, Ordering::SeqCst);
        self.task.get().inspect(|task| task.wake_by_ref());
    }
}
