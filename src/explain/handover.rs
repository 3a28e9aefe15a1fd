//! Where a reload's time went, and why it took two starts.

use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use super::failure::named_holding;
use crate::process::Holdings;

/// Why a new server that started beside the old one is started again, alone.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum SecondStart {
    Held(Box<Holdings>),
    NoReport,
    Changed(PathBuf),
    /// It exited while the old server was being stopped.
    Ended,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Times {
    pub(crate) build: Duration,
    pub(crate) start: Duration,
    pub(crate) old_exit: Duration,
}

impl fmt::Display for SecondStart {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Held(holdings) => match named_holding(holdings) {
                Some(held) => write!(f, "the old server holds {held}"),
                None => f.write_str("the old server holds something that the new one needs"),
            },
            Self::NoReport => f.write_str(
                "no complete report shows what data the server uses; if it saves none on exit, pass --stateless",
            ),
            Self::Changed(path) => write!(f, "{} changed after the new server had used it", path.display()),
            Self::Ended => f.write_str("the new server ended while the old one was being stopped"),
        }
    }
}

impl fmt::Display for Times {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [build, start, exit] = [self.build, self.start, self.old_exit].map(|it| it.as_millis());
        write!(
            f,
            "build {build} ms, start {start} ms, old server's exit {exit} ms"
        )
    }
}
