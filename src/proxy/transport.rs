//! How lines reach a server, and come back from it.

use std::task::{Context, Poll};

use tokio::task::JoinHandle;

use super::http::HttpTransport;
use super::stdio::StdioTransport;
use crate::explain::Fault;
use crate::wire::{Frame, Message};

pub(super) enum Transport {
    Stdio(StdioTransport),
    Http(HttpTransport),
}

pub(super) enum Received {
    Frames(Vec<Frame>),
    /// The server cannot be reached, though its process may run. With the messages that it has not run.
    Fault(Fault, Vec<Message>),
}

impl Transport {
    pub(super) fn send(&mut self, message: Message) {
        match self {
            Self::Stdio(stdio) => stdio.send(message),
            Self::Http(http) => http.send(message),
        }
    }

    /// The bytes that are still to be sent.
    pub(super) fn backlog(&self) -> usize {
        match self {
            Self::Stdio(stdio) => stdio.backlog(),
            Self::Http(http) => http.backlog(),
        }
    }

    /// The same, less a line of any size that is on its way.
    pub(super) fn queued(&self) -> usize {
        match self {
            Self::Stdio(stdio) => stdio.queued(),
            Self::Http(http) => http.backlog(),
        }
    }

    /// Writes what can be written now. Returns why the child can no longer serve, if a pipe is closed.
    pub(super) fn flush(&mut self, context: &mut Context<'_>) -> Option<Fault> {
        let Self::Stdio(stdio) = self else {
            return None;
        };
        stdio.flush(context);
        stdio.fault()
    }

    pub(super) fn poll_receive(&mut self, context: &mut Context<'_>) -> Poll<Received> {
        match self {
            Self::Stdio(stdio) => stdio.poll_receive(context).map(Received::Frames),
            Self::Http(http) => http.poll_receive(context),
        }
    }

    pub(super) fn has_ended(&self) -> bool {
        matches!(self, Self::Stdio(stdio) if stdio.has_ended())
    }

    /// Whether something is sure to come that belongs before the report of an exit.
    pub(super) fn has_more(&self) -> bool {
        matches!(self, Self::Http(http) if !http.has_checked_port())
    }

    pub(super) fn own_port(&self) -> Option<u16> {
        let Self::Http(http) = self else { return None };
        http.own_port()
    }

    /// The messages that the server cannot have run.
    pub(super) fn take_unsent(&mut self) -> Vec<Message> {
        match self {
            Self::Stdio(stdio) => stdio.take_unsent(),
            Self::Http(http) => http.take_unsent(),
        }
    }

    /// Returns the task that ends an HTTP session.
    pub(super) fn close(self) -> Option<JoinHandle<()>> {
        match self {
            Self::Stdio(stdio) => stdio.close(),
            Self::Http(http) => return Some(http.close()),
        }
        None
    }
}
