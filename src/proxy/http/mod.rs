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
mod session;

use std::sync::atomic::AtomicU8;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use tokio::sync::{Notify, Semaphore, mpsc};
use tokio::task::JoinHandle;

pub(crate) use endpoint::{ANY_PORT, Endpoint};

use super::transport::{Received, Transport};
use crate::explain::Fault;
use crate::process::Members;
use crate::secret::Redactor;
use crate::wire::Message;
use client::HttpClient;
use connector::Connector;
use exchange::Exchanger;
use outbox::{FromServer, Outbox};
use session::{MOST_CALLS, Session};

/// How long a child's exit is waited for once its connections fail.
const CRASH_DELAY: Duration = Duration::from_millis(250);

pub(super) struct HttpTransport {
    server: Server,
    outbox: Arc<Outbox>,
    from_server: mpsc::Receiver<FromServer>,
    session: JoinHandle<()>,
    has_checked_port: bool,
}

/// What outlasts a session.
struct Server {
    endpoint: Endpoint,
    port: u16,
    owner: Option<Members>,
    max_message: usize,
    redactor: Redactor,
    lost_sessions: Arc<AtomicU8>,
}

impl HttpTransport {
    /// `owner` is the child's tree, or `None` for a server that something else runs.
    pub(super) fn open(
        endpoint: Endpoint,
        port: u16,
        owner: Option<Members>,
        max_message: usize,
        redactor: Redactor,
    ) -> Self {
        let server = Server {
            endpoint,
            port,
            owner,
            max_message,
            redactor,
            lost_sessions: Arc::default(),
        };
        let outbox = Arc::default();
        let (from_server, session) = server.begin_session(&outbox);
        Self {
            server,
            outbox,
            from_server,
            session,
            has_checked_port: false,
        }
    }
}

impl Transport for HttpTransport {
    fn own_port(&self) -> Option<u16> {
        self.server
            .endpoint
            .fixed_port()
            .is_none()
            .then_some(self.server.port)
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
                    (self.from_server, self.session) = self.server.begin_session(&self.outbox);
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

impl Server {
    fn begin_session(&self, outbox: &Arc<Outbox>) -> (mpsc::Receiver<FromServer>, JoinHandle<()>) {
        let (from_server, receiver) = mpsc::channel(8);
        let connector = Connector::new(self.endpoint.addresses(self.port), self.owner);
        let (uri, headers) = (
            self.endpoint.uri(self.port),
            self.endpoint.headers().clone(),
        );
        let client = HttpClient::new(connector.clone(), uri, headers, self.max_message);
        let crash_delay = if self.owner.is_some() {
            CRASH_DELAY
        } else {
            Duration::ZERO
        };
        let session = Arc::new(Session {
            connector,
            exchanger: Exchanger {
                client,
                headers: Mutex::default(),
                from_server,
                redactor: self.redactor.clone(),
                crash_delay,
                reopen_streams: Notify::new(),
            },
            outbox: Arc::clone(outbox),
            lost_sessions: Arc::clone(&self.lost_sessions),
            slots: Semaphore::new(MOST_CALLS),
            work: Arc::default(),
        });
        (receiver, tokio::spawn(session.run()))
    }
}
