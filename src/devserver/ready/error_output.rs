//! The lines that a program prints about one error, and which of them names the cause.

use std::time::Instant;

use super::delays::{INSTANT, MOMENT, STALL};
use super::lines::Reading;
use super::meaning::Meaning;
use super::presets::Preset;
use crate::devserver::log::LogLine;
use crate::devserver::pattern::Pattern;

/// How much a line says about the cause, least first.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Detail {
    /// It only introduces what follows.
    Header,
    Summary,
    Exception,
    /// It gives a place in a file, with a message, or it ends a traceback.
    Diagnostic,
}

pub(super) struct ErrorOutput {
    pub(super) cause: LogLine,
    detail: Detail,
    /// The gravest reading of its lines.
    pub(super) reading: Reading,
    pub(super) began: Instant,
    pub(super) latest: Instant,
    /// It came while the judge's own request was being answered.
    pub(super) is_echo: bool,
    /// It is not the first of its round.
    pub(super) is_repeated: bool,
    /// The program said that it will try again, or has gone on to print other things.
    pub(super) is_survived: bool,
    /// The column at which a Python traceback began, until its last line has come.
    traceback: Option<usize>,
}

impl ErrorOutput {
    pub(super) fn new(line: LogLine, reading: Reading, now: Instant) -> Self {
        let mut output = Self {
            cause: line.clone(),
            detail: Detail::Header,
            reading,
            began: now,
            latest: now,
            is_echo: false,
            is_repeated: false,
            is_survived: false,
            traceback: None,
        };
        output.add(line, reading, now);
        output
    }

    /// Whether a line printed at `now` is part of this error. A stream of errors is cut into pieces,
    /// so that its cause stays current.
    pub(super) fn continues_at(&self, now: Instant) -> bool {
        (now < self.latest + MOMENT || self.traceback.is_some()) && now < self.began + STALL
    }

    /// Adds a line that reads as an error.
    pub(super) fn add(&mut self, line: LogLine, reading: Reading, now: Instant) {
        self.follow(&line, now);
        let detail = detail(&line.text);
        if detail > self.detail {
            (self.cause, self.detail) = (line, detail);
        }
        if reading.0 <= self.reading.0 {
            self.reading = (reading.0, reading.1.or(self.reading.1));
        }
    }

    /// Takes any later line of the program, and returns whether it is part of this error.
    pub(super) fn follow(&mut self, line: &LogLine, now: Instant) -> bool {
        if !self.continues_at(now) {
            self.is_survived = true;
            return false;
        }
        let text = &*line.text;
        self.latest = now;
        self.is_survived |= text.contains("etrying") || text.contains("will retry");
        let starts_at = |column| {
            text.get(column..)
                .is_some_and(|it: &str| it.starts_with(char::is_alphabetic))
        };
        // As after `Build failed with 2 errors:`.
        let cause = &self.cause.text;
        let is_introduced = cause.ends_with(" error:") || cause.ends_with(" errors:");
        if let Some(label) = text.strip_suffix("Traceback (most recent call last):") {
            self.traceback = Some(label.len());
        } else if self.traceback.is_some_and(starts_at) {
            (self.cause, self.detail, self.traceback) = (line.clone(), Detail::Diagnostic, None);
        } else if is_introduced && text != cause && !is_only_label(text) {
            self.cause = line.clone();
        } else if self.detail < Detail::Exception && detail(text) >= Detail::Exception {
            (self.cause, self.detail) = (line.clone(), detail(text));
        }
        true
    }

    /// Whether the rest of its lines are no longer worth waiting for.
    pub(super) fn is_complete(&self, now: Instant) -> bool {
        let awaits_cause = self.traceback.is_some() || self.detail == Detail::Header;
        (now >= self.latest + INSTANT && !awaits_cause) || now >= self.began + 2 * MOMENT
    }

    /// Whether it is the error of a tool with a ready line, and `tool` is not that one.
    pub(super) fn awaits_other_than(&self, tool: Option<&Preset>) -> bool {
        self.reading
            .1
            .is_some_and(|own| own.has_ready_line() && Some(own) != tool)
    }

    pub(super) fn meaning(&self) -> Meaning {
        self.reading.0
    }
}

/// Whether `text` is a blank line with a runner's label before it.
fn is_only_label(text: &str) -> bool {
    text.ends_with([']', '|', ':']) && text.split_whitespace().count() <= 3
}

fn detail(text: &str) -> Detail {
    static DIAGNOSTIC: Pattern =
        Pattern::new(r"\.[a-z]+(:[0-9]+:[0-9]+|\([0-9]+,[0-9]+\))(:| -) \S|error\[E[0-9]+\]");
    static EXCEPTION: Pattern =
        Pattern::new(r"(Error|Exception|panic)( \[[A-Z_]+\])?: \S|\[ERROR\] \S|parse failed: ");
    static HEADER: Pattern = Pattern::new(r"call last\)|(Process-[0-9]+|in thread .*):$");
    match text {
        _ if DIAGNOSTIC.is_match(text) => Detail::Diagnostic,
        _ if EXCEPTION.is_match(text) => Detail::Exception,
        _ if HEADER.is_match(text) => Detail::Header,
        _ => Detail::Summary,
    }
}
