//! `mcp-reload init`

mod build;
mod claude;
mod clients;
mod scopes;
mod sources;
mod url;
mod warnings;
mod watch_flags;

use std::fs;

use serde_json::{Value, json};

use crate::support::{Project, assert_mentions};

const CONFIG: &str = ".mcp.json";
const SETTINGS: &str = ".claude/settings.local.json";

/// A project with `config`, on a machine that has `mcp-reload` on its `PATH`. A stand-in for `claude`
/// comes before any real one.
fn project_with(config: &str) -> Project {
    let project = Project::new();
    project.install("mcp-reload");
    project.install("claude");
    project.write(CONFIG, config);
    project
}

fn one_server(entry: Value) -> String {
    json!({"mcpServers": {"weather": entry}}).to_string()
}

fn read(project: &Project, file: &str) -> String {
    fs::read_to_string(project.dir.join(file)).unwrap()
}

fn parse(project: &Project, file: &str) -> Value {
    serde_json::from_str(read(project, file).trim_start_matches('\u{feff}')).unwrap()
}

fn command_of(project: &Project, server: &str) -> Vec<String> {
    let entry = &parse(project, CONFIG)["mcpServers"][server];
    let args = entry["args"].as_array().into_iter().flatten();
    let words = [&entry["command"]].into_iter().chain(args);
    words.map(|word| word.as_str().unwrap().into()).collect()
}

#[track_caller]
fn assert_refused(project: &Project, args: &[&str], words: &[&str]) {
    let files = || [CONFIG, SETTINGS].map(|file| fs::read(project.dir.join(file)).ok());
    let before = files();
    let output = project.run(args);
    assert_eq!(output.code, Some(1), "{output:#?}");
    assert_mentions(&output.stderr, words);
    assert_eq!(files(), before);
}

/// Leaves `--undo` with only the config to go by, as on a colleague's machine.
fn forget_records(project: &Project) {
    for file in project.state_files() {
        fs::remove_file(file).unwrap();
    }
}
