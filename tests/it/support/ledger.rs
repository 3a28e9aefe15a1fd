//! What the fixture servers report to the test directly, past the proxy.

use std::fs;

use serde::Deserialize;
use serde_json::Value;

use super::{Project, until_some};

#[derive(Debug, Deserialize)]
pub(crate) struct Entry {
    pub(crate) pid: u32,
    pub(crate) version: String,
    /// `build`, `launcher`, `start`, `read`, `up`, `helper`, `eof`, `sigterm` or `exit`; on HTTP
    /// also `listening`, `closed` and each request's method.
    pub(crate) event: String,
    /// For `read`, the line, or the start of a long one.
    pub(crate) line: String,
}

impl Project {
    pub(crate) fn ledger(&self) -> Vec<Entry> {
        let text = fs::read_to_string(self.probe("ledger")).unwrap_or_default();
        // The last line may still be on its way.
        let entries = text
            .lines()
            .map_while(|line| serde_json::from_str(line).ok());
        entries.collect()
    }

    /// The versions that recorded `event`, in order.
    pub(crate) fn versions(&self, event: &str) -> Vec<String> {
        let entries = self.ledger().into_iter().filter(|e| e.event == event);
        entries.map(|entry| entry.version).collect()
    }

    pub(crate) fn starts(&self) -> Vec<String> {
        self.versions("start")
    }

    /// Waits until `version` has recorded `event`, and returns the last pid that did.
    #[track_caller]
    pub(crate) fn until_event(&self, version: &str, event: &str) -> u32 {
        until_some(&format!("{event} in {version}"), || {
            let mut entries = self.ledger().into_iter();
            Some(
                entries
                    .rfind(|e| e.version == version && e.event == event)?
                    .pid,
            )
        })
    }

    /// The messages that servers of this version have read, in order.
    pub(crate) fn read_by(&self, version: &str) -> Vec<Value> {
        let entries = self.ledger().into_iter().filter(|e| e.version == version);
        entries
            .filter_map(|entry| serde_json::from_str(&entry.line).ok())
            .collect()
    }

    /// The methods of those messages.
    pub(crate) fn methods_read_by(&self, version: &str) -> Vec<String> {
        let messages = self.read_by(version).into_iter();
        messages
            .filter_map(|message| Some(message["method"].as_str()?.to_owned()))
            .collect()
    }

    /// Waits until `version` has read a message that `matches`, and returns it.
    #[track_caller]
    pub(crate) fn until_read(&self, version: &str, matches: impl Fn(&Value) -> bool) -> Value {
        until_some(&format!("{version} to read a message"), || {
            self.read_by(version).into_iter().find(&matches)
        })
    }

    /// Lets whatever waits on `gate` go on.
    pub(crate) fn open(&self, gate: &str) {
        fs::write(self.probe(&format!("{gate}.gate")), "").unwrap();
    }
}
