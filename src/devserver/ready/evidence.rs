//! What a run has shown so far. Lines are read as they arrive, so a flood hides none of them.

use std::fmt;
use std::time::{Duration, Instant};

use regex::Regex;

use super::{Addresses, Checks};
use crate::devserver::log::Entry;
use crate::text::shorten;

/// An error's output is taken to be complete after this much quiet, or at the latest after a second.
const QUIET: Duration = Duration::from_millis(100);
const LONGEST_GATHERING: Duration = Duration::from_secs(1);

/// What a socket of the run did when probed.
#[derive(Clone, Debug)]
pub(crate) struct Answer {
    pub(crate) asked: Instant,
    pub(crate) answered: Instant,
    /// `None` if nothing says that the socket speaks HTTP.
    pub(crate) url: Option<String>,
    pub(crate) http: Option<HttpReply>,
    /// Differs once the socket has been opened anew.
    pub(crate) socket_id: u64,
    /// Differs once what is served has changed.
    pub(crate) digest: u64,
}

impl Answer {
    pub(crate) fn is_server_error(&self) -> bool {
        self.http.as_ref().is_some_and(HttpReply::is_server_error)
    }
}

/// The status of the page, or of a module of it that failed.
#[derive(Clone, Debug)]
pub(crate) struct HttpReply {
    pub(crate) status: u16,
    pub(crate) path: String,
}

impl HttpReply {
    pub(crate) fn is_server_error(&self) -> bool {
        self.status >= 500
    }
}

impl fmt::Display for HttpReply {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "HTTP {} for {}", self.status, shorten(&self.path, 300))
    }
}

/// An error that the run printed, and has not got over.
pub(super) struct Trouble {
    pub(super) line: Entry,
    pub(super) fatal: bool,
    pub(super) began: Instant,
    /// The number and time of its latest line.
    latest: (u64, Instant),
}

pub(crate) struct Evidence {
    pub(crate) checks: Checks,
    pub(crate) addresses: Addresses,
    pub(crate) answer: Option<Answer>,
    pub(crate) started: Instant,
    /// The required patterns that no line has matched yet.
    pub(super) missing: Vec<Regex>,
    /// When the last of the others was matched.
    pub(super) matched: Option<Instant>,
    pub(super) trouble: Option<Trouble>,
    /// The number and time of the line that last told of a good build, unless one is under way.
    built: Option<(u64, Instant)>,
    /// The number and time of the last line.
    pub(super) last_line: Option<(u64, Instant)>,
    /// A Python traceback is being printed. Its cause comes last, and a framework can be slow to print it.
    in_traceback: bool,
}

