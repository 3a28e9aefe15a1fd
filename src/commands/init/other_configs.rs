//! Names the configs of other clients in the project, as one of them may be what the user meant.

use clap::ValueEnum;

use super::client::ClientApp;
use super::document::{array, quote};
use super::entry;
use super::file::ConfigFile;
use super::report::without_secrets;
use super::setup::Setup;
use crate::files::paths::find_upward;
use crate::files::text_file;

/// A sentence for each that has servers left to do.
pub(super) fn sentences(setup: &Setup) -> Vec<String> {
    let clients = ClientApp::value_variants().iter().copied();
    let others = clients.filter(|&client| client != setup.options.client);
    let others = others.filter_map(|client| of_client(setup, client));
    let opencode = ["opencode.json", "opencode.jsonc"].into_iter();
    let opencode = opencode.filter(|_| !setup.options.undo);
    others
        .chain(opencode.flat_map(|file| of_opencode(setup, file)))
        .collect()
}

fn of_client(setup: &Setup, client: ClientApp) -> Option<String> {
    let (format, command) = (client.format(), client.init_command());
    let path = client.project_root(&setup.cwd).join(format.file);
    let servers = ConfigFile::read(path, format.syntax)
        .and_then(|config| Ok(entry::read_all(&config.document, client)?));
    let mut commands = servers.iter().flatten().map(|it| &it.command);
    let is_set_up = commands.any(|it| setup.program.is_run_by(it));
    let has_servers = servers.map_or(true, |servers| !servers.is_empty());
    let (file, title) = (format.file, format.title);
    match (setup.options.undo, is_set_up) {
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
fn of_opencode(setup: &Setup, file: &str) -> Vec<String> {
    let config = find_upward(&setup.cwd, file).map(|path| text_file::json(&path));
    let config = config.unwrap_or_default();
    let entries = config["mcp"].as_object().into_iter().flatten();
    let sentences = entries.filter_map(|(name, entry)| {
        let words: Vec<String> = serde_json::from_value(entry["command"].clone()).ok()?;
        let proxy = [setup.program.command(), "--"].map(str::to_owned);
        let line = [&proxy[..], &without_secrets(&words, words.get(1..)?)].concat();
        let line = array(&Vec::from_iter(line.iter().map(|word| quote(word))));
        let sentence = format!(
            "{file} is opencode's config: there, give {name:?} the line \"command\": {line}"
        );
        (!setup.program.is_run_by(&words)).then_some(sentence)
    });
    sentences.collect()
}
