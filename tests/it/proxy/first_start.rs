//! A server that is broken, slow or touchy when the client first connects.

use serde_json::json;

use crate::support::{Client, Era, Project, TOOLS_CHANGED, assert_mentions};

/// Connects as Claude Code does: the probe, and `initialize` once that is refused.
fn connect_after_refused_probe(project: &Project) -> Client {
    let mut client = Client::spawn(project.proxy(&[]), Era::Legacy);
    let meta = json!({
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientInfo": {"name": "claude-code"},
    });
    let probe = client.request("server/discover", json!({"_meta": meta}));
    assert_eq!(probe.error().0, -32601);
    client.handshake();
    client
}

#[test]
fn a_broken_server_connects_explains_itself_and_heals() {
    let project = Project::new();
    project.save_with("v0", json!({"fail": "boom"}));
    let mut client = connect_after_refused_probe(&project);
    let tools = client.request("tools/list", json!({}));
    assert_mentions(&tools.line, &["reload_status", "reload_server"]);
    assert!(
        client
            .tools()
            .iter()
            .all(|name| name.starts_with("reload_"))
    );
    assert_eq!(
        client.request("prompts/list", json!({})).result()["prompts"],
        json!([])
    );
    assert_mentions(&client.status(), &["boom"]);
    assert_mentions(
        client.whoami().restarted(),
        &["boom", "exit", "1", "node server.js"],
    );

    project.save_with("v1", json!({"needsInitialized": true}));
    client.until_received(TOOLS_CHANGED, 1);
    assert!(client.tools().contains(&"whoami".to_owned()));
    assert_eq!(client.version(), "v1");
    assert_eq!(
        project.read_by("v1")[0]["params"],
        Client::initialize_params()
    );
}

#[test]
fn the_proxys_own_handshake_suits_the_client() {
    let project = Project::new();
    project.save_with("v0", json!({"fail": "boom"}));
    let mut client = Client::spawn(project.proxy(&[]), Era::Legacy);
    let mut params = Client::initialize_params();
    params["protocolVersion"] = "2025-06-18".into();
    let answer = client.request("initialize", params);
    let result = answer.result();
    assert_eq!(result["protocolVersion"], "2025-06-18");
    assert!(
        result["serverInfo"]["name"].is_string() && result["serverInfo"]["version"].is_string()
    );
    for kind in ["tools", "prompts", "resources"] {
        assert_eq!(result["capabilities"][kind]["listChanged"], true);
    }
}

#[test]
fn a_broken_server_heals_for_a_modern_client_that_sends_no_probe() {
    let project = Project::new();
    project.save_with("v0", json!({"fail": "boom"}));
    let mut client = Client::spawn(project.proxy(&[]), Era::Modern);
    client.follow_lists();
    assert!(
        client
            .tools()
            .iter()
            .all(|name| name.starts_with("reload_"))
    );
    assert_mentions(client.whoami().restarted(), &["boom"]);
    project.save("v1");
    client.until_received(TOOLS_CHANGED, 1);
    assert_eq!(client.version(), "v1");
}

#[test]
fn a_server_that_never_answers_is_explained_and_heals() {
    let project = Project::new();
    project.save_with("v0", json!({"gate": "never"}));
    let mut client = project.connect(Era::Legacy, &["--start-timeout", "2s"]);
    client.whoami().restarted();
    project.save("v1");
    client.until_version("v1");
}

#[test]
fn an_edit_during_the_first_start_is_not_missed() {
    for era in Era::BOTH {
        let project = Project::new();
        project.save_with("v0", json!({"gate": "up"}));
        let mut client = Client::spawn(project.proxy(&[]), era);
        project.until_event("v0", "start");
        project.save("v1");
        project.open("up");
        client.handshake();
        client.until_version("v1");
    }
}

#[test]
fn a_server_that_exits_on_the_probe_is_started_again_for_initialize() {
    let project = Project::new();
    project.save_with("v0", json!({"exitOnProbe": true}));
    let mut client = connect_after_refused_probe(&project);
    let answer = client.whoami();
    assert_eq!(answer.notice(), "");
    let state = project.until_state(|state| state["childPid"] == answer.pid());
    assert!(
        state["lastError"].is_null() && state["reloads"] == 0,
        "{state}"
    );
    assert_eq!(project.starts().len(), 2);
}

#[test]
fn a_slow_server_may_find_the_probe_and_initialize_both_queued() {
    for mut script in [json!({"speaks": "legacy"}), json!({"exitOnProbe": true})] {
        let project = Project::new();
        script["gate"] = "up".into();
        project.save_with("v0", script);
        let mut client = Client::spawn(project.proxy(&[]), Era::Modern);
        let probe = client.start("server/discover", json!({}));
        client.era = Era::Legacy;
        let initialize = client.start("initialize", Client::initialize_params());
        project.until_event("v0", "start");
        project.open("up");
        assert_eq!(client.answer(&probe).error().0, -32601);
        assert_eq!(
            client.answer(&initialize).result()["serverInfo"]["name"],
            "fixture"
        );
        assert_eq!(client.version(), "v0");
    }
}

