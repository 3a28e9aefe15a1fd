//! Every kind of answer says when it is from older code, and what is told once reaches the model.

use serde_json::{Value, json};

use crate::support::{Client, Era, Project, assert_mentions, until_some};

fn stale(era: Era) -> (Project, Client) {
    let project = Project::new();
    let client = project.connect(era, &[]);
    project.break_code("v1", "boom");
    (project, client)
}

#[test]
fn a_prompt_and_an_error_say_so() {
    for era in Era::BOTH {
        let (_project, mut client) = stale(era);
        let prompt = client.request("prompts/get", json!({"name": "p"}));
        let messages = &prompt.result()["messages"];
        assert_eq!(messages[0]["content"]["text"], "v0");
        assert_mentions(&messages[1].to_string(), &["older code", "boom"]);
        assert_mentions(
            client.request("vendor/x", json!({})).error().1,
            &["no method", "older code"],
        );
        // Neither has used up the model's one full account.
        assert_mentions(&client.whoami().notice(), &["boom"]);
    }
}

#[test]
fn a_resource_is_unaltered_and_says_so_in_meta_and_in_the_log() {
    let level = json!({"io.modelcontextprotocol/logLevel": "info"});
    for (era, meta, logs) in [
        (Era::Legacy, json!({}), 1),
        (Era::Modern, json!({}), 0),
        (Era::Modern, level, 1),
    ] {
        let (_project, mut client) = stale(era);
        let read = client.request("resources/read", json!({"uri": "a://b", "_meta": meta}));
        assert_eq!(
            read.result()["contents"],
            json!([{"uri": "a://b", "text": "v0"}])
        );
        assert_mentions(&read.result()["_meta"].to_string(), &["older code"]);
        assert_eq!(client.received("notifications/message").len(), logs);
    }
}

#[test]
fn a_pushed_task_outcome_says_so() {
    let (_project, mut client) = stale(Era::Modern);
    let outcomes = [
        json!({"result": {"content": []}}),
        json!({"error": {"code": 1, "message": "failed"}}),
    ];
    for (index, params) in outcomes.into_iter().enumerate() {
        let pushed = json!({"jsonrpc": "2.0", "method": "notifications/tasks", "params": params});
        client.call("print", json!({"text": format!("{pushed}\n")}));
        assert_mentions(
            &client.received("notifications/tasks")[index].to_string(),
            &["older code"],
        );
    }
}

#[test]
fn codex_is_told_in_the_structured_content() {
    let project = Project::new();
    let mut client = Client::spawn(project.proxy(&[]), Era::Legacy);
    let mut params = Client::initialize_params();
    params["clientInfo"]["name"] = "codex-mcp-client".into();
    client.request("initialize", params);
    client.notify("notifications/initialized", json!({}));
    let mut typed = || {
        client
            .call("reply", json!({"result": {"structuredContent": {"n": 1}}}))
            .result()["structuredContent"]
            .clone()
    };
    assert_eq!(typed(), json!({"n": 1}));
    project.break_code("v1", "boom");
    let shown = typed();
    assert_eq!(shown["n"], 1);
    assert_mentions(&shown.to_string(), &["older code", "boom"]);
}

fn app_tool(name: &str) -> Value {
    json!({"name": name, "inputSchema": {"type": "object"}, "_meta": {"ui": {"visibility": ["app"]}}})
}

#[test]
fn an_app_only_tool_uses_up_no_note_and_stays_hidden() {
    let project = Project::new();
    project.save_with("v0", json!({"tools": [app_tool("poll")]}));
    let mut client = project.connect(Era::Legacy, &[]);
    client.tools();
    project.save_with(
        "v1",
        json!({"tools": [app_tool("poll"), app_tool("refresh"), "forecast"]}),
    );
    assert_eq!(client.call("poll", json!({})).notice(), "");
    let notice = client.whoami().notice();
    assert_mentions(&notice, &["Added tool forecast", "reload_call"]);
    let status = client.call("reload_status", json!({"tools": true})).text();
    assert!(!(notice + &status).contains("refresh"));
    assert!(
        client
            .call("reload_call", json!({"name": "refresh"}))
            .failed()
    );
}

#[test]
fn a_definition_that_the_client_has_listed_is_not_repeated() {
    let project = Project::new();
    let mut client = project.connect(Era::Legacy, &[]);
    client.whoami();
    project.save_with("v1", json!({"tools": ["forecast"]}));
    client.tools();
    let notice = client.whoami().notice();
    assert!(
        notice.contains("forecast") && !notice.contains("inputSchema"),
        "{notice}"
    );
}

#[test]
fn a_subagents_hook_does_not_use_up_the_main_agents_news() {
    let (project, _client) = stale(Era::Legacy);
    assert_mentions(
        &project.hook_in("PostToolBatch", Some("a1")).unwrap(),
        &["boom"],
    );
    assert_eq!(project.hook_in("PostToolBatch", Some("a1")), None);
    assert_mentions(&project.hook("PostToolBatch").unwrap(), &["boom"]);
}

#[test]
fn reload_status_shows_the_stderr_of_the_server_that_runs() {
    let (_project, mut client) = stale(Era::Legacy);
    client.call("flood", json!({"text": "from the old one\n"}));
    let stderr = until_some("its stderr", || {
        let status: Value = serde_json::from_str(&client.status()).unwrap();
        Some(status["recentStderr"].as_str()?.to_owned()).filter(|it| it.contains("old one"))
    });
    assert_eq!(stderr, "from the old one");
}
