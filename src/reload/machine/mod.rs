//! The state machine's face: events in, actions out, and the order of the steps between.

mod events;
mod holding;
mod replies;
mod view;

use std::collections::VecDeque;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use super::context::Context;
use super::event::{Action, Connection, Event, Settings};
use super::reloader::{Conditions, Progress, Reloader};
use super::status::Status;
use super::timers::{Timer, Timers};
use super::upkeep;
use super::waiters::{ReplyTo, Waiters};
use super::work::{AwaitingJobFiles, Work};
use crate::explain::{Advice, NotUp};
use crate::router::{ClientSide, Stamp, lifecycle, stand_in};
use crate::watch::{Coverage, Generation, Unbuilt};

/// How long a client's handshake waits for a first child. Claude Code gives up after 30 s.
const FIRST_START_TIMEOUT: Duration = Duration::from_secs(20);
/// How long it waits for a server that something else runs, which may not be about to start at all.
const FIRST_CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

/// Give [`Self::handle`] one event, carry out everything that [`Self::poll_action`] returns, in
/// order, and send [`Event::Tick`] when [`Self::deadline`] passes.
///
/// An event routes a line or records a fact. `advance` then takes every step that the facts allow.
pub(crate) struct ReloadProxy {
    cx: Context,
    reloader: Reloader,
    work: Work,
    waiters: Waiters,
    /// Those who have asked for a move to a worktree, and whether by force, until it is made or refused.
    movers: VecDeque<(ReplyTo, bool)>,
    watched: Watched,
    recorded: Option<Status>,
    has_exited: bool,
}

/// What the watcher has last said, besides the stamp.
#[derive(Default)]
struct Watched {
    coverage: Option<Coverage>,
    unbuilt: Option<Unbuilt>,
    /// What the project lacked in its worktree when it was asked to move there.
    missing: Vec<PathBuf>,
}

impl ReloadProxy {
    /// The first child is asked for on the first event, which may be a [`Event::Tick`].
    pub(crate) fn new(now: Instant, settings: Settings, code_stamp: Stamp) -> Self {
        let mut cx = Context {
            client: ClientSide::new(settings.router.clone()),
            settings,
            timers: Timers::new(now),
            actions: VecDeque::new(),
        };
        if let Some(watcher) = cx.settings.own_watcher {
            cx.advise(Advice::DropWatcher(watcher.word));
        }
        Self {
            cx,
            reloader: Reloader::new(code_stamp),
            work: Work::default(),
            waiters: Waiters::default(),
            movers: VecDeque::new(),
            watched: Watched::default(),
            recorded: None,
            has_exited: false,
        }
    }

    pub(crate) fn handle(&mut self, now: Instant, event: Event) {
        if self.has_exited {
            return;
        }
        tracing::debug!("event: {event}");
        self.cx.timers.advance_to(now);
        let is_line = matches!(event, Event::FromClient { .. });
        let keeps_listing = matches!(
            event,
            Event::Printed(..) | Event::JobsListed(_) | Event::Inspected(_)
        );
        let held = self.cx.client.held.bytes();
        if !matches!(event, Event::JobsListed(_)) {
            self.reloader.children.forget_inspection();
        }
        self.record_fact(now, event);
        // Neither a print nor a line that only joins the queue is a reason to read the job files again.
        let has_only_queued = is_line && held > 0 && self.cx.client.held.bytes() > held;
        if !(keeps_listing || has_only_queued) {
            self.work.is_listing_current = false;
        }
        self.advance();
    }

    pub(crate) fn poll_action(&mut self) -> Option<Action> {
        let queued = self.cx.actions.pop_front();
        let action = queued.or_else(|| self.cx.client.out.pop().map(Action::Route))?;
        tracing::debug!("action: {action}");
        Some(action)
    }

    pub(crate) fn deadline(&self) -> Option<Instant> {
        self.cx.timers.next_deadline()
    }

    pub(super) fn serving(&self) -> Option<Generation> {
        Some(self.reloader.serving()?.child.generation)
    }

    pub(crate) fn is_call_running(&self) -> bool {
        let serving = self.reloader.serving();
        serving.is_some_and(|it| it.link.oldest_in_flight().is_some())
    }

