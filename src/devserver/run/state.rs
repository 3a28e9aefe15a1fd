//! What is known of a run: its output, the evidence in that, and how it ended.

use std::time::Instant;

use crate::devserver::log::{Log, Piece, Source};
use crate::devserver::ready::{Checks, Evidence};
use crate::process::Exit;

#[derive(Clone, Debug)]
pub(crate) enum Ending {
    /// It could not be started: why, and the way out.
    NotSpawned {
        error: String,
        hint: String,
    },
    Exited(Exit),
    Stopped,
    Superseded,
}

pub(crate) struct State {
    pub(crate) log: Log,
    pub(crate) evidence: Evidence,
    /// Set as soon as the run is over for its callers, which may be before the tree is gone.
    pub(crate) ending: Option<Ending>,
    /// The command has exited with status 0, and left something running.
    pub(crate) detached: bool,
    /// The command has ended, and its last output is being read before `ending` is set.
    pub(crate) exiting: bool,
    pub(super) gone: bool,
}

impl State {
    pub(crate) fn new(checks: Checks, started: Instant, cursor: u64) -> Self {
        Self {
            log: Log::starting_at(cursor),
            evidence: Evidence::new(checks, started),
            ending: None,
            detached: false,
            exiting: false,
            gone: false,
        }
    }

    pub(crate) fn take(&mut self, source: Source, piece: Piece<'_>, now: Instant) {
        let Self { log, evidence, .. } = self;
        match piece {
            Piece::Line(text) => {
                evidence.read_line(log.cursor(), text, now, || log.entry(source, text));
                log.push(source, text);
            }
            Piece::Passing(text) => {
                evidence.read_passing(text, now, || log.entry(source, text));
            }
        }
    }
}
