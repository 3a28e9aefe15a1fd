//! The swap: what the new child is given, and how a start is abandoned or fails.

use serde_json::json;

use crate::support::process::{is_alive, until_gone};
use crate::support::{Client, Era, Project, TOOLS_CHANGED, assert_mentions};

#[test]
fn the_new_child_starts_beside_the_old_one() {
    let project = Project::new();
    let mut client = project.connect(Era::Legacy, &[]);
    let old = client.whoami().pid();
    project.save_with("v1", json!({"gate": "never"}));
    project.until_event("v1", "start");
    assert!(is_alive(old) && project.versions("eof").is_empty());
}

#[test]
fn a_modern_child_is_checked_in_the_clients_name_with_no_log_level() {
    let project = Project::new();
    let mut client = project.connect(Era::Modern, &[]);
    let meta = json!({"io.modelcontextprotocol/logLevel": "debug"});
    client.request("tools/call", json!({"name": "whoami", "_meta": meta}));
    project.save("v1");
    project.until_reloads(1);
    let (mut last, probe) = (
        project.until_read("v0", |line| line["method"] == "tools/call"),
        &project.read_by("v1")[0],
    );
    assert_eq!(probe["method"], "server/discover");
    last["params"]["_meta"]
        .as_object_mut()
        .unwrap()
        .remove("io.modelcontextprotocol/logLevel");
    assert_eq!(probe["params"]["_meta"], last["params"]["_meta"]);
}

/// Some servers exit on a request that comes before `notifications/initialized`.
#[test]
fn a_child_is_told_and_asked_nothing_until_the_client_has_sent_initialized() {
    let project = Project::new();
    let mut client = Client::spawn(project.proxy(&[]), Era::Legacy);
    client.request("initialize", Client::initialize_params());
    project.save("v1");
    project.until_reloads(1);
    client.notify("notifications/initialized", json!({}));
    assert_eq!(client.version(), "v1");
    assert_eq!(project.methods_read_by("v0"), ["initialize"]);
    assert_eq!(
        project.methods_read_by("v1"),
        ["initialize", "notifications/initialized", "tools/call"]
    );
}

#[test]
fn the_last_log_level_and_live_subscriptions_are_replayed() {
    let project = Project::new();
    project.save_with("v0", json!({"resources": ["a://kept"]}));
    let mut client = project.connect(Era::Legacy, &[]);
    for (method, params) in [
        ("logging/setLevel", json!({"level": "info"})),
        ("resources/subscribe", json!({"uri": "a://dropped"})),
        ("resources/subscribe", json!({"uri": "a://kept"})),
        ("resources/subscribe", json!({"uri": "a://kept"})),
        ("resources/unsubscribe", json!({"uri": "a://dropped"})),
        ("logging/setLevel", json!({"level": "debug"})),
    ] {
        client.request(method, params).result();
    }
    project.save_with("v1", json!({"resources": ["a://kept"]}));
    client.until_version("v1");
    let read = project.read_by("v1");
    let values =
        |key: &str| Vec::from_iter(read.iter().filter_map(|line| line["params"][key].as_str()));
    assert_eq!(
        (values("level"), values("uri")),
        (vec!["debug"], vec!["a://kept"])
    );
    let updated = client.received("notifications/resources/updated");
    assert_eq!(
        Vec::from_iter(updated.iter().map(|note| &note["params"]["uri"])),
        ["a://kept"]
    );
}

#[test]
fn a_refused_setting_is_not_replayed_and_a_refused_replay_blocks_nothing() {
    let project = Project::new();
    project.save_with("v0", json!({"lacks": ["resources/subscribe"]}));
    let mut client = project.connect(Era::Legacy, &[]);
    client
        .request("resources/subscribe", json!({"uri": "a://b"}))
        .error();
    client
        .request("logging/setLevel", json!({"level": "debug"}))
        .result();
    project.save_with("v1", json!({"lacks": ["logging/setLevel", "tools/list"]}));
    client.until_version("v1");
    assert!(
        !project
            .methods_read_by("v1")
            .contains(&"resources/subscribe".to_owned())
    );
}

#[test]
fn a_start_is_abandoned_for_newer_code_at_most_twice_in_a_row() {
    for era in Era::BOTH {
        let project = Project::new();
        let mut client = project.connect(era, &[]);
        let pids = ["v1", "v2", "v3"].map(|version| {
            project.save_with(version, json!({"gate": version}));
            // Edits with no call between them would look like a loop.
            client.start_call("whoami", json!({}));
            project.until_event(version, "start")
        });
        until_gone(&pids[..2]);
        project.save("v4");
        client.status();
        project.open("v3");
        project.until_event("v3", "up");
        client.until_version("v4");
        assert_eq!(project.versions("up"), ["v0", "v3", "v4"]);
        assert!(project.until_state(|state| state["reloads"] != 0)["lastError"].is_null());
    }
}

#[test]
fn a_new_child_that_refuses_the_handshake_is_stopped() {
    for era in Era::BOTH {
        let project = Project::new();
        let mut client = project.connect(era, &[]);
        client.follow_lists();
        project.save_with("v1", json!({"refuse": "no API key"}));
        project.until_state_says("lastError", "no API key");
        until_gone(&[project.until_event("v1", "start")]);
        assert_eq!(client.version(), "v0");
        assert!(client.received(TOOLS_CHANGED).is_empty());
    }
}

#[test]
fn new_code_that_lacks_the_sessions_era_is_a_failed_start() {
    for (era, other) in [(Era::Legacy, "modern"), (Era::Modern, "legacy")] {
        let project = Project::new();
        let mut client = project.connect(era, &[]);
        project.save_with("v1", json!({"speaks": other}));
        let error = project.until_state_says("lastError", &format!("{other} only"));
        assert!(error.contains("reconnect"), "{error}");
        assert_eq!(client.version(), "v0");
    }
}

#[test]
fn a_deleted_script_is_a_failed_start_and_a_good_start_clears_last_error() {
    let project = Project::new();
    let mut client = project.connect(Era::Legacy, &[]);
    std::fs::remove_file(project.dir.join("server.js")).unwrap();
    project.until_state_says("lastError", "Cannot find module");
    assert_eq!(client.version(), "v0");
    project.save("v1");
    assert!(project.until_reloads(1)["lastError"].is_null());
}

#[test]
fn last_error_holds_only_the_end_of_a_long_stderr() {
    let project = Project::new();
    let _client = project.connect(Era::Legacy, &[]);
    project.save_with(
        "v1",
        json!({"stderrBytes": 1 << 20, "fail": "the real cause"}),
    );
    let error = project.until_state_says("lastError", "the real cause");
    assert_mentions(&error, &["server.js:1:1"]);
    assert!(error.len() < 10_000, "{} bytes", error.len());
}
