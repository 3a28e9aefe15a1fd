//! The decisions: when a reload is due, the swap, and what follows a crash. No I/O and no clock.
//!
//! Give [`ReloadProxy::handle`] one event, carry out everything that [`ReloadProxy::poll_action`]
//! returns, in order, and send [`Event::Tick`] when [`ReloadProxy::deadline`] passes. An event only
//! records a fact; `advance` then takes every step that the facts allow.

mod busy;
mod clock;
mod crashes;
mod due;
mod event;
mod failure;
mod loops;
mod output;
mod status;
mod swap;
mod waiters;

#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::{Duration, Instant};

pub(crate) use event::{Action, Event, Exit, Manner, Settings, Ticket};
pub(crate) use status::{State, Status};

use crate::router::{Arrival, Generation, Output, Router, Signal};
use busy::Complaints;
use clock::Clock;
use crashes::CrashBudget;
use due::Blocker;
use loops::LoopGuard;
use output::Tail;
use swap::{Attempt, Phase};
use waiters::{Asker, Waiter};

/// Gathers a burst of writes into one reload, unless someone is waiting.
const QUIET_PERIOD: Duration = Duration::from_millis(50);
/// How long a client's handshake waits for a first child. Claude Code gives up after 30 s.
const FIRST_START_PATIENCE: Duration = Duration::from_secs(20);
/// How long accepted requests get to be answered after the end of input.
const LAST_CALL: Duration = Duration::from_secs(1);
/// How many changed files are remembered, to name in the log.
const FILES_NAMED: usize = 100;

pub(crate) struct ReloadProxy {
    settings: Settings,
    router: Router,
    clock: Clock,
    actions: VecDeque<Action>,

    /// The stamp of the code on disk.
    code_stamp: u64,
    /// The newest stamp to reload for. It trails `code_stamp` only for files that loop.
    wanted_stamp: u64,
    /// The newest stamp that is due to a file that does not loop.
    edited_stamp: u64,
    /// The newest stamp that has been served or has failed; 0 before the first.
    tried_stamp: u64,
    /// The stamp of the last build that succeeded.
    built_stamp: Option<u64>,
    /// The files changed since the last attempt began.
    changed_files: BTreeSet<String>,
    /// The files changed before that, since the serving child's stamp.
    attempted_files: BTreeSet<String>,
    quiet_until: Instant,
    loops: LoopGuard,

    serving: Option<Child>,
    attempt: Option<Attempt>,
    stopping: BTreeMap<Generation, Role>,
    generations: u64,
    abandoned_in_a_row: u8,
    stop_first: bool,
    /// What the last good start said of busy ports and locks.
    usual_complaints: Complaints,
    /// Until when the client's handshake is left to the first child.
    patience_until: Option<Instant>,
    /// A crash that has not been made good yet.
    crash: Option<failure::Crash>,
    crash_budget: CrashBudget,
    /// The job files, if they have been listed since the last event.
    job_files: Option<Vec<String>>,
    waiters: Vec<Waiter>,
    ending: Option<Ending>,

    /// Why the code of this stamp is not served.
    failure: Option<(u64, String)>,
    status: Status,
    recorded: Option<Status>,
    recent_stderr: Tail,
    watching: String,
}

/// A process that the proxy started: a server or a build.
struct Child {
    generation: Generation,
    role: Role,
    pid: Option<u32>,
    stamp: u64,
    output: Tail,
    printed_at: Instant,
    /// When it started, if another server was alive then, which may hold its port or lock.
    overlapped_at: Option<Instant>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    Server,
    Build,
}

#[derive(Clone, Copy)]
enum Ending {
    By(Instant),
    Over,
}

