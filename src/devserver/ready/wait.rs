//! Decides when one caller is given the verdict.
//!
//! Invariant: a verdict from before an edit is not given while a watcher may be about to notice it.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use super::checks::Mode;
use super::delays::{INSTANT, MOMENT, PATIENCE, QUIET, STALL};
use super::judge::Judge;
use super::port::{HttpReply, Port};
use super::verdict::{Ruling, Unmet};

/// A save empties the file and then writes it, and a quick watcher builds each of the two.
const SAVE_DELAY: Duration = INSTANT.saturating_mul(3);

/// What a caller waits for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Goal {
    /// The outcome of a start, which may be that there is nothing to judge.
    Start,
    /// That the run is ready, or has failed.
    Verdict,
    /// The verdict on a rebuild after this cursor.
    Rebuild(u64),
}

/// The file of the project that was saved last.
#[derive(Clone, Debug)]
pub(crate) struct LatestEdit {
    pub(crate) file: PathBuf,
    pub(crate) time: Instant,
}

/// How a wait on a living run ends.
#[derive(Default)]
pub(crate) struct Conclusion {
    /// `None` if the time ran out.
    pub(crate) verdict: Option<Ruling>,
    /// Whether a rebuild has been seen since the caller's cursor, if it gave one.
    pub(crate) has_rebuilt: Option<bool>,
    /// The edited file, if nothing has followed the edit and no watcher is known.
    pub(crate) unbuilt: Option<PathBuf>,
}

pub(crate) struct Wait {
    goal: Goal,
    began: Instant,
    deadline: Instant,
    edit: Option<LatestEdit>,
    /// Until when the run has used the CPU with no rebuild to be seen.
    busy_until: Instant,
}

impl Wait {
    /// Tells the judge what is asked. `path` is to be requested besides the usual pages, and
    /// `timeout` is in place of the process's own.
    pub(crate) fn begin(
        judge: &mut Judge,
        goal: Goal,
        edit: Option<LatestEdit>,
        path: Option<String>,
        timeout: Option<Duration>,
        now: Instant,
    ) -> Self {
        let edit = edit.filter(|edit| edit.time > judge.started);
        judge.is_edited |= path.is_some() || (judge.was_ready && matches!(goal, Goal::Rebuild(_)));
        // The last caller's path is kept while it fails.
        let fails =
            |it: &HttpReply| it.is_server_error() && Some(&it.path) == judge.asked_path.as_ref();
        let still_fails = judge.served().filter_map(Port::last_reply).any(fails);
        if path.is_some() || !still_fails {
            judge.asked_path = path;
        }
        let deadline = now + timeout.unwrap_or(judge.checks.timeout);
        edit.iter().for_each(|edit| judge.take_edit(edit.time, now));
        Self {
            goal,
            began: now,
            deadline,
            edit,
            busy_until: now,
        }
    }

    /// `None` if the caller is to wait for the next snapshot.
    pub(crate) fn step(&mut self, judge: &mut Judge, now: Instant) -> Option<Conclusion> {
        let (first_look, held_until) = self.hold(judge, now);
        let is_pending = matches!(judge.verdict, Ruling::Pending(_));
        if !is_pending && now >= first_look {
            let is_over = now >= held_until;
            let wanted = if is_over { held_until } else { first_look };
            judge.answers_wanted = judge.answers_wanted.max(wanted);
        }
        let is_current = judge.last_snapshot >= self.began && has_answers(judge, held_until, now);
        if !is_pending && now >= held_until && is_current && !self.may_yet_listen(judge, now) {
            return Some(self.conclusion(judge, true));
        }
        // However short the timeout, a verdict that is about to come is given the time to.
        let grace = match judge.verdict {
            Ruling::Pending(Unmet::Settle) => 2 * MOMENT,
            Ruling::Pending(Unmet::Answer(_)) => SAVE_DELAY,
            _ if is_pending || now < held_until => Duration::ZERO,
            _ => SAVE_DELAY,
        };
        // A failure is worth telling even if it may be about to be mended. An older `ready` is not.
        let has_failed =
            judge.verdict.breakage().is_some() && self.has_rebuilt(judge) != Some(false);
        (now >= self.deadline + grace).then(|| self.conclusion(judge, has_failed))
    }

