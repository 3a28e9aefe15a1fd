//! Serves a modern client from a server that has turned out to speak only the legacy era.
//!
//! That happens after a broken first start: a client that is pinned to the modern era probes just as
//! one that would fall back does, so the proxy had to accept before it could ask the server.

use serde_json::json;

use super::link::{Link, OwnRequest};
use super::{ClientSide, stand_in};
use crate::wire::{Era, PROTOCOL_META, Request, Response, json};

/// Whether the session is modern on the proxy's word alone.
pub(super) fn is_allowed(client: &ClientSide) -> bool {
    let is_unproven = client.era() == Some(Era::Modern) && !client.session.requires_handshake();
    client.has_stood_in && is_unproven
}

/// Offers a child `initialize` in place of `server/discover`, if that is allowed. Returns whether it did.
pub(super) fn begin(client: &mut ClientSide, link: &mut Link) -> bool {
    if !is_allowed(client) {
        return false;
    }
    // A modern client answers no requests, so the server is told of no capabilities.
    let name = client.session.client_name().unwrap_or_default();
    let params = json!({
        "protocolVersion": stand_in::LEGACY_VERSIONS[0],
        "capabilities": {},
        "clientInfo": {"name": name, "version": "unknown"},
    });
    let (id, line) = client.session.bare_request("initialize", params);
    link.own_requests.insert(id, OwnRequest::Bridge);
    client.out.child(link.generation, line);
    true
}

/// The line of `request` without the members of `_meta` that mark it as modern.
pub(super) fn legacy_line(request: &Request) -> String {
    let mut line = request.line.clone();
    if let Some(mut meta) = request.modern_meta().and_then(json::members) {
        meta.retain(|key, _| !key.starts_with(PROTOCOL_META));
        let meta = serde_json::to_string(&meta).unwrap_or_default();
        json::set(&mut line, &["params", "_meta"], &meta);
    }
    line
}

/// Adds what a modern client demands of a result.
pub(super) fn modernise(answer: &mut Response, is_cacheable: bool) {
    json::set(&mut answer.line, &["result", "resultType"], r#""complete""#);
    if is_cacheable {
        json::set(&mut answer.line, &["result", "ttlMs"], "0");
        json::set(&mut answer.line, &["result", "cacheScope"], r#""private""#);
    }
}
