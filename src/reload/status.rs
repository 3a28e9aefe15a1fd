//! The state as `reload.json` holds it.

use serde::{Deserialize, Serialize};

/// These are keys of `reload.json`, so they may be added to but never changed.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Status {
    pub(crate) state: State,
    pub(crate) child_pid: Option<u32>,
    pub(crate) child_stamp: Option<u64>,
    pub(crate) reloads: u64,
    pub(crate) waiting_on: Option<String>,
    /// The same without the age of a call, which changes every second.
    pub(crate) waiting_on_names: Option<String>,
    pub(crate) last_error: Option<String>,
    /// How many failures and crashes there have been, which tells a new `last_error` from an old one.
    pub(crate) errors: u64,
    /// Why a saved source is not part of what runs.
    pub(crate) unbuilt: Option<String>,
    pub(crate) tool_changes: Option<LastToolChanges>,
}

/// The last reload that changed any tool definition, and how.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct LastToolChanges {
    /// The value of `reloads` after it.
    pub(crate) reload: u64,
    pub(crate) details: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum State {
    Serving,
    /// A reload waits on running work.
    Waiting,
    Building,
    /// The old child serves on, as the new code has failed or is not built.
    Stale,
    Down,
    /// The server runs without a proxy.
    Direct,
    /// Also any state that only a later release knows.
    #[default]
    #[serde(other)]
    Starting,
}
