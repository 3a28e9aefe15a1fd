//! Reads one peer's bytes, and cuts them into lines.

use std::iter;
use std::pin::pin;
use std::task::{Context, Poll, ready};

use tokio::io::{AsyncRead, AsyncReadExt};

use crate::wire::{Frame, Framer};

pub(super) type Reader = Box<dyn AsyncRead + Unpin + Send>;

pub(super) struct LineReader<R> {
    reader: R,
    framer: Framer,
    pub(super) has_ended: bool,
}

pub(super) enum Read {
    Frames(Vec<Frame>),
    /// The end of the stream, and a last line that had no newline.
    End(Option<Vec<u8>>),
}

impl<R: AsyncRead + Unpin> LineReader<R> {
    pub(super) fn new(reader: R, max_message: usize) -> Self {
        Self {
            reader,
            framer: Framer::new(max_message),
            has_ended: false,
        }
    }

    /// Reads once. The end is reported once, and then this is never ready again.
    pub(super) fn poll_read(&mut self, context: &mut Context<'_>) -> Poll<Read> {
        if self.has_ended {
            return Poll::Pending;
        }
        let read = ready!(pin!(self.reader.read_buf(self.framer.buffer())).poll(context));
        self.has_ended = !matches!(read, Ok(1..));
        Poll::Ready(if self.has_ended {
            Read::End(self.framer.finish())
        } else {
            Read::Frames(iter::from_fn(|| self.framer.next_frame()).collect())
        })
    }

    /// The stream, and the part of a line that has been read from it.
    pub(super) fn into_rest(mut self) -> (R, Option<Vec<u8>>) {
        (self.reader, self.framer.finish())
    }
}
