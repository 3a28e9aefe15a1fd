//! A compiled server, which gives no report, and its data. `tests/peers/handover.py` has the ones that report.

use std::fs;

use serde_json::{Value, json};

use crate::support::{Client, Era, Project, assert_mentions};

fn connect(project: &Project, era: Era) -> Client {
    Client::connect(project.plain_proxy(&[]), era)
}

/// The fixture adds its version to this file on exit.
fn stored(project: &Project) -> String {
    fs::read_to_string(project.dir.join("store.db")).unwrap_or_default()
}

fn storing(mut script: Value) -> Value {
    script["store"] = "store.db".into();
    script
}

#[test]
fn each_server_starts_from_what_the_last_one_saved() {
    for era in Era::BOTH {
        let project = Project::new();
        project.save_with("v0", storing(json!({})));
        let mut client = connect(&project, era);
        project.save_with("v1", storing(json!({})));
        assert_eq!(client.version(), "v1");
        project.break_code("v2", "boom");
        assert_eq!(client.version(), "v1");
        project.save_with("v3", storing(json!({})));
        assert_eq!(client.version(), "v3");

        assert_eq!(stored(&project), "v0 v1 ");
        assert_eq!(project.starts(), ["v0", "v1", "v1", "v2", "v3", "v3"]);
        assert_mentions(
            &project.run(&["status"]).success(),
            &["old server's exit", "started twice", "--stateless"],
        );
    }
}

#[test]
fn a_start_that_the_client_walks_out_on_saves_nothing() {
    let project = Project::new();
    project.save_with("v0", storing(json!({})));
    let mut client = connect(&project, Era::Legacy);
    project.save_with("v1", storing(json!({"ignores": ["initialize"]})));
    project.until_event("v1", "start");
    client.close_input();
    client.wait_for_exit();
    assert_eq!(stored(&project), "v0 ");
}

#[test]
fn a_trials_pid_file_does_not_stop_the_second_start_and_the_old_ones_gets_a_start_alone() {
    let project = Project::new();
    let mut client = connect(&project, Era::Legacy);
    for version in ["v1", "v2"] {
        project.save_with(version, json!({"pidFile": "server.pid"}));
        assert_eq!(client.version(), version);
    }
    client.close_input();
    client.wait_for_exit();
    assert!(!project.dir.join("server.pid").exists());
}

#[test]
fn a_stateless_server_starts_once_and_waits_for_no_exit() {
    let project = Project::new();
    project.save_with("v0", json!({"exitGate": "never", "ignoreSigterm": true}));
    let mut client = project.connect(Era::Legacy, &["--stop-timeout", "10m"]);
    project.save("v1");
    assert_eq!(client.version(), "v1");
    assert_eq!(project.starts(), ["v0", "v1"]);
    project.open("never");
}

#[test]
fn a_trial_asks_the_client_nothing() {
    let project = Project::new();
    let mut client = connect(&project, Era::Legacy);
    project.save_with("v1", json!({"asksForRoots": true}));
    client.until_received("roots/list", 1);
    assert_eq!(project.starts(), ["v0", "v1", "v1"]);
}
