//! Reads the command line and picks the proxy, a direct run or a subcommand.

mod args;

use std::io::Write;
use std::process::ExitCode;

use clap::Parser;

use crate::commands::init;
use crate::hint::Hinted;

/// Runs `mcp-reload` with this process's arguments, and returns its exit status.
pub fn run() -> ExitCode {
    if let Some(status) = crate::process::run_guard_if_asked() {
        return status;
    }
    let outcome = match args::Args::parse().subcommand {
        Some(args::Command::Init {
            servers,
            undo,
            dry_run,
        }) => init::run(init::Options {
            servers,
            undo,
            dry_run,
        }),
        _ => Ok(ExitCode::FAILURE),
    };
    crate::process::dismiss_guard();
    outcome.unwrap_or_else(|error| {
        let mut stderr = anstream::stderr();
        let _ = writeln!(stderr, "error: {error:#}");
        if let Some(Hinted { hint, .. }) = error.downcast_ref() {
            let _ = writeln!(stderr, "hint: {hint}");
        }
        ExitCode::FAILURE
    })
}
