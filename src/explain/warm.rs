//! Whether a start was warm, why not, and what the spare is doing.

use std::fmt;

use crate::preload::Cold;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum StartKind {
    Warm,
    /// With the reason, if a spare was wanted.
    Cold(Option<Cold>),
}

#[derive(Clone, Copy)]
pub(crate) enum SpareState {
    Importing,
    Ready,
    None(Cold),
}

impl fmt::Display for StartKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Warm => f.write_str("warm"),
            Self::Cold(None) => f.write_str("cold"),
            Self::Cold(Some(why)) => write!(f, "cold, because {why}"),
        }
    }
}

impl fmt::Display for SpareState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Importing => f.write_str("importing"),
            Self::Ready => f.write_str("ready"),
            Self::None(Cold::NoSpare) => f.write_str("none yet"),
            Self::None(why) => write!(f, "none, so the next start is cold, because {why}"),
        }
    }
}

impl fmt::Display for Cold {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::NoPreload => "the server runs without the preload",
            Self::OtherRuntime => "the command does not run the project's code on Python or Node",
            Self::CommandPrepares => {
                "the command builds or runs something else first; give that step to --build"
            }
            Self::OwnWatcher => "the command has a watcher of its own",
            Self::NowhereToWait => {
                "the server is not one Python or Node process that the preload can hold before \
                 the project's first file"
            }
            Self::ProjectRunsEarly => {
                "a dependency or a start-up option loads the project's code before its script"
            }
            Self::ImportFailed => "a dependency failed to import in the spare",
            Self::TakesPortOrLock => {
                "a debugger or a dependency takes a port or a lock before the project's code runs"
            }
            Self::LittleGain => "a spare saves less than a fifth of the time",
            Self::TooLarge => "a spare takes more than 1 GiB",
            Self::Asked => "a restart was asked for",
            Self::NoSpare => "there was no spare yet",
            Self::SpareEnded => "the spare exited while it waited",
            Self::SpareHung => "the spare did not respond",
            Self::SpareFailed => "the new code failed in the spare",
            Self::PackagesChanged => "the installed packages changed",
            Self::FilesChanged => {
                "a manifest, an .env file or another file that the spare had used changed"
            }
            Self::ImportsChanged => {
                "the project's first imports changed, or a statement came between them"
            }
            Self::EnvironmentChanged => {
                "the environment or the import path that an import sees changed"
            }
        })
    }
}
