//! One input of a process: how it is used, what the process saw there, and who writes it.

use std::collections::BTreeMap;
use std::path::PathBuf;

use super::print::{Nanos, Print, SECOND};
use super::tree::Probe;
use super::watch_event::{Generation, NotReloaded};
use crate::preload::{MAX_REPEATS, Use, Used, Version};
use crate::project::{Role, Rules};

/// A record comes just before its write. Unless that is seen to end sooner, it is given this long.
pub(super) const WRITE_TIME: Nanos = SECOND / 4;
/// A start is given longer to make a file, since loading modules can hold up a write in the background.
const UNTIL_STARTED: Nanos = Nanos::MAX - 1;

/// The ways in which a report says that a path is used, from the least to the most telling.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum HowUsed {
    /// Modules of an installed package were loaded from this folder.
    Installed,
    /// The start has only seen that it exists.
    Found,
    /// After the server first answered.
    ReadLater,
    Missed,
    ReadAtStart,
    Listed,
    Packages,
    Module,
}

impl HowUsed {
    pub(super) fn probe(self) -> Probe {
        match self {
            Self::Installed => Probe::Edits,
            Self::Listed => Probe::Entries,
            Self::Packages => Probe::Packages,
            _ => Probe::Itself,
        }
    }
}

pub(super) type Uses = BTreeMap<PathBuf, HowUsed>;

/// One path that may not be as a process saw it.
#[derive(Clone, Debug)]
pub(super) struct Input {
    pub(super) seen: Print,
    pub(super) now: Print,
    /// Whether it was there for a listing of its folder.
    pub(super) was_there: bool,
    pub(super) role: Option<Role>,
    pub(super) is_link: bool,
    pub(super) is_touched: bool,
    /// It appeared during a call of a server that starts other programs.
    pub(super) may_be_output: bool,
    /// The effect that its latest change has had.
    pub(super) told: Option<Effect>,
}

impl Input {
    /// What a path would be if it were saved, for `why`.
    pub(super) fn if_saved(role: Option<Role>, was_there: bool) -> Self {
        Self {
            seen: Print::Unknown,
            now: Print::Unknown,
            was_there,
            role,
            is_link: false,
            is_touched: false,
            may_be_output: false,
            told: None,
        }
    }

    pub(super) fn is_there(&self) -> bool {
        self.now != Print::Missing
    }

    pub(super) fn has_come_or_gone(&self) -> bool {
        self.was_there != self.is_there()
    }

    pub(super) fn differs(&self) -> bool {
        !self.seen.matches(self.now) || self.has_come_or_gone()
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Effect {
    Reload,
    Note(NotReloaded),
    Nothing,
}

/// What holds for every process.
pub(super) struct Circumstances<'a> {
    pub(super) rules: &'a Rules,
    /// The paths that servers have reported writing.
    pub(super) written: &'a BTreeMap<PathBuf, Written>,
    /// A build or a server is starting, and may write data that no report names.
    pub(super) is_starting: bool,
}

/// A path that a server has reported writing.
#[derive(Clone, Copy, Default)]
pub(super) struct Written {
    pub(super) generation: Generation,
    /// That server had answered by then.
    pub(super) is_by_call: bool,
    /// A change up to this time is that server's own.
    pub(super) until: Nanos,
    /// The file as it was just before the latest write.
    pub(super) before: Option<Version>,
    records: usize,
}

impl Written {
    /// A removal has no time, and is taken for the server's own.
    pub(super) fn covers(&self, time: Option<Nanos>) -> bool {
        time <= Some(self.until)
    }

    /// Whether a change at `now` would be taken for part of the latest write.
    pub(super) fn is_under_way(&self, now: Nanos) -> bool {
        now < self.until && self.until != Nanos::MAX
    }

    pub(super) fn on_record(
        &mut self,
        generation: Generation,
        is_by_call: bool,
        record: &Used,
        time: Nanos,
    ) {
        if self.generation != generation {
            (self.generation, self.records) = (generation, 0);
        }
        self.records += 1;
        (self.is_by_call, self.before) = (is_by_call, record.version);
        self.until = self.until.max(time + WRITE_TIME);
        if record.how == Use::Database || self.records >= MAX_REPEATS {
            self.until = Nanos::MAX;
        } else if !is_by_call && record.version.is_none() {
            self.until = self.until.max(UNTIL_STARTED);
        }
    }
}
