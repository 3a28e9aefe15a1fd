//! Requests that arrive while a reload is under way or waiting.

use std::collections::VecDeque;

use serde_json::json;

use crate::support::{Client, Era, Project, assert_mentions, until};

/// A client whose server is stuck in the start of `v1`, until the gate `up` opens.
fn mid_reload(project: &Project, era: Era, flags: &[&str]) -> Client {
    let client = project.connect(era, flags);
    project.save_with("v1", json!({"gate": "up"}));
    project.until_event("v1", "start");
    client
}

#[test]
fn held_requests_and_notifications_keep_their_order() {
    for era in Era::BOTH {
        let project = Project::new();
        let mut client = mid_reload(&project, era, &[]);
        let mut calls = Vec::new();
        for n in (0..40).step_by(2) {
            calls.push(client.start("tools/call", json!({"name": "whoami", "n": n})));
            client.notify("vendor/note", json!({"n": n + 1}));
        }
        calls.push(client.start_call("whoami", json!({})));
        client.status();
        project.open("up");
        for call in calls {
            assert_eq!(client.answer(&call).version(), "v1");
        }
        let read = project.read_by("v1");
        let order: Vec<_> = read
            .iter()
            .filter_map(|line| line["params"]["n"].as_u64())
            .collect();
        assert_eq!(order, Vec::from_iter(0..40));
    }
}

#[test]
fn cancelling_a_held_request_removes_it_unsent_and_unanswered() {
    for era in Era::BOTH {
        let project = Project::new();
        let mut client = mid_reload(&project, era, &[]);
        let call = client.start_call("crash", json!({}));
        client.cancel(&call);
        client.status();
        project.open("up");
        assert_eq!(client.version(), "v1");
        for line in [project.read_by("v0"), project.read_by("v1")].concat() {
            assert!(
                line["id"] != call && line["params"]["requestId"] != call,
                "{line}"
            );
        }
    }
}

#[test]
fn ping_and_reload_status_are_never_held() {
    let project = Project::new();
    let mut client = mid_reload(&project, Era::Legacy, &[]);
    let held = client.start_call("whoami", json!({}));
    assert_eq!(*client.request("ping", json!({})).result(), json!({}));
    client.status();
    assert!(client.is_pending(&held));
    client.cancel(&held);
}

#[test]
fn an_unanswered_ping_delays_no_reload() {
    let project = Project::new();
    let mut client = project.connect(Era::Legacy, &[]);
    client.call("stall", json!({"gate": "never"}));
    let ping = client.start("ping", json!({}));
    client.status();
    project.save("v1");
    client.until_version("v1");
    client.answer(&ping);
}

#[test]
fn a_request_held_too_long_goes_to_the_old_child_with_a_notice() {
    for era in Era::BOTH {
        let project = Project::new();
        let mut client = mid_reload(&project, era, &["--hold", "100ms"]);
        let answer = client.whoami();
        assert_eq!(answer.version(), "v0");
        assert_mentions(&answer.notice(), &["reload_server"]);
        project.open("up");
        client.until_version("v1");
    }
}

#[test]
fn a_request_held_too_long_with_no_old_child_gets_an_error() {
    for era in Era::BOTH {
        let project = Project::new();
        let mut client = mid_reload(&project, era, &["--hold", "100ms", "--stop-first"]);
        client.whoami().restarted();
        project.open("up");
        client.until_version("v1");
    }
}

#[test]
fn held_requests_go_to_the_old_child_when_the_start_fails() {
    for era in Era::BOTH {
        let project = Project::new();
        let mut client = project.connect(era, &[]);
        project.save_with("v1", json!({"gate": "up", "fail": "boom"}));
        project.until_event("v1", "start");
        let held = client.start_call("whoami", json!({}));
        client.status();
        project.open("up");
        let answer = client.answer(&held);
        assert_eq!(answer.version(), "v0");
        assert_mentions(&answer.notice(), &["boom"]);
    }
}

#[test]
fn behind_a_long_call_new_requests_go_to_the_old_child_with_a_notice() {
    let project = Project::new();
    let mut client = project.connect(Era::Modern, &[]);
    let long = client.start_waiting("done");
    project.save("v1");
    project.until_state_says("waitingOn", "wait");
    let answer = client.whoami();
    assert_eq!(answer.version(), "v0");
    assert_mentions(&answer.notice(), &["tools/call wait", "reload_server"]);
    project.open("done");
    assert_eq!(client.answer(&long).version(), "v0");
    assert_eq!(client.version(), "v1");
}

#[test]
fn overlapping_short_calls_cannot_starve_a_reload() {
    for era in Era::BOTH {
        let project = Project::new();
        let mut client = project.connect(era, &[]);
        let start = |client: &mut Client, ms: u64| client.start_call("wait", json!({"ms": ms}));
        let mut calls: VecDeque<_> = (1..=4).map(|n| start(&mut client, n * 60)).collect();
        client.status();
        project.save("v1");
        until("the new code to answer", || {
            calls.push_back(start(&mut client, 240));
            client.answer(&calls.pop_front().unwrap()).version() == "v1"
        });
    }
}
