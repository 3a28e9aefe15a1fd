//! One start or rebuild of a program, and the signs that move it on.

use std::time::Instant;

use super::delays::INSTANT;
use super::error_output::ErrorOutput;
use super::lines::Reading;
use super::presets::Preset;
use crate::devserver::log::LogLine;

/// What a line, a snapshot or an answer shows of a program. A preset is the one whose line it was.
pub(super) enum Sign {
    /// A line says that a build or a restart begins.
    Began(Option<&'static Preset>),
    /// A line says that a build has succeeded, which leaves this to wait for.
    Built(Option<&'static Preset>, Awaits),
    /// A line says that the program has ended well.
    Done,
    /// A line reads as an error.
    Erred(LogLine, Reading),
    /// It has printed something else, or started a process.
    Stirred,
    /// It has a new process or a new socket since this time, which leaves this to wait for.
    Restarted(Instant, Awaits),
    /// It has a port for the first time, which leaves this to wait for.
    Opened(Awaits),
    /// Its port has closed, or a process that served it has left.
    Lost,
    /// Its ports are open, and its pages answer.
    Serving,
    /// Its page differs from the last that it answered.
    Changed,
    /// Nothing has come of what it waits for, and it is idle.
    WentQuiet,
    /// A file was saved at this time.
    Edited(Instant),
}

/// What a round waits for, until that comes or the program goes quiet.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Awaits {
    Nothing,
    /// That it serves.
    Server,
    /// The end of a build that a line has announced.
    Build,
    /// The end of a build that is only guessed, from what has followed an edit or a compiler.
    Guess,
}

pub(super) struct Round {
    pub(super) began: Instant,
    pub(super) is_rebuild: bool,
    /// A line, a port, a changed page or a failure has shown that it is more than a guess.
    pub(super) is_seen: bool,
    /// A watcher has said that it replaces the program's process.
    pub(super) is_restart: bool,
    pub(super) awaits: Awaits,
    pub(super) awaits_since: Instant,
    pub(super) is_quiet: bool,
    /// When it first came to a verdict.
    pub(super) concluded: Option<Instant>,
    /// It has come up, so that a later error is not of its build or start.
    pub(super) is_up: bool,
    pub(super) is_failing: bool,
    pub(super) error: Option<ErrorOutput>,
}

impl Round {
    pub(super) fn new(began: Instant, awaits: Awaits) -> Self {
        Self {
            began,
            is_rebuild: false,
            is_seen: true,
            is_restart: false,
            awaits,
            awaits_since: began,
            is_quiet: false,
            concluded: None,
            is_up: false,
            is_failing: false,
            error: None,
        }
    }

    pub(super) fn wait_for(&mut self, awaits: Awaits, now: Instant) {
        (self.awaits, self.awaits_since, self.is_quiet) = (awaits, now, false);
    }

    pub(super) fn is_building(&self) -> bool {
        matches!(self.awaits, Awaits::Build | Awaits::Guess)
    }

    pub(super) fn is_at_work(&self) -> bool {
        self.awaits != Awaits::Nothing && !self.is_quiet
    }

    /// Whether it had come to a verdict before an edit at `time`. A file's time is a little early.
    pub(super) fn precedes(&self, time: Instant) -> bool {
        self.began < time && self.concluded.is_some_and(|it| it < time + INSTANT)
    }

    /// Takes note of a verdict on it.
    pub(super) fn conclude(&mut self, has_failed: bool, now: Instant) {
        self.concluded.get_or_insert(now);
        self.is_failing = has_failed;
        if has_failed {
            self.is_seen |= self.error.as_ref().is_some_and(|error| !error.is_echo);
        } else {
            (self.is_up, self.awaits) = (true, Awaits::Nothing);
        }
    }
}
