//! Finding and reading the config.

use std::fs;

use serde_json::{Value, json};

use super::{Rig, assert_outcome, configure, project};
use crate::support::{Client, Era, assert_mentions};

#[test]
fn the_file_is_read_however_it_was_saved() {
    let mut rig = Rig::new(&[], Value::Null);
    let text = "\u{feff}{\r\n// note\r\n\"processes\": {\"web\": {\"command\": \"app\", \
        \"args\": [\"env:WORD\",], \"env\": {\"WORD\": \"café\"}, \"ready\": {\"pattern\": \"CAFÉ\"},}}}\r\n";
    let utf16 = |bytes: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(bytes).collect::<Vec<_>>();
    for bytes in [
        text.into(),
        utf16(u16::to_le_bytes),
        utf16(u16::to_be_bytes),
    ] {
        rig.project.write("rewatch.config.json", bytes);
        assert_outcome(&rig.restart(), "ready", &["WORD=café"]);
    }
    rig.project
        .write("rewatch.config.json", b"{\n\"caf\xe9\": 1}");
    assert_mentions(&rig.list(), &["line 2 is not UTF-8"]);
}

#[test]
fn a_mistake_costs_only_its_own_process() {
    let mut rig = Rig::new(&[], Value::Null);
    let processes = json!({"web": {"command": "app", "note": ""}, "bad": {"comand": "app"}});
    configure(&rig.project, processes);
    assert_outcome(
        &rig.restart(),
        "started",
        &["processes.web.note: unknown key, ignored"],
    );
    assert_mentions(
        &rig.list(),
        &["bad: error - ", "rewatch.config.json:1", "mean \"command\""],
    );
}

#[test]
fn what_runs_can_be_seen_and_stopped_with_the_config_broken() {
    let mut rig = Rig::new(&[], Value::Null);
    rig.restart();
    rig.project.write("rewatch.config.json", "{\n oops");
    assert_mentions(
        &rig.text("restart_process", json!({})),
        &["rewatch.config.json:2"],
    );
    assert_mentions(&rig.list(), &["rewatch.config.json:2", "web: running"]);
    assert_eq!(rig.text("stop_process", json!({})), "Process 'web' stopped");
}

#[test]
fn the_search_goes_up_as_far_as_the_repository() {
    let project = project(
        "app",
        &["await:beside-the-config", "say:up"],
        json!({"pattern": "up"}),
    );
    project.write("beside-the-config", "");
    let below = project.dir.join("a/b");
    fs::create_dir_all(&below).unwrap();
    let restart_below = |flags: &[&str]| {
        let mut command = project.command(flags);
        command.current_dir(&below);
        Client::connect(command, Era::Legacy).call("restart_process", json!({"name": "web"}))
    };
    assert_outcome(&restart_below(&["--child"]).facts(), "ready", &[]);
    project.write("a/.git", "");
    assert_mentions(
        &restart_below(&["--child"]).text(),
        &["No rewatch.config.json"],
    );
    let named = restart_below(&["--child", "--config", "../../rewatch.config.json"]);
    assert_outcome(&named.facts(), "ready", &[]);
}

#[test]
fn with_no_config_the_dev_script_is_offered() {
    let project = project("pnpm", &[], Value::Null);
    fs::remove_file(project.dir.join("rewatch.config.json")).unwrap();
    project.write(".git", "");
    project.write(
        "package.json",
        r#"{"scripts": {"dev": "node x.js", "deploy": "x"}}"#,
    );
    project.write("pnpm-lock.yaml", "");
    let mut rig = Rig::of(project);
    assert_eq!(rig.list(), "dev: stopped");
    let answer = rig.client.call("restart_process", json!({"name": "dev"}));
    assert_outcome(&answer.facts(), "started", &[]);
}

/// A project with these files, and no config.
fn without_config(files: &[(&str, &str)]) -> Rig {
    let rig = Rig::new(&[], Value::Null);
    fs::remove_file(rig.project.dir.join("rewatch.config.json")).unwrap();
    for (name, text) in [&[(".git", "")], files].concat() {
        rig.project.write(name, text);
    }
    rig
}

#[test]
fn with_no_config_all_that_the_project_names_is_offered() {
    let launch = r#"{"configurations": [{"name": "remote", "url": "http://localhost:1"},
        {"name": "shop", "runtimeExecutable": "app", "runtimeArgs": ["env:A"], "args": ["exit:0"], "env": {"A": "1"}}]}"#;
    let mut rig = without_config(&[
        (
            "package.json",
            r#"{"scripts": {"dev:api": "a", "start:dev": "b", "start": "c"}}"#,
        ),
        (".claude/launch.json", launch),
        (
            "Procfile",
            "\u{feff}# note\r\nweb: app env:PORT exit:0\r\nshop: app\r\n",
        ),
    ]);
    let names = ["dev:api", "start:dev", "shop", "web", "procfile:shop"];
    assert_eq!(
        rig.list(),
        names.map(|name| format!("{name}: stopped")).join("\n")
    );
    for (name, printed) in [("shop", "A=1"), ("web", "PORT=5000")] {
        rig.client.call("restart_process", json!({"name": name}));
        let outcome = rig.client.call("wait_for_process", json!({"name": name}));
        assert_outcome(&outcome.facts(), "finished", &[printed]);
    }
    rig.project.write("package.json", "{");
    assert_mentions(
        &rig.list(),
        &["package.json: error - Cannot read", "web: stopped"],
    );
}

#[test]
fn the_example_config_fits_the_project() {
    for (file, text, words) in [
        (
            "pyproject.toml",
            "dependencies = [\"FastAPI\"]",
            r#""uvicorn", "args": ["main:app", "--reload"]"#,
        ),
        ("manage.py", "", "runserver"),
        ("go.mod", "", r#""command": "go""#),
    ] {
        assert_mentions(&without_config(&[(file, text)]).list(), &[words]);
    }
}

#[cfg(unix)]
#[test]
fn another_users_file_is_refused() {
    let mut rig = Rig::new(&[], Value::Null);
    let file = rig.project.dir.join("rewatch.config.json");
    // Only root can give a file away; for anyone else the file stays usable.
    let expected = match std::os::unix::fs::chown(file, Some(54_321), None) {
        Ok(()) => "belongs to another user",
        Err(_) => "web: stopped",
    };
    assert_mentions(&rig.list(), &[expected]);
}
