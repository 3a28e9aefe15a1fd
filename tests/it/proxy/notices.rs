//! The notes that the proxy adds to tool results, since a model sees nothing else.

use serde_json::{Value, json};

use crate::support::{Era, Project, assert_mentions};

fn tool(name: &str, description: &str, argument: &str) -> Value {
    let schema = json!({"type": "object", "properties": {argument: {"type": "string"}}});
    json!({"name": name, "description": description, "inputSchema": schema})
}

#[test]
fn every_answer_from_older_code_says_why_in_full_once_and_then_in_one_line() {
    for era in Era::BOTH {
        let project = Project::new();
        let mut client = project.connect(era, &[]);
        assert_eq!(client.whoami().notice(), "");
        for error in ["first mistake", "second mistake"] {
            project.break_code("v1", error);
            assert_mentions(
                &client.whoami().notice(),
                &[error, "server.js:1:1", "reload_server"],
            );
            for _ in 0..2 {
                let reminder = client.whoami().notice();
                assert_mentions(&reminder, &["reload_server"]);
                assert_eq!(reminder.lines().count(), 1, "{reminder}");
            }
        }
    }
}

#[test]
fn a_reload_is_told_once_with_the_tools_that_changed() {
    for era in Era::BOTH {
        let project = Project::new();
        let same = tool("steady", "Never changes", "x");
        let before = [
            same.clone(),
            tool("obsolete", "", "x"),
            tool("reworded", "Old", "x"),
            tool("reshaped", "", "x"),
        ];
        project.save_with("v0", json!({"tools": before, "instructions": "Be brief"}));
        let mut client = project.connect(era, &[]);
        client.tools();
        let after = [
            same,
            tool("fresh", "Brand new", "city"),
            tool("reworded", "Better words", "x"),
            tool("reshaped", "", "units"),
        ];
        project.save_with("v1", json!({"tools": after, "instructions": "Use metric"}));
        let notice = client.until_version("v1").notice();
        assert_mentions(&notice, &["reload", "memory", "obsolete", "Use metric"]);
        assert_mentions(
            &notice,
            &["fresh", "Brand new", "city", "Better words", "units"],
        );
        assert!(!notice.contains("steady"), "{notice}");
        assert_eq!(client.whoami().notice(), "");
    }
}

#[test]
fn changes_add_up_over_reloads_that_no_call_came_between() {
    let project = Project::new();
    let mut client = project.connect(Era::Legacy, &[]);
    client.tools();
    project.save_with("v1", json!({"tools": ["forecast"]}));
    project.until_reloads(1);
    client.tools();
    project.save_with("v2", json!({"tools": ["forecast", "gusts"]}));
    assert_mentions(&client.until_version("v2").notice(), &["forecast", "gusts"]);
}

#[test]
fn a_change_on_a_later_page_is_told() {
    let project = Project::new();
    project.save_with(
        "v0",
        json!({"pageSize": 4, "tools": [tool("last", "Old", "x")]}),
    );
    let mut client = project.connect(Era::Legacy, &[]);
    let mut params = json!({});
    while let Some(cursor) = client
        .request("tools/list", params)
        .result()
        .get("nextCursor")
    {
        params = json!({"cursor": cursor});
    }
    project.save_with(
        "v1",
        json!({"pageSize": 4, "tools": [tool("last", "Better words", "x")]}),
    );
    let notice = client.until_version("v1").notice();
    assert_mentions(&notice, &["Better words"]);
    assert!(!notice.contains("confirm"), "{notice}");
}

#[test]
fn a_restart_after_a_crash_is_told_once() {
    for era in Era::BOTH {
        let project = Project::new();
        let mut client = project.connect(era, &[]);
        client.crash();
        assert_mentions(&client.whoami().notice(), &["memory"]);
        assert_eq!(client.whoami().notice(), "");
    }
}

#[test]
fn a_notice_is_capped_in_size() {
    let project = Project::new();
    let mut client = project.connect(Era::Legacy, &[]);
    client.tools();
    let tools: Value = (0..200)
        .map(|n| tool(&format!("t{n}"), &"é".repeat(1000), "x"))
        .collect();
    project.save_with("v1", json!({"tools": tools}));
    let size = client.until_version("v1").notice().len();
    assert!((1..20_000).contains(&size), "{size} bytes");
}

