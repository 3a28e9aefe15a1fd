//! Finds the live proxies and dev processes that a command line means.

use crate::devserver::{ProcessRecord, ServerRecord};
use crate::state::{ProxyState, read_live_states, state_root};
use crate::text::Hinted;

/// The proxies that have this name or pid, or all of them. A name must match at least one.
pub(super) fn matching(name: Option<&str>) -> Result<Vec<ProxyState>, Hinted> {
    let mut proxies = read_live_states();
    proxies.retain(|state| state.proxy_pid.is_some());
    let Some(name) = name else { return Ok(proxies) };
    let pid = name.parse().ok();
    let has_pid =
        |it: &ProxyState| pid.is_some() && [it.proxy_pid, it.status.child_pid].contains(&pid);
    let (matches, others): (Vec<_>, _) = proxies
        .into_iter()
        .partition(|state| state.name == name || has_pid(state));
    if matches.is_empty() {
        let mut hint = if others.is_empty() {
            NONE_RUNNING.to_owned()
        } else {
            format!("these are running: {}", list(&others))
        };
        let processes = dev_servers().into_iter().flat_map(|it| it.processes);
        let names = Vec::from_iter(processes.map(|it| it.summary.name.escape_debug().to_string()));
        if !names.is_empty() {
            hint += "; `logs` and `status` also take a dev process: ";
            hint += &names.join(", ");
        }
        let error = format!("no live proxy has the name or pid {name:?}");
        return Err(Hinted::new(error, hint));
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

/// The record of every live dev-process server that has started something.
pub(super) fn dev_servers() -> Vec<ServerRecord> {
    state_root().map_or(Vec::new(), |root| ServerRecord::read_all(&root))
}

/// The process of `server` that has this name or pid.
pub(super) fn process_of<'a>(server: &'a ServerRecord, name: &str) -> Option<&'a ProcessRecord> {
    let has_pid = |it: &ProcessRecord| name.parse().is_ok_and(|pid| it.summary.pid == Some(pid));
    let mut processes = server.processes.iter();
    processes.find(|it| it.summary.name == name || has_pid(it))
}

/// The dev process with this name or pid, unless that means the proxy of another server. Of
/// several, it is the one in the current project, and then the one that runs.
pub(super) fn dev_process(name: &str) -> Result<Option<(ProcessRecord, ServerRecord)>, Hinted> {
    let with_process = |server| Some((process_of(&server, name)?.clone(), server));
    let mut found = Vec::from_iter(dev_servers().into_iter().filter_map(with_process));
    let is_above_one = |proxy: &ProxyState| {
        found
            .iter()
            .any(|it| proxy.status.child_pid == Some(it.1.pid))
    };
    if matching(Some(name)).is_ok_and(|proxies| !proxies.iter().all(is_above_one)) {
        return Ok(None);
    }
    let cwd = std::env::current_dir().unwrap_or_default();
    let rank = |(process, server): &(ProcessRecord, ServerRecord)| {
        (server.concerns(&cwd), process.summary.pid.is_some())
    };
    let best = found.iter().map(rank).max();
    found.retain(|it| Some(rank(it)) == best);
    if found.len() > 1 {
        let describe = |(process, server): &(ProcessRecord, ServerRecord)| {
            let pid = process.summary.pid.map(|pid| format!(" (pid {pid})"));
            format!(
                "one in {}{}",
                server.cwd.escape_debug(),
                pid.unwrap_or_default()
            )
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
