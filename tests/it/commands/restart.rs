//! `mcp-reload restart`

use serde_json::json;

use crate::support::{Client, Era, Project, TOOLS_CHANGED, assert_mentions};

/// A client of a proxy that sees no edit by itself.
fn unwatched(project: &Project, era: Era) -> Client {
    let client = project.connect(era, &["--ignore", "server.js"]);
    project.until_state(|state| state["proxyPid"] == client.pid());
    client
}

#[test]
fn it_reloads_now_and_prints_the_outcome() {
    for era in Era::BOTH {
        let project = Project::new();
        let mut client = unwatched(&project, era);
        client.follow_lists();
        client.tools();
        project.save_with("v1", json!({"tools": ["forecast"]}));
        assert_mentions(&project.run(&["restart"]).success(), &["forecast"]);
        let answer = client.whoami();
        assert_eq!(answer.version(), "v1");
        // The model did not see what the terminal did.
        assert_mentions(&answer.notice(), &["forecast"]);
        assert_eq!(client.received(TOOLS_CHANGED).len(), 1);
    }
}

#[test]
fn a_failed_reload_is_printed_and_exits_non_zero() {
    let project = Project::new();
    let mut client = unwatched(&project, Era::Legacy);
    project.save_with("v1", json!({"fail": "boom"}));
    let output = project.run(&["restart", "weather"]);
    assert_eq!(output.code, Some(1));
    assert_mentions(&(output.stdout + &output.stderr), &["boom"]);
    assert_eq!(client.version(), "v0");
}

#[test]
fn it_names_what_it_waits_on_and_force_ends_that() {
    let project = Project::new();
    let mut client = unwatched(&project, Era::Legacy);
    let call = client.start_waiting("never");
    project.save("v1");
    let output = project.run(&["restart"]);
    assert_mentions(
        &(output.stdout + &output.stderr),
        &["tools/call wait", "--force"],
    );
    assert_eq!(project.starts(), ["v0"]);

    project.run(&["restart", "--force"]).success();
    client.answer(&call).restarted();
    assert_eq!(client.version(), "v1");
}

#[test]
fn an_ambiguous_name_lists_the_matches_and_does_nothing() {
    let project = Project::new();
    let [mut first, mut second] = Era::BOTH.map(|era| unwatched(&project, era));
    let pids = [first.pid(), second.pid()].map(|pid| pid.to_string());
    project.save("v1");
    for args in [
        &["restart"][..],
        &["restart", "weather"],
        &["logs", "weather"],
    ] {
        assert_mentions(&project.run(args).refusal(), &[&pids[0], &pids[1]]);
    }
    project.run(&["restart", &pids[1]]).success();
    assert_eq!([first.version(), second.version()], ["v0", "v1"]);
}

#[test]
fn with_no_proxy_it_is_an_error() {
    Project::new().run(&["restart"]).refusal();
}
