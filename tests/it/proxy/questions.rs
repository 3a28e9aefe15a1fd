//! A server's own requests to the client, which only the legacy era has.

use serde_json::{Value, json};

use crate::support::{Client, Era, Project};

const CANCELLED: &str = "notifications/cancelled";

/// Has the server ask its next question, and returns the call's id and the question.
fn ask(client: &mut Client) -> (Value, Value) {
    let count = client.received("roots/list").len();
    let call = client.start_call("ask", json!({}));
    (call, client.until_received("roots/list", count + 1))
}

#[test]
fn a_late_reply_to_an_old_child_never_answers_the_new_childs_question() {
    let project = Project::new();
    let mut client = project.connect(Era::Legacy, &[]);
    let (call, old) = ask(&mut client);
    client.cancel(&call);
    project.save("v1");
    client.until_version("v1");
    let (call, new) = ask(&mut client);
    client.send(json!({"id": old["id"], "result": {"for": "old"}}));
    client.send(json!({"id": new["id"], "result": {"for": "new"}}));
    assert_eq!(client.answer(&call).facts()["reply"]["for"], "new");
    // One SDK ignores the cancellation of id 0.
    assert!(old["id"] != 0 && new["id"] != 0);
}

#[test]
fn replies_and_progress_reach_the_child_while_a_reload_waits() {
    let project = Project::new();
    let mut client = project.connect(Era::Legacy, &[]);
    let (call, question) = ask(&mut client);
    project.save("v1");
    project.until_state_says("waitingOn", "ask");
    let held = client.start_call("whoami", json!({}));
    let token = &question["params"]["_meta"]["progressToken"];
    client.notify(
        "notifications/progress",
        json!({"progressToken": token, "progress": 1}),
    );
    client.send(json!({"id": question["id"], "result": {"roots": []}}));
    assert_eq!(client.answer(&call).version(), "v0");
    client.answer(&held).result();
    let progress = project.until_read("v0", |line| line["method"] == "notifications/progress");
    assert_eq!(progress["params"]["progressToken"], 0);
}

#[test]
fn a_reply_reaches_the_old_child_while_the_new_one_starts() {
    let project = Project::new();
    let mut client = project.connect(Era::Legacy, &[]);
    let (call, question) = ask(&mut client);
    client.cancel(&call);
    project.save_with("v1", json!({"gate": "never"}));
    project.until_event("v1", "start");
    client.send(json!({"id": question["id"], "result": {"roots": []}}));
    let reply = project.until_read("v0", |line| line["result"].is_object());
    assert_eq!(reply["id"], 0);
}

#[test]
fn open_questions_are_cancelled_when_their_child_goes() {
    let project = Project::new();
    let mut client = project.connect(Era::Legacy, &[]);
    let (call, question) = ask(&mut client);
    client.crash();
    client.answer(&call).restarted();
    assert_eq!(
        client.until_received(CANCELLED, 1)["params"]["requestId"],
        question["id"]
    );

    let (call, question) = ask(&mut client);
    client.cancel(&call);
    project.save("v1");
    assert_eq!(
        client.until_received(CANCELLED, 2)["params"]["requestId"],
        question["id"]
    );
}

#[test]
fn a_childs_cancellation_names_the_id_that_the_client_saw() {
    let project = Project::new();
    let mut client = project.connect(Era::Legacy, &[]);
    let (call, question) = ask(&mut client);
    let cancel = json!({"jsonrpc": "2.0", "method": CANCELLED, "params": {"requestId": 0}});
    client.call("print", json!({"text": format!("{cancel}\n")}));
    assert_eq!(
        client.until_received(CANCELLED, 1)["params"]["requestId"],
        question["id"]
    );
    client.cancel(&call);
}

#[test]
fn a_new_child_may_ask_before_it_answers_initialize() {
    let project = Project::new();
    let mut client = project.connect(Era::Legacy, &[]);
    project.save_with("v1", json!({"asksFirst": "roots/list"}));
    let question = client.until_received("roots/list", 1);
    client.send(json!({"id": question["id"], "result": {"roots": []}}));
    assert_eq!(client.version(), "v1");
}
