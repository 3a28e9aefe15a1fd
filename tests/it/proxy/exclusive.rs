//! Servers that cannot run beside a copy of themselves.

use serde_json::json;

use crate::support::{Era, Job, Project, assert_mentions, until};

#[test]
fn a_port_or_lock_is_handed_over_and_a_broken_edit_never_costs_the_old_child() {
    let mut scripts = vec![
        (Era::Legacy, json!({"holdsPort": true})),
        (Era::Modern, json!({"holdsLock": true})),
        (
            Era::Legacy,
            json!({"holdsLock": true, "launcher": true, "ignoreEof": true}),
        ),
        (
            Era::Legacy,
            json!({"holdsPort": true, "onConflict": "goOn"}),
        ),
    ];
    if cfg!(target_os = "linux") {
        scripts.push((
            Era::Legacy,
            json!({"holdsLock": true, "onConflict": "exitInSilence"}),
        ));
        scripts.push((
            Era::Legacy,
            json!({"holdsLock": true, "onConflict": "wait"}),
        ));
        scripts.push((
            Era::Modern,
            json!({"holdsLock": true, "onConflict": "goOn"}),
        ));
    }
    for (era, script) in scripts {
        let project = Project::new();
        project.save_with("v0", script.clone());
        let mut client = project.connect(era, &[]);
        for version in ["v1", "v2"] {
            project.save_with(version, script.clone());
            assert_eq!(client.version(), version, "{script}");
        }
        assert_eq!(project.starts(), ["v0", "v1", "v1", "v2", "v2"], "{script}");
        assert_eq!(project.versions("holds"), ["v0", "v1", "v2"], "{script}");
        assert!(project.until_reloads(2)["lastError"].is_null());

        project.break_code("v3", "Tool check_port is already registered");
        assert_eq!(client.version(), "v2", "{script}");
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_lock_taken_on_first_use_is_free_for_the_held_call() {
    let project = Project::new();
    let script = json!({"ignoreEof": true});
    project.save_with("v0", script.clone());
    let mut client = project.connect(Era::Legacy, &[]);
    assert_eq!(client.call("lock", json!({})).facts()["locked"], true);
    project.save_with("v1", script);
    let facts = client.call("lock", json!({})).facts();
    assert_eq!(
        (&facts["version"], &facts["locked"]),
        (&json!("v1"), &json!(true))
    );
}

#[test]
fn a_failed_start_names_what_the_old_child_holds() {
    let project = Project::new();
    project.save_with("v0", json!({"holdsPort": true}));
    let _client = project.connect(Era::Legacy, &[]);
    assert_mentions(
        &project.break_code("v1", "another copy is already running"),
        &["holds port", "--stop-first"],
    );
    assert!(
        !project
            .break_code("v2", "SyntaxError: bad import")
            .contains("--stop-first")
    );
}

#[test]
fn an_address_that_is_found_in_use_after_the_swap_is_told_once() {
    let project = Project::new();
    let mut client = project.connect(Era::Legacy, &[]);
    project.save("v1");
    client.until_version("v1");
    client.call(
        "flood",
        json!({"text": "no dashboard: Address already in use"}),
    );
    until("the advice", || project.stderr().contains("--stop-first"));
    let notices = client.whoami().notice() + &client.whoami().notice();
    assert!(notices.matches("--stop-first").count() <= 1, "{notices}");
}

#[test]
fn the_old_child_is_not_stopped_for_a_lock_while_work_runs() {
    let project = Project::new();
    project.save_with("v0", json!({"holdsLock": true}));
    let mut client = project.connect(Era::Legacy, &[]);
    let old = client.whoami().pid();
    let job = Job::plan(&mut client, old);
    project.save_with("v1", json!({"holdsLock": true, "gate": "up"}));
    project.until_event("v1", "start");
    job.set("running");
    project.open("up");
    project.until_state_says("waitingOn", Job::NAME);
    assert_eq!(client.whoami().pid(), old);
    job.set("done");
    client.until_version("v1");
}

#[test]
fn a_port_that_something_else_holds_does_not_cost_the_old_child() {
    let project = Project::new();
    let mut client = project.connect(Era::Legacy, &[]);
    project.break_code("v1", "listen EADDRINUSE: address already in use");
    assert_eq!(client.version(), "v0");
    assert_eq!(project.starts(), ["v0", "v1"]);
}

#[test]
fn stop_first_lets_the_old_child_finish_before_the_new_one_starts() {
    for era in Era::BOTH {
        let project = Project::new();
        project.save_with("v0", json!({"exitGate": "saved", "ignoreSigterm": true}));
        let mut client = project.connect(era, &["--stop-first"]);
        project.save("v1");
        project.until_event("v0", "eof");
        let held = client.start_call("whoami", json!({}));
        client.status();
        assert_eq!(project.starts(), ["v0"]);
        project.open("saved");
        assert_eq!(client.answer(&held).version(), "v1");
        assert_eq!(project.versions("exit"), ["v0"]);
    }
}

#[test]
fn when_stopping_first_a_failed_start_leaves_no_child() {
    let project = Project::new();
    let mut client = project.connect(Era::Legacy, &["--stop-first"]);
    project.break_code("v1", "boom");
    assert_mentions(client.whoami().restarted(), &["boom"]);
    assert_eq!(project.starts(), ["v0", "v1"]);
    project.save("v2");
    client.until_version("v2");
}

#[test]
fn a_broken_edit_that_only_mentions_a_port_keeps_the_old_child() {
    let project = Project::new();
    let mut client = project.connect(Era::Legacy, &[]);
    let traceback =
        "\n  File \"server.py\", line 9\n    log('port already in use', nme)\nNameError: nme";
    project.break_code("v1", traceback);
    assert_eq!(client.version(), "v0");
}
