//! One port of a run: its socket, the processes that hold it, and what it answered.

use std::net::SocketAddr;
use std::time::Instant;

use super::delays::{INSTANT, PATIENCE, QUIET};
use crate::process::sockets::Listener;

/// HTTP requests to send to a socket of the run.
#[derive(Clone, Debug)]
pub(crate) struct PageRequest {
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
    /// The digest of the last answer.
    pub(crate) last_digest: Digest,
    pub(crate) time: Instant,
}

/// What the page answered, or another path that failed.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct HttpReply {
    pub(crate) status: u16,
    pub(crate) path: String,
    pub(crate) digest: Digest,
}

/// Hashes that differ once a page has changed. One that differs at every request is `None`.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Digest {
    pub(crate) whole: Option<u64>,
    /// Of the text between its tags, where a request's id or token seldom is.
    pub(crate) text: Option<u64>,
}

impl Digest {
    pub(crate) fn differs_from(self, last: Self) -> bool {
        let differ = |new: Option<u64>, old| new.zip(old).is_some_and(|(new, old)| new != old);
        differ(self.whole, last.whole) || differ(self.text, last.text)
    }

    /// What stayed the same when the page was requested `again`.
    pub(crate) fn confirmed_by(self, again: Self) -> Self {
        Self {
            whole: self.whole.filter(|_| self.whole == again.whole),
            text: self.text.filter(|_| self.text == again.text),
        }
    }
}

impl HttpReply {
    /// 501 only says that the server does not take a `GET`.
    pub(crate) fn is_server_error(&self) -> bool {
        self.status >= 500 && self.status != 501
    }

    fn differs_from(&self, last: &Self) -> bool {
        let has_changed = self.digest.differs_from(last.digest);
        self.is_server_error() != last.is_server_error()
            || (!self.is_server_error() && self.path == last.path && has_changed)
    }
}

pub(super) struct Port {
    /// The socket, with the processes that hold it or held it last.
    pub(super) socket: Listener,
    /// The index of the program that serves on it, once it is known to be served.
    pub(super) owner: Option<usize>,
    pub(super) opened: Instant,
    pub(super) is_open: bool,
    /// When it closed or a server of it left, unless it has answered since.
    lost: Option<Instant>,
    /// Those that held it as its program came up. One that came later may be a builder, or have
    /// been forked for a request.
    servers: Vec<u32>,
    /// The last answer, and when it was asked for.
    pub(super) answer: Option<(Instant, HttpReply)>,
    /// When that answer came.
    pub(super) answered: Instant,
    /// An answer from before this time says nothing of the present.
    outdated: Instant,
    asking: Option<Instant>,
    /// When the last request ended, with or without an answer.
    tried: Option<Instant>,
    retry_at: Instant,
}

impl Port {
    pub(super) fn new(socket: &Listener, now: Instant) -> Self {
        Self {
            socket: socket.clone(),
            owner: None,
            opened: now,
            is_open: true,
            lost: None,
            servers: socket.holders.clone(),
            answer: None,
            answered: now,
            outdated: now,
            asking: None,
            tried: None,
            retry_at: now,
        }
    }

    /// Compares the port with the run's `listeners` at `now`. Returns a line for the log if it has been
    /// lost, or has a new server.
    pub(super) fn update(&mut self, listeners: &[Listener], now: Instant) -> Option<String> {
        let number = self.number();
        let on_port = listeners.iter().filter(|it| it.address.port() == number);
        let Some(socket) = on_port.min_by_key(|it| it.id != self.socket.id) else {
            self.lost.get_or_insert(now);
            return std::mem::take(&mut self.is_open).then(|| format!("Port {number} closed"));
        };
        if !self.is_open || socket.id != self.socket.id {
            let old = std::mem::replace(self, Self::new(socket, now));
            (self.owner, self.answer) = (old.owner, old.answer);
            return Some(format!("Port {number} opened"));
        }
        let holders = &socket.holders;
        let has_left = self.servers.iter().any(|pid| !holders.contains(pid));
        let has_successor = holders.iter().any(|pid| !self.servers.contains(pid));
        self.socket.holders.clone_from(holders);
        if !(has_left || (has_successor && self.is_lost())) {
            // Its other servers have answered in place of the one that left.
            self.lost = self.lost.filter(|lost| Some(*lost) > self.asked());
            return None;
        }
        // The socket is the same, as when a reloader keeps it for its workers.
        self.servers.clone_from(holders);
        self.lost = (!has_successor).then_some(now);
        self.outdate(now);
        Some(match has_successor {
            true => format!("A new process serves port {number}"),
            false => format!("A process that served port {number} ended"),
        })
    }

