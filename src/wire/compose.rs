//! The lines that the proxy writes itself, each with its newline.

use std::fmt::Display;

use serde_json::{Value, json};

use super::json::quote;
use super::{Era, Id};

pub(crate) const PARSE_ERROR: i64 = -32700;
pub(crate) const INVALID_REQUEST: i64 = -32600;
pub(crate) const METHOD_NOT_FOUND: i64 = -32601;
pub(crate) const INVALID_PARAMS: i64 = -32602;
pub(crate) const INTERNAL_ERROR: i64 = -32603;
pub(crate) const UNSUPPORTED_VERSION: i64 = -32022;

/// `params` displays as JSON.
pub(crate) fn request(id: &Id, method: &str, params: impl Display) -> String {
    format!(
        "{{\"jsonrpc\":\"2.0\",\"id\":{id},\"method\":{},\"params\":{params}}}\n",
        quote(method)
    )
}

/// A notification without `params`; [`super::json::set`] adds them.
pub(crate) fn notification(method: &str) -> String {
    format!("{{\"jsonrpc\":\"2.0\",\"method\":{}}}\n", quote(method))
}

pub(crate) fn batch(lines: impl IntoIterator<Item = String>) -> String {
    let messages = Vec::from_iter(lines.into_iter().map(|line| line.trim().to_owned()));
    format!("[{}]\n", messages.join(","))
}

pub(crate) fn cancelled(id: &Id, reason: &str) -> String {
    let mut line = notification("notifications/cancelled");
    super::json::set(&mut line, &["params", "requestId"], &id.to_string());
    super::json::set(&mut line, &["params", "reason"], &quote(reason));
    line
}

/// `result` is an object. Modern clients reject one that has no `resultType`.
pub(crate) fn result(id: &Id, era: Era, mut result: Value) -> String {
    if era == Era::Modern {
        result["resultType"] = "complete".into();
    }
    format!("{{\"jsonrpc\":\"2.0\",\"id\":{id},\"result\":{result}}}\n")
}

/// A result of a kind for which modern clients demand the cache fields.
pub(crate) fn uncached_result(id: &Id, era: Era, mut body: Value) -> String {
    if era == Era::Modern {
        body["ttlMs"] = 0.into();
        body["cacheScope"] = "private".into();
    }
    result(id, era, body)
}

pub(crate) fn tool_result(id: &Id, era: Era, outcome: Result<String, String>) -> String {
    let (is_error, Ok(text) | Err(text)) = (outcome.is_err(), outcome);
    result(
        id,
        era,
        json!({"content": [{"type": "text", "text": text}], "isError": is_error}),
    )
}

/// With no id, the error is for a line in which none could be found.
pub(crate) fn error(id: Option<&Id>, code: i64, message: &str) -> String {
    let id: &dyn Display = match id {
        Some(id) => id,
        None => &"null",
    };
    format!(
        "{{\"jsonrpc\":\"2.0\",\"id\":{id},\"error\":{{\"code\":{code},\"message\":{}}}}}\n",
        quote(message)
    )
}
