//! What the hook says of dev processes: each failure, once, unless a tool's reply has told it.

use std::collections::BTreeMap;
use std::time::{Duration, Instant, SystemTime};
use std::{env, fs, thread};

use super::select;
use crate::devserver::{ProcessRecord, ServerRecord};
use crate::state::write_atomically;

/// How long the hook waits for a rebuild that is under way.
const REBUILD_TIMEOUT: Duration = Duration::from_secs(3);
/// How long a watcher is given to notice an edit.
const WATCHER_DELAY: Duration = Duration::from_millis(500);
const POLL_INTERVAL: Duration = Duration::from_millis(20);

/// The id of the last failure told, by process.
type Told = BTreeMap<String, u64>;

/// A line for each process of this client's servers that has failed since the last call.
pub(super) fn lines() -> Vec<String> {
    settled_servers().iter().flat_map(news).collect()
}

/// The client's servers, once a rebuild that an edit has just set off is over.
fn settled_servers() -> Vec<ServerRecord> {
    let deadline = Instant::now() + REBUILD_TIMEOUT;
    let mut servers = own_servers();
    let mut unnoticed_edit = processes(&servers)
        .filter_map(ProcessRecord::last_edit)
        .max();
    while Instant::now() < deadline {
        // A rebuild that is stuck must not slow down every later call.
        if processes(&servers)
            .filter_map(ProcessRecord::rebuild_age)
            .any(|age| age < REBUILD_TIMEOUT)
        {
            unnoticed_edit = None;
        } else if unnoticed_edit.is_none_or(|time| SystemTime::now() >= time + WATCHER_DELAY) {
            break;
        }
        thread::sleep(POLL_INTERVAL);
        servers = own_servers();
    }
    servers
}

fn processes(servers: &[ServerRecord]) -> impl Iterator<Item = &ProcessRecord> {
    servers.iter().flat_map(|server| &server.processes)
}

fn own_servers() -> Vec<ServerRecord> {
    let mut servers = select::dev_servers();
    servers.retain(is_own);
    servers
}

/// Whether the client that ran this hook uses `server`.
fn is_own(server: &ServerRecord) -> bool {
    match select::client_pid() {
        Some(client) if !server.is_shared => server.ancestors.contains(&client),
        _ => env::current_dir().is_ok_and(|cwd| server.concerns(&cwd)),
    }
}

fn news(server: &ServerRecord) -> Vec<String> {
    let memory = server.hook_memory();
    let remembered = fs::read(&memory)
        .ok()
        .and_then(|bytes| serde_json::from_slice(&bytes).ok());
    let mut told: Told = remembered.unwrap_or_default();
    let mut lines = Vec::new();
    for process in &server.processes {
        let name = &process.summary.name;
        if let Some(problem) = &process.unreported
            && told.insert(name.clone(), problem.id) != Some(problem.id)
        {
            let next = match process.summary.pid {
                Some(_) => "After a fix, wait_for_process tells whether it is back",
                None => "restart_process starts it again",
            };
            lines.push(format!(
                "[mcp-reload] The dev process {name:?} {}\nget_process_logs shows its output. {next}.",
                problem.text
            ));
        }
    }
    if !lines.is_empty() {
        let _ = write_atomically(&memory, &told);
    }
    lines
}
