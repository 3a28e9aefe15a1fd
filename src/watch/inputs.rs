//! What one build or server started from, and how the disk differs from that now.
//!
//! A process is stale when one of its inputs differs from what it saw. Only the inputs that differ
//! are kept, so the cost follows the edits and not the size of the project. There is no I/O and no
//! clock here.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::input::{Circumstances, Effect, HowUsed, Input};
use super::print::{Nanos, Print};
use super::reason::{self, Basis, Reason};
use super::tree::{Change, below};
use crate::project::{Build, Role, kinds};

/// Past this many differences, only those that reload are kept.
const MAX_DIFFERENCES: usize = 1_000;

#[derive(Debug, PartialEq)]
pub(super) struct Difference {
    pub(super) path: PathBuf,
    pub(super) reason: Reason,
    pub(super) effect: Effect,
    /// It has not had this effect since it last changed.
    pub(super) is_news: bool,
}

#[derive(Default)]
pub(super) struct Inputs {
    pub(super) began: Nanos,
    /// When the process answered, built or failed.
    pub(super) sealed: Option<Nanos>,
    /// Whether a file that `used` lacks is known not to be loaded.
    pub(super) is_reported: bool,
    pub(super) has_failed: bool,
    pub(super) used: BTreeMap<PathBuf, HowUsed>,
    pub(super) differing: BTreeMap<PathBuf, Input>,
}

impl Inputs {
    /// A server runs the output of its `build`, so it lacks the sources that the build lacks.
    pub(super) fn begin(began: Nanos, build: Option<&Self>) -> Self {
        let mut differing = build.map(|it| it.differing.clone()).unwrap_or_default();
        differing.retain(|_, input| input.role == Some(Role::Code));
        Self {
            began,
            differing,
            ..Self::default()
        }
    }

    /// Takes in a change. With [`Self::on_use`], this decides what the process saw:
    ///
    /// | The change | What the process saw |
    /// |---|---|
    /// | Was found late, and is older than the process | The path as it is |
    /// | Is its own, or is to data or packages that a start may have written | The path as it is, unless it differed already |
    /// | Came during its start or after its failure, is a `touch`, or has no known past | Unknown, so no undoing cancels it |
    /// | Any other | The path as it was before its first change |
    pub(super) fn on_change(&mut self, change: &Change, is_own: bool, cx: &Circumstances<'_>) {
        let is_late = change.before.is_none();
        let is_same = change.before.is_some_and(|it| it.matches(change.after)) && !change.is_touch;
        if (is_late && change.time < Some(self.began)) || (is_same && !self.has_failed) {
            return;
        }
        let known = self.differing.remove(&change.path);
        let mut input = known.clone().unwrap_or(Input {
            seen: change.before.unwrap_or(Print::Unknown),
            ..Input::if_saved(None, change.before.is_some_and(|it| it != Print::Missing))
        });
        (input.now, input.role, input.is_link) = (change.after, change.role, change.is_link);
        let is_in_start = self.sealed.is_none() || (is_late && change.time < self.sealed);
        let start = &cx.rules.scope.start;
        let is_data = matches!(
            reason::of(&change.path, &input, &self.used, cx),
            Reason::Data | Reason::Other
        );
        let is_install = start.installs && kinds::is_part_of_install(&change.path);
        let may_be_starts = (is_in_start || cx.is_starting) && (is_data || is_install);
        if !is_own && !may_be_starts {
            input.told = None;
            input.is_touched |= change.is_touch;
            if is_in_start || self.has_failed || change.is_touch || start.is_elsewhere {
                input.seen = Print::Unknown;
            }
        } else if known.is_none() {
            return;
        }
        self.keep(change.path.clone(), input);
    }

    /// The process has just used `path`: as it is now, or if not `is_current`, as it no longer is.
    pub(super) fn on_use(
        &mut self,
        path: &Path,
        now: Print,
        role: Option<Role>,
        is_current: bool,
        cx: &Circumstances<'_>,
    ) {
        if self.used.get(path) == Some(&HowUsed::Listed) {
            let entries =
                below(&self.differing, path).filter(|it| is_current && it.parent() == Some(path));
            for entry in Vec::from_iter(entries.cloned()) {
                if let Some(mut input) = self.differing.remove(&entry) {
                    input.was_there = input.is_there();
                    self.keep(entry, input);
                }
            }
            return;
        }
        let known = self.differing.remove(path);
        let mut input = known.unwrap_or(Input {
            now,
            ..Input::if_saved(role, now != Print::Missing)
        });
        // The build has read a source before the server did.
        let is_built = role == Some(Role::Code) && cx.rules.scope.build == Build::OnStart;
        if !is_current {
            input.seen = Print::Unknown;
        } else if !(input.is_touched || (is_built && input.told == Some(Effect::Reload))) {
            input.seen = input.now;
            if path.parent().and_then(|it| self.used.get(it)) != Some(&HowUsed::Listed) {
                input.was_there = input.is_there();
            }
        }
        self.keep(path.to_owned(), input);
    }

    /// Every input that is not as the process saw it, and what that means.
    pub(super) fn differences(&self, cx: &Circumstances<'_>) -> Vec<Difference> {
        let basis = if self.has_failed {
            Basis::Failed
        } else {
            self.running_basis(cx)
        };
        let differences = self.differing.iter().map(|(path, input)| {
            let reason = reason::of(path, input, &self.used, cx);
            let effect = reason::effect(reason, basis);
            Difference {
                path: path.clone(),
                reason,
                effect,
                is_news: input.told != Some(effect),
            }
        });
        differences.collect()
    }

    /// The basis that it has, or would have if it had not failed.
    pub(super) fn running_basis(&self, cx: &Circumstances<'_>) -> Basis {
        if cx.rules.scope.build == Build::OnStart {
            Basis::Build
        } else if self.is_reported {
            Basis::Report
        } else {
            Basis::Inference
        }
    }

    /// Remembers that `difference` has had its effect, or forgets one that can have none.
    pub(super) fn on_told(&mut self, difference: &Difference) {
        let is_needed = match difference.reason {
            _ if self.sealed.is_none() || difference.effect == Effect::Reload => true,
            Reason::Output => true,
            Reason::Data | Reason::Code => self.differing.len() <= MAX_DIFFERENCES,
            _ => difference.effect != Effect::Nothing,
        };
        if !is_needed {
            self.differing.remove(&difference.path);
        } else if let Some(input) = self.differing.get_mut(&difference.path) {
            input.told = Some(difference.effect);
        }
    }

    /// A build has ended. If it has left all that this server uses as it was, the server is as good
    /// as one from the new sources, and so no longer lacks them.
    pub(super) fn on_rebuilt(&mut self, cx: &Circumstances<'_>) {
        let differences = self.differences(cx);
        let is_in_use = |it: &Difference| {
            it.reason == Reason::Output
                || (it.effect == Effect::Reload && it.reason != Reason::Code)
        };
        if !differences.iter().any(is_in_use) {
            for source in differences.iter().filter(|it| it.reason == Reason::Code) {
                self.differing.remove(&source.path);
            }
        }
    }

    fn keep(&mut self, path: PathBuf, input: Input) {
        if input.differs() {
            self.differing.insert(path, input);
        }
    }
}
