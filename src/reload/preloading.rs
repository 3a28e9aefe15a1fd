//! Whether a start gets the preload, which must never be the reason that a server does not run.

use crate::explain::{Failure, Fault, PreloadOff};
use crate::preload;

#[derive(Default)]
pub(super) enum Preloading {
    /// No start has succeeded with it yet.
    #[default]
    Unproven,
    Proven,
    /// A start failed with it, and the same code then started without it.
    Off(PreloadOff),
}

impl Preloading {
    pub(super) fn why_off(&self) -> Option<&PreloadOff> {
        match self {
            Self::Off(why) => Some(why),
            Self::Unproven | Self::Proven => None,
        }
    }

    /// Whether a start that had the preload, and ended in `failure`, is worth a try without it.
    pub(super) fn may_have_caused(&self, failure: &Failure) -> bool {
        let has_run = !matches!(failure.fault, Fault::NotFound | Fault::CannotRun(_));
        has_run && (matches!(self, Self::Unproven) || preload::is_shown_in(&failure.output))
    }
}
