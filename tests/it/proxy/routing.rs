//! Lines pass unchanged, and each request gets one answer.

use serde_json::{Value, json};

use crate::support::{Client, Era, Project, Transport, until};

#[test]
fn the_child_gets_the_proxys_cwd_arguments_and_environment() {
    let project = Project::new();
    let args = [
        "server.js",
        "--",
        "--child",
        "two words",
        "",
        "$HOME;*",
        "é",
    ];
    let mut command = project.command(&[&["--", "node"], &args[..]].concat());
    command.env("WEATHER_KEY", "a b=c");
    let mut client = Client::connect(command, Era::Legacy);
    let facts = client.call("whoami", json!({"env": "WEATHER_KEY"})).facts();
    assert_eq!(facts["argv"], json!(args));
    assert_eq!(facts["cwd"], json!(project.dir));
    assert_eq!(facts["env"], "a b=c");
}

#[test]
fn the_clients_bytes_reach_the_child_unchanged() {
    let project = Project::new();
    let mut client = project.connect(Era::Legacy, &[]);
    let lines = [
        r#"{ "params": {"z": 1.50, "a": "\u00e9"}, "method": "vendor\/new", "x": 0, "jsonrpc": "2.0" }"#,
        r#"{"jsonrpc":"2.0","method":"a","params":{"big":123456789012345678901234567890,"huge":1e999}}"#,
        r#"{"jsonrpc":"2.0","method":"a","params":{"half":"\ud800"}}"#,
        r#"{"method":"vendor/ask","jsonrpc":"2.0","id":"\u0061b"}"#,
    ];
    // The server writes this id back with other escapes.
    let id = client.expect("ab");
    client.write(lines.join("\n") + "\n");
    assert_eq!(client.answer(&id).error(), (-32601, "no method vendor/ask"));
    let read: Vec<_> = project
        .ledger()
        .into_iter()
        .map(|entry| entry.line)
        .collect();
    assert!(read.ends_with(&lines.map(str::to_owned)), "{read:#?}");
}

#[test]
fn the_childs_bytes_reach_the_client_unchanged() {
    let line = r#"{ "result": {"z": 1.50, "resultType": "complete", "a": "\u00e9", "n": 123456789012345678901234567890}, "x": 0, "id": $ID, "jsonrpc": "2.0" }"#;
    for era in Era::BOTH {
        let project = Project::new();
        let mut client = project.connect(era, &[]);
        let id = client.start_call(
            "print",
            json!({"text": format!("{line}\n"), "silent": true}),
        );
        assert_eq!(
            client.answer(&id).line,
            line.replace("$ID", &id.to_string())
        );
    }
}

#[test]
fn client_ids_are_never_changed_or_confused() {
    for era in Era::BOTH {
        let project = Project::new();
        let mut client = project.connect(era, &[]);
        let ids = json!([
            0,
            -1,
            70,
            "70",
            "",
            "q\"\\",
            "日本",
            9_007_199_254_740_993_u64,
            u64::MAX
        ]);
        let ids = ids.as_array().unwrap();
        for id in ids {
            let params = json!({"name": "wait", "arguments": {"gate": "go"}});
            client.start_as(id.clone(), "tools/call", params);
            project.until_read("v0", |line| line["id"] == *id);
        }
        project.open("go");
        for id in ids {
            assert_eq!(client.answer(id).version(), "v0");
        }
    }
}

#[test]
fn a_client_may_use_the_ids_that_the_proxy_uses() {
    let project = Project::new();
    let mut client = project.connect(Era::Legacy, &[]);
    client.tools();
    project.save("v1");
    client.until_version("v1");
    let own = project.until_read("v1", |line| line["method"] == "tools/list")["id"].take();
    let id = client.start_as(own, "tools/call", json!({"name": "whoami"}));
    assert_eq!(client.answer(&id).version(), "v1");
}

#[test]
fn large_and_piecemeal_messages_pass_over_pipes_and_sockets() {
    let text = "é\u{2028}\"id\":1\n".repeat(20_000);
    for transport in [
        Transport::Pipes,
        #[cfg(unix)]
        Transport::Sockets,
    ] {
        let project = Project::new();
        let mut client = Client::spawn_over(project.proxy(&[]), Era::Legacy, transport);
        client.handshake();
        let calls = [(); 2].map(|()| client.start_call("echo", json!({"text": text})));
        for call in calls {
            assert!(client.answer(&call).facts()["args"]["text"] == text);
        }

        project.save("v1");
        client.until_version("v1");
        let id = client.expect("é");
        let line = r#"{"jsonrpc":"2.0","id":"é","method":"tools/call","params":{"name":"whoami"}}"#;
        for byte in line.bytes().chain(*b"\r\n") {
            client.write([byte]);
        }
        assert_eq!(client.answer(&id).version(), "v1");

        client.close_input();
        assert_eq!(client.wait_for_exit().code(), Some(0));
    }
}