    /// When the page may first show the edit, and until when a rebuild may yet overtake the verdict.
    fn hold(&mut self, judge: &Judge, now: Instant) -> (Instant, Instant) {
        let is_unchecked = judge.checks.mode == Mode::Off && self.goal == Goal::Verdict;
        let Some(edited) = self.unseen_edit(judge).filter(|_| !is_unchecked) else {
            let saved = self.edit.as_ref().map(|edit| edit.time + SAVE_DELAY);
            let saved = saved.unwrap_or(self.began).max(self.began);
            return (saved, saved);
        };
        if judge.pids.is_busy && now < edited + PATIENCE {
            self.busy_until = now + INSTANT;
        }
        let is_quick = judge.compiles_on_request() && !judge.is_shared;
        let look = if is_quick { MOMENT } else { QUIET };
        // To be told of a failure that has been mended costs more than a longer wait.
        let is_fix = self.edit.is_some() && judge.verdict.breakage().is_some();
        let until = edited + if is_fix { STALL } else { QUIET };
        (self.began.max(edited + look), until.max(self.busy_until))
    }

    /// The time of an edit that no round has been seen to follow.
    fn unseen_edit(&self, judge: &Judge) -> Option<Instant> {
        let seen = judge.rounds().filter(|round| round.is_seen);
        let rebuilt = seen.map(|round| round.began).max();
        let edited = self.edit.as_ref().map(|edit| edit.time);
        // With no news, the caller has edited something that was not looked for.
        let elsewhere = (self.has_rebuilt(judge) == Some(false)).then_some(self.began);
        edited.filter(|_| edited > rebuilt).or(elsewhere)
    }

    /// Whether a program with nothing to judge it by is active, or has only just been asked about.
    fn may_yet_listen(&self, judge: &Judge, now: Instant) -> bool {
        let (earliest, latest) = (self.began - QUIET, self.began + PATIENCE);
        let is_active = judge.pids.is_busy || now < judge.last_line.clamp(earliest, latest) + STALL;
        let is_unjudged = judge.verdict == Ruling::Unjudged && judge.checks.mode != Mode::Off;
        self.goal == Goal::Verdict && is_unjudged && is_active
    }

    fn has_rebuilt(&self, judge: &Judge) -> Option<bool> {
        match self.goal {
            Goal::Rebuild(since) => Some(judge.news > since),
            Goal::Start | Goal::Verdict => None,
        }
    }

    fn conclusion(&self, judge: &Judge, has_verdict: bool) -> Conclusion {
        let needs_restart = !judge.has_known_watcher() && !judge.needs_browser();
        let is_unbuilt = |time| needs_restart && judge.rounds().all(|it| it.began + INSTANT < time);
        let unbuilt = self.edit.clone().filter(|edit| is_unbuilt(edit.time));
        Conclusion {
            verdict: has_verdict.then(|| judge.verdict.clone()),
            has_rebuilt: self.has_rebuilt(judge),
            unbuilt: unbuilt.map(|edit| edit.file),
        }
    }
}

/// Whether every page that the verdict rests on has answered a request from `time` or later.
fn has_answers(judge: &Judge, time: Instant, now: Instant) -> bool {
    let is_awaited = |port: &Port| match judge.verdict {
        Ruling::Unjudged => false,
        // A server that has failed may never answer. One that gave an error may show a fix.
        Ruling::Failed(_) => {
            let patience = if port.gave_error() {
                PATIENCE
            } else {
                SAVE_DELAY
            };
            !port.is_lost() && now < time + patience
        }
        _ => true,
    };
    let is_current =
        |it: &Port| it.has_answered_since(time) || judge.request_for(it, now).is_none();
    judge.served().all(|it| !is_awaited(it) || is_current(it))
}
