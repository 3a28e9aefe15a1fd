//! The envelope of a line: what routing needs to know, read in one pass.

use std::borrow::{Borrow, BorrowMut};
use std::fmt;
use std::ops::Range;
use std::str::Utf8Error;

use serde::de::value::MapAccessDeserializer;
use serde::de::{IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use super::{Id, json};

/// A JSON-RPC line. Each kind keeps its `line`, newline included, which is what gets forwarded.
#[derive(Debug, PartialEq)]
pub(crate) enum Message {
    Request(Request),
    Notification(Notification),
    Response(Response),
    Batch(String),
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Request {
    pub(crate) id: Id,
    pub(crate) method: String,
    /// `params.name`: the tool or prompt.
    pub(crate) name: Option<String>,
    pub(crate) line: String,
    modern_meta: Option<Range<usize>>,
}

#[derive(Debug, PartialEq)]
pub(crate) struct Notification {
    pub(crate) method: String,
    pub(crate) line: String,
}

#[derive(Debug, PartialEq)]
pub(crate) struct Response {
    /// `None` for the null id of a parse error.
    pub(crate) id: Option<Id>,
    pub(crate) outcome: Outcome,
    /// The result has a `ttlMs` other than 0.
    pub(crate) has_lifetime: bool,
    pub(crate) line: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Outcome {
    Complete,
    Error,
    /// The work goes on as a task.
    Task,
    /// The client is to send the request again, with more input.
    InputRequired,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Era {
    /// 2024-11-05 to 2025-11-25: a session opens with `initialize`.
    Legacy,
    /// 2026-07-28: each request says in its `_meta` who is asking.
    Modern,
}

/// What it means to send a request with some method.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum MethodKind {
    Handshake,
    /// Sending it twice does no more than sending it once.
    Harmless,
    /// It stays open for good.
    Stream,
    Work,
}

impl MethodKind {
    pub(crate) fn of(method: &str) -> Self {
        match method {
            "initialize" | "server/discover" => Self::Handshake,
            "subscriptions/listen" | "events/stream" => Self::Stream,
            "ping" | "logging/setLevel" | "resources/subscribe" => Self::Harmless,
            "tools/list" | "prompts/list" | "resources/list" | "resources/templates/list" => {
                Self::Harmless
            }
            _ => Self::Work,
        }
    }
}

/// A line that is not JSON-RPC.
#[derive(Debug)]
pub(crate) struct Unparsed {
    /// The line, with U+FFFD for any bytes that are not UTF-8.
    pub(crate) text: String,
    pub(crate) error: ParseError,
}

#[derive(Debug)]
pub(crate) enum ParseError {
    NotUtf8(Utf8Error),
    NotJson(serde_json::Error),
    NotJsonRpc,
}

impl fmt::Display for ParseError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NotUtf8(error) => write!(f, "it is not UTF-8 at byte {}", error.valid_up_to()),
            Self::NotJson(error) => write!(f, "it is not valid JSON ({error})"),
            Self::NotJsonRpc => f.write_str("it is not a JSON-RPC 2.0 message"),
        }
    }
}

impl Message {
    pub(crate) fn parse(line: Vec<u8>) -> Result<Self, Unparsed> {
        match String::from_utf8(line) {
            Ok(line) => Self::from_text(line),
            Err(error) => Err(Unparsed {
                error: ParseError::NotUtf8(error.utf8_error()),
                text: String::from_utf8_lossy(error.as_bytes()).into_owned(),
            }),
        }
    }

    pub(crate) fn from_text(line: String) -> Result<Self, Unparsed> {
        let read = if line.trim_start().starts_with('[') {
            serde_json::from_str::<Vec<Object<Envelope>>>(&line).map(|batch| {
                let is_message = |item: &Object<Envelope>| item.0.is_json_rpc();
                (!batch.is_empty() && batch.iter().all(is_message))
                    .then(|| Self::Batch(String::new()))
            })
        } else {
            serde_json::from_str::<Object<Envelope>>(&line)
                .map(|envelope| envelope.0.message(&line))
        };
        let error = match read {
            Ok(Some(mut message)) => {
                *message.line_mut() = line;
                return Ok(message);
            }
            Ok(None) => ParseError::NotJsonRpc,
            Err(error) => ParseError::NotJson(error),
        };
        Err(Unparsed { text: line, error })
    }

