//! The state machine's face: events in, actions out, and what becomes of those who wait meanwhile.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use super::child::Server;
use super::context::Context;
use super::event::{Action, Connection, ControlId, Event, Settings};
use super::holding::{self, Verdict};
use super::reloader::{Conditions, Progress, Reloader};
use super::status::Status;
use super::timers::{Timer, Timers};
use super::upkeep;
use super::view::{View, Watched};
use super::waiters::{Awaited, DueReply, ReplyTo, Waiters};
use super::work::{AwaitingJobFiles, Work};
use crate::explain::{
    Advice, Failure, LogEntry, NotUp, PauseReply, ReloadReply, Swap, ToolChanges,
};
use crate::router::from_child::FromChild;
use crate::router::from_client::{Demand, FromClient};
use crate::router::{ClientSide, Generation, Stamp, lifecycle, stand_in, to_child};
use crate::secret::Redacted;
use crate::watch::WatchEvent;
use crate::wire::Frame;

/// How long a client's handshake waits for a first child. Claude Code gives up after 30 s.
const FIRST_START_TIMEOUT: Duration = Duration::from_secs(20);
/// The same for a server that something else runs, which may not be about to start at all.
const FIRST_CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// How long accepted requests get to be answered after the end of input.
const END_OF_INPUT_TIMEOUT: Duration = Duration::from_secs(1);
/// Claude Code does not wait for the list that `list_changed` prompts. Given this head start, it
/// has the new tools before the model reads of them.
const RELIST_DELAY: Duration = Duration::from_millis(100);

