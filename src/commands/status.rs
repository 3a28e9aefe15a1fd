//! `mcp-reload status`.

use std::io::{self, Write};
use std::process::ExitCode;
use std::time::{Duration, SystemTime};

use anstream::adapter::strip_str;
use clap::builder::styling::{AnsiColor, Style};

use super::select::{self, NONE_RUNNING};
use crate::reload::State;
use crate::state::ProxyState;

pub(crate) fn run(name: Option<&str>, json: bool) -> anyhow::Result<ExitCode> {
    let proxies = select::matching(name)?;
    // It leaves colour out unless this is a terminal, and honours `NO_COLOR`.
    let mut stdout = anstream::stdout().lock();
    if json {
        writeln!(stdout, "{}", serde_json::to_string_pretty(&proxies)?)?;
    } else if proxies.is_empty() {
        writeln!(stdout, "No proxy is running; {NONE_RUNNING}.")?;
    } else {
        for (index, proxy) in proxies.iter().enumerate() {
            write!(stdout, "{}", if index == 0 { "" } else { "\n" })?;
            describe(&mut stdout, proxy)?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn describe(out: &mut impl Write, proxy: &ProxyState) -> io::Result<()> {
    let (colour, state) = match proxy.status.state {
        State::Serving | State::Direct => (AnsiColor::Green, "serving"),
        State::Waiting => (AnsiColor::Yellow, "waiting to reload"),
        State::Building => (AnsiColor::Yellow, "building"),
        State::Starting => (AnsiColor::Yellow, "starting"),
        State::Stale => (AnsiColor::Red, "stale: serving older code"),
        State::Down => (AnsiColor::Red, "down: no server is running"),
    };
    let (bold, dim, colour) = (
        Style::new().bold(),
        Style::new().dimmed(),
        colour.on_default(),
    );
    writeln!(
        out,
        "{bold}{}{bold:#}  {colour}{state}{colour:#}",
        strip_str(&proxy.name)
    )?;

    let server = proxy
        .status
        .child_pid
        .map(|pid| format!(", server {pid}"))
        .unwrap_or_default();
    let age = proxy
        .status
        .child_stamp
        .map(|stamp| format!(" (running code as of {} ago)", age(stamp)))
        .unwrap_or_default();
    let rows = [
        (
            "pids",
            proxy.proxy_pid.map(|pid| format!("proxy {pid}{server}")),
        ),
        ("reloads", Some(format!("{}{age}", proxy.status.reloads))),
        ("watching", proxy.watching.as_ref().map(ToString::to_string)),
        ("waiting on", proxy.status.waiting_on.clone()),
        ("not built", proxy.status.unbuilt.clone()),
        ("last error", proxy.status.last_error.clone()),
    ];
    for (mut label, text) in rows {
        for line in text.iter().flat_map(|text| text.split(['\n', '\r'])) {
            writeln!(
                out,
                "  {dim}{:10}{dim:#}  {}",
                std::mem::take(&mut label),
                strip_str(line)
            )?;
        }
    }
    Ok(())
}

fn age(stamp: u64) -> String {
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    match now.saturating_sub(Duration::from_millis(stamp)).as_secs() {
        seconds @ ..120 => format!("{seconds} s"),
        seconds @ ..7200 => format!("{} min", seconds / 60),
        seconds => format!("{} h", seconds / 3600),
    }
}
