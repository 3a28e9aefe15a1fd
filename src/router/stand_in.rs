//! The proxy as the server, until a first child is up: a client whose handshake fails does not
//! come back.

use std::mem;
use std::time::Instant;

use serde_json::{Value, json};

use super::Router;
use super::held::{ClientLine, HeldLine};
use super::link::{Offer, Own, Readiness};
use super::purpose::{Kind, Purpose};
use crate::wire::compose::{self, METHOD_NOT_FOUND};
use crate::wire::{Era, Id, Request, json};

const LEGACY_VERSIONS: [&str; 4] = ["2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05"];
const MODERN_VERSION: &str = "2026-07-28";

impl Router {
    /// From now on the proxy answers handshakes and lists itself, with `trouble` as the reason.
    pub(crate) fn stand_in(&mut self, now: Instant, trouble: String) {
        if self.standing_in.replace(trouble).is_some() {
            return;
        }
        let unanswered = self
            .links
            .candidate
            .as_mut()
            .map(|link| link.work.take_all());
        for (id, pending) in unanswered.into_iter().flatten() {
            let Purpose::Handshake(request) = pending.purpose else {
                continue;
            };
            if let Some(link) = &mut self.links.candidate {
                // A second `initialize` may be refused, so the client's stays as the greeting.
                if request.method == "initialize" {
                    link.own.insert(id, Own::Greeting);
                    link.readiness = Readiness::Greeted;
                } else {
                    link.readiness = Readiness::AwaitingClient;
                }
            }
            self.hold(HeldLine {
                line: ClientLine::Request(*request),
                since: now,
                stamp: 0,
            });
        }
        let mut held = mem::take(&mut self.held);
        while let Some(line) = held.pop_front() {
            self.hold(line);
        }
    }

    pub(crate) fn stand_down(&mut self) {
        self.standing_in = None;
    }

    /// Queues a line for a child, unless the proxy deals with it as a stand-in.
    pub(super) fn hold(&mut self, held: HeldLine) {
        if let Some(trouble) = self.standing_in.clone() {
            match &held.line {
                ClientLine::Request(request) => {
                    if let Some(answer) = self.answer_alone(request, &trouble) {
                        return self.out.client(answer);
                    }
                }
                ClientLine::Notification(notification)
                    if notification.method == "notifications/initialized" =>
                {
                    return self.note_initialized(notification);
                }
                ClientLine::Notification(_) | ClientLine::Batch(_) => {}
            }
        }
        self.held.push_back(held);
    }

    pub(super) fn answer_alone(&mut self, request: &Request, trouble: &str) -> Option<String> {
        let (id, era) = (&request.id, request.era());
        let answer = match Purpose::of(request) {
            Purpose::Handshake(request) if request.method == "initialize" => {
                let asked: String =
                    json::get(&request.line, &["params", "protocolVersion"]).unwrap_or_default();
                let version = LEGACY_VERSIONS
                    .into_iter()
                    .find(|known| *known == asked)
                    .unwrap_or(LEGACY_VERSIONS[0]);
                self.session.accept_handshake(*request);
                let server = json!({"name": self.settings.name, "version": "unknown"});
                let result = json!({"protocolVersion": version, "capabilities": capabilities(), "serverInfo": server});
                compose::result(id, era, result)
            }
            Purpose::Handshake(_) if self.session.era == Some(Era::Modern) => {
                let result =
                    json!({"supportedVersions": [MODERN_VERSION], "capabilities": capabilities()});
                compose::uncached_result(id, era, result)
            }
            // Every server can serve the legacy era later; a modern answer would strand some.
            Purpose::Handshake(_) => return Some(no_discover(id)),
            Purpose::List { list, .. } => {
                let items = if list.kind == Kind::Tools {
                    self.give_own_tools(Some(trouble))
                } else {
                    Vec::new()
                };
                compose::uncached_result(id, era, list.result(items))
            }
            Purpose::SetLevel { params } => {
                self.session.log_level = Some(params);
                compose::result(id, era, json!({}))
            }
            _ => return None,
        };
        self.last_offer = Some(Offer::nothing());
        Some(answer)
    }
}

pub(super) fn no_discover(id: &Id) -> String {
    compose::error(
        Some(id),
        METHOD_NOT_FOUND,
        "Method not found: server/discover",
    )
}

/// Clients read capabilities once, so whatever the child may turn out to have is claimed now.
fn capabilities() -> Value {
    let mut capabilities = json!({"logging": {}});
    for kind in Kind::ALL {
        capabilities[kind.name()] = json!({"listChanged": true});
    }
    capabilities
}
