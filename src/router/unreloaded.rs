//! The files that differ from what the serving child saw and cause no reload, and which of them the
//! model has been told of.

use std::collections::BTreeMap;
use std::mem;

use crate::explain::Files;
use crate::watch::{NotReloaded, UnreloadedFile};

#[derive(Default)]
pub(crate) struct Unreloaded(Vec<UnreloadedFile>);

impl Unreloaded {
    /// Takes the watcher's present list. A file stays news until the model has been told of it.
    pub(crate) fn set(&mut self, mut files: Vec<UnreloadedFile>) {
        for file in &mut files {
            let is_told = |known: &UnreloadedFile| known.name == file.name && !known.is_news;
            file.is_news |= !self.0.iter().any(is_told);
        }
        self.0 = files;
    }

    pub(crate) fn has_untold(&self) -> bool {
        self.0.iter().any(|file| file.is_news)
    }

    /// Whether any of the files, told or not, may be in use.
    pub(crate) fn may_matter(&self) -> bool {
        self.0
            .iter()
            .any(|it| it.reason != NotReloaded::NeverLoaded)
    }

    /// The files that the model has not been told of, by reason; after this, they count as told.
    pub(super) fn take_untold(&mut self) -> BTreeMap<NotReloaded, Files> {
        let mut untold: BTreeMap<NotReloaded, Files> = BTreeMap::new();
        for file in &mut self.0 {
            if mem::take(&mut file.is_news) {
                untold
                    .entry(file.reason)
                    .or_default()
                    .0
                    .push(file.name.clone());
            }
        }
        untold
    }
}
