//! `{env:NAME}` in a `--header`, which keeps a token out of the config and the command line.

use std::env;

pub(crate) fn placeholder(variable: &str) -> String {
    format!("{{env:{variable}}}")
}

/// The name in the first placeholder, between the text before it and the text after it.
pub(crate) fn split(text: &str) -> Option<(&str, &str, &str)> {
    let (before, rest) = text.split_once("{env:")?;
    let (variable, after) = rest.split_once('}')?;
    Some((before, variable, after))
}

/// The headers with their placeholders filled in. As in Codex, one whose variable is not set is
/// left out.
pub(crate) fn expand_all(headers: &[String]) -> Vec<String> {
    headers.iter().filter_map(|header| expand(header)).collect()
}

fn expand(text: &str) -> Option<String> {
    let Some((before, variable, after)) = split(text) else {
        return Some(text.to_owned());
    };
    let value = env::var(variable)
        .inspect_err(|_| tracing::warn!("a --header is left out, as {variable} is not set"))
        .ok()?;
    Some(format!("{before}{value}{}", expand(after)?))
}
