//! REQ-RELOAD-01: a proxy that never exits, with the server as its child.

use std::process::Command;

use serde_json::json;

use crate::support::process::descendants;
use crate::support::{Client, Era, Project, assert_mentions};

#[test]
fn the_server_runs_as_the_proxys_child() {
    for era in Era::BOTH {
        let project = Project::new();
        let mut client = project.connect(era, &[]);
        let server = client.whoami().pid();
        assert!(descendants(client.pid()).contains(&server));
    }
}

#[track_caller]
fn assert_direct(command: Command) {
    let mut client = Client::connect(command, Era::Legacy);
    assert!(!client.tools().contains(&"reload_status".to_owned()));
    let server = client.whoami().pid();
    // Windows has no `exec`.
    assert_eq!(server == client.pid(), cfg!(unix));
}

#[test]
fn the_child_flag_runs_the_server_directly() {
    let project = Project::new();
    assert_direct(project.proxy(&["--child"]));
}

#[test]
fn the_http_flag_runs_a_command_directly_and_says_so() {
    let project = Project::new();
    assert_direct(project.proxy(&["--http"]));
    assert_mentions(&project.stderr(), &["--http"]);
}

#[test]
fn the_off_switch_runs_the_server_directly() {
    let project = Project::new();
    let mut command = project.proxy(&[]);
    command.env("LOG_MCP_RELOAD", "off");
    assert_direct(command);
}

#[cfg(target_os = "linux")]
#[test]
fn with_no_command_the_child_is_the_same_program_with_the_child_flag() {
    let project = Project::new();
    let mut client = Client::connect(project.command(&[]), Era::Legacy);
    assert!(client.tools().contains(&"reload_status".to_owned()));
    let child = &project.until_state(|state| state["childPid"].is_u64())["childPid"];
    let line = std::fs::read_to_string(format!("/proc/{child}/cmdline")).unwrap();
    assert_mentions(&line, &["mcp-reload\0", "\0--child\0"]);
}

#[test]
fn every_kind_of_line_passes_both_ways() {
    let project = Project::new();
    let mut client = project.connect(Era::Legacy, &[]);
    client.notify("notifications/roots/list_changed", json!({}));
    project.until_read("v0", |line| {
        line["method"] == "notifications/roots/list_changed"
    });

    let log = json!({"jsonrpc": "2.0", "method": "notifications/message", "params": {"data": 1}});
    client.call("print", json!({"text": format!("{log}\n")}));
    assert_eq!(client.received("notifications/message"), [log]);

    let call = client.start_call("ask", json!({}));
    let question = client.until_received("roots/list", 1);
    client.send(json!({"id": question["id"], "result": {"roots": []}}));
    assert_eq!(client.answer(&call).facts()["reply"], json!({"roots": []}));
}

#[test]
fn the_clients_initialize_is_kept() {
    let project = Project::new();
    let mut client = Client::spawn(project.proxy(&[]), Era::Legacy);
    let mut params = Client::initialize_params();
    params["capabilities"]["experimental"] = json!({"vendor/thing": {"depth": 3}});
    client.request("initialize", params.clone()).result();
    for version in ["v1", "v2"] {
        project.save(version);
        let replayed = project.until_read(version, |line| line["method"] == "initialize");
        assert_eq!(replayed["params"], params);
    }
}

#[test]
fn each_request_is_tracked_until_the_child_answers_it() {
    for era in Era::BOTH {
        let project = Project::new();
        let mut client = project.connect(era, &[]);
        let (answered, open) = (client.start_waiting("first"), client.start_waiting("never"));
        project.open("first");
        client.answer(&answered).result();
        client.crash();
        // The client would fail the test on a second answer to the first call.
        client.answer(&open).restarted();
    }
}

#[test]
fn it_outlives_its_children_and_exits_when_stdin_closes() {
    for era in Era::BOTH {
        let project = Project::new();
        let mut client = project.connect(era, &[]);
        client.crash();
        client.whoami().result();
        project.break_code("v1", "boom");
        client.crash();
        client.whoami().restarted();
        client.close_input();
        assert_eq!(client.wait_for_exit().code(), Some(0));
    }
}
