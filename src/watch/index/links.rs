//! Decides which links to folders are walked, so that no folder is walked twice.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use crate::watch::project;
use crate::watch::rules::Rules;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Lead {
    /// To a folder that is walked through this link alone.
    Elsewhere,
    /// To one that is walked under its own name, or through another link.
    ToWalkedFolder,
    /// In a circle, or to far more than source code.
    Astray,
}

/// The links that are walked.
#[derive(Default)]
pub(super) struct FolderLinks {
    walked: HashSet<PathBuf>,
    targets: HashMap<PathBuf, PathBuf>,
}

impl FolderLinks {
    pub(super) fn lead(&mut self, link: &Path, rules: &Rules) -> Lead {
        self.forget(link);
        let target = project::real(link);
        let mut above = link.ancestors().skip(1);
        if project::is_shared(&target) || above.any(|it| project::real(it).starts_with(&target)) {
            return Lead::Astray;
        }
        let is_linked = target.ancestors().any(|it| self.walked.contains(it));
        if is_linked || rules.reaches(&target) {
            return Lead::ToWalkedFolder;
        }
        self.walked.insert(target.clone());
        self.targets.insert(link.to_owned(), target);
        Lead::Elsewhere
    }

    pub(super) fn forget(&mut self, link: &Path) {
        if let Some(target) = self.targets.remove(link) {
            self.walked.remove(&target);
        }
    }
}
