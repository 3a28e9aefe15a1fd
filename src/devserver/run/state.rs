//! What is known of a run: its output, the verdict on it, and how it ended.

use std::time::Instant;

use crate::devserver::log::{Chunk, Log, LogLine, Source};
use crate::devserver::ready::{Checks, Evidence, HttpReply, Judge, PageRequest, RunSnapshot};
use crate::process::Exit;
use crate::process::sockets::Listener;

#[derive(Clone, Debug)]
pub(crate) enum Ending {
    /// It could not be started: why, and the way out.
    NotSpawned {
        error: String,
        hint: String,
    },
    /// It exited with status 0, as it was meant to.
    Finished,
    /// Any other exit.
    Exited(Exit),
    Stopped,
    Superseded,
}

pub(crate) struct RunState {
    pub(crate) log: Log,
    pub(crate) judge: Judge,
    /// Set as soon as the run is over for its callers, which may be before the tree is gone.
    pub(crate) ending: Option<Ending>,
    /// The command has exited with status 0, and left something running.
    pub(crate) detached: bool,
    /// The command has ended, and its last output is being read before `ending` is set.
    pub(crate) exiting: bool,
    /// It did not end on its stop signal.
    pub(crate) was_killed: bool,
    /// The failure, by [`Self::failure_id`], that a reply has told of.
    pub(crate) reported: Option<u64>,
    /// It is gone, and a newer run has its name.
    pub(crate) is_replaced: bool,
    /// Those of the last snapshot, which make the next one cheaper.
    pub(super) listeners: Vec<Listener>,
    pub(super) gone: bool,
}

impl RunState {
    /// The state of a run whose log, so far, is `log`.
    pub(crate) fn new(checks: Checks, started: Instant, log: Log) -> Self {
        Self {
            judge: Judge::new(checks, started, log.cursor()),
            log,
            ending: None,
            detached: false,
            exiting: false,
            was_killed: false,
            reported: None,
            is_replaced: false,
            listeners: Vec::new(),
            gone: false,
        }
    }

    /// Takes a piece of output. [`Self::conclude`] is to follow the last of a batch.
    pub(crate) fn take_output(&mut self, source: Source, piece: Chunk<'_>, now: Instant) {
        let Self { log, judge, .. } = self;
        match piece {
            Chunk::Line(text) => {
                judge.read(text, false, now, || log.entry(source, text));
                log.push(source, text);
            }
            Chunk::Fragment(text) => judge.read(text, true, now, || log.entry(source, text)),
        }
    }

    pub(crate) fn take_snapshot(&mut self, snapshot: &RunSnapshot, now: Instant) {
        self.listeners.clone_from(&snapshot.listeners);
        self.judge.observe(snapshot, now);
        self.conclude(now);
    }

    pub(crate) fn take_answer(
        &mut self,
        request: &PageRequest,
        answer: Option<HttpReply>,
        now: Instant,
    ) {
        self.judge.take_answer(request, answer, now);
        self.conclude(now);
    }

    pub(crate) fn conclude(&mut self, now: Instant) {
        // A run that is being stopped prints errors of its own, which are no failure.
        if self.ending.is_none() {
            for note in self.judge.conclude(now) {
                self.log.push(Source::System, &note);
            }
        }
    }

    /// A number that is the same for as long as one failure lasts, and differs for the next.
    pub(crate) fn failure_id(&self) -> u64 {
        match self.ending {
            Some(Ending::Exited(_) | Ending::NotSpawned { .. }) => u64::MAX - self.log.first(),
            _ => self.judge.failure_cursor.unwrap_or(self.log.cursor()),
        }
    }

    /// The error with which the output ends, if it ends with one.
    pub(crate) fn exit_cause(&self) -> Option<&LogLine> {
        self.evidence().final_error(self.log.last_printed()?.number)
    }

    pub(crate) fn evidence(&self) -> &Evidence {
        &self.judge.evidence
    }

    pub(crate) fn checks(&self) -> &Checks {
        &self.evidence().checks
    }
}
