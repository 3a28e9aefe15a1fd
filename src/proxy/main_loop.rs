//! The main loop: it owns the client's stdio and the children.
//!
//! What is read becomes an event for [`ReloadProxy`], and what that asks for is carried out.
//! Invariant: the loop never waits for a write, so no peer that stops reading can stall the others.

use std::borrow::Cow;
use std::collections::VecDeque;
use std::future::{pending, poll_fn};
use std::task::Poll;
use std::time::{Duration, Instant};

use anyhow::Context;
use tokio::sync::mpsc;
use tokio::time::{MissedTickBehavior, interval};

use super::build_lock::LockFile;
use super::client::{ClientStdio, FromStdio};
use super::clock::Clock;
use super::commands::Commands;
use super::control::{Control, ControlCalls};
use super::inspector::Inspector;
use super::processes::{FromChildren, Processes};
use super::shutdown::{self, Urgency};
use crate::explain::Fault;
use crate::preload::{Cold, Environment, SpareEvent};
use crate::process::{StopSignals, runtime};
use crate::project::Scope;
use crate::reload::{self, Action, ControlId, Event, ReloadProxy};
use crate::router::{Output, Stamp};
use crate::state::control::ControlReply;
use crate::state::trace::{self, Direction};
use crate::state::{Recorder, log};
use crate::watch::{ChildEvent, Coverage, Generation, JobFiles, WatchEvent, Watcher, Why};
use crate::wire::Frame;

/// How often the state folder is checked for having been cleaned away.
const FOLDER_INTERVAL: Duration = Duration::from_secs(1);

pub(crate) struct ProxyOptions {
    pub(crate) commands: Commands,
    pub(crate) scope: Scope,
    pub(crate) settings: reload::Settings,
    /// What has already been read from stdin.
    pub(crate) early_input: Vec<u8>,
}

/// Proxies until the client is gone, and returns once every child is gone too.
pub(crate) fn run_reload_proxy(options: ProxyOptions) -> anyhow::Result<()> {
    runtime::block_on(async {
        MainLoop::start(options)?.run().await;
        Ok(())
    })?
}

struct MainLoop {
    core: ReloadProxy,
    /// Events that carrying out an action gave rise to.
    follow_ups: VecDeque<Event>,
    client: ClientStdio,
    commands: Commands,
    processes: Processes,
    watcher: Watcher,
    job_files: JobFiles,
    signals: StopSignals,
    recorder: Recorder,
    clock: Clock,
    inspector: Inspector,
    build_lock: LockFile,
    control: ControlCalls,
    urgency: Urgency,
    is_exiting: bool,
}

impl MainLoop {
    fn start(options: ProxyOptions) -> anyhow::Result<Self> {
        let signals = StopSignals::listen().context("cannot listen for signals")?;
        let (call_to, calls) = mpsc::channel(16);
        let recorder = Recorder::start(&options.settings.router.name, call_to)?;
        let max_message = options.settings.router.max_message;
        let redactor = options.settings.router.redactor.clone();
        let watcher = Watcher::start(options.scope, recorder.preload_folder());
        Ok(Self {
            core: ReloadProxy::new(Instant::now(), options.settings, Stamp(watcher.code_stamp)),
            follow_ups: VecDeque::new(),
            client: ClientStdio::open(options.early_input, max_message)
                .context("cannot open stdin and stdout")?,
            processes: Processes::new(max_message, options.commands.stop_timeout, redactor),
            inspector: Inspector::default(),
            commands: options.commands,
            watcher,
            job_files: JobFiles::new(recorder.jobs_folder.clone()),
            signals,
            recorder,
            clock: Clock::default(),
            build_lock: LockFile::default(),
            control: ControlCalls::new(calls),
            urgency: Urgency::EndOfInput,
            is_exiting: false,
        })
    }

    async fn run(mut self) {
        self.feed(Event::Tick);
        let mut folder_check = interval(FOLDER_INTERVAL);
        folder_check.set_missed_tick_behavior(MissedTickBehavior::Delay);
        while !self.is_exiting {
            self.flush().await;
            let wake = self.clock.plan_wake(Instant::now(), self.core.deadline());
            tokio::select! {
                received = self.client.receive() => self.on_client(received),
                received = self.processes.receive() => self.on_children(received),
                events = self.watcher.next() => self.on_watch_events(events),
                Some(control) = self.control.next() => self.on_control(control),
                () = self.build_lock.locked() => self.feed(Event::BuildLocked),
                () = sleep_until(wake) => self.feed(Event::Tick),
                _ = folder_check.tick() => self.recorder.restore_if_deleted(),
                () = self.signals.recv() => self.on_signal(),
            }
        }
        shutdown::run(
            &mut self.client,
            &mut self.processes,
            &mut self.signals,
            self.urgency,
        )
        .await;
        self.inspector.on_all_gone();
        self.recorder.finish();
    }

