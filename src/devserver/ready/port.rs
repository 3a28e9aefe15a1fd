//! One port of a run: its socket, the processes that hold it, and what it answered.

use std::net::SocketAddr;
use std::time::{Duration, Instant};

use crate::process::sockets::Listener;

/// The pause after a request that got no usable answer. It grows with the time spent asking.
const MIN_RETRY_INTERVAL: Duration = Duration::from_millis(30);
const MAX_RETRY_INTERVAL: Duration = Duration::from_secs(10);
/// An earlier answer no longer counts once a newer request has gone unanswered for this long.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(2);

/// HTTP requests to send to a socket of the run.
#[derive(Clone, Debug)]
pub(crate) struct Request {
    pub(crate) socket: SocketAddr,
    /// Such as `http://localhost:5173`.
    pub(crate) origin: String,
    /// The page whose status is wanted.
    pub(crate) path: String,
    /// Further paths, which matter only if they give a server error.
    pub(crate) other_paths: Vec<String>,
    /// Whether to fetch the page's modules too, which makes the framework compile them.
    pub(crate) with_modules: bool,
    /// Whether 502, 503 and 504 mean "not yet".
    pub(crate) retries_unavailable: bool,
    pub(crate) time: Instant,
}

#[derive(Clone, Debug)]
pub(crate) struct Answer {
    pub(crate) reply: HttpReply,
    /// Differs once what is served has changed.
    pub(crate) digest: u64,
}

/// The status of the page, or of another path that failed.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct HttpReply {
    pub(crate) status: u16,
    pub(crate) path: String,
}

impl HttpReply {
    /// 501 only says that the server does not take a `GET`.
    pub(crate) fn is_server_error(&self) -> bool {
        self.status >= 500 && self.status != 501
    }
}

/// What a snapshot shows to have happened to a port.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Event {
    Closed,
    Reopened,
    /// The socket is the same, as when a reloader keeps it for its workers.
    HolderLeft,
    HolderJoined,
}

pub(super) struct Port {
    address: SocketAddr,
    socket_id: u64,
    holders: Vec<u32>,
    opened: Instant,
    closed: Option<Instant>,
    /// The holders at the last request. One that came later may have been forked to answer it.
    asked_holders: Vec<u32>,
    /// When one of those left, unless the port has answered since.
    holder_left: Option<Instant>,
    /// The last answer, and when it was asked for.
    answer: Option<(Instant, Answer)>,
    /// An answer from before this time says nothing of the present.
    outdated_before: Instant,
    asking: Option<Instant>,
    retry_at: Instant,
}

impl Port {
    pub(super) fn new(listener: &Listener, now: Instant) -> Self {
        Self {
            address: listener.address,
            socket_id: listener.id,
            holders: listener.holders.clone(),
            opened: now,
            closed: None,
            asked_holders: Vec::new(),
            holder_left: None,
            answer: None,
            outdated_before: now,
            asking: None,
            retry_at: now,
        }
    }

    /// Compares the port with the run's `listeners` at `now`.
    pub(super) fn update(&mut self, listeners: &[Listener], now: Instant) -> Option<Event> {
        let number = self.number();
        let mut on_port = listeners.iter().filter(|it| it.address.port() == number);
        let same = on_port
            .clone()
            .find(|it| self.is_open() && it.id == self.socket_id);
        let Some(listener) = same else {
            return match on_port.next() {
                Some(listener) => {
                    let answer = self.answer.take();
                    *self = Self {
                        answer,
                        ..Self::new(listener, now)
                    };
                    Some(Event::Reopened)
                }
                None if self.is_open() => {
                    self.closed = Some(now);
                    Some(Event::Closed)
                }
                None => None,
            };
        };
        let has_joined = listener
            .holders
            .iter()
            .any(|pid| !self.holders.contains(pid));
        let has_left = self
            .asked_holders
            .iter()
            .any(|pid| !listener.holders.contains(pid));
        self.holders.clone_from(&listener.holders);
        if has_left {
            self.asked_holders.clear();
            self.holder_left = Some(now);
            self.outdate(now);
        }
        match (has_joined, has_left) {
            (true, _) => Some(Event::HolderJoined),
            (false, true) => Some(Event::HolderLeft),
            (false, false) => None,
        }
    }

    /// Says that what is served may have changed.
    pub(super) fn outdate(&mut self, now: Instant) {
        (self.outdated_before, self.retry_at) = (now, now);
    }

    /// Whether to send a request now, to have an answer from `wanted` or later. If so, the request
    /// is taken as sent.
    pub(super) fn begin_request(&mut self, wanted: Instant, now: Instant) -> bool {
        let is_due = self.is_open()
            && self.asking.is_none()
            && now >= self.retry_at
            && !self.has_answered_since(wanted);
        if is_due {
            self.asking = Some(now);
            self.asked_holders.clone_from(&self.holders);
        }
        is_due
    }

    /// Takes what came of the request sent at `asked`, and returns the answer that it replaces.
    pub(super) fn end_request(
        &mut self,
        asked: Instant,
        answer: Option<Answer>,
        now: Instant,
    ) -> Option<Answer> {
        self.asking.take_if(|time| *time == asked)?;
        let Some(answer) = answer else {
            let pause = now.duration_since(self.outdated_before) / 50;
            self.retry_at = now + pause.clamp(MIN_RETRY_INTERVAL, MAX_RETRY_INTERVAL);
            if self.has_answered_since(self.outdated_before) {
                self.outdated_before = now;
            }
            return None;
        };
        self.holder_left.take_if(|time| *time <= asked);
        self.answer.replace((asked, answer)).map(|(_, old)| old)
    }

    pub(super) fn has_answered_since(&self, time: Instant) -> bool {
        let earliest = time.max(self.outdated_before);
        self.answer
            .as_ref()
            .is_some_and(|(asked, _)| *asked >= earliest)
    }

    /// The answer that holds at `now`.
    pub(super) fn reply(&self, now: Instant) -> Option<&HttpReply> {
        let hangs = self
            .asking
            .is_some_and(|asked| now >= asked + ANSWER_TIMEOUT);
        let holds = self.is_open() && !hangs && self.has_answered_since(self.outdated_before);
        if holds { self.last_reply() } else { None }
    }

    pub(super) fn last_reply(&self) -> Option<&HttpReply> {
        self.answer.as_ref().map(|(_, answer)| &answer.reply)
    }

    /// When the port closed, or the process that answered on it left.
    pub(super) fn lost(&self) -> Option<Instant> {
        self.closed.or(self.holder_left)
    }

    /// Those that hold the socket, or held it last.
    pub(super) fn holders(&self) -> &[u32] {
        &self.holders
    }

    pub(super) fn shares_holder_with(&self, other: &Self) -> bool {
        self.holders.iter().any(|pid| other.holders.contains(pid))
    }

    pub(super) fn is_open(&self) -> bool {
        self.closed.is_none()
    }

    pub(super) fn opened(&self) -> Instant {
        self.opened
    }

    pub(super) fn address(&self) -> SocketAddr {
        self.address
    }

    pub(super) fn number(&self) -> u16 {
        self.address.port()
    }
}
