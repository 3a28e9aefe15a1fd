//! Edits JSON text in place, so that every byte outside an edit stays as it was.
//!
//! Each way of adding items is undone exactly by [`List::remove`]. A formatting editor would not
//! give `--undo` that.

use std::cmp::Reverse;
use std::fmt::Display;
use std::ops::Range;

use anyhow::Result;
use jsonc_parser::ast::{Array, Object, ObjectProp, Value};
use jsonc_parser::common::Ranged;
use jsonc_parser::{CollectOptions, ParseOptions, parse_to_ast};
use serde::Serialize;
use serde_json::ser::{PrettyFormatter, Serializer};

use crate::hint::Hinted;

/// Claude Code ignores a file that has comments or trailing commas, so editing one would not help.
const PLAIN_JSON: ParseOptions = ParseOptions {
    allow_bare_decimal_point_numbers: false,
    allow_comments: false,
    allow_extended_string_escapes: false,
    allow_hexadecimal_numbers: false,
    allow_loose_object_property_names: false,
    allow_missing_commas: false,
    allow_non_finite_numbers: false,
    allow_single_quoted_strings: false,
    allow_trailing_commas: false,
    allow_unary_plus_numbers: false,
};

pub(super) struct Document {
    /// What errors call it.
    pub(super) name: String,
    pub(super) text: String,
}

pub(super) struct Edit {
    range: Range<usize>,
    text: String,
}

/// Where the members of an object, or the elements of an array, lie in the text.
pub(super) struct List {
    inside: Range<usize>,
    items: Vec<Range<usize>>,
}

impl Document {
    pub(super) fn root(&self) -> Result<Object<'_>> {
        let parsed = parse_to_ast(&self.text, &CollectOptions::default(), &PLAIN_JSON)
            .map_err(|error| self.mistake_at(error.range().start, error.kind()))?;
        match parsed.value {
            Some(Value::Object(root)) => Ok(root),
            other => {
                let start = other.map_or(0, |value| value.start());
                Err(self.mistake_at(start, "Expected an object").into())
            }
        }
    }

    /// The member `key` of `object` if there is one, which `cast` must find to be a `kind`.
    pub(super) fn get<'a, T>(
        &self,
        object: &'a Object<'a>,
        key: &str,
        kind: &str,
        cast: impl FnOnce(&'a Value<'a>) -> Option<T>,
    ) -> Result<Option<T>, Hinted> {
        let wrong = |start| self.mistake_at(start, format!("Expected {key:?} to be {kind}"));
        member(object, key)
            .map(|(_, member)| cast(&member.value).ok_or_else(|| wrong(member.value.start())))
            .transpose()
    }

    pub(super) fn mistake_at(&self, offset: usize, cause: impl Display) -> Hinted {
        let before = &self.text[..self.text.floor_char_boundary(offset)];
        let line = before.split('\n').count();
        let column = before.chars().rev().take_while(|&c| c != '\n').count() + 1;
        Hinted::new(
            format!("{}, line {line}, column {column}: {cause}", self.name),
            "nothing was changed; mend that line (Claude Code needs plain JSON) and run this again",
        )
    }

    /// Applies edits that were all made against the present text, and do not overlap.
    pub(super) fn apply(&mut self, edits: impl IntoIterator<Item = Edit>) {
        let mut edits = Vec::from_iter(edits);
        edits.sort_by_key(|edit| Reverse(edit.range.start));
        for edit in edits {
            self.text.replace_range(edit.range, &edit.text);
        }
    }

    pub(super) fn source(&self, node: &impl Ranged) -> &str {
        &self.text[span(node)]
    }

    /// Puts `items`, each of them JSON text, at the start of `list`.
    pub(super) fn prepend(&self, list: &List, items: &[&str]) -> Edit {
        let Some(first) = list.items.first() else {
            return self.fill(list, items);
        };
        let comma = format!(",{}", self.gap(list));
        Edit::insert(first.start, items.join(&comma) + &comma)
    }

    /// Puts `item`, which is JSON text, after item `index` of `list`.
    pub(super) fn insert_after(&self, list: &List, index: usize, item: &str) -> Edit {
        let gap = self.gap(list);
        Edit::insert(
            list.items[index].end,
            format!(",{gap}{}", lay_out(item, gap)),
        )
    }

    pub(super) fn append(&self, list: &List, item: &str) -> Edit {
        match list.items.len().checked_sub(1) {
            Some(last) => self.insert_after(list, last, item),
            None => self.fill(list, &[item]),
        }
    }

    /// `value` as JSON text, indented as this document is.
    pub(super) fn render(&self, value: &impl Serialize) -> Result<String> {
        let mut text = Vec::new();
        let formatter = PrettyFormatter::with_indent(self.indent().as_bytes());
        value.serialize(&mut Serializer::with_formatter(&mut text, formatter))?;
        Ok(String::from_utf8(text)?)
    }

    /// Fills an empty list: one item to a line, unless the whole document is on one.
    fn fill(&self, list: &List, items: &[&str]) -> Edit {
        let (outer, inner) = if self.text.trim().contains('\n') {
            let newline = if self.text.contains("\r\n") {
                "\r\n"
            } else {
                "\n"
            };
            let line = self.text[..list.inside.start].lines().next_back();
            let outer = format!("{newline}{}", indentation(line.unwrap_or_default()));
            let inner = format!("{outer}{}", self.indent());
            (outer, inner)
        } else {
            Default::default()
        };
        let items: Vec<_> = items.iter().map(|item| lay_out(item, &inner)).collect();
        Edit {
            range: list.inside.clone(),
            text: format!("{inner}{}{outer}", items.join(&format!(",{inner}"))),
        }
    }

    /// The white space that follows a comma in `list`.
    fn gap(&self, list: &List) -> &str {
        let before = &self.text[..list.items.last().map_or(0, |last| last.start)];
        match &before[before.trim_end().len()..] {
            "" if list.items.len() < 2 => " ",
            gap => gap,
        }
    }

    /// One level of indentation.
    fn indent(&self) -> &str {
        let mut indents = self.text.trim().lines().map(indentation);
        indents.find(|indent| !indent.is_empty()).unwrap_or("  ")
    }
}

