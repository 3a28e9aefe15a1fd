//! The proxy's own requests, and what the session keeps from one child to the next.

use serde_json::json;

use crate::support::{ACKNOWLEDGED, Client, Era, Project, assert_mentions, until};

#[test]
fn a_server_that_restricts_ids_reloads() {
    for era in Era::BOTH {
        let project = Project::new();
        let mut client = project.connect(era, &[]);
        project.save_with("v1", json!({"strictIds": true}));
        assert_eq!(client.version(), "v1");
    }
}

#[test]
fn an_error_with_a_null_id_refuses_a_handshake() {
    let project = Project::new();
    let _client = project.connect(Era::Legacy, &[]);
    let refusal =
        json!({"jsonrpc": "2.0", "id": null, "error": {"code": -32600, "message": "not that"}});
    project.save_with(
        "v1",
        json!({"banner": format!("{refusal}\n"), "ignores": ["initialize"]}),
    );
    project.until_state_says("lastError", "not that");
}

#[test]
fn a_new_child_is_asked_for_the_version_that_was_agreed() {
    let project = Project::new();
    project.save_with("v0", json!({"protocolVersion": "2025-03-26"}));
    let mut client = project.connect(Era::Legacy, &[]);
    project.save("v1");
    assert!(!client.until_version("v1").notice().contains("Reconnect"));
    assert_eq!(
        project.read_by("v1")[0]["params"]["protocolVersion"],
        "2025-03-26"
    );

    project.save_with("v2", json!({"protocolVersion": "2024-11-05"}));
    assert_mentions(&client.whoami().notice(), &["2024-11-05", "Reconnect"]);
}

#[test]
fn a_capability_that_the_client_was_not_given_asks_once_for_a_reconnect() {
    let project = Project::new();
    project.save_with("v0", json!({"fail": "boom"}));
    let mut client = Client::spawn(project.proxy(&[]), Era::Legacy);
    assert_eq!(
        client.handshake()["capabilities"]["resources"]["subscribe"],
        true
    );
    let script = json!({"resources": ["a://b"], "capabilities": {"completions": {}, "tasks": {}}});
    project.save_with("v1", script.clone());
    assert_mentions(
        &client.whoami().notice(),
        &["now offers tasks,", "Reconnect"],
    );
    project.save_with("v2", script);
    assert!(!client.whoami().notice().contains("Reconnect"));
}

#[test]
fn a_refused_modern_request_does_not_change_the_era() {
    let project = Project::new();
    let mut client = project.connect(Era::Legacy, &[]);
    client.era = Era::Modern;
    assert!(client.whoami().failed());
    client.era = Era::Legacy;
    project.save("v1");
    assert_eq!(client.version(), "v1");
}

#[test]
fn the_proxy_declares_tasks_when_it_polls_one() {
    let project = Project::new();
    let mut client = project.connect(Era::Modern, &[]);
    client.call("task", json!({"gate": "never"}));
    project.save("v1");
    let poll = project.until_read("v0", |line| line["method"] == "tasks/get");
    let capabilities = &poll["params"]["_meta"]["io.modelcontextprotocol/clientCapabilities"];
    assert!(capabilities["extensions"]["io.modelcontextprotocol/tasks"].is_object());
}

#[test]
fn a_listen_that_the_server_ends_is_opened_again() {
    let project = Project::new();
    let mut client = project.connect(Era::Modern, &[]);
    client.follow_lists();
    client.call("end_listens", json!({}));
    until("the listen to be open again", || {
        client.call(
            "notify",
            json!({"method": "notifications/resources/updated"}),
        );
        !client
            .received("notifications/resources/updated")
            .is_empty()
    });
    assert_eq!(client.received(ACKNOWLEDGED).len(), 1);
}

#[test]
fn a_refused_listen_is_granted_only_what_the_proxy_sends() {
    let project = Project::new();
    project.save_with("v0", json!({"lacks": ["subscriptions/listen"]}));
    let mut client = project.connect(Era::Modern, &[]);
    let wanted = json!({"toolsListChanged": true, "resourceSubscriptions": ["a://b"]});
    assert_eq!(
        client.listen(json!("both"), wanted),
        json!({"toolsListChanged": true})
    );
    let only_resources = json!({"notifications": {"resourceSubscriptions": ["a://b"]}});
    assert_eq!(
        client
            .request("subscriptions/listen", only_resources)
            .error()
            .0,
        -32601
    );
}

#[test]
fn an_answer_that_is_dropped_is_logged() {
    let project = Project::new();
    let mut client = project.connect(Era::Legacy, &[]);
    client.call(
        "print",
        json!({"text": "{\"jsonrpc\":\"2.0\",\"id\":\"$ID\",\"result\":{}}\n"}),
    );
    until("the log line", || {
        project
            .stderr()
            .contains("dropped the server's answer to id \"2\"")
    });
}
