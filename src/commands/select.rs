//! Finds the live proxies and dev processes that a command line means.

use crate::devserver::{ProcessRecord, ServerRecord};
use crate::process::start_time;
use crate::state::{ProxyState, read_live_states, state_root};
use crate::text::Hinted;

/// The proxies that have this name or pid, or all of them. A name must match at least one.
pub(super) fn matching(name: Option<&str>) -> Result<Vec<ProxyState>, Hinted> {
    let mut proxies = read_live_states();
    proxies.retain(|state| state.proxy_pid.is_some());
    let Some(name) = name else { return Ok(proxies) };
    let has_pid = |state: &ProxyState| {
        name.parse()
            .is_ok_and(|pid| [state.proxy_pid, state.status.child_pid].contains(&Some(pid)))
    };
    let (matches, others): (Vec<_>, _) = proxies
        .into_iter()
        .partition(|state| state.name == name || has_pid(state));
    if matches.is_empty() {
        let mut hint = if others.is_empty() {
            NONE_RUNNING.to_owned()
        } else {
            format!("these are running: {}", list(&others))
        };
        let processes = dev_servers()
            .into_iter()
            .flat_map(|server| server.processes);
        let names = Vec::from_iter(processes.map(|it| it.summary.name.escape_debug().to_string()));
        if !names.is_empty() {
            hint += &format!(
                "; `logs` and `status` also take a dev process: {}",
                names.join(", ")
            );
        }
        return Err(Hinted::new(
            format!("no live proxy has the name or pid {name:?}"),
            hint,
        ));
    }
    Ok(matches)
}

pub(super) fn at_least_one(name: Option<&str>) -> Result<Vec<ProxyState>, Hinted> {
    let proxies = matching(name)?;
    if proxies.is_empty() {
        return Err(Hinted::new("no proxy is running", NONE_RUNNING));
    }
    Ok(proxies)
}

/// The one proxy that is meant. `how_to_choose` is the hint if several are.
pub(super) fn only(name: Option<&str>, how_to_choose: &str) -> Result<ProxyState, Hinted> {
    match <[ProxyState; 1]>::try_from(at_least_one(name)?) {
        Ok([proxy]) => Ok(proxy),
        Err(several) => Err(Hinted::new(
            format!("several proxies match: {}", list(&several)),
            how_to_choose,
        )),
    }
}

/// The client that has run the hook, if it names itself and is alive.
pub(super) fn client_pid() -> Option<u32> {
    let pid = std::env::var("CLAUDE_PID").ok()?.parse().ok()?;
    start_time(pid).map(|_| pid)
}

/// The record of every live dev-process server that has started something.
pub(super) fn dev_servers() -> Vec<ServerRecord> {
    state_root()
        .map(|root| ServerRecord::read_all(&root))
        .unwrap_or_default()
}

pub(super) fn is_dev_process(process: &ProcessRecord, name: &str) -> bool {
    process.summary.name == name
        || name
            .parse()
            .is_ok_and(|pid| process.summary.pid == Some(pid))
}

/// The dev process with this name or pid, unless that means the proxy of another server. Of
/// several, it is the one in the current project.
pub(super) fn dev_process(name: &str) -> Result<Option<(ServerRecord, ProcessRecord)>, Hinted> {
    let mut found = Vec::new();
    for server in dev_servers() {
        let process = server
            .processes
            .iter()
            .find(|process| is_dev_process(process, name));
        found.extend(process.cloned().map(|process| (server, process)));
    }
    let is_above_one = |proxy: &ProxyState| {
        found
            .iter()
            .any(|(server, _)| proxy.status.child_pid == Some(server.pid))
    };
    if matching(Some(name)).is_ok_and(|proxies| !proxies.iter().all(is_above_one)) {
        return Ok(None);
    }
    let cwd = std::env::current_dir().unwrap_or_default();
    if found.iter().any(|(server, _)| server.concerns(&cwd)) {
        found.retain(|(server, _)| server.concerns(&cwd));
    }
    if found
        .iter()
        .any(|(_, process)| process.summary.pid.is_some())
    {
        found.retain(|(_, process)| process.summary.pid.is_some());
    }
    if found.len() > 1 {
        let describe = |(server, process): &(ServerRecord, ProcessRecord)| {
            let pid = process
                .summary
                .pid
                .map(|pid| format!(" (pid {pid})"))
                .unwrap_or_default();
            format!("one in {}{pid}", server.cwd.escape_debug())
        };
        let places = Vec::from_iter(found.iter().map(describe)).join(", ");
        return Err(Hinted::new(
            format!("several dev processes have the name {name:?}: {places}"),
            "name one by its pid, or run this in its project's folder",
        ));
    }
    Ok(found.pop())
}

pub(super) const NONE_RUNNING: &str =
    "an MCP client starts one, as after `claude mcp add NAME -- mcp-reload -- COMMAND`";

/// Tells a proxy from others of its name.
pub(super) fn label(proxy: &ProxyState) -> String {
    let pid = proxy.pid().unwrap_or_default();
    format!("{} (pid {pid})", proxy.name.escape_debug())
}

fn list(proxies: &[ProxyState]) -> String {
    Vec::from_iter(proxies.iter().map(label)).join(", ")
}
