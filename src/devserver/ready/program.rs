//! One program behind a command, as its lines show it: its builds and its last error.
//!
//! Programs are told apart by the labels before their lines. Lines with no label are one program's.

use std::time::{Duration, Instant};

use super::error_output::{ErrorOutput, QUIET_DELAY};
use super::lines::{Meaning, Reading};
use super::presets::{Preset, Serves};
use crate::devserver::log::Entry;

/// A port that first opens this soon after an error belongs to the start that printed it.
const SAME_START_INTERVAL: Duration = Duration::from_secs(1);

/// A rebuild or a restart that is under way.
#[derive(Clone, Copy)]
pub(super) struct Build {
    pub(super) began: Instant,
    /// When a compiler finished, after which the server has yet to be restarted.
    pub(super) compiled: Option<Instant>,
}

#[derive(Default)]
pub(super) struct Program {
    label: String,
    presets: Vec<&'static Preset>,
    /// The presets whose ready line has yet to come.
    awaited: Vec<&'static Preset>,
    build: Option<Build>,
    /// A line has told of a good build or start.
    has_built: bool,
    /// It has printed both the beginning and the end of a build, so it will do so again.
    reports_builds: bool,
    /// It has said that it watches files, or has begun a build.
    watches: bool,
    /// The letters of the line in which it first said that it listens.
    announcement: Option<String>,
    is_done: bool,
    error: Option<ErrorOutput>,
}

impl Program {
    pub(super) fn new(label: &str) -> Self {
        Self {
            label: label.to_owned(),
            ..Self::default()
        }
    }

    pub(super) fn adopt(&mut self, preset: &'static Preset) {
        if !self.runs(preset) {
            self.presets.push(preset);
            if preset.has_ready_line() {
                self.awaited.push(preset);
            }
        }
    }

    pub(super) fn runs(&self, preset: &Preset) -> bool {
        self.presets.iter().any(|own| own.name == preset.name)
    }

    pub(super) fn begin_build(&mut self, preset: Option<&'static Preset>, now: Instant) {
        self.error.take_if(|error| error.concerns(preset));
        (self.watches, self.is_done) = (true, false);
        self.build = Some(Build {
            began: now,
            compiled: None,
        });
        if let Some(preset) = preset.filter(|preset| preset.has_ready_line()) {
            self.awaited.retain(|awaited| awaited.name != preset.name);
            self.awaited.push(preset);
        }
    }

    /// Takes a line that tells of success: one of `preset`, or a common form.
    pub(super) fn succeed(&mut self, preset: Option<&'static Preset>, now: Instant) {
        self.error.take_if(|error| {
            // A success in the same breath as an error is another tool's.
            let is_separate = now >= error.latest() + QUIET_DELAY;
            is_separate && error.concerns(preset) && error.meaning() != Meaning::Crashed
        });
        self.has_built = true;
        self.reports_builds |= self.build.is_some() && preset.is_none();
        if let Some(preset) = preset {
            self.awaited.retain(|awaited| awaited.name != preset.name);
        }
    }

    /// Says that the code has compiled, and that the server is now to be restarted.
    pub(super) fn await_restart(&mut self, now: Instant) {
        self.build = Some(Build {
            began: self.build.map_or(now, |build| build.began),
            compiled: Some(now),
        });
    }

    pub(super) fn set_watches(&mut self) {
        self.watches = true;
    }

    /// Takes a line that says that it listens, and returns whether its first such line was the same.
    pub(super) fn announce(&mut self, text: &str) -> bool {
        let letters = String::from_iter(text.chars().filter(|c| c.is_alphabetic()));
        let is_repeated = self.announcement.as_ref() == Some(&letters);
        self.announcement.get_or_insert(letters);
        is_repeated
    }

    pub(super) fn end_build(&mut self) {
        self.build = None;
    }

    pub(super) fn finish(&mut self) {
        (self.is_done, self.build) = (true, None);
    }

    pub(super) fn add_error(&mut self, line: Entry, reading: Reading, now: Instant) {
        match &mut self.error {
            Some(error) if error.continues_at(now) => error.add(line, reading, now),
            // The graver error stands until something mends it.
            Some(error) if error.is_fatal() && reading.0 == Meaning::Error => {}
            _ => self.error = Some(ErrorOutput::new(line, reading, now)),
        }
    }

    /// Takes a line that means nothing by itself, but may be part of an error.
    pub(super) fn follow_error(&mut self, text: &str, now: Instant, entry: impl FnOnce() -> Entry) {
        if let Some(error) = &mut self.error {
            error.follow(text, now, entry);
        }
    }

    pub(super) fn fail_on_error_since(&mut self, time: Instant) {
        if let Some(error) = self.error.as_mut().filter(|error| error.began() >= time) {
            error.make_fatal();
        }
    }

    /// Forgets an error from before `time`, since which the program has started afresh.
    pub(super) fn forget_error_before(&mut self, time: Instant) {
        self.error
            .take_if(|error| error.latest() < time && !error.awaits_ready_line());
    }

    /// Forgets an error that came well before a port first opened at `time`.
    pub(super) fn forget_error_of_earlier_start(&mut self, time: Instant) {
        if let Some(earlier) = time.checked_sub(SAME_START_INTERVAL) {
            self.forget_error_before(earlier);
        }
    }

    pub(super) fn forget_page_error_before(&mut self, time: Instant) {
        self.error
            .take_if(|error| error.meaning() == Meaning::PageError && error.began() < time);
    }

    /// Whether its lines prove it up. Those of a compiler do not, if it also runs what it compiled.
    pub(super) fn is_up_without_port(&self) -> bool {
        self.has_built && !self.serves(Serves::Unknown) && !self.speaks_http()
    }

    /// Whether it is known to go on running when the project's code fails.
    pub(super) fn outlives_errors(&self) -> bool {
        self.watches || self.serves(Serves::Unknown)
    }

    pub(super) fn is_watcher(&self) -> bool {
        let always_watches =
            |preset: &&Preset| !matches!(preset.serves, Serves::Http | Serves::Tcp);
        self.watches || self.presets.iter().any(always_watches)
    }

    pub(super) fn serves(&self, kind: Serves) -> bool {
        self.presets.iter().any(|preset| preset.serves == kind)
    }

    pub(super) fn speaks_http(&self) -> bool {
        self.presets.iter().any(|preset| preset.speaks_http())
    }

    pub(super) fn label(&self) -> &str {
        &self.label
    }

    pub(super) fn presets(&self) -> &[&'static Preset] {
        &self.presets
    }

    pub(super) fn awaited(&self) -> Option<&'static Preset> {
        self.awaited.first().copied()
    }

    pub(super) fn build(&self) -> Option<Build> {
        self.build
    }

    pub(super) fn has_built(&self) -> bool {
        self.has_built
    }

    pub(super) fn reports_builds(&self) -> bool {
        self.reports_builds && !self.speaks_http()
    }

    pub(super) fn is_done(&self) -> bool {
        self.is_done
    }

    pub(super) fn error(&self) -> Option<&ErrorOutput> {
        self.error.as_ref()
    }
}
