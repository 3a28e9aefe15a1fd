//! The command line's grammar and help text.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use bytesize::ByteSize;
use clap::{Parser, Subcommand};

use crate::commands::init::InitOptions;

const EXAMPLES: &str = "\
Examples:
  claude mcp add weather -- mcp-reload -- node server.js
  claude mcp add weather -- mcp-reload -- uv run server.py
  claude mcp add weather -- mcp-reload --build 'npx tsc' -- node dist/index.js
  claude mcp add weather -- mcp-reload --url http://127.0.0.1:3000/mcp -- npm start
  claude mcp add dev -- mcp-reload      Restart dev processes (next, vite, flask)
  mcp-reload init                       Set up the servers that Claude Code already has here";

/// Windows has no SIGTERM, so a server that ignores the end of its input takes all of this time.
const STOP_TIMEOUT: &str = if cfg!(windows) { "1s" } else { "5s" };

/// Edit an MCP server and call the new code, without reconnecting the client.
#[derive(Parser)]
#[command(
    name = "mcp-reload",
    bin_name = "mcp-reload",
    version,
    after_help = EXAMPLES,
    args_conflicts_with_subcommands = true,
    args_override_self = true,
    subcommand_value_name = "SUBCOMMAND",
    subcommand_help_heading = "Subcommands"
)]
pub(super) struct Args {
    #[command(subcommand)]
    pub(super) subcommand: Option<Verb>,
    #[command(flatten)]
    pub(super) serve: Serve,
}

#[derive(clap::Args)]
pub(super) struct Serve {
    /// The MCP server to run; without one, the built-in dev-process server
    #[arg(last = true, value_name = "COMMAND")]
    pub(super) command: Vec<OsString>,

    /// Shell command to run in the project root before each start
    #[arg(long, value_name = "CMD", help_heading = "Reloading")]
    pub(super) build: Option<String>,
    /// Stop the old server before starting the new one
    #[arg(long, help_heading = "Reloading")]
    pub(super) stop_first: bool,
    /// The server saves nothing on exit, so swap with no second start and no wait
    #[arg(long, conflicts_with = "stop_first", help_heading = "Reloading")]
    pub(super) stateless: bool,
    /// Keep a spare Python or Node process from the start and for good, not only while you edit
    #[arg(long, help_heading = "Reloading")]
    pub(super) warm: bool,
    /// Keep no spare process, so that every start is cold
    #[arg(long, conflicts_with = "warm", help_heading = "Reloading")]
    pub(super) no_warm: bool,

    /// Watch this file or folder, in place of the inferred project (repeatable)
    #[arg(long, value_name = "PATH", help_heading = "Watching")]
    pub(super) watch: Vec<PathBuf>,
    /// Also watch this file or folder (repeatable)
    #[arg(long, value_name = "PATH", help_heading = "Watching")]
    pub(super) watch_also: Vec<PathBuf>,
    /// Never reload for files that match this .gitignore-style glob (repeatable)
    #[arg(long, value_name = "GLOB", help_heading = "Watching")]
    pub(super) ignore: Vec<String>,
    /// Also watch these extensions, as in md,json (repeatable)
    #[arg(
        long,
        value_name = "LIST",
        value_delimiter = ',',
        help_heading = "Watching"
    )]
    pub(super) ext: Vec<String>,
    /// Do not have the server report what it loads
    #[arg(long, help_heading = "Watching")]
    pub(super) no_preload: bool,
    /// Rescan on a timer, for mounts that send no events [default: 500ms]
    #[arg(long, value_name = "INTERVAL", num_args = 0..=1, require_equals = true,
        default_missing_value = "500ms", value_parser = positive_duration, help_heading = "Watching")]
    pub(super) poll: Option<Duration>,

    /// The server speaks Streamable HTTP at this loopback URL; {port} stands for a free port
    #[arg(long, conflicts_with_all = ["child", "config", "http"], help_heading = "HTTP servers")]
    pub(super) url: Option<String>,
    /// Send this header with each request, as in 'Name: value' or 'Name: {env:VAR}' (repeatable)
    #[arg(long, requires = "url", help_heading = "HTTP servers")]
    pub(super) header: Vec<String>,

    /// Run the server directly, with no proxy (also LOG_MCP_RELOAD=off)
    #[arg(long, help_heading = "The proxy itself")]
    pub(super) child: bool,
    /// The name in state and logs [default: the project folder's]
    #[arg(long, help_heading = "The proxy itself")]
    pub(super) name: Option<String>,
    /// Leave out reload_status, reload_server and reload_call
    #[arg(long, help_heading = "The proxy itself")]
    pub(super) no_tools: bool,
    /// Leave out the proxy's notes in tool results
    #[arg(long, help_heading = "The proxy itself")]
    pub(super) no_notices: bool,
    /// Record every message in FILE, as JSON Lines
    #[arg(long, value_name = "FILE", help_heading = "The proxy itself")]
    pub(super) trace: Option<PathBuf>,

    /// How long a new server has to answer its handshake [default: 30s]
    #[arg(long, value_name = "TIME", value_parser = positive_duration, help_heading = "Limits")]
    pub(super) start_timeout: Option<Duration>,
    /// How long an old server has to exit before it is killed
    #[arg(long, value_name = "TIME", default_value = STOP_TIMEOUT, value_parser = duration, help_heading = "Limits")]
    pub(super) stop_timeout: Duration,
    /// How long a build may take
    #[arg(long, value_name = "TIME", default_value = "10m", value_parser = positive_duration, help_heading = "Limits")]
    pub(super) build_timeout: Duration,
    /// How long a request waits for new code before the old code answers it
    #[arg(long, value_name = "TIME", default_value = "50s", value_parser = duration, help_heading = "Limits")]
    pub(super) hold: Duration,
    /// The longest message that is passed on
    #[arg(long, value_name = "SIZE", default_value = "256MiB", value_parser = size, help_heading = "Limits")]
    pub(super) max_message: usize,

    /// The config file [default: the nearest rewatch.config.json]
    #[arg(long, value_name = "FILE", help_heading = "Dev-process server")]
    pub(super) config: Option<PathBuf>,
    /// Serve over Streamable HTTP on loopback, with no proxy [default: 127.0.0.1:7337]
    #[arg(long, value_name = "ADDR", num_args = 0..=1, require_equals = true,
        default_missing_value = "127.0.0.1:7337", help_heading = "Dev-process server")]
    pub(super) http: Option<String>,
}

