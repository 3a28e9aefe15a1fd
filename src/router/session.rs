//! What the client and the server have agreed, which a new child must be told again.

use std::collections::BTreeSet;
use std::fmt::Display;

use serde_json::json;

use crate::wire::{Era, Id, Notification, PROTOCOL_META, Request, compose, json};

/// The members of a modern request's `_meta` that say who is asking. The rest, such as a log level
/// or a progress token, belong to that request alone.
const IDENTITY: [&str; 3] = ["protocolVersion", "clientInfo", "clientCapabilities"];
/// The one revision that has batches.
const BATCH_VERSION: &str = "2025-03-26";

#[derive(Default)]
pub(super) struct Session {
    /// `None` until a handshake succeeds or a modern request comes.
    pub(super) era: Option<Era>,
    /// The last `initialize` line that was accepted, asking for the version that was agreed.
    initialize: String,
    /// The `_meta` of the last modern request that succeeded, or else of the last that came.
    meta: String,
    is_meta_accepted: bool,
    /// Some child has answered `server/discover`, which a server need not implement.
    discover_works: bool,
    pub(super) batches_work: bool,
    initialized: bool,
    /// The `params` of the last `logging/setLevel` that succeeded.
    pub(super) log_level: Option<String>,
    pub(super) subscriptions: BTreeSet<String>,
    id_prefix: String,
    own_requests: u64,
}

impl Session {
    pub(super) fn new(id_prefix: String) -> Self {
        Self {
            id_prefix,
            ..Self::default()
        }
    }

    /// Whether a child may be sent requests. Some exit on one that comes before `initialized`.
    pub(super) fn is_open(&self) -> bool {
        match self.era {
            Some(Era::Legacy) => self.initialized,
            era => era.is_some(),
        }
    }

    /// The version that `initialize` agreed on.
    pub(super) fn legacy_version(&self) -> Option<String> {
        json::get(&self.initialize, &["params", "protocolVersion"])
    }

    pub(super) fn client_name(&self) -> Option<String> {
        match self.era? {
            Era::Legacy => json::get(&self.initialize, &["params", "clientInfo", "name"]),
            Era::Modern => json::get(&self.meta, &[&meta_key("clientInfo"), "name"]),
        }
    }

    /// Whether the client takes a log message at level `warning`, for a request with this `_meta`.
    pub(super) fn wants_warnings(&self, modern_meta: Option<&str>) -> bool {
        let level: Option<String> = match (modern_meta, &self.log_level) {
            (Some(meta), _) => json::get(meta, &[&meta_key("logLevel")]),
            (None, Some(params)) => json::get(params, &["level"]),
            (None, None) => return true,
        };
        matches!(
            level.as_deref(),
            Some("debug" | "info" | "notice" | "warning")
        )
    }

    /// Whether a batch can be counted on to be answered. The official SDKs ignore them.
    pub(super) fn expects_batch_answers(&self) -> bool {
        self.batches_work || self.legacy_version().as_deref() == Some(BATCH_VERSION)
    }

    pub(super) fn on_request(&mut self, request: &Request) {
        let Some(meta) = request.modern_meta() else {
            return;
        };
        if !self.is_meta_accepted {
            meta.clone_into(&mut self.meta);
        }
        // The probe only asks whether the server is modern. Some clients begin without it.
        if request.method != "server/discover" {
            self.era.get_or_insert(Era::Modern);
        }
    }

    /// A modern request with this `_meta` has succeeded.
    pub(super) fn accept_meta(&mut self, meta: &str) {
        meta.clone_into(&mut self.meta);
        self.is_meta_accepted = true;
    }

    pub(super) fn accept_handshake(&mut self, mut request: Request, answer: &str) {
        if request.method == "initialize" {
            if let Some(agreed) = json::find(answer, &["result", "protocolVersion"]) {
                json::set(&mut request.line, &["params", "protocolVersion"], agreed);
            }
            (self.era, self.initialize) = (Some(Era::Legacy), request.line);
        } else {
            (self.era, self.discover_works) = (Some(Era::Modern), true);
        }
    }

    pub(super) fn on_replayed_handshake(&mut self) {
        self.discover_works |= self.era == Some(Era::Modern);
    }

    /// Whether a child that refuses its handshake has failed.
    pub(super) fn requires_handshake(&self) -> bool {
        self.era != Some(Era::Modern) || self.discover_works
    }

    pub(super) fn on_notification(&mut self, notification: &Notification) {
        self.initialized |= notification.method == "notifications/initialized";
    }

    /// The request that opens this session on a new child.
    pub(super) fn handshake(&mut self) -> (Id, String) {
        if self.era == Some(Era::Modern) {
            return self.own_request("server/discover", json!({}));
        }
        let (id, mut line) = (self.next_id(), self.initialize.clone());
        json::set(&mut line, &["id"], &id.to_string());
        (id, line)
    }

    /// A request of the proxy's own, with no `_meta`.
    pub(super) fn bare_request(&mut self, method: &str, params: impl Display) -> (Id, String) {
        let id = self.next_id();
        let line = compose::request(&id, method, params);
        (id, line)
    }

    /// A request of the proxy's own, made in the client's name.
    pub(super) fn own_request(&mut self, method: &str, params: impl Display) -> (Id, String) {
        let mut params = params.to_string();
        if self.era == Some(Era::Modern) {
            for key in IDENTITY.map(meta_key) {
                if let Some(value) = json::find(&self.meta, &[&key]) {
                    json::set(&mut params, &["_meta", &key], value);
                }
            }
            // Capabilities are declared for each request, and the last may not have needed tasks.
            let tasks = [
                "_meta",
                &meta_key("clientCapabilities"),
                "extensions",
                &meta_key("tasks"),
            ];
            if method.starts_with("tasks/") && !json::has(&params, &tasks) {
                json::set(&mut params, &tasks, "{}");
            }
        }
        self.bare_request(method, params)
    }

    /// The notification that follows a new child's handshake, if the client has sent it.
    pub(super) fn initialized(&self) -> Option<String> {
        let is_due = self.initialized && self.era != Some(Era::Modern);
        is_due.then(|| compose::notification("notifications/initialized"))
    }

    /// The methods and `params` of the requests that give a new child the client's settings.
    pub(super) fn settings(&self) -> Vec<(&'static str, String)> {
        if self.era == Some(Era::Modern) {
            return Vec::new();
        }
        let level = self.log_level.clone().map(|it| ("logging/setLevel", it));
        let subscribe = |uri| ("resources/subscribe", json!({ "uri": uri }).to_string());
        level
            .into_iter()
            .chain(self.subscriptions.iter().map(subscribe))
            .collect()
    }

    /// The Ruby SDK refuses an id with anything but letters, digits, `-` and `_`.
    fn next_id(&mut self) -> Id {
        self.own_requests += 1;
        Id::string(&format!("{}-{}", self.id_prefix, self.own_requests))
    }
}

fn meta_key(name: &str) -> String {
    format!("{PROTOCOL_META}{name}")
}
