//! `mcp-reload status`.

use std::io::{self, Write};
use std::mem;
use std::path::Path;
use std::process::ExitCode;
use std::time::{Duration, SystemTime};

use clap::builder::styling::{AnsiColor, Style};
use serde::Serialize;

use super::select::{self, NONE_RUNNING};
use crate::devserver::{ServerRecord, Summary};
use crate::reload::State;
use crate::state::ProxyState;
use crate::text::plain;

const BOLD: Style = Style::new().bold();
const DIM: Style = Style::new().dimmed();

/// A proxy, a dev-process server, or the one behind the other.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Listing {
    #[serde(flatten)]
    state: ProxyState,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    dev_processes: Vec<Summary>,
}

pub(crate) fn run(name: Option<&str>, json: bool) -> anyhow::Result<ExitCode> {
    let entries = entries(name)?;
    // It leaves colour out unless this is a terminal, and honours `NO_COLOR`.
    let mut stdout = anstream::stdout().lock();
    if json {
        writeln!(stdout, "{}", serde_json::to_string_pretty(&entries)?)?;
    } else if entries.is_empty() {
        writeln!(stdout, "No proxy is running; {NONE_RUNNING}.")?;
    } else {
        for (index, entry) in entries.iter().enumerate() {
            write!(stdout, "{}", if index == 0 { "" } else { "\n" })?;
            describe(&mut stdout, entry)?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

/// The entries that have a proxy or a dev process of this name, or all of them.
fn entries(name: Option<&str>) -> anyhow::Result<Vec<Listing>> {
    let servers = select::dev_servers();
    let is_named =
        |it: &&ServerRecord| name.is_none_or(|name| select::process_of(it, name).is_some());
    let mut states = match select::matching(name) {
        Err(_) if servers.iter().any(|server| is_named(&server)) => Vec::new(),
        proxies => proxies?,
    };
    for server in servers.iter().filter(is_named) {
        let is_its_proxy = |state: &ProxyState| state.status.child_pid == Some(server.pid);
        if !states.iter().any(is_its_proxy) {
            let proxy = select::matching(None)?.into_iter().find(is_its_proxy);
            states.push(proxy.unwrap_or_else(|| without_proxy(server)));
        }
    }
    let entry = |state: ProxyState| {
        let own = servers
            .iter()
            .filter(|it| state.status.child_pid == Some(it.pid));
        let processes = own.flat_map(|server| &server.processes);
        Listing {
            dev_processes: processes.map(|process| process.summary.clone()).collect(),
            state,
        }
    };
    Ok(states.into_iter().map(entry).collect())
}

/// Stands for a server that runs with `--http` or `--child`.
fn without_proxy(server: &ServerRecord) -> ProxyState {
    let folder = Path::new(&server.cwd).file_name().unwrap_or_default();
    let mut state = ProxyState {
        name: folder.to_string_lossy().into_owned(),
        ..ProxyState::default()
    };
    (state.status.state, state.status.child_pid) = (State::Direct, Some(server.pid));
    state
}

fn describe(out: &mut impl Write, entry: &Listing) -> io::Result<()> {
    let (proxy, status) = (&entry.state, &entry.state.status);
    let (colour, state) = match status.state {
        State::Serving | State::Direct => (AnsiColor::Green, "serving"),
        State::Waiting => (AnsiColor::Yellow, "waiting to reload"),
        State::Building => (AnsiColor::Yellow, "building"),
        State::Starting => (AnsiColor::Yellow, "starting"),
        State::Stale => (AnsiColor::Red, "stale: serving older code"),
        State::Down => (AnsiColor::Red, "down: no server is running"),
    };
    let (name, colour) = (plain(&proxy.name), colour.on_default());
    writeln!(out, "{BOLD}{name}{BOLD:#}  {colour}{state}{colour:#}")?;

    let server = status.child_pid.map(|pid| format!(", server {pid}"));
    let pids = |pid| format!("proxy {pid}{}", server.unwrap_or_default());
    let reloads = |_| match status.child_stamp {
        Some(stamp) => format!("{} (running code as of {} ago)", status.reloads, age(stamp)),
        None => status.reloads.to_string(),
    };
    let paused = "no edit reloads until `mcp-reload resume`";
    let spare_end =
        |end| format!("it does only the imports before {end}, the first code that does something");
    let processes = Vec::from_iter(entry.dev_processes.iter().map(Summary::to_string));
    let rows = [
        ("pids", proxy.proxy_pid.map(pids)),
        ("reloads", proxy.proxy_pid.map(reloads)),
        ("last start", text(&status.last_start)),
        ("timing", text(&status.last_reload)),
        ("paused", text(&status.paused.then_some(paused))),
        ("preload", text(&status.preload_off)),
        ("spare", text(&status.spare)),
        ("", status.spare_ends_at.as_ref().map(spare_end)),
        ("watching", text(&proxy.watching)),
        ("waiting on", text(&status.waiting_on)),
        ("not built", text(&status.unbuilt)),
        ("last error", text(&status.last_error)),
        ("processes", Some(processes.join("\n"))),
    ];
    for (mut label, text) in rows {
        for line in plain(&text.unwrap_or_default()).lines() {
            writeln!(out, "  {DIM}{:10}{DIM:#}  {line}", mem::take(&mut label))?;
        }
    }
    Ok(())
}

fn text(value: &Option<impl ToString>) -> Option<String> {
    value.as_ref().map(ToString::to_string)
}

fn age(stamp: u64) -> String {
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    match now.saturating_sub(Duration::from_millis(stamp)).as_secs() {
        seconds @ ..120 => format!("{seconds} s"),
        seconds @ ..7200 => format!("{} min", seconds / 60),
        seconds => format!("{} h", seconds / 3600),
    }
}
