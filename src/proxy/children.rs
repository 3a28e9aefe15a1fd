//! Every child that is not gone yet: its process, and the transport of one that still speaks MCP.

use std::collections::BTreeMap;
use std::future::poll_fn;
use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use tokio::process::{ChildStdin, ChildStdout};
use tokio::sync::mpsc;
use tokio::time::{Sleep, sleep};

use super::http::{Endpoint, HttpTransport};
use super::launch::Launch;
use super::stdio::StdioTransport;
use super::supervisor::{Process, Report, Reports, Stdout, StopPlan};
use super::transport::{Received, Transport};
use crate::explain::Fault;
use crate::process::Members;
use crate::reload::{Event, StopMode, Termination};
use crate::router::Generation;
use crate::secret::Redactor;
use crate::wire::{Frame, Message};

/// How long a server that has served gets to exit by itself, once its stdin is closed.
const TERM_DELAY: Duration = Duration::from_secs(1);
/// How long an exited child's stdout must be silent to count as drained, if a grandchild holds it.
const DRAIN_DELAY: Duration = Duration::from_millis(5);
/// More reads than a full pipe takes. A grandchild that keeps printing is not followed.
const MOST_DRAIN_READS: usize = 64;

pub(super) struct Children {
    children: BTreeMap<Generation, Child>,
    reports: mpsc::Receiver<(Generation, Report)>,
    report_to: Reports,
    max_message: usize,
    stop_timeout: Duration,
    redactor: Redactor,
}

struct Child {
    /// `None` for a server that something else runs.
    process: Option<Process>,
    /// Becomes the transport when the child is released.
    way_in: Option<WayIn>,
    transport: Option<Box<dyn Transport>>,
    /// The transport of a child that is being killed, which must not see its input end first.
    unclosed: Option<Box<dyn Transport>>,
    /// Its output is left in its pipe until the client has caught up.
    is_paused: bool,
    draining: Option<Draining>,
}

enum WayIn {
    Stdio(ChildStdin, ChildStdout),
    Http(Endpoint, u16),
}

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

impl Children {
    pub(super) fn new(max_message: usize, stop_timeout: Duration, redactor: Redactor) -> Self {
        let (report_to, reports) = mpsc::channel(8);
        Self {
            children: BTreeMap::new(),
            reports,
            report_to,
            max_message,
            stop_timeout,
            redactor,
        }
    }

    /// Returns [`Event::Spawned`], or else [`Event::Exited`].
    pub(super) fn start(&mut self, child: Generation, launch: io::Result<Launch>) -> Event {
        let event = self.start_spare(child, launch);
        self.release(child);
        event
    }

