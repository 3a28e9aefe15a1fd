//! The state machine that holds the one verdict on a run.
//!
//! Its driver gives it each line, takes a snapshot when [`Judge::next_snapshot`] says so, sends the
//! requests that it asks for, and brings back their answers. After each of these it calls
//! [`Judge::conclude`]. `output` reads the lines, and `rules` says what follows from the evidence.

use std::time::{Duration, Instant};

use super::output::{self, Effect};
use super::port::{Answer, Event, Request};
use super::{Checks, Evidence, Mode, Pending, Verdict, rules};
use crate::devserver::log::Entry;
use crate::process::sockets::Listener;

/// No event tells of a new socket, so snapshots are taken: often after activity, then rarely.
const MIN_SNAPSHOT_INTERVAL: Duration = Duration::from_millis(10);
const MAX_SNAPSHOT_INTERVAL: Duration = Duration::from_secs(15);
/// The longest time between snapshots of a run that is printing.
const OUTPUT_SNAPSHOT_INTERVAL: Duration = Duration::from_secs(1);

/// The processes of a run, and the sockets that they listen on.
#[derive(Default)]
pub(crate) struct Snapshot {
    pub(crate) pids: Vec<u32>,
    pub(crate) listeners: Vec<Listener>,
}

/// An event that the run did not print. Each becomes a line of the log, and so has a cursor.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Note {
    PortOpened(u16),
    PortClosed(u16),
    HolderLeft(u16),
    PageChanged(u16),
}

/// The latest start or rebuild, as far as it has come.
#[derive(Clone, Copy)]
pub(super) struct Change {
    pub(super) began: Instant,
    /// The log's cursor after its latest event.
    pub(super) cursor: u64,
}

pub(crate) struct Judge {
    evidence: Evidence,
    verdict: Verdict,
    change: Change,
    /// The cursor at which the present build was found to have failed.
    failure_cursor: Option<u64>,
    has_rebuilt: bool,
    notes: Vec<Note>,
    /// The log's cursor, counting the notes that are yet to be added to it.
    cursor: u64,
    /// The number and time of the last line printed.
    last_line: Option<(u64, Instant)>,
    last_snapshot: Instant,
    last_activity: Instant,
    /// A caller wants answers to requests sent at this time or later.
    answers_wanted: Instant,
}

impl Judge {
    pub(crate) fn new(checks: Checks, now: Instant, cursor: u64) -> Self {
        let evidence = Evidence::new(checks, now);
        Self {
            verdict: rules::verdict(&evidence, now),
            evidence,
            change: Change { began: now, cursor },
            failure_cursor: None,
            has_rebuilt: false,
            notes: Vec::new(),
            cursor,
            last_line: None,
            last_snapshot: now,
            last_activity: now,
            answers_wanted: now,
        }
    }

    /// Reads the whole line numbered `number`. `entry` makes its log entry, if that is needed.
    pub(crate) fn read_line(
        &mut self,
        number: u64,
        text: &str,
        now: Instant,
        entry: impl FnOnce() -> Entry,
    ) {
        (self.cursor, self.last_line) = (number + 1, Some((number, now)));
        let effect = output::read_line(&mut self.evidence, text, now, entry);
        self.take_effect(effect, now);
    }

    /// Reads text that may not stay in the log: a progress bar's frame, or a line with no end yet.
    pub(crate) fn read_fragment(
        &mut self,
        text: &str,
        now: Instant,
        entry: impl FnOnce() -> Entry,
    ) {
        let effect = output::read_fragment(&mut self.evidence, text, now, entry);
        self.take_effect(effect, now);
    }

    fn take_effect(&mut self, effect: Effect, now: Instant) {
        match effect {
            Effect::None => {}
            Effect::Error if self.verdict == Verdict::Ready => {}
            Effect::Error | Effect::NewPort => self.last_activity = now,
            Effect::Outcome => self.record_change(now),
            Effect::Progress => self.progress(now),
            Effect::BuildBegan => {
                (self.change.began, self.failure_cursor) = (now, None);
                self.progress(now);
            }
        }
    }

    pub(crate) fn observe(&mut self, snapshot: &Snapshot, now: Instant) {
        self.last_snapshot = now;
        let has_changed = self.evidence.pids.update(&snapshot.pids, now);
        if has_changed && matches!(self.verdict, Verdict::Pending(_) | Verdict::Failed(_)) {
            self.last_activity = now;
        }
        if self.evidence.checks.mode == Mode::Exit {
            return;
        }
        let had_undecided = self.evidence.ports.has_undecided();
        for (number, event) in self.evidence.ports.update(&snapshot.listeners, now) {
            self.observe_port(number, event, now);
        }
        if self.evidence.ports.has_undecided() && !had_undecided {
            self.last_activity = now;
        }
        if !self.evidence.was_ready {
            self.evidence.ports.forget_unnamed_closed();
        }
        while let Some(number) = self.evidence.find_served(now) {
            self.evidence.take_new_port(number, now);
            self.note(Note::PortOpened(number), now);
        }
        for index in 0..self.evidence.programs.len() {
            if rules::has_build_lapsed(&self.evidence, index, now) {
                self.evidence.give_up_build(index, now);
            }
        }
    }

    fn observe_port(&mut self, number: u16, event: Event, now: Instant) {
        match event {
            Event::Closed => self.note(Note::PortClosed(number), now),
            Event::HolderLeft => self.note(Note::HolderLeft(number), now),
            Event::Reopened => {
                self.evidence.take_reopened_port(number, now);
                self.note(Note::PortOpened(number), now);
            }
            Event::HolderJoined => {
                if self.evidence.take_new_holder(number, now) {
                    self.progress(now);
                }
            }
        }
    }