    /// Writes what can be written without waiting, before anything else is looked at.
    async fn flush(&mut self) {
        poll_fn(|context| {
            self.processes.flush(context);
            self.client.flush(context);
            Poll::Ready(())
        })
        .await;
    }

    fn on_client(&mut self, received: FromStdio) {
        match received {
            FromStdio::Frames(frames) => self.on_client_frames(frames),
            FromStdio::End(last_line) => {
                self.on_client_frames(last_line.map(Frame::Line).into_iter().collect());
                self.feed(Event::EndOfInput);
            }
            FromStdio::CaughtUp => self.processes.resume_all(),
            FromStdio::Broken => self.feed(Event::Interrupted),
        }
    }

    fn on_client_frames(&mut self, frames: Vec<Frame>) {
        // Any save that came before these lines is seen before they are routed. Nobody waits on a
        // notification, so a check for one could get in the way of a save on Windows.
        if !frames.iter().all(Frame::is_plain_notification) {
            self.check_stamp();
        }
        for frame in frames {
            trace::record_frame(Direction::FromClient, &frame);
            let backlog = self.processes.backlog();
            self.feed(Event::FromClient { frame, backlog });
        }
    }

    fn on_children(&mut self, received: FromChildren) {
        match received {
            FromChildren::Frames(child, frames) => self.on_child_frames(child, frames),
            FromChildren::Event(Event::Exited(child, end)) => {
                // A build may have left the server as it is, which must be known before another starts.
                if matches!(end.fault, Fault::Exited(exit) if exit.success()) {
                    self.watcher.on_child(child, ChildEvent::Built);
                }
                self.check_stamp();
                self.feed(Event::Exited(child, end));
            }
            FromChildren::Event(Event::Gone(child)) => {
                self.on_gone(child);
                self.feed(Event::Gone(child));
            }
            FromChildren::Event(event) => self.feed(event),
        }
    }

    fn on_child_frames(&mut self, child: Generation, frames: Vec<Frame>) {
        // A call's own writes are taken in before its answer can lead someone to edit those files.
        if self.watcher.is_check_cheap() || self.core.needs_fresh_stamp(child) {
            self.check_stamp();
        }
        let backlog = self.client.backlog();
        for frame in frames {
            trace::record_frame(Direction::FromChild(child), &frame);
            self.feed(Event::FromChild(child, frame));
        }
        // What the client does not read stays in the child's pipe, not in the proxy's memory.
        if self.client.is_behind() && self.client.backlog() > backlog {
            self.processes.pause(child);
        }
    }

    fn on_watch_events(&mut self, events: Vec<WatchEvent>) {
        for event in events {
            let event = self.record(event);
            self.feed(event);
        }
    }

    /// Records the coverage, if that is what `event` tells.
    fn record(&mut self, mut event: WatchEvent) -> Event {
        if let WatchEvent::Coverage(coverage) = &mut event {
            if self.commands.program.is_none() {
                *coverage = Coverage::of_attached_server();
            }
            self.recorder.on_coverage(coverage.clone());
        }
        Event::Watched(event)
    }

    fn on_control(&mut self, control: Control) {
        self.check_stamp();
        match control {
            Control::Event(event) => self.feed(event),
            Control::Why(id, path) => {
                let why = self.watcher.why(path.as_deref());
                self.reply(id, Ok(String::new()), Some(why));
            }
        }
    }

    fn reply(&mut self, id: ControlId, outcome: Result<String, String>, why: Option<Why>) {
        let (ok, Ok(message) | Err(message)) = (outcome.is_ok(), outcome);
        let reply = ControlReply {
            ok,
            message,
            state: self.recorder.state.clone(),
            why,
        };
        self.control.reply(id, reply);
    }

    fn on_gone(&mut self, child: Generation) {
        self.inspector.on_gone(child, &mut self.watcher);
        self.watcher.on_child(child, ChildEvent::Gone);
    }

    fn on_signal(&mut self) {
        self.urgency = Urgency::Signal;
        self.feed(Event::Interrupted);
    }

