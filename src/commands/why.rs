//! `mcp-reload why`.

use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Context;

use super::select;
use crate::hint::Hinted;
use crate::runtime;
use crate::state::control::{self, Request};
use crate::text::plain;
use crate::watch::Why;

const REPLY_TIMEOUT: Duration = Duration::from_secs(10);

pub(crate) fn run(name: Option<&str>, path: Option<&Path>) -> anyhow::Result<ExitCode> {
    let (folder, _) = select::only(name)?;
    let path = path.map(std::path::absolute).transpose();
    let path = path.context("cannot find the path")?;
    let is_list = path.is_none();
    let request = Request::Why { path };
    let call =
        async { tokio::time::timeout(REPLY_TIMEOUT, control::call(&folder, &request)).await };
    let why = match runtime::block_on(call)? {
        Ok(Ok(reply)) => reply.why,
        // A proxy hangs up on a request that it does not know.
        Ok(Err(error)) if error.kind() == io::ErrorKind::UnexpectedEof => None,
        Ok(Err(error)) => return Err(no_reply(&error).into()),
        Err(elapsed) => return Err(no_reply(&elapsed).into()),
    };
    let why = why.ok_or_else(|| {
        Hinted::new(
            "that proxy cannot answer `why`; it is probably an older release",
            "reconnect the server in its client, so that this release runs it",
        )
    })?;
    let mut stdout = io::stdout().lock();
    for line in if is_list { list(&why) } else { verdicts(&why) } {
        writeln!(stdout, "{}", plain(&line))?;
    }
    if why.awaits_fix {
        writeln!(
            stdout,
            "The last start failed, so a change to anything in the project tries again."
        )?;
    }
    Ok(ExitCode::SUCCESS)
}

fn list(why: &Why) -> Vec<String> {
    let paths = why.paths.iter();
    let mut lines: Vec<_> = paths
        .map(|it| format!("{}: {}", it.path, it.reason))
        .collect();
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
        let verb = if it.reloads {
            "reloads"
        } else {
            "does not reload"
        };
        format!("A change to {} {verb} the server: {}.", it.path, it.reason)
    });
    lines.collect()
}

fn no_reply(error: &dyn std::error::Error) -> Hinted {
    Hinted::new(
        format!("no reply from the proxy: {error}"),
        "run `mcp-reload status` to see if it is still there",
    )
}
