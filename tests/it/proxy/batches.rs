//! JSON-RPC batches get their answers, both ways, through swaps.

use serde_json::{Value, json};

use crate::support::{Client, Era, Project, assert_mentions};

fn send_call(client: &mut Client, id: u64, tool: &str, arguments: Value) {
    let params = json!({"name": tool, "arguments": arguments});
    let batch = json!([{"jsonrpc": "2.0", "id": id, "method": "tools/call", "params": params}]);
    client.write(format!("{batch}\n"));
}

#[track_caller]
fn answer(client: &mut Client, id: u64) -> String {
    client.until("a batch", |client| {
        let batch = client.incoming.iter().find(|batch| batch[0]["id"] == id)?;
        Some(batch.to_string())
    })
}

#[test]
fn a_batch_is_held_for_new_code_and_a_reload_waits_for_it() {
    let project = Project::new();
    let script = json!({"answersBatches": true});
    project.save_with("v0", script.clone());
    let mut client = project.connect(Era::Legacy, &[]);
    project.save_with("v1", script.clone());
    send_call(&mut client, 90, "echo", json!({}));
    assert_mentions(&answer(&mut client, 90), &["v1", "was reloaded"]);

    send_call(&mut client, 91, "wait", json!({"gate": "go"}));
    client.whoami();
    project.save_with("v2", script);
    project.until_state_says("waitingOn", "tools/call wait");
    project.open("go");
    assert_mentions(&answer(&mut client, 91), &["v1", "older code"]);
    client.until_version("v2");
}

#[test]
fn a_batch_that_no_server_answers_gets_errors() {
    let project = Project::new();
    let mut client = project.connect(Era::Legacy, &["--stop-first"]);
    send_call(&mut client, 90, "echo", json!({}));
    client.whoami();
    project.break_code("v1", "boom");
    assert_mentions(&answer(&mut client, 90), &["logMcpRestarted"]);
    send_call(&mut client, 91, "echo", json!({}));
    assert_mentions(&answer(&mut client, 91), &["boom"]);
}

#[test]
fn a_servers_batch_of_requests_is_answered_under_its_own_ids() {
    let project = Project::new();
    let mut client = project.connect(Era::Legacy, &[]);
    let requests =
        json!(["a", "b"].map(|id| json!({"jsonrpc": "2.0", "id": id, "method": "ping"})));
    client.call("print", json!({"text": format!("{requests}\n")}));
    let seen = client.incoming[0].as_array().unwrap().iter();
    let answers: Value = seen
        .map(|it| json!({"jsonrpc": "2.0", "id": it["id"], "result": {}}))
        .collect();
    client.write(format!("{answers}\n"));
    project.until_read("v0", |line| line[0]["id"] == "a" && line[1]["id"] == "b");
}
