//! The task that carries one session: it waits for the server, posts each line, and reports the end.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering};
use std::time::{Duration, Instant};

use tokio::sync::{Notify, Semaphore, mpsc, oneshot};
use tokio::task::{AbortHandle, JoinSet};
use tokio::time::{sleep, timeout};

use super::connector::Connector;
use super::exchange::{Exchanger, NotRun};
use super::outbox::{FromServer, Outbox};
use crate::wire::{Id, Message};

/// How often a child that is not listening yet is checked for a stranger on its port.
const STRANGER_INTERVAL: Duration = Duration::from_millis(250);
/// How long the next line waits for a notification or an answer to be accepted, to keep their order.
const ACCEPT_TIMEOUT: Duration = Duration::from_secs(1);
/// How long `notifications/initialized` waits for the standalone stream, which the server may use at once.
const STREAM_TIMEOUT: Duration = Duration::from_millis(50);
/// How long calls get to finish on a server that has stopped listening.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(5);
const DELETE_TIMEOUT: Duration = Duration::from_millis(200);
/// Each call takes a connection, and a process may have as few as 256 descriptors.
const MOST_CALLS: usize = 128;
/// After this many sessions in a row that served no call, a request fails and is not sent again.
const MOST_LOST_SESSIONS: u8 = 3;

pub(super) struct Session {
    pub(super) connector: Connector,
    pub(super) exchanger: Arc<Exchanger>,
    pub(super) outbox: Arc<Outbox>,
    pub(super) from_server: mpsc::Sender<FromServer>,
    pub(super) lost_sessions: Arc<AtomicU8>,
    pub(super) crash_delay: Duration,
}

/// The exchanges that are under way. Each ends with the id that can cancel it, or with the session.
#[derive(Default)]
struct Exchanges {
    calls: JoinSet<Result<Option<Id>, NotRun>>,
    /// Those that never end by themselves.
    streams: JoinSet<Result<Option<Id>, NotRun>>,
    by_id: HashMap<Id, AbortHandle>,
}

impl Session {
    /// Runs until the session is lost, or the transport is closed.
    pub(super) async fn run(self) {
        tokio::select! {
            () = self.serve() => {
                let _ = self.from_server.send(FromServer::SessionLost).await;
            }
            () = self.from_server.closed() => {
                let _ = timeout(DELETE_TIMEOUT, self.exchanger.end_session()).await;
            }
        }
    }

    async fn serve(&self) {
        self.await_server().await;
        let (mut exchanges, slots) = (Exchanges::default(), Arc::new(Semaphore::new(MOST_CALLS)));
        loop {
            let ended = tokio::select! {
                // A line that has been put back must not be posted again in this session.
                biased;
                Some(ended) = exchanges.calls.join_next() => ended,
                Some(ended) = exchanges.streams.join_next() => ended,
                (number, line) = self.outbox.pop() => {
                    self.dispatch(number, line, &mut exchanges, &slots).await;
                    continue;
                }
            };
            match ended {
                Ok(Err(NotRun(_))) => break,
                Ok(Ok(Some(id))) => {
                    exchanges.by_id.remove(&id);
                }
                _ => {}
            }
        }
        let _ = timeout(DRAIN_TIMEOUT, async {
            while exchanges.calls.join_next().await.is_some() {}
        })
        .await;
        sleep(self.crash_delay).await;
        self.lost_sessions.fetch_add(1, Ordering::Relaxed);
    }

    /// No event tells of a new socket, so this looks often at first and then less so.
    async fn await_server(&self) {
        let (began, mut next_check) = (Instant::now(), Instant::now());
        loop {
            if Instant::now() >= next_check {
                next_check += STRANGER_INTERVAL;
                let _ = self
                    .from_server
                    .send(FromServer::Stranger(self.connector.stranger().await))
                    .await;
            }
            if self.connector.connect().await.is_ok() {
                return;
            }
            let pause = began.elapsed() / 50;
            sleep(pause.clamp(Duration::from_millis(2), Duration::from_millis(250))).await;
        }
    }

    async fn dispatch(
        &self,
        number: u64,
        line: String,
        exchanges: &mut Exchanges,
        slots: &Arc<Semaphore>,
    ) {
        let Ok(message) = Message::from_text(line) else {
            return;
        };
        let mut cancelled = None;
        if let Message::Notification(notification) = &message {
            match notification.method.as_str() {
                "notifications/initialized" => self.open_stream(exchanges).await,
                "notifications/cancelled" => {
                    cancelled = Id::at(&notification.line, &["params", "requestId"])
                }
                _ => {}
            }
        }
        if let Some(exchange) = cancelled.as_ref().and_then(|id| exchanges.by_id.remove(id)) {
            exchange.abort();
        }
        // In the modern era, closing the response is the cancellation.
        if cancelled.is_some() && self.exchanger.is_modern() {
            return;
        }

        let mut outgoing = self.exchanger.prepare(message);
        let id = outgoing.unanswered.first().cloned();
        let is_endless = matches!(
            outgoing.method.as_str(),
            "subscriptions/listen" | "events/stream"
        );
        let slots = (id.is_some() && !is_endless).then(|| Arc::clone(slots));
        let (exchanger, outbox, lost_sessions) = (
            Arc::clone(&self.exchanger),
            Arc::clone(&self.outbox),
            Arc::clone(&self.lost_sessions),
        );
        let (running, accepted) = oneshot::channel::<()>();
        let exchange = async move {
            let (_running, id) = (running, outgoing.unanswered.first().cloned());
            let _slot = match slots {
                Some(slots) => slots.acquire_owned().await.ok(),
                None => None,
            };
            match exchanger.post(&mut outgoing).await {
                Ok(()) if is_work(&outgoing.method) => lost_sessions.store(0, Ordering::Relaxed),
                Ok(()) => {}
                Err(NotRun(problem))
                    if id.is_some()
                        && lost_sessions.load(Ordering::Relaxed) >= MOST_LOST_SESSIONS =>
                {
                    lost_sessions.store(0, Ordering::Relaxed);
                    exchanger.fail(&mut outgoing, problem).await;
                }
                Err(not_run) => {
                    outbox.put_back(number, String::from_utf8_lossy(&outgoing.body).into_owned());
                    return Err(not_run);
                }
            }
            Ok(id)
        };
        let set = if is_endless {
            &mut exchanges.streams
        } else {
            &mut exchanges.calls
        };
        let exchange = set.spawn(exchange);
        match id {
            Some(id) => {
                exchanges.by_id.insert(id, exchange);
            }
            None => {
                let _ = timeout(ACCEPT_TIMEOUT, accepted).await;
            }
        }
    }

    async fn open_stream(&self, exchanges: &mut Exchanges) {
        let (exchanger, opened) = (Arc::clone(&self.exchanger), Arc::new(Notify::new()));
        let has_opened = Arc::clone(&opened);
        exchanges
            .streams
            .spawn(async move { exchanger.follow_stream(&opened).await.map(|()| None) });
        let _ = timeout(STREAM_TIMEOUT, has_opened.notified()).await;
    }
}

/// Whether a method is more than the opening of a session, which even a broken server may get through.
fn is_work(method: &str) -> bool {
    !(method.ends_with("/list")
        || matches!(
            method,
            "" | "initialize" | "server/discover" | "logging/setLevel" | "resources/subscribe"
        ))
}
