//! The stdio transport: a server's stdin and stdout.

use std::future::poll_fn;
use std::io::Cursor;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use tokio::io::AsyncReadExt;
use tokio::process::{ChildStdin, ChildStdout};
use tokio::task::JoinHandle;
use tokio::time::timeout;

use super::reader::{LineReader, Read};
use super::supervisor::relay_to_log;
use super::transport::{Received, Transport};
use super::writer::LineWriter;
use crate::explain::Fault;
use crate::process::PIPE_DELAY;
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
            stdin: LineWriter::new(stdin, PIPE_CAPACITY),
            stdout: LineReader::new(stdout, max_message),
            redactor,
        }
    }
}

impl Transport for StdioTransport {
    fn send(&mut self, message: Message) {
        self.stdin.push(message);
    }

    fn backlog(&self) -> usize {
        self.stdin.backlog_less_largest()
    }

    fn latency(&self) -> Duration {
        PIPE_DELAY
    }

    fn flush(&mut self, context: &mut Context<'_>) -> Option<Fault> {
        let _ = self.stdin.poll_flush(context);
        if self.stdout.has_ended {
            Some(Fault::ClosedStdout)
        } else {
            self.stdin.is_broken.then_some(Fault::ClosedStdin)
        }
    }

    fn has_ended(&self) -> bool {
        self.stdout.has_ended
    }

    fn poll_receive(&mut self, context: &mut Context<'_>) -> Poll<Received> {
        let frames = match ready!(self.stdout.poll_read(context)) {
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
        };
        Poll::Ready(Received::Frames(frames))
    }

    fn take_unsent(&mut self) -> Vec<Message> {
        let unread = left_in_pipe(&self.stdin.writer);
        self.stdin.take_unread(unread)
    }

    /// Closes stdin, and sends the rest of stdout to the log.
    fn close(self: Box<Self>) -> Option<JoinHandle<()>> {
        let (mut stdin, (stdout, half_line)) = (self.stdin, self.stdout.into_rest());
        // What is queued may be the cancellation of the last call.
        let flushed = poll_fn(move |context| stdin.poll_flush(context));
        tokio::spawn(timeout(CLOSE_TIMEOUT, flushed));
        let rest = Cursor::new(half_line.unwrap_or_default()).chain(stdout);
        tokio::spawn(relay_to_log(rest, self.redactor, None));
        None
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