#[test]
fn a_notice_takes_the_form_that_gets_through_and_alters_nothing_else() {
    for era in Era::BOTH {
        let project = Project::new();
        let mut client = project.connect(era, &[]);
        project.break_code("v1", "boom");
        let own = json!([{"type": "image", "data": "AA==", "mimeType": "image/png"}]);
        for (mut result, form) in [
            (json!({"content": own, "_meta": {"a": 1}}), "text"),
            (json!({"content": []}), "text"),
            (
                json!({"content": own, "structuredContent": {"c": 21}}),
                "resource",
            ),
            (
                json!({"content": own, "structuredContent": {}, "isError": true}),
                "text",
            ),
        ] {
            result["resultType"] = "complete".into();
            let answer = client.call("reply", json!({"result": result}));
            assert_mentions(&answer.text(), &["reload_server"]);
            let mut received = answer.result().clone();
            let note = received["content"].as_array_mut().unwrap().pop().unwrap();
            assert_eq!(note["type"], form);
            assert_eq!(received, result);
        }

        let answer = client.call("reply", json!({"error": "no such city"}));
        let (code, message) = answer.error();
        assert!(
            code == -32000 && message.starts_with("no such city"),
            "{}",
            answer.line
        );
        assert_mentions(message, &["reload_server"]);
    }
}

#[test]
fn a_notice_keeps_the_servers_numbers_and_key_order() {
    let project = Project::new();
    let mut client = project.connect(Era::Legacy, &[]);
    project.break_code("v1", "boom");
    let structured = r#"{"z":1.50,"a":123456789012345678901234567890}"#;
    let text =
        format!(r#"{{"jsonrpc":"2.0","id":$ID,"result":{{"structuredContent":{structured}}}}}"#);
    let answer = client.call("print", json!({"text": text + "\n", "silent": true}));
    assert_mentions(&answer.line, &[structured, "boom"]);
}

#[test]
fn no_notices_leaves_results_alone() {
    let project = Project::new();
    let mut client = project.connect(Era::Legacy, &["--no-notices"]);
    project.save("v1");
    assert_eq!(client.until_version("v1").notice(), "");
    project.break_code("v2", "boom");
    assert_eq!(client.whoami().notice(), "");
}

#[test]
fn with_no_tools_a_notice_names_none_of_them() {
    let project = Project::new();
    let mut client = project.connect(Era::Legacy, &["--no-tools"]);
    project.break_code("v1", "boom");
    let notice = client.whoami().notice();
    assert!(
        notice.contains("boom") && !notice.contains("reload_server"),
        "{notice}"
    );
}

#[test]
fn a_days_ordinary_edits_get_short_notes_that_say_what_changed() {
    let tools = |path: &str, extra: Option<serde_json::Value>| {
        let schema = json!({"type": "object", "properties": {"path": {"description": path}}});
        let tool = |n| json!({"name": format!("git_{n:02}"), "inputSchema": schema});
        json!({"tools": (0..24).map(tool).chain(extra).collect::<Vec<_>>()})
    };
    let schema =
        json!({"type": "object", "required": ["city"], "properties": {"city": {"type": "string"}}});
    let forecast = json!({"name": "forecast", "description": "Says it all. ".repeat(50), "inputSchema": schema});
    let project = Project::new();
    project.save_with("v0", tools("A file", None));
    let mut client = project.connect(Era::Legacy, &[]);
    client.tools();
    for (script, words) in [
        (tools("A file", None), "(server.js)"),
        (
            tools("A folder", None),
            r#"git_00 and 23 more: path.description is now "A folder""#,
        ),
        (
            tools("A folder", Some(forecast)),
            "forecast(city: string): Says it all.",
        ),
    ] {
        project.save_with("v1", script);
        let note = client.whoami().notice();
        assert!(note.contains(words) && note.len() < 300, "{note}");
    }

    let frames = "\n    at load (node:internal/modules/cjs/loader:1:1)".repeat(100);
    project.save_with(
        "v2",
        json!({"stderrBytes": 5000, "fail": format!("boom{frames}")}),
    );
    let note = client.whoami().notice();
    assert_mentions(&note, &["Error: boom", "server.js:1"]);
    assert!(!note.contains("node:") && note.len() < 800, "{note}");
}

#[test]
fn sources_are_named_before_lock_files() {
    let project = Project::new();
    let mut client = project.connect(Era::Legacy, &[]);
    project.run(&["pause"]).success();
    project.write("package-lock.json", "{}");
    project.save("v1");
    let reply = client.call("reload_server", json!({})).text();
    assert_mentions(&reply, &["(server.js, package-lock.json)"]);
}
