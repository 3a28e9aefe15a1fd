//! The proxy as the server, while no child is up. A client whose handshake fails does not come back.

use std::mem;
use std::time::Instant;

use serde_json::{Value, json};

use super::ClientSide;
use super::catalog::{self, Features};
use super::held::{ClientLine, HeldLine};
use super::link::{Handshake, Link, OwnRequest, Pending};
use super::purpose::{List, Offering, Purpose};
use crate::explain::{NotUp, Refusal};
use crate::wire::compose::{self, METHOD_NOT_FOUND};
use crate::wire::{Era, Id, Message, Outcome, PROTOCOL_META, Request, Response, json};

pub(super) const LEGACY_VERSIONS: [&str; 4] =
    ["2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05"];
const MODERN_VERSION: &str = "2026-07-28";
/// The clients that are known to go on with `initialize` when their probe is refused.
const CLIENTS_THAT_FALL_BACK: [&str; 2] = ["claude-code", super::annotate::CODEX];

/// From now on the proxy answers handshakes and lists itself, those that `link` owes included.
pub(crate) fn begin(client: &mut ClientSide, link: Option<&mut Link>, why: NotUp, now: Instant) {
    client.has_stood_in = true;
    if client.standing_in.replace(why).is_some() {
        return;
    }
    if let Some(link) = link {
        for (id, pending) in link.take_all_pending() {
            let Purpose::Handshake(request) = pending.purpose else {
                continue;
            };
            // A second `initialize` may be refused, so the client's becomes the proxy's own.
            if request.method == "initialize" {
                link.own_requests.insert(id, OwnRequest::Handshake);
                link.handshake = Handshake::Sent;
            } else if link.handshake == Handshake::Sent {
                link.handshake = Handshake::NotSent;
            }
            answer_or_hold(client, HeldLine::again(*request, now));
        }
    }
    let mut held = mem::take(&mut client.held);
    while let Some(line) = held.pop_front() {
        answer_or_hold(client, line);
    }
}

/// Answers the oldest held line without a child. Returns whether there was one.
pub(crate) fn refuse_next_held(client: &mut ClientSide, why: &NotUp) -> bool {
    let Some(held) = client.held.pop_front() else {
        return false;
    };
    match held.line {
        ClientLine::Request(request) => refuse(client, &request, why),
        ClientLine::Notification(notification) => client.session.on_notification(&notification),
        ClientLine::Batch(line) => {
            let mark = client.out.mark();
            for message in Message::in_batch(&line) {
                match message {
                    Message::Request(request) => refuse(client, &request, why),
                    Message::Notification(it) => client.session.on_notification(&it),
                    Message::Response(_) | Message::Batch(_) => {}
                }
            }
            client.out.join_since(mark);
        }
    }
    true
}

fn refuse(client: &mut ClientSide, request: &Request, why: &NotUp) {
    // A client that has no list at all could not even ask the proxy what is wrong.
    let needs_list = client.listed_tools.is_empty() && List::named(&request.method).is_some();
    if !(needs_list && answer(client, request, why)) {
        client
            .out
            .refuse(&request.id, &Refusal::RestartedMidCall(why));
    }
}

/// Refuses the probes at the head of the queue, so that the client goes on to `initialize`.
pub(crate) fn refuse_held_probes(client: &mut ClientSide) {
    client.is_probe_fatal = true;
    while client.era() != Some(Era::Modern)
        && let Some(request) = client.held.front().and_then(HeldLine::request)
        && request.method == "server/discover"
    {
        client.out.client(no_discover(&request.id));
        client.held.pop_front();
    }
}

/// Queues a line for a child, unless the proxy is standing in and can deal with it.
pub(super) fn answer_or_hold(client: &mut ClientSide, held: HeldLine) {
    if let Some(why) = client.standing_in.clone() {
        match &held.line {
            ClientLine::Request(request) if answer(client, request, &why) => return,
            ClientLine::Notification(notification)
                if notification.method == "notifications/initialized" =>
            {
                return client.session.on_notification(notification);
            }
            _ => {}
        }
    }
    client.held.push_back(held);
}