    /// Takes those that hold it for its servers, unless one may have been forked for a request.
    pub(super) fn count_servers(&mut self, now: Instant) {
        if !self.is_answering(now) {
            self.servers.clone_from(&self.socket.holders);
        }
    }

    /// Only the socket's closing is then a loss.
    pub(super) fn forget_servers(&mut self) {
        self.servers.clear();
    }

    /// Says that what is served may have changed.
    pub(super) fn outdate(&mut self, now: Instant) {
        (self.outdated, self.retry_at) = (now, now);
    }

    /// Whether to send a request now, to have an answer from `wanted` or later. If so, the request
    /// is taken as sent.
    pub(super) fn begin_request(&mut self, wanted: Instant, now: Instant) -> bool {
        let is_idle = self.is_open && self.asking.is_none() && now >= self.retry_at;
        let is_due = is_idle && !self.has_answered_since(wanted);
        self.asking = self.asking.or(is_due.then_some(now));
        is_due
    }

    /// Takes what came of `request`, and returns whether the page has changed.
    pub(super) fn end_request(
        &mut self,
        request: &PageRequest,
        reply: Option<HttpReply>,
        now: Instant,
    ) -> bool {
        // The socket that an older request went to is gone.
        if self.asking != Some(request.time) {
            return false;
        }
        (self.asking, self.tried) = (None, Some(now));
        let means_not_yet = |status| request.retries_unavailable && matches!(status, 502..=504);
        let Some(reply) = reply.filter(|reply| !means_not_yet(reply.status)) else {
            if self.has_answered_since(self.outdated) {
                self.outdated = now;
            }
            // The pause grows with the time spent asking.
            self.retry_at = now + ((now - self.outdated) / 50).clamp(INSTANT / 2, PATIENCE);
            return false;
        };
        let has_changed = self.last_reply().is_some_and(|it| reply.differs_from(it));
        (self.answer, self.answered) = (Some((request.time, reply)), now);
        has_changed
    }

    /// Whether what the server does at `now` may be its answering of the judge's own request.
    pub(super) fn is_answering(&self, now: Instant) -> bool {
        self.asking.is_some() || self.tried.is_some_and(|time| now < time + INSTANT)
    }

    pub(super) fn has_been_tried_since(&self, time: Instant) -> bool {
        self.asking.is_none() && self.tried >= Some(time.max(self.outdated))
    }

    pub(super) fn has_answered_since(&self, time: Instant) -> bool {
        self.asked() >= Some(time.max(self.outdated))
    }

    /// When its last answer was asked for.
    pub(super) fn asked(&self) -> Option<Instant> {
        self.answer.as_ref().map(|(asked, _)| *asked)
    }

    /// The answer that holds at `now`. None does while a newer request hangs.
    pub(super) fn reply(&self, now: Instant) -> Option<&HttpReply> {
        let hangs = self.asking.is_some_and(|asked| now >= asked + QUIET);
        self.last_reply()
            .filter(|_| self.is_open && !hangs && self.has_answered_since(self.outdated))
    }

    pub(super) fn gave_error(&self) -> bool {
        self.last_reply().is_some_and(HttpReply::is_server_error)
    }

    pub(super) fn last_reply(&self) -> Option<&HttpReply> {
        self.answer.as_ref().map(|(_, reply)| reply)
    }

    pub(super) fn is_lost(&self) -> bool {
        self.lost.is_some()
    }

    pub(super) fn number(&self) -> u16 {
        self.socket.address.port()
    }
}
