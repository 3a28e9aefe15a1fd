//! REQ-RELOAD-02: a reload waits until nothing is running, then replays `initialize`.

use serde_json::json;

use crate::support::process::until_gone;
use crate::support::{Era, Job, Project, TOOLS_CHANGED, assert_mentions};

#[test]
fn no_reload_is_due_without_a_newer_stamp() {
    for era in Era::BOTH {
        let project = Project::new();
        let mut client = project.connect(era, &[]);
        project.save("v1");
        let pid = client.until_version("v1").pid();
        for _ in 0..20 {
            assert_eq!(client.whoami().pid(), pid);
        }
        assert_eq!(project.starts(), ["v0", "v1"]);
    }
}

#[test]
fn no_reload_is_due_for_a_stamp_that_failed() {
    for era in Era::BOTH {
        let project = Project::new();
        let mut client = project.connect(era, &[]);
        project.break_code("v1", "boom");
        for _ in 0..20 {
            assert_eq!(client.version(), "v0");
        }
        assert_eq!(project.starts(), ["v0", "v1"]);
    }
}

#[test]
fn a_reload_waits_on_a_request_in_flight_and_says_so() {
    for era in Era::BOTH {
        let project = Project::new();
        let mut client = project.connect(era, &[]);
        let call = client.start_waiting("done");
        project.save("v1");
        project.until_state_says("waitingOn", "tools/call wait");
        assert_eq!(project.starts(), ["v0"]);
        project.open("done");
        assert_eq!(client.answer(&call).version(), "v0");
        assert!(project.until_reloads(1)["waitingOn"].is_null());
    }
}

#[test]
fn a_reload_waits_on_a_running_job_and_says_so() {
    for era in Era::BOTH {
        let project = Project::new();
        let mut client = project.connect(era, &[]);
        let job = Job::start(&mut client);
        project.save("v1");
        project.until_state_says("waitingOn", Job::NAME);
        assert_eq!(client.version(), "v0");
        assert_eq!(project.starts(), ["v0"]);
        job.set("done");
        client.until_version("v1");
    }
}

#[cfg(target_os = "linux")]
#[test]
fn the_check_runs_on_every_request() {
    for era in Era::BOTH {
        let project = Project::new();
        let mut client = project.connect(era, &[]);
        for n in 1..=50 {
            let version = format!("v{n}");
            project.save(&version);
            assert_eq!(client.version(), version);
        }
    }
}

#[test]
fn the_check_runs_on_a_timer() {
    let project = Project::new();
    let mut client = project.connect(Era::Legacy, &[]);
    let job = Job::start(&mut client);
    project.save("v1");
    project.until_state_says("waitingOn", Job::NAME);
    job.set("done");
    client.until_received(TOOLS_CHANGED, 1);
}

#[test]
fn initialize_is_replayed_under_the_proxys_own_id_and_its_answer_is_not_forwarded() {
    let project = Project::new();
    let mut client = project.connect(Era::Legacy, &[]);
    project.save("v1");
    // The client would fail the test on any answer that it did not ask for.
    client.until_version("v1");
    let (original, replayed) = (&project.read_by("v0")[0], &project.read_by("v1")[0]);
    assert_eq!(replayed["method"], "initialize");
    assert_eq!(replayed["params"], original["params"]);
    assert_ne!(replayed["id"], original["id"]);
}

#[test]
fn the_new_child_is_told_initialized_before_any_call() {
    let project = Project::new();
    let mut client = project.connect(Era::Legacy, &[]);
    client.whoami();
    project.save_with("v1", json!({"needsInitialized": true}));
    client.until_version("v1");
    let methods = project.methods_read_by("v1");
    assert_eq!(methods[..2], ["initialize", "notifications/initialized"]);
}

#[test]
fn the_old_child_is_stopped_and_its_exit_is_no_crash() {
    for era in Era::BOTH {
        let project = Project::new();
        let mut client = project.connect(era, &[]);
        let old = client.whoami().pid();
        project.save("v1");
        let new = client.until_version("v1").pid();
        until_gone(&[old]);
        assert_eq!(client.whoami().pid(), new);
        assert!(project.until_reloads(1)["lastError"].is_null());
        assert_eq!(project.starts(), ["v0", "v1"]);
    }
}

#[test]
fn the_client_hears_list_changed_before_its_queued_call_is_answered() {
    for era in Era::BOTH {
        let project = Project::new();
        let mut client = project.connect(era, &[]);
        client.follow_lists();
        project.save_with("v1", json!({"gate": "up", "tools": ["forecast"]}));
        project.until_event("v1", "start");
        let queued = client.start_call("forecast", json!({}));
        client.status();
        assert!(client.is_pending(&queued) && client.received(TOOLS_CHANGED).is_empty());
        project.open("up");
        assert_eq!(client.answer(&queued).version(), "v1");
        assert_eq!(client.received(TOOLS_CHANGED).len(), 1);
        assert_mentions(&client.tools().join(" "), &["forecast"]);
    }
}
