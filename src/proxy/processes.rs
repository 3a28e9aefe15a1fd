//! Every child that is not gone yet: its process, and the transport of one that still speaks MCP.

use std::collections::BTreeMap;
use std::future::poll_fn;
use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use tokio::sync::mpsc;
use tokio::time::{Sleep, sleep};

use super::commands::Spawn;
use super::http::{HttpTransport, Remote};
use super::stdio::StdioTransport;
use super::supervisor::{NewsSender, Process, ProcessNews, StopPlan};
use super::transport::{Received, Transport};
use crate::explain::Fault;
use crate::process::Members;
use crate::reload::{Event, StopMode, Termination};
use crate::secret::Redactor;
use crate::watch::Generation;
use crate::wire::{Frame, Message};

/// How long a server that has served gets to exit by itself, once its stdin is closed.
const TERM_DELAY: Duration = Duration::from_secs(1);
/// How long an exited child's stdout must be silent to count as drained, if a grandchild holds it.
const DRAIN_DELAY: Duration = Duration::from_millis(5);
/// More reads than a full pipe takes. A grandchild that keeps printing is not followed.
const MOST_DRAIN_READS: usize = 64;

pub(super) struct Processes {
    children: BTreeMap<Generation, Supervised>,
    news: mpsc::Receiver<(Generation, ProcessNews)>,
    news_to: NewsSender,
    max_message: usize,
    stop_timeout: Duration,
    redactor: Redactor,
}

#[derive(Default)]
struct Supervised {
    /// `None` for a server that something else runs.
    process: Option<Process>,
    /// Makes the transport, when the child is released.
    opener: Option<Opener>,
    transport: Option<Box<dyn Transport>>,
    /// The transport of a child that is being killed, which must not see its input end first.
    unclosed: Option<Box<dyn Transport>>,
    /// Its output is left in its pipe until the client has caught up.
    is_paused: bool,
    draining: Option<Draining>,
}

type Opener = Box<dyn FnOnce() -> Box<dyn Transport>>;

/// An exit that is reported once the last of the child's output has been.
struct Draining {
    fault: Fault,
    reads: usize,
    delay: Duration,
    silence: Pin<Box<Sleep>>,
}

pub(super) enum FromChildren {
    Frames(Generation, Vec<Frame>),
    Event(Event),
}

impl Processes {
    pub(super) fn new(max_message: usize, stop_timeout: Duration, redactor: Redactor) -> Self {
        let (news_to, news) = mpsc::channel(8);
        Self {
            children: BTreeMap::new(),
            news,
            news_to,
            max_message,
            stop_timeout,
            redactor,
        }
    }

    /// Returns [`Event::Spawned`], or else [`Event::Exited`]. Until the child is released, its output
    /// stays in its pipes, and nothing looks for its port.
    pub(super) fn start(&mut self, child: Generation, spawn: io::Result<Spawn>) -> Event {
        let fault = match spawn.and_then(|spawn| self.spawn(child, spawn)) {
            Ok(pid) => return Event::Spawned { child, pid },
            Err(error) if error.kind() == io::ErrorKind::NotFound => Fault::NotFound,
            Err(error) => Fault::CannotRun(error.to_string()),
        };
        Event::Exited(child, Termination::of(fault))
    }

    fn spawn(&mut self, generation: Generation, spawn: Spawn) -> io::Result<Option<u32>> {
        let (max_message, redactor) = (self.max_message, self.redactor.clone());
        let mut child = Supervised::default();
        if let Some(command) = spawn.command {
            let news_to = self.news_to.clone();
            let (process, pipes) = Process::spawn(
                generation,
                command,
                spawn.is_stdio,
                news_to,
                redactor.clone(),
            )?;
            if let Some((stdin, stdout)) = pipes {
                let transport = StdioTransport::new(stdin, stdout, max_message, redactor.clone());
                child.opener = Some(Box::new(|| Box::new(transport)));
            }
            child.process = Some(process);
        }
        if let Some((endpoint, port)) = spawn.http {
            let remote = Remote {
                endpoint,
                port,
                owner: child.process.as_ref().map(|it| it.members),
                max_message,
                redactor,
            };
            child.opener = Some(Box::new(|| Box::new(HttpTransport::open(remote))));
        }
        let pid = child.process.as_ref().map(|it| it.pid);
        self.children.insert(generation, child);
        Ok(pid)
    }

    /// Begins to read a child's output, and to speak MCP with it if it is a server.
    pub(super) fn release(&mut self, child: Generation) {
        if let Some(child) = self.children.get_mut(&child) {
            self.redactor.read_env_files();
            child.process.iter().for_each(Process::relay_output);
            child.transport = child.opener.take().map(|open| open());
        }
    }

    pub(super) fn send(&mut self, child: Generation, message: Message) {
        let child = self.children.get_mut(&child);
        if let Some(transport) = child.and_then(|it| it.transport.as_mut()) {
            transport.send(message);
        }
    }

    /// The bytes that are still to be written to children, less the largest line for each.
    pub(super) fn backlog(&self) -> usize {
        let transports = self.children.values().flat_map(|child| &child.transport);
        transports.map(|it| it.backlog()).sum()
    }

    pub(super) fn members(&self, child: Generation) -> Option<Members> {
        Some(self.children.get(&child)?.process.as_ref()?.members)
    }

    /// The ports that were picked for one child each, and so are in no other's way.
    pub(super) fn own_ports(&self) -> Vec<u16> {
        let transports = self.children.values().flat_map(|child| &child.transport);
        transports.filter_map(|it| it.own_port()).collect()
    }

