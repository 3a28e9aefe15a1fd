//! Reads the command line and picks the proxy, a direct run or a subcommand.

mod args;
mod options;
mod report;
mod serve;
mod tool_rules;

use std::io::{self, Write};
use std::process::ExitCode;

use clap::{CommandFactory, Parser};

use crate::commands::{control, hook, init, logs, status, why};
use crate::process;
use crate::state::control::ControlRequest;
use args::{Args, Proxies, Verb};

/// Runs `mcp-reload` with this process's arguments, and returns its exit status.
pub fn run() -> ExitCode {
    if let Some(status) = process::run_guard_if_asked() {
        return status;
    }
    process::prepare();
    let Args { subcommand, serve } = match Args::try_parse() {
        Ok(args) => args,
        Err(error) => return report::usage(&error),
    };
    let outcome = match subcommand {
        None => serve::run(serve),
        Some(Verb::Status { name, json }) => status::run(name.as_deref(), json),
        Some(Verb::Logs { name, follow }) => logs::run(name.as_deref(), follow),
        Some(Verb::Restart {
            proxies,
            force,
            worktree,
        }) => match worktree.map(|path| std::path::absolute(&path).unwrap_or(path)) {
            Some(worktree) => send(proxies, ControlRequest::RestartIn { force, worktree }),
            None => send(proxies, ControlRequest::Restart { force }),
        },
        Some(Verb::Pause(proxies)) => send(proxies, ControlRequest::Pause),
        Some(Verb::Resume(proxies)) => send(proxies, ControlRequest::Resume),
        Some(Verb::Why { path, name }) => why::run(name.as_deref(), path.as_deref()),
        Some(Verb::Hook) => Ok(hook::run()),
        Some(Verb::Init(options)) => init::run(options),
        Some(Verb::Completions { shell }) => print_completions(shell),
    };
    process::dismiss_guard();
    outcome.unwrap_or_else(|error| report::failure(&error))
}

fn send(Proxies { name, all }: Proxies, request: ControlRequest) -> anyhow::Result<ExitCode> {
    control::run(name.as_deref(), all, request)
}

fn print_completions(shell: clap_complete::Shell) -> anyhow::Result<ExitCode> {
    // The generator panics if its writer fails, as a closed pipe does.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Args::command(), "mcp-reload", &mut script);
    // For bash it spells the hyphen in two ways, and nothing after a subcommand would complete.
    let script = String::from_utf8(script)?.replace("mcp__subcmd__reload", "mcp__reload");
    io::stdout().write_all(script.as_bytes())?;
    Ok(ExitCode::SUCCESS)
}
