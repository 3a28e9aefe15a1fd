//! Turns an entry with a URL into one that runs `mcp-reload --url`, and back.

use anyhow::{Context, Result};

use super::client::ClientApp;
use super::document::{array, quote};
use super::entry::EntryEditor;
use super::proxied::Proxied;
use super::setup::Setup;
use super::tree::Node;
use crate::proxy::{Endpoint, header_variable};

/// The keys by which a client signs in, or makes headers as it connects. The proxy does neither.
const SIGN_IN_KEYS: [&str; 7] = [
    "oauth",
    "oauth_resource",
    "scopes",
    "auth",
    "authProviderType",
    "headersHelper",
    "http_headers_helper",
];
/// Codex expands no variables in values. It has these keys instead.
const TOKEN_VARIABLE: &str = "bearer_token_env_var";
const HEADER_VARIABLES: &str = "env_http_headers";
const PASSED_VARIABLES: &str = "env_vars";
/// The start of the names of the variables in which an entry hands the proxy a header or its URL.
const OWN_VARIABLE: &str = "MCP_RELOAD_";

/// Why the proxy does not stand in for this entry.
pub(super) fn obstacle(setup: &Setup, table: &Node, url: &str, is_named: bool) -> Option<String> {
    if let Some(variable) = setup.options.client.unset_variable(url, &setup.root) {
        return Some(format!(
            "its URL cannot be checked, as {variable} is not set here"
        ));
    }
    let url = setup.expand(url);
    let kind = table.get("type").and_then(Node::string);
    let path = url.split('?').next()?.trim_end_matches('/');
    if Endpoint::parse(&url, &[]).is_err() {
        Some("it is not a stdio server, and its URL is not http:// on this machine".to_owned())
    } else if kind.map_or(path.ends_with("/sse"), |kind| kind == "sse") {
        Some("it speaks the old HTTP+SSE transport, not Streamable HTTP".to_owned())
    } else if let Some(key) = SIGN_IN_KEYS.iter().find(|key| table.get(key).is_some()) {
        Some(format!("the proxy cannot do what its {key:?} does"))
    } else {
        let init = setup.init_command();
        let reason = format!("it is reached by URL, so it is wrapped only by name: `{init} NAME`");
        (!is_named).then_some(reason)
    }
}

pub(super) fn wrap(entry: &mut EntryEditor, program: &str) -> Result<()> {
    let (format, table) = (entry.client.format(), entry.table()?);
    let mut urls = format
        .url
        .iter()
        .filter_map(|it| Some((*it, table.get(it)?)));
    let (url_key, url) = urls.next().context("it has no URL")?;
    // The client expands variables in arguments too, and any user can read a command line.
    let mut env = Vec::new();
    let mut through_env = |name: &str, value: &str| {
        let name = name.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
        let variable = format!("{OWN_VARIABLE}{}", name.to_ascii_uppercase());
        env.push(entry.config.member(&variable, &quote(value)));
        header_variable::placeholder(&variable)
    };
    let has_variable = |text: &str| entry.client != ClientApp::Codex && text.contains('$');
    let url = match url.string() {
        // A variable that is only the port is no secret.
        Some(url) if url.starts_with('$') || url.splitn(4, '/').skip(3).any(has_variable) => {
            quote(&through_env("url", url))
        }
        _ => entry.config.source(url).to_owned(),
    };
    let comments = entry
        .config
        .comments_among(entry.config.table(&table, format.headers)?);
    let mut args = vec![comments + &quote("--url"), url];

    let mut headers = pairs(entry, &table, format.headers)?;
    for (name, value) in headers.iter_mut().filter(|(_, value)| has_variable(value)) {
        *value = through_env(&format!("header_{name}"), value);
    }
    let mut variables = Vec::new();
    for (name, variable) in pairs(entry, &table, HEADER_VARIABLES)? {
        headers.push((name, header_variable::placeholder(&variable)));
        variables.push(quote(&variable));
    }
    if let Some(variable) = entry.config.string(&table, TOKEN_VARIABLE)? {
        let value = format!("Bearer {}", header_variable::placeholder(variable));
        headers.push(("Authorization".to_owned(), value));
        variables.push(quote(variable));
    }
    for (name, value) in headers {
        args.extend([quote("--header"), quote(&format!("{name}: {value}"))]);
    }

    entry.replace(url_key, "command", &quote(program))?;
    let replaced = [format.headers, HEADER_VARIABLES, TOKEN_VARIABLE];
    for key in format.url.iter().chain(&replaced) {
        entry.remove(key)?;
    }
    entry.insert_after("command", "args", &array(&args))?;
    if !variables.is_empty() {
        entry.insert_after("args", PASSED_VARIABLES, &array(&variables))?;
    }
    match entry.table()?.get("env") {
        _ if env.is_empty() => {}
        Some(table) => entry.config.insert(table, 0, &env),
        None => entry.insert_after("args", "env", &format!("{{ {} }}", env.join(", ")))?,
    }
    entry.replace("type", "type", &quote("stdio"))
}

pub(super) fn unwrap(entry: &mut EntryEditor, mut command: Proxied) -> Result<()> {
    let (format, table) = (entry.client.format(), entry.table()?);
    let url = command.take("--url").pop().context("--url has no value")?;
    let url_key = format.url[0];
    let mut env = pairs(entry, &table, "env")?;
    let variable_count = env.len();
    env.retain(|(name, _)| name.starts_with(OWN_VARIABLE));
    let from_env = |text: &str| {
        let is_meant = |name: &str| header_variable::placeholder(name) == text;
        let found = env.iter().find(|(name, _)| is_meant(name));
        quote(found.map_or(text, |(_, value)| value))
    };
    let comments = entry.config.comments_among(table.get("args"));
    entry.replace("command", url_key, &from_env(&url))?;
    if env.len() == variable_count {
        entry.remove("env")?;
    }
    entry.remove("args")?;
    entry.remove(PASSED_VARIABLES)?;

    let (mut headers, mut variables) = (Vec::new(), Vec::new());
    for header in command.take("--header") {
        let (name, value) = header.split_once(':').context("a header has no value")?;
        let (name, value) = (name.trim(), value.trim());
        match header_variable::split(value).filter(|_| entry.client == ClientApp::Codex) {
            Some(("", variable, "")) => variables.push(entry.config.member(name, &quote(variable))),
            Some(("Bearer ", variable, "")) if name == "Authorization" => {
                entry.insert_after(url_key, TOKEN_VARIABLE, &quote(variable))?;
            }
            _ => headers.push(entry.config.member(name, &from_env(value))),
        }
    }
    let headers = comments + &headers.join(", ");
    for (key, members) in [
        (HEADER_VARIABLES, variables.join(", ")),
        (format.headers, headers),
    ] {
        if !members.is_empty() {
            entry.insert_after(url_key, key, &format!("{{ {members} }}"))?;
        }
    }
    if format.needs_type && table.get("type").is_none() {
        entry.insert_after(url_key, "type", &quote("http"))?;
    }
    entry.replace("type", "type", &quote("http"))
}

/// The members of the table `key`, which must all be strings.
fn pairs(entry: &EntryEditor, table: &Node, key: &str) -> Result<Vec<(String, String)>> {
    let Some(inner) = entry.config.table(table, key)? else {
        return Ok(Vec::new());
    };
    let pairs = inner.members().iter().map(|member| {
        let value = entry.config.string(inner, &member.key)?;
        Ok((member.key.clone(), value.unwrap_or_default().to_owned()))
    });
    pairs.collect()
}
