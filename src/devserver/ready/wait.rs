//! Decides when one caller is given the verdict.
//!
//! Invariant: a verdict from before an edit is not given while a watcher may be about to notice it.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use super::error_output::QUIET_DELAY;
use super::{Judge, Mode, Pending, Verdict};

/// The longest that a watcher takes to notice an edit. Python's look once a second.
pub(super) const WATCHER_TIMEOUT: Duration = Duration::from_millis(1500);
/// The time that most watchers take, and that a page is left alone after an edit.
const WATCHER_DELAY: Duration = Duration::from_millis(400);
/// A save empties the file and then writes it, and a quick watcher builds each of the two.
const SAVE_DELAY: Duration = Duration::from_millis(150);
/// With no watcher known, a run that has not stirred this long after an edit will not.
const NO_WATCHER_TIMEOUT: Duration = Duration::from_secs(5);
/// However short a wait's timeout, a verdict that is about to come is given this long.
const LAST_CHECK_TIMEOUT: Duration = Duration::from_millis(150);
/// The same for the rest of an error's output.
const LAST_OUTPUT_TIMEOUT: Duration = Duration::from_secs(1);

/// What a caller waits for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Goal {
    /// The outcome of a start, which may be that there is nothing to judge.
    Start,
    /// That the run is ready, or has failed.
    Verdict,
    /// The same, for a rebuild after this cursor.
    Rebuild(u64),
}

/// The file of the project that was saved last.
#[derive(Clone, Debug)]
pub(crate) struct Edit {
    pub(crate) file: PathBuf,
    pub(crate) time: Instant,
}

#[derive(Debug, PartialEq)]
pub(crate) enum Step {
    /// Give the judge's verdict.
    Answer,
    /// Say that the rebuild cannot be judged.
    Unjudged,
    TimedOut,
    /// Ask again after the next snapshot.
    Pause,
}

pub(crate) struct Wait {
    goal: Goal,
    began: Instant,
    /// What the caller gave, in place of the process's own.
    timeout: Option<Duration>,
    edit: Option<Edit>,
    /// Only answers to requests from this time on count.
    answers_from: Instant,
}

impl Wait {
    pub(crate) fn new(
        goal: Goal,
        edit: Option<Edit>,
        timeout: Option<Duration>,
        now: Instant,
    ) -> Self {
        Self {
            goal,
            began: now,
            timeout,
            edit,
            answers_from: now,
        }
    }

    /// Tells the judge what is asked, with a `path` to request besides the usual pages.
    pub(crate) fn begin(&mut self, judge: &mut Judge, path: Option<String>) {
        self.edit
            .take_if(|edit| edit.time <= judge.evidence().started);
        let edited = self.edit.as_ref().map(|edit| edit.time);
        if matches!(self.goal, Goal::Rebuild(_)) || edited.is_some() {
            judge.expect_rebuild(edited);
        }
        judge.ask_about(path);
    }

    pub(crate) fn step(&mut self, judge: &mut Judge, now: Instant) -> Step {
        let is_pending = matches!(judge.verdict(), Verdict::Pending(_));
        let is_held = now < self.hold_until(judge);
        if !is_pending && !is_held {
            self.answers_from = self.answers_from.max(self.hold_until(judge));
            judge.want_answers_from(self.answers_from);
        }
        let is_current = judge.last_snapshot() >= self.began && self.has_answers(judge, now);
        if !is_pending && !is_held && is_current {
            if self.is_reached(judge, now) {
                return Step::Answer;
            }
            if judge.evidence().needs_browser() && *judge.verdict() == Verdict::Ready {
                return Step::Unjudged;
            }
            if self.is_edit_ignored(judge, now) {
                return Step::TimedOut;
            }
            self.ask_again(judge, now);
        }
        let extra = match judge.verdict() {
            Verdict::Pending(Pending::Settle) => LAST_OUTPUT_TIMEOUT,
            Verdict::Pending(_) => Duration::ZERO,
            _ if is_current => Duration::ZERO,
            _ => LAST_CHECK_TIMEOUT,
        };
        let timeout = self.timeout.unwrap_or(judge.evidence().checks.timeout);
        if now < self.began + timeout + extra {
            return Step::Pause;
        }
        // A failure is worth telling even if it may be about to be mended. An older `ready` is not.
        let has_failed = matches!(judge.verdict(), Verdict::Failed(_)) && self.has_news(judge);
        if has_failed {
            Step::Answer
        } else {
            Step::TimedOut
        }
    }

