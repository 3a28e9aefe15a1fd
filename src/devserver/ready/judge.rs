//! The state machine that holds the one verdict on a run: the worst of those on its programs.
//!
//! Its driver gives it each line, takes a snapshot when [`Judge::next_snapshot`] says so, sends the
//! requests that it asks for, and brings back their answers. After each of these it calls
//! [`Judge::conclude`].

use std::time::{Duration, Instant};

use super::case::Case;
use super::checks::{Checks, Mode};
use super::delays::MOMENT;
use super::evidence::Evidence;
use super::lines::Meaning;
use super::port::{HttpReply, PageRequest};
use super::round::Sign;
use super::rules;
use super::snapshot::RunSnapshot;
use super::verdict::{Unmet, Verdict};
use crate::devserver::log::LogLine;

/// No event tells of a new socket, so snapshots are taken: often after progress, then rarely.
const MIN_SNAPSHOT_INTERVAL: Duration = Duration::from_millis(10);
const MAX_SNAPSHOT_INTERVAL: Duration = Duration::from_secs(15);

pub(crate) struct Judge {
    pub(crate) evidence: Evidence,
    pub(crate) verdict: Verdict,
    /// The log's cursor, counting the notes that are yet to be added to it.
    cursor: u64,
    /// Events that the run did not print. Each becomes a line of the log, and so has a cursor.
    notes: Vec<String>,
    /// The cursor after the latest sign of a start, a rebuild or a failure.
    pub(super) news: u64,
    /// The cursor at which the present failure was found. It differs from one failure to the next.
    pub(crate) failure_cursor: Option<u64>,
    pub(super) last_line: Instant,
    pub(super) last_snapshot: Instant,
    /// A caller wants answers to requests sent at this time or later.
    pub(super) answers_wanted: Instant,
}

impl Judge {
    pub(crate) fn new(checks: Checks, now: Instant, cursor: u64) -> Self {
        let evidence = Evidence::new(checks, now);
        Self {
            verdict: rules::verdict(&Case::new(&evidence, 0, now)),
            evidence,
            cursor,
            notes: Vec::new(),
            news: cursor,
            failure_cursor: None,
            last_line: now,
            last_snapshot: now,
            answers_wanted: now,
        }
    }

    /// Reads a line, or a fragment of one. `entry` makes its log entry, if that is needed.
    pub(crate) fn read(
        &mut self,
        text: &str,
        is_fragment: bool,
        now: Instant,
        entry: impl FnOnce() -> LogLine,
    ) {
        (self.cursor, self.last_line) = (self.cursor + u64::from(!is_fragment), now);
        if let Some((index, sign)) = self.evidence.read(text, is_fragment, now, entry) {
            self.take(index, sign, None, now);
        }
    }

    pub(crate) fn observe(&mut self, snapshot: &RunSnapshot, now: Instant) {
        let before = std::mem::replace(&mut self.last_snapshot, now);
        for (index, sign, note) in self.evidence.compare(snapshot, before, now) {
            self.take(index, sign, note, now);
        }
    }

    /// The requests to send now. Each is to be answered by one call of [`Self::take_answer`].
    pub(crate) fn begin_requests(&mut self, now: Instant) -> Vec<PageRequest> {
        let (run, mut requests) = (&mut self.evidence, Vec::new());
        for index in 0..run.ports.len() {
            if run.checks.mode != Mode::Off
                && let Some(owner) = run.ports[index].owner
                && let Some(wanted) = Case::new(run, owner, now).asks_from()
                && let Some(request) = run.request_for(&run.ports[index], now)
                && run.ports[index].begin_request(wanted.max(self.answers_wanted), now)
            {
                requests.push(request);
            }
        }
        requests
    }

    /// Takes what came of `request`: `None` if HTTP was not answered.
    pub(crate) fn take_answer(
        &mut self,
        request: &PageRequest,
        reply: Option<HttpReply>,
        now: Instant,
    ) {
        let (run, number) = (&mut self.evidence, request.socket.port());
        let Some(port) = run.ports.iter_mut().find(|port| port.number() == number) else {
            return;
        };
        // The answer to a request from before a build began says nothing of that build.
        let has_changed = port.end_request(request, reply, now) && port.reply(now).is_some();
        // An error's lines, or the process that has answered, are yet to be seen.
        if port
            .reply(now)
            .is_some_and(|reply| reply.is_server_error() || port.lost.is_some())
        {
            run.progressed = now;
        }
        if let Some(owner) = port.owner.filter(|_| has_changed) {
            // Where a line or a port has told of the rebuild, its page is no news.
            let round = &run.programs[owner].round;
            let is_news = !round.is_seen || round.concluded.is_some();
            let note = is_news.then(|| format!("The page on port {number} changed"));
            self.take(owner, Sign::Changed, note, now);
        }
    }

