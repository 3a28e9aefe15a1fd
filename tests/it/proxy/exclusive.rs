//! Servers that cannot run beside a copy of themselves.

use serde_json::json;

use crate::support::{Era, Job, Project, assert_mentions};

#[test]
fn a_busy_port_or_lock_makes_the_proxy_stop_first_from_then_on() {
    for (era, script) in [
        (Era::Legacy, json!({"holdsPort": true})),
        (Era::Modern, json!({"holdsLock": true})),
        (
            Era::Legacy,
            json!({"holdsLock": true, "launcher": true, "ignoreEof": true}),
        ),
    ] {
        let project = Project::new();
        project.save_with("v0", script.clone());
        let mut client = project.connect(era, &[]);
        for version in ["v1", "v2"] {
            project.save_with(version, script.clone());
            client.until_version(version);
        }
        assert_eq!(project.starts(), ["v0", "v1", "v1", "v2"]);
        assert!(project.until_reloads(2)["lastError"].is_null());
    }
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
fn a_port_that_something_else_holds_teaches_nothing() {
    let project = Project::new();
    let mut client = project.connect(Era::Legacy, &[]);
    project.save_with(
        "v1",
        json!({"fail": "listen EADDRINUSE: address already in use"}),
    );
    project.until_state(|state| state["childPid"].is_null() && state["lastError"].is_string());
    assert_mentions(client.whoami().restarted(), &["EADDRINUSE"]);
    assert_eq!(project.starts(), ["v0", "v1", "v1"]);

    project.save("v2");
    client.until_version("v2");
    project.break_code("v3", "boom");
    assert_eq!(client.version(), "v2");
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
