//! Compiles regular expressions.

use std::ops::Deref;
use std::sync::OnceLock;

use regex::{Regex, RegexBuilder};

/// Compiles a user's pattern: case-insensitive, and also as JavaScript writes it, `/ready/i`.
pub(super) fn compile(pattern: &str) -> Result<Regex, String> {
    let literal = pattern
        .strip_prefix('/')
        .and_then(|rest| rest.strip_suffix("/i"));
    let built = RegexBuilder::new(literal.unwrap_or(pattern))
        .case_insensitive(true)
        .build();
    built.map_err(|error| {
        let error = error.to_string();
        let reason = error.lines().last().unwrap_or_default();
        let reason = reason.trim_start_matches("error: ");
        format!("{pattern:?} is not a valid regular expression: {reason}")
    })
}

/// A pattern that is part of this program, compiled when it is first used.
pub(super) struct Pattern(&'static str, OnceLock<Regex>);

impl Pattern {
    pub(super) const fn new(text: &'static str) -> Self {
        Self(text, OnceLock::new())
    }
}

impl Deref for Pattern {
    type Target = Regex;

    fn deref(&self) -> &Regex {
        let compile = || Regex::new(self.0).expect("built-in patterns are valid");
        self.1.get_or_init(compile)
    }
}
