//! What the client has told the server that a new child must be told again.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;

use serde_json::json;

use super::purpose::Kind;
use crate::wire::{Era, Id, Notification, PROTOCOL_META, Request, SUBSCRIPTION_ID, compose, json};

pub(super) const ACKNOWLEDGED: &str = "notifications/subscriptions/acknowledged";
const RESOURCE_UPDATED: &str = "notifications/resources/updated";

#[derive(Default)]
pub(super) struct Session {
    /// `None` until a handshake succeeds or a modern request comes.
    era: Option<Era>,
    /// The last `initialize` line that was accepted.
    initialize: String,
    /// The `_meta` of the last modern request.
    meta: String,
    /// Some child has answered `server/discover`, which a server need not implement.
    discover_works: bool,
    initialized: bool,
    /// The `params` of the last `logging/setLevel` that succeeded.
    log_level: Option<String>,
    subscriptions: BTreeSet<String>,
    listens: BTreeMap<Id, Listen>,
    id_prefix: String,
    own_requests: u64,
}

/// An open `subscriptions/listen`. No client listens again promptly, so it never ends.
struct Listen {
    line: String,
    acknowledged: bool,
}

impl Session {
    pub(super) fn new(id_prefix: String) -> Self {
        Self {
            id_prefix,
            ..Self::default()
        }
    }

    pub(super) fn era(&self) -> Option<Era> {
        self.era
    }

    /// Whether a child may be sent requests. Some exit on one that comes before `initialized`.
    pub(super) fn is_open(&self) -> bool {
        match self.era {
            Some(Era::Legacy) => self.initialized,
            era => era.is_some(),
        }
    }

    pub(super) fn on_request(&mut self, request: &Request) {
        if let Some(meta) = request.modern_meta() {
            meta.clone_into(&mut self.meta);
            // The probe only asks whether the server is modern.
            if request.method != "server/discover" {
                self.era = Some(Era::Modern);
            }
        }
    }

    pub(super) fn accept_handshake(&mut self, request: Request) {
        if request.method == "initialize" {
            self.era = Some(Era::Legacy);
            self.initialize = request.line;
        } else {
            self.era = Some(Era::Modern);
            self.discover_works = true;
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

    pub(super) fn set_log_level(&mut self, params: String) {
        self.log_level = Some(params);
    }

    pub(super) fn subscribe(&mut self, uri: String) {
        self.subscriptions.insert(uri);
    }

    pub(super) fn unsubscribe(&mut self, uri: &str) {
        self.subscriptions.remove(uri);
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

    /// A request of the proxy's own, made in the client's name.
    pub(super) fn own_request(&mut self, method: &str, params: impl Display) -> (Id, String) {
        let (id, mut params) = (self.next_id(), params.to_string());
        if self.era == Some(Era::Modern) {
            for (key, value) in json::members(&self.meta).unwrap_or_default() {
                // The rest, such as a progress token, belonged to the client's request alone.
                if key.starts_with(PROTOCOL_META) {
                    json::set(&mut params, &["_meta", &key], value.get());
                }
            }
        }
        let line = compose::request(&id, method, params);
        (id, line)
    }

    /// The lines that follow a new child's handshake, listens aside.
    pub(super) fn replay(&mut self) -> Vec<String> {
        let mut lines = Vec::new();
        if self.era == Some(Era::Modern) {
            return lines;
        }
        if self.initialized {
            lines.push(compose::notification("notifications/initialized"));
        }
        if let Some(params) = self.log_level.clone() {
            lines.push(self.own_request("logging/setLevel", params).1);
        }
        for uri in self.subscriptions.clone() {
            lines.push(
                self.own_request("resources/subscribe", json!({ "uri": uri }))
                    .1,
            );
        }
        lines
    }

    /// The notifications that tell the client that everything of these kinds may have changed.
    pub(super) fn announcements(&self, kinds: &[Kind]) -> Vec<String> {
        let list_changed = |kind: &Kind| compose::notification(&kind.list_changed());
        let updated = |uri: &String| {
            let mut line = compose::notification(RESOURCE_UPDATED);
            json::set(&mut line, &["params", "uri"], &json::quote(uri));
            line
        };
        if self.era != Some(Era::Modern) {
            return kinds
                .iter()
                .map(list_changed)
                .chain(self.subscriptions.iter().map(updated))
                .collect();
        }
        let mut lines = Vec::new();
        for (id, listen) in &self.listens {
            let uris: Option<Vec<String>> = json::get(listen.filter(), &["resourceSubscriptions"]);
            let changed = kinds
                .iter()
                .filter(|kind| listen.asks_for(**kind))
                .map(list_changed);
            lines.extend(
                changed
                    .chain(uris.iter().flatten().map(updated))
                    .map(|line| tagged(line, id)),
            );
        }
        lines
    }

    /// The open listens, with their lines.
    pub(super) fn listens(&self) -> impl ExactSizeIterator<Item = (&Id, &str)> {
        self.listens.iter().map(|(id, it)| (id, it.line.as_str()))
    }

    pub(super) fn has_listen(&self, id: &Id) -> bool {
        self.listens.contains_key(id)
    }

    pub(super) fn close_listen(&mut self, id: &Id) {
        self.listens.remove(id);
    }

    pub(super) fn open_listen(&mut self, request: Request) {
        self.listens.insert(
            request.id,
            Listen {
                line: request.line,
                acknowledged: false,
            },
        );
    }

    /// A child's acknowledgement as the client is to see it: once, and with every list-changed
    /// kind that was asked for, since the proxy sends those whatever the child supports.
    pub(super) fn pass_acknowledgement(&mut self, mut line: String) -> Option<String> {
        let id = Id::at(&line, &["params", "_meta", SUBSCRIPTION_ID])?;
        let listen = self
            .listens
            .get_mut(&id)
            .filter(|listen| !listen.acknowledged)?;
        listen.acknowledged = true;
        for kind in Kind::ALL.into_iter().filter(|kind| listen.asks_for(*kind)) {
            json::set(
                &mut line,
                &["params", "notifications", &kind.filter()],
                "true",
            );
        }
        Some(line)
    }

    /// The proxy's own acknowledgements, for the listens that no child has acknowledged.
    pub(super) fn acknowledge_listens(&mut self) -> Vec<String> {
        let unacknowledged = self
            .listens
            .iter_mut()
            .filter(|(_, listen)| !listen.acknowledged);
        unacknowledged
            .map(|(id, listen)| {
                listen.acknowledged = true;
                let mut line = compose::notification(ACKNOWLEDGED);
                json::set(&mut line, &["params", "notifications"], listen.filter());
                tagged(line, id)
            })
            .collect()
    }

    fn next_id(&mut self) -> Id {
        self.own_requests += 1;
        Id::string(&format!("{}:{}", self.id_prefix, self.own_requests))
    }
}

impl Listen {
    fn filter(&self) -> &str {
        json::find(&self.line, &["params", "notifications"]).unwrap_or("{}")
    }

    fn asks_for(&self, kind: Kind) -> bool {
        json::get(self.filter(), &[&kind.filter()]) == Some(true)
    }
}

fn tagged(mut notification: String, listen: &Id) -> String {
    json::set(
        &mut notification,
        &["params", "_meta", SUBSCRIPTION_ID],
        &listen.to_string(),
    );
    notification
}
