//! Why a build, a start or a server failed.

use std::fmt;
use std::net::SocketAddr;
use std::time::Duration;

use humantime::format_duration;

use crate::process::sockets::Holder;
use crate::process::{Exit, Holdings};
use crate::secret::CommandName;

/// What went wrong with one process.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Fault {
    Exited(Exit),
    NotFound,
    /// With the system's error.
    CannotRun(String),
    ClosedStdin,
    ClosedStdout,
    /// With the message of its error.
    RefusedHandshake(String),
    /// It does not speak the protocol version of the session, and says so in this message.
    WrongVersion(String),
    /// A watcher in the command lives on, but the server that it ran does not.
    EndedBehindWatcher,
    /// An HTTP server has stopped listening, or does not know the session.
    SessionLost,
    PortHeld(u16, Holder),
    /// It has the URL's port, but on this other address.
    ListensElsewhere(SocketAddr),
    StartTimeout(Duration),
    BuildTimeout(Duration),
}

impl Fault {
    /// The fault without any text that the server wrote, for the debug log.
    pub(crate) fn outline(&self) -> String {
        match self {
            Self::RefusedHandshake(_) | Self::WrongVersion(_) => {
                "it refused its handshake".to_owned()
            }
            _ => self.to_string(),
        }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Exited(exit) => exit.fmt(f),
            Self::NotFound => f.write_str("command not found"),
            Self::CannotRun(error) => write!(f, "it cannot be run: {error}"),
            Self::ClosedStdin => f.write_str("it closed its stdin"),
            Self::ClosedStdout => f.write_str("it closed its stdout"),
            Self::RefusedHandshake(message) => {
                write!(f, "it refused its handshake with {message:?}")
            }
            Self::WrongVersion(message) => write!(
                f,
                "it refused this session's protocol version with {message:?}; reconnect the client to agree on another"
            ),
            Self::EndedBehindWatcher => f.write_str("it ended behind the command's own watcher"),
            Self::SessionLost => f.write_str("it stopped listening, or forgot the session"),
            Self::PortHeld(port, holder) => {
                match holder {
                    Holder::Pid(pid) => write!(f, "port {port} is held by pid {pid}")?,
                    Holder::Hidden => write!(f, "port {port} is held by another user's process")?,
                }
                f.write_str(", which it did not start; stop that, use another port, or give --url no command")
            }
            Self::ListensElsewhere(address) => write!(
                f,
                "it listens on {address}, which --url does not name; `localhost` there takes both 127.0.0.1 and [::1]"
            ),
            Self::StartTimeout(limit) => write!(
                f,
                "no answer to its handshake within {}; see --start-timeout",
                format_duration(*limit)
            ),
            Self::BuildTimeout(limit) => write!(
                f,
                "not done after {}; see --build-timeout",
                format_duration(*limit)
            ),
        }
    }
}

/// What the process was doing.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Stage {
    Build(CommandName),
    Start(CommandName),
    /// With the URL of a server that something else runs.
    Connect(CommandName),
    Serving,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Failure {
    pub(crate) stage: Stage,
    pub(crate) fault: Fault,
    /// The last lines that the process printed.
    pub(crate) output: String,
    /// What a reader is shown of them.
    pub(crate) gist: String,
    /// The limit on crashes, if this failure went over it.
    pub(crate) over_crash_limit: Option<usize>,
    /// What the servers beside a failed start held, if that may be the cause.
    pub(crate) old_server_holds: Option<Box<Holdings>>,
    /// The port of a stdio server that listened and never answered.
    pub(crate) listens_on: Option<u16>,
}

impl Failure {
    /// Whether the cause may go with no save to tell of it, so that each request is worth another try.
    pub(crate) fn has_outside_cause(&self) -> bool {
        matches!(self.stage, Stage::Connect(_)) || matches!(self.fault, Fault::PortHeld(..))
    }

    /// One line, without the output.
    pub(crate) fn summary(&self) -> String {
        let fault = &self.fault;
        match &self.stage {
            Stage::Build(command) => format!("the build failed (`{command}`: {fault})"),
            Stage::Start(command) => format!("the server failed to start (`{command}`: {fault})"),
            Stage::Connect(url) => format!("the server at {url} cannot be used ({fault})"),
            Stage::Serving => format!("the server crashed ({fault})"),
        }
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(limit) = self.over_crash_limit {
            write!(
                f,
                "after more than {limit} crashes, restarts have stopped until the code changes; "
            )?;
        }
        f.write_str(&self.summary())?;
        if !self.gist.is_empty() {
            write!(f, ":\n{}", self.gist)?;
        }
        if let Some(port) = self.listens_on {
            write!(f, "\n{}", url_hint(port))?;
        }
        match self.old_server_holds.as_deref().and_then(named_holding) {
            Some(held) => write!(
                f,
                "\nThe old server holds {held}; if that is the cause, pass --stop-first."
            ),
            None => Ok(()),
        }
    }
}

/// One of the ports or locks in `holdings`. A Unix socket is most often a launcher's own.
pub(super) fn named_holding(holdings: &Holdings) -> Option<String> {
    let port = holdings.ports.first().map(|port| format!("port {port}"));
    port.or_else(|| Some(format!("a lock on {}", holdings.locks.first()?.display())))
}

pub(super) fn url_hint(port: u16) -> String {
    format!(
        "It listens on port {port}; if it serves MCP there, give mcp-reload `--url http://127.0.0.1:{port}/mcp`."
    )
}
