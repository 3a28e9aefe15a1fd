//! `reload_status`, `reload_server` and `reload_call`.

use serde_json::{Value, json};

use crate::support::{Answer, Client, Era, Job, Project, TOOLS_CHANGED, assert_mentions, until};

const OWN: [&str; 3] = ["reload_status", "reload_server", "reload_call"];

#[test]
fn they_are_appended_to_the_last_page_only() {
    for era in Era::BOTH {
        let project = Project::new();
        project.save_with("v0", json!({"pageSize": 10}));
        let mut client = project.connect(era, &[]);
        let first = client.request("tools/list", json!({}));
        assert!(!first.line.contains("reload_"));
        let last = client.request(
            "tools/list",
            json!({"cursor": first.result()["nextCursor"]}),
        );
        let own = last.result()["tools"]
            .as_array()
            .unwrap()
            .last_chunk::<3>()
            .unwrap();
        for (tool, name) in own.iter().zip(OWN) {
            assert_eq!(tool["name"], name);
            assert_eq!(tool["inputSchema"]["type"], "object");
        }
        assert_eq!(own[2]["annotations"]["destructiveHint"], true);
    }
}

#[test]
fn a_servers_tool_of_the_same_name_wins() {
    let project = Project::new();
    project.save_with("v0", json!({"tools": ["reload_server"]}));
    let mut client = project.connect(Era::Legacy, &[]);
    let tools = client.tools();
    for name in OWN {
        assert_eq!(
            tools.iter().filter(|tool| *tool == name).count(),
            1,
            "{name}"
        );
    }
    assert_eq!(client.call("reload_server", json!({})).version(), "v0");
    assert_eq!(project.starts(), ["v0"]);
}

#[test]
fn no_tools_leaves_them_out() {
    let project = Project::new();
    let mut client = project.connect(Era::Legacy, &["--no-tools"]);
    assert!(
        !client
            .tools()
            .iter()
            .any(|name| name.starts_with("reload_"))
    );
    assert_eq!(
        client.call("reload_server", json!({})).error().1,
        "no tool reload_server"
    );
}

#[test]
fn reload_status_gives_the_state_recent_stderr_and_on_request_the_tools() {
    for era in Era::BOTH {
        let project = Project::new();
        let mut client = project.connect(era, &[]);
        project.save_with("v1", json!({"tools": ["forecast"], "stderrBytes": 64}));
        let pid = client.until_version("v1").pid().to_string();
        until("recent stderr", || client.status().contains("chatter"));
        assert_mentions(&client.status(), &[&pid]);
        assert!(!client.status().contains("Report the arguments"));
        let full = client.call("reload_status", json!({"tools": true})).text();
        assert_mentions(&full, &["forecast", "Report the arguments"]);
    }
}

#[test]
fn reload_server_reloads_with_no_change_and_returns_the_tool_changes() {
    for era in Era::BOTH {
        let project = Project::new();
        let mut client = project.connect(era, &["--ignore", "server.js"]);
        client.tools();
        project.save_with("v1", json!({"tools": ["forecast"]}));
        assert_eq!(client.version(), "v0");
        let answer = client.call("reload_server", json!({}));
        assert!(!answer.failed());
        assert_mentions(&answer.text(), &["forecast", "A scripted tool"]);
        assert_eq!(client.version(), "v1");
    }
}

#[test]
fn reload_server_returns_the_failure_and_retries_a_failed_stamp() {
    for era in Era::BOTH {
        let project = Project::new();
        let mut client = project.connect(era, &[]);
        project.save_with("v1", json!({"needs": "database"}));
        project.until_state_says("lastError", "database");
        let answer = client.call("reload_server", json!({}));
        assert!(answer.failed());
        assert_mentions(&answer.text(), &["database is unreachable"]);

        project.open("database");
        assert_eq!(client.version(), "v0");
        assert!(!client.call("reload_server", json!({})).failed());
        assert_eq!(client.version(), "v1");
    }
}

#[test]
fn reload_server_joins_a_reload_under_way() {
    let project = Project::new();
    let mut client = project.connect(Era::Legacy, &[]);
    project.save_with("v1", json!({"gate": "up"}));
    project.until_event("v1", "start");
    let calls = [(); 3].map(|()| client.start_call("reload_server", json!({})));
    client.cancel(&calls[0]);
    client.status();
    project.open("up");
    for call in &calls[1..] {
        assert!(!client.answer(call).failed());
    }
    assert_eq!(client.version(), "v1");
    assert_eq!(project.starts(), ["v0", "v1"]);
}

#[test]
fn reload_server_says_what_it_waits_on_and_force_ends_that_work() {
    for era in Era::BOTH {
        let project = Project::new();
        let mut client = project.connect(era, &[]);
        let call = client.start_waiting("never");
        Job::start(&mut client);
        project.save("v1");
        let waiting = client.call("reload_server", json!({})).text();
        assert_mentions(&waiting, &["force"]);
        assert!(
            waiting.contains("tools/call wait") || waiting.contains(Job::NAME),
            "{waiting}"
        );
        assert!(client.is_pending(&call));

        assert!(
            !client
                .call("reload_server", json!({"force": true}))
                .failed()
        );
        client.answer(&call).restarted();
        assert_eq!(client.version(), "v1");
    }
}

