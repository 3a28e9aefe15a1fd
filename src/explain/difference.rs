//! What differs between two JSON definitions, in few words.

use std::collections::BTreeSet;
use std::fmt;

use serde_json::{Map, Value};

use crate::text::shorten;

/// With the note round it, one difference then stays under 300 characters.
const LONGEST_VALUE: usize = 150;
/// How much of a long text is shown on each side of its change.
const CONTEXT: usize = 24;

/// One changed value, as in `path.description is now "The file"`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct ValueChange {
    path: String,
    change: String,
}

impl ValueChange {
    /// The differences between two values of `key`, which is null where it is missing. Key order is
    /// none: some servers build their schemas from hash maps.
    pub(crate) fn all(key: &str, old: &Value, new: &Value) -> Vec<Self> {
        let mut found = Vec::new();
        compare(key, old, new, &mut found);
        found
    }
}

impl fmt::Display for ValueChange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // A model knows a parameter by its name alone.
        let path = self.path.replace(".properties.", ".");
        let path = path.strip_prefix("inputSchema.").unwrap_or(&path);
        let is_ambiguous = self.path == "inputSchema.description";
        let path = if is_ambiguous { &self.path } else { path };
        write!(f, "{path} {}", self.change)
    }
}

fn compare(path: &str, old: &Value, new: &Value, found: &mut Vec<ValueChange>) {
    let change = match (old, new) {
        _ if old == new => return,
        (Value::Object(old_members), Value::Object(new_members)) => {
            let keys: BTreeSet<&String> = old_members.keys().chain(new_members.keys()).collect();
            for key in keys {
                compare(&format!("{path}.{key}"), &old[key], &new[key], found);
            }
            return;
        }
        (_, Value::Null) => "is gone".to_owned(),
        (Value::String(old), Value::String(new)) if new.len() > LONGEST_VALUE => {
            format!("now reads {}", Value::from(changed_part(old, new)))
        }
        _ => format!("is now {}", shorten(&new.to_string(), LONGEST_VALUE + 2)),
    };
    let path = path.to_owned();
    found.push(ValueChange { path, change });
}

/// The part of `new` that differs from `old`, with a little of what is round it.
fn changed_part(old: &str, new: &str) -> String {
    let is_same = |(old, new): &(u8, u8)| old == new;
    let start = old.bytes().zip(new.bytes()).take_while(is_same).count();
    let ends = old.bytes().skip(start).rev();
    let ends = ends.zip(new.bytes().skip(start).rev());
    let end = new.len() - ends.take_while(is_same).count();
    let start = new.floor_char_boundary(start.saturating_sub(CONTEXT));
    let end = new.ceil_char_boundary(end + CONTEXT);
    let mark = |is_cut| if is_cut { "…" } else { "" };
    let part = &new[start..end];
    let part = format!("{}{part}{}", mark(start > 0), mark(end < new.len()));
    shorten(&part, LONGEST_VALUE)
}

/// An object's schema as a list of parameters: `city: string, days?: integer`.
pub(super) fn parameters(schema: &Value) -> String {
    parameters_in(schema, schema, 0)
}

fn parameters_in(root: &Value, schema: &Value, depth: u8) -> String {
    let properties = schema["properties"].as_object().into_iter();
    let parameters = properties.flat_map(Map::iter).map(|(name, property)| {
        let mut required = schema["required"].as_array().into_iter().flatten();
        let mark = if required.any(|it| it == name) {
            ""
        } else {
            "?"
        };
        format!("{name}{mark}: {}", type_of(root, property, depth + 1))
    });
    parameters.collect::<Vec<_>>().join(", ")
}

fn type_of(root: &Value, schema: &Value, depth: u8) -> String {
    let inner = |schema: &Value| type_of(root, schema, depth + 1);
    let either = |key: &str, show: &dyn Fn(&Value) -> String| {
        let choices = schema[key].as_array()?.iter().map(show);
        Some(choices.collect::<Vec<_>>().join("|"))
    };
    let reference = schema["$ref"].as_str();
    match reference.and_then(|it| root.pointer(it.strip_prefix('#')?)) {
        // A schema may refer to itself.
        _ if depth > 4 => "…".to_owned(),
        Some(target) => inner(target),
        None if schema["properties"].is_object() => {
            format!("{{{}}}", parameters_in(root, schema, depth))
        }
        None if schema["items"].is_object() => format!("[{}]", inner(&schema["items"])),
        None => either("enum", &Value::to_string)
            .or_else(|| either("anyOf", &inner))
            .or_else(|| either("oneOf", &inner))
            .or_else(|| either("type", &|it| it.as_str().unwrap_or_default().to_owned()))
            .unwrap_or_else(|| schema["type"].as_str().unwrap_or("any").to_owned()),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn said(key: &str, old: Value, new: Value) -> Vec<String> {
        let differences = ValueChange::all(key, &old, &new);
        differences.iter().map(ToString::to_string).collect()
    }

    #[test]
    fn a_schema_differs_by_the_parameters_that_changed() {
        let old = json!({"properties": {"path": {"description": "a"}, "old": {}, "same": {}}});
        let new = json!({"required": ["days"], "properties": {
            "same": {}, "path": {"description": "b"}, "days": {"type": "integer"},
        }});
        assert_eq!(
            said("inputSchema", old, new),
            [
                r#"days is now {"type":"integer"}"#,
                "old is gone",
                r#"path.description is now "b""#,
                r#"required is now ["days"]"#,
            ]
        );
    }

    #[test]
    fn a_long_text_is_shown_where_it_changed() {
        let text = |word| json!(format!("{0}{word}{0}", "é ".repeat(500)));
        let context = "é ".repeat(8);
        assert_eq!(
            said("description", text("cold"), text("warm")),
            [format!(
                r#"description now reads "…{context}warm{context}…""#
            )]
        );
    }

    #[test]
    fn parameters_show_what_a_call_needs() {
        let schema = json!({
            "required": ["at"],
            "properties": {
                "at": {"$ref": "#/$defs/Place"},
                "days": {"anyOf": [{"type": "integer"}, {"type": "null"}]},
                "units": {"type": "array", "items": {"enum": ["C", "F"]}},
            },
            "$defs": {"Place": {"properties": {"in": {"$ref": "#/$defs/Place"}}}},
        });
        assert_eq!(
            parameters(&schema),
            r#"at: {in?: {in?: …}}, days?: integer|null, units?: ["C"|"F"]"#
        );
    }
}
