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
pub(in crate::devserver) enum Verdict {
    /// It runs, and there is nothing to judge it by.
    Unjudged,
    Ready,
    /// It printed a failure.
    Failed,
    /// After a rebuild, it answers with a server error.
    ServerError,
}

#[derive(Debug, PartialEq)]
pub(in crate::devserver) enum Step {
    Done(Verdict),
    /// The verdict is in, and the error's output is being gathered until this time.
    Gather(Instant, Verdict),
    /// Ask again when the evidence changes, or at this time.
    Pause(Option<Instant>),
    /// Send the probe, and ask again when the evidence changes.
    Probe,
}

pub(in crate::devserver) struct Wait {
    began: Instant,
    /// For a rebuild, the log cursor from before the edit.
    since: Option<u64>,
    /// The last answer from before this wait.
    baseline: Option<Answer>,
}

impl Wait {
    pub(in crate::devserver) fn new(
        evidence: &Evidence,
        since: Option<u64>,
        began: Instant,
    ) -> Self {
        Self {
            began,
            since,
            baseline: evidence.answer.clone(),
        }
    }

    pub(in crate::devserver) fn probe(&self, evidence: &Evidence) -> Option<Probe> {
        match self.since {
            Some(_) => evidence.checks.rebuild_probe.clone(),
            None => evidence.checks.start_probe.clone(),
        }
    }

    pub(in crate::devserver) fn step(&self, evidence: &Evidence, now: Instant) -> Step {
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
            let Some(answer) = answer_since(evidence, self.began) else {
                return Step::Probe;
            };
            if answer.is_server_error() {
                gathered = evidence.gathered(answer.answered);
            }
        }
        let earliest = evidence.started + checks.delay;
        match evidence.missing.is_empty() {
            true if now < earliest => Step::Pause(Some(earliest)),
            true => gather(gathered, now, Verdict::Ready),
            false => Step::Pause(None),
        }
    }

    fn rebuild(&self, evidence: &Evidence, since: u64, now: Instant) -> Step {
        let checks = &evidence.checks;
        let probe = checks.rebuild_probe.as_ref();
        let on_request = probe.is_some_and(|probe| probe.compile);
        let trouble = evidence
            .trouble
            .as_ref()
            .filter(|trouble| trouble.latest >= since);
        if let Some(trouble) = trouble.filter(|trouble| trouble.fatal || !on_request) {
            return gather(evidence.gathered(trouble.began), now, Verdict::Failed);
        }
        let built = evidence.built.filter(|(number, _)| *number >= since);
        if probe.is_none() {
            return match (built, evidence.last_line) {
                (Some(_), _) => Step::Done(Verdict::Ready),
                // With no sign of success to look for, the output itself is the answer.
                (None, Some((number, time))) if number >= since && checks.rebuilt.is_empty() => {
                    gather(
                        evidence.gathered(time.min(self.began + MENDING)),
                        now,
                        Verdict::Unjudged,
                    )
                }
                _ => Step::Pause(None),
            };
        }
        if built.is_none() && !on_request && !checks.rebuilt.is_empty() {
            return Step::Pause(None);
        }

        // Whatever the log says, only an answer from after the edit shows what is served now.
        let lag = if on_request {
            WATCHER_LAG
        } else {
            Duration::ZERO
        };
        let earliest = built.map_or(self.began + lag, |(_, time)| time.max(self.began + lag));
        let Some(answer) = answer_since(evidence, earliest) else {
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

fn answer_since(evidence: &Evidence, time: Instant) -> Option<&Answer> {
    evidence
        .answer
        .as_ref()
        .filter(|answer| answer.asked >= time)
}

fn gather(time: Instant, now: Instant, verdict: Verdict) -> Step {
    match now < time {
        true => Step::Gather(time, verdict),
        false => Step::Done(verdict),
    }
}

fn probe_at(time: Instant, now: Instant) -> Step {
    match now < time {
        true => Step::Pause(Some(time)),
        false => Step::Probe,
    }
}
