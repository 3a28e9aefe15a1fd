//! Servers and clients that are not ready for a call the moment that a handshake is answered, and
//! an old server that is hung.

use serde_json::json;

use crate::support::{Client, Era, Project, TOOLS_CHANGED, assert_mentions};

fn answer_roots(client: &mut Client, count: usize) {
    let request = client.until_received("roots/list", count);
    client.send(json!({"id": request["id"], "result": {"roots": ["/example"]}}));
}

#[test]
fn a_held_call_follows_the_answer_to_the_new_childs_request_for_roots() {
    let project = Project::new();
    let script = json!({"asksForRoots": true});
    project.save_with("v0", script.clone());
    let mut client = project.connect(Era::Legacy, &[]);
    answer_roots(&mut client, 1);
    project.save_with("v1", script);
    let call = client.start_call("whoami", json!({}));
    project.until_read("v1", |line| line["method"] == "tools/list");
    client.status();
    answer_roots(&mut client, 2);
    let facts = client.answer(&call).facts();
    assert_eq!(
        (&facts["version"], &facts["roots"]),
        (&json!("v1"), &json!(["/example"]))
    );
}

#[test]
fn a_client_that_never_gives_the_roots_does_not_stop_the_reload() {
    let project = Project::new();
    let mut client = project.connect(Era::Legacy, &[]);
    project.save_with("v1", json!({"asksForRoots": true}));
    assert_eq!(client.version(), "v1");
}

#[test]
fn a_tool_that_is_registered_late_is_not_reported_as_removed() {
    let project = Project::new();
    let script = json!({"lateTool": "late"});
    project.save_with("v0", script.clone());
    let mut client = project.connect(Era::Legacy, &[]);
    client.tools();
    assert!(client.tools().contains(&"late".to_owned()));
    for (version, tool) in [("v1", "late"), ("v2", "whoami")] {
        project.save_with(version, script.clone());
        let answer = client.call(tool, json!({}));
        assert_eq!(answer.version(), version);
        assert!(!answer.notice().contains("late"), "{}", answer.line);
    }
}

#[test]
fn a_call_whose_output_schema_changed_follows_the_clients_new_list() {
    let project = Project::new();
    let script = |key: &str| {
        let schema = json!({"type": "object", "required": [key]});
        json!({"tools": [{"name": "typed", "inputSchema": {"type": "object"}, "outputSchema": schema}]})
    };
    project.save_with("v0", script("old"));
    let mut client = project.connect(Era::Legacy, &[]);
    client.tools();
    project.save_with("v1", script("new"));
    let call = client.start_call("typed", json!({}));
    client.until_received(TOOLS_CHANGED, 1);
    client.tools();
    let notice = client.answer(&call).notice();
    assert!(
        notice.contains("outputSchema") && !notice.contains("inputSchema"),
        "{notice}"
    );
    assert_eq!(
        project.methods_read_by("v1")[2..],
        ["tools/list", "tools/list", "tools/call"]
    );

    // A client that does not list again is answered all the same.
    project.save_with("v2", script("newer"));
    assert_eq!(client.call("typed", json!({})).version(), "v2");
}

#[test]
fn a_new_call_is_not_sent_to_a_hung_server() {
    for era in Era::BOTH {
        let project = Project::new();
        let mut client = project.connect(era, &["--hold", "1s"]);
        client.tools();
        client.call("stall", json!({"gate": "never"}));
        let hung = client.start_call("echo", json!({}));
        client.status();
        project.save("v1");
        project.until_long_wait();
        assert_mentions(
            client.whoami().error().1,
            &["not sent", "tools/call echo", "--force"],
        );

        let held = client.start_call("whoami", json!({}));
        client.cancel(&hung);
        assert_eq!(client.answer(&held).version(), "v1");
    }
}
