//! What the hook says of dev processes: each failure, once, unless a tool's reply has told it.

use std::time::{Duration, Instant, SystemTime};
use std::{env, thread};

use super::memory::{Hearer, Told};
use crate::commands::select;
use crate::devserver::{ProcessRecord, ServerRecord};

/// How long the hook waits for a rebuild that is under way.
const REBUILD_TIMEOUT: Duration = Duration::from_secs(3);
/// How long a watcher is given to notice an edit.
const WATCHER_DELAY: Duration = Duration::from_millis(500);
const POLL_INTERVAL: Duration = Duration::from_millis(20);

/// A line for each process of the client's servers whose failure is new to `hearer`.
pub(super) fn lines(client: Option<u32>, hearer: Hearer) -> Vec<String> {
    let tell = |server: ServerRecord| {
        hearer.tell(Some(&server.hook_memory()), |told| {
            Vec::from_iter(server.processes.iter().filter_map(|it| news(it, told)))
        })
    };
    settled_servers(client).into_iter().flat_map(tell).collect()
}

fn news(process: &ProcessRecord, told: &mut Told) -> Option<String> {
    let (name, problem) = (&process.summary.name, process.unreported.as_ref()?);
    let next = match process.summary.pid {
        Some(_) => "After a fix, wait_for_process tells whether it is back",
        None => "restart_process starts it again",
    };
    let text = &problem.text;
    let line = format!(
        "[mcp-reload] The dev process {name:?} {text}\nget_process_logs shows its output. {next}."
    );
    let topic = format!("process {name}");
    told.is_news(&topic, problem.id).then_some(line)
}

/// The client's servers, once a rebuild that an edit has just set off is over.
fn settled_servers(client: Option<u32>) -> Vec<ServerRecord> {
    let deadline = Instant::now() + REBUILD_TIMEOUT;
    let mut servers = own_servers(client);
    let processes = servers.iter().flat_map(|server| &server.processes);
    let mut unnoticed_edit = processes.filter_map(ProcessRecord::last_edit).max();
    while Instant::now() < deadline {
        let mut processes = servers.iter().flat_map(|server| &server.processes);
        // A rebuild that is stuck must not slow down every later call.
        if processes.any(|it| it.rebuild_age().is_some_and(|age| age < REBUILD_TIMEOUT)) {
            unnoticed_edit = None;
        } else if unnoticed_edit.is_none_or(|time| SystemTime::now() >= time + WATCHER_DELAY) {
            break;
        }
        thread::sleep(POLL_INTERVAL);
        servers = own_servers(client);
    }
    servers
}

fn own_servers(client: Option<u32>) -> Vec<ServerRecord> {
    let mut servers = select::dev_servers();
    servers.retain(|server| match client {
        Some(client) if !server.is_shared => server.ancestors.contains(&client),
        _ => env::current_dir().is_ok_and(|cwd| server.concerns(&cwd)),
    });
    servers
}
