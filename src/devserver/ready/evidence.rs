//! What a run has shown so far. Lines are read as they arrive, so a flood hides none of them.

use std::sync::Arc;
use std::time::{Duration, Instant};

use regex::Regex;

use super::{Addresses, Checks};
use crate::devserver::log::Entry;

/// An error's output is taken to be complete after this much quiet, or at the latest after a second.
const QUIET: Duration = Duration::from_millis(100);
const LONGEST_GATHERING: Duration = Duration::from_secs(1);

/// What a socket of the run did when probed.
#[derive(Clone, Debug)]
pub(in crate::devserver) struct Answer {
    pub(in crate::devserver) asked: Instant,
    pub(in crate::devserver) answered: Instant,
    /// `None` if nothing says that the socket speaks HTTP.
    pub(in crate::devserver) url: Option<String>,
    /// The HTTP status and the path that gave it: the page's, or that of a module that failed.
    pub(in crate::devserver) http: Option<(u16, String)>,
    /// Differs once the socket has been opened anew.
    pub(in crate::devserver) socket_id: u64,
    /// Differs once what is served has changed.
    pub(in crate::devserver) digest: u64,
}

impl Answer {
    pub(in crate::devserver) fn is_server_error(&self) -> bool {
        self.http.as_ref().is_some_and(|(status, _)| *status >= 500)
    }
}

/// An error that the run printed, and has not got over.
pub(super) struct Trouble {
    pub(super) line: Entry,
    pub(super) fatal: bool,
    pub(super) began: Instant,
    /// The number of its latest line.
    pub(super) latest: u64,
}

pub(in crate::devserver) struct Evidence {
    pub(in crate::devserver) checks: Arc<Checks>,
    pub(in crate::devserver) addresses: Addresses,
    pub(in crate::devserver) answer: Option<Answer>,
    pub(in crate::devserver) started: Instant,
    /// The required patterns that no line has matched yet.
    pub(super) missing: Vec<Regex>,
    /// When the last of the others was matched.
    pub(super) matched: Option<Instant>,
    pub(super) trouble: Option<Trouble>,
    /// The number and time of the line that last told of a good build, unless one is under way.
    pub(super) built: Option<(u64, Instant)>,
    /// The number and time of the last line.
    pub(super) last_line: Option<(u64, Instant)>,
    /// A Python traceback is being printed. Its cause comes last, and a framework can be slow to print it.
    in_traceback: bool,
}

impl Evidence {
    pub(in crate::devserver) fn new(checks: Checks, started: Instant) -> Self {
        Self {
            missing: checks.required.clone(),
            checks: Arc::new(checks),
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
    pub(in crate::devserver) fn read_line(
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
    pub(in crate::devserver) fn read_passing(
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
        let latest = line.number;
        match &mut self.trouble {
            Some(trouble) if trouble.fatal && (gathering || !fatal) => trouble.latest = latest,
            Some(trouble) if gathering && !fatal => trouble.latest = latest,
            _ => {
                self.trouble = Some(Trouble {
                    line,
                    fatal,
                    began: now,
                    latest,
                });
            }
        }
        self.built = None;
        true
    }

    pub(in crate::devserver) fn record(&mut self, answer: Answer) {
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
    pub(in crate::devserver) fn culprit(&self) -> Option<&Entry> {
        self.trouble.as_ref().map(|trouble| &trouble.line)
    }

    /// The first required pattern that no line has matched.
    pub(in crate::devserver) fn missing_pattern(&self) -> Option<&str> {
        self.missing.first().map(Regex::as_str)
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
