//! The main loop: it owns the client's stdio and the children, and decides nothing.
//!
//! What is read becomes an event for [`ReloadProxy`], and what that asks for is carried out.
//! Invariant: the loop never waits for a write, so no peer that stops reading can stall the others.

mod children;
mod client;
mod doorbell;
mod inbox;
mod linger;
mod memory;
mod outbox;
#[cfg(target_os = "linux")]
mod pipes;
mod program_file;
#[cfg(unix)]
mod reader;
mod recorder;
mod supervisor;
mod trace;

use std::collections::{HashMap, VecDeque};
use std::future::poll_fn;
use std::pin::Pin;
use std::task::Poll;
use std::time::{Duration, Instant};

use anyhow::Context;
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Sleep, sleep};

pub(crate) use children::Commands;
pub(crate) use trace::Trace;

use crate::process::StopSignals;
use crate::reload::{self, Action, Event, ReloadProxy, Ticket};
use crate::router::{Generation, Output};
use crate::state::{control, log};
use crate::watch::{JobFiles, Scope, WatchEvent, Watcher};
use crate::wire::Frame;
use children::Children;
use client::{Client, Received};
use doorbell::Doorbell;
use linger::{Linger, Peer};
use memory::Memory;
use recorder::Recorder;
use supervisor::{Report, StopPlan};
use trace::Direction;

/// Clients signal a server 2 s after closing its stdin, and kill it 2 s after that.
const AFTER_INPUT: StopPlan = StopPlan::in_millis(1000, 2000);
/// Claude Code kills a server 500 ms after its first signal.
const AFTER_SIGNAL: StopPlan = StopPlan::in_millis(0, 250);
/// How long a killed tree is waited for. If it takes longer, the guard sees to it.
const DYING: Duration = Duration::from_millis(70);
/// More reads than a dead child's full pipe takes. A grandchild that keeps printing is not followed.
const LAST_READS: usize = 64;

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
    crate::runtime::block_on(async {
        Proxy::start(options)?.run().await;
        Ok(())
    })?
}

struct Proxy {
    core: ReloadProxy,
    /// Events that carrying out an action gave rise to.
    follow_ups: VecDeque<Event>,
    timer: Pin<Box<Sleep>>,
    timer_set_for: Option<Instant>,
    client: Client,
    children: Children,
    watcher: Watcher,
    job_files: JobFiles,
    reports: mpsc::Receiver<(Generation, Report)>,
    doorbell: Doorbell,
    signals: StopSignals,
    control_calls: mpsc::Receiver<control::Call>,
    repliers: HashMap<Ticket, oneshot::Sender<control::Reply>>,
    tickets: u64,
    recorder: Recorder,
    trace: Trace,
    memory: Memory,
    linger: Linger,
    #[cfg(target_os = "linux")]
    pipes: pipes::Pipes,
    was_signalled: bool,
    is_exiting: bool,
}

/// Everything that can happen besides a line.
enum News {
    Process(Generation, Report),
    Files(Vec<WatchEvent>),
    Deadline,
    Control(control::Call),
    Lull,
    Signal,
}

impl Proxy {
    fn start(
        Options {
            commands,
            scope,
            settings,
            trace,
            early_input,
        }: Options,
    ) -> anyhow::Result<Self> {
        let signals = StopSignals::listen().context("cannot listen for signals")?;
        let (calls, control_calls) = mpsc::channel(16);
        let recorder = Recorder::start(&settings.router.name, calls)?;
        let max_message = settings.router.max_message;
        let (report_to, reports) = mpsc::channel(8);
        let watcher = Watcher::start(scope);
        Ok(Self {
            core: ReloadProxy::new(Instant::now(), settings, watcher.code_stamp()),
            follow_ups: VecDeque::new(),
            timer: Box::pin(sleep(Duration::ZERO)),
            timer_set_for: None,
            client: Client::open(early_input, max_message)
                .context("cannot open stdin and stdout")?,
            children: Children::new(
                commands,
                recorder.jobs_folder().to_owned(),
                max_message,
                report_to,
            ),
            watcher,
            job_files: JobFiles::new(recorder.jobs_folder().to_owned()),
            reports,
            doorbell: Doorbell::new(),
            signals,
            control_calls,
            repliers: HashMap::new(),
            tickets: 0,
            recorder,
            trace,
            memory: Memory::new(),
            linger: Linger::default(),
            #[cfg(target_os = "linux")]
            pipes: pipes::Pipes::default(),
            was_signalled: false,
            is_exiting: false,
        })
    }

