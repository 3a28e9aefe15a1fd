//! REQ-RELOAD-04: the proxy's state is recorded, and the hook reads it.

use std::fs;
use std::time::{SystemTime, UNIX_EPOCH};

use serde_json::{Value, json};

use crate::support::{Client, Era, Output, Project, assert_mentions, until, until_some};

#[test]
fn reload_json_holds_the_pids_stamp_reloads_waiting_on_and_last_error() {
    for era in Era::BOTH {
        let project = Project::new();
        let mut client = project.connect(era, &[]);
        let pid = client.whoami().pid();
        let first = project.until_state(|state| state["childPid"] == pid);
        let expected = json!({
            "version": 1, "name": "weather", "proxyPid": client.pid(),
            "reloads": 0, "waitingOn": null, "lastError": null,
        });
        for (key, value) in expected.as_object().unwrap() {
            assert_eq!(first.get(key), Some(value), "{key}");
        }

        let saved_at = SystemTime::now()
            .duration_since(UNIX_EPOCH)
            .unwrap()
            .as_millis();
        project.save("v1");
        let pid = client.until_version("v1").pid();
        let second = project.until_reloads(1);
        assert_eq!(second["childPid"], pid);
        let stamp = second["childStamp"].as_u64().unwrap();
        assert!(stamp > first["childStamp"].as_u64().unwrap());
        assert!((saved_at..saved_at + 60_000).contains(&stamp.into()));
    }
}

#[test]
fn log_mcp_reload_file_moves_reload_json_for_writers_and_readers() {
    let project = Project::new();
    let file = project.scratch.join("elsewhere.json");
    let command = |args| {
        let mut command = project.command(args);
        command.env("LOG_MCP_RELOAD_FILE", &file);
        command
    };
    let client = Client::connect(command(&["--", "node", "server.js"]), Era::Legacy);
    project.save_with("v1", json!({"fail": "boom"}));
    let state = until_some("lastError in the named file", || {
        let state: Value = serde_json::from_slice(&fs::read(&file).ok()?).unwrap();
        state["lastError"].is_string().then_some(state)
    });
    assert_eq!(state["proxyPid"], client.pid());

    assert_mentions(&Output::of(command(&["status"]), "").success(), &["boom"]);
    let event = r#"{"hook_event_name": "UserPromptSubmit"}"#;
    assert_mentions(&Output::of(command(&["hook"]), event).success(), &["boom"]);
}

#[test]
fn each_reload_is_logged_to_stderr_and_the_live_log() {
    let project = Project::new();
    let mut client = project.connect(Era::Legacy, &[]);
    client.tools();
    for (version, file, tool) in [("v1", "rain.js", "forecast"), ("v2", "wind.js", "gusts")] {
        let call = client.start_waiting(version);
        project.write(file, "");
        project.save_with(version, json!({"tools": [tool]}));
        project.open(version);
        client.answer(&call);
        client.until_version(version);
        let has_entry = |log: String| {
            let mut entries = log.lines();
            entries.any(|entry| [file, tool, "s"].iter().all(|word| entry.contains(word)))
        };
        until("the entry on stderr", || has_entry(project.stderr()));
        until("the entry in the log", || {
            has_entry(project.run(&["logs"]).stdout)
        });
    }
}

#[track_caller]
fn assert_advises_no_restart(line: &str) {
    for advice in ["restart", "reconnect", "/mcp "] {
        assert!(!line.to_lowercase().contains(advice), "{line}");
    }
}

#[test]
fn the_hook_says_what_the_reload_waits_on_and_never_to_restart() {
    let project = Project::new();
    let mut client = project.connect(Era::Legacy, &[]);
    let call = client.start_waiting("never");
    project.save("v1");
    project.until_state_says("waitingOn", "wait");
    let line = project.hook("UserPromptSubmit").unwrap();
    assert_mentions(&line, &["weather", "tools/call wait"]);
    assert_advises_no_restart(&line);
    client.cancel(&call);
}

#[test]
fn the_hook_says_why_the_new_code_failed_and_never_to_restart() {
    let project = Project::new();
    let _client = project.connect(Era::Legacy, &[]);
    project.break_code("v1", "boom");
    let line = project.hook("UserPromptSubmit").unwrap();
    assert_mentions(&line, &["weather", "boom"]);
    assert_advises_no_restart(&line);
}
