//! REQ-RELOAD-03: a crash or a failed start never leaves the client hanging.

use serde_json::json;

use crate::support::process::until_gone;
use crate::support::{Client, Era, Project, assert_mentions};

#[test]
fn a_crash_fails_every_request_in_flight_with_the_cause() {
    for era in Era::BOTH {
        let project = Project::new();
        let mut client = project.connect(era, &[]);
        let mut calls = vec![client.start_waiting("never"), client.start_waiting("never")];
        calls.push(client.start_call("crash", json!({})));
        for call in calls {
            assert_mentions(
                client.answer(&call).restarted(),
                &["3", "crashed on request"],
            );
        }
    }
}

#[test]
fn after_a_crash_the_child_is_started_again_with_the_handshake_replayed() {
    for (era, handshake) in [
        (Era::Legacy, "initialize"),
        (Era::Modern, "server/discover"),
    ] {
        let project = Project::new();
        let mut client = project.connect(era, &[]);
        let old = client.whoami().pid();
        client.crash();
        assert_ne!(client.whoami().pid(), old);
        let read = project.read_by("v0");
        assert_eq!(
            read.iter()
                .filter(|line| line["method"] == handshake)
                .count(),
            2
        );
        assert_eq!(
            read.iter()
                .filter(|line| line["params"]["name"] == "crash")
                .count(),
            1
        );
    }
}

fn crash_six_times(client: &mut Client) {
    for _ in 0..6 {
        client.whoami().result();
        client.crash();
    }
}

#[test]
fn the_sixth_crash_in_a_minute_stops_restarts_until_the_code_changes() {
    for era in Era::BOTH {
        let project = Project::new();
        let mut client = project.connect(era, &[]);
        crash_six_times(&mut client);
        client.whoami().restarted();
        assert_eq!(project.starts().len(), 6);

        project.save("v1");
        client.until_version("v1");
        client.crash();
        assert_eq!(client.version(), "v1");
    }
}

#[test]
fn a_new_child_that_exits_leaves_the_old_one_serving_and_last_error_says_why() {
    for era in Era::BOTH {
        let project = Project::new();
        let mut client = project.connect(era, &[]);
        let old = client.whoami().pid();
        let error = project.break_code("v1", "TypeError: rain is not a function");
        assert_mentions(&error, &["exit", "1", "server.js:1:1"]);
        assert_eq!(client.whoami().pid(), old);
        assert_eq!(project.starts(), ["v0", "v1"]);
    }
}

#[test]
fn a_new_child_that_does_not_answer_in_time_is_stopped() {
    let project = Project::new();
    let mut client = project.connect(Era::Legacy, &["--start-timeout", "2s"]);
    let old = client.whoami().pid();
    project.save_with("v1", json!({"gate": "never"}));
    let hung = project.until_event("v1", "start");
    assert_eq!(client.whoami().pid(), old);
    project.until_state_says("lastError", "2");
    until_gone(&[hung]);
    assert_eq!(client.whoami().pid(), old);
    assert_eq!(project.starts(), ["v0", "v1"]);
}

#[test]
fn the_start_limit_is_30_seconds_by_default() {
    let help = Project::empty().run(&["--help"]).success();
    let option = help
        .split("  --")
        .find(|option| option.starts_with("start-timeout"));
    assert_mentions(option.unwrap(), &["[default: 30s]"]);
}

#[test]
fn a_request_with_no_child_running_gets_the_same_error() {
    for era in Era::BOTH {
        let project = Project::new();
        let mut client = project.connect(era, &[]);
        crash_six_times(&mut client);
        assert_mentions(client.whoami().restarted(), &["crashed on request"]);
        client
            .request("resources/read", json!({"uri": "a://b"}))
            .restarted();
    }
}