    /// The messages in the line of a [`Self::Batch`].
    pub(crate) fn in_batch(line: &str) -> Vec<Self> {
        let items: Vec<&RawValue> = serde_json::from_str(line).unwrap_or_default();
        let message = |item: &RawValue| Self::from_text(format!("{item}\n")).ok();
        items.into_iter().filter_map(message).collect()
    }

    /// The ids that are owed an answer.
    pub(crate) fn request_ids(&self) -> Vec<Id> {
        match self {
            Self::Request(request) => vec![request.id.clone()],
            Self::Batch(line) => Self::in_batch(line)
                .iter()
                .flat_map(Self::request_ids)
                .collect(),
            Self::Notification(_) | Self::Response(_) => Vec::new(),
        }
    }

    /// Empty for an answer or a batch.
    pub(crate) fn method(&self) -> &str {
        match self {
            Self::Request(Request { method, .. })
            | Self::Notification(Notification { method, .. }) => method,
            Self::Response(_) | Self::Batch(_) => "",
        }
    }

    pub(crate) fn line(&self) -> &String {
        let (Self::Request(Request { line, .. })
        | Self::Notification(Notification { line, .. })
        | Self::Response(Response { line, .. })
        | Self::Batch(line)) = self;
        line
    }

    pub(crate) fn as_bytes(&self) -> &[u8] {
        self.line().as_bytes()
    }

    pub(crate) fn len(&self) -> usize {
        self.line().len()
    }

    pub(crate) fn into_line(mut self) -> String {
        std::mem::take(self.line_mut())
    }

    /// The kind, method, id and size, with nothing of the body: for the debug log.
    pub(crate) fn outline(&self) -> String {
        match self {
            Self::Request(it) => {
                format!("request {} {:?}, {} bytes", it.id, it.method, it.line.len())
            }
            Self::Notification(it) => format!("{:?}, {} bytes", it.method, it.line.len()),
            Self::Response(it) => {
                let id = it.id.as_ref().map_or("null".to_owned(), Id::to_string);
                format!("answer {id} ({:?}), {} bytes", it.outcome, it.line.len())
            }
            Self::Batch(line) => format!("a batch, {} bytes", line.len()),
        }
    }

    fn line_mut(&mut self) -> &mut String {
        match self {
            Self::Request(Request { line, .. })
            | Self::Notification(Notification { line, .. })
            | Self::Response(Response { line, .. })
            | Self::Batch(line) => line,
        }
    }
}

impl Borrow<String> for Message {
    fn borrow(&self) -> &String {
        self.line()
    }
}

impl BorrowMut<String> for Message {
    fn borrow_mut(&mut self) -> &mut String {
        self.line_mut()
    }
}

impl Request {
    /// `params._meta`, if it names a protocol version as modern requests do.
    pub(crate) fn modern_meta(&self) -> Option<&str> {
        self.line.get(self.modern_meta.clone()?)
    }

    /// The era in whose shape this request must be answered.
    pub(crate) fn era(&self) -> Era {
        if self.modern_meta.is_some() {
            Era::Modern
        } else {
            Era::Legacy
        }
    }
}

impl Response {
    pub(crate) fn is_error(&self) -> bool {
        self.outcome == Outcome::Error
    }

    pub(crate) fn error_code(&self) -> Option<i64> {
        json::get(&self.line, &["error", "code"])
    }
}

/// Values stay raw, so that lone surrogates, huge numbers and deep nesting pass through.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Envelope<'a> {
    #[serde(borrow)]
    jsonrpc: Option<&'a RawValue>,
    #[serde(deserialize_with = "present")]
    id: Option<&'a RawValue>,
    method: Option<String>,
    params: Object<Params<'a>>,
    #[serde(deserialize_with = "present")]
    result: Option<Object<ResultHead<'a>>>,
    error: Option<IgnoredAny>,
}

