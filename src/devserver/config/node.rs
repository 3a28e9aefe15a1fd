//! A value in the config that knows its file, line and key, so that a mistake can be named.

use std::ops::RangeInclusive;
use std::path::Path;
use std::time::Duration;

use jsonc_parser::ast::{ObjectProp, Value};
use jsonc_parser::common::Ranged;
use jsonc_parser::{CollectOptions, ParseOptions, parse_to_ast};
use percent_encoding::{AsciiSet, utf8_percent_encode};
use regex::Regex;

use crate::devserver::pattern;
use crate::text::shorten;

/// A day. Beyond it, a number of milliseconds is a mistake.
pub(super) const MAX_MILLISECONDS: u32 = 86_400_000;

/// The JSON in `text`, which may have comments and trailing commas; `None` if it is empty.
pub(super) fn parse<'a>(path: &Path, text: &'a str) -> Result<Option<Value<'a>>, String> {
    let options = ParseOptions {
        // Each of these would turn a slip into a wrong value without a word.
        allow_missing_commas: false,
        allow_extended_string_escapes: false,
        ..ParseOptions::default()
    };
    let parsed = parse_to_ast(text, &CollectOptions::default(), &options).map_err(|error| {
        let (line, column) = (error.line_display(), error.column_display());
        let mut message = format!("{}:{line}:{column}: {}", path.display(), error.kind());
        if message.ends_with("escape") {
            message += r". Write a backslash as \\";
        }
        message
    })?;
    Ok(parsed.value)
}

/// `text` as the path of a request, with a slash before it; `None` if it cannot be one.
pub(crate) fn url_path(text: &str) -> Option<String> {
    let path = text.trim().trim_start_matches('/');
    // This encodes only what is not ASCII.
    let path = format!("/{}", utf8_percent_encode(path, &AsciiSet::EMPTY));
    let is_url = text.split('?').next().unwrap_or(text).contains("://");
    (!is_url && path.parse::<hyper::http::uri::PathAndQuery>().is_ok()).then_some(path)
}

/// Reads a setting as a `T`, or names its mistake.
type ReadSetting<'a, T> = fn(&Setting<'a>) -> Result<T, String>;

/// A value, and the way to it.
pub(super) struct Setting<'a> {
    pub(super) file: &'a Path,
    text: &'a str,
    key: String,
    pub(super) value: &'a Value<'a>,
}

impl<'a> Setting<'a> {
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
        let words = self.list(r#"a list such as ["run", "dev"]"#)?;
        words.iter().map(Self::text).collect()
    }

    /// Its elements. `what` says what it should have been, if it is no list.
    pub(super) fn list(&self, what: &str) -> Result<Vec<Self>, String> {
        let array = self.value.as_array().ok_or_else(|| self.expected(what))?;
        let element = |(at, value)| self.child(format!("{}[{at}]", self.key), value);
        Ok(array.elements.iter().enumerate().map(element).collect())
    }

    pub(super) fn variables(&self) -> Result<Vec<(String, String)>, String> {
        let set = self.entries()?.filter(|(_, node)| node.is_set());
        set.map(|(name, node)| Ok((name.to_owned(), node.text()?)))
            .collect()
    }

    /// A number in `range`, which may be written as a string.
    fn number(&self, range: RangeInclusive<f64>) -> Option<f64> {
        let text = self.text().ok()?;
        // In a string, "30.000" is as likely thirty thousand as thirty.
        let has_thousands = text
            .trim()
            .split_once('.')
            .is_some_and(|it| it.1.len() == 3);
        let is_ambiguous = has_thousands && self.value.as_string_lit().is_some();
        let number = text.trim().parse().ok()?;
        (range.contains(&number) && !is_ambiguous).then_some(number)
    }

    /// An empty pattern would match every line, and is taken as unset.
    pub(super) fn pattern(&self) -> Result<Option<Regex>, String> {
        match self.text()? {
            text if text.is_empty() => Ok(None),
            text if text.contains('\u{8}') => {
                Err(self.mistake(r"in JSON, \b is a backspace. Write a word boundary as \\b"))
            }
            text => pattern::compile(&text)
                .map(Some)
                .map_err(|error| self.mistake(&error)),
        }
    }

    pub(super) fn url_path(&self) -> Result<String, String> {
        url_path(&self.text()?).ok_or_else(|| self.expected("a path such as \"/health\""))
    }

    pub(super) fn port(&self) -> Result<u16, String> {
        match self.number(1.0..=65_535.0) {
            Some(port) if port.fract() == 0.0 => Ok(port as u16),
            _ => Err(self.expected("a port from 1 to 65535")),
        }
    }

    pub(super) fn milliseconds(&self) -> Result<Duration, String> {
        match self.number(0.0..=MAX_MILLISECONDS.into()) {
            Some(number) => Ok(Duration::from_millis(number.round() as u64)),
            None => Err(self.expected("milliseconds up to a day, such as 30000")),
        }
    }

    pub(super) fn boolean(&self) -> Result<bool, String> {
        let word = self.text().unwrap_or_default().trim().to_lowercase();
        word.parse().map_err(|_| self.expected("true or false"))
    }

    pub(super) fn read<T>(&self, key: &str, read: ReadSetting<'a, T>) -> Result<Option<T>, String> {
        self.get(key).as_ref().map(read).transpose()
    }

    pub(super) fn or_default<T: Default>(
        &self,
        key: &str,
        read: ReadSetting<'a, T>,
    ) -> Result<T, String> {
        Ok(self.read(key, read)?.unwrap_or_default())
    }

    pub(super) fn get(&self, key: &str) -> Option<Self> {
        let (_, node) = self.entries().ok()?.rfind(|(name, _)| *name == key)?;
        node.is_set().then_some(node)
    }

    fn is_set(&self) -> bool {
        self.value.as_null_keyword().is_none()
    }

    pub(super) fn entries(&self) -> Result<std::vec::IntoIter<(&'a str, Self)>, String> {
        let Value::Object(object) = self.value else {
            return Err(self.expected("an object"));
        };
        let dot = if self.key.is_empty() { "" } else { "." };
        let entry = |ObjectProp { name, value, .. }: &'a ObjectProp<'a>| {
            let key = format!("{}{dot}{}", self.key, name.as_str());
            (name.as_str(), self.child(key, value))
        };
        Ok(Vec::from_iter(object.properties.iter().map(entry)).into_iter())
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
        format!("{}: {message}", self.place())
    }

    /// Its file, line and key.
    pub(super) fn place(&self) -> String {
        let line = self.text[..self.value.start()].matches('\n').count() + 1;
        let colon = if self.key.is_empty() { "" } else { ": " };
        format!("{}:{line}{colon}{}", self.file.display(), self.key)
    }
}
