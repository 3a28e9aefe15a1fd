//! Reads the command line and picks the proxy, a direct run or a subcommand.

mod args;

use std::io::Write;
use std::process::ExitCode;

use clap::Parser;

use crate::commands::init;
use crate::devserver;
use crate::hint::Hinted;

/// Runs `mcp-reload` with this process's arguments, and returns its exit status.
pub fn run() -> ExitCode {
    if let Some(status) = crate::process::run_guard_if_asked() {
        return status;
    }
    let args::Args { subcommand, serve } = args::Args::parse();
    let direct = serve.child
        || serve.http.is_some()
        || std::env::var_os("LOG_MCP_RELOAD").is_some_and(|value| value == "off");
    let outcome = match subcommand {
        Some(args::Command::Init {
            servers,
            undo,
            dry_run,
        }) => init::run(init::Options {
            servers,
            undo,
            dry_run,
        }),
        None if direct && serve.command.is_empty() => serve_dev_processes(serve),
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

fn serve_dev_processes(serve: args::Serve) -> anyhow::Result<ExitCode> {
    let http = match serve.http {
        Some(address) => {
            let home = std::env::home_dir().unwrap_or_default();
            let folder = home.join(".local/state/mcp-reload");
            std::fs::create_dir_all(&folder)?;
            Some(devserver::Http {
                address,
                token_file: folder.join("http-token"),
            })
        }
        None => None,
    };
    devserver::run(devserver::Options {
        config: serve.config,
        http,
    })
}
