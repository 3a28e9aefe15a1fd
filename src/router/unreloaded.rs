//! The files that have changed since the serving child started, and have caused no reload.

use std::collections::BTreeMap;

use crate::explain::Files;
use crate::watch::NotReloaded;

const MOST_FILES: usize = 100;

#[derive(Default)]
pub(super) struct Unreloaded(BTreeMap<String, File>);

struct File {
    reason: NotReloaded,
    is_told: bool,
}

impl Unreloaded {
    pub(super) fn add(&mut self, names: Vec<String>, reason: NotReloaded) {
        for name in names {
            if self.0.len() >= MOST_FILES {
                self.0.pop_last();
            }
            self.0.insert(
                name,
                File {
                    reason,
                    is_told: false,
                },
            );
        }
    }

    pub(super) fn remove(&mut self, names: &[String]) {
        self.0.retain(|name, _| !names.contains(name));
    }

    pub(super) fn has_untold(&self) -> bool {
        self.0.values().any(|file| !file.is_told)
    }

    pub(super) fn may_matter(&self) -> bool {
        self.0
            .values()
            .any(|file| file.reason != NotReloaded::NeverLoaded)
    }

    /// The files that the model has not been told of, by reason; after this, they count as told.
    pub(super) fn take_untold(&mut self) -> BTreeMap<NotReloaded, Files> {
        let mut untold: BTreeMap<NotReloaded, Files> = BTreeMap::new();
        for (name, file) in self.0.iter_mut().filter(|(_, file)| !file.is_told) {
            file.is_told = true;
            untold.entry(file.reason).or_default().0.push(name.clone());
        }
        untold
    }
}
