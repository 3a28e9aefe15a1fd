//! The processes that the proxy has started, and the pipes to those that still speak MCP.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::File;
use std::future::poll_fn;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::task::{Context, Poll};
use std::time::Duration;
use std::{io, mem};

#[cfg(not(unix))]
use tokio::process::ChildStdout as Stdout;
use tokio::process::{ChildStdin, Command};
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::timeout;

use super::inbox::{Filled, Inbox};
use super::outbox::Outbox;
use super::program_file;
#[cfg(unix)]
use super::reader::StreamReader as Stdout;
use super::supervisor::{Order, Report, Reports, StopPlan, Supervisor, relay_to_log};
use crate::process::{self, KillScope, ProcessTree};
use crate::reload::{Event, Exit, Manner};
use crate::router::Generation;
use crate::state::log;
use crate::wire::{Frame, Message};

/// How long a server that has served gets to leave by itself, once its stdin is closed.
const GRACE: Duration = Duration::from_secs(1);
/// How long a dead child's stdout must be silent to count as read, if a grandchild holds it open.
const SILENCE: Duration = Duration::from_millis(5);

pub(crate) struct Commands {
    pub(crate) program: OsString,
    pub(crate) arguments: Vec<OsString>,
    pub(crate) cwd: PathBuf,
    pub(crate) build: Option<String>,
    pub(crate) project_root: PathBuf,
    pub(crate) stop_timeout: Duration,
}

impl Commands {
    /// The program, if it is an `.exe` in the project that cannot be written to.
    fn running_build_output(&self) -> Option<PathBuf> {
        let program = dunce::canonicalize(Path::new(&self.program).with_extension("exe")).ok()?;
        let is_locked = || File::options().append(true).open(&program).is_err();
        (program.starts_with(&self.project_root) && is_locked()).then_some(program)
    }
}

pub(super) struct Children {
    commands: Commands,
    jobs_folder: PathBuf,
    max_message: usize,
    /// Every process that is not gone yet.
    supervisors: BTreeMap<Generation, mpsc::UnboundedSender<Order>>,
    inboxes: BTreeMap<Generation, Inbox<Stdout>>,
    outboxes: BTreeMap<Generation, Outbox<ChildStdin>>,
    report_to: Reports,
    /// Some outbox has lines to write.
    has_backlog: bool,
}

impl Children {
    pub(super) fn new(
        commands: Commands,
        jobs_folder: PathBuf,
        max_message: usize,
        report_to: Reports,
    ) -> Self {
        let (supervisors, inboxes, outboxes) = Default::default();
        Self {
            commands,
            jobs_folder,
            max_message,
            supervisors,
            inboxes,
            outboxes,
            report_to,
            has_backlog: false,
        }
    }

    pub(super) fn start_server(&mut self, child: Generation) -> Event {
        let mut command = Command::new(&self.commands.program);
        // By its path: if the folder has been replaced, the proxy itself is still in the old one.
        if self.commands.cwd.is_dir() {
            command.current_dir(&self.commands.cwd);
        }
        command
            .args(&self.commands.arguments)
            .env("LOG_MCP_JOBS_DIR", &self.jobs_folder)
            .stdin(Stdio::piped());
        self.start(child, command)
    }

    pub(super) fn start_build(&mut self, child: Generation) -> Event {
        if cfg!(windows)
            && let Some(program) = self.commands.running_build_output()
            && let Err(error) = program_file::move_aside(&program, child)
        {
            tracing::warn!(
                "cannot move {} aside for the build: {error}",
                program.display()
            );
        }
        let mut command = process::shell(self.commands.build.as_deref().unwrap_or_default());
        command
            .current_dir(&self.commands.project_root)
            .stdin(Stdio::null());
        self.start(child, command)
    }

    pub(super) fn send(&mut self, child: Generation, line: String) {
        if let Some(outbox) = self.outboxes.get_mut(&child) {
            outbox.push(line);
            self.has_backlog = true;
        }
    }

    pub(super) fn backlog(&self, child: Generation) -> usize {
        self.outboxes.get(&child).map_or(0, Outbox::backlog)
    }

    #[cfg(target_os = "linux")]
    pub(super) fn pipes(&self) -> impl Iterator<Item = std::os::fd::BorrowedFd<'_>> {
        use std::os::fd::AsFd;

