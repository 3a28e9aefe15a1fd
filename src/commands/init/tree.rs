//! Parses JSON and TOML into one kind of tree, in which each value knows its place in the text.

use std::ops::Range;

use jsonc_parser::common::Ranged;
use jsonc_parser::{CollectOptions, ParseOptions, ast, parse_to_ast};
use toml::Spanned;
use toml::de::{DeTable, DeValue};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Syntax {
    Json,
    /// JSON with comments and trailing commas.
    Jsonc,
    Toml,
}

#[derive(Clone)]
pub(super) struct Node {
    /// For a TOML table that has no braces, only its header or its key.
    pub(super) span: Range<usize>,
    pub(super) value: Value,
}

#[derive(Clone)]
pub(super) enum Value {
    String(String),
    Array(Vec<Node>),
    /// In the order of the text.
    Table(Vec<TableMember>),
    Other,
}

#[derive(Clone)]
pub(super) struct TableMember {
    pub(super) key: String,
    pub(super) key_span: Range<usize>,
    pub(super) node: Node,
}

/// A text with no value in it is an empty table. An error gives the mistake's offset and its cause.
pub(super) fn parse(text: &str, syntax: Syntax) -> Result<Node, (usize, String)> {
    if syntax == Syntax::Toml {
        let root = DeTable::parse(text)
            .map_err(|it| (it.span().unwrap_or_default().start, it.message().to_owned()))?;
        return Ok(Node::bare_table(toml_members(root.get_ref())));
    }
    let options = ParseOptions {
        allow_bare_decimal_point_numbers: false,
        allow_comments: syntax == Syntax::Jsonc,
        allow_extended_string_escapes: false,
        allow_hexadecimal_numbers: false,
        allow_loose_object_property_names: false,
        allow_missing_commas: false,
        allow_non_finite_numbers: false,
        allow_single_quoted_strings: false,
        allow_trailing_commas: syntax == Syntax::Jsonc,
        allow_unary_plus_numbers: false,
    };
    let parsed = parse_to_ast(text, &CollectOptions::default(), &options)
        .map_err(|it| (it.range().start, it.kind().to_string()))?;
    let root = parsed.value.as_ref().map(json_node);
    Ok(root.unwrap_or(Node::bare_table(Vec::new())))
}

impl Node {
    fn bare_table(members: Vec<TableMember>) -> Self {
        Self {
            span: 0..0,
            value: Value::Table(members),
        }
    }

    pub(super) fn string(&self) -> Option<&str> {
        match &self.value {
            Value::String(string) => Some(string),
            _ => None,
        }
    }

    pub(super) fn as_array(&self) -> Option<&Self> {
        matches!(self.value, Value::Array(_)).then_some(self)
    }

    pub(super) fn as_table(&self) -> Option<&Self> {
        matches!(self.value, Value::Table(_)).then_some(self)
    }

    /// Empty unless this is an array.
    pub(super) fn elements(&self) -> &[Self] {
        match &self.value {
            Value::Array(elements) => elements,
            _ => &[],
        }
    }

    /// Empty unless this is a table.
    pub(super) fn members(&self) -> &[TableMember] {
        match &self.value {
            Value::Table(members) => members,
            _ => &[],
        }
    }

    /// The index of the member `key`. Of several, the last counts, as in JavaScript.
    pub(super) fn position(&self, key: &str) -> Option<usize> {
        self.members().iter().rposition(|member| member.key == key)
    }

    pub(super) fn get(&self, key: &str) -> Option<&Self> {
        Some(&self.members()[self.position(key)?].node)
    }

    pub(super) fn take(self, key: &str) -> Option<TableMember> {
        match self.value {
            Value::Table(members) => members.into_iter().rfind(|member| member.key == key),
            _ => None,
        }
    }

    /// Where it ends, with all that is in it.
    pub(super) fn end(&self) -> usize {
        let ends = self.members().iter().map(|member| member.node.end());
        ends.fold(self.span.end, usize::max)
    }
}

fn json_node(node: &ast::Value) -> Node {
    let member = |member: &ast::ObjectProp| TableMember {
        key: member.name.as_str().to_owned(),
        key_span: member.name.start()..member.name.end(),
        node: json_node(&member.value),
    };
    let value = match node {
        ast::Value::StringLit(string) => Value::String(string.value.to_string()),
        ast::Value::Array(array) => Value::Array(array.elements.iter().map(json_node).collect()),
        ast::Value::Object(object) => Value::Table(object.properties.iter().map(member).collect()),
        _ => Value::Other,
    };
    let span = node.start()..node.end();
    Node { span, value }
}

fn toml_node(node: &Spanned<DeValue>) -> Node {
    let value = match node.get_ref() {
        DeValue::String(string) => Value::String(string.to_string()),
        DeValue::Array(array) => Value::Array(array.iter().map(toml_node).collect()),
        DeValue::Table(table) => Value::Table(toml_members(table)),
        _ => Value::Other,
    };
    let span = node.span();
    Node { span, value }
}

fn toml_members(table: &DeTable) -> Vec<TableMember> {
    let mut members = Vec::from_iter(table.iter().map(|(key, node)| TableMember {
        key: key.get_ref().to_string(),
        key_span: key.span(),
        node: toml_node(node),
    }));
    members.sort_by_key(|member| member.key_span.start);
    members
}
