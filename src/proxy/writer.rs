//! Writes lines to one peer, and queues those that it has not taken yet.

use std::borrow::BorrowMut;
use std::collections::VecDeque;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::{io, mem};

use tokio::io::AsyncWrite;

use crate::router::QUEUE_LIMIT;

pub(super) type Writer = Box<dyn AsyncWrite + Unpin + Send>;

pub(super) struct LineWriter<W, Line = String> {
    pub(super) writer: W,
    /// The lines that are remembered though written, and then those that are still to be written.
    lines: VecDeque<Line>,
    next: usize,
    /// How much of the next line has been written.
    written: usize,
    remembered: usize,
    most_remembered: usize,
    /// The bytes that are still to be written.
    pub(super) backlog: usize,
    needs_flush: bool,
    pub(super) is_broken: bool,
}

impl<W: AsyncWrite + Unpin, Line: BorrowMut<String>> LineWriter<W, Line> {
    /// The last `most_remembered` bytes of written lines are kept, for [`Self::take_unread`].
    pub(super) fn new(writer: W, most_remembered: usize) -> Self {
        Self {
            writer,
            lines: VecDeque::new(),
            next: 0,
            written: 0,
            remembered: 0,
            most_remembered,
            backlog: 0,
            needs_flush: false,
            is_broken: false,
        }
    }

    pub(super) fn push(&mut self, mut line: Line) {
        // A long line comes with up to four times its size in spare room, which a queue would pile up.
        if self.backlog > 0 {
            line.borrow_mut().shrink_to_fit();
        }
        self.backlog += line.borrow().len();
        self.lines.push_back(line);
    }

    /// The backlog less the largest line, which may be of any size. A small backlog is left as it is.
    pub(super) fn backlog_less_largest(&self) -> usize {
        if self.backlog < QUEUE_LIMIT / 2 {
            return self.backlog;
        }
        let largest = self.lines.iter().map(|it| it.borrow().len()).max();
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

    /// Takes the lines that the peer has not begun, if it has not read the last `unread` bytes written.
    pub(super) fn take_unread(&mut self, unread: usize) -> Vec<Line> {
        let mut left = mem::take(&mut self.backlog) + unread;
        (self.next, self.written, self.remembered) = (0, 0, 0);
        let last_first = self.lines.drain(..).rev().map_while(|line| {
            left = left.checked_sub(line.borrow().len())?;
            Some(line)
        });
        let mut lines: Vec<Line> = last_first.collect();
        lines.reverse();
        lines
    }

    fn poll_write_all(&mut self, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        while let Some(line) = self.lines.get(self.next).map(|it| it.borrow().as_bytes()) {
            let count =
                ready!(Pin::new(&mut self.writer).poll_write(context, &line[self.written..]))?;
            if count == 0 {
                return Poll::Ready(Err(io::ErrorKind::WriteZero.into()));
            }
            self.needs_flush = true;
            self.backlog -= count;
            self.written += count;
            if self.written == line.len() {
                self.remembered += mem::take(&mut self.written);
                self.next += 1;
            }
            while self.remembered > self.most_remembered
                && let Some(oldest) = self.lines.pop_front()
            {
                self.remembered -= oldest.borrow().len();
                self.next -= 1;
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
