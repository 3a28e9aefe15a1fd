//! The command line without a subcommand: runs a server, behind the proxy or directly.

use std::env;
use std::ffi::{OsStr, OsString};
use std::io::{self, BufRead, IsTerminal, Write};
use std::path::Path;
use std::process::{Command, ExitCode};
use std::time::{Duration, SystemTime};

use anyhow::Context;
use tracing::Level;

use super::args::Serve;
use super::options::{self, name, scope, watch_options};
use super::report;
use crate::project::WatchOptions;
use crate::secret::CommandName;
use crate::state::{Folder, ProxyState, log, reload_state_file, state_root, write_atomically};
use crate::text::Hinted;
use crate::{devserver, process, proxy, reload};

const IN_A_TERMINAL: &str = "\
mcp-reload: this expects an MCP client on stdin and stdout, not a terminal. Give it to one:
  claude mcp add NAME -- mcp-reload -- COMMAND
or run `mcp-reload init` beside a .mcp.json. See `mcp-reload --help`; Ctrl-C quits.";

pub(super) fn run(args: Serve) -> anyhow::Result<ExitCode> {
    if args.command.is_empty() && env::args_os().next_back().is_some_and(|last| last == "--") {
        let hint = "name the server, as in `mcp-reload -- node server.js`, or drop `--` for the dev-process server";
        return Ok(report::misuse(
            &Hinted::new("there is no command after `--`", hint).into(),
        ));
    }
    let is_off =
        env::var_os("LOG_MCP_RELOAD").is_some_and(|value| value.eq_ignore_ascii_case("off"));
    if is_off && args.url.is_some() {
        let hint = "unset LOG_MCP_RELOAD, or give the URL to the client itself";
        return Ok(report::misuse(
            &Hinted::new(
                "--url needs the proxy, which LOG_MCP_RELOAD turns off",
                hint,
            )
            .into(),
        ));
    }
    if !(args.child || is_off || args.http.is_some()) {
        log::start_for_proxy();
        return match options::of_proxy(args) {
            Ok(options) => run_proxy(options),
            Err(error) => Ok(report::misuse(&error)),
        };
    }
    // Under a proxy, the record is the proxy's to keep.
    if env::var_os("LOG_MCP_JOBS_DIR").is_none() {
        // It is only for the hook, and nothing to stop a server for.
        let _ = record_direct_run(&args);
    }
    match args.command.split_first() {
        Some((program, arguments)) => run_directly(program, arguments, args.http.is_some()),
        None => serve_dev_processes(args),
    }
}

fn run_proxy(mut options: proxy::ProxyOptions) -> anyhow::Result<ExitCode> {
    // The proxy stays up for a client, to explain this and to start the command once it exists.
    let is_missing = match (&options.commands.program, &options.settings.build) {
        (Some(program), None) if !process::program_exists(program) => {
            report::print(&not_found(program).into());
            true
        }
        _ => false,
    };
    if io::stdin().is_terminal() {
        if is_missing {
            return Ok(ExitCode::FAILURE);
        }
        let _ = writeln!(io::stderr(), "{IN_A_TERMINAL}");
    }
    if is_missing {
        let mut stdin = io::stdin().lock();
        match stdin.fill_buf() {
            Ok([]) => return Ok(ExitCode::FAILURE),
            input => options.early_input = input.unwrap_or_default().to_vec(),
        }
        stdin.consume(options.early_input.len());
    }
    proxy::run_reload_proxy(options).map(|()| ExitCode::SUCCESS)
}

fn not_found(program: &OsStr) -> Hinted {
    let name = CommandName::of(&[program]);
    let hint = if program.to_string_lossy().contains(' ') && !Path::new(program).exists() {
        "give the command and its arguments as separate words, with no quotes around the whole"
    } else if Path::new(program).is_file() {
        "make it executable and give its path, or put its interpreter in front, as in `mcp-reload -- node server.js`"
    } else {
        "check its spelling, and that it is on the client's PATH; if a build makes it, pass `--build CMD`"
    };
    Hinted::new(format!("command not found: {name}"), hint)
}

/// Leaves a record by which the hook can tell when this server's code has changed.
fn record_direct_run(args: &Serve) -> anyhow::Result<()> {
    let scope =
        scope(args, &watch_options(args)).or_else(|_| scope(args, &WatchOptions::default()))?;
    Folder::prune_dead();
    let folder = Folder::create().ok();
    let now = SystemTime::UNIX_EPOCH.elapsed()?;
    let state = ProxyState {
        status: reload::Status {
            state: reload::State::Direct,
            child_pid: Some(std::process::id()),
            child_stamp: Some(now.as_millis().try_into()?),
            ..reload::Status::default()
        },
        scope: Some(scope.clone()),
        ..ProxyState::of_this_process(name(args, &scope), folder.as_ref())
    };
    // The folder's own copy keeps it from being pruned while the server lives.
    for path in folder
        .iter()
        .map(Folder::state_file)
        .chain(reload_state_file(None))
    {
        write_atomically(&path, &state)?;
    }
    Ok(())
}

fn run_directly(
    program: &OsStr,
    arguments: &[OsString],
    asked_for_http: bool,
) -> anyhow::Result<ExitCode> {
    if asked_for_http {
        let note = "mcp-reload: with a command, --http acts as --child: the server runs directly, and is not reloaded";
        let _ = writeln!(io::stderr(), "{note}");
    }
    let mut command = Command::new(program);
    command.args(arguments);
    process::run_directly(command).map_err(|error| match error.kind() {
        io::ErrorKind::NotFound => not_found(program).into(),
        _ => Hinted::new(
            format!("cannot run {}: {error}", CommandName::of(&[program])),
            "check that it is executable",
        )
        .into(),
    })
}

fn serve_dev_processes(args: Serve) -> anyhow::Result<ExitCode> {
    log::start(Level::WARN);
    let http = match args.http {
        Some(address) => {
            let folder = state_root().context("cannot keep the HTTP token")?;
            Some(devserver::Http {
                address,
                token_file: folder.join("http-token"),
            })
        }
        None => None,
    };
    let status = devserver::run(devserver::Options {
        config: args.config,
        http,
        state_root: state_root().ok(),
    });
    log::flush(Duration::from_millis(30));
    status
}
