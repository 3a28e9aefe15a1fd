//! The format of `reload.json`, finding the ones whose process is alive, and pruning the others.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Folder;
use crate::process::{lineage, start_time};
use crate::project::Scope;
use crate::reload::Status;
use crate::watch::Coverage;

const VERSION: u32 = 1;
/// A folder this young may belong to a proxy that has yet to take its lock.
const SET_UP_TIMEOUT: Duration = Duration::from_secs(60);

/// Keys may be added, never removed or changed; a reader gives any that are missing their defaults.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct ProxyState {
    pub(crate) version: u32,
    pub(crate) name: String,
    /// `None` for a server that runs without the proxy.
    pub(crate) proxy_pid: Option<u32>,
    #[serde(flatten)]
    pub(crate) status: Status,
    pub(crate) watching: Option<Coverage>,
    /// The pids above the process, nearest first, by which the hook knows its own client's.
    pub(crate) ancestors: Vec<u32>,
    pub(crate) start_time: Option<u64>,
    pub(crate) state_dir: Option<PathBuf>,
    /// Without a proxy to watch the code, the hook looks at it itself.
    #[serde(skip_serializing_if = "Option::is_none", deserialize_with = "or_none")]
    pub(crate) scope: Option<Scope>,
}

impl ProxyState {
    /// A record that identifies this process.
    pub(crate) fn of_this_process(name: String, folder: Option<&Folder>) -> Self {
        let pid = std::process::id();
        Self {
            version: VERSION,
            name,
            ancestors: lineage(pid).into_iter().skip(1).collect(),
            start_time: start_time(pid),
            // A path that JSON cannot hold must not cost the whole record.
            state_dir: folder
                .map(|folder| folder.0.clone())
                .filter(|path| path.to_str().is_some()),
            ..Self::default()
        }
    }

    fn read(path: &Path) -> Option<Self> {
        serde_json::from_slice(&fs::read(path).ok()?).ok()
    }

    pub(crate) fn folder(&self) -> Option<Folder> {
        self.state_dir.clone().map(Folder)
    }

    /// The proxy's pid, or the server's if it runs without one.
    pub(crate) fn pid(&self) -> Option<u32> {
        self.proxy_pid.or(self.status.child_pid)
    }

    pub(crate) fn is_alive(&self) -> bool {
        let started = self.pid().and_then(start_time);
        match self.folder().filter(|_| self.proxy_pid.is_some()) {
            Some(folder) => folder.is_locked(),
            None => started.is_some() && started == self.start_time,
        }
    }
}

impl Folder {
    pub(crate) fn prune_dead() {
        for folder in Self::all().into_iter().filter(Self::is_dead) {
            folder.remove();
        }
    }

    fn is_dead(&self) -> bool {
        if self.is_locked() {
            return false;
        }
        if let Some(state) = ProxyState::read(&self.state_file()) {
            return !state.is_alive();
        }
        let modified = fs::metadata(&self.0).and_then(|folder| folder.modified());
        let age = modified.ok().and_then(|time| time.elapsed().ok());
        self.pid().and_then(start_time).is_none() || age.is_some_and(|age| age > SET_UP_TIMEOUT)
    }
}

/// `LOG_MCP_RELOAD_FILE`, if it is set.
fn overriding_file() -> Option<PathBuf> {
    let path = std::env::var_os("LOG_MCP_RELOAD_FILE").filter(|path| !path.is_empty())?;
    std::path::absolute(path).ok()
}

/// Where this process writes its `reload.json`.
pub(crate) fn reload_state_file(folder: Option<&Folder>) -> Option<PathBuf> {
    overriding_file().or(folder.map(Folder::state_file))
}

/// The records of all live proxies and direct runs, by name.
pub(crate) fn read_live_states() -> Vec<ProxyState> {
    Folder::prune_dead();
    let files = match overriding_file() {
        Some(file) => vec![file],
        None => Folder::all().iter().map(Folder::state_file).collect(),
    };
    let mut states: Vec<ProxyState> = files
        .iter()
        .filter_map(|file| ProxyState::read(file))
        .filter(ProxyState::is_alive)
        .collect();
    states.sort_by(|a, b| (&a.name, a.pid()).cmp(&(&b.name, b.pid())));
    states
}

/// A scope is a private structure: one that another release wrote must not cost the whole record.
fn or_none<'de, D: serde::Deserializer<'de>>(value: D) -> Result<Option<Scope>, D::Error> {
    Ok(serde_json::from_value(serde_json::Value::deserialize(value)?).ok())
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn format_version_1_opens_whole() {
        let stored = json!({
            "version": 1, "name": "weather", "proxyPid": 4100, "childPid": 4188,
            "childStamp": 1_798_200_000_000_u64, "reloads": 3, "waitingOn": "job export",
            "lastError": "boom", "state": "waiting",
            "watching": {"roots": ["/p"], "files": 2, "freshness": "exact", "note": null},
        });
        let mut newer = stored.clone();
        newer["addedLater"] = json!([1]);
        newer["scope"] = json!({"of": "another release"});
        let read: Value = json!(serde_json::from_value::<ProxyState>(newer).unwrap());
        for (key, value) in stored.as_object().unwrap() {
            assert_eq!(&read[key], value, "{key}");
        }
    }
}
