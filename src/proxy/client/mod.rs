//! The client's end: the proxy's own stdin and stdout.

#[cfg(unix)]
mod unix;

use std::future::poll_fn;
use std::io::{self, Cursor};
use std::task::{Context, Poll};

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, Chain};

use super::inbox::{Filled, Inbox};
use super::outbox::Outbox;
use crate::router::QUEUE_LIMIT;
use crate::wire::Frame;

/// With this much unwritten, the serving child's output is left unread until the client catches up.
const BEHIND: usize = 1 << 20;

type Reader = Box<dyn AsyncRead + Unpin + Send>;
type Writer = Box<dyn AsyncWrite + Unpin + Send>;

pub(super) struct Client {
    inbox: Inbox<Chain<Cursor<Vec<u8>>, Reader>>,
    outbox: Outbox<Writer>,
    #[cfg(unix)]
    _modes: unix::SavedModes,
}

pub(super) enum Received {
    /// There may be new frames.
    Bytes,
    /// The end of input, and a last line that had no newline.
    End(Option<Vec<u8>>),
    /// A client that was behind has read everything.
    CaughtUp,
    Broken,
}

impl Client {
    pub(super) fn open(early_input: Vec<u8>, max_message: usize) -> io::Result<Self> {
        #[cfg(unix)]
        let (_modes, reader, writer) = (unix::SavedModes::save()?, unix::stdin()?, unix::stdout()?);
        #[cfg(not(unix))]
        let (reader, writer): (Option<Reader>, Option<Writer>) = (None, None);
        // Terminals, files and Windows handles cannot be polled, so they go through threads.
        let reader = reader.unwrap_or_else(|| Box::new(tokio::io::stdin()));
        let writer = writer.unwrap_or_else(|| Box::new(tokio::io::stdout()));
        Ok(Self {
            inbox: Inbox::new(Cursor::new(early_input).chain(reader), max_message),
            outbox: Outbox::new(writer),
            #[cfg(unix)]
            _modes,
        })
    }

    pub(super) fn send(&mut self, line: String) {
        self.outbox.push(line);
    }

    /// Writes what can be written now. [`Self::receive`] goes on with the rest, and reports a failure.
    pub(super) fn flush(&mut self, context: &mut Context<'_>) {
        let _ = self.outbox.poll_flush(context);
    }

    pub(super) fn is_behind(&self) -> bool {
        self.backlog() >= BEHIND
    }

    pub(super) fn backlog(&self) -> usize {
        self.outbox.backlog()
    }

    /// Cancel-safe.
    pub(super) async fn receive(&mut self) -> Received {
        let was_behind = self.is_behind();
        poll_fn(|context| {
            if let Poll::Ready(Err(_)) = self.outbox.poll_flush(context) {
                return Poll::Ready(Received::Broken);
            }
            if was_behind && !self.is_behind() {
                return Poll::Ready(Received::CaughtUp);
            }
            // Even refusals would pile up without end for a client that only writes.
            if self.outbox.backlog_behind_first() >= QUEUE_LIMIT {
                return Poll::Pending;
            }
            self.inbox.poll_fill(context).map(|filled| match filled {
                Filled::Bytes => Received::Bytes,
                Filled::End => Received::End(self.inbox.framer.finish()),
            })
        })
        .await
    }

    pub(super) fn next_frame(&mut self) -> Option<Frame> {
        self.inbox.framer.next_frame()
    }

    /// Waits until everything is written, or cannot be.
    pub(super) async fn drain(&mut self) {
        let _ = poll_fn(|context| self.outbox.poll_flush(context)).await;
    }
}