    /// The requests to send now. Each is to be answered by one call of [`Self::take_answer`].
    pub(crate) fn begin_requests(&mut self, now: Instant) -> Vec<Request> {
        let evidence = &mut self.evidence;
        if evidence.checks.mode == Mode::Off {
            return Vec::new();
        }
        let idle = evidence
            .ports
            .served()
            .iter()
            .filter(|port| evidence.build_of(port).is_none());
        let mut requests = Vec::from_iter(idle.filter_map(|port| evidence.request_for(port, now)));
        requests.retain(|request| {
            let port = evidence.ports.get_mut(request.socket.port());
            port.is_some_and(|port| port.begin_request(self.answers_wanted, now))
        });
        requests
    }

    /// Takes what came of `request`: `None` if HTTP was not answered.
    pub(crate) fn take_answer(&mut self, request: &Request, answer: Option<Answer>, now: Instant) {
        let (evidence, number) = (&mut self.evidence, request.socket.port());
        let Some(port) = evidence.ports.get_mut(number) else {
            return;
        };
        let was_current = port.has_answered_since(evidence.started);
        let before = port.end_request(request.time, answer.clone(), now);
        let Some(answer) = answer else { return };
        self.last_activity = now;
        if answer.reply.is_server_error() {
            // The error's own lines may be still on their way.
            evidence.progressed = now;
        }
        // Only a framework that compiles on request can rebuild with no other sign.
        let has_changed = request.with_modules
            && before
                .as_ref()
                .map_or(evidence.is_edited, |before| before.digest != answer.digest);
        if has_changed && !answer.reply.is_server_error() {
            let owner = evidence.ports.addresses.owner(number).unwrap_or(0);
            evidence.programs[owner].forget_page_error_before(request.time);
        }
        if has_changed && (was_current || before.is_none()) {
            self.note(Note::PageChanged(number), now);
        }
    }

    /// Says that a caller waits for the result of an edit, made at `time` if that is known.
    pub(crate) fn expect_rebuild(&mut self, time: Option<Instant>) {
        self.evidence.is_edited |= self.evidence.was_ready;
        if let Some(time) = time {
            self.evidence.last_edit = Some(time);
            // If the page is still broken, the next request shows it.
            for program in self.evidence.programs.iter_mut() {
                program.forget_page_error_before(time);
            }
        }
    }

    /// Has `path` requested from now on, besides the usual pages.
    pub(crate) fn ask_about(&mut self, path: Option<String>) {
        self.evidence.is_edited |= path.is_some();
        self.evidence.ports.ask_about(path);
    }

    /// Has the ports asked again, unless they have been since `time`.
    pub(crate) fn want_answers_from(&mut self, time: Instant) {
        self.answers_wanted = self.answers_wanted.max(time);
    }

    /// Brings the verdict up to date, and returns the notes to add to the log.
    pub(crate) fn conclude(&mut self, now: Instant) -> Vec<Note> {
        let verdict = match rules::verdict(&self.evidence, now) {
            Verdict::Ready if self.last_snapshot < self.evidence.progressed => {
                Verdict::Pending(Pending::Settle)
            }
            verdict => verdict,
        };
        if matches!(verdict, Verdict::Failed(_)) && !matches!(self.verdict, Verdict::Failed(_)) {
            self.change.cursor = self.cursor;
            self.failure_cursor.get_or_insert(self.cursor);
        } else if matches!(verdict, Verdict::Ready | Verdict::Unjudged) {
            self.failure_cursor = None;
        }
        self.evidence.was_ready |= verdict == Verdict::Ready;
        self.verdict = verdict;
        std::mem::take(&mut self.notes)
    }

    fn note(&mut self, note: Note, now: Instant) {
        self.notes.push(note);
        self.cursor += 1;
        self.progress(now);
    }

    fn progress(&mut self, now: Instant) {
        self.evidence.progressed = now;
        self.evidence.is_edited |= self.evidence.was_ready;
        self.record_change(now);
    }

    fn record_change(&mut self, now: Instant) {
        if !matches!(self.verdict, Verdict::Pending(_)) {
            (self.change.began, self.has_rebuilt) = (now, true);
        }
        (self.change.cursor, self.last_activity) = (self.cursor, now);
    }

    /// When to take the next snapshot, if no caller is waiting.
    pub(crate) fn next_snapshot(&self) -> Instant {
        let idle = self
            .last_snapshot
            .saturating_duration_since(self.last_activity);
        let has_printed = self
            .last_line
            .is_some_and(|(_, time)| time >= self.last_snapshot);
        let longest = if has_printed {
            OUTPUT_SNAPSHOT_INTERVAL
        } else {
            MAX_SNAPSHOT_INTERVAL
        };
        // Once it is ready, only a sudden end is left to look for.
        let interval = match self.verdict {
            Verdict::Ready => idle * 4,
            _ => idle / 10,
        };
        self.last_snapshot + interval.clamp(MIN_SNAPSHOT_INTERVAL, longest)
    }

    pub(crate) fn verdict(&self) -> &Verdict {
        &self.verdict
    }

    pub(crate) fn evidence(&self) -> &Evidence {
        &self.evidence
    }

    /// Whether anything has changed since its first verdict.
    pub(crate) fn has_rebuilt(&self) -> bool {
        self.has_rebuilt
    }

    pub(crate) fn failure_cursor(&self) -> u64 {
        self.failure_cursor.unwrap_or(self.cursor)
    }

    pub(super) fn change(&self) -> Change {
        self.change
    }

    pub(super) fn last_line(&self) -> Option<(u64, Instant)> {
        self.last_line
    }

    pub(super) fn last_snapshot(&self) -> Instant {
        self.last_snapshot
    }
}
