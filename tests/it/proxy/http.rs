//! Servers on Streamable HTTP, in the three forms of `--url`.

use std::thread;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::support::process::{self, Running, until_gone};
use crate::support::{Client, Era, Project, TOOLS_CHANGED, assert_mentions, free_port, until};

const ANY_PORT: &str = "http://127.0.0.1:{port}/mcp";
const EVENTS: [(&str, &str); 1] = [("content-type", "text/event-stream")];

pub(super) fn url(port: u16) -> String {
    format!("http://127.0.0.1:{port}/mcp")
}

fn project(http: Value) -> Project {
    let project = Project::new();
    project.save_with("v0", json!({"http": http}));
    project
}

fn save(project: &Project, version: &str) {
    project.save_with(version, json!({"http": {}}));
}

fn on_fixed_port(project: &Project, port: u16) -> std::process::Command {
    project.command(&[
        "--url",
        &url(port),
        "--",
        "node",
        "server.js",
        &port.to_string(),
    ])
}

/// Runs the server as something other than the proxy would.
pub(super) fn run_server(project: &Project, port: u16) -> Running {
    let count = project.versions("listening").len();
    let server = Running(
        project
            .program("node")
            .args(["server.js", &port.to_string()])
            .spawn()
            .unwrap(),
    );
    until("the server to listen", || {
        project.versions("listening").len() > count
    });
    server
}

