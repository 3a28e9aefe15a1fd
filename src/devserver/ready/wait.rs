//! Draws the conclusion for one caller: is the run ready, or did its rebuild succeed?

use std::time::{Duration, Instant};

use super::{Answer, Evidence, Probe};

/// After a ready line, for a crash in the same breath to show.
const SETTLE: Duration = Duration::from_millis(10);
/// Time for a framework's watcher to notice an edit, before it is asked for the page.
const WATCHER_LAG: Duration = Duration::from_millis(400);
/// How long a page that was already broken is given to show that it is mended.
const MENDING: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Verdict {
    /// It runs, and there is nothing to judge it by.
    Unjudged,
    Ready,
    /// It printed a failure.
    Failed,
    /// After a rebuild, it answers with a server error.
    ServerError,
}

#[derive(Debug, PartialEq)]
pub(crate) enum Step {
    Done(Verdict),
    /// The verdict is in, and the error's output is being gathered until this time.
    Gather(Instant, Verdict),
    /// Ask again when the evidence changes, or at this time.
    Pause(Option<Instant>),
    /// Send the probe, and ask again when the evidence changes.
    Probe,
}

pub(crate) struct Wait {
    began: Instant,
    /// For a rebuild, the log cursor from before the edit.
    since: Option<u64>,
    /// The last answer from before this wait.
    baseline: Option<Answer>,
}

impl Wait {
    pub(crate) fn new(evidence: &Evidence, since: Option<u64>, began: Instant) -> Self {
        Self {
            began,
            since,
            baseline: evidence.answer.clone(),
        }
    }

    pub(crate) fn probe(&self, evidence: &Evidence) -> Option<Probe> {
        match self.since {
            Some(_) => evidence.checks.rebuild_probe.clone(),
            None => evidence.checks.start_probe.clone(),
        }
    }

    pub(crate) fn step(&self, evidence: &Evidence, now: Instant) -> Step {
        match self.since {
            Some(since) => self.rebuild(evidence, since, now),
            None => self.start(evidence, now),
        }
    }

    fn start(&self, evidence: &Evidence, now: Instant) -> Step {
        let checks = &evidence.checks;
        if !checks.judged {
            return Step::Done(Verdict::Unjudged);
        }
        if let Some(trouble) = evidence.trouble.as_ref().filter(|trouble| trouble.fatal) {
            return gather(evidence.gathered(trouble.began), now, Verdict::Failed);
        }
        let mut gathered = evidence.matched.map_or(now, |matched| matched + SETTLE);
        if checks.start_probe.is_some() {
            let Some(answer) = evidence.answer_since(self.began) else {
                return Step::Probe;
            };
            if answer.is_server_error() {
                gathered = evidence.gathered(answer.answered);
            }
        }
        let earliest = evidence.started + checks.delay;
        if !evidence.missing.is_empty() {
            Step::Pause(None)
        } else if now < earliest {
            Step::Pause(Some(earliest))
        } else {
            gather(gathered, now, Verdict::Ready)
        }
    }

    fn rebuild(&self, evidence: &Evidence, since: u64, now: Instant) -> Step {
        let checks = &evidence.checks;
        let on_request = checks
            .rebuild_probe
            .as_ref()
            .is_some_and(|probe| probe.compile);
        let trouble = evidence.trouble_since(since);
        if let Some(trouble) = trouble.filter(|trouble| trouble.fatal || !on_request) {
            return gather(evidence.gathered(trouble.began), now, Verdict::Failed);
        }
        let built = evidence.built_since(since);
        let awaits_line = built.is_none() && !checks.rebuilt.is_empty();
        if awaits_line && !on_request {
            return Step::Pause(None);
        }
        if checks.rebuild_probe.is_some() {
            return self.rebuild_by_asking(evidence, since, on_request, now);
        }
        match evidence.last_line {
            _ if built.is_some() => Step::Done(Verdict::Ready),
            // With no sign of success to look for, the output itself is the answer.
            Some((number, time)) if number >= since => {
                let gathered = evidence.gathered(time.min(self.began + MENDING));
                gather(gathered, now, Verdict::Unjudged)
            }
            _ => Step::Pause(None),
        }
    }

    /// Whatever the log says, only an answer from after the edit shows what is served now.
    fn rebuild_by_asking(
        &self,
        evidence: &Evidence,
        since: u64,
        on_request: bool,
        now: Instant,
    ) -> Step {
        let (built, trouble) = (evidence.built_since(since), evidence.trouble_since(since));
        let lag = if on_request {
            WATCHER_LAG
        } else {
            Duration::ZERO
        };
        let earliest = built.map_or(self.began + lag, |time| time.max(self.began + lag));
        let Some(answer) = evidence.answer_since(earliest) else {
            return probe_at(earliest, now);
        };
        let baseline = self.baseline.as_ref();
        let changed = built.is_some()
            || baseline
                .is_none_or(|old| (old.socket_id, old.digest) != (answer.socket_id, answer.digest));
        let was_broken = baseline.is_some_and(Answer::is_server_error);
        if answer.is_server_error() {
            if built.is_some() || !was_broken || answer.asked >= self.began + MENDING {
                return gather(
                    evidence.gathered(answer.answered),
                    now,
                    Verdict::ServerError,
                );
            }
        } else if let Some(trouble) =
            trouble.filter(|trouble| !was_broken || trouble.began > answer.asked)
        {
            return gather(evidence.gathered(trouble.began), now, Verdict::Failed);
        } else if changed {
            return Step::Done(Verdict::Ready);
        }
        // Each request adds to the log, so they grow rarer.
        let waited = answer.answered - self.began;
        let pause = (waited / 4).clamp(Duration::from_millis(50), Duration::from_secs(2));
        probe_at(answer.answered + pause, now)
    }
}

fn gather(time: Instant, now: Instant, verdict: Verdict) -> Step {
    if now < time {
        Step::Gather(time, verdict)
    } else {
        Step::Done(verdict)
    }
}

fn probe_at(time: Instant, now: Instant) -> Step {
    if now < time {
        Step::Pause(Some(time))
    } else {
        Step::Probe
    }
}