impl ReloadProxy {
    /// The first child is asked for on the first event, which may be a [`Event::Tick`].
    pub(crate) fn new(now: Instant, settings: Settings, code_stamp: u64) -> Self {
        Self {
            router: Router::new(settings.router.clone()),
            clock: Clock::new(now),
            actions: VecDeque::new(),
            code_stamp,
            wanted_stamp: code_stamp,
            edited_stamp: code_stamp,
            tried_stamp: 0,
            built_stamp: None,
            changed_files: BTreeSet::new(),
            attempted_files: BTreeSet::new(),
            quiet_until: now,
            loops: LoopGuard::default(),
            serving: None,
            attempt: None,
            stopping: BTreeMap::new(),
            generations: 0,
            abandoned_in_a_row: 0,
            stop_first: settings.stop_first,
            usual_complaints: Complaints::new(),
            patience_until: None,
            crash: None,
            crash_budget: CrashBudget::default(),
            job_files: None,
            waiters: Vec::new(),
            ending: None,
            failure: None,
            status: Status::default(),
            recorded: None,
            recent_stderr: Tail::default(),
            watching: String::new(),
            settings,
        }
    }

    pub(crate) fn handle(&mut self, now: Instant, event: Event) {
        if matches!(self.ending, Some(Ending::Over)) {
            return;
        }
        self.clock = Clock::new(now);
        let is_traffic = matches!(
            event,
            Event::FromClient { .. } | Event::FromChild(..) | Event::Printed(..)
        );
        // A flood on stderr is no reason to read the job files again.
        if !matches!(event, Event::Printed(..)) {
            self.job_files = None;
        }
        let was_steady = self.is_steady();
        self.note(now, event);
        if is_traffic && was_steady && self.is_steady() {
            while self.release_next_held() {}
        } else {
            self.advance();
        }
    }

    pub(crate) fn poll_action(&mut self) -> Option<Action> {
        self.actions.pop_front().or_else(|| self.next_routed())
    }

    pub(crate) fn deadline(&self) -> Option<Instant> {
        self.clock.next_wake()
    }

    pub(crate) fn serving(&self) -> Option<Generation> {
        self.serving.as_ref().map(|child| child.generation)
    }

    fn note(&mut self, now: Instant, event: Event) {
        match event {
            Event::Tick => {}
            Event::FromClient { frame, backlog } => {
                let arrival = Arrival {
                    now,
                    code_stamp: self.code_stamp,
                    backlog,
                };
                if let Some(signal) = self.router.on_client_frame(frame, arrival) {
                    self.on_signal(signal);
                }
            }
            Event::EndOfInput => self.ending = self.ending.or(Some(Ending::By(now + LAST_CALL))),
            Event::Interrupted => self.ending = Some(Ending::By(now)),
            Event::FromChild(child, frame) => self.router.on_child_frame(now, child, frame),
            Event::Spawned { child, pid } => {
                if let Some(child) = self.child(child) {
                    child.pid = Some(pid);
                }
            }
            Event::Printed(child, bytes) => self.on_printed(child, &bytes),
            Event::Exited(child, exit) => self.on_exit(child, exit),
            Event::Gone(child) => drop(self.stopping.remove(&child)),
            Event::CodeChanged { code_stamp, files } => self.on_code_changed(code_stamp, files),
            Event::Unbuilt(why) => self.status.unbuilt = why,
            Event::Watching(description) => self.watching = description,
            Event::JobsListed(jobs) => self.job_files = Some(jobs),
            Event::Restart { ticket, force } => self.on_reload_asked(Asker::Command(ticket), force),
            Event::Settle(ticket) => self.on_settle(ticket),
        }
    }

    fn on_signal(&mut self, signal: Signal) {
        match signal {
            Signal::Demand { is_tool_call } => {
                self.wanted_stamp = self.code_stamp;
                if is_tool_call {
                    self.loops.on_tool_call();
                }
            }
            Signal::Withdrawn(id) => self.on_withdrawn(&id),
            Signal::Reload { caller, force } => self.on_reload_asked(Asker::Tool(caller), force),
            Signal::Status { caller, tools } => self.on_status_asked(caller, tools),
        }
    }