impl Evidence {
    pub(crate) fn new(checks: Checks, started: Instant) -> Self {
        Self {
            missing: checks.required.clone(),
            checks,
            addresses: Addresses::default(),
            answer: None,
            started,
            matched: None,
            trouble: None,
            built: None,
            last_line: None,
            in_traceback: false,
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
        self.addresses.read(text, &self.checks);
        if !self.read_passing(text, now, entry) {
            if matches(&self.checks.rebuilding, text) {
                (self.trouble, self.built) = (None, None);
            } else if matches(&self.checks.rebuilt, text) && !self.is_gathering(now) {
                // A success in the same breath as an error is another part's, and mends nothing.
                (self.trouble, self.built) = (None, Some((number, now)));
            }
        }
        self.last_line = Some((number, now));
        self.in_traceback = text.ends_with("(most recent call last):")
            || (self.in_traceback && text.starts_with(' '));
    }

    /// Reads text that may not stay in the log, and returns whether it told of an error.
    pub(crate) fn read_passing(
        &mut self,
        text: &str,
        now: Instant,
        entry: impl FnOnce() -> Entry,
    ) -> bool {
        let fatal = matches(&self.checks.fatal, text);
        if !fatal {
            if matches(&self.missing, text) {
                self.missing.retain(|pattern| !pattern.is_match(text));
                self.matched = Some(now);
            }
            if !matches(&self.checks.error, text) {
                return false;
            }
        }
        let (line, gathering) = (entry(), self.is_gathering(now));
        let latest = (line.number, now);
        let absorbs = |trouble: &&mut Trouble| {
            // An endless stream of errors is one error, or its gathering would never end.
            let goes_on = gathering || now < trouble.latest.1 + QUIET;
            match (trouble.fatal, fatal) {
                (true, false) => true,
                (false, true) => false,
                _ => goes_on,
            }
        };
        if let Some(trouble) = self.trouble.as_mut().filter(absorbs) {
            trouble.latest = latest;
        } else {
            self.trouble = Some(Trouble {
                line,
                fatal,
                began: now,
                latest,
            });
        }
        self.built = None;
        true
    }

    pub(crate) fn record(&mut self, answer: Answer) {
        // A new socket is a new server, as after nodemon's restart: older errors were not its own.
        if self
            .answer
            .as_ref()
            .is_some_and(|old| old.socket_id != answer.socket_id)
            && self.checks.rebuilt.is_empty()
        {
            self.trouble.take_if(|trouble| trouble.began < answer.asked);
        }
        self.answer = Some(answer);
    }

    /// The line that began the run's present trouble.
    pub(crate) fn culprit(&self) -> Option<&Entry> {
        self.trouble.as_ref().map(|trouble| &trouble.line)
    }

    /// The first required pattern that no line has matched.
    pub(crate) fn missing_pattern(&self) -> Option<&str> {
        self.missing.first().map(Regex::as_str)
    }

    pub(super) fn answer_since(&self, time: Instant) -> Option<&Answer> {
        self.answer.as_ref().filter(|answer| answer.asked >= time)
    }

    pub(super) fn trouble_since(&self, cursor: u64) -> Option<&Trouble> {
        self.trouble
            .as_ref()
            .filter(|trouble| trouble.latest.0 >= cursor)
    }

    /// When a line after `cursor` told of a good build.
    pub(super) fn built_since(&self, cursor: u64) -> Option<Instant> {
        let (number, time) = self.built?;
        (number >= cursor).then_some(time)
    }

    /// When the output that follows an error at `began` can be taken as complete.
    pub(super) fn gathered(&self, began: Instant) -> Instant {
        let last = self.last_line.map_or(began, |(_, time)| time.max(began));
        let quiet = if self.in_traceback && !self.checks.frameworks.is_empty() {
            LONGEST_GATHERING
        } else {
            QUIET
        };
        (last + quiet).min(began + LONGEST_GATHERING)
    }

    fn is_gathering(&self, now: Instant) -> bool {
        let trouble = self.trouble.as_ref();
        trouble.is_some_and(|trouble| now < self.gathered(trouble.began))
    }
}

fn matches(patterns: &[Regex], text: &str) -> bool {
    patterns.iter().any(|pattern| pattern.is_match(text))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::devserver::log::{Log, Source};

    #[test]
    fn an_endless_stream_of_errors_is_gathered_once() {
        let checks = Checks {
            fatal: vec![Regex::new("boom").unwrap()],
            ..Checks::default()
        };
        let start = Instant::now();
        let mut evidence = Evidence::new(checks, start);
        for number in 0..300 {
            let now = start + Duration::from_millis(10 * number);
            evidence.read_line(number, "boom", now, || {
                Log::starting_at(number).entry(Source::Stderr, "boom")
            });
        }
        assert_eq!(evidence.trouble.unwrap().began, start);
    }

    #[test]
    fn only_a_frameworks_traceback_is_waited_out() {
        let line = "Traceback (most recent call last):";
        for (frameworks, wait) in [(vec![], QUIET), (vec!["django"], LONGEST_GATHERING)] {
            let checks = Checks {
                frameworks,
                ..Checks::default()
            };
            let now = Instant::now();
            let mut evidence = Evidence::new(checks, now);
            evidence.read_line(0, line, now, || {
                Log::starting_at(0).entry(Source::Stderr, line)
            });
            assert_eq!(evidence.gathered(now), now + wait);
        }
    }
}
