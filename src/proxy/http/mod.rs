//! The Streamable HTTP transport. It turns lines into requests and responses into lines, so the state
//! machine sees a child like any other.

mod client;
mod connector;
mod endpoint;
mod events;
mod exchange;
pub(crate) mod header_variable;
mod headers;
mod outbox;
mod outside;
mod remote;
mod session;

use std::sync::Arc;
use std::task::{Context, Poll, ready};

use tokio::sync::mpsc;
use tokio::task::JoinHandle;

pub(crate) use endpoint::{ANY_PORT, Endpoint};
pub(super) use remote::Remote;

use super::transport::{Received, Transport};
use crate::explain::Fault;
use crate::wire::Message;
use outbox::{FromServer, Outbox};

pub(super) struct HttpTransport {
    remote: Arc<Remote>,
    outbox: Arc<Outbox>,
    from_server: mpsc::Receiver<FromServer>,
    session: JoinHandle<()>,
    has_checked_port: bool,
}

impl HttpTransport {
    pub(super) fn open(remote: Remote) -> Self {
        let (remote, outbox) = (Arc::new(remote), Arc::default());
        let (from_server, session) = session::begin(&remote, &outbox);
        Self {
            remote,
            outbox,
            from_server,
            session,
            has_checked_port: false,
        }
    }
}

impl Transport for HttpTransport {
    fn own_port(&self) -> Option<u16> {
        let is_picked = self.remote.endpoint.fixed_port().is_none();
        is_picked.then_some(self.remote.port)
    }

    fn send(&mut self, message: Message) {
        self.outbox.push(message);
    }

    fn backlog(&self) -> usize {
        self.outbox.bytes()
    }

    /// A child that exits at once may have done so because its port was taken.
    fn has_more(&self) -> bool {
        !self.has_checked_port
    }

    /// After [`Fault::SessionLost`], the next lines go to a new session.
    fn poll_receive(&mut self, context: &mut Context<'_>) -> Poll<Received> {
        loop {
            return Poll::Ready(match ready!(self.from_server.poll_recv(context)) {
                Some(FromServer::Frame(frame)) => Received::Frames(vec![frame]),
                Some(FromServer::Address(fault)) => {
                    self.has_checked_port = true;
                    let Some(fault) = fault else { continue };
                    Received::Fault(fault, Vec::new())
                }
                Some(FromServer::SessionLost) | None => {
                    let unsent = self.take_unsent();
                    (self.from_server, self.session) = session::begin(&self.remote, &self.outbox);
                    Received::Fault(Fault::SessionLost, unsent)
                }
            });
        }
    }

    fn take_unsent(&mut self) -> Vec<Message> {
        self.outbox.take_all()
    }

    /// Drops every connection. The task that is returned ends the session with the server.
    fn close(self: Box<Self>) -> Option<JoinHandle<()>> {
        Some(self.session)
    }
}