    /// Says that a file of the project was saved at `time`.
    pub(crate) fn take_edit(&mut self, time: Instant, now: Instant) {
        self.evidence.is_edited |= self.evidence.was_ready && time > self.evidence.started;
        for index in 0..self.evidence.programs.len() {
            self.take(index, Sign::Edited(time), None, now);
        }
    }

    /// Whether an edit could explain what has come since `time`: an error, or output after a failure.
    pub(crate) fn suspects_edit_since(&self, time: Instant) -> bool {
        let has_failed = matches!(self.verdict, Verdict::Failed(_));
        let error = self.evidence.newest_error();
        (has_failed && self.last_line >= time) || error.is_some_and(|it| it.began >= time)
    }

    fn take(&mut self, index: usize, sign: Sign, note: Option<String>, now: Instant) {
        self.cursor += u64::from(note.is_some());
        self.notes.extend(note);
        let run = &mut self.evidence;
        match sign {
            Sign::Stirred | Sign::Serving | Sign::WentQuiet | Sign::Edited(_) => {}
            Sign::Erred(_, (meaning, _)) if meaning > Meaning::Failed => {}
            Sign::Changed | Sign::Erred(_, (Meaning::PageError | Meaning::Failed, _)) => {
                self.news = self.cursor
            }
            Sign::Lost => run.progressed = now,
            // A start or a rebuild has come a step further, so what it serves may differ.
            _ => {
                (run.progressed, self.news) = (now, self.cursor);
                run.is_edited |= run.was_ready;
                run.outdate(index, now);
            }
        }
        let is_echo = run.ports_of(index).any(|port| port.is_answering(now));
        run.programs[index].take(sign, is_echo, now);
        if run.programs.iter().all(|program| !program.round.is_failing) {
            self.failure_cursor = None;
        }
    }

    /// Brings the verdict up to date, and returns the notes to add to the log.
    pub(crate) fn conclude(&mut self, now: Instant) -> Vec<String> {
        let verdicts = (0..self.evidence.programs.len()).map(|index| self.judge(index, now));
        self.verdict = verdicts
            .min_by_key(Verdict::rank)
            .unwrap_or(Verdict::Unjudged);
        match self.verdict {
            Verdict::Failed(_) if self.failure_cursor.is_none() => {
                (self.failure_cursor, self.news) = (Some(self.cursor), self.cursor);
            }
            Verdict::Failed(_) | Verdict::Pending(_) => {}
            Verdict::Ready | Verdict::Unjudged => self.failure_cursor = None,
        }
        self.evidence.was_ready |= self.verdict == Verdict::Ready;
        std::mem::take(&mut self.notes)
    }

    fn judge(&mut self, index: usize, now: Instant) -> Verdict {
        while let Some(sign) = Case::new(&self.evidence, index, now).sign() {
            self.take(index, sign, None, now);
        }
        let run = &mut self.evidence;
        let verdict = rules::verdict(&Case::new(run, index, now));
        // Good news has to outlast a snapshot, which shows a crash in the same breath.
        if verdict == Verdict::Ready && self.last_snapshot < run.progressed + MIN_SNAPSHOT_INTERVAL
        {
            return Verdict::Pending(Unmet::Settle);
        }
        if !matches!(verdict, Verdict::Pending(_)) {
            run.programs[index]
                .round
                .conclude(matches!(verdict, Verdict::Failed(_)), now);
        }
        verdict
    }

    /// When to take the next snapshot, if no caller is waiting.
    pub(crate) fn next_snapshot(&self) -> Instant {
        let run = &self.evidence;
        let is_undecided = run
            .ports
            .iter()
            .any(|port| port.opened + 2 * MOMENT > self.last_snapshot);
        let idle = self.last_snapshot.saturating_duration_since(run.progressed);
        let is_active = self.last_line >= self.last_snapshot
            || run.programs.iter().any(|it| it.round.is_at_work());
        let interval = match self.verdict {
            _ if is_undecided => 2 * MIN_SNAPSHOT_INTERVAL,
            // Once it is ready, only a sudden end is left to look for.
            Verdict::Ready => idle * 4,
            _ => idle / 10,
        };
        let longest = if is_active {
            2 * MOMENT
        } else {
            MAX_SNAPSHOT_INTERVAL
        };
        self.last_snapshot + interval.clamp(MIN_SNAPSHOT_INTERVAL, longest)
    }
}
