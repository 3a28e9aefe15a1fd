//! The tools' arguments. Models write numbers as strings often enough that those are accepted.

use schemars::JsonSchema;
use serde::de::{DeserializeOwned, Error};
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use crate::devserver::log::MAX_LINES;

#[derive(JsonSchema)]
pub(super) struct Nothing {}

#[derive(Deserialize, JsonSchema)]
pub(super) struct Named {
    /// The process's name, as list_processes gives it.
    pub(super) name: String,
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct WaitFor {
    /// The process's name, as list_processes gives it.
    pub(super) name: String,
    /// The cursor of a reply from before the edit.
    #[serde(default, deserialize_with = "since")]
    pub(super) since: Option<u64>,
    /// A path to request from its server, such as /about. A server error there is a failure.
    pub(super) path: Option<String>,
    /// Milliseconds to wait. The default is the process's ready.timeout, or 30000.
    #[serde(default, deserialize_with = "timeout")]
    pub(super) timeout: Option<u64>,
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct Logs {
    /// The process's name, as list_processes gives it.
    pub(super) name: String,
    /// Only the last this many lines.
    #[serde(default, deserialize_with = "lines")]
    #[schemars(range(min = 1, max = MAX_LINES))]
    pub(super) lines: Option<u64>,
    /// Only lines after this cursor, from an earlier reply; 0 reads from the start.
    #[serde(default, deserialize_with = "since")]
    pub(super) since: Option<u64>,
    /// Only lines that match this case-insensitive regular expression.
    pub(super) grep: Option<String>,
}

pub(super) fn parse<T: DeserializeOwned>(arguments: &Value) -> Result<T, String> {
    if arguments["name"].as_str().unwrap_or("").trim().is_empty() {
        return Err("Process name must be a non-empty string".to_owned());
    }
    T::deserialize(arguments).map_err(|error| error.to_string())
}

fn lines<'de, D: Deserializer<'de>>(value: D) -> Result<Option<u64>, D::Error> {
    let rule = "lines must be an integer between 1 and 10000";
    whole(value, 1..=MAX_LINES as u64, rule)
}

fn since<'de, D: Deserializer<'de>>(value: D) -> Result<Option<u64>, D::Error> {
    let rule = "since must be the cursor from an earlier reply";
    whole(value, 0..=u64::MAX, rule)
}

fn timeout<'de, D: Deserializer<'de>>(value: D) -> Result<Option<u64>, D::Error> {
    let rule = "timeout must be whole milliseconds, up to a day";
    whole(value, 0..=86_400_000, rule)
}

fn whole<'de, D: Deserializer<'de>>(
    value: D,
    range: std::ops::RangeInclusive<u64>,
    rule: &str,
) -> Result<Option<u64>, D::Error> {
    let number = match Value::deserialize(value)? {
        Value::Null => return Ok(None),
        Value::String(text) => text.trim().parse().ok(),
        other => other.as_f64(),
    };
    match number.filter(|it| *it >= 0.0 && it.fract() == 0.0) {
        Some(number) if range.contains(&(number as u64)) => Ok(Some(number as u64)),
        _ => Err(D::Error::custom(rule)),
    }
}
