//! Compiles regular expressions.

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

/// Compiles a pattern that is part of this program.
pub(super) fn built_in(pattern: &str) -> Regex {
    Regex::new(pattern).expect("built-in patterns are valid")
}
