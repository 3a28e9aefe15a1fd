//! The tools as a client sees them: their list, progress, cancellation and mistakes.

use std::fs;

use serde_json::{Value, json};

use super::{Rig, assert_outcome, project};
use crate::support::{Client, Era, assert_mentions};

#[test]
fn six_tools_are_served_in_both_eras() {
    let project = project("app", &["say:up"], json!({"pattern": "up"}));
    for era in Era::BOTH {
        let mut client = Client::connect(project.command(&["--child"]), era);
        let answer = client.request("tools/list", json!({}));
        let tools = answer.result()["tools"].as_array().unwrap();
        assert_eq!(tools.len(), 6);
        for tool in tools {
            let name = tool["name"].as_str().unwrap();
            let changes = name.starts_with("restart") || name.starts_with("stop");
            assert_eq!(tool["annotations"]["readOnlyHint"], !changes, "{name}");
            assert_eq!(tool["inputSchema"]["type"], "object");
            let reply = client.call(name, json!({"name": "web"}));
            let data = reply.result()["structuredContent"].as_object().unwrap();
            let schema = &tool["outputSchema"];
            assert!(data.keys().all(|key| schema["properties"][key].is_object()));
            let mut required = schema["required"].as_array().unwrap().iter();
            assert!(required.all(|key| data.contains_key(key.as_str().unwrap())));
        }
    }
}

#[test]
fn a_wait_reports_progress_and_its_cancellation_leaves_the_process_running() {
    let mut rig = Rig::new(
        &["say:compiling", "await:go", "say:up"],
        json!({"pattern": "^up"}),
    );
    let call = json!({"name": "restart_process", "arguments": {"name": "web"}, "_meta": {"progressToken": 7}});
    let id = rig.client.start("tools/call", call);
    rig.client.until("progress with the last line", |client| {
        let mut reports = client.received("notifications/progress").into_iter();
        reports.find(|report| {
            report["params"]["message"] == "compiling" && report["params"]["progressToken"] == 7
        })
    });
    rig.client.cancel(&id);
    assert_mentions(&rig.list(), &["web: running (PID: ", "not ready"]);
    rig.project.write("go", "");
    assert_outcome(&rig.wait(json!({})), "ready", &[]);
}

#[test]
fn mistakes_in_a_call_get_the_messages_of_mcp_rewatch() {
    let mut rig = Rig::new(&[], Value::Null);
    let not_found = "Error: Process 'nope' not found. Available processes: web";
    let bad_lines = "Error: lines must be an integer between 1 and 10000";
    for (tool, arguments, expected) in [
        ("restart_process", json!({"name": "nope"}), not_found),
        ("stop_process", json!({"name": "nope"}), not_found),
        (
            "restart_process",
            json!({}),
            "Error: Process name must be a non-empty string",
        ),
        (
            "get_process_logs",
            json!({"name": "web", "lines": 0}),
            bad_lines,
        ),
        (
            "get_process_logs",
            json!({"name": "web", "lines": 1.5}),
            bad_lines,
        ),
        (
            "get_process_logs",
            json!({"name": "web", "grep": "("}),
            "unclosed group",
        ),
        (
            "wait_for_process",
            json!({"name": "web"}),
            "has not been started",
        ),
    ] {
        let answer = rig.client.call(tool, arguments);
        assert_eq!(answer.result()["isError"], true);
        assert_mentions(&answer.text(), &[expected]);
    }
    assert_eq!(rig.client.call("nope", json!({})).error().0, -32602);
    assert_eq!(rig.list(), "web: stopped");
}

#[test]
fn a_running_process_is_reported_as_a_job() {
    let project = project("app", &[], Value::Null);
    let jobs = project.scratch.join("jobs");
    fs::create_dir(&jobs).unwrap();
    let mut command = project.command(&["--child"]);
    command.env("LOG_MCP_JOBS_DIR", &jobs);
    let mut client = Client::connect(command, Era::Modern);
    let read_jobs = || -> Vec<Value> {
        let files = fs::read_dir(&jobs).unwrap().flatten();
        files
            .map(|file| serde_json::from_slice(&fs::read(file.path()).unwrap()).unwrap())
            .collect()
    };
    for _ in 0..2 {
        client.call("restart_process", json!({"name": "web"}));
        let job = json!({"pid": client.pid(), "status": "running", "name": "web"});
        assert_eq!(read_jobs(), [job]);
    }
    client.call("stop_all", json!({}));
    assert!(read_jobs().is_empty());
}
