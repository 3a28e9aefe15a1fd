//! An entry with a loopback URL becomes `--url`.

use std::fs;

use serde_json::json;

use super::{CONFIG, assert_refused, forget_records, one_server, parse, project_with, read};
use crate::support::assert_mentions;

const BY_URL: &str = r#"{
  "mcpServers": {
    "weather": {
      "headers": {
        "Authorization" :  "Bearer hunter-two",
        "X-Team": "${TEAM}"
      },
      "type": "streamable-http",
      "timeout": 5,
      "url": "http://localhost:${PORT:-3000}/mcp?key=abracadabra"
    }
  }
}
"#;

#[test]
fn a_named_entry_keeps_its_headers_and_none_is_shown_or_stored() {
    let project = project_with(BY_URL);
    assert_refused(&project, &["init"], &["by name", "mcp-reload init NAME"]);

    let shown = project.run(&["init", "weather"]).success();
    let args = [
        "--url",
        "http://localhost:${PORT:-3000}/mcp?key=abracadabra",
        "--header",
        "Authorization: Bearer hunter-two",
        "--header",
        "X-Team: {env:MCP_RELOAD_HEADER_X_TEAM}",
    ];
    let env = json!({"MCP_RELOAD_HEADER_X_TEAM": "${TEAM}"});
    assert_eq!(
        parse(&project, CONFIG)["mcpServers"]["weather"],
        json!({"type": "stdio", "timeout": 5, "command": "mcp-reload", "args": args, "env": env})
    );
    assert_mentions(
        &shown,
        &["--url http://localhost", "Authorization: [hidden]"],
    );
    let stored = project
        .state_files()
        .into_iter()
        .map(|it| fs::read_to_string(it).unwrap());
    for text in stored.chain([shown]) {
        assert!(
            !text.contains("hunter") && !text.contains("abracadabra"),
            "{text}"
        );
    }

    assert_mentions(&project.run(&["init"]).success(), &["Nothing to change"]);
    project.run(&["init", "--undo"]).success();
    assert_eq!(read(&project, CONFIG), BY_URL);
}

#[test]
fn with_no_record_undo_gives_an_entry_that_means_the_same() {
    let project = project_with(&BY_URL.replace("streamable-http", "http"));
    let original = parse(&project, CONFIG);
    project.run(&["init", "weather"]).success();
    forget_records(&project);
    project.run(&["init", "--undo"]).success();
    assert_eq!(parse(&project, CONFIG), original);
}

#[test]
fn what_the_proxy_cannot_stand_in_for_is_refused() {
    let url = "http://127.0.0.1:3000/mcp";
    for (entry, cause) in [
        (
            json!({"type": "http", "url": "http://example.com/mcp"}),
            "this machine",
        ),
        (json!({"type": "sse", "url": url}), "HTTP+SSE"),
        (json!({"url": "http://localhost/sse/?a=1"}), "HTTP+SSE"),
        (json!({"url": "http://localhost:${PORT}/mcp"}), "not set"),
        (json!({"command": "node server.js"}), "holds arguments"),
        (json!("a comment"), "no URL"),
        (json!({"type": "http", "url": url, "oauth": {}}), "oauth"),
        (
            json!({"type": "http", "url": url, "headers": {"A": 1}}),
            "line 1",
        ),
    ] {
        let project = project_with(&one_server(entry));
        assert_refused(&project, &["init", "weather"], &[cause, "hint:"]);
    }
}

#[test]
fn undo_leaves_an_http_server_that_only_the_proxy_can_start() {
    let args = ["--url", "http://127.0.0.1:3000/mcp", "--", "npm", "start"];
    let config = one_server(json!({"command": "mcp-reload", "args": args}));
    let project = project_with(&config);
    assert_mentions(
        &project.run(&["init", "--undo"]).success(),
        &["Skipped weather"],
    );
    assert_eq!(read(&project, CONFIG), config);
}

#[test]
fn no_variable_that_may_hold_a_token_is_expanded_onto_the_command_line() {
    let url = "http://localhost:3000/mcp?key=${KEY:-none}";
    let headers = json!({"Authorization": "Bearer ${TOKEN}"});
    let project = project_with(&one_server(
        json!({"type": "http", "url": url, "headers": headers}),
    ));
    let original = parse(&project, CONFIG);
    project.run(&["init", "weather"]).success();
    let entry = &parse(&project, CONFIG)["mcpServers"]["weather"];
    assert!(!entry["args"].to_string().contains('$'), "{entry}");
    assert_eq!(entry["env"]["MCP_RELOAD_URL"], url);

    assert_mentions(&project.run(&["init"]).success(), &["Nothing to change"]);
    forget_records(&project);
    project.run(&["init", "--undo"]).success();
    assert_eq!(parse(&project, CONFIG), original);
}
