//! What can be learnt from a line that cannot be forwarded, so that no request waits on it.

use std::fmt;

use serde::Deserializer;
use serde::de::{IgnoredAny, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::{Id, Message, json};

/// How far from the end of a line its id is looked for.
pub(super) const EDGE: usize = 4096;

/// The top-level members that could be read at the two ends of a line.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct PartialEnvelope {
    pub(crate) id: Option<Id>,
    pub(crate) is_request: bool,
    pub(crate) is_response: bool,
    /// Without this mark, the line may be a debug print that merely has an `id`.
    pub(crate) is_json_rpc: bool,
}

impl PartialEnvelope {
    pub(crate) fn of(line: &str) -> Self {
        // A stray print may have run into the line's start.
        let line = trailing_object(line)
            .filter(|_| !line.starts_with('{'))
            .unwrap_or(line);
        Self::of_ends(
            line,
            &line[line.ceil_char_boundary(line.len().saturating_sub(EDGE))..],
        )
    }

    pub(super) fn of_ends(head: &str, tail: &str) -> Self {
        let mut envelope = Self::default();
        let head = head.trim_start_matches('\u{feff}');
        // The error is expected: the members before it have been noted.
        let _ = serde_json::Deserializer::from_str(head).deserialize_map(&mut envelope);
        // What follows a comma is an object's end only if that comma is at the top level.
        for (comma, _) in tail.rmatch_indices(',') {
            if envelope.is_whole() {
                break;
            }
            let end = format!("{{{}", &tail[comma + 1..]);
            if serde_json::from_str::<IgnoredAny>(&end).is_ok() {
                let _ = serde_json::Deserializer::from_str(&end).deserialize_map(&mut envelope);
            }
        }
        envelope
    }

    /// Whether enough is known to fail the request that the line belongs to.
    pub(super) fn is_whole(&self) -> bool {
        self.id.is_some() && self.is_json_rpc && (self.is_request || self.is_response)
    }
}

impl<'de> Visitor<'de> for &mut PartialEnvelope {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        while let Some(key) = map.next_key::<String>()? {
            self.is_request |= key == "method" || key == "params";
            self.is_response |= key == "result" || key == "error";
            self.is_json_rpc |= key == "jsonrpc";
            let value: &RawValue = map.next_value()?;
            if key == "id" && self.id.is_none() {
                self.id = Id::parse(value.get());
            }
        }
        Ok(())
    }
}

/// The whole messages at the two ends of a line that a stray print has run into.
pub(crate) fn glued_messages(line: &str) -> Vec<Message> {
    let values = serde_json::Deserializer::from_str(line).into_iter::<&RawValue>();
    let leading = values.map_while(Result::ok).map(RawValue::get);
    let mut objects: Vec<&str> = leading.take_while(|value| value.starts_with('{')).collect();
    let rest = objects.last().map_or(0, |last| json::span(line, last).end);
    objects.extend(trailing_object(&line[rest..]));
    let message = |object| Message::from_text(format!("{object}\n")).ok();
    objects.into_iter().filter_map(message).collect()
}

/// The balanced `{...}` that `text` ends with. Read backwards, what precedes it does not matter.
pub(super) fn trailing_object(text: &str) -> Option<&str> {
    let text = Some(text.trim_end()).filter(|text| text.ends_with('}'))?;
    let bytes = text.as_bytes();
    let is_escaped = |at: usize| {
        bytes[..at]
            .iter()
            .rev()
            .take_while(|&&byte| byte == b'\\')
            .count()
            % 2
            == 1
    };
    let (mut depth, mut in_string) = (0_usize, false);
    for (at, byte) in bytes.iter().enumerate().rev() {
        match byte {
            b'"' if !is_escaped(at) => in_string = !in_string,
            b'}' if !in_string => depth += 1,
            b'{' if !in_string && depth == 1 => return Some(&text[at..]),
            b'{' if !in_string => depth -= 1,
            _ => {}
        }
    }
    None
}
