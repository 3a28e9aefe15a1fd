//! How lines reach a server, and come back from it.

use std::task::{Context, Poll};
use std::time::Duration;

use tokio::task::JoinHandle;

use crate::explain::Fault;
use crate::wire::{Frame, Message};

pub(super) enum Received {
    Frames(Vec<Frame>),
    /// The server cannot be reached, though its process may run. With the messages that it has not run.
    Fault(Fault, Vec<Message>),
}

/// The methods with a default concern only one of the transports.
pub(super) trait Transport {
    fn send(&mut self, message: Message);

    fn poll_receive(&mut self, context: &mut Context<'_>) -> Poll<Received>;

    /// The bytes that are still to be sent, less a line of any size that is on its way.
    fn backlog(&self) -> usize;

    /// The messages that the server cannot have run.
    fn take_unsent(&mut self) -> Vec<Message>;

    /// Returns the task that ends an HTTP session.
    fn close(self: Box<Self>) -> Option<JoinHandle<()>>;

    /// Writes what can be written now. Returns why the child can no longer serve, if a pipe is closed.
    fn flush(&mut self, _: &mut Context<'_>) -> Option<Fault> {
        None
    }

    fn has_ended(&self) -> bool {
        false
    }

    /// How long after an exit the last output may still come.
    fn latency(&self) -> Duration {
        Duration::ZERO
    }

    /// Whether something is sure to come that belongs before the report of an exit.
    fn has_more(&self) -> bool {
        false
    }

    /// The port, if it was picked for this child alone.
    fn own_port(&self) -> Option<u16> {
        None
    }
}
