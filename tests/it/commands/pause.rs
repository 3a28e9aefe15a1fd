//! `mcp-reload pause` and `resume`.

use serde_json::json;

use crate::support::{Client, Era, Project, assert_mentions};

fn connect(project: &Project, era: Era, flags: &[&str]) -> Client {
    let client = project.connect(era, flags);
    project.until_state(|state| state["proxyPid"] == client.pid());
    client
}

fn paused(project: &Project, era: Era) -> Client {
    let client = connect(project, era, &[]);
    assert_mentions(&project.run(&["pause"]).success(), &["weather: Paused"]);
    project.until_state(|state| state["paused"] == true);
    client
}

#[test]
fn a_paused_server_keeps_its_memory_and_every_answer_says_so() {
    for era in Era::BOTH {
        let project = Project::new();
        let mut client = paused(&project, era);
        assert_eq!(client.whoami().notice(), "");

        project.save("v1");
        for _ in 0..2 {
            let answer = client.whoami();
            assert_eq!(answer.version(), "v0");
            assert_mentions(&answer.notice(), &["older code", "paused", "resume"]);
        }
        assert_eq!(project.starts(), ["v0"]);
        assert_mentions(
            &client.status(),
            &[r#""paused":true"#, r#""runsLatestCode":false"#],
        );
        project.until_state(|state| state["state"] == "stale");
        assert_mentions(&project.run(&["status"]).success(), &["paused"]);
        assert_mentions(&project.run(&["why", "server.js"]).success(), &["paused"]);

        assert_mentions(&project.run(&["resume"]).success(), &["reload follows"]);
        assert_eq!(client.version(), "v1");
        assert_mentions(&project.run(&["resume"]).success(), &["not paused"]);
    }
}

#[test]
fn a_reload_that_is_asked_for_happens_and_the_pause_goes_on() {
    let project = Project::new();
    let mut client = paused(&project, Era::Legacy);
    project.save("v1");
    project.run(&["restart"]).success();
    assert_eq!(client.version(), "v1");
    project.save("v2");
    assert!(!client.call("reload_server", json!({})).failed());
    assert_eq!(client.version(), "v2");
    project.save("v3");
    assert_eq!(client.version(), "v2");
}

#[test]
fn a_pause_withdraws_a_reload_that_is_under_way() {
    let project = Project::new();
    let mut client = connect(&project, Era::Legacy, &[]);
    project.save_with("v1", json!({"gate": "never"}));
    project.until_event("v1", "start");
    project.run(&["pause"]).success();
    assert_mentions(&client.whoami().notice(), &["paused"]);
}

#[test]
fn a_server_that_has_crashed_has_no_memory_to_keep() {
    let project = Project::new();
    let mut client = paused(&project, Era::Legacy);
    project.save_with("v1", json!({"fail": "boom"}));
    client.crash();
    project.until_state(|state| state["state"] == "down");
    project.save("v2");
    assert_eq!(client.version(), "v2");
    project.save("v3");
    assert_eq!(client.version(), "v2");
}

#[test]
fn the_hook_says_once_that_an_edit_is_held_back() {
    let project = Project::new();
    let _client = paused(&project, Era::Modern);
    assert_eq!(project.hook("PostToolBatch"), None);
    project.save("v1");
    assert_mentions(&project.hook("PostToolBatch").unwrap(), &["paused"]);
    assert_eq!(project.hook("PostToolBatch"), None);
}

#[test]
fn a_command_with_its_own_watcher_cannot_be_paused() {
    let project = Project::new();
    let command = project.command(&["--", "node", "--watch", "server.js"]);
    let client = Client::spawn(command, Era::Legacy);
    project.until_state(|state| state["proxyPid"] == client.pid());
    let output = project.run(&["pause"]);
    assert_eq!(output.code, Some(1));
    assert_mentions(&output.stdout, &["Not paused", "--watch"]);
}

#[test]
fn all_reaches_every_proxy_of_a_name_and_no_other() {
    let project = Project::new();
    let mut clients =
        ["twin", "twin", "other"].map(|name| connect(&project, Era::Legacy, &["--name", name]));
    let pids = [0, 1].map(|index| clients[index].pid().to_string());
    let mut versions = || clients.each_mut().map(Client::version);
    assert_mentions(&project.run(&["pause", "twin"]).refusal(), &["--all"]);

    let shown = project.run(&["pause", "twin", "--all"]).success();
    assert_mentions(&shown, &[&pids[0], &pids[1]]);
    project.save("v1");
    assert_eq!(versions(), ["v0", "v0", "v1"]);

    project.run(&["restart", "twin", "--all"]).success();
    project.save("v2");
    assert_eq!(versions(), ["v1", "v1", "v2"]);

    project.run(&["resume", "--all"]).success();
    assert_eq!(versions(), ["v2", "v2", "v2"]);

    project.save_with("v3", json!({"fail": "boom"}));
    assert_eq!(project.run(&["restart", "--all"]).code, Some(1));
}
