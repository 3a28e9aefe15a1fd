//! The state as `reload.json` holds it.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::explain::{SecondStart, Times};

/// These are keys of `reload.json`, so they may be added to but never changed.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Status {
    pub(crate) state: State,
    pub(crate) child_pid: Option<u32>,
    pub(crate) child_stamp: Option<u64>,
    pub(crate) reloads: u64,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(crate) paused: bool,
    pub(crate) waiting_on: Option<String>,
    /// `waiting_on` without the age of a call, which changes every second.
    pub(crate) waiting_on_names: Option<String>,
    pub(crate) last_error: Option<String>,
    /// How many failures and crashes there have been, which tells a new `last_error` from an old one.
    pub(crate) errors: u64,
    /// Why a saved source is not part of what runs.
    pub(crate) unbuilt: Option<String>,
    pub(crate) tool_changes: Option<LastToolChanges>,
    pub(crate) last_start: Option<LastStart>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) last_reload: Option<LastReload>,
    /// Why the preload has stepped aside.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) preload_off: Option<String>,
    /// While spares are kept, what the spare is doing or why there is none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) spare: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) spare_pids: Vec<u32>,
    /// The first statement that does something, as `FILE:LINE`. A spare does only the imports before it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) spare_ends_at: Option<String>,
}

/// How the serving child was started.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct LastStart {
    pub(crate) warm: bool,
    /// From its spawn or release to its first answer.
    pub(crate) ms: u64,
    pub(crate) why_cold: Option<String>,
}

impl fmt::Display for LastStart {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = if self.warm { "warm" } else { "cold" };
        write!(f, "{kind}, {} ms", self.ms)?;
        let mut why = self.why_cold.iter();
        why.try_for_each(|why| write!(f, ", because {why}"))
    }
}

/// Where the last reload's time went.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct LastReload {
    build_ms: u64,
    start_ms: u64,
    old_exit_ms: u64,
    why_started_twice: Option<String>,
}

impl LastReload {
    pub(super) fn new(times: Times, second_start: Option<&SecondStart>) -> Self {
        let ms = |time: Duration| time.as_millis().try_into().unwrap_or(u64::MAX);
        Self {
            build_ms: ms(times.build),
            start_ms: ms(times.start),
            old_exit_ms: ms(times.old_exit),
            why_started_twice: second_start.map(|why| why.to_string()),
        }
    }
}

impl fmt::Display for LastReload {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [build, start, old_exit] =
            [self.build_ms, self.start_ms, self.old_exit_ms].map(Duration::from_millis);
        Times {
            build,
            start,
            old_exit,
        }
        .fmt(f)?;
        let mut why = self.why_started_twice.iter();
        why.try_for_each(|why| write!(f, "\nstarted twice, because {why}"))
    }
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
    /// The old child serves on, as the new code has failed or is not built, or reloads are paused.
    Stale,
    Down,
    /// The server runs without a proxy.
    Direct,
    /// Also any state that only a later release knows.
    #[default]
    #[serde(other)]
    Starting,
}
