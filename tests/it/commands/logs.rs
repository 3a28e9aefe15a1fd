//! `mcp-reload logs`

use std::fs::{self, File};

use serde_json::json;

use crate::support::process::Running;
use crate::support::{Client, Era, Project, assert_mentions, until};

#[test]
fn it_prints_only_the_named_proxys_log() {
    let project = Project::new();
    let names = ["rain", "tides"];
    let _clients = names.map(|name| {
        let mut client = project.connect(Era::Legacy, &["--name", name]);
        client.call("print", json!({"text": format!("printed by {name}\n")}));
        client
    });
    for name in names {
        let log = || project.run(&["logs", name]).stdout;
        until("the line", || log().contains(&format!("printed by {name}")));
        assert_eq!(log().matches("printed by").count(), 1);
    }
}

#[test]
fn an_escape_sequence_that_never_ends_hides_no_later_line() {
    let project = Project::new();
    let mut client = project.connect(Era::Legacy, &[]);
    client.call(
        "flood",
        json!({"text": "\x1b]0;cut short\nthe real cause\n"}),
    );
    let log = || project.run(&["logs"]).stdout;
    until("the later line", || log().contains("the real cause"));
    assert!(!log().contains('\x1b'));
}

#[test]
fn follow_keeps_printing_even_after_the_log_has_reached_its_cap() {
    let project = Project::new();
    let mut client = project.connect(Era::Legacy, &[]);
    project.until_reloads(0);
    let file = project.scratch.join("followed");
    let mut command = project.command(&["logs", "-f"]);
    let _follower = Running(
        command
            .stdout(File::create(&file).unwrap())
            .spawn()
            .unwrap(),
    );
    for marker in ["before the flood", "after the flood"] {
        until(marker, || {
            // A flood may cost lines, so this one is printed until it gets through.
            client.call("print", json!({"text": format!("{marker}\n")}));
            fs::read_to_string(&file).is_ok_and(|text| text.contains(marker))
        });
        client.call("flood", json!({"stderr": 3 << 20}));
    }
}

#[test]
fn with_no_proxy_it_is_an_error() {
    Project::new().run(&["logs"]).refusal();
}

#[test]
fn the_debug_log_tells_every_step_and_no_content() {
    let project = Project::new();
    let mut proxy = project.proxy(&[]);
    proxy
        .arg("--token=SECRET")
        .env("MCP_RELOAD_DEBUG", "1")
        .env("KEY", "SECRET");
    let mut client = Client::connect(proxy, Era::Legacy);
    let path = project
        .state_root()
        .join(format!("debug-{}.log", client.pid()));
    client.call("echo", json!({"text": "PRIVATE"}));
    project.break_code("v1", "PRIVATE");
    project.save_with("v2", json!({"refuse": "PRIVATE"}));
    project.until_state_says("lastError", "refused");
    project.save("v3");
    client.until_version("v3");
    drop(client);

    let log = std::fs::read_to_string(&path).unwrap();
    let steps = [
        "tools/call",
        "server.js",
        "Handshaking",
        "attempt failed",
        "attempt succeeded",
        "end of input",
    ];
    assert_mentions(&log, &steps);
    assert!(!log.contains("SECRET") && !log.contains("PRIVATE"), "{log}");
    assert_mentions(&project.stderr(), &[path.to_str().unwrap()]);
    assert!(!project.stderr().contains("Handshaking"));
}
