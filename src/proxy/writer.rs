//! Writes lines to one peer, and queues those that it has not taken yet.

use std::collections::VecDeque;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::{io, mem};

use tokio::io::AsyncWrite;

use crate::router::QUEUE_LIMIT;

/// Short lines are joined up to this size, so that a burst takes few writes.
const CHUNK: usize = 32 * 1024;

pub(super) struct LineWriter<W> {
    writer: W,
    /// Each chunk is whole lines.
    chunks: VecDeque<String>,
    /// How much of the first chunk has been written.
    written: usize,
    backlog: usize,
    needs_flush: bool,
    is_broken: bool,
}

impl<W: AsyncWrite + Unpin> LineWriter<W> {
    pub(super) fn new(writer: W) -> Self {
        Self {
            writer,
            chunks: VecDeque::new(),
            written: 0,
            backlog: 0,
            needs_flush: false,
            is_broken: false,
        }
    }

    pub(super) fn push(&mut self, mut line: String) {
        // A long line comes with up to four times its size in spare room, which a queue would pile up.
        if self.backlog > CHUNK {
            line.shrink_to_fit();
        }
        self.backlog += line.len();
        match self.chunks.back_mut() {
            Some(last) if last.len() + line.len() <= CHUNK => last.push_str(&line),
            _ => self.chunks.push_back(line),
        }
    }

    pub(super) fn is_broken(&self) -> bool {
        self.is_broken
    }

    /// The bytes that are still to be written.
    pub(super) fn backlog(&self) -> usize {
        self.backlog
    }

    /// The same, less the largest line, which may be of any size. A small backlog is left as it is.
    pub(super) fn backlog_less_largest(&self) -> usize {
        if self.backlog < QUEUE_LIMIT / 2 {
            return self.backlog;
        }
        let largest = self.chunks.iter().map(String::len).max();
        self.backlog.saturating_sub(largest.unwrap_or(0))
    }

    /// Writes what the peer will take. Ready once all is written, or for good once the peer is gone.
    pub(super) fn poll_flush(&mut self, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        if self.is_broken {
            return Poll::Ready(Err(io::ErrorKind::BrokenPipe.into()));
        }
        let flushed = ready!(self.poll_write_all(context));
        self.is_broken = flushed.is_err();
        Poll::Ready(flushed)
    }

    /// The lines of which no byte has been written.
    pub(super) fn take_unsent(&mut self) -> Vec<String> {
        let (chunks, written) = (mem::take(&mut self.chunks), mem::take(&mut self.written));
        self.backlog = 0;
        let mut unsent = Vec::new();
        let mut offset = 0;
        for line in chunks.iter().flat_map(|chunk| chunk.split_inclusive('\n')) {
            if offset >= written {
                unsent.push(line.to_owned());
            }
            offset += line.len();
        }
        unsent
    }

    fn poll_write_all(&mut self, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        while let Some(chunk) = self.chunks.front() {
            let count = ready!(
                Pin::new(&mut self.writer).poll_write(context, &chunk.as_bytes()[self.written..])
            )?;
            if count == 0 {
                return Poll::Ready(Err(io::ErrorKind::WriteZero.into()));
            }
            self.needs_flush = true;
            self.backlog -= count;
            self.written += count;
            if self
                .chunks
                .pop_front_if(|it| it.len() == self.written)
                .is_some()
            {
                self.written = 0;
            }
        }
        // A writer that runs on a thread has only taken the bytes so far.
        if self.needs_flush {
            ready!(Pin::new(&mut self.writer).poll_flush(context))?;
            self.needs_flush = false;
        }
        Poll::Ready(Ok(()))
    }
}