#[test]
fn a_slow_server_that_locks_on_the_probe_leaves_a_modern_session() {
    let project = Project::new();
    project.save_with("v0", json!({"gate": "up"}));
    let mut client = Client::spawn(project.proxy(&[]), Era::Modern);
    let probe = client.start("server/discover", json!({}));
    client.era = Era::Legacy;
    let initialize = client.start("initialize", Client::initialize_params());
    project.open("up");
    client.answer(&probe).result();
    assert_eq!(client.answer(&initialize).error().0, -32022);
    client.era = Era::Modern;
    client.handshake();
    project.save("v1");
    client.until_version("v1");
}

#[test]
fn a_command_that_is_not_found_is_explained_to_the_client() {
    let project = Project::new();
    let command = project.command(&["--", "no-such-runtime", "server.js"]);
    let mut client = Client::connect(command, Era::Legacy);
    assert_mentions(&client.status(), &["no-such-runtime"]);
    assert_mentions(client.whoami().restarted(), &["no-such-runtime"]);

    project.install("no-such-runtime");
    assert!(!client.call("reload_server", json!({})).failed());
    assert_eq!(client.version(), "v0");
    client.close_input();
    assert_eq!(client.wait_for_exit().code(), Some(0));
}

#[test]
fn a_probe_that_is_never_answered_delays_no_reload() {
    let project = Project::new();
    project.save_with("v0", json!({"ignores": ["server/discover"]}));
    let mut client = Client::spawn(project.proxy(&[]), Era::Modern);
    let probe = client.start("server/discover", json!({}));
    client.era = Era::Legacy;
    client.handshake();
    project.save("v1");
    assert_eq!(client.version(), "v1");
    assert_eq!(client.answer(&probe).error().0, -32601);
}

#[test]
fn a_failure_that_is_printed_on_stdout_is_told_too() {
    let project = Project::new();
    project.save_with(
        "v0",
        json!({"banner": "FATAL: no API key\n", "fail": "exiting"}),
    );
    let mut client = project.connect(Era::Legacy, &[]);
    assert_mentions(client.whoami().restarted(), &["FATAL: no API key"]);
}

/// Other systems look for a bare name on `PATH` alone.
#[cfg(windows)]
#[test]
fn a_bare_name_is_also_found_in_the_working_directory() {
    for server in [&["run.cmd"][..], &["run"], &["rain", "server.js"]] {
        let project = Project::new();
        project.write("run.cmd", "@node server.js\r\n");
        let program = project.dir.join("rain.exe");
        std::fs::copy(project.dir.join("../bin/node.exe"), program).unwrap();
        let args = [&["--"], server].concat();
        let mut client = Client::connect(project.command(&args), Era::Legacy);
        assert_eq!(client.version(), "v0");
        project.save("v1");
        assert_eq!(client.version(), "v1");
    }
}

#[test]
fn a_client_that_is_pinned_to_the_modern_era_connects_whichever_era_the_fix_speaks() {
    for speaks in ["modern", "legacy"] {
        let project = Project::new();
        project.save_with("v0", json!({"fail": "boom"}));
        let mut client = Client::spawn(project.proxy(&[]), Era::Modern);
        // Other systems do not tell that the server never read the probe.
        if !cfg!(target_os = "linux") {
            project.until_state_says("lastError", "boom");
        }
        assert_eq!(client.handshake()["supportedVersions"][0], "2026-07-28");
        client.follow_lists();
        assert_mentions(client.whoami().restarted(), &["boom"]);
        for version in ["v1", "v2"] {
            project.save_with(version, json!({"speaks": speaks}));
            assert_eq!(client.version(), version);
        }
        client.handshake();
        let list = client.request("tools/list", json!({}));
        assert_eq!(list.result()["ttlMs"], 0);
        assert_mentions(&list.line, &["whoami", "cacheScope"]);
    }
}

#[test]
fn what_the_stand_in_claimed_works_with_a_server_that_lacks_it() {
    let project = Project::new();
    project.save_with("v0", json!({"fail": "boom"}));
    let mut client = project.connect(Era::Legacy, &[]);
    let methods = [
        "logging/setLevel",
        "resources/subscribe",
        "completion/complete",
    ];
    let capabilities = json!({"logging": null, "resources": null, "completions": null});
    project.save_with(
        "v1",
        json!({"lacks": methods, "capabilities": capabilities}),
    );
    assert_eq!(client.version(), "v1");
    for method in methods {
        let params = json!({"level": "info", "uri": "file:///a"});
        assert!(!client.request(method, params).failed(), "{method}");
    }
}