    pub(super) fn pause(&mut self, child: Generation) {
        self.children
            .entry(child)
            .and_modify(|it| it.is_paused = true);
    }

    pub(super) fn resume_all(&mut self) {
        self.children
            .values_mut()
            .for_each(|it| it.is_paused = false);
    }

    /// Writes what can be written now. [`Self::receive`] goes on with the rest.
    pub(super) fn flush(&mut self, context: &mut Context<'_>) {
        for child in self.children.values_mut() {
            let fault = child.transport.as_mut().and_then(|it| it.flush(context));
            if let (Some(fault), Some(process)) = (fault, &mut child.process) {
                process.give_up(fault);
            }
        }
    }

    /// Cancel-safe.
    pub(super) async fn receive(&mut self) -> FromChildren {
        poll_fn(|context| {
            self.flush(context);
            let mut event = self.poll_news(context);
            // The newest first: a serving child that never pauses must not starve its successor.
            for (generation, child) in self.children.iter_mut().rev() {
                if event.is_pending() {
                    event = child.poll_output(*generation, context);
                }
            }
            event
        })
        .await
    }

    /// Returns whether there is such a process, for which [`Event::Gone`] will follow.
    pub(super) fn stop(&mut self, generation: Generation, mode: StopMode) -> bool {
        let Some(child) = self.children.get_mut(&generation) else {
            return false;
        };
        let (term_after, kill_after) = match mode {
            StopMode::Graceful => (TERM_DELAY, self.stop_timeout),
            StopMode::Immediate => (Duration::ZERO, self.stop_timeout),
            StopMode::Kill => {
                child.unclosed = child.transport.take();
                (Duration::ZERO, Duration::ZERO)
            }
        };
        let plan = StopPlan {
            term_after,
            kill_after,
        };
        child.stop(generation, plan.within(self.stop_timeout), &self.news_to);
        true
    }

    /// Stops every child, and returns once all are gone. Cancel-safe.
    pub(super) async fn stop_all(&mut self, plan: StopPlan) {
        for (generation, child) in &mut self.children {
            child.stop(*generation, plan.within(self.stop_timeout), &self.news_to);
        }
        while !self.children.is_empty() {
            self.receive().await;
        }
    }

    fn poll_news(&mut self, context: &mut Context<'_>) -> Poll<FromChildren> {
        while let Some((generation, news)) = ready!(self.news.poll_recv(context)) {
            let event = match news {
                ProcessNews::Printed(bytes) => Event::Printed(generation, bytes),
                ProcessNews::Gone => {
                    self.children.remove(&generation);
                    Event::Gone(generation)
                }
                ProcessNews::Exited(fault) => {
                    self.children
                        .entry(generation)
                        .and_modify(|it| it.on_exit(fault));
                    continue;
                }
            };
            return Poll::Ready(FromChildren::Event(event));
        }
        Poll::Pending
    }
}

impl Supervised {
    fn on_exit(&mut self, fault: Fault) {
        let latency = self.transport.as_ref().map(|it| it.latency());
        let delay = DRAIN_DELAY + latency.unwrap_or_default();
        self.draining = Some(Draining {
            fault,
            reads: 0,
            delay,
            silence: Box::pin(sleep(delay)),
        });
    }

    fn poll_output(
        &mut self,
        generation: Generation,
        context: &mut Context<'_>,
    ) -> Poll<FromChildren> {
        let exited = |fault, unsent| {
            let event = Event::Exited(generation, Termination { fault, unsent });
            Poll::Ready(FromChildren::Event(event))
        };
        let may_read = match &self.draining {
            Some(draining) => draining.reads < MOST_DRAIN_READS,
            None => !self.is_paused,
        };
        let mut transport = self
            .transport
            .as_mut()
            .filter(|it| may_read && !it.has_ended());
        match transport.as_mut().map(|it| it.poll_receive(context)) {
            Some(Poll::Ready(Received::Frames(frames))) => {
                if let Some(draining) = &mut self.draining {
                    draining.reads += 1;
                    draining.silence.set(sleep(draining.delay));
                }
                return Poll::Ready(FromChildren::Frames(generation, frames));
            }
            Some(Poll::Ready(Received::Fault(fault, unsent))) => {
                // An exit says more than the lost session that it causes.
                let exit = self.draining.take_if(|_| fault == Fault::SessionLost);
                let fault = exit.map_or(fault, |exit| exit.fault);
                return exited(fault, unsent);
            }
            Some(Poll::Pending) | None => {}
        }
        let is_drained = |it: &mut Draining| match transport {
            Some(transport) => {
                !transport.has_more() && it.silence.as_mut().poll(context).is_ready()
            }
            None => true,
        };
        let Some(Draining { fault, .. }) = self.draining.take_if(is_drained) else {
            return Poll::Pending;
        };
        let unsent = self.transport.as_mut().map(|it| it.take_unsent());
        exited(fault, unsent.unwrap_or_default())
    }

    fn stop(&mut self, generation: Generation, mut plan: StopPlan, news_to: &NewsSender) {
        let session = self.transport.take().and_then(Transport::close);
        match (&self.process, session) {
            (Some(process), session) => {
                // An HTTP server takes no notice of its stdin, so there is nothing to wait for.
                if let Some(session) = session {
                    session.abort();
                    plan.term_after = Duration::ZERO;
                }
                process.stop(plan);
            }
            (None, Some(session)) => {
                let news_to = news_to.clone();
                tokio::spawn(async move {
                    let _ = session.await;
                    news_to.send((generation, ProcessNews::Gone)).await
                });
            }
            (None, None) => {}
        }
    }
}