    async fn run(mut self) {
        self.feed(Event::Tick);
        while !self.is_exiting {
            self.turn().await;
        }
        self.shut_down().await;
        self.recorder.finish();
    }

    async fn turn(&mut self) {
        poll_fn(|context| {
            self.children.flush(context);
            self.client.flush(context);
            Poll::Ready(())
        })
        .await;
        self.trace.flush();
        self.set_timer();
        // What the client does not read stays in the child's pipe, not in the proxy's memory.
        let paused = self.core.serving().filter(|_| self.client.is_behind());
        let news = async {
            tokio::select! {
                Some((child, report)) = self.reports.recv() => News::Process(child, report),
                events = self.watcher.next() => News::Files(events),
                () = &mut self.timer, if self.timer_set_for.is_some() => News::Deadline,
                Some(call) = self.control_calls.recv() => News::Control(call),
                () = self.memory.give_back_when_idle() => News::Lull,
                () = self.signals.recv() => News::Signal,
            }
        };
        tokio::select! {
            received = self.client.receive() => self.on_client(received),
            child = self.children.hear(paused) => self.on_child_output(child),
            news = self.doorbell.answer(news) => self.on_news(news).await,
            () = self.linger.stay_awake() => {}
        }
    }

    async fn on_news(&mut self, news: News) {
        match news {
            News::Process(child, Report::Printed(bytes)) => self.feed(Event::Printed(child, bytes)),
            News::Process(child, Report::Exited { success, how }) => {
                self.on_exit(child, success, how).await
            }
            News::Process(child, Report::Gone) => {
                self.children.forget(child);
                self.feed(Event::Gone(child));
            }
            News::Files(events) => self.on_watch_events(events),
            News::Deadline => {
                self.timer_set_for = None;
                self.feed(Event::Tick);
            }
            News::Control(call) => self.on_control_call(call),
            News::Lull => self.on_lull(),
            News::Signal => {
                self.was_signalled = true;
                self.feed(Event::Interrupted);
            }
        }
    }

    fn set_timer(&mut self) {
        let deadline = self.core.deadline();
        if let Some(deadline) = deadline.filter(|_| deadline != self.timer_set_for) {
            self.timer.as_mut().reset(deadline.into());
            self.doorbell.ring();
        }
        self.timer_set_for = deadline;
    }

    fn on_client(&mut self, received: Received) {
        match received {
            Received::Bytes => {
                let mut is_fresh = false;
                while let Some(frame) = self.client.next_frame() {
                    // Any save that came before these lines is seen before they are routed.
                    if !std::mem::replace(&mut is_fresh, true) {
                        self.check_stamp();
                    }
                    self.on_client_frame(frame);
                }
            }
            Received::End(last_line) => {
                self.check_stamp();
                last_line
                    .into_iter()
                    .for_each(|line| self.on_client_frame(Frame::Line(line)));
                self.feed(Event::EndOfInput);
            }
            Received::CaughtUp => {}
            Received::Broken => self.feed(Event::Interrupted),
        }
    }

    fn on_client_frame(&mut self, frame: Frame) {
        self.linger.await_peer(Peer::Server);
        self.observe(Direction::FromClient, &frame);
        let backlog = self.serving_backlog();
        self.feed(Event::FromClient { frame, backlog });
    }

    /// The bytes that are still to be written to the serving child.
    fn serving_backlog(&self) -> usize {
        self.core
            .serving()
            .map_or(0, |child| self.children.backlog(child))
    }

    async fn on_exit(&mut self, child: Generation, success: bool, how: String) {
        for _ in 0..LAST_READS {
            if !self.children.read_last_words(child).await {
                break;
            }
            self.on_child_output(child);
        }
        self.check_stamp();
        let unsent = self.children.take_unsent(child);
        self.feed(Event::Exited(
            child,
            reload::Exit {
                success,
                how,
                unsent,
            },
        ));
    }

    fn on_child_output(&mut self, child: Generation) {
        // The files that a start has written are seen before its outcome is.
        if self.core.serving() != Some(child) {
            self.check_stamp();
        }
        while let Some(frame) = self.children.next_frame(child) {
            self.linger.await_peer(Peer::Client);
            self.observe(Direction::FromChild(child), &frame);
            self.feed(Event::FromChild(child, frame));
        }
    }

