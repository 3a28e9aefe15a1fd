//! `subscriptions/listen` stays open for the whole session, whatever happens to the server.

use serde_json::{Value, json};

use crate::support::process::until_gone;
use crate::support::{
    ACKNOWLEDGED, Client, Era, Project, SUBSCRIPTION_ID, TOOLS_CHANGED, every_list,
};

fn tags(client: &Client, method: &str) -> Vec<Value> {
    let notifications = client.received(method).into_iter();
    notifications
        .map(|note| note["params"]["_meta"][SUBSCRIPTION_ID].clone())
        .collect()
}

#[test]
fn the_first_ack_is_widened_to_the_lists_asked_for() {
    let project = Project::new();
    let mut client = project.connect(Era::Modern, &[]);
    assert_eq!(client.listen(json!("all"), every_list()), every_list());
    let some = json!({"promptsListChanged": true, "resourceSubscriptions": ["a://b"]});
    assert_eq!(client.listen(json!("some"), some.clone()), some);
}

#[test]
fn a_listen_survives_swaps_and_crashes_with_one_ack_and_no_ending() {
    let project = Project::new();
    let mut client = project.connect(Era::Modern, &[]);
    client.follow_lists();
    for version in ["v1", "v2", "v3"] {
        let old = client.whoami().pid();
        project.save(version);
        client.until_version(version);
        until_gone(&[old]);
        client.call("notify", json!({"method": "vendor/event"}));
    }
    assert_eq!(tags(&client, TOOLS_CHANGED), ["listen:0"; 3]);
    client.crash();
    client.call("notify", json!({"method": "vendor/event"}));
    assert_eq!(tags(&client, "vendor/event"), ["listen:0"; 4]);
    assert_eq!(client.received(ACKNOWLEDGED).len(), 1);
    assert!(client.is_pending(&json!("listen:0")));
}

#[test]
fn list_changed_goes_once_to_each_listen_that_asked() {
    let project = Project::new();
    let mut client = project.connect(Era::Modern, &[]);
    client.listen(json!(70), json!({"toolsListChanged": true}));
    client.listen(json!("70"), every_list());
    client.listen(json!("prompts"), json!({"promptsListChanged": true}));
    project.save("v1");
    client.until_version("v1");
    let tags = tags(&client, TOOLS_CHANGED);
    assert!(
        tags.len() == 2 && tags.contains(&json!(70)) && tags.contains(&json!("70")),
        "{tags:?}"
    );
}

#[test]
fn a_cancelled_listen_is_neither_replayed_nor_told() {
    let project = Project::new();
    let mut client = project.connect(Era::Modern, &[]);
    client.follow_lists();
    client.cancel(&json!("listen:0"));
    project.until_read("v0", |line| line["params"]["requestId"] == "listen:0");
    project.save("v1");
    client.until_version("v1");
    assert!(client.received(TOOLS_CHANGED).is_empty());
    assert!(
        !project
            .methods_read_by("v1")
            .contains(&"subscriptions/listen".to_owned())
    );
}

#[test]
fn a_new_child_that_refuses_the_replay_does_not_end_the_listen() {
    let project = Project::new();
    let mut client = project.connect(Era::Modern, &[]);
    client.follow_lists();
    project.save_with("v1", json!({"lacks": ["subscriptions/listen"]}));
    client.until_version("v1");
    project.save("v2");
    client.until_version("v2");
    assert_eq!(tags(&client, TOOLS_CHANGED), ["listen:0"; 2]);
    assert!(client.is_pending(&json!("listen:0")));
}

#[test]
fn with_no_child_the_proxy_acks_and_the_next_child_gets_the_listen() {
    let project = Project::new();
    let mut client = project.connect(Era::Modern, &["--stop-first"]);
    project.break_code("v1", "boom");
    assert_eq!(client.listen(json!("late"), every_list()), every_list());
    project.save("v2");
    client.until_received(TOOLS_CHANGED, 1);
    client.call("notify", json!({"method": "vendor/event"}));
    assert_eq!(tags(&client, "vendor/event"), ["late"]);
    assert_eq!(client.received(ACKNOWLEDGED).len(), 1);
}

#[test]
fn a_listen_for_a_resource_hears_that_it_was_updated() {
    let project = Project::new();
    project.save_with("v0", json!({"resources": ["a://b"]}));
    let mut client = project.connect(Era::Modern, &[]);
    client.listen(json!("one"), json!({"resourceSubscriptions": ["a://b"]}));
    project.save_with("v1", json!({"resources": ["a://b"]}));
    let updated = client.until_received("notifications/resources/updated", 1);
    assert_eq!(updated["params"]["uri"], "a://b");
    assert_eq!(updated["params"]["_meta"][SUBSCRIPTION_ID], "one");
}