/// Give [`Self::handle`] one event, carry out everything that [`Self::poll_action`] returns, in
/// order, and send [`Event::Tick`] when [`Self::deadline`] passes.
///
/// An event routes a line or records a fact. `advance` then takes every step that the facts allow.
pub(crate) struct ReloadProxy {
    cx: Context,
    reloader: Reloader,
    work: Work,
    waiters: Waiters,
    watched: Watched,
    recorded: Option<Status>,
    has_suggested_warm: bool,
    has_exited: bool,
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
            watched: Watched::default(),
            recorded: None,
            has_suggested_warm: false,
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
        let keeps_listing = matches!(event, Event::Printed(..) | Event::JobsListed(_));
        let held = self.cx.client.held_bytes();
        self.record_fact(now, event);
        // Neither a print nor a line that only joins the queue is a reason to read the job files again.
        let has_only_queued = is_line && held > 0 && self.cx.client.held_bytes() > held;
        if !(keeps_listing || has_only_queued) {
            self.work.outdate_job_files();
        }
        self.advance();
    }

    pub(crate) fn poll_action(&mut self) -> Option<Action> {
        let queued = self.cx.actions.pop_front();
        let action = queued.or_else(|| self.cx.client.poll_output().map(Action::Route))?;
        tracing::debug!("action: {action}");
        Some(action)
    }

    pub(crate) fn deadline(&self) -> Option<Instant> {
        self.cx.timers.next_deadline()
    }

    pub(super) fn serving(&self) -> Option<Generation> {
        Some(self.reloader.serving()?.child().generation())
    }

    /// Whether a line from `child` must not be routed before the watcher has been asked for news: a
    /// start may have written files, and a call may have loaded the file that a note is about.
    pub(crate) fn needs_fresh_stamp(&self, child: Generation) -> bool {
        self.serving() != Some(child) || self.cx.client.has_unreloaded_files()
    }

    fn view(&self) -> View<'_> {
        View {
            settings: &self.cx.settings,
            reloader: &self.reloader,
            waiters: &self.waiters,
            work: &self.work,
            watched: &self.watched,
            has_unreloaded_change: self.cx.client.may_run_older_files(),
        }
    }

    fn record_fact(&mut self, now: Instant, event: Event) {
        let (cx, reloader) = (&mut self.cx, &mut self.reloader);
        match event {
            Event::Tick => {}
            Event::FromClient { frame, backlog } => self.on_client_line(frame, backlog),
            Event::EndOfInput => cx
                .timers
                .start_if_stopped(Timer::Exit, END_OF_INPUT_TIMEOUT),
            Event::Interrupted => cx.timers.set(Timer::Exit, Some(now)),
            Event::FromChild(child, frame) => self.on_child_line(child, frame),
            Event::Spawned { child, pid } => {
                if let Some(child) = reloader.child_mut(child) {
                    child.on_spawned(pid);
                }
            }
            Event::Printed(child, printed) => self.on_printed(child, &printed),
            Event::Inspected(inspection) => reloader.on_inspected(inspection),
            Event::BuildLocked => reloader.on_build_locked(),
            Event::Withdrawn(id) => self.waiters.withdraw(id),
            Event::Exited(child, termination) => reloader.on_exit(child, termination),
            Event::Gone(child) => reloader.on_gone(child),
            Event::Watched(event) => self.on_watch_event(event),
            Event::JobsListed(names) => self.work.on_job_files(names),
            Event::Restart { id, force } => self.on_reload_asked(ReplyTo::Control(id), force),
            Event::SetPaused { id, paused } => self.on_pause_asked(id, paused),
            Event::Settle(id) => {
                reloader.want_latest();
                self.waiters.await_settled(id, now);
            }
        }
    }

    fn on_watch_event(&mut self, event: WatchEvent) {
        let cx = &mut self.cx;
        match event {
            WatchEvent::Changed { code_stamp, files } => {
                self.reloader.on_code_changed(cx, Stamp(code_stamp), files)
            }
            WatchEvent::Reverted => self.reloader.on_reverted(),
            WatchEvent::NotReloaded { files, reason } => cx.client.on_not_reloaded(files, reason),
            WatchEvent::NoteWithdrawn { files } => cx.client.on_note_withdrawn(&files),
            WatchEvent::Spare { generation, event } => {
                self.reloader.on_spare_event(Generation(generation), event)
            }
            WatchEvent::Unbuilt(why) => self.watched.unbuilt = why,
            WatchEvent::Coverage(coverage) => {
                let is_news = self.watched.coverage.is_none()
                    && cx.settings.connection != Connection::Attached;
                cx.client
                    .set_watches_nothing(is_news && coverage.watches_nothing());
                self.watched.coverage = Some(coverage);
            }
        }
    }

    fn on_client_line(&mut self, frame: Frame, backlog: usize) {
        let now = self.cx.timers.now();
        let line = FromClient {
            client: &mut self.cx.client,
            code_stamp: self.reloader.stamps().code_stamp(),
            link: self.reloader.servers_mut().next().map(Server::link_mut),
            now,
            backlog,
        };
        for demand in line.receive(frame) {
            match demand {
                Demand::Request => self.reloader.on_request(&self.cx),
                Demand::ToolCall => {
                    self.reloader.on_request(&self.cx);
                    self.reloader.on_tool_call();
                }
                Demand::Reload { call, force } => self.on_reload_asked(ReplyTo::Tool(call), force),
                Demand::Status { call, with_tools } => {
                    if with_tools && let Some(server) = self.reloader.serving_mut() {
                        lifecycle::list_tools(&mut self.cx.client, server.link_mut());
                    }
                    self.waiters.await_status(call, with_tools, now);
                }
                Demand::Cancel(id) => self.waiters.cancel(&id),
            }
        }
    }

    fn on_child_line(&mut self, child: Generation, frame: Frame) {
        let is_sender = |server: &Server| server.child().generation() == child;
        let is_serving = self.serving() == Some(child);
        let sender = self.reloader.servers().find(|it| is_sender(it));
        let age = sender.map(|server| self.view().code_age(server));
        let (Some(age), Some(server)) = (age, self.reloader.servers_mut().find(|it| is_sender(it)))
        else {
            return;
        };
        let line = FromChild {
            client: &mut self.cx.client,
            link: server.link_mut(),
            now: self.cx.timers.now(),
            age,
        };
        if let Some(stray) = line.receive(frame) {
            let stray = self.cx.settings.router.redactor.redact(stray);
            // Some servers say on stdout why they cannot start.
            if !is_serving {
                server.child_mut().on_printed(&stray);
            }
            upkeep::look_for_ending(&self.cx, server, &stray);
            self.cx.act(Action::Stray(stray));
        }
    }

    fn on_printed(&mut self, child: Generation, printed: &Redacted) {
        if self.serving() == Some(child) {
            upkeep::look_for_lost_port(&mut self.cx, printed);
        }
        if let Some(server) = self
            .reloader
            .servers_mut()
            .find(|it| it.child().generation() == child)
        {
            upkeep::look_for_ending(&self.cx, server, printed);
        }
        if let Some(child) = self.reloader.child_mut(child) {
            child.on_printed(printed);
        }
    }

    fn on_reload_asked(&mut self, reply_to: ReplyTo, force: bool) {
        if !self.cx.client.has_connected() {
            return reply_to.send(&mut self.cx, Err(ReloadReply::NoClient.to_string()));
        }
        if self.cx.settings.connection == Connection::Attached {
            return reply_to.send(&mut self.cx, Err(ReloadReply::NotOurs.to_string()));
        }
        self.reloader.on_reload_asked();
        let code_stamp = self.reloader.stamps().code_stamp();
        self.waiters.await_reload(reply_to, code_stamp, force);
    }

    fn on_pause_asked(&mut self, id: ControlId, paused: bool) {
        let refusal = match (self.cx.settings.connection, self.cx.settings.own_watcher) {
            (Connection::Attached, _) => Some(PauseReply::NotOurs),
            (_, Some(watcher)) => Some(PauseReply::OwnWatcher(watcher.word)),
            _ => None,
        };
        if let Some(refusal) = refusal.filter(|_| paused) {
            return ReplyTo::Control(id).send(&mut self.cx, Err(refusal.to_string()));
        }
        let was_paused = self.reloader.is_paused();
        self.reloader.set_paused(paused);
        if was_paused != paused {
            self.cx.log(LogEntry::SetPaused(paused));
        }
        let reply = match (was_paused, paused) {
            (_, true) => PauseReply::Paused,
            (false, false) => PauseReply::WasNotPaused,
            (true, false) => PauseReply::Resumed {
                reload_follows: self.reloader.wants_untried_code(),
            },
        };
        // The reply goes after the new state has been recorded.
        self.waiters.reply_at(
            self.cx.timers.now(),
            ReplyTo::Control(id),
            reply.to_string(),
        );
    }

    fn advance(&mut self) {
        if let Some(server) = self.reloader.serving_mut() {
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
        if !self.is_ending() {
            self.reloader.start_spare_if_due(&mut self.cx);
        }
        let status = self.view().status();
        if self.recorded.as_ref() != Some(&status) {
            self.recorded = Some(status.clone());
            self.cx.act(Action::Record(Box::new(status)));
        }
        self.answer_waiters();
        self.cx.timers.set(Timer::Hold, holding::deadline(&self.cx));
        if let Some(server) = self.reloader.serving() {
            upkeep::set_timers(&mut self.cx, server);
        }
        self.exit_if_done();
    }

    fn look_for_work(&mut self) -> Result<(), AwaitingJobFiles> {
        let needs_idle_server = self.view().needs_idle_server();
        match self.reloader.serving_mut() {
            Some(server) if needs_idle_server => self.work.look(&mut self.cx, server)?,
            _ => self.work.stop_looking(&mut self.cx),
        }
        Ok(())
    }

    /// Until a first child is up, the proxy stands in for one that has failed or is slow.
    fn update_stand_in(&mut self) {
        if self.cx.client.has_been_served() {
            return self.cx.timers.stop(Timer::FirstStart);
        }
        let why = if self.view().reload_pending() {
            // A gateway may start its servers long before it connects to them.
            if self.owes_answers() {
                let limit = match self.cx.settings.connection {
                    Connection::Attached => FIRST_CONNECT_TIMEOUT,
                    _ => FIRST_START_TIMEOUT,
                };
                self.cx.timers.start_if_stopped(Timer::FirstStart, limit);
            }
            let is_slow =
                self.cx.timers.has_expired(Timer::FirstStart) && !self.view().is_replaying();
            is_slow.then(|| holding::still_starting(self.view(), &self.cx))
        } else {
            self.cx.timers.stop(Timer::FirstStart);
            self.reloader
                .history()
                .last_error()
                .cloned()
                .map(NotUp::Failed)
        };
        let link = self.reloader.servers_mut().next().map(Server::link_mut);
        match why {
            Some(why) => stand_in::begin(&mut self.cx.client, link, why, self.cx.timers.now()),
            None => stand_in::end(&mut self.cx.client),
        }
    }

    /// Passes on or refuses the oldest held line, if it is not to wait. Returns whether it did.
    fn move_next_held(&mut self) -> bool {
        let (verdict, now) = (
            holding::verdict(self.view(), &self.cx),
            self.cx.timers.now(),
        );
        let (client, link) = (
            &mut self.cx.client,
            self.reloader.serving_mut().map(Server::link_mut),
        );
        match (verdict, link) {
            (Verdict::Refuse(why), _) => return stand_in::refuse_next_held(client, &why),
            (Verdict::Pass, Some(link)) => to_child::release_next_held(client, link, now),
            (Verdict::Ping, Some(link)) => to_child::ping(client, link, now),
            _ => return false,
        }
        true
    }

    /// Returns whether the reload has moved on.
    fn step_reload(&mut self) -> bool {
        let conditions = Conditions {
            is_asked: self.waiters.want_reload(),
            is_awaited: self.cx.client.next_held().is_some() || !self.waiters.is_empty(),
            is_old_server_busy: self.work.waiting_on().is_some(),
            is_ending: self.is_ending() && !self.owes_answers(),
        };
        match self.reloader.step(&mut self.cx, conditions) {
            None => return false,
            Some(Progress::Moved) => {}
            Some(Progress::Swapped(stamp, swap, changes)) => {
                self.suggest_warm_starts();
                self.reply_to_swap(stamp, &swap, &changes)
            }
            Some(Progress::Failed(stamp, failure)) => self.reply_to_failure(stamp, &failure),
        }
        true
    }

    fn suggest_warm_starts(&mut self) {
        if !self.has_suggested_warm
            && let Some(took) = self.view().start_that_could_be_warm()
        {
            self.has_suggested_warm = true;
            self.cx.log(LogEntry::CouldBeWarm(took));
        }
    }

    fn reply_to_swap(&mut self, stamp: Stamp, swap: &Swap, changes: &ToolChanges) {
        for reply_to in self.waiters.take_reloads(stamp) {
            // A model is also told of the earlier swaps that no note has mentioned.
            let untold = match (&reply_to, self.reloader.serving()) {
                (ReplyTo::Tool(_), Some(server)) => self.cx.client.take_untold_swap(server.link()),
                _ => None,
            };
            let text = ReloadReply::Done {
                swap,
                changes: untold.as_ref().map_or(changes, |(_, changes)| changes),
                unbuilt: self.watched.unbuilt.as_ref(),
            }
            .to_string();
            if matches!(reply_to, ReplyTo::Tool(_)) && !changes.added.is_empty() {
                self.waiters
                    .reply_at(self.cx.timers.now() + RELIST_DELAY, reply_to, text);
            } else {
                reply_to.send(&mut self.cx, Ok(text));
            }
        }
    }

    fn reply_to_failure(&mut self, stamp: Stamp, failure: &Failure) {
        let reply = ReloadReply::Failed {
            failure,
            keeps_serving: self.reloader.serving().is_some(),
        };
        for reply_to in self.waiters.take_reloads(stamp) {
            reply_to.send(&mut self.cx, Err(reply.to_string()));
        }
    }

    /// Tells those who asked for a reload what it waits on, if that lasts. Returns whether any had.
    fn refuse_blocked_reloads(&mut self) -> bool {
        let (Some(work), true) = (self.work.waiting_long_on(), self.waiters.want_reload()) else {
            return false;
        };
        for reply_to in self
            .waiters
            .take_reloads(self.reloader.stamps().code_stamp())
        {
            let reply = ReloadReply::Waiting {
                work,
                follows: self.view().reload_pending(),
                asked_by: reply_to.asked_by(),
            };
            reply_to.send(&mut self.cx, Err(reply.to_string()));
        }
        true
    }

    fn answer_waiters(&mut self) {
        let is_stuck = self.work.waiting_long_on().is_some() || !self.cx.client.has_connected();
        let awaited = Awaited {
            is_settled: is_stuck || !self.view().reload_pending(),
            has_tools: !self.reloader.servers().any(|it| it.link().is_listing()),
        };
        for (reply_to, reply) in self.waiters.take_due(self.cx.timers.now(), &awaited) {
            let text = match reply {
                DueReply::Status { with_tools } => self.view().report(with_tools),
                DueReply::Text(text) => text,
            };
            reply_to.send(&mut self.cx, Ok(text));
        }
        self.waiters.set_timer(&mut self.cx);
    }

    fn owes_answers(&self) -> bool {
        self.cx.client.awaits_answers()
            || self.reloader.servers().any(|it| it.link().owes_answers())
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
