//! All that a run has shown, and the one verdict on it: the worst of those on its programs.
//!
//! Its driver gives it the output, takes a snapshot when [`Judge::next_snapshot`] says so, sends the
//! requests that it asks for, and brings back their answers. After each of these it calls
//! [`Judge::conclude`].

use std::time::Instant;

use super::addresses::Addresses;
use super::checks::Checks;
use super::error_output::ErrorOutput;
use super::meaning::Meaning;
use super::pids::Pids;
use super::port::Port;
use super::presets::Serves;
use super::program::Program;
use super::round::{Round, Sign};
use super::verdict::{Ruling, Unmet};
use crate::devserver::log::Log;

pub(crate) struct Judge {
    pub(crate) checks: Checks,
    pub(crate) log: Log,
    pub(crate) verdict: Ruling,
    pub(crate) was_ready: bool,
    /// The cursor at which the present failure was found. It differs from one failure to the next.
    pub(crate) failure_cursor: Option<u64>,
    /// The cursor after the latest sign of a start, a rebuild or a failure.
    pub(super) news: u64,
    /// The first is the one whose lines have no label.
    pub(super) programs: Vec<Program>,
    /// Several programs run side by side, by the command or by the labels in its output.
    pub(super) is_shared: bool,
    /// Every port that it listens on, and those that it has served on.
    pub(super) ports: Vec<Port>,
    pub(super) addresses: Addresses,
    pub(crate) pids: Pids,
    pub(super) started: Instant,
    /// When a line or a port last showed progress.
    pub(super) progressed: Instant,
    pub(super) last_line: Instant,
    pub(super) last_snapshot: Instant,
    /// A caller wants answers to requests sent at this time or later.
    pub(super) answers_wanted: Instant,
    /// `ready.pattern` is set, and no line has matched it.
    pub(crate) lacks_pattern: bool,
    pub(super) has_matched_fail_pattern: bool,
    /// A question that is the last thing printed, and when it came.
    pub(super) prompt: Option<(String, Instant)>,
    /// The code may have been edited since the run was first ready.
    pub(super) is_edited: bool,
    /// The path that a caller has asked about.
    pub(super) asked_path: Option<String>,
}

impl Judge {
    pub(crate) fn new(checks: Checks, log: Log, now: Instant) -> Self {
        let (mut unlabelled, is_shared) = (Program::new("", now), checks.command.is_shared);
        for preset in checks.command.presets.iter().filter(|_| !is_shared) {
            unlabelled.adopt(preset);
        }
        Self {
            lacks_pattern: checks.pattern.is_some(),
            news: log.cursor,
            checks,
            log,
            verdict: Ruling::Pending(Unmet::Port(None)),
            was_ready: false,
            failure_cursor: None,
            programs: vec![unlabelled],
            is_shared,
            ports: Vec::new(),
            addresses: Addresses::default(),
            pids: Pids::default(),
            started: now,
            progressed: now,
            last_line: now,
            last_snapshot: now,
            answers_wanted: now,
            has_matched_fail_pattern: false,
            prompt: None,
            is_edited: false,
            asked_path: None,
        }
    }

    /// Hands `sign` to the program at `index`.
    pub(super) fn take(&mut self, index: usize, sign: Sign, now: Instant) {
        match sign {
            Sign::Stirred | Sign::Serving | Sign::Edited(_) => {}
            // An answer from while it was still at work may be the old code's.
            Sign::WentQuiet => self.ports_of_mut(index).for_each(|it| it.outdate(now)),
            Sign::Erred(_, (meaning, _)) if meaning > Meaning::Failed => {}
            Sign::Changed | Sign::Erred(_, (Meaning::PageError | Meaning::Failed, _)) => {
                self.news = self.log.cursor
            }
            Sign::Lost => self.progressed = now,
            // A start or a rebuild has come a step further, so what it serves may differ.
            _ => {
                (self.progressed, self.news) = (now, self.log.cursor);
                self.is_edited |= self.was_ready;
                self.ports_of_mut(index).for_each(|it| it.outdate(now));
            }
        }
        let is_echo = self.ports_of(index).any(|port| port.is_answering(now));
        self.programs[index].take(sign, is_echo, now);
        if self.rounds().all(|round| !round.is_failing) {
            self.failure_cursor = None;
        }
    }

    /// Says that a file of the project was saved at `time`.
    pub(crate) fn take_edit(&mut self, time: Instant, now: Instant) {
        self.is_edited |= self.was_ready && time > self.started;
        for index in 0..self.programs.len() {
            self.take(index, Sign::Edited(time), now);
        }
    }

    /// Whether an edit could explain what has come since `time`: an error, or output after a failure.
    pub(crate) fn suspects_edit_since(&self, time: Instant) -> bool {
        (self.verdict.breakage().is_some() && self.last_line >= time)
            || self.newest_error().is_some_and(|it| it.began >= time)
    }

    pub(super) fn rounds(&self) -> impl Iterator<Item = &Round> {
        self.programs.iter().map(|program| &program.round)
    }

    pub(super) fn newest_error(&self) -> Option<&ErrorOutput> {
        let errors = self.rounds().filter_map(|round| round.error.as_ref());
        errors.max_by_key(|error| error.latest)
    }

    /// Whether the lines of this program may be those of several.
    pub(super) fn is_mixed(&self, program: usize) -> bool {
        self.is_shared && program == 0
    }

    /// Whether a port or a line shows that this program does its work.
    pub(super) fn has_proof(&self, program: usize) -> bool {
        self.ports_of(program).next().is_some() || self.programs[program].is_up_without_port()
    }

    /// How many programs the command names that neither a label, a port nor a compiler accounts for.
    pub(super) fn unseen_programs(&self) -> usize {
        let presets = self.programs[0].presets.iter();
        let compilers = presets.filter(|it| it.serves == Serves::Nothing);
        let seen = self.programs.len() - 1 + self.ports_of(0).count() + compilers.count();
        self.checks.command.programs.saturating_sub(seen)
    }
}