    /// The edit that no rebuild has followed, if the run would need one to serve it.
    pub(crate) fn unbuilt_edit(&self, judge: &Judge) -> Option<&Edit> {
        let needs_rebuild =
            !judge.evidence().has_known_watcher() && !judge.evidence().needs_browser();
        self.edit
            .as_ref()
            .filter(|edit| needs_rebuild && edit.time > judge.change().began)
    }

    /// Whether it is pointless to wait on for a rebuild. A caller's own timeout is always kept to.
    fn is_edit_ignored(&self, judge: &Judge, now: Instant) -> bool {
        let is_ignored = |edit: &Edit| {
            let has_printed = judge.last_line().is_some_and(|(_, time)| time >= edit.time);
            let has_stirred = has_printed || judge.evidence().pids.any_spawned_from(edit.time);
            !has_stirred && now >= edit.time + NO_WATCHER_TIMEOUT
        };
        let may_give_up = self.timeout.is_none() && matches!(self.goal, Goal::Rebuild(_));
        may_give_up && self.unbuilt_edit(judge).is_some_and(is_ignored)
    }

    /// Until when the verdict may be about to be overtaken by a rebuild.
    fn hold_until(&self, judge: &Judge) -> Instant {
        let rebuilt = judge.change().began;
        let edited = self.edit.as_ref().map(|edit| edit.time);
        let is_only_on_request =
            judge.evidence().compiles_on_request() && !judge.evidence().programs.is_shared();
        match (edited, self.goal) {
            _ if judge.evidence().checks.mode == Mode::Off => self.began,
            (Some(edited), _) if edited > rebuilt && is_only_on_request => edited + WATCHER_DELAY,
            (Some(edited), _) if edited > rebuilt => edited + WATCHER_TIMEOUT,
            (Some(edited), _) if rebuilt <= edited + WATCHER_TIMEOUT => edited + SAVE_DELAY,
            // The caller has edited something, but not where it was looked for.
            (_, Goal::Rebuild(_)) if rebuilt < self.began => self.began + WATCHER_DELAY,
            _ => self.began,
        }
    }

    fn has_answers(&self, judge: &Judge, now: Instant) -> bool {
        let needs_none = match judge.verdict() {
            Verdict::Failed(failure) => !failure.is_of_page(),
            _ => false,
        };
        needs_none || judge.evidence().has_answers_from(self.answers_from, now)
    }

    fn has_news(&self, judge: &Judge) -> bool {
        match self.goal {
            Goal::Rebuild(since) => judge.change().cursor > since,
            Goal::Start | Goal::Verdict => true,
        }
    }

    fn is_reached(&self, judge: &Judge, now: Instant) -> bool {
        match (judge.verdict(), self.goal) {
            (Verdict::Unjudged, Goal::Verdict) => judge.evidence().checks.mode == Mode::Off,
            // With no sign of success to look for, the output itself is the answer.
            (Verdict::Unjudged, Goal::Rebuild(since)) => {
                judge.last_line().is_some_and(|(number, time)| {
                    number >= since && now >= (time + QUIET_DELAY).min(self.began + WATCHER_TIMEOUT)
                })
            }
            // A page that stays broken shows no rebuild, but that is the answer.
            (Verdict::Failed(failure), _) if failure.is_of_page() && !self.has_news(judge) => {
                judge.evidence().compiles_on_request()
                    && self.answers_from >= self.began + WATCHER_TIMEOUT
            }
            _ => self.has_news(judge),
        }
    }

    /// A framework that compiles on request may rebuild without a word, so its page is asked again.
    fn ask_again(&mut self, judge: &Judge, now: Instant) {
        // Each request adds to the log, so they grow rarer.
        let interval =
            ((now - self.began) / 4).clamp(Duration::from_millis(50), Duration::from_secs(2));
        if judge.evidence().compiles_on_request() && now >= self.answers_from + interval {
            self.answers_from = now;
        }
    }
}
