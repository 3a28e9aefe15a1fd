//! The stdio transport: a server's stdin and stdout.

use std::future::poll_fn;
use std::io::Cursor;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use tokio::io::AsyncReadExt;
use tokio::process::{ChildStdin, ChildStdout};
use tokio::time::timeout;

use super::reader::{LineReader, Read};
use super::supervisor::relay_to_log;
use super::writer::LineWriter;
use crate::explain::Fault;
use crate::secret::Redactor;
use crate::state::log;
use crate::wire::{Frame, Message};

/// How long the last lines for a child that is being stopped get to be written.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(1);
const PIPE_CAPACITY: usize = 64 * 1024;

pub(super) struct StdioTransport {
    stdin: LineWriter<ChildStdin, Message>,
    stdout: LineReader<ChildStdout>,
    redactor: Redactor,
}

impl StdioTransport {
    pub(super) fn new(
        stdin: ChildStdin,
        stdout: ChildStdout,
        max_message: usize,
        redactor: Redactor,
    ) -> Self {
        Self {
            stdin: LineWriter::new(stdin).remembering(PIPE_CAPACITY),
            stdout: LineReader::new(stdout, max_message),
            redactor,
        }
    }

    pub(super) fn send(&mut self, message: Message) {
        self.stdin.push(message);
    }

    pub(super) fn backlog(&self) -> usize {
        self.stdin.backlog()
    }

    pub(super) fn queued(&self) -> usize {
        self.stdin.backlog_less_largest()
    }

    /// Writes what can be written now.
    pub(super) fn flush(&mut self, context: &mut Context<'_>) {
        let _ = self.stdin.poll_flush(context);
    }

    /// Why the child can no longer serve, even if it goes on running.
    pub(super) fn fault(&self) -> Option<Fault> {
        if self.stdout.has_ended() {
            Some(Fault::ClosedStdout)
        } else {
            self.stdin.is_broken().then_some(Fault::ClosedStdin)
        }
    }

    pub(super) fn has_ended(&self) -> bool {
        self.stdout.has_ended()
    }

    pub(super) fn poll_receive(&mut self, context: &mut Context<'_>) -> Poll<Vec<Frame>> {
        Poll::Ready(match ready!(self.stdout.poll_read(context)) {
            Read::Frames(frames) => frames,
            Read::End(None) => Vec::new(),
            Read::End(Some(line)) if Message::parse(line.clone()).is_ok() => {
                vec![Frame::Line(line)]
            }
            // Half an answer is a symptom of the exit, which its request is about to be told of.
            Read::End(Some(half)) => {
                log::relay(&self.redactor.redact(half));
                Vec::new()
            }
        })
    }

    /// The messages of which the server has read no byte.
    pub(super) fn take_unsent(&mut self) -> Vec<Message> {
        let unread = left_in_pipe(self.stdin.writer());
        self.stdin.take_unread(unread)
    }

    /// Closes stdin, and sends the rest of stdout to the log.
    pub(super) fn close(self) {
        let (mut stdin, (stdout, half_line)) = (self.stdin, self.stdout.into_rest());
        // What is queued may be the cancellation of the last call.
        let flushed = poll_fn(move |context| stdin.poll_flush(context));
        tokio::spawn(timeout(CLOSE_TIMEOUT, flushed));
        let rest = Cursor::new(half_line.unwrap_or_default()).chain(stdout);
        tokio::spawn(relay_to_log(rest, self.redactor, None));
    }
}

/// The bytes that were written and will never be read. Only Linux tells the writer that.
#[cfg(target_os = "linux")]
fn left_in_pipe(pipe: &ChildStdin) -> usize {
    use rustix::event::{PollFd, PollFlags, Timespec, poll};

    // A process that the server has left behind may still have the pipe, and may yet read it.
    let mut polled = [PollFd::new(pipe, PollFlags::OUT)];
    let _ = poll(&mut polled, Some(&Timespec::default()));
    let has_no_reader = polled[0].revents().contains(PollFlags::ERR);
    let bytes = rustix::io::ioctl_fionread(pipe)
        .ok()
        .filter(|_| has_no_reader);
    bytes.and_then(|it| it.try_into().ok()).unwrap_or(0)
}

#[cfg(not(target_os = "linux"))]
fn left_in_pipe(_: &ChildStdin) -> usize {
    0
}
