//! The main loop: it owns the client's stdio and the children.
//!
//! What is read becomes an event for [`ReloadProxy`], and what that asks for is carried out.
//! Invariant: the loop never waits for a write, so no peer that stops reading can stall the others.

mod children;
mod client;
mod clock;
mod housekeeping;
mod http;
mod inspector;
mod launch;
mod lock_file;
mod program_file;
mod reader;
mod recorder;
mod shutdown;
mod stdio;
mod supervisor;
mod trace;
mod transport;
mod writer;

use std::borrow::Cow;
use std::collections::VecDeque;
use std::future::{pending, poll_fn};
use std::task::Poll;
use std::time::Instant;

use anyhow::Context;

pub(crate) use http::{ANY_PORT, Endpoint, header_variable};
pub(crate) use launch::Commands;
pub(crate) use trace::Trace;

use crate::explain::Fault;
use crate::preload::{Cold, SpareEvent};
use crate::process::StopSignals;
use crate::process::runtime;
use crate::project::Scope;
use crate::reload::{self, Action, Event, ReloadProxy};
use crate::router::{Generation, Output, Stamp};
use crate::state::log;
use crate::watch::{ChildEvent, Coverage, JobFiles, WatchEvent, Watcher};
use crate::wire::Frame;
use children::{Children, FromChildren};
use client::{Client, Received};
use clock::Clock;
use housekeeping::Housekeeping;
use inspector::Inspector;
use lock_file::LockFile;
use recorder::{Control, Recorder};
use shutdown::Urgency;
use trace::Direction;

pub(crate) struct Options {
    pub(crate) commands: Commands,
    pub(crate) scope: Scope,
    pub(crate) settings: reload::Settings,
    pub(crate) trace: Trace,
    /// What has already been read from stdin.
    pub(crate) early_input: Vec<u8>,
}

/// Proxies until the client is gone, and returns once every child is gone too.
pub(crate) fn run_reload_proxy(options: Options) -> anyhow::Result<()> {
    runtime::block_on(async {
        MainLoop::start(options)?.run().await;
        Ok(())
    })?
}

struct MainLoop {
    core: ReloadProxy,
    /// Events that carrying out an action gave rise to.
    follow_ups: VecDeque<Event>,
    client: Client,
    commands: Commands,
    children: Children,
    watcher: Watcher,
    job_files: JobFiles,
    signals: StopSignals,
    recorder: Recorder,
    trace: Trace,
    clock: Clock,
    inspector: Inspector,
    build_lock: LockFile,
    housekeeping: Housekeeping,
    urgency: Urgency,
    is_exiting: bool,
}

impl MainLoop {
    fn start(options: Options) -> anyhow::Result<Self> {
        let signals = StopSignals::listen().context("cannot listen for signals")?;
        let recorder = Recorder::start(&options.settings.router.name)?;
        let max_message = options.settings.router.max_message;
        let redactor = options.settings.router.redactor.clone();
        let watcher = Watcher::start(options.scope, recorder.preload_folder());
        Ok(Self {
            core: ReloadProxy::new(
                Instant::now(),
                options.settings,
                Stamp(watcher.code_stamp()),
            ),
            follow_ups: VecDeque::new(),
            client: Client::open(options.early_input, max_message)
                .context("cannot open stdin and stdout")?,
            children: Children::new(max_message, options.commands.stop_timeout, redactor),
            inspector: Inspector::default(),
            commands: options.commands,
            watcher,
            job_files: JobFiles::new(recorder.jobs_folder().to_owned()),
            signals,
            recorder,
            trace: options.trace,
            clock: Clock::default(),
            build_lock: LockFile::default(),
            housekeeping: Housekeeping::new(),
            urgency: Urgency::EndOfInput,
            is_exiting: false,
        })
    }

    async fn run(mut self) {
        self.feed(Event::Tick);
        while !self.is_exiting {
            self.flush().await;
            let wake = self.clock.plan_wake(Instant::now(), self.core.deadline());
            tokio::select! {
                received = self.client.receive() => self.on_client(received),
                received = self.children.receive() => self.on_children(received),
                events = self.watcher.next() => self.on_watch_events(events),
                Some(control) = self.recorder.next_control() => self.on_control(control),
                () = self.build_lock.locked() => self.feed(Event::BuildLocked),
                () = sleep_until(wake) => self.feed(Event::Tick),
                () = sleep_until(Some(self.housekeeping.deadline())) => self.keep_house(),
                () = self.signals.recv() => self.on_signal(),
            }
        }
        shutdown::run(
            &mut self.client,
            &mut self.children,
            &mut self.signals,
            self.urgency,
        )
        .await;
        self.inspector.on_all_gone();
        self.trace.finish();
        self.recorder.finish();
    }

    /// Writes what can be written without waiting, before anything else is looked at.
    async fn flush(&mut self) {
        poll_fn(|context| {
            self.children.flush(context);
            self.client.flush(context);
            Poll::Ready(())
        })
        .await;
    }

    fn on_client(&mut self, received: Received) {
        match received {
            Received::Frames(frames) => self.on_client_frames(frames),
            Received::End(last_line) => {
                self.on_client_frames(last_line.map(Frame::Line).into_iter().collect());
                self.feed(Event::EndOfInput);
            }
            Received::CaughtUp => self.children.resume_all(),
            Received::Broken => self.feed(Event::Interrupted),
        }
    }

    fn on_client_frames(&mut self, frames: Vec<Frame>) {
        // Any save that came before these lines is seen before they are routed. Nobody waits on a
        // notification, so a check for one could get in the way of a save on Windows.
        if !frames.iter().all(Frame::is_plain_notification) {
            self.check_stamp();
        }
        for frame in frames {
            self.trace.record_frame(Direction::FromClient, &frame);
            let backlog = self.children.queued();
            self.feed(Event::FromClient { frame, backlog });
        }
    }

