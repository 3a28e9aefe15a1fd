//! `{env:NAME}` in a `--header` or the `--url`, which keeps a token out of the config and the command line.

use std::env;

use crate::text::Hinted;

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
pub(crate) fn expand_headers(headers: &[String]) -> Vec<String> {
    let warn = |variable: &&str| tracing::warn!("a --header is left out, as {variable} is not set");
    let expanded = headers.iter().map(|it| expand(it).inspect_err(warn));
    expanded.flatten().collect()
}

pub(crate) fn expand_url(url: &str) -> Result<String, Hinted> {
    expand(url).map_err(|variable| {
        let error = format!("--url needs the variable {variable}, which is not set");
        Hinted::new(error, "set it in the server's entry in the client's config")
    })
}

/// The error is the name of a variable that is not set.
fn expand(text: &str) -> Result<String, &str> {
    let Some((before, variable, after)) = split(text) else {
        return Ok(text.to_owned());
    };
    let value = env::var(variable).map_err(|_| variable)?;
    Ok(format!("{before}{value}{}", expand(after)?))
}