#[derive(Default, Deserialize)]
struct Params<'a> {
    #[serde(borrow)]
    name: Option<&'a RawValue>,
    #[serde(rename = "_meta")]
    meta: Option<&'a RawValue>,
}

#[derive(Default, Deserialize)]
struct Meta {
    #[serde(rename = "io.modelcontextprotocol/protocolVersion")]
    protocol_version: Option<IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct ResultHead<'a> {
    #[serde(borrow)]
    result_type: Option<&'a RawValue>,
    ttl_ms: Option<&'a RawValue>,
    task: Option<IgnoredAny>,
}

impl Envelope<'_> {
    fn is_json_rpc(&self) -> bool {
        self.jsonrpc
            .is_some_and(|version| version.get() == r#""2.0""#)
    }

    /// The message that this is the envelope of, with its `line` still to be moved in from `text`.
    fn message(self, text: &str) -> Option<Message> {
        if !self.is_json_rpc() {
            return None;
        }
        let line = String::new();
        let id = self.id.and_then(|id| Id::parse(id.get()));
        let Some(method) = self.method else {
            let outcome = match (&self.error, &self.result) {
                (Some(_), _) => Outcome::Error,
                (None, result) => result.as_ref()?.0.outcome(),
            };
            let lifetime = self.result.and_then(|result| result.0.ttl_ms);
            let has_lifetime = lifetime.is_some_and(|ttl| ttl.get() != "0");
            return Some(Message::Response(Response {
                id,
                outcome,
                has_lifetime,
                line,
            }));
        };
        // Some libraries write a notification's missing id as null.
        if self
            .id
            .is_none_or(|id| id.get() == "null" && method.starts_with("notifications/"))
        {
            return Some(Message::Notification(Notification { method, line }));
        }
        let Params { name, meta } = self.params.0;
        let is_modern = |meta: &&str| {
            serde_json::from_str::<Object<Meta>>(meta)
                .is_ok_and(|meta| meta.0.protocol_version.is_some())
        };
        Some(Message::Request(Request {
            id: id?,
            method,
            name: name.and_then(|name| serde_json::from_str(name.get()).ok()),
            modern_meta: meta
                .map(RawValue::get)
                .filter(is_modern)
                .map(|meta| json::span(text, meta)),
            line,
        }))
    }
}

impl ResultHead<'_> {
    fn outcome(&self) -> Outcome {
        match self.result_type.map(RawValue::get) {
            Some(r#""input_required""#) => Outcome::InputRequired,
            Some(r#""task""#) => Outcome::Task,
            _ if self.task.is_some() => Outcome::Task,
            _ => Outcome::Complete,
        }
    }
}

/// Tells a member that is `null` from one that is missing.
fn present<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    value: D,
) -> Result<Option<T>, D::Error> {
    T::deserialize(value).map(Some)
}

/// A `T` read from an object, or the default `T` for any other JSON value.
#[derive(Default)]
struct Object<T>(T);

impl<'de, T: Deserialize<'de> + Default> Deserialize<'de> for Object<T> {
    fn deserialize<D: Deserializer<'de>>(value: D) -> Result<Self, D::Error> {
        value.deserialize_any(Self::default())
    }
}

macro_rules! ignore_scalars {
    ($($visit:ident($($scalar:ty)?)),*) => {
        $(fn $visit<E>(self $(, _: $scalar)?) -> Result<Self, E> { Ok(self) })*
    };
}

impl<'de, T: Deserialize<'de>> Visitor<'de> for Object<T> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("any JSON value")
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Self, A::Error> {
        T::deserialize(MapAccessDeserializer::new(map)).map(Self)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<Self, A::Error> {
        IgnoredAny.visit_seq(items).map(|_| self)
    }

    ignore_scalars!(
        visit_unit(),
        visit_bool(bool),
        visit_i64(i64),
        visit_u64(u64),
        visit_f64(f64),
        visit_str(&str)
    );
}