    fn on_children(&mut self, received: FromChildren) {
        match received {
            FromChildren::Frames(child, frames) => self.on_child_frames(child, frames),
            FromChildren::Event(Event::Exited(child, end)) => {
                // A build may have left the server as it is, which must be known before another starts.
                if matches!(end.fault, Fault::Exited(exit) if exit.success()) {
                    self.watcher.on_child(child.0, ChildEvent::Built);
                }
                self.feed_with_fresh_stamp(Event::Exited(child, end));
            }
            FromChildren::Event(Event::Gone(child)) => {
                self.inspector.on_gone(child, &self.watcher);
                self.watcher.on_child(child.0, ChildEvent::Gone);
                self.feed(Event::Gone(child));
            }
            FromChildren::Event(event) => self.feed(event),
        }
    }

    fn on_child_frames(&mut self, child: Generation, frames: Vec<Frame>) {
        if self.core.needs_fresh_stamp(child) {
            self.check_stamp();
        }
        let backlog = self.client.backlog();
        for frame in frames {
            self.trace.record_frame(Direction::FromChild(child), &frame);
            self.feed(Event::FromChild(child, frame));
        }
        // What the client does not read stays in the child's pipe, not in the proxy's memory.
        if self.client.is_behind() && self.client.backlog() > backlog {
            self.children.pause(child);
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
            Control::Why(id, path) => self
                .recorder
                .reply_why(id, self.watcher.why(path.as_deref())),
        }
    }

    fn on_signal(&mut self) {
        self.urgency = Urgency::Signal;
        self.feed(Event::Interrupted);
    }

    fn keep_house(&mut self) {
        self.housekeeping.trim_memory();
        self.recorder.restore_if_deleted();
        // What a slow peer has yet to read is freed later, with no event.
        if self.client.backlog() + self.children.backlog() > 0 {
            self.housekeeping.on_activity();
        }
    }

    fn check_stamp(&mut self) {
        let events = self.watcher.check();
        self.on_watch_events(events);
    }

    fn feed_with_fresh_stamp(&mut self, event: Event) {
        self.check_stamp();
        self.feed(event);
    }

    fn feed(&mut self, event: Event) {
        self.housekeeping.on_activity();
        let mut next = Some(event);
        while let Some(event) = next {
            self.core.handle(self.clock.at(Instant::now()), event);
            while let Some(action) = self.core.poll_action() {
                self.carry_out(action);
            }
            next = self.follow_ups.pop_front();
        }
    }

    fn commands(&self) -> Cow<'_, Commands> {
        self.commands.relocated(self.watcher.relocation())
    }

    fn refuse_spare(&mut self, Generation(generation): Generation, why: Cold) {
        let event = SpareEvent::Cold(why);
        let event = WatchEvent::Spare { generation, event };
        self.follow_ups.push_back(Event::Watched(event));
    }

    fn carry_out(&mut self, action: Action) {
        match action {
            Action::Route(Output::ToClient(line)) => {
                self.trace.record(Direction::ToClient, line.as_bytes());
                self.client.send(line);
            }
            Action::Route(Output::ToChild(child, line)) => {
                self.trace
                    .record(Direction::ToChild(child), line.as_bytes());
                self.children.send(child, line);
            }
            Action::Route(Output::Log(entry)) => tracing::info!("{entry}"),
            Action::Stray(line) => log::relay(&line),
            Action::Build(child) => {
                self.watcher.on_child(child.0, ChildEvent::Building);
                let launch = Ok(self.commands().prepare_build(child));
                self.follow_ups
                    .push_back(self.children.start(child, launch));
            }
            Action::Spawn {
                child,
                with_preload,
            } => {
                self.recorder.restore_if_deleted();
                self.inspector.on_spawn(child, self.commands().cwd.clone());
                let preload = self.watcher.spawning(child.0, with_preload);
                let launch = self.commands().server(self.recorder.jobs_folder(), preload);
                self.follow_ups
                    .push_back(self.children.start(child, launch));
            }
            Action::SpawnSpare(child) => match self.watcher.spawning_spare(child.0) {
                Ok(preload) => {
                    let launch = self.commands().server(self.recorder.jobs_folder(), preload);
                    let spawned = self.children.start_spare(child, launch);
                    self.follow_ups.push_back(spawned);
                }
                Err(why) => self.refuse_spare(child, why),
            },
            Action::Release(child) => match self.watcher.release(child.0) {
                Ok(()) => {
                    self.inspector.on_spawn(child, self.commands().cwd.clone());
                    self.children.release(child);
                }
                Err(why) => self.refuse_spare(child, why),
            },
            Action::Milestone(child, milestone) => {
                if matches!(milestone, ChildEvent::Serving) {
                    self.inspector.on_serving(child, &self.watcher);
                }
                self.watcher.on_child(child.0, milestone);
            }
            Action::Stop(child, mode) => {
                self.inspector
                    .on_stop(child, mode, &self.children, &self.watcher);
                self.watcher.on_child(child.0, ChildEvent::Stopped);
                if !self.children.stop(child, mode) {
                    self.inspector.on_gone(child, &self.watcher);
                    self.watcher.on_child(child.0, ChildEvent::Gone);
                    self.follow_ups.push_back(Event::Gone(child));
                }
            }
            Action::ListJobs { child_pid } => {
                let names = self.job_files.list_jobs(child_pid);
                self.follow_ups.push_front(Event::JobsListed(names));
            }
            Action::Inspect(whom) => {
                let inspection = self.inspector.inspect(&whom, &self.children, &self.watcher);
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
            Action::Reply(id, outcome) => self.recorder.reply(id, outcome),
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
