//! What the hook says of dev processes: each failure, once, unless a tool's reply has told it.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use super::select;
use crate::devserver::ServerRecord;
use crate::process::start_time;
use crate::state::write_atomically;

/// How long the hook waits for a rebuild that is under way.
const REBUILD_TIMEOUT: Duration = Duration::from_secs(3);
const POLL_INTERVAL: Duration = Duration::from_millis(20);

/// The id of the last failure told, by process.
type Told = BTreeMap<String, u64>;

/// A line for each process of this client's servers that has failed since the last call.
pub(super) fn lines() -> Vec<String> {
    settled_servers().iter().flat_map(news).collect()
}

fn settled_servers() -> Vec<ServerRecord> {
    let deadline = Instant::now() + REBUILD_TIMEOUT;
    loop {
        let mut servers = select::dev_servers();
        servers.retain(is_own);
        let mut processes = servers.iter().flat_map(|server| &server.processes);
        let is_rebuilding = processes.any(|process| {
            process
                .rebuild_age()
                .is_some_and(|age| age < REBUILD_TIMEOUT)
        });
        if !is_rebuilding || Instant::now() >= deadline {
            return servers;
        }
        thread::sleep(POLL_INTERVAL);
    }
}

/// Whether the client that ran this hook uses `server`.
fn is_own(server: &ServerRecord) -> bool {
    let client = env::var("CLAUDE_PID").ok().and_then(|pid| pid.parse().ok());
    match client.filter(|pid| start_time(*pid).is_some()) {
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