#[derive(Subcommand)]
pub(super) enum Verb {
    /// Put the proxy into the project's client config, and add the hook
    Init(InitOptions),
    /// Show every live proxy and dev process
    Status {
        /// The name or pid of a proxy or a dev process
        name: Option<String>,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Say whether a change to a file reloads the server
    Why {
        /// The file [default: list the files that do]
        path: Option<PathBuf>,
        /// A proxy's name or pid
        #[arg(long)]
        name: Option<String>,
    },
    /// Print the log of a proxy or a dev process
    Logs {
        /// The name or pid of a proxy or a dev process
        name: Option<String>,
        /// Keep printing as the log grows
        #[arg(short, long)]
        follow: bool,
    },
    /// Reload now, and print the outcome
    Restart {
        #[command(flatten)]
        proxies: Proxies,
        /// End the calls and jobs that the reload would wait on
        #[arg(long)]
        force: bool,
        /// Run the server from this git worktree from now on
        #[arg(long, value_name = "PATH")]
        worktree: Option<PathBuf>,
    },
    /// Stop reloading on edits, to keep a server's memory
    Pause(Proxies),
    /// Reload on edits again
    Resume(Proxies),
    /// The Claude Code hook: tells the agent of a broken edit
    Hook,
    /// Print a shell completion script
    Completions { shell: clap_complete::Shell },
}

#[derive(clap::Args)]
pub(super) struct Proxies {
    /// A proxy's name or pid
    pub(super) name: Option<String>,
    /// Every proxy of that name, or without a name every one
    #[arg(long)]
    pub(super) all: bool,
}

/// Far enough to mean "never", and near enough that adding it to a clock cannot overflow.
const LONGEST: Duration = Duration::from_secs(365 * 24 * 60 * 60);

fn duration(text: &str) -> Result<Duration, String> {
    humantime::parse_duration(text)
        .map(|duration| duration.min(LONGEST))
        .map_err(|_| "expected a time with its unit, such as 500ms, 30s or 10m".to_owned())
}

fn positive_duration(text: &str) -> Result<Duration, String> {
    match duration(text)? {
        Duration::ZERO => Err("expected a time above zero".to_owned()),
        duration => Ok(duration),
    }
}

fn size(text: &str) -> Result<usize, String> {
    match text.parse::<ByteSize>() {
        Ok(ByteSize(bytes)) if bytes > 0 => Ok(usize::try_from(bytes).unwrap_or(usize::MAX)),
        _ => Err("expected a size above zero, such as 512KiB or 256MiB".to_owned()),
    }
}
