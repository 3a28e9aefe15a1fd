//! The task that carries one session: it waits for the server, posts each message, and reports the end.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use tokio::sync::{Notify, Semaphore, mpsc, oneshot};
use tokio::task::{AbortHandle, JoinHandle, JoinSet};
use tokio::time::{sleep, timeout};

use super::exchange::{Exchanger, SessionOver};
use super::outbox::{FromServer, Outbox};
use super::outside;
use super::remote::Remote;
use crate::explain::Fault;
use crate::wire::{Id, Message, MethodKind};

/// How often the address of a server that is not listening yet is looked at.
const ADDRESS_INTERVAL: Duration = Duration::from_millis(250);
/// How long the next message waits for a notification or an answer to be accepted, to keep their order.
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

struct HttpSession {
    exchanger: Exchanger,
    outbox: Arc<Outbox>,
    slots: Semaphore,
    /// Each request that may do work holds a clone while it is with the server.
    work: Arc<()>,
}

/// The exchanges that are under way. Each ends with the id that can cancel it, or with the session.
#[derive(Default)]
struct Exchanges {
    calls: JoinSet<Result<Option<Id>, SessionOver>>,
    /// Those that never end by themselves.
    streams: JoinSet<Result<Option<Id>, SessionOver>>,
    /// Each with its message's number in the outbox.
    by_id: HashMap<Id, (u64, AbortHandle)>,
}

/// What is done with a message, as far as that is decided before it leaves the outbox.
enum Errand {
    Request(Id, MethodKind),
    Cancel(Id),
    OpenStream,
    Other,
}

/// Returns what comes from the server, and the session's task.
pub(super) fn begin(
    remote: &Arc<Remote>,
    outbox: &Arc<Outbox>,
) -> (mpsc::Receiver<FromServer>, JoinHandle<()>) {
    let (from_server, receiver) = mpsc::channel(8);
    let session = Arc::new(HttpSession {
        exchanger: Exchanger::new(remote, from_server),
        outbox: Arc::clone(outbox),
        slots: Semaphore::new(MOST_CALLS),
        work: Arc::default(),
    });
    (receiver, tokio::spawn(session.run()))
}

impl HttpSession {
    /// Runs until the session is lost, or the transport is closed.
    async fn run(self: Arc<Self>) {
        let from_server = &self.exchanger.from_server;
        tokio::select! {
            () = self.serve() => {
                let _ = from_server.send(FromServer::SessionLost).await;
            }
            () = from_server.closed() => {
                let _ = timeout(DELETE_TIMEOUT, self.exchanger.end_session()).await;
            }
        }
    }

    async fn serve(self: &Arc<Self>) {
        self.await_server().await;
        let mut exchanges = Exchanges::default();
        let is_busy = || Arc::strong_count(&self.work) > 1;
        tokio::select! {
            () = self.post_all(&mut exchanges) => {}
            () = outside::until_gone(&self.exchanger, is_busy), if self.exchanger.remote.owner.is_none() => {}
        }
        self.slots.close();
        exchanges.streams.abort_all();
        let drained = async { while exchanges.calls.join_next().await.is_some() {} };
        let _ = timeout(DRAIN_TIMEOUT, drained).await;
        self.exchanger.await_crash().await;
        self.outbox.lost_sessions.fetch_add(1, Ordering::Relaxed);
    }

    /// No event tells of a new socket, so this looks often at first and then less so.
    async fn await_server(&self) {
        let (began, mut next_check) = (Instant::now(), Instant::now());
        let (connector, mut was_elsewhere) = (&self.exchanger.client.connector, false);
        while connector.connect().await.is_err() {
            if Instant::now() >= next_check {
                next_check += ADDRESS_INTERVAL;
                // A server that takes both addresses has only one of them for a moment.
                let elsewhere = connector.other_address().await;
                let is_lasting = std::mem::replace(&mut was_elsewhere, elsewhere.is_some());
                let fault = connector.stranger().await;
                self.report(fault.or(elsewhere.filter(|_| is_lasting)))
                    .await;
            }
            let pause = began.elapsed() / 50;
            sleep(pause.clamp(Duration::from_millis(2), Duration::from_millis(250))).await;
        }
        self.report(None).await;
    }

    async fn report(&self, fault: Option<Fault>) {
        let report = FromServer::Address(fault);
        let _ = self.exchanger.from_server.send(report).await;
    }

