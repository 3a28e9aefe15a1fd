//! Whether a server came from a spare, and what that has gained.

use std::time::Duration;

use crate::explain::StartKind;
use crate::preload::{Cold, SpareEvent};

/// A spare is worth its memory if it saves one part in this many of a reload.
pub(super) const LEAST_GAIN: u32 = 5;

/// How a server was started. A spare comes with its lead over a cold start.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Warmth {
    /// With the reason, if a spare was wanted.
    Cold(Option<Cold>),
    /// The spare is checking the saved code against what it has imported.
    Releasing(Duration),
    Released(Duration),
    Refused(Cold),
}

impl Warmth {
    pub(super) fn after(self, event: &SpareEvent) -> Self {
        match (self, event) {
            (Self::Releasing(lead), SpareEvent::Released) => Self::Released(lead),
            (Self::Releasing(_) | Self::Released(_), SpareEvent::Cold(why)) => Self::Refused(*why),
            _ => self,
        }
    }

    pub(super) fn is_from_spare(self) -> bool {
        !matches!(self, Self::Cold(_))
    }

    pub(super) fn may_serve(self) -> bool {
        matches!(self, Self::Cold(_) | Self::Released(_))
    }

    pub(super) fn lead(self) -> Duration {
        match self {
            Self::Releasing(lead) | Self::Released(lead) => lead,
            Self::Cold(_) | Self::Refused(_) => Duration::ZERO,
        }
    }

    /// What to call a start that took `took`.
    pub(super) fn name(self, took: Duration) -> StartKind {
        match self {
            Self::Cold(why) => StartKind::Cold(why),
            _ if self.lead() * LEAST_GAIN < self.lead() + took => {
                StartKind::Cold(Some(Cold::LittleGain))
            }
            _ => StartKind::Warm,
        }
    }
}
