//! Reads the command line and picks the proxy, a direct run or a subcommand.

mod args;

use std::process::ExitCode;

use clap::Parser;

/// Runs `mcp-reload` with this process's arguments, and returns its exit status.
pub fn run() -> ExitCode {
    if let Some(status) = crate::process::run_guard_if_asked() {
        return status;
    }
    let _args = args::Args::parse();
    crate::process::dismiss_guard();
    ExitCode::FAILURE
}