    async fn post_all(self: &Arc<Self>, exchanges: &mut Exchanges) {
        let mut next = 0;
        loop {
            let ended = tokio::select! {
                biased;
                Some(ended) = exchanges.calls.join_next() => ended,
                Some(ended) = exchanges.streams.join_next() => ended,
                (number, errand) = self.outbox.peek(next, Errand::of) => {
                    next = number + 1;
                    self.dispatch(number, errand, exchanges).await;
                    continue;
                }
            };
            match ended {
                Ok(Err(SessionOver(_))) => return,
                Ok(Ok(Some(id))) => drop(exchanges.by_id.remove(&id)),
                _ => {}
            }
        }
    }

    async fn dispatch(self: &Arc<Self>, number: u64, errand: Errand, exchanges: &mut Exchanges) {
        let session = Arc::clone(self);
        match errand {
            Errand::Request(id, kind) => {
                let set = match kind {
                    MethodKind::Stream => &mut exchanges.streams,
                    _ => &mut exchanges.calls,
                };
                let key = id.clone();
                let exchange =
                    async move { session.post(number, Some(kind)).await.map(|()| Some(id)) };
                exchanges.by_id.insert(key, (number, set.spawn(exchange)));
                return;
            }
            Errand::Cancel(id) => {
                if let Some((request, exchange)) = exchanges.by_id.remove(&id) {
                    exchange.abort();
                    self.outbox.take(request);
                }
                // In the modern era, closing the response is the cancellation.
                if self.exchanger.is_modern() {
                    return drop(self.outbox.take(number));
                }
            }
            Errand::OpenStream => self.open_stream(exchanges).await,
            Errand::Other => {}
        }
        let (running, accepted) = oneshot::channel::<()>();
        exchanges.calls.spawn(async move {
            let _running = running;
            session.post(number, None).await.map(|()| None)
        });
        let _ = timeout(ACCEPT_TIMEOUT, accepted).await;
    }

    /// Posts a message from the outbox, once it has its turn. Only a request has a `kind`.
    async fn post(&self, number: u64, kind: Option<MethodKind>) -> Result<(), SessionOver> {
        let _slot = match kind {
            None | Some(MethodKind::Stream) => None,
            Some(_) => Some(self.slots.acquire().await),
        };
        if self.slots.is_closed() {
            return Ok(());
        }
        let Some(message) = self.outbox.take(number) else {
            return Ok(());
        };
        let work = (kind == Some(MethodKind::Work)).then(|| Arc::clone(&self.work));
        let mut outgoing = self.exchanger.prepare(message);
        let lost_sessions = &self.outbox.lost_sessions;
        match self.exchanger.post(&mut outgoing).await {
            Ok(()) if work.is_some() => lost_sessions.store(0, Ordering::Relaxed),
            Ok(()) => {}
            Err(over) if kind.is_some() && outgoing.unanswered.is_empty() => return Err(over),
            Err(SessionOver(problem))
                if kind.is_some()
                    && lost_sessions.load(Ordering::Relaxed) >= MOST_LOST_SESSIONS =>
            {
                lost_sessions.store(0, Ordering::Relaxed);
                self.exchanger.fail(&mut outgoing, problem).await;
            }
            Err(over) => {
                if let Ok(message) = Message::parse(outgoing.body.into()) {
                    self.outbox.put_back(number, message);
                }
                return Err(over);
            }
        }
        Ok(())
    }

    async fn open_stream(self: &Arc<Self>, exchanges: &mut Exchanges) {
        let (session, opened) = (Arc::clone(self), Arc::new(Notify::new()));
        let has_opened = Arc::clone(&opened);
        exchanges.streams.spawn(async move {
            session.exchanger.follow_stream(&opened).await?;
            Ok(None)
        });
        let _ = timeout(STREAM_TIMEOUT, has_opened.notified()).await;
    }
}

impl Errand {
    fn of(message: &Message) -> Self {
        if let Some(id) = message.request_ids().into_iter().next() {
            return Self::Request(id, MethodKind::of(message.method()));
        }
        match message.method() {
            "notifications/initialized" => Self::OpenStream,
            "notifications/cancelled" => {
                Id::at(message.line(), &["params", "requestId"]).map_or(Self::Other, Self::Cancel)
            }
            _ => Self::Other,
        }
    }
}
