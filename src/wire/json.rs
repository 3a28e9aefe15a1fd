//! Reads and splices values in JSON text by path, leaving every other byte as it was.

use std::collections::BTreeMap;
use std::ops::Range;

use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_json::value::RawValue;

/// The text of the value at `path`.
pub(crate) fn find<'a>(json: &'a str, path: &[&str]) -> Option<&'a str> {
    path.iter().try_fold(json.trim(), |object, key| {
        Some(members(object)?.remove(*key)?.get())
    })
}

/// Whether there is a value other than `null` at `path`.
pub(crate) fn has(json: &str, path: &[&str]) -> bool {
    find(json, path).is_some_and(|value| value != "null")
}

/// The value at `path`, if it is there and is a `T`.
pub(crate) fn get<T: DeserializeOwned>(json: &str, path: &[&str]) -> Option<T> {
    serde_json::from_str(find(json, path)?).ok()
}

/// Puts the JSON text `value` at `path`, adding the objects that lead there.
pub(crate) fn set(json: &mut String, path: &[&str], value: &str) {
    let (range, text) = splice_for(json, path, value);
    json.replace_range(range, &text);
}

/// Adds the JSON text `item` to the array at `path`. Returns whether there is one.
pub(crate) fn push(json: &mut String, path: &[&str], item: &str) -> bool {
    let Some(array) = find(json, path).filter(|value| value.starts_with('[')) else {
        return false;
    };
    let (at, text) = (span(json, array).end - 1, after_comma(array, item));
    json.insert_str(at, &text);
    true
}

/// Adds `suffix` to the string at `path`. Returns whether there is one.
pub(crate) fn extend(json: &mut String, path: &[&str], suffix: &str) -> bool {
    let Some(string) = find(json, path).filter(|value| value.starts_with('"')) else {
        return false;
    };
    let (at, quoted) = (span(json, string).end - 1, quote(suffix));
    json.insert_str(at, &quoted[1..quoted.len() - 1]);
    true
}

/// `text` as a JSON string.
pub(crate) fn quote(text: &str) -> String {
    Value::from(text).to_string()
}

/// The members of a JSON object, with their values left as text.
pub(crate) fn members(object: &str) -> Option<BTreeMap<String, &RawValue>> {
    serde_json::from_str(object).ok()
}

/// Where `part`, a slice of `whole`, lies in it.
pub(super) fn span(whole: &str, part: &str) -> Range<usize> {
    let start = part.as_ptr().addr() - whole.as_ptr().addr();
    start..start + part.len()
}

fn splice_for(json: &str, path: &[&str], value: &str) -> (Range<usize>, String) {
    let mut here = json.trim();
    for (depth, key) in path.iter().enumerate() {
        let Some(mut members) = members(here) else {
            return (span(json, here), nested(&path[depth..], value));
        };
        let Some(member) = members.remove(*key) else {
            let member = format!("{}:{}", quote(key), nested(&path[depth + 1..], value));
            let closing = span(json, here).end - 1;
            return (closing..closing, after_comma(here, &member));
        };
        here = member.get();
    }
    (span(json, here), value.to_owned())
}

fn nested(path: &[&str], value: &str) -> String {
    path.iter().rfold(value.to_owned(), |inner, key| {
        format!("{{{}:{inner}}}", quote(key))
    })
}

/// `item` as it must be written at the end of `container`, an array or an object.
fn after_comma(container: &str, item: &str) -> String {
    let is_empty = container[1..container.len() - 1].trim().is_empty();
    format!("{}{item}", if is_empty { "" } else { "," })
}
