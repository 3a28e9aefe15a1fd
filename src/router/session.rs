//! What the client has told the server that a new child must be told again.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::json;

use super::purpose::Kind;
use crate::wire::{Era, Id, PROTOCOL_META, Request, SUBSCRIPTION_ID, compose, json};

pub(super) const ACKNOWLEDGED: &str = "notifications/subscriptions/acknowledged";
const RESOURCE_UPDATED: &str = "notifications/resources/updated";

#[derive(Default)]
pub(super) struct Session {
    /// `None` until a handshake succeeds or a modern request comes.
    pub(super) era: Option<Era>,
    /// The last `initialize` line that was accepted.
    initialize: String,
    /// The `_meta` of the last modern request.
    meta: String,
    /// Some child has answered `server/discover`, which a server need not implement.
    pub(super) discover_works: bool,
    pub(super) initialized: bool,
    /// The `params` of the last `logging/setLevel` that succeeded.
    pub(super) log_level: Option<String>,
    pub(super) subscriptions: BTreeSet<String>,
    pub(super) listens: BTreeMap<Id, Listen>,
}

/// An open `subscriptions/listen`. No client listens again promptly, so it never ends.
pub(super) struct Listen {
    pub(super) line: String,
    acknowledged: bool,
}

impl Session {
    /// Whether a child may be sent requests. Some exit on one that comes before `initialized`.
    pub(super) fn is_open(&self) -> bool {
        match self.era {
            Some(Era::Legacy) => self.initialized,
            era => era.is_some(),
        }
    }

    pub(super) fn observe(&mut self, request: &Request) {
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

    /// The request that opens this session on a new child.
    pub(super) fn greeting(&self, id: &Id) -> String {
        if self.era == Some(Era::Modern) {
            return self.own_request(id, "server/discover", "{}".to_owned());
        }
        let mut line = self.initialize.clone();
        json::set(&mut line, &["id"], &id.to_string());
        line
    }

    /// A request of the proxy's own, made in the client's name.
    pub(super) fn own_request(&self, id: &Id, method: &str, mut params: String) -> String {
        if self.era == Some(Era::Modern) {
            // The rest, such as a progress token, belonged to the client's request alone.
            let meta = json::members(&self.meta).unwrap_or_default();
            for (key, value) in meta
                .iter()
                .filter(|(key, _)| key.starts_with(PROTOCOL_META))
            {
                json::set(&mut params, &["_meta", key], value.get());
            }
        }
        compose::request(id, method, params)
    }

    /// The lines that bring a greeted child up to date.
    pub(super) fn replay(&self, mut next_id: impl FnMut() -> Id) -> Vec<String> {
        if self.era == Some(Era::Modern) {
            return self
                .listens
                .values()
                .map(|listen| listen.line.clone())
                .collect();
        }
        let mut lines = Vec::from_iter(
            self.initialized
                .then(|| compose::notification("notifications/initialized")),
        );
        lines.extend(
            self.log_level
                .iter()
                .map(|params| compose::request(&next_id(), "logging/setLevel", params)),
        );
        let subscribe =
            |uri| compose::request(&next_id(), "resources/subscribe", json!({ "uri": uri }));
        lines.extend(self.subscriptions.iter().map(subscribe));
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
