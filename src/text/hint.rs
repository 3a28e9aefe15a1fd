//! An error that comes with its way out.

use std::fmt;

/// A mistake that the user can mend. The command line prints it as `error:` and `hint:` lines.
#[derive(Debug)]
pub(crate) struct Hinted {
    pub(crate) error: String,
    pub(crate) hint: String,
}

impl Hinted {
    pub(crate) fn new(error: impl Into<String>, hint: impl Into<String>) -> Self {
        Self {
            error: error.into(),
            hint: hint.into(),
        }
    }
}

impl fmt::Display for Hinted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.error)
    }
}

impl std::error::Error for Hinted {}