pub(super) fn calls_of(project: &Project, tool: &str) -> usize {
    let needle = format!(r#""name":"{tool}""#);
    project
        .ledger()
        .iter()
        .filter(|entry| entry.event == "read" && entry.line.contains(&needle))
        .count()
}

/// The error that the client's handshake gets.
fn refusal(command: std::process::Command) -> String {
    let mut client = Client::spawn(command, Era::Legacy);
    client.handshake();
    let answer = client.whoami();
    assert!(answer.failed(), "{}", answer.line);
    answer.text()
}

#[test]
fn an_edit_is_served_on_a_fixed_port_and_on_a_free_one() {
    for (era, is_json) in Era::BOTH
        .into_iter()
        .flat_map(|era| [(era, false), (era, true)])
    {
        for is_fixed in [true, false] {
            let project = project(json!({"json": is_json}));
            let command = if is_fixed {
                on_fixed_port(&project, free_port())
            } else {
                project.proxy(&["--url", ANY_PORT])
            };
            let mut client = Client::connect(command, era);
            client.follow_lists();
            let old = client.whoami().pid();
            project.save_with(
                "v1",
                json!({"http": {"json": is_json}, "tools": ["forecast"]}),
            );
            let new = client.whoami();
            assert_eq!(new.version(), "v1");
            client.until_received(TOOLS_CHANGED, 1);
            until_gone(&[old]);

            project.break_code("v2", "boom");
            let stale = client.whoami();
            assert_eq!(stale.pid(), new.pid());
            assert_mentions(&stale.notice(), &["boom"]);
            drop(client);
            until_gone(&[new.pid()]);
        }
    }
}

#[test]
fn a_reload_waits_for_the_call_in_flight() {
    let project = project(json!({}));
    let mut client = Client::connect(on_fixed_port(&project, free_port()), Era::Legacy);
    let call = client.start_waiting("go");
    save(&project, "v1");
    project.until_state_says("waitingOn", "wait");
    project.open("go");
    assert_eq!(client.answer(&call).version(), "v0");
    client.until_version("v1");
}

#[test]
fn a_call_waits_for_the_log_level_to_be_answered_but_not_for_ever() {
    let project = project(json!({}));
    let flags = [
        "--stateless",
        "--url",
        ANY_PORT,
        "--",
        "node",
        "server.js",
        "{port}",
    ];
    let mut client = Client::connect(project.command(&flags), Era::Legacy);
    let level = json!({"level": "error"});
    client.request("logging/setLevel", level).result();
    let saved = Instant::now();
    project.save_with("v1", json!({"http": {}, "ignores": ["logging/setLevel"]}));
    assert_eq!(client.version(), "v1");
    assert!(saved.elapsed() >= Duration::from_secs(2));
}

#[test]
fn the_session_outlives_a_server_that_something_else_restarts() {
    for era in Era::BOTH {
        let (project, port) = (project(json!({})), free_port());
        let server = run_server(&project, port);
        let mut client = Client::connect(project.command(&["--url", &url(port)]), era);
        client.follow_lists();
        client.tools();
        assert_eq!(client.version(), "v0");
        assert_mentions(&client.status(), &["unknown"]);

        drop(server);
        // Under Wine, a killed process's sockets outlast it for a moment.
        #[cfg(windows)]
        crate::support::until("the port to close", || {
            std::net::TcpStream::connect(("127.0.0.1", port)).is_err()
        });
        let held = client.start_call("echo", json!({}));
        project.save_with("v1", json!({"http": {}, "tools": ["forecast"]}));
        let server = run_server(&project, port);
        assert_eq!(client.answer(&held).version(), "v1");
        client.until_received(TOOLS_CHANGED, 1);
        assert_eq!(calls_of(&project, "echo"), 1);
        drop(client);
        assert!(process::is_alive(server.pid()));
    }
}

#[test]
fn a_call_to_a_forgotten_session_runs_once_in_a_new_one() {
    for status in [404, 400] {
        let project = Project::new();
        project.save_with(
            "v0",
            json!({"http": {"unknownSession": status}, "tools": ["forget_session"]}),
        );
        let mut client = project.connect(Era::Legacy, &["--url", ANY_PORT]);
        let pid = client.call("forget_session", json!({})).pid();
        assert_eq!(client.call("echo", json!({})).pid(), pid);
        assert_eq!(calls_of(&project, "echo"), 1);
    }
}

#[test]
fn a_call_that_may_have_run_is_not_sent_again() {
    for era in Era::BOTH {
        let project = project(json!({}));
        let mut client = project.connect(era, &["--url", ANY_PORT]);
        client
            .call(
                "raw_reply",
                json!({"headers": Value::from_iter(EVENTS), "body": "data: {", "cut": true}),
            )
            .restarted();
        assert_mentions(&client.crash(), &["crashed on request"]);
        client.until_version("v0");
        assert_eq!(
            (calls_of(&project, "raw_reply"), calls_of(&project, "crash")),
            (1, 1)
        );
    }
}

#[test]
fn the_servers_requests_and_notifications_reach_the_client() {
    for is_json in [false, true] {
        let project = Project::new();
        project.save_with(
            "v0",
            json!({"http": {"json": is_json}, "lateTool": "forecast"}),
        );
        let mut client = project.connect(Era::Legacy, &["--url", ANY_PORT]);
        client.tools();
        client.until_received(TOOLS_CHANGED, 1);
        let call = client.start_call("ask", json!({}));
        let question = client.until_received("roots/list", 1);
        client.send(json!({"id": question["id"], "result": {"for": "you"}}));
        assert_eq!(client.answer(&call).facts()["reply"]["for"], "you");
        drop(client);
    }
}

#[test]
fn a_cancellation_takes_the_form_of_its_era() {
    for era in Era::BOTH {
        let project = project(json!({}));
        let mut client = project.connect(era, &["--url", ANY_PORT]);
        let call = client.start_waiting("never");
        project.until_read("v0", |line| line["id"] == call);
        client.cancel(&call);
        project.until_event("v0", "closed");
        client.whoami().result();
        let was_posted = project
            .methods_read_by("v0")
            .contains(&"notifications/cancelled".to_owned());
        assert_eq!(was_posted, era == Era::Legacy);
    }
}

#[test]
fn the_session_is_ended_when_the_client_leaves() {
    let (project, port) = (project(json!({})), free_port());
    let _server = run_server(&project, port);
    let mut client = Client::connect(project.command(&["--url", &url(port)]), Era::Legacy);
    client.whoami().result();
    drop(client);
    project.until_event("v0", "DELETE");
}

#[test]
fn nothing_is_sent_to_another_process_on_the_childs_port() {
    let (project, port) = (project(json!({})), free_port());
    let stranger = run_server(&project, port);
    assert_mentions(
        &refusal(on_fixed_port(&project, port)),
        &[&port.to_string(), &stranger.pid().to_string()],
    );
    assert_eq!(
        project.versions("POST").len() + project.versions("GET").len(),
        0
    );
}

#[test]
fn a_header_reaches_the_server_and_nothing_else() {
    const TOKEN: &str = "Bearer s3cr3t-marker";
    let project = project(json!({"token": TOKEN}));
    assert_mentions(
        &refusal(project.proxy(&["--url", ANY_PORT])),
        &["401", "--header"],
    );

    let mut command = project.proxy(&[
        "--url",
        ANY_PORT,
        "--header",
        &format!("Authorization: {TOKEN}"),
    ]);
    command.env("MCP_RELOAD_DEBUG", "1");
    let mut client = Client::connect(command, Era::Legacy);
    assert_eq!(client.version(), "v0");
    project.break_code("v1", "boom");
    let mut seen = client.whoami().text()
        + &client.status()
        + &project.stderr()
        + &project.run(&["status", "--json"]).stdout;
    for file in project.state_files() {
        seen += &String::from_utf8_lossy(&std::fs::read(file).unwrap_or_default());
    }
    assert!(!seen.contains("s3cr3t"), "{seen}");
}

#[test]
fn a_header_takes_its_value_from_a_variable_or_is_left_out() {
    let project = project(json!({"token": "Bearer s3cr3t-marker"}));
    let flags = [
        "--url",
        ANY_PORT,
        "--header",
        "Authorization: Bearer {env:KEY}",
    ];
    assert_mentions(&refusal(project.proxy(&flags)), &["401"]);
    until("the warning", || {
        project.stderr().contains("KEY is not set")
    });
    let mut command = project.proxy(&flags);
    command.env("KEY", "s3cr3t-marker");
    assert_eq!(Client::connect(command, Era::Legacy).version(), "v0");
}

#[test]
fn an_address_that_is_not_mcp_gets_its_cause_and_the_way_out() {
    let project = project(json!({"paths": {
        "/page": {"headers": {"content-type": "text/html"}, "body": "<html></html>"},
        "/sse": {"headers": Value::from_iter(EVENTS), "body": "event: endpoint\ndata: /messages\n\n"},
        "/loop": {"status": 307, "headers": {"location": "/loop"}},
        "/moved": {"status": 307, "headers": {"location": "/mcp"}},
    }}));
    let at = |path: &str| project.proxy(&["--url", &ANY_PORT.replace("/mcp", path)]);
    assert_mentions(&refusal(at("/page")), &["no MCP answer", "--url"]);
    assert_mentions(&refusal(at("/missing")), &["404", "--url"]);
    assert_mentions(&refusal(at("/sse")), &["HTTP+SSE", "Streamable HTTP"]);
    assert_mentions(&refusal(at("/loop")), &["redirects"]);
    assert_eq!(Client::connect(at("/moved"), Era::Legacy).version(), "v0");
}

#[test]
fn a_bad_reply_fails_its_own_call_and_no_other() {
    let (project, elsewhere) = (project(json!({})), project(json!({})));
    let port = free_port();
    let _other_origin = run_server(&elsewhere, port);
    let mut client = project.connect(Era::Legacy, &["--url", ANY_PORT, "--max-message", "100000"]);
    let pid = client.whoami().pid();
    let events = Value::from_iter(EVENTS);
    for (reply, words) in [
        (
            json!({"status": 307, "headers": {"location": url(port)}}),
            "another origin",
        ),
        (json!({"status": 500, "body": "oops"}), "HTTP 500"),
        (json!({"status": 202}), "no MCP answer"),
        (json!({"body": "{", "endless": true}), "--max-message"),
        (
            json!({"headers": events, "body": "data: ", "endless": true}),
            "--max-message",
        ),
        (
            json!({"headers": events, "body": ": no answer follows\n\n"}),
            "logMcpRestarted",
        ),
    ] {
        assert_mentions(client.call("raw_reply", reply).error().1, &[words]);
        assert_eq!(client.whoami().pid(), pid);
    }
    assert_eq!(elsewhere.versions("POST").len(), 0);
}

#[test]
fn a_stdio_command_that_only_listens_is_pointed_to_url() {
    let (project, port) = (project(json!({})), free_port());
    let command = project.command(&[
        "--start-timeout",
        "2s",
        "--",
        "node",
        "server.js",
        &port.to_string(),
    ]);
    assert_mentions(&refusal(command), &[&format!("--url {}", url(port))]);
}

#[test]
fn a_broken_edit_straight_after_the_handshake_keeps_the_first_server() {
    let project = Project::new();
    project.save_with("v0", json!({"http": {}, "ignores": ["tools/list"]}));
    let mut client = project.connect(Era::Modern, &["--url", ANY_PORT]);
    project.save_with("v1", json!({"fail": "boom"}));
    let answer = client.whoami();
    assert_eq!(answer.version(), "v0");
    assert_mentions(&answer.notice(), &["boom"]);
}

#[test]
fn an_error_with_the_requests_id_is_its_answer_whatever_its_status_and_words() {
    let project = project(json!({}));
    let mut client = project.connect(Era::Legacy, &["--url", ANY_PORT]);
    let statuses = [400, 403, 404, 500, 503];
    for status in statuses {
        let error = json!({"code": 7, "message": "session 3 is not initialized"});
        let body = json!({"jsonrpc": "2.0", "id": status, "error": error}).to_string();
        let params = json!({"name": "raw_reply", "arguments": {"status": status, "body": body}});
        let call = client.start_as(status.into(), "tools/call", params);
        let answer = client.answer(&call);
        assert_eq!(answer.error().0, 7);
        assert!(answer.error().1.starts_with("session 3 is not initialized"));
    }
    assert_eq!(calls_of(&project, "raw_reply"), statuses.len());
    assert_eq!(client.whoami().notice(), "", "the session was begun anew");
}

#[test]
fn an_http_error_keeps_its_reason_and_gets_the_advice_for_its_status() {
    let project = project(json!({}));
    let flags = ["--url", ANY_PORT, "--header", "X-Key: s3cr3t-marker"];
    let mut client = project.connect(Era::Legacy, &flags);
    for (status, body, words) in [
        (
            400,
            "no such browser session",
            ["no such browser session", "400"],
        ),
        (
            401,
            r#"{"error_description": "s3cr3t-marker expired"}"#,
            ["[hidden] expired", "--header"],
        ),
        (403, "Invalid Host", ["Invalid Host", "hosts"]),
        (
            413,
            "<html><pre>too large<br>at x</pre></html>",
            ["(too large)", "limit"],
        ),
        (429, r#"{"detail": "slow down"}"#, ["slow down", "in 9 s"]),
    ] {
        let reply = json!({"status": status, "body": body, "headers": {"retry-after": "9"}});
        let message = client.call("raw_reply", reply).text();
        assert_mentions(&message, &words);
        assert!(!message.contains("--url"), "{message}");
        assert_eq!(message.contains("--header"), status == 401, "{message}");
    }
    assert_eq!(calls_of(&project, "raw_reply"), 5);
}

#[test]
fn a_server_that_warms_up_is_waited_for() {
    for era in Era::BOTH {
        let project = project(json!({"warmGate": "warm"}));
        let mut client = Client::spawn(project.proxy(&["--url", ANY_PORT]), era);
        thread::scope(|scope| {
            scope.spawn(|| {
                until("the reason", || project.stderr().contains("warming up"));
                project.open("warm");
            });
            assert_mentions(&client.handshake().to_string(), &["fixture"]);
        });
        assert_eq!(client.version(), "v0");
    }
}

#[test]
fn a_port_that_has_been_freed_is_tried_again_on_the_next_call() {
    let (project, port) = (project(json!({})), free_port());
    let stranger = run_server(&project, port);
    let mut client = Client::connect(on_fixed_port(&project, port), Era::Legacy);
    // More than the limit on crashes.
    for _ in 0..7 {
        assert_mentions(&client.whoami().text(), &["is held by"]);
    }
    drop(stranger);
    assert_eq!(client.version(), "v0");
}

#[test]
fn a_listener_on_another_loopback_address_is_named() {
    let (project, port) = (project(json!({})), free_port());
    let own = project.proxy(&["--url", "http://127.0.0.2:{port}/mcp"]);
    if cfg!(target_os = "linux") {
        assert_mentions(&refusal(own), &["listens on 127.0.0.1:", "localhost"]);
    }
    let _server = run_server(&project, port);
    let outside = project.command(&["--url", &format!("http://[::1]:{port}/mcp")]);
    assert_mentions(&refusal(outside), &[&format!("127.0.0.1:{port}")]);
}

#[test]
fn a_redirect_holds_for_its_own_request() {
    let project = project(json!({"onGet": {"status": 302, "headers": {"location": "/docs"}}}));
    let mut client = project.connect(Era::Legacy, &["--url", ANY_PORT]);
    until("the redirect", || project.versions("GET").len() == 2);
    assert_eq!(client.version(), "v0");
}

#[test]
fn a_cut_stream_is_resumed_in_any_legal_spelling() {
    let answer = "\u{feff}unknown: field\rretry: soon\revent: other\revent: message\rid\r\
                  data:{\"jsonrpc\":\"2.0\",\r\ndata\ndata: \"id\":\"cut\",\"result\":{\"is\":1}}\r\r";
    let events = Value::from_iter(EVENTS);
    let project = project(json!({"onResume": {"headers": events, "body": answer}}));
    let mut client = project.connect(Era::Legacy, &["--url", ANY_PORT]);
    let body = "id: 1\nretry: 10\ndata:\n\ndata: {\"half";
    let arguments = json!({"headers": events, "body": body, "cut": true});
    let params = json!({"name": "raw_reply", "arguments": arguments});
    let call = client.start_as("cut".into(), "tools/call", params);
    assert_eq!(client.answer(&call).result()["is"], 1);
    assert_eq!(calls_of(&project, "raw_reply"), 1);
}

#[test]
fn calls_that_wait_their_turn_when_the_server_dies_are_held() {
    let project = project(json!({}));
    let mut client = project.connect(Era::Legacy, &["--url", ANY_PORT]);
    let pid = client.whoami().pid();
    let running = [(); 128].map(|()| client.start_call("wait", json!({"gate": "never"})));
    let queued = [(); 5].map(|()| client.start_call("echo", json!({})));
    until("every turn to be taken", || {
        calls_of(&project, "wait") == 128
    });
    client.status();
    process::kill(pid);
    for call in &running {
        client.answer(call).restarted();
    }
    for call in &queued {
        assert_eq!(client.answer(call).version(), "v0");
    }
    assert_eq!(calls_of(&project, "echo"), queued.len());
}
