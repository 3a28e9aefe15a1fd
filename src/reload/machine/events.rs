//! The first half of handling an event: it routes a line, or records a fact.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use super::ReloadProxy;
use crate::explain::{Advice, Files, LogEntry, PauseReply, ReloadReply};
use crate::reload::attempt::SETTLE_TIMEOUT;
use crate::reload::child::Server;
use crate::reload::event::{Action, Connection, ControlId, Event};
use crate::reload::timers::Timer;
use crate::reload::upkeep;
use crate::reload::waiters::{ReloadWaiter, ReplyTo, Wants};
use crate::router::from_child::FromChild;
use crate::router::from_client::{Demand, FromClient};
use crate::router::{Stamp, lifecycle, outside};
use crate::secret::Redacted;
use crate::watch::{Generation, WatchEvent};
use crate::wire::Frame;

/// How long accepted requests get to be answered after the end of input.
const END_OF_INPUT_TIMEOUT: Duration = Duration::from_secs(1);
/// How long the hook waits for a reload's outcome.
const HOOK_TIMEOUT: Duration = Duration::from_secs(5);

impl ReloadProxy {
    pub(super) fn record_fact(&mut self, now: Instant, event: Event) {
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
                    (child.is_spawned, child.pid) = (true, pid);
                }
            }
            Event::Printed(child, printed) => self.on_printed(child, &printed),
            Event::Inspected(inspection) => reloader.children.on_inspected(inspection),
            Event::BuildLocked => reloader.build_lock.on_locked(),
            Event::Withdrawn(id) => self
                .waiters
                .remove(|it| matches!(it, ReplyTo::Control(it) if *it == id)),
            Event::Exited(child, termination) => reloader.on_exit(child, termination),
            Event::Gone(child) => drop(reloader.children.stopping.remove(&child)),
            Event::Watched(event) => self.on_watch_event(event),
            Event::JobsListed(names) => {
                (self.work.job_files, self.work.is_listing_current) = (names, true)
            }
            Event::Restart {
                id,
                force,
                worktree,
            } => self.on_reload_asked(ReplyTo::Control(id), force, worktree),
            Event::Moved(outcome) => self.on_moved(outcome),
            Event::SetPaused { id, paused } => self.on_pause_asked(id, paused),
            Event::Settle(id) => {
                reloader.stamps.want_latest();
                let waiter = (ReplyTo::Control(id), Wants::Settled, now + HOOK_TIMEOUT);
                self.waiters.timed.push(waiter);
            }
        }
    }

    fn on_watch_event(&mut self, event: WatchEvent) {
        let cx = &mut self.cx;
        let is_outside = cx.settings.connection == Connection::Attached;
        match event {
            WatchEvent::Changed { files, .. } if is_outside => {
                let files = Files(files.into_iter().map(|file| file.name).collect());
                outside::on_edit(&mut cx.client, files, cx.timers.now());
            }
            WatchEvent::Changed { code_stamp, files } => {
                self.reloader.on_code_changed(cx, Stamp(code_stamp), files)
            }
            WatchEvent::Reverted => self.reloader.on_reverted(),
            WatchEvent::Unreloaded(files) => cx.client.unreloaded.set(files),
            WatchEvent::Spare(child, event) => self.reloader.on_spare_event(cx, child, event),
            WatchEvent::EditedIn(tree) => {
                cx.advise(Advice::OtherWorktree(tree.display().to_string()))
            }
            WatchEvent::Unbuilt(why) => self.watched.unbuilt = why,
            WatchEvent::Coverage(coverage) => {
                cx.client.notices.withdraw(&Advice::NothingWatched);
                if self.watched.coverage.is_none() && coverage.watches_nothing() && !is_outside {
                    cx.client.notices.advise(Advice::NothingWatched);
                }
                self.watched.coverage = Some(coverage);
            }
        }
    }

    fn on_client_line(&mut self, frame: Frame, backlog: usize) {
        let now = self.cx.timers.now();
        let line = FromClient {
            client: &mut self.cx.client,
            code_stamp: self.reloader.stamps.code_stamp,
            link: self.reloader.servers_mut().next().map(|it| &mut it.link),
            now,
            backlog,
        };
        for demand in line.receive(frame) {
            match demand {
                Demand::Request => self.reloader.on_request(&self.cx),
                Demand::ToolCall => {
                    self.reloader.on_request(&self.cx);
                    self.reloader.loops.on_tool_call();
                }
                Demand::Reload {
                    call,
                    force,
                    worktree,
                } => self.on_reload_asked(ReplyTo::Tool(call), force, worktree),
                Demand::Status { call, with_tools } => {
                    if with_tools && let Some(server) = &mut self.reloader.children.serving {
                        lifecycle::list_tools(&mut self.cx.client, &mut server.link);
                    }
                    let (reply_to, wants) = (ReplyTo::Tool(call), Wants::Status { with_tools });
                    self.waiters
                        .timed
                        .push((reply_to, wants, now + SETTLE_TIMEOUT));
                }
                Demand::Cancel(id) => self
                    .waiters
                    .remove(|it| matches!(it, ReplyTo::Tool(call) if call.id == id)),
            }
        }
    }

    fn on_child_line(&mut self, child: Generation, frame: Frame) {
        let is_sender = |server: &Server| server.child.generation == child;
        let is_serving = self.serving() == Some(child);
        let sender = self.reloader.servers().find(|it| is_sender(it));
        let age = sender.map(|server| self.code_age(server));
        let (Some(age), Some(server)) = (age, self.reloader.servers_mut().find(|it| is_sender(it)))
        else {
            return;
        };
        let line = FromChild {
            client: &mut self.cx.client,
            link: &mut server.link,
            now: self.cx.timers.now(),
            age,
        };
        if let Some(stray) = line.receive(frame) {
            let stray = self.cx.settings.router.redactor.redact(stray);
            // Some servers say on stdout why they cannot start.
            if !is_serving {
                server.child.output.push(&stray);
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
            .find(|it| it.child.generation == child)
        {
            upkeep::look_for_ending(&self.cx, server, printed);
        }
        if let Some(child) = self.reloader.child_mut(child) {
            child.output.push(printed);
        }
    }

    fn on_reload_asked(&mut self, reply_to: ReplyTo, force: bool, worktree: Option<PathBuf>) {
        if !self.cx.client.has_connected() {
            return reply_to.send(&mut self.cx, Err(ReloadReply::NoClient.to_string()));
        }
        if self.cx.settings.connection == Connection::Attached {
            return reply_to.send(&mut self.cx, Err(ReloadReply::NotOurs.to_string()));
        }
        if let Some(tree) = worktree {
            self.movers.push_back((reply_to, force));
            return self.cx.act(Action::Move(tree));
        }
        self.reloader.crashes.reset_count();
        self.reloader.stamps.want_latest();
        self.waiters.reloads.push(ReloadWaiter {
            reply_to,
            stamp: self.reloader.stamps.code_stamp,
            force,
        });
    }

    fn on_moved(&mut self, outcome: Result<Vec<PathBuf>, String>) {
        match (self.movers.pop_front(), outcome) {
            (Some((reply_to, force)), Ok(missing)) => {
                self.watched.missing = missing;
                self.on_reload_asked(reply_to, force, None);
            }
            (Some((reply_to, _)), Err(why)) => {
                reply_to.send(&mut self.cx, Err(ReloadReply::NotMoved(&why).to_string()))
            }
            (None, _) => {}
        }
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
        let was_paused = std::mem::replace(&mut self.reloader.is_paused, paused);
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
        let text = Wants::Text(reply.to_string());
        self.waiters
            .timed
            .push((ReplyTo::Control(id), text, self.cx.timers.now()));
    }
}
