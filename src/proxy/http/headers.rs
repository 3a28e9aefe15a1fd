//! The headers that MCP adds to a request: the session, the version, and the modern era's copies of
//! parts of the body.

use std::collections::HashMap;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use hyper::HeaderMap;
use hyper::header::{HeaderName, HeaderValue};
use serde_json::Value;
use serde_json::value::RawValue;

use crate::wire::{Era, Message, PROTOCOL_META, Request, json};

pub(super) const SESSION_ID: &str = "mcp-session-id";
const VERSION: &str = "mcp-protocol-version";

/// What the server's answers so far have said that later requests must carry.
#[derive(Default)]
pub(super) struct McpHeaders {
    session_id: Option<HeaderValue>,
    version: Option<HeaderValue>,
    /// `None` until `initialize` is answered, or a modern request is sent.
    era: Option<Era>,
    /// For each tool, the arguments that its schema marks with `x-mcp-header`.
    parameters: HashMap<String, Vec<Parameter>>,
}

struct Parameter {
    path: Vec<String>,
    header: HeaderName,
}

impl McpHeaders {
    pub(super) fn is_modern(&self) -> bool {
        self.era == Some(Era::Modern)
    }

    pub(super) fn set_session(&mut self, id: Option<HeaderValue>) {
        self.session_id = id;
    }

    /// Takes in the answer to a request with this method.
    pub(super) fn learn(&mut self, method: &str, answer: &str) {
        match method {
            "initialize"
                if let Some(version) =
                    json::get::<String>(answer, &["result", "protocolVersion"]) =>
            {
                (self.version, self.era) = (version.parse().ok(), Some(Era::Legacy));
            }
            "tools/list" if self.era != Some(Era::Legacy) => {
                let tools = json::find(answer, &["result", "tools"]).unwrap_or_default();
                for tool in serde_json::from_str::<Vec<&RawValue>>(tools).unwrap_or_default() {
                    let schema = json::get(tool.get(), &["inputSchema"]).unwrap_or_default();
                    if let Some(name) = json::get(tool.get(), &["name"]) {
                        self.parameters.insert(name, parameters(&schema, &[]));
                    }
                }
            }
            _ => {}
        }
    }

    /// The headers of a request with no body.
    pub(super) fn of_session(&self) -> HeaderMap {
        let pairs = [(SESSION_ID, &self.session_id), (VERSION, &self.version)];
        let known = pairs
            .into_iter()
            .filter_map(|(name, value)| Some((HeaderName::from_static(name), value.clone()?)));
        known.collect()
    }

    pub(super) fn of(&mut self, message: &Message) -> HeaderMap {
        match message {
            Message::Request(request) if request.method == "initialize" => HeaderMap::new(),
            Message::Request(request)
                if self.era != Some(Era::Legacy)
                    && let Some(meta) = request.modern_meta() =>
            {
                let version: String =
                    json::get(meta, &[&format!("{PROTOCOL_META}protocolVersion")])
                        .unwrap_or_default();
                (self.version, self.era) = (Some(encode(&version)), Some(Era::Modern));
                let mut headers = self.copies(request);
                headers.insert(VERSION, encode(&version));
                headers
            }
            Message::Notification(notification) if self.is_modern() => {
                let mut headers = self.of_session();
                headers.insert("mcp-method", encode(&notification.method));
                headers
            }
            _ => self.of_session(),
        }
    }

    fn copies(&self, request: &Request) -> HeaderMap {
        let param = |key| json::get::<String>(&request.line, &["params", key]);
        let name = match request.method.as_str() {
            "tools/call" | "prompts/get" => request.name.clone(),
            "resources/read" => param("uri"),
            method if method.starts_with("tasks/") => param("taskId"),
            _ => None,
        };
        let mut headers = HeaderMap::new();
        headers.insert("mcp-method", encode(&request.method));
        let Some(name) = name else { return headers };
        headers.insert("mcp-name", encode(&name));
        if request.method != "tools/call" {
            return headers;
        }
        for Parameter { path, header } in self.parameters.get(&name).into_iter().flatten() {
            let path: Vec<&str> = ["params", "arguments"]
                .into_iter()
                .chain(path.iter().map(String::as_str))
                .collect();
            let text = match json::get(&request.line, &path) {
                Some(Value::String(text)) => text,
                Some(value @ (Value::Number(_) | Value::Bool(_))) => value.to_string(),
                _ => continue,
            };
            // Only a schema with tens of thousands of marks can fill the map.
            let _ = headers.try_insert(header, encode(&text));
        }
        headers
    }
}

/// The marked properties that can be reached from `schema` through `properties` alone.
fn parameters(schema: &Value, path: &[String]) -> Vec<Parameter> {
    let mut found = Vec::new();
    for (key, property) in schema["properties"].as_object().into_iter().flatten() {
        let path = [path, std::slice::from_ref(key)].concat();
        found.extend(parameters(property, &path));
        let header = property["x-mcp-header"]
            .as_str()
            .and_then(|name| format!("mcp-param-{name}").parse().ok());
        found.extend(header.map(|header| Parameter { path, header }));
    }
    found
}

/// `text` as it is, or in Base64 if a header could not carry it unchanged.
fn encode(text: &str) -> HeaderValue {
    let is_plain = text.bytes().all(|byte| matches!(byte, b' '..=b'~')) && text.trim() == text;
    let looks_encoded = text.starts_with("=?base64?") && text.ends_with("?=");
    let value = if is_plain && !looks_encoded {
        text.parse()
    } else {
        format!("=?base64?{}?=", BASE64_STANDARD.encode(text)).parse()
    };
    value.unwrap_or(HeaderValue::from_static(""))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_modern_call_mirrors_its_name_and_marked_arguments() {
        let marked = |name: &str| json!({"x-mcp-header": name});
        let properties = json!({"a": marked("A"), "n": marked("N"), "gone": marked("Gone"), "deep": {"properties": {"b": marked("B")}}});
        let mut known = McpHeaders::default();
        known.learn("tools/list", &json!({"result": {"tools": [{"name": "é", "inputSchema": {"properties": properties}}]}}).to_string());
        let params = json!({
            "name": "é",
            "arguments": {"a": "x\r\nInjected: 1", "n": 42, "gone": null, "deep": {"b": true}},
            "_meta": {"io.modelcontextprotocol/protocolVersion": "2026-07-28"},
        });
        let call = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params});
        let headers = known.of(&Message::from_text(call.to_string()).unwrap());
        let mut lines: Vec<_> = headers
            .iter()
            .map(|(name, value)| format!("{name}: {}", value.to_str().unwrap()))
            .collect();
        lines.sort();
        assert_eq!(
            lines,
            [
                "mcp-method: tools/call",
                "mcp-name: =?base64?w6k=?=",
                "mcp-param-a: =?base64?eA0KSW5qZWN0ZWQ6IDE=?=",
                "mcp-param-b: true",
                "mcp-param-n: 42",
                "mcp-protocol-version: 2026-07-28",
            ]
        );
    }
}
