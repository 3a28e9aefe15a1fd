//! Finds the live proxies that a command line means.

use crate::hint::Hinted;
use crate::state::{Folder, ProxyState, read_live_states};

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
        let hint = if others.is_empty() {
            NONE_RUNNING.to_owned()
        } else {
            format!("these are running: {}", list(&others))
        };
        return Err(Hinted::new(
            format!("no live proxy has the name or pid {name:?}"),
            hint,
        ));
    }
    Ok(matches)
}

/// The folder of the one proxy that is meant, and its state.
pub(super) fn only(name: Option<&str>) -> Result<(Folder, ProxyState), Hinted> {
    let state = match <[ProxyState; 1]>::try_from(matching(name)?) {
        Ok([state]) => state,
        Err(none) if none.is_empty() => {
            return Err(Hinted::new("no proxy is running", NONE_RUNNING));
        }
        Err(several) => {
            return Err(Hinted::new(
                format!("several proxies match: {}", list(&several)),
                "name one by its pid",
            ));
        }
    };
    let folder = state.folder().ok_or_else(|| {
        Hinted::new(
            "that proxy could not make its state folder",
            "see its stderr, in the client's log for the server",
        )
    })?;
    Ok((folder, state))
}

pub(super) const NONE_RUNNING: &str =
    "an MCP client starts one, as after `claude mcp add NAME -- mcp-reload -- COMMAND`";

fn list(proxies: &[ProxyState]) -> String {
    let describe = |state: &ProxyState| {
        format!(
            "{} (pid {})",
            state.name.escape_debug(),
            state.pid().unwrap_or_default()
        )
    };
    proxies.iter().map(describe).collect::<Vec<_>>().join(", ")
}