    fn observe(&mut self, direction: Direction, frame: &Frame) {
        match frame {
            Frame::Line(line) => {
                self.note_memory_use(line.len());
                #[cfg(target_os = "linux")]
                self.pipes.fit(line, &self.children);
                self.trace.record(direction, line);
            }
            Frame::Overlong(_) => self.note_memory_use(usize::MAX),
        }
    }

    /// What a slow peer has yet to read is freed later, so there will be more to give back.
    fn on_lull(&mut self) {
        if self.client.backlog() + self.serving_backlog() > 0 {
            self.note_memory_use(usize::MAX);
        } else {
            #[cfg(target_os = "linux")]
            self.pipes.narrow(&self.children);
        }
    }

    fn note_memory_use(&mut self, bytes: usize) {
        if self.memory.note_use(bytes) {
            self.doorbell.ring();
        }
    }

    fn check_stamp(&mut self) {
        let events = self.watcher.check();
        if self.watcher.has_work() {
            self.doorbell.ring();
        }
        self.on_watch_events(events);
    }

    fn on_watch_events(&mut self, events: Vec<WatchEvent>) {
        for event in events {
            let event = match event {
                WatchEvent::Changed { code_stamp, files } => {
                    Event::CodeChanged { code_stamp, files }
                }
                WatchEvent::Unbuilt(source) => {
                    Event::Unbuilt(source.map(|source| self.watcher.explain_unbuilt(&source)))
                }
                WatchEvent::Coverage(coverage) => {
                    Event::Watching(self.recorder.on_coverage(coverage))
                }
            };
            self.feed(event);
        }
    }

    fn on_control_call(&mut self, (request, replier): control::Call) {
        self.check_stamp();
        self.tickets += 1;
        let ticket = Ticket(self.tickets);
        self.repliers.insert(ticket, replier);
        self.feed(match request {
            control::Request::Restart { force } => Event::Restart { ticket, force },
            control::Request::Settle => Event::Settle(ticket),
        });
    }

    fn feed(&mut self, event: Event) {
        let mut next = Some(event);
        while let Some(event) = next {
            self.core.handle(Instant::now(), event);
            while let Some(action) = self.core.poll_action() {
                self.carry_out(action);
            }
            next = self.follow_ups.pop_front();
        }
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
                // A line that was held is freed long after it came.
                self.note_memory_use(line.len());
                self.children.send(child, line);
            }
            Action::Route(Output::Stray(_, line)) => log::relay(line.as_bytes()),
            Action::Route(Output::Warning(entry)) | Action::Log(entry) => tracing::info!("{entry}"),
            Action::Build(child) => self.follow_ups.push_back(self.children.start_build(child)),
            Action::Spawn(child) => self.follow_ups.push_back(self.children.start_server(child)),
            Action::Stop(child, manner) => {
                self.follow_ups.extend(self.children.stop(child, manner))
            }
            Action::ListJobs { child_pid } => {
                self.follow_ups
                    .push_front(Event::JobsListed(self.job_files.list_jobs(child_pid)));
            }
            Action::Record(status) => self.recorder.on_status(status),
            Action::Reply(ticket, outcome) => {
                if let Some(replier) = self.repliers.remove(&ticket) {
                    let (ok, Ok(message) | Err(message)) = (outcome.is_ok(), outcome);
                    let _ = replier.send(control::Reply {
                        ok,
                        message,
                        state: self.recorder.state().clone(),
                    });
                }
            }
            Action::Exit => self.is_exiting = true,
        }
    }

    /// Ends every child while the last answers are written. A signal shortens the wait.
    async fn shut_down(&mut self) {
        self.trace.flush();
        loop {
            let unwritten = self.client.backlog();
            let plan = if self.was_signalled {
                AFTER_SIGNAL
            } else {
                AFTER_INPUT
            };
            self.children.stop_all(plan);
            tokio::select! {
                _ = async { tokio::join!(self.children.all_gone(&mut self.reports), self.client.drain()) } => return,
                // A slow client that is still reading gets its last answer whole.
                () = sleep(plan.kill_after + DYING) => if self.was_signalled || self.client.backlog() == unwritten {
                    return;
                },
                () = self.signals.recv(), if !self.was_signalled => self.was_signalled = true,
            }
        }
    }
}