    /// Whether a line from `child` must not be routed before the watcher has been asked for news: a
    /// start may have written files, and a call may have loaded the file that a note is about.
    pub(crate) fn needs_fresh_stamp(&self, child: Generation) -> bool {
        self.serving() != Some(child) || self.cx.client.unreloaded.has_untold()
    }

    fn advance(&mut self) {
        if let Some(server) = &mut self.reloader.children.serving {
            upkeep::reopen_listens(&mut self.cx, server);
            upkeep::check_life_behind_watcher(&mut self.cx, server);
        }
        loop {
            self.reloader
                .clear_up(&mut self.cx, self.waiters.want_reload());
            if let Err(AwaitingJobFiles) = self.look_for_work() {
                return;
            }
            self.update_stand_in();
            if !(self.move_next_held() || self.step_reload() || self.refuse_blocked_reloads()) {
                break;
            }
        }
        self.reloader.update_build_lock(&mut self.cx);
        if !self.is_ending() && self.reloader.attempt.is_none() {
            self.reloader.children.keep_spares(&mut self.cx);
        }
        let status = self.status();
        if self.recorded.as_ref() != Some(&status) {
            self.recorded = Some(status.clone());
            self.cx.act(Action::Record(Box::new(status)));
        }
        self.answer_waiters();
        self.cx.timers.set(Timer::Hold, self.hold_deadline());
        if let Some(server) = self.reloader.serving() {
            upkeep::set_timers(&mut self.cx, server);
        }
        self.exit_if_done();
    }

    fn look_for_work(&mut self) -> Result<(), AwaitingJobFiles> {
        let needs_idle_server = self.needs_idle_server();
        match &mut self.reloader.children.serving {
            Some(server) if needs_idle_server => self.work.look(&mut self.cx, server)?,
            _ => self.work.stop_looking(&mut self.cx),
        }
        Ok(())
    }

    /// Until a first child is up, the proxy stands in for one that has failed or is slow.
    fn update_stand_in(&mut self) {
        if self.cx.client.has_been_served {
            return self.cx.timers.stop(Timer::FirstStart);
        }
        let why = if self.reload_pending() {
            // A gateway may start its servers long before it connects to them.
            if self.owes_answers() {
                let limit = match self.cx.settings.connection {
                    Connection::Attached => FIRST_CONNECT_TIMEOUT,
                    _ => FIRST_START_TIMEOUT,
                };
                self.cx.timers.start_if_stopped(Timer::FirstStart, limit);
            }
            let is_slow = self.cx.timers.has_expired(Timer::FirstStart) && !self.is_replaying();
            is_slow.then(|| self.still_starting())
        } else {
            self.cx.timers.stop(Timer::FirstStart);
            self.reloader
                .history
                .last_error()
                .cloned()
                .map(NotUp::Failed)
        };
        let link = self.reloader.servers_mut().next().map(|it| &mut it.link);
        match why {
            Some(why) => stand_in::begin(&mut self.cx.client, link, why, self.cx.timers.now()),
            None => self.cx.client.standing_in = None,
        }
    }

    /// Returns whether the reload has moved on.
    fn step_reload(&mut self) -> bool {
        let conditions = Conditions {
            is_asked: self.waiters.want_reload(),
            is_awaited: self.cx.client.held.front().is_some() || !self.waiters.is_empty(),
            is_old_server_busy: self.work.waiting_on.is_some(),
            is_ending: self.is_ending() && !self.owes_answers(),
        };
        match self.reloader.step(&mut self.cx, conditions) {
            None => return false,
            Some(Progress::Moved) => {}
            Some(Progress::Swapped(stamp, swap, changes)) => {
                self.reply_to_swap(stamp, &swap, &changes)
            }
            Some(Progress::Failed(stamp, failure)) => self.reply_to_failure(stamp, &failure),
        }
        true
    }

    fn owes_answers(&self) -> bool {
        self.cx.client.awaits_answers() || self.reloader.servers().any(|it| it.link.owes_answers())
    }

    fn is_ending(&self) -> bool {
        self.cx.timers.is_started(Timer::Exit)
    }

    fn exit_if_done(&mut self) {
        let is_done = self.is_ending() && !self.owes_answers();
        if is_done || self.cx.timers.has_expired(Timer::Exit) {
            self.reloader.close(&mut self.cx);
            lifecycle::refuse_all(&mut self.cx.client, &NotUp::ClientGone);
            self.has_exited = true;
            self.cx.act(Action::Exit);
        }
    }
}