pub(super) fn no_discover(id: &Id) -> String {
    compose::error(
        Some(id),
        METHOD_NOT_FOUND,
        "Method not found: server/discover",
    )
}

/// Answers `request` if that takes no child. Returns whether it did.
fn answer(client: &mut ClientSide, request: &Request, why: &NotUp) -> bool {
    let (id, era) = (&request.id, request.era());
    let answer = match Purpose::of(request) {
        Purpose::Handshake(request) if request.method == "initialize" => {
            let asked: String =
                json::get(&request.line, &["params", "protocolVersion"]).unwrap_or_default();
            let version = LEGACY_VERSIONS
                .into_iter()
                .find(|known| *known == asked)
                .unwrap_or(LEGACY_VERSIONS[0]);
            let server = json!({"name": client.settings.name, "version": "unknown"});
            let result = json!({"protocolVersion": version, "capabilities": capabilities(), "serverInfo": server});
            let answer = compose::result(id, era, result);
            client.session.accept_handshake(*request, &answer);
            client.notices.on_handshake(catalog::capabilities(&answer));
            answer
        }
        // Every server can serve the legacy era later, and with nothing lost to a bridge.
        Purpose::Handshake(_) if client.era() != Some(Era::Modern) && falls_back(request) => {
            client.out.client(no_discover(id));
            return true;
        }
        Purpose::Handshake(_) => discovered(client, request),
        Purpose::List { list, .. } => {
            let items = match list.kind {
                Offering::Tools => client.list_own_tools(None, Some(why)),
                Offering::Prompts | Offering::Resources => Vec::new(),
            };
            compose::uncached_result(id, era, list.result(items))
        }
        Purpose::SetLevel { params } => {
            client.session.log_level = Some(params);
            compose::result(id, era, json!({}))
        }
        _ => return false,
    };
    client.last_features = Some(Features::nothing());
    client.out.client(answer);
    true
}

/// The proxy's own answer to `server/discover`.
pub(super) fn discovered(client: &mut ClientSide, request: &Request) -> String {
    let result = json!({"supportedVersions": [MODERN_VERSION], "capabilities": capabilities()});
    let answer = compose::uncached_result(&request.id, request.era(), result);
    client.notices.on_handshake(catalog::capabilities(&answer));
    answer
}

fn falls_back(probe: &Request) -> bool {
    let path = [&*format!("{PROTOCOL_META}clientInfo"), "name"];
    let is_known = |name: String| CLIENTS_THAT_FALL_BACK.contains(&&*name);
    let meta = probe.modern_meta();
    meta.is_none_or(|meta| json::get(meta, &path).is_some_and(is_known))
}

/// Makes an empty success of a child's "method not found", if the client was told that the server has
/// that capability, by the stand-in or by earlier code.
pub(super) fn keep_claim(
    client: &ClientSide,
    link: &Link,
    request: &Pending,
    answer: &mut Response,
) {
    let (capability, result) = match request.purpose {
        Purpose::SetLevel { .. } => ("logging", json!({})),
        Purpose::Subscribe { .. } | Purpose::Unsubscribe { .. } => {
            ("resources.subscribe", json!({}))
        }
        Purpose::Complete => ("completions", json!({"completion": {"values": []}})),
        _ => return,
    };
    if let (Some(id), Some(era)) = (&answer.id, client.era())
        && answer.error_code() == Some(METHOD_NOT_FOUND)
        && client.notices.client_knows_of(capability)
        && !link.features.capabilities().any(|it| it == capability)
    {
        (answer.line, answer.outcome) = (compose::result(id, era, result), Outcome::Complete);
    }
}

/// Clients read capabilities once, so whatever the child may turn out to have is claimed now.
fn capabilities() -> Value {
    let mut capabilities = json!({"logging": {}, "completions": {}});
    for kind in Offering::ALL {
        capabilities[kind.name()] = json!({"listChanged": true});
    }
    capabilities["resources"]["subscribe"] = true.into();
    capabilities
}
