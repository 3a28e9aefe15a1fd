//! Why the preload has stepped aside.

use std::fmt;

use super::Failure;
use crate::text::shorten;

/// Made from the failure of the start that had the preload.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct PreloadOff {
    cause: String,
}

impl PreloadOff {
    pub(crate) fn after(failure: &Failure) -> Self {
        let mut lines = failure.output.lines().rev();
        // Indented lines are frames or quoted code, and Node's last line only names its release.
        let error = lines.find(|line| line.contains(':') && !line.starts_with([' ', '\t']));
        let cause = error.map_or_else(|| failure.fault.to_string(), |it| shorten(it, 200));
        Self { cause }
    }
}

impl fmt::Display for PreloadOff {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "the server failed to start with the preload ({}) and starts without it, so the \
             preload stays off and the files to watch are inferred",
            self.cause
        )
    }
}
