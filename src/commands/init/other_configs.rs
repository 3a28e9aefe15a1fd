//! Names the configs of other clients in the project, as one of them may be what the user meant.

use std::path::Path;

use clap::ValueEnum;

use super::client::Client;
use super::document::{array, quote};
use super::file::ConfigFile;
use super::report::without_secrets;
use super::{Run, project_root, servers};
use crate::files::paths::find_upward;
use crate::files::text_file;

/// A sentence for each that has servers left to do.
pub(super) fn sentences(run: &Run, cwd: &Path) -> Vec<String> {
    let clients = Client::value_variants().iter().copied();
    let others = clients.filter(|&client| client != run.client);
    let others = others.filter_map(|client| of_client(run, cwd, client));
    let opencode = ["opencode.json", "opencode.jsonc"].into_iter();
    let opencode = opencode.filter(|_| !run.options.undo);
    others
        .chain(opencode.flat_map(|file| of_opencode(run, cwd, file)))
        .collect()
}

fn of_client(run: &Run, cwd: &Path, client: Client) -> Option<String> {
    let (format, command) = (client.format(), client.init_command());
    let path = project_root(cwd, client).join(format.file);
    let servers = ConfigFile::read(path, format.syntax)
        .and_then(|config| Ok(servers::read(&config.document, client)?));
    let is_set_up = servers.iter().flatten().any(|it| run.is_proxied(it));
    let has_servers = servers.map_or(true, |servers| !servers.is_empty());
    let (file, title) = (format.file, format.title);
    match (run.options.undo, is_set_up) {
        (true, true) => Some(format!(
            "{file} also runs mcp-reload: `{command} --undo` takes it out"
        )),
        (false, false) if has_servers => Some(format!(
            "{file} is {title}'s config: `{command}` edits that"
        )),
        _ => None,
    }
}

/// `init` does not edit this config, whose entries have a form of their own.
fn of_opencode(run: &Run, cwd: &Path, file: &str) -> Vec<String> {
    let config = find_upward(cwd, file).map(|path| text_file::json(&path));
    let config = config.unwrap_or_default();
    let entries = config["mcp"].as_object().into_iter().flatten();
    let sentences = entries.filter_map(|(name, entry)| {
        let words: Vec<String> = serde_json::from_value(entry["command"].clone()).ok()?;
        let proxy = [run.program.command(), "--"].map(str::to_owned);
        let line = proxy
            .into_iter()
            .chain(without_secrets(&words, words.get(1..)?));
        let line = array(&Vec::from_iter(line.map(|word| quote(&word))));
        let sentence = format!(
            "{file} is opencode's config: there, give {name:?} the line \"command\": {line}"
        );
        (!run.program.is_run_by(&words)).then_some(sentence)
    });
    sentences.collect()
}
