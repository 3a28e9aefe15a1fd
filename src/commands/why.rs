//! `mcp-reload why`.

use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;

use anyhow::Context;

use super::ask::ask;
use super::select;
use crate::process::runtime;
use crate::state::control::ControlRequest;
use crate::text::plain;
use crate::watch::Why;

pub(crate) fn run(name: Option<&str>, path: Option<&Path>) -> anyhow::Result<ExitCode> {
    let proxy = select::only(name, "pick one with `--name PID`")?;
    let path = path.map(std::path::absolute).transpose();
    let path = path.context("cannot find the path")?;
    let is_list = path.is_none();
    let reply = runtime::block_on(ask(&proxy, &ControlRequest::Why { path }))??;
    let why = reply.why.context("the proxy's reply gives no reason")?;
    let mut lines = if is_list { list(&why) } else { verdicts(&why) };
    if why.awaits_fix {
        let line = "The last start failed, so a change to anything in the project tries again.";
        lines.push(line.to_owned());
    }
    if reply.state.status.paused {
        lines.push("Reloads are paused until `mcp-reload resume`.".to_owned());
    }
    writeln!(io::stdout(), "{}", plain(&lines.join("\n")))?;
    Ok(ExitCode::SUCCESS)
}

fn list(why: &Why) -> Vec<String> {
    let paths = why.paths.iter();
    let mut lines = Vec::from_iter(paths.map(|it| format!("{}: {}", it.path, it.reason)));
    if lines.is_empty() {
        lines.push("No file reloads the server; name its code with --watch.".to_owned());
    }
    if why.left_out > 0 {
        lines.push(format!("and {} more", why.left_out));
    }
    lines
}

fn verdicts(why: &Why) -> Vec<String> {
    let lines = why.paths.iter().map(|it| {
        let verb = match it.reloads {
            true => "reloads",
            false => "does not reload",
        };
        format!("A change to {} {verb} the server: {}.", it.path, it.reason)
    });
    lines.collect()
}
