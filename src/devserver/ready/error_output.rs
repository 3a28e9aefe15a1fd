//! The lines that a program prints about one error, and which of them names the cause.

use std::sync::LazyLock;
use std::time::{Duration, Instant};

use regex::Regex;

use super::lines::{Meaning, Reading};
use super::presets::Preset;
use crate::devserver::log::Entry;
use crate::devserver::pattern::built_in;

/// An error's output is taken to be complete after this much quiet.
pub(super) const QUIET_DELAY: Duration = Duration::from_millis(50);
/// The longest that the rest of an error's output is waited for.
const OUTPUT_TIMEOUT: Duration = Duration::from_secs(1);
/// A line that comes this soon after an error's last line belongs to it.
const SAME_ERROR_INTERVAL: Duration = Duration::from_millis(500);
/// A stream of errors is cut into pieces of this length, so that its cause stays current.
const MAX_SPAN: Duration = Duration::from_secs(2);

/// How much a line says about the cause, least first.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Detail {
    /// It only introduces what follows.
    Header,
    Summary,
    Exception,
    /// It gives a place in a file, with a message.
    Diagnostic,
}

pub(super) struct ErrorOutput {
    cause: Entry,
    detail: Detail,
    /// The gravest reading of its lines.
    reading: Reading,
    began: Instant,
    latest: Instant,
    /// The column at which a Python traceback began, until its last line has come.
    traceback: Option<usize>,
    /// The program said that it will try again, or has gone on to print other things.
    is_survived: bool,
}

impl ErrorOutput {
    pub(super) fn new(line: Entry, reading: Reading, now: Instant) -> Self {
        let mut output = Self {
            cause: line.clone(),
            detail: Detail::Header,
            reading,
            began: now,
            latest: now,
            traceback: None,
            is_survived: false,
        };
        output.add(line, reading, now);
        output
    }

    /// Whether a line printed at `now` is part of this error.
    pub(super) fn continues_at(&self, now: Instant) -> bool {
        now < self.latest + SAME_ERROR_INTERVAL && now < self.began + MAX_SPAN
    }

    /// Adds a line that reads as an error.
    pub(super) fn add(&mut self, line: Entry, reading: Reading, now: Instant) {
        self.follow(&line.text, now, || line.clone());
        let detail = detail(&line.text);
        if detail > self.detail {
            (self.cause, self.detail) = (line, detail);
        }
        if reading.0 <= self.reading.0 {
            self.reading = (reading.0, reading.1.or(self.reading.1));
        }
    }

    /// Takes note of any line that the program prints after the error's first.
    pub(super) fn follow(&mut self, text: &str, now: Instant, entry: impl FnOnce() -> Entry) {
        if !self.continues_at(now) && self.traceback.is_none() {
            self.is_survived = true;
            return;
        }
        self.latest = now;
        self.is_survived |= text.contains("etrying") || text.contains("will retry");
        if let Some(column) = text.find("Traceback (most recent call last)") {
            self.traceback = Some(column);
        } else if let Some(column) = self.traceback
            && text
                .get(column..)
                .is_some_and(|rest| rest.starts_with(char::is_alphabetic))
        {
            (self.cause, self.detail, self.traceback) = (entry(), Detail::Diagnostic, None);
        } else if self.is_cause_in_next_line() && text != self.cause.text && !is_only_label(text) {
            (self.cause, self.detail) = (entry(), Detail::Exception);
        } else if now > self.began + MAX_SPAN {
            self.traceback = None;
        }
    }

    /// As after `Build failed with 2 errors:`.
    fn is_cause_in_next_line(&self) -> bool {
        self.cause.text.ends_with(" error:") || self.cause.text.ends_with(" errors:")
    }

    pub(super) fn is_complete(&self, now: Instant) -> bool {
        let awaits_cause = self.traceback.is_some() || self.detail == Detail::Header;
        let is_quiet = now >= self.latest + QUIET_DELAY;
        (is_quiet && !awaits_cause) || now >= self.began + OUTPUT_TIMEOUT
    }

    /// Whether a line of `preset` can tell that this error is over. Another tool's cannot.
    pub(super) fn concerns(&self, preset: Option<&Preset>) -> bool {
        match (self.reading.1, preset) {
            (Some(own), Some(other)) => own.name == other.name,
            _ => true,
        }
    }

    /// Whether only a ready line can tell that this error is over.
    pub(super) fn awaits_ready_line(&self) -> bool {
        self.reading.1.is_some_and(Preset::has_ready_line)
    }

    pub(super) fn is_of_preset(&self) -> bool {
        self.reading.1.is_some()
    }

    /// Whether its lines alone prove a failure.
    pub(super) fn is_fatal(&self) -> bool {
        self.meaning() <= Meaning::Failed
    }

    pub(super) fn make_fatal(&mut self) {
        self.reading.0 = self.reading.0.min(Meaning::Failed);
    }

    pub(super) fn meaning(&self) -> Meaning {
        self.reading.0
    }

    pub(super) fn cause(&self) -> &Entry {
        &self.cause
    }

    pub(super) fn began(&self) -> Instant {
        self.began
    }

    pub(super) fn latest(&self) -> Instant {
        self.latest
    }

    pub(super) fn is_survived(&self) -> bool {
        self.is_survived
    }
}

/// Whether `text` is a blank line with a runner's label before it.
fn is_only_label(text: &str) -> bool {
    text.ends_with([']', '|', ':']) && text.split_whitespace().count() <= 3
}

fn detail(text: &str) -> Detail {
    static DIAGNOSTIC: LazyLock<Regex> = LazyLock::new(|| {
        built_in(r"\.[a-z]+(:[0-9]+:[0-9]+|\([0-9]+,[0-9]+\))(:| -) \S|error\[E[0-9]+\]")
    });
    static EXCEPTION: LazyLock<Regex> =
        LazyLock::new(|| built_in(r"(Error|Exception|panic)( \[[A-Z_]+\])?: \S|\[ERROR\] \S"));
    static HEADER: LazyLock<Regex> =
        LazyLock::new(|| built_in(r"(call last\)|Process-[0-9]+|in thread .*):$"));
    if DIAGNOSTIC.is_match(text) {
        Detail::Diagnostic
    } else if EXCEPTION.is_match(text) {
        Detail::Exception
    } else if HEADER.is_match(text) {
        Detail::Header
    } else {
        Detail::Summary
    }
}
