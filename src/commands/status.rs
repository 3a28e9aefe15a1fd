//! `mcp-reload status`.

use std::io::{self, Write};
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

/// A proxy, a dev-process server, or the one behind the other.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Entry {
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
fn entries(name: Option<&str>) -> anyhow::Result<Vec<Entry>> {
    let servers = select::dev_servers();
    let is_named = |server: &&ServerRecord| {
        let mut processes = server.processes.iter();
        name.is_none_or(|name| processes.any(|process| select::is_dev_process(process, name)))
    };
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
        let server = servers
            .iter()
            .find(|server| state.status.child_pid == Some(server.pid));
        let processes = server.into_iter().flat_map(|server| &server.processes);
        Entry {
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

fn describe(out: &mut impl Write, entry: &Entry) -> io::Result<()> {
    let proxy = &entry.state;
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
        plain(&proxy.name)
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
    let processes = Vec::from_iter(entry.dev_processes.iter().map(Summary::to_string));
    let rows = [
        (
            "pids",
            proxy.proxy_pid.map(|pid| format!("proxy {pid}{server}")),
        ),
        (
            "reloads",
            proxy
                .proxy_pid
                .map(|_| format!("{}{age}", proxy.status.reloads)),
        ),
        (
            "last start",
            proxy.status.last_start.as_ref().map(ToString::to_string),
        ),
        (
            "timing",
            proxy.status.last_reload.as_ref().map(ToString::to_string),
        ),
        (
            "paused",
            (proxy.status.paused).then(|| "no edit reloads until `mcp-reload resume`".to_owned()),
        ),
        ("preload", proxy.status.preload_off.clone()),
        ("spare", proxy.status.spare.clone()),
        (
            "",
            (proxy.status.spare_ends_at.as_ref()).map(|end| {
                format!("it does only the imports before {end}, the first code that does something")
            }),
        ),
        ("watching", proxy.watching.as_ref().map(ToString::to_string)),
        ("waiting on", proxy.status.waiting_on.clone()),
        ("not built", proxy.status.unbuilt.clone()),
        ("last error", proxy.status.last_error.clone()),
        (
            "processes",
            (!processes.is_empty()).then(|| processes.join("\n")),
        ),
    ];
    for (mut label, text) in rows {
        for line in plain(&text.unwrap_or_default()).lines() {
            writeln!(
                out,
                "  {dim}{:10}{dim:#}  {line}",
                std::mem::take(&mut label)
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
