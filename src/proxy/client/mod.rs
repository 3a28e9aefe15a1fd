//! The client's end: the proxy's own stdin and stdout.

#[cfg(unix)]
mod unix;

use std::future::poll_fn;
use std::io::{self, Cursor};
use std::task::{Context, Poll};

use tokio::io::{AsyncReadExt, Chain};

use super::reader::{LineReader, Read, Reader};
use super::writer::{LineWriter, Writer};
use crate::router::QUEUE_LIMIT;
use crate::wire::Frame;

/// With this much unwritten, children's output is left unread until the client catches up.
const MOST_UNWRITTEN: usize = 1 << 20;

pub(super) struct ClientStdio {
    stdin: LineReader<Chain<Cursor<Vec<u8>>, Reader>>,
    stdout: LineWriter<Writer>,
    was_behind: bool,
    #[cfg(unix)]
    _modes: unix::SavedModes,
}

pub(super) enum FromStdio {
    Frames(Vec<Frame>),
    /// The end of input, and a last line that had no newline.
    End(Option<Vec<u8>>),
    /// A client that was behind has caught up.
    CaughtUp,
    Broken,
}

impl ClientStdio {
    pub(super) fn open(early_input: Vec<u8>, max_message: usize) -> io::Result<Self> {
        #[cfg(unix)]
        let (_modes, reader, writer) = (unix::SavedModes::save()?, unix::stdin()?, unix::stdout()?);
        #[cfg(not(unix))]
        let (reader, writer): (Option<Reader>, Option<Writer>) = (None, None);
        // Terminals, files and Windows handles cannot be polled, so they go through threads.
        let reader = reader.unwrap_or_else(|| Box::new(tokio::io::stdin()));
        let writer = writer.unwrap_or_else(|| Box::new(tokio::io::stdout()));
        Ok(Self {
            stdin: LineReader::new(Cursor::new(early_input).chain(reader), max_message),
            stdout: LineWriter::new(writer, 0),
            was_behind: false,
            #[cfg(unix)]
            _modes,
        })
    }

    pub(super) fn send(&mut self, line: String) {
        self.stdout.push(line);
        self.was_behind |= self.is_behind();
    }

    /// Writes what can be written now. [`Self::receive`] goes on with the rest, and reports a failure.
    pub(super) fn flush(&mut self, context: &mut Context<'_>) {
        let _ = self.stdout.poll_flush(context);
    }

    pub(super) fn is_behind(&self) -> bool {
        self.backlog() >= MOST_UNWRITTEN
    }

    pub(super) fn backlog(&self) -> usize {
        self.stdout.backlog
    }

    /// Cancel-safe.
    pub(super) async fn receive(&mut self) -> FromStdio {
        poll_fn(|context| {
            if let Poll::Ready(Err(_)) = self.stdout.poll_flush(context) {
                return Poll::Ready(FromStdio::Broken);
            }
            if self.was_behind && !self.is_behind() {
                self.was_behind = false;
                return Poll::Ready(FromStdio::CaughtUp);
            }
            // Even refusals would pile up without end for a client that only writes.
            if self.stdout.backlog_less_largest() >= QUEUE_LIMIT {
                return Poll::Pending;
            }
            self.stdin.poll_read(context).map(|read| match read {
                Read::Frames(frames) => FromStdio::Frames(frames),
                Read::End(last_line) => FromStdio::End(last_line),
            })
        })
        .await
    }

    /// Waits until everything is written, or cannot be.
    pub(super) async fn drain(&mut self) {
        let _ = poll_fn(|context| self.stdout.poll_flush(context)).await;
    }
}