#[test]
fn reload_call_reaches_a_tool_that_the_client_was_never_given() {
    for era in Era::BOTH {
        let project = Project::new();
        let mut client = project.connect(era, &[]);
        client.tools();
        project.save_with("v1", json!({"tools": ["forecast"]}));
        project.until_event("v1", "start");
        let call = json!({"name": "forecast", "arguments": {"city": "Oslo"}});
        let facts = client.call("reload_call", call.clone()).facts();
        assert_eq!(
            (&facts["version"], &facts["args"]),
            (&json!("v1"), &call["arguments"])
        );
    }
}

#[test]
fn reload_call_is_no_way_round_per_tool_permissions() {
    let project = Project::new();
    let mut client = project.connect(Era::Legacy, &[]);
    client.tools();
    project.save_with("v1", json!({"tools": ["forecast"]}));
    client.until_version("v1");
    client.tools();
    for name in ["crash", "forecast", "reload_server", "reload_call"] {
        let answer = client.call("reload_call", json!({"name": name, "arguments": {}}));
        assert!(answer.failed(), "{name}: {}", answer.line);
    }
    assert_eq!(project.starts(), ["v0", "v1"]);
    assert!(
        !project
            .read_by("v1")
            .iter()
            .any(|line| line["params"]["name"] == "forecast")
    );
}

#[test]
fn malformed_arguments_get_an_answer_and_harm_nothing() {
    let project = Project::new();
    let mut client = project.connect(Era::Legacy, &[]);
    for arguments in [
        Value::Null,
        json!([]),
        json!("x"),
        json!({}),
        json!({"name": 7}),
    ] {
        assert!(client.call("reload_call", arguments.clone()).failed());
        client.call("reload_status", arguments);
    }
    assert_eq!(client.version(), "v0");
    assert_eq!(project.starts(), ["v0"]);
}

#[test]
fn a_forced_reload_that_is_cancelled_ends_no_work() {
    let project = Project::new();
    let mut client = project.connect(Era::Legacy, &[]);
    let running = client.start_waiting("done");
    project.save_with("v1", json!({"gate": "up"}));
    let forced = client.start_call("reload_server", json!({"force": true}));
    project.until_event("v1", "start");
    client.cancel(&forced);
    client.status();
    project.open("up");
    project.until_long_wait();
    project.open("done");
    assert_eq!(client.answer(&running).version(), "v0");
}

#[test]
fn beside_the_dev_process_tools_they_say_what_they_concern() {
    let project = Project::new();
    let mut client = Client::connect(project.command(&[]), Era::Legacy);
    let list = client.request("tools/list", json!({}));
    let tools = list.result()["tools"].as_array().unwrap();
    let reload = tools
        .iter()
        .find(|tool| tool["name"] == "reload_server")
        .unwrap();
    assert_mentions(
        reload["description"].as_str().unwrap(),
        &["only mcp-reload itself", "restart_process"],
    );
    assert!(!list.line.contains("saved"), "{}", list.line);
}

fn reload_call(client: &mut Client, tool: &str) -> Answer {
    client.call("reload_call", json!({"name": tool}))
}

#[test]
fn after_a_broken_first_start_reload_call_reaches_only_later_tools() {
    for era in Era::BOTH {
        let project = Project::new();
        project.save_with("v0", json!({"fail": "boom"}));
        let mut client = Client::spawn(project.proxy(&[]), era);
        if era == Era::Legacy {
            client.handshake();
        }
        client.tools();
        project.save("v1");
        let refusal = reload_call(&mut client, "echo");
        assert!(refusal.failed());
        assert_mentions(&refusal.text(), &["Reconnect"]);
        assert_mentions(&client.whoami().notice(), &["Reconnect", "echo"]);

        project.save_with("v2", json!({"tools": ["forecast"]}));
        assert_eq!(reload_call(&mut client, "forecast").version(), "v2");
        assert!(reload_call(&mut client, "echo").failed());
    }
}

#[test]
fn reload_call_runs_no_new_tool_that_codex_would_not_run_freely() {
    let own = "[mcp_servers.dev]\nargs = ['--stateless', '--', 'node', 'server.js']\n";
    let approves = "default_tools_approval_mode = 'approve'\n";
    let approved =
        "tools.reload_call.approval_mode = 'approve'\ntools.free.approval_mode = 'approve'";
    for rule in [
        "disabled_tools = ['ruled']",
        "enabled_tools = ['reload_call', 'free']",
        &format!("{approves}tools.ruled.approval_mode = 'prompt'"),
        approved,
    ] {
        let project = Project::new();
        let other = "[mcp_servers.other]\ndisabled_tools = ['free']\n";
        project.write(
            project.home.join(".codex/config.toml"),
            [own, other].concat(),
        );
        project.write(".codex/config.toml", format!("[mcp_servers.dev]\n{rule}"));
        let mut client = project.connect(Era::Modern, &[]);
        client.tools();
        project.save_with("v1", json!({"tools": ["free", "ruled"]}));
        let refusal = reload_call(&mut client, "ruled");
        assert_mentions(&refusal.text(), &["client's config"]);
        assert_eq!(reload_call(&mut client, "free").version(), "v1", "{rule}");
    }
}

#[test]
fn a_reload_call_does_not_overtake_the_list_that_puts_its_tool_under_the_clients_rules() {
    let project = Project::new();
    let mut client = project.connect(Era::Legacy, &[]);
    client.tools();
    project.save_with("v1", json!({"tools": ["forecast"]}));
    let call = client.start_call("reload_call", json!({"name": "forecast"}));
    client.until_received(TOOLS_CHANGED, 1);
    client.tools();
    assert_mentions(&client.answer(&call).text(), &["call it directly"]);
}