    /// The same, but the child's output stays in its pipes, and nothing looks for its port.
    pub(super) fn start_spare(&mut self, child: Generation, launch: io::Result<Launch>) -> Event {
        match launch.and_then(|launch| self.spawn(child, launch)) {
            Ok(record) => {
                let pid = record.process.as_ref().map(Process::pid);
                self.children.insert(child, record);
                Event::Spawned { child, pid }
            }
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                Event::Exited(child, Termination::of(Fault::NotFound))
            }
            Err(error) => {
                Event::Exited(child, Termination::of(Fault::CannotRun(error.to_string())))
            }
        }
    }

    fn spawn(&self, child: Generation, launch: Launch) -> io::Result<Child> {
        let spawn = |command, stdout| {
            Process::spawn(
                child,
                command,
                stdout,
                self.report_to.clone(),
                self.redactor.clone(),
            )
        };
        let (process, way_in) = match launch {
            Launch::Build(command) => (Some(spawn(command, Stdout::Log)?.0), None),
            Launch::Stdio(command) => {
                let (process, pipes) = spawn(command, Stdout::Protocol)?;
                let stdio = |(stdin, stdout)| WayIn::Stdio(stdin, stdout);
                (Some(process), pipes.map(stdio))
            }
            Launch::Http(command, endpoint, port) => {
                let (process, _) = spawn(command, Stdout::Log)?;
                (Some(process), Some(WayIn::Http(endpoint, port)))
            }
            Launch::Attach(endpoint, port) => (None, Some(WayIn::Http(endpoint, port))),
        };
        Ok(Child {
            process,
            way_in,
            transport: None,
            unclosed: None,
            is_paused: false,
            draining: None,
        })
    }

    /// Begins to read a child's output, and to speak MCP with it if it is a server.
    pub(super) fn release(&mut self, child: Generation) {
        let Some(child) = self.children.get_mut(&child) else {
            return;
        };
        self.redactor.read_env_files();
        child.process.iter().for_each(Process::relay_output);
        child.transport = child.way_in.take().map(|way_in| -> Box<dyn Transport> {
            match way_in {
                WayIn::Stdio(stdin, stdout) => {
                    let redactor = self.redactor.clone();
                    Box::new(StdioTransport::new(
                        stdin,
                        stdout,
                        self.max_message,
                        redactor,
                    ))
                }
                WayIn::Http(endpoint, port) => {
                    let owner = child.process.as_ref().map(Process::members);
                    Box::new(HttpTransport::open(
                        endpoint,
                        port,
                        owner,
                        self.max_message,
                        self.redactor.clone(),
                    ))
                }
            }
        });
    }

    pub(super) fn send(&mut self, child: Generation, message: Message) {
        if let Some(transport) = self
            .children
            .get_mut(&child)
            .and_then(|it| it.transport.as_mut())
        {
            transport.send(message);
        }
    }

    /// The bytes that are still to be written to children.
    pub(super) fn backlog(&self) -> usize {
        let transports = self.children.values().flat_map(|child| &child.transport);
        transports.map(|it| it.backlog()).sum()
    }

    /// The same, less the largest line for each: one message alone does not fill a queue.
    pub(super) fn queued(&self) -> usize {
        let transports = self.children.values().flat_map(|child| &child.transport);
        transports.map(|it| it.queued()).sum()
    }

    pub(super) fn members(&self, child: Generation) -> Option<Members> {
        self.children
            .get(&child)?
            .process
            .as_ref()
            .map(Process::members)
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
            let mut event = self.poll_reports(context);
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
        child.stop(
            generation,
            StopPlan {
                term_after,
                kill_after,
            }
            .within(self.stop_timeout),
            &self.report_to,
        );
        true
    }

    /// Stops every child, and returns once all are gone. Cancel-safe.
    pub(super) async fn stop_all(&mut self, plan: StopPlan) {
        for (generation, child) in &mut self.children {
            child.stop(*generation, plan.within(self.stop_timeout), &self.report_to);
        }
        while !self.children.is_empty() {
            self.receive().await;
        }
    }

    fn poll_reports(&mut self, context: &mut Context<'_>) -> Poll<FromChildren> {
        while let Some((generation, report)) = ready!(self.reports.poll_recv(context)) {
            let event = match report {
                Report::Printed(bytes) => Event::Printed(generation, bytes),
                Report::Gone => {
                    self.children.remove(&generation);
                    Event::Gone(generation)
                }
                Report::Exited(fault) => {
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

impl Child {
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
                return Poll::Ready(FromChildren::Event(Event::Exited(
                    generation,
                    Termination { fault, unsent },
                )));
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
        let unsent = self
            .transport
            .as_mut()
            .map(|it| it.take_unsent())
            .unwrap_or_default();
        let exited = Event::Exited(generation, Termination { fault, unsent });
        Poll::Ready(FromChildren::Event(exited))
    }

    fn stop(&mut self, generation: Generation, mut plan: StopPlan, reports: &Reports) {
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
                let reports = reports.clone();
                tokio::spawn(async move {
                    let _ = session.await;
                    reports.send((generation, Report::Gone)).await
                });
            }
            (None, None) => {}
        }
    }
}