impl Edit {
    pub(super) fn replace(node: &impl Ranged, text: impl Into<String>) -> Self {
        Self {
            range: span(node),
            text: text.into(),
        }
    }

    fn insert(at: usize, text: String) -> Self {
        Self {
            range: at..at,
            text,
        }
    }
}

impl List {
    pub(super) fn members(object: &Object) -> Self {
        Self::new(object, &object.properties)
    }

    pub(super) fn elements(array: &Array) -> Self {
        Self::new(array, &array.elements)
    }

    fn new(container: &impl Ranged, items: &[impl Ranged]) -> Self {
        Self {
            inside: container.start() + 1..container.end() - 1,
            items: items.iter().map(span).collect(),
        }
    }

    pub(super) fn len(&self) -> usize {
        self.items.len()
    }

    /// Takes out the items from `first` to `last`, and their commas.
    pub(super) fn remove(&self, first: usize, last: usize) -> Edit {
        let range = match (self.items[..first].last(), self.items.get(last + 1)) {
            (Some(previous), _) => previous.end..self.items[last].end,
            (None, Some(next)) => self.items[first].start..next.start,
            (None, None) => self.inside.clone(),
        };
        Edit {
            range,
            text: String::new(),
        }
    }
}

/// The member named `key`, and its index. Of several, the last counts, as in JavaScript.
pub(super) fn member<'a>(object: &'a Object<'a>, key: &str) -> Option<(usize, &'a ObjectProp<'a>)> {
    let mut members = object.properties.iter().enumerate();
    members.rfind(|(_, member)| member.name.as_str() == key)
}

pub(super) fn string<'a>(value: &'a Value<'a>) -> Option<&'a str> {
    value.as_string_lit().map(|string| string.value.as_ref())
}

pub(super) fn quote(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

/// Starts each further line of `item` with `gap`, or joins them if `gap` breaks no line.
fn lay_out(item: &str, gap: &str) -> String {
    match gap.rfind("\r\n").or(gap.rfind('\n')) {
        Some(newline) => item.replace('\n', &gap[newline..]),
        None => item.lines().map(str::trim_start).collect(),
    }
}

fn indentation(line: &str) -> &str {
    &line[..line.len() - line.trim_start().len()]
}

fn span(node: &impl Ranged) -> Range<usize> {
    node.start()..node.end()
}
