//! The notes that go with a server's answers.

use std::fmt;

use super::{Failure, Fault, ToolChanges, WaitingOn};
use crate::watch::{NotReloaded, Unbuilt};

/// The files that a reload is for. It displays as ` (a.py, b.py)`, or as nothing.
#[derive(Clone, Debug, Default)]
pub(crate) struct Files(pub(crate) Vec<String>);

impl fmt::Display for Files {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const SHOWN: usize = 3;
        match self.0.len() {
            0 => Ok(()),
            1..=SHOWN => write!(f, " ({})", self.0.join(", ")),
            _ => write!(f, " ({} and more)", self.0[..SHOWN].join(", ")),
        }
    }
}

/// Why a new child took over.
#[derive(Clone, Debug)]
pub(crate) enum Swap {
    Started(Files),
    Reloaded(Files),
    RestartedAfter(Fault),
}

/// Why a child is older than the code on disk.
#[derive(Clone, Debug)]
pub(crate) enum Staleness {
    /// The newer code did not build or start.
    Failed(Failure),
    Waiting(WaitingOn),
    /// The reload is about to start, or is under way.
    Reloading,
    Paused,
    Unbuilt(Unbuilt),
    /// This file changes with every start, so only a request reloads for it.
    Looping(String),
}

/// How the reader of a note can ask for a reload.
#[derive(Clone, Copy)]
pub(crate) enum HowToReload {
    Tool,
    Command,
}

impl fmt::Display for HowToReload {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Tool => "reload_server",
            Self::Command => "`mcp-reload restart`",
        })
    }
}

pub(crate) enum Note<'a> {
    Swapped(&'a Swap, &'a ToolChanges),
    Failed(&'a Failure, HowToReload),
    /// A failure that an earlier note has told in full.
    StillFailed(&'a Failure, HowToReload),
    ChangedDuringCall(HowToReload),
    Waiting(&'a WaitingOn, HowToReload),
    Reloading(HowToReload),
    Paused(HowToReload),
    Unbuilt(&'a Unbuilt, HowToReload),
    NotReloaded(&'a Files, NotReloaded, HowToReload),
    Advice(&'a Advice),
}

impl fmt::Display for Note<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const OLDER: &str = "This answer is from older code";
        match self {
            Self::Swapped(swap, changes) => {
                match swap {
                    Swap::Started(_) => f.write_str("The server is up now.")?,
                    Swap::Reloaded(files) => {
                        write!(f, "The server was reloaded{files}; its memory was reset.")?;
                    }
                    Swap::RestartedAfter(Fault::SessionLost) => {
                        f.write_str("The server was restarted or lost its session; a new session was begun.")?;
                    }
                    Swap::RestartedAfter(fault) => write!(
                        f,
                        "The server crashed ({fault}) and was restarted; its memory was reset."
                    )?,
                }
                changes.details().map_or(Ok(()), |it| write!(f, "\n{it}"))
            }
            Self::Failed(failure, reload) => write!(
                f,
                "{OLDER}: {failure}\nSaving a fix reloads the server; {reload} tries again as it is."
            ),
            Self::StillFailed(failure, reload) => write!(
                f,
                "{OLDER}: {}. Save a fix, or use {reload} to try again and see the error.",
                failure.summary()
            ),
            Self::ChangedDuringCall(reload) => write!(
                f,
                "{OLDER}: the code changed while this call ran. A reload follows; {reload} asks for it now."
            ),
            Self::Waiting(work, reload) => write!(
                f,
                "{OLDER}: the reload waits on {work}. To end that and reload now, use {reload} with force."
            ),
            Self::Reloading(reload) => write!(
                f,
                "{OLDER}: the reload is still under way. Use {reload} to wait for it."
            ),
            Self::Paused(reload) => write!(
                f,
                "{OLDER}: reloads are paused, to keep the server's memory. {reload} reloads once; \
                 `mcp-reload resume` ends the pause."
            ),
            Self::Unbuilt(why, reload) => {
                write!(f, "{OLDER}: {why}; {reload} alone will not help.")
            }
            Self::NotReloaded(files, reason, reload) => {
                write!(f, "Not reloaded: {}{files}. ", why_not_reloaded(*reason))?;
                match reason {
                    NotReloaded::ClientEntry => f.write_str(
                        "No reload can apply that. Ask the user to reconnect the server.",
                    ),
                    NotReloaded::HiddenVariable => write!(
                        f,
                        "Ask the user to reconnect the server; {reload} helps only if the file overrides the environment."
                    ),
                    NotReloaded::MayBeRead => write!(
                        f,
                        "If it matters, use {reload}; if the server writes it, give mcp-reload `--ignore`."
                    ),
                    _ => write!(f, "If it matters, use {reload}."),
                }
            }
            Self::Advice(advice) => advice.fmt(f),
        }
    }
}

fn why_not_reloaded(reason: NotReloaded) -> &'static str {
    match reason {
        NotReloaded::NeverLoaded => "the server never loaded what changed",
        NotReloaded::MayBeRead => "it is not known whether the server reads what changed",
        NotReloaded::OutsideWatch => "the server uses what changed, but --watch leaves it out",
        NotReloaded::MayBeCached => {
            "the server looked at what changed earlier, and may still go by that"
        }
        NotReloaded::Shared => "something else has changed a file that the server reads and writes",
        NotReloaded::OutsideProject => {
            "the server uses what changed, but it is no part of the project"
        }
        NotReloaded::ClientEntry => "this server's entry in the client's config has changed",
        NotReloaded::HiddenVariable => "the client has already set a variable that changed",
    }
}

/// Something that a model is told once.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Advice {
    Looping(String),
    /// With the word in the command that turns the watcher on.
    DropWatcher(&'static str),
    /// With the capabilities that the client was not given when it connected.
    ReconnectFor(Vec<String>),
    ReconnectToSpeak(String),
    /// The server found an address in use just after it took over.
    StopFirst,
    NothingWatched,
    /// The server does not run from this worktree, in which an agent works.
    OtherWorktree(String),
}

impl fmt::Display for Advice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Looping(file) => write!(
                f,
                "{file} changed during several starts in a row, so it now reloads the server only when a request \
                 comes. If the server or its build writes that file, give mcp-reload `--ignore {file}`."
            ),
            Self::OtherWorktree(tree) => write!(
                f,
                "This server does not run the code in the worktree {tree}. To run that, call `reload_server` with \
                 {}, or use `mcp-reload restart --worktree PATH`. Its data files then move too.",
                serde_json::json!({ "worktree": tree })
            ),
            Self::DropWatcher(word) => write!(
                f,
                "The command restarts the server by itself, so a save ends running calls and a broken edit leaves \
                 no server. Drop `{word}` from the command: mcp-reload does the watching."
            ),
            Self::ReconnectFor(capabilities) => write!(
                f,
                "The server now offers {}, which a client learns only when it connects. Reconnect to use that.",
                capabilities.join(", ")
            ),
            Self::NothingWatched => f.write_str(
                "No file is watched, so no edit reloads this server. Give mcp-reload `--watch PATH`, or ask for \
                 a reload after each edit.",
            ),
            Self::StopFirst => f.write_str(
                "The server found an address in use just after the reload, and runs without it. If the old server \
                 held it, reload again to get it back, and give mcp-reload `--stop-first`.",
            ),
            Self::ReconnectToSpeak(version) => write!(
                f,
                "The server now speaks protocol version {version}, which this session did not agree on. Reconnect."
            ),
        }
    }
}