    fn on_code_changed(&mut self, code_stamp: u64, files: Vec<String>) {
        let now = self.clock.now();
        self.code_stamp = code_stamp;
        for file in self.loops.on_change(now, &files) {
            self.router.on_loop_found(file.clone());
            self.log(format!(
                "{file} changed during several starts in a row, so it now reloads the server only when a \
                 request comes; if the server or its build writes it, pass `--ignore {file}`"
            ));
        }
        if files.is_empty() || !files.iter().all(|file| self.loops.is_looping(now, file)) {
            (self.wanted_stamp, self.edited_stamp) = (code_stamp, code_stamp);
            self.quiet_until = now + QUIET_PERIOD;
            self.crash_budget.renew();
            self.abandon_for_newer_code();
        }
        let room = FILES_NAMED.saturating_sub(self.changed_files.len());
        self.changed_files.extend(files.into_iter().take(room));
    }

    /// Whether there is nothing to do but pass lines on.
    fn is_steady(&self) -> bool {
        self.serving.is_some()
            && !self.reload_pending()
            && self.waiters.is_empty()
            && self.ending.is_none()
    }

    fn advance(&mut self) {
        let blocker = loop {
            let Ok(blocker) = self.blocker() else {
                // It goes on once the job files are listed.
                return;
            };
            self.update_stand_in();
            let blocker_ref = blocker.as_ref();
            let moved = self.move_next_held(blocker_ref)
                || self.advance_attempt(blocker_ref)
                || self.begin_if_due(blocker_ref)
                || self.turn_away_askers(blocker_ref);
            if !moved {
                break blocker;
            }
        };
        self.record(blocker.as_ref());
        self.answer_waiters(blocker.as_ref().is_some_and(Blocker::is_lasting));
        self.end_if_done();
    }

    fn update_stand_in(&mut self) {
        if self.router.has_served() {
            return;
        }
        let now = self.clock.now();
        if !self.reload_pending() {
            self.patience_until = None;
            self.router
                .stand_in(now, self.status.last_error.clone().unwrap_or_default());
        } else if !matches!(self.phase(), Some(Phase::Replaying { .. }))
            && self.is_out_of_patience()
        {
            self.router.stand_in(
                now,
                format!("`{}` is still building or starting", self.settings.command),
            );
        } else {
            self.router.stand_down();
        }
    }

    fn is_out_of_patience(&mut self) -> bool {
        // A gateway may start its servers long before it connects to them.
        if self.patience_until.is_none() && !self.router.owes_answers() {
            return false;
        }
        let until = *self
            .patience_until
            .get_or_insert(self.clock.now() + FIRST_START_PATIENCE);
        self.clock.has_reached(until)
    }

    fn end_if_done(&mut self) {
        if let Some(Ending::By(deadline)) = self.ending
            && (!self.router.owes_answers() || self.clock.has_reached(deadline))
        {
            self.router.close(
                self.clock.now(),
                "the client has gone, so the server is being stopped",
            );
            self.ending = Some(Ending::Over);
            self.act(Action::Exit);
        }
    }

    fn child(&mut self, generation: Generation) -> Option<&mut Child> {
        let attempt = self
            .attempt
            .as_mut()
            .and_then(|attempt| attempt.child.as_mut());
        self.serving
            .as_mut()
            .into_iter()
            .chain(attempt)
            .find(|child| child.generation == generation)
    }

    /// The build or the candidate, if one is running.
    fn attempts_child(&self) -> Option<&Child> {
        self.attempt.as_ref()?.child.as_ref()
    }

    fn next_routed(&mut self) -> Option<Action> {
        let output = self.router.poll_output()?;
        if let Output::Stray(child, line) = &output {
            self.on_stray_print(*child, line);
        }
        Some(Action::Route(output))
    }

    fn stop(&mut self, child: Child, manner: Manner) {
        self.stopping.insert(child.generation, child.role);
        self.act(Action::Stop(child.generation, manner));
    }

    fn log(&mut self, entry: String) {
        self.act(Action::Log(entry));
    }

    /// Queues an action behind whatever the router has decided so far.
    fn act(&mut self, action: Action) {
        while let Some(routed) = self.next_routed() {
            self.actions.push_back(routed);
        }
        self.actions.push_back(action);
    }
}