#[test]
fn batches_pass_both_ways_and_delay_no_reload() {
    let project = Project::new();
    let mut client = project.connect(Era::Legacy, &[]);
    let requests = json!([{"jsonrpc": "2.0", "id": 90, "method": "tools/list"}]);
    client.write(format!("{requests}\n"));
    project.until_read("v0", |line| *line == requests);

    let answers = json!([{"jsonrpc": "2.0", "id": 91, "result": {}}]);
    client.call("print", json!({"text": format!("{answers}\n")}));
    assert_eq!(client.incoming, [answers]);
    project.save("v1");
    client.until_version("v1");
}

#[test]
fn an_answer_passes_only_if_its_id_is_pending() {
    let project = Project::new();
    let mut client = project.connect(Era::Legacy, &[]);
    let text = [("999", 1), ("\"$ID\"", 2), ("$ID", 3), ("$ID", 4)]
        .map(|(id, n)| format!("{{\"jsonrpc\":\"2.0\",\"id\":{id},\"result\":{{\"n\":{n}}}}}\n"));
    assert_eq!(
        client
            .call("print", json!({"text": text.concat()}))
            .result()["n"],
        3
    );
    client.whoami().result();
}

#[test]
fn a_cancelled_call_delays_no_reload() {
    for era in Era::BOTH {
        let project = Project::new();
        let mut client = project.connect(era, &[]);
        let call = client.start_waiting("never");
        project.save("v1");
        project.until_state_says("waitingOn", "wait");
        client.cancel(&call);
        project.until_read("v0", |line| line["params"]["requestId"] == call);
        project.until_reloads(1);
    }
}

#[test]
fn a_late_answer_to_a_cancelled_call_is_dropped() {
    for era in Era::BOTH {
        let project = Project::new();
        let mut client = project.connect(era, &[]);
        let call = client.start_waiting("never");
        client.cancel(&call);
        let late = json!({"jsonrpc": "2.0", "id": call, "result": {}});
        client
            .call("print", json!({"text": format!("{late}\n")}))
            .result();
    }
}

#[test]
fn a_retired_childs_output_goes_only_to_the_log() {
    let project = Project::new();
    let last_words = json!({"jsonrpc": "2.0", "method": "vendor/goodbye"});
    project.save_with("v0", json!({"farewell": format!("{last_words}\n")}));
    let mut client = project.connect(Era::Legacy, &[]);
    project.save("v1");
    until("the log to hold them", || {
        project.run(&["logs"]).stdout.contains("vendor/goodbye")
    });
    client.until_version("v1");
    assert_eq!(client.received("vendor/goodbye"), [] as [Value; 0]);
}

#[test]
fn an_endless_request_delays_no_reload_and_ends_with_the_swap() {
    for era in Era::BOTH {
        let project = Project::new();
        let mut client = project.connect(era, &[]);
        let stream = client.start("events/stream", json!({}));
        client.whoami();
        project.save("v1");
        client.answer(&stream);
        client.until_version("v1");
        assert!(
            !project
                .methods_read_by("v1")
                .contains(&"events/stream".to_owned())
        );
    }
}

#[test]
fn a_refused_probe_is_forwarded_and_never_replayed() {
    let project = Project::new();
    project.save_with("v0", json!({"speaks": "legacy"}));
    let mut client = Client::spawn(project.proxy(&[]), Era::Modern);
    let refusal = client.request("server/discover", json!({}));
    assert_eq!(refusal.error(), (-32601, "legacy only"));
    client.era = Era::Legacy;
    client.handshake();
    // The new code speaks both eras, so a replayed probe would lock it in the wrong one.
    project.save("v1");
    client.until_version("v1");
    assert_eq!(project.methods_read_by("v1")[0], "initialize");
}

#[test]
fn a_refused_initialize_is_never_saved() {
    let project = Project::new();
    let mut client = project.connect(Era::Modern, &[]);
    client.era = Era::Legacy;
    let refusal = client.request("initialize", Client::initialize_params());
    assert_eq!(refusal.error().0, -32022);
    client.era = Era::Modern;
    project.save("v1");
    project.until_reloads(1);
    assert_eq!(project.methods_read_by("v1")[0], "server/discover");
    assert_eq!(client.version(), "v1");
}

#[test]
fn the_last_initialize_to_succeed_is_the_one_replayed() {
    let project = Project::new();
    let mut client = project.connect(Era::Legacy, &[]);
    let mut params = Client::initialize_params();
    params["protocolVersion"] = "2024-11-05".into();
    client.request("initialize", params.clone()).result();
    project.save("v1");
    client.until_version("v1");
    assert_eq!(project.read_by("v1")[0]["params"], params);
}

#[test]
fn a_modern_session_needs_no_handshake() {
    let project = Project::new();
    let mut client = Client::spawn(project.proxy(&[]), Era::Modern);
    client.follow_lists();
    assert_eq!(client.version(), "v0");
    project.save("v1");
    client.until_version("v1");
    assert_eq!(project.methods_read_by("v1")[0], "server/discover");
}