    fn check_stamp(&mut self) {
        let events = self.watcher.check();
        self.on_watch_events(events);
    }

    fn feed(&mut self, event: Event) {
        let mut next = Some(event);
        while let Some(event) = next {
            self.core.handle(self.clock.at(Instant::now()), event);
            while let Some(action) = self.core.poll_action() {
                self.carry_out(action);
            }
            next = self.follow_ups.pop_front();
        }
        self.watcher.set_call_running(self.core.is_call_running());
    }

    fn commands(&self) -> Cow<'_, Commands> {
        self.commands.relocated(self.watcher.relocation())
    }

    fn start_server(&mut self, child: Generation, preload: Environment) {
        let spawn = self.commands().server(&self.recorder.jobs_folder, preload);
        self.follow_ups
            .push_back(self.processes.start(child, spawn));
    }

    /// Lets a server that has been started, or a spare, be heard and spoken to.
    fn release(&mut self, server: Generation) {
        self.inspector.on_spawn(server, self.commands().cwd.clone());
        self.processes.release(server);
    }

    fn refuse_spare(&mut self, child: Generation, why: Cold) {
        let event = WatchEvent::Spare(child, SpareEvent::Cold(why));
        self.follow_ups.push_back(Event::Watched(event));
    }

    fn carry_out(&mut self, action: Action) {
        match action {
            Action::Route(Output::ToClient(line)) => {
                trace::record(Direction::ToClient, line.as_bytes());
                self.client.send(line);
            }
            Action::Route(Output::ToChild(child, line)) => {
                trace::record(Direction::ToChild(child), line.as_bytes());
                self.processes.send(child, line);
            }
            Action::Route(Output::Log(entry)) => tracing::info!("{entry}"),
            Action::Stray(line) => log::relay(&line),
            Action::Build(child) => {
                self.watcher.on_child(child, ChildEvent::Building);
                let spawn = Ok(self.commands().prepare_build(child));
                self.follow_ups
                    .push_back(self.processes.start(child, spawn));
                self.processes.release(child);
            }
            Action::Spawn {
                child,
                with_preload,
            } => {
                self.recorder.restore_if_deleted();
                let preload = self.watcher.spawning(child, with_preload);
                self.start_server(child, preload);
                self.release(child);
            }
            Action::SpawnSpare(child) => match self.watcher.spawning_spare(child) {
                Ok(preload) => self.start_server(child, preload),
                Err(why) => self.refuse_spare(child, why),
            },
            Action::Release(child) => match self.watcher.release(child) {
                Ok(()) => self.release(child),
                Err(why) => self.refuse_spare(child, why),
            },
            Action::Milestone(child, milestone) => {
                if matches!(milestone, ChildEvent::Serving) {
                    self.inspector.on_serving(child, &self.watcher);
                }
                self.watcher.on_child(child, milestone);
            }
            Action::Stop(child, mode) => {
                self.inspector
                    .on_stop(child, mode, &self.processes, &self.watcher);
                self.watcher.on_child(child, ChildEvent::Stopped);
                if !self.processes.stop(child, mode) {
                    self.on_gone(child);
                    self.follow_ups.push_back(Event::Gone(child));
                }
            }
            Action::ListJobs { child_pid } => {
                let names = self.job_files.list_jobs(child_pid);
                self.follow_ups.push_front(Event::JobsListed(names));
            }
            Action::Inspect(whom) => {
                let inspection = self
                    .inspector
                    .inspect(&whom, &self.processes, &self.watcher);
                self.follow_ups
                    .push_front(Event::Inspected(Box::new(inspection)));
            }
            Action::LockBuild => {
                let project = self.commands().project_root.clone();
                if self.build_lock.lock(&project) {
                    self.follow_ups.push_back(Event::BuildLocked);
                }
            }
            Action::Move(tree) => {
                let moved = Event::Moved(self.watcher.move_to(&tree));
                let events = self.watcher.check().into_iter();
                let events = Vec::from_iter(events.map(|event| self.record(event)));
                self.follow_ups.extend(events.into_iter().chain([moved]));
            }
            Action::UnlockBuild => self.build_lock.unlock(),
            Action::Record(status) => self.recorder.on_status(*status),
            Action::Reply(id, outcome) => self.reply(id, outcome, None),
            Action::Exit => self.is_exiting = true,
        }
    }
}

async fn sleep_until(deadline: Option<Instant>) {
    match deadline {
        Some(deadline) => tokio::time::sleep_until(deadline.into()).await,
        None => pending().await,
    }
}
