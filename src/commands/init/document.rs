//! A config's text: reading values from it, naming a mistake's place, and spelling new values.

use std::fmt::Display;

use super::tree::{self, Node, Syntax};
use crate::text::Hinted;

#[derive(Clone)]
pub(super) struct Document {
    /// What errors call it.
    pub(super) name: String,
    pub(super) text: String,
    pub(super) syntax: Syntax,
}

impl Document {
    pub(super) fn root(&self) -> Result<Node, Hinted> {
        let root = tree::parse(&self.text, self.syntax)
            .map_err(|(offset, cause)| self.mistake_at(offset, cause))?;
        match root.as_table() {
            Some(_) => Ok(root),
            None => Err(self.mistake_at(root.span.start, "Expected an object")),
        }
    }

    /// The member `key` of `table` if there is one, which `cast` must find to be a `kind`.
    pub(super) fn get<'a, T>(
        &self,
        table: &'a Node,
        key: &str,
        kind: &str,
        cast: impl FnOnce(&'a Node) -> Option<T>,
    ) -> Result<Option<T>, Hinted> {
        let wrong = |start| self.mistake_at(start, format!("Expected {key:?} to be {kind}"));
        let cast = |node: &'a Node| cast(node).ok_or_else(|| wrong(node.span.start));
        table.get(key).map(cast).transpose()
    }

    pub(super) fn table<'a>(&self, table: &'a Node, key: &str) -> Result<Option<&'a Node>, Hinted> {
        let kind = match self.syntax {
            Syntax::Toml => "a table",
            Syntax::Json | Syntax::Jsonc => "an object",
        };
        self.get(table, key, kind, Node::as_table)
    }

    pub(super) fn string<'a>(&self, table: &'a Node, key: &str) -> Result<Option<&'a str>, Hinted> {
        self.get(table, key, "a string", Node::string)
    }

    pub(super) fn source(&self, node: &Node) -> &str {
        &self.text[node.span.clone()]
    }

    /// `key` with `value`, which is already spelled for this document.
    pub(super) fn member(&self, key: &str, value: &str) -> String {
        match self.syntax {
            Syntax::Toml => format!("{} = {value}", self.key(key)),
            Syntax::Json | Syntax::Jsonc => format!("{}: {value}", self.key(key)),
        }
    }

    pub(super) fn key(&self, key: &str) -> String {
        let is_bare = |c: char| c.is_ascii_alphanumeric() || c == '_' || c == '-';
        if self.syntax == Syntax::Toml && !key.is_empty() && key.chars().all(is_bare) {
            key.to_owned()
        } else {
            quote(key)
        }
    }

    fn mistake_at(&self, offset: usize, cause: impl Display) -> Hinted {
        let before = &self.text[..self.text.floor_char_boundary(offset)];
        let why = match self.syntax {
            Syntax::Json => " (Claude Code needs plain JSON)",
            Syntax::Jsonc | Syntax::Toml => "",
        };
        Hinted::new(
            format!("{}, {}: {cause}", self.name, place_after(before)),
            format!("nothing was changed; mend that line{why} and run this again"),
        )
    }
}

/// The line and column at which `text` ends.
pub(super) fn place_after(text: &str) -> String {
    let line = text.split('\n').count();
    let column = text.chars().rev().take_while(|&c| c != '\n').count() + 1;
    format!("line {line}, column {column}")
}

/// A string that JSON and TOML both read as `text`.
pub(super) fn quote(text: &str) -> String {
    let json = serde_json::Value::from(text).to_string();
    json.replace('\x7f', "\\u007f")
}

/// An array on one line, of items that are already spelled.
pub(super) fn array(items: &[String]) -> String {
    format!("[{}]", items.join(", "))
}
