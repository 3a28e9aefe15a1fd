//! A value in the config that knows its file, line and key, so that a mistake can be named.

use std::path::Path;

use crate::text::shorten;
use jsonc_parser::ast::{ObjectProp, Value};
use jsonc_parser::common::Ranged;

/// A value, and the way to it.
pub(super) struct Node<'a> {
    pub(super) file: &'a Path,
    text: &'a str,
    key: String,
    pub(super) value: &'a Value<'a>,
}

impl<'a> Node<'a> {
    pub(super) fn root(file: &'a Path, text: &'a str, value: &'a Value<'a>) -> Self {
        Self {
            file,
            text,
            key: String::new(),
            value,
        }
    }

    pub(super) fn text(&self) -> Result<String, String> {
        match self.value {
            Value::StringLit(text) => Ok(text.value.to_string()),
            Value::NumberLit(number) => Ok(number.value.to_owned()),
            Value::BooleanLit(boolean) => Ok(boolean.value.to_string()),
            _ => Err(self.expected("a string")),
        }
    }

    pub(super) fn words(&self) -> Result<Vec<String>, String> {
        let Some(array) = self.value.as_array() else {
            return Err(self.expected(r#"a list such as ["run", "dev"]"#));
        };
        let word = |(at, value)| self.child(format!("{}[{at}]", self.key), value).text();
        array.elements.iter().enumerate().map(word).collect()
    }

    pub(super) fn variables(&self) -> Result<Vec<(String, String)>, String> {
        let set = self.entries()?.filter(|(_, node)| node.is_set());
        set.map(|(name, node)| Ok((name.to_owned(), node.text()?)))
            .collect()
    }

    pub(super) fn number(&self) -> Option<f64> {
        let text = self.text().ok()?;
        // In a string, "30.000" is as likely thirty thousand as thirty.
        let ambiguous = self.value.as_string_lit().is_some()
            && text
                .trim()
                .split_once('.')
                .is_some_and(|(_, rest)| rest.len() == 3);
        text.trim().parse().ok().filter(|_| !ambiguous)
    }

    pub(super) fn read<T>(
        &self,
        key: &str,
        read: fn(&Self) -> Result<T, String>,
    ) -> Result<Option<T>, String> {
        self.get(key).as_ref().map(read).transpose()
    }

    pub(super) fn get(&self, key: &str) -> Option<Self> {
        let (_, node) = self.entries().ok()?.rfind(|(name, _)| *name == key)?;
        node.is_set().then_some(node)
    }

    fn is_set(&self) -> bool {
        self.value.as_null_keyword().is_none()
    }

    pub(super) fn entries(
        &self,
    ) -> Result<impl DoubleEndedIterator<Item = (&'a str, Self)>, String> {
        let object = self
            .value
            .as_object()
            .ok_or_else(|| self.expected("an object"))?;
        Ok(object
            .properties
            .iter()
            .map(|property: &'a ObjectProp<'a>| {
                let name = property.name.as_str();
                let dot = if self.key.is_empty() { "" } else { "." };
                (
                    name,
                    self.child(format!("{}{dot}{name}", self.key), &property.value),
                )
            }))
    }

    fn child(&self, key: String, value: &'a Value<'a>) -> Self {
        Self {
            key,
            value,
            ..*self
        }
    }

    pub(super) fn expected(&self, what: &str) -> String {
        let found = shorten(self.value.text(self.text), 60);
        self.mistake(&format!("expected {what}, but found {found}"))
    }

    pub(super) fn mistake(&self, message: &str) -> String {
        let line = self.text[..self.value.start()].matches('\n').count() + 1;
        let colon = if self.key.is_empty() { "" } else { ": " };
        format!(
            "{}:{line}: {}{colon}{message}",
            self.file.display(),
            self.key
        )
    }
}
