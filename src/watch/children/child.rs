//! One build or server, and what the changes since its start mean for it.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use super::baseline::Baseline;
use super::usage::{Finding, Usage};
use crate::watch::index::{FileIndex, Subject};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Phase {
    Building,
    Starting,
    /// It has answered, and waits to take over.
    Answered,
    Serving,
    /// Its tree may still write files.
    Stopped,
}

pub(super) struct Child {
    pub(super) phase: Phase,
    pub(super) usage: Usage,
    pub(super) baseline: Baseline,
    /// A `touch` has asked for its reload, which no bytes can undo.
    pub(super) is_touched: bool,
}

impl Child {
    pub(super) fn new(phase: Phase, usage: Usage, baseline: Baseline) -> Self {
        Self {
            phase,
            usage,
            baseline,
            is_touched: false,
        }
    }

    pub(super) fn is_attempt(&self) -> bool {
        matches!(
            self.phase,
            Phase::Building | Phase::Starting | Phase::Answered
        )
    }

    pub(super) fn is_stale(&self) -> bool {
        self.is_touched || self.baseline.is_stale()
    }

    /// Moves the baseline of each newly used file to the moment of its use. For the files in
    /// `just_saved`, timestamps are too coarse to tell whether that came before the save.
    pub(super) fn take_findings(
        &mut self,
        findings: Vec<Finding>,
        just_saved: &HashSet<&Path>,
        index: &FileIndex,
    ) {
        let mut doubt = |path: PathBuf, subject| {
            let role = index.role(&path);
            self.baseline.apply_in_doubt((path, subject), role);
        };
        let mut current = Vec::new();
        for finding in findings {
            match finding {
                Finding::Current(path) if !just_saved.contains(path.as_path()) => {
                    current.push(path)
                }
                Finding::Current(path) | Finding::Outdated(path) => doubt(path, Subject::File),
                Finding::NewEntry(path) => doubt(path, Subject::Entry),
            }
        }
        for path in current {
            self.baseline.clear(&(path.clone(), Subject::OtherFile));
            self.baseline.clear(&(path, Subject::File));
        }
    }
}