        let stdins = self.outboxes.values().map(|it| it.writer.as_fd());
        stdins.chain(self.inboxes.values().map(|it| it.reader.as_fd()))
    }

    /// Writes what can be written now. [`Self::hear`] goes on with the rest.
    pub(super) fn flush(&mut self, context: &mut Context<'_>) {
        if !mem::take(&mut self.has_backlog) {
            return;
        }
        for (child, outbox) in self
            .outboxes
            .iter_mut()
            .filter(|(_, outbox)| !outbox.is_broken())
        {
            match (outbox.poll_flush(context), self.supervisors.get(child)) {
                (Poll::Pending, _) => self.has_backlog = true,
                (Poll::Ready(Err(_)), Some(supervisor)) => {
                    drop(supervisor.send(Order::GiveUp("it closed its stdin")))
                }
                (Poll::Ready(_), _) => {}
            }
        }
    }

    /// Waits until any child but `paused` may have new frames. Cancel-safe.
    pub(super) async fn hear(&mut self, paused: Option<Generation>) -> Generation {
        poll_fn(|context| {
            self.flush(context);
            // The newest first: a serving child that never pauses must not starve its successor.
            for (&child, inbox) in self
                .inboxes
                .iter_mut()
                .rev()
                .filter(|(child, _)| Some(**child) != paused)
            {
                if let Poll::Ready(filled) = inbox.poll_fill(context) {
                    if let (Filled::End, Some(supervisor)) = (filled, self.supervisors.get(&child))
                    {
                        let _ = supervisor.send(Order::GiveUp("it closed its stdout"));
                    }
                    return Poll::Ready(child);
                }
            }
            Poll::Pending
        })
        .await
    }

    pub(super) fn next_frame(&mut self, child: Generation) -> Option<Frame> {
        let inbox = self.inboxes.get_mut(&child)?;
        if let Some(frame) = inbox.framer.next_frame() {
            return Some(frame);
        }
        // Half an answer is a symptom of the exit, which its request is about to be told of.
        let last_line = inbox.has_ended.then(|| inbox.framer.finish())??;
        if Message::parse(last_line.clone()).is_err() {
            log::relay(&last_line);
            return None;
        }
        Some(Frame::Line(last_line))
    }

    /// Reads once from a child that has exited. Returns whether there may be new frames.
    pub(super) async fn read_last_words(&mut self, child: Generation) -> bool {
        let Some(inbox) = self
            .inboxes
            .get_mut(&child)
            .filter(|inbox| !inbox.has_ended)
        else {
            return false;
        };
        timeout(SILENCE, poll_fn(|context| inbox.poll_fill(context)))
            .await
            .is_ok()
    }

    pub(super) fn take_unsent(&mut self, child: Generation) -> Vec<String> {
        self.outboxes
            .remove(&child)
            .map(Outbox::into_unsent)
            .unwrap_or_default()
    }

    /// Returns [`Event::Gone`] if there is no such process to wait for.
    pub(super) fn stop(&mut self, child: Generation, manner: Manner) -> Option<Event> {
        let term_after = if manner == Manner::Gently {
            GRACE
        } else {
            Duration::ZERO
        };
        self.dismiss(
            child,
            StopPlan {
                term_after,
                kill_after: self.commands.stop_timeout,
            },
        );
        (!self.supervisors.contains_key(&child)).then_some(Event::Gone(child))
    }

    pub(super) fn stop_all(&mut self, plan: StopPlan) {
        for child in Vec::from_iter(self.supervisors.keys().copied()) {
            self.dismiss(child, plan);
        }
    }

    pub(super) fn forget(&mut self, gone: Generation) {
        self.supervisors.remove(&gone);
    }

    pub(super) async fn all_gone(&mut self, reports: &mut mpsc::Receiver<(Generation, Report)>) {
        while !self.supervisors.is_empty() {
            if let Some((child, Report::Gone)) = reports.recv().await {
                self.forget(child);
            }
        }
    }

    fn start(&mut self, child: Generation, command: Command) -> Event {
        let how = match self.spawn(child, command) {
            Ok(pid) => return Event::Spawned { child, pid },
            Err(error) if error.kind() == io::ErrorKind::NotFound => "command not found".to_owned(),
            Err(error) => format!("it cannot be run: {error}"),
        };
        Event::Exited(
            child,
            Exit {
                success: false,
                how,
                unsent: Vec::new(),
            },
        )
    }

    fn spawn(&mut self, child: Generation, mut command: Command) -> io::Result<u32> {
        command.stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut tree = ProcessTree::spawn(command, KillScope::Group)?;
        let (pid, (stdin, stdout, stderr)) = (tree.pid(), tree.take_stdio());
        let (order_to, orders) = mpsc::unbounded_channel();
        let mut supervisor = Supervisor {
            child,
            tree,
            orders,
            reports: self.report_to.clone(),
            printers: JoinSet::new(),
        };
        supervisor.print(stderr);
        match (stdin, stdout) {
            (Some(stdin), Some(stdout)) => {
                #[cfg(unix)]
                let stdout = Stdout(tokio::net::unix::pipe::Receiver::from_owned_fd(
                    stdout.into_owned_fd()?,
                )?);
                self.outboxes.insert(child, Outbox::new(stdin));
                self.inboxes
                    .insert(child, Inbox::new(stdout, self.max_message));
            }
            // A build, whose errors may come on either stream.
            (_, stdout) => supervisor.print(stdout),
        }
        self.supervisors.insert(child, order_to);
        tokio::spawn(supervisor.run());
        Ok(pid)
    }

    /// Closes a process's stdin, sends the rest of its stdout to the log, and has it stopped.
    fn dismiss(&mut self, child: Generation, plan: StopPlan) {
        if let Some(mut outbox) = self.outboxes.remove(&child) {
            // What is queued may be the cancellation of its last call.
            tokio::spawn(timeout(
                GRACE,
                poll_fn(move |context| outbox.poll_flush(context)),
            ));
        }
        if let Some(mut inbox) = self.inboxes.remove(&child) {
            inbox.framer.finish().inspect(|rest| log::relay(rest));
            tokio::spawn(relay_to_log(inbox.reader, None));
        }
        if let Some(supervisor) = self.supervisors.get(&child) {
            let kill_after = plan.kill_after.min(self.commands.stop_timeout);
            let _ = supervisor.send(Order::Stop(StopPlan {
                term_after: plan.term_after.min(kill_after / 2),
                kill_after,
            }));
        }
    }
}
