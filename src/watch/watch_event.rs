//! What the watcher is told of the children, and what it reports.

use std::fmt;
use std::path::PathBuf;

use super::coverage::{CACHED_COPY, Coverage};
use crate::preload::SpareEvent;

/// Names one process that the proxy started, so that its late output is never taken for another's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Generation(pub(crate) u64);

impl fmt::Display for Generation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "child {}", self.0)
    }
}

/// A step in the life of a build or a server.
#[derive(Clone, Debug)]
pub(crate) enum ChildEvent {
    /// `--build` is about to be spawned.
    Building,
    /// The build succeeded, so later servers run its output.
    Built,
    /// The server answered its handshake.
    Answered,
    Serving,
    /// The build or the start failed.
    Failed,
    /// It was told to stop, or has exited.
    Stopped,
    /// Its whole tree is gone, so it writes no more files.
    Gone,
}

/// Files are named for people: relative to the project where they can be.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum WatchEvent {
    /// A reload is called for.
    Changed {
        code_stamp: u64,
        files: Vec<ChangedFile>,
    },
    /// Every file that counts again has the bytes that the serving child started from.
    Reverted,
    /// The present differences that cause no reload, and that an answer should mention.
    Unreloaded(Vec<UnreloadedFile>),
    Unbuilt(Option<Unbuilt>),
    Coverage(Coverage),
    /// The server's code has been edited in this other worktree, for the first time.
    EditedIn(PathBuf),
    Spare(Generation, SpareEvent),
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct ChangedFile {
    pub(crate) name: String,
    pub(crate) writer: WrittenBy,
    /// It is or may be part of what runs, and is not only a reason to try again.
    pub(crate) is_in_use: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct UnreloadedFile {
    pub(crate) name: String,
    pub(crate) reason: NotReloaded,
    /// It has changed since it was last handed over.
    pub(crate) is_news: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum WrittenBy {
    /// A server has reported writing the file.
    Server,
    /// Neither a server nor a build can have written it.
    Other,
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum NotReloaded {
    NeverLoaded,
    /// It may be configuration or data, and no report says whether the server reads it.
    MayBeRead,
    /// The server uses it, but `--watch` leaves it out.
    OutsideWatch,
    /// A call has read it, and the server has not read it again.
    MayBeCached,
    /// The server reads and writes it, and someone else has changed it.
    Shared,
    /// The server uses it, from an installed package or from elsewhere outside the project.
    OutsideProject,
    /// This server's entry in the client's config.
    ClientEntry,
    /// A variable in an `.env` file, which the proxy's own environment sets too.
    HiddenVariable,
}

/// Why a saved source is not part of what runs. It is displayed with the way out.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Unbuilt {
    NewerThanOutput {
        source: String,
    },
    CachedCopy {
        source: String,
    },
    /// The server has moved to a worktree, and loads this file of the checkout.
    FromCheckout {
        source: String,
    },
}

impl fmt::Display for Unbuilt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::CachedCopy { source } => write!(f, "{source} has changed, but {CACHED_COPY}"),
            Self::FromCheckout { source } => write!(
                f,
                "it loads {source} from the main checkout, as with an editable install. Give the worktree an environment of its own"
            ),
            Self::NewerThanOutput { source } => write!(
                f,
                "{source} is newer than the build output that runs. Run the build, or give \
                 mcp-reload `--build CMD` to have it run on each save"
            ),
        }
    }
}
