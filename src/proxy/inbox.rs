//! The bytes that come from one peer, cut into lines.

use std::pin::pin;
use std::task::{Context, Poll, ready};

use tokio::io::{AsyncRead, AsyncReadExt};

use super::memory;
use crate::wire::Framer;

pub(super) struct Inbox<R> {
    pub(super) reader: R,
    pub(super) framer: Framer,
    pub(super) has_ended: bool,
}

pub(super) enum Filled {
    Bytes,
    End,
}

impl<R: AsyncRead + Unpin> Inbox<R> {
    pub(super) fn new(reader: R, max_message: usize) -> Self {
        Self {
            reader,
            framer: Framer::new(max_message),
            has_ended: false,
        }
    }

    /// Reads once. The end is reported once, and then this is never ready again.
    pub(super) fn poll_fill(&mut self, context: &mut Context<'_>) -> Poll<Filled> {
        if self.has_ended {
            return Poll::Pending;
        }
        if self.framer.is_in_long_line()
            && let Some(spare) = memory::take_spare()
        {
            self.framer.move_into(spare);
        }
        let read = ready!(pin!(self.reader.read_buf(self.framer.buffer())).poll(context));
        self.has_ended = !matches!(read, Ok(1..));
        Poll::Ready(if self.has_ended {
            Filled::End
        } else {
            Filled::Bytes
        })
    }
}
