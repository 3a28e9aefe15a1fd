//! Oversized, malformed and unread input gets a quick, clear refusal, in bounded memory.

use std::fs;

use serde_json::json;

use crate::support::process::until_gone;
use crate::support::{Client, Era, Project, assert_mentions, until};

const MIB: usize = 1 << 20;

/// Connects to a proxy that, on Linux, aborts if it allocates more than `mebibytes`.
fn capped(project: &Project, mebibytes: usize, flags: &[&str]) -> Client {
    let command = match mebibytes * 1024 {
        #[cfg(target_os = "linux")]
        cap => project.proxy_after(&format!("ulimit -d {cap}"), flags),
        #[cfg(not(target_os = "linux"))]
        _ => project.proxy(flags),
    };
    Client::connect(command, Era::Legacy)
}

#[test]
fn an_overlong_request_is_refused_whichever_end_its_id_is_at() {
    let project = Project::new();
    let mut client = capped(&project, 48, &["--max-message", "1MiB"]);
    let call =
        r#""method":"tools/call","params":{"name":"echo","arguments":{"id":"decoy","text":""#;
    for (id, head, tail) in [
        (json!(70), r#"{"jsonrpc":"2.0","id":70,"#, r#""}}}"#),
        (
            json!("last"),
            "{",
            r#"","id":71}},"jsonrpc":"2.0","id":"last"}"#,
        ),
    ] {
        client.expect(id.clone());
        client.write(format!("{head}{call}"));
        for _ in 0..56 {
            client.write(vec![b'x'; MIB]);
        }
        client.write(format!("{tail}\n"));
        assert_mentions(client.answer(&id).error().1, &["--max-message"]);
    }
    assert_eq!(client.version(), "v0");
    assert_eq!(
        project
            .methods_read_by("v0")
            .iter()
            .filter(|m| *m == "tools/call")
            .count(),
        1
    );
}

#[test]
fn an_overlong_answer_fails_its_request_whichever_end_its_id_is_at() {
    let project = Project::new();
    let mut client = capped(&project, 48, &["--max-message", "1MiB"]);
    for text in [
        r#"{"jsonrpc":"2.0","id":$ID,"result":{"text":"$PAD","id":999}}"#,
        r#"{"result":{"id":999,"text":"$PAD"},"jsonrpc":"2.0","id":$ID}"#,
    ] {
        let print = json!({"text": format!("{text}\n"), "pad": 56 * MIB, "silent": true});
        assert_mentions(client.call("print", print).error().1, &["--max-message"]);
    }
    project.save("v1");
    client.until_version("v1");
}

#[test]
fn a_message_of_exactly_the_limit_passes() {
    let project = Project::new();
    let mut client = project.connect(Era::Legacy, &["--max-message", "64KiB"]);
    for (id, size) in [(70, 65_536), (71, 65_537)] {
        let head = format!(r#"{{"jsonrpc":"2.0","id":{id},"method":"tools/list""#);
        let id = client.expect(id);
        client.write(format!("{head}{}}}\n", " ".repeat(size - head.len() - 1)));
        assert_eq!(client.answer(&id).failed(), size > 65_536);
    }
}

#[test]
fn an_overlong_reply_to_the_server_fails_its_question() {
    let project = Project::new();
    let mut client = project.connect(Era::Legacy, &["--max-message", "64KiB"]);
    let call = client.start_call("ask", json!({}));
    let question = client.until_received("roots/list", 1);
    client.send(json!({"id": question["id"], "result": {"roots": "x".repeat(MIB)}}));
    assert!(client.answer(&call).facts()["reply"].is_null());
}

#[test]
fn a_line_with_no_end_is_never_buffered() {
    let project = Project::new();
    let mut client = capped(&project, 48, &["--max-message", "1MiB"]);
    let print = client.start_call(
        "print",
        json!({"text": "$PAD", "pad": 56 * MIB, "silent": true}),
    );
    client.crash();
    client.answer(&print).error();
    for _ in 0..56 {
        client.write(vec![b'x'; MIB]);
    }
    client.close_input();
    assert_eq!(client.wait_for_exit().code(), Some(0));
    client.parse_errors.clear();
}

#[test]
fn an_unparseable_request_is_failed_by_its_id() {
    let project = Project::new();
    let mut client = project.connect(Era::Legacy, &[]);
    for (id, line) in [
        (
            70,
            r#"{"jsonrpc":"2.0","id":70,"method":"tools/call","params":{"n":NaN}}"#,
        ),
        (
            71,
            r#"{"jsonrpc":"2.0","method":"tools/call","params":{"n":1,},"id":71}"#,
        ),
        (
            72,
            r#"{"jsonrpc":"2.0","id":72,"method":"tools/call","params":{"cut"#,
        ),
    ] {
        let id = client.expect(id);
        client.write(format!("{line}\n"));
        client.answer(&id).error();
    }
    project.save("v1");
    client.until_version("v1");
}

#[test]
fn an_unparseable_answer_fails_its_request() {
    let project = Project::new();
    let mut client = project.connect(Era::Legacy, &[]);
    for text in [
        r#"{"jsonrpc":"2.0","id":$ID,"result":{"n":NaN}}"#,
        r#"{"result":{"n":Infinity},"jsonrpc":"2.0","id":$ID}"#,
    ] {
        let answer = client.call(
            "print",
            json!({"text": format!("{text}\n"), "silent": true}),
        );
        assert_mentions(answer.error().1, &["JSON"]);
    }
}

#[test]
fn an_answer_that_is_not_utf8_fails_its_request() {
    let project = Project::new();
    let mut client = project.connect(Era::Legacy, &[]);
    let bytes = b"{\"jsonrpc\":\"2.0\",\"result\":{\"text\":\"caf\xe9\"},\"id\":";
    let print = json!({"bytes": bytes[..], "text": "$ID}\n", "silent": true});
    client.call("print", print).error();
}

#[test]
fn junk_from_the_client_harms_nothing() {
    let project = Project::new();
    let mut client = capped(&project, 48, &[]);
    client.write(b"\n\r\n  \nhello\n\xc3\x28\n\0\nnull\n7\n{}\n[]\n{\"id\":{}}\n");
    client.write("[".repeat(MIB) + "\n");
    client.write("{\"a\":".repeat(100_000) + "\n");
    client.send(json!({"id": "nobody asked", "result": {}}));
    client.notify("notifications/cancelled", json!({"requestId": [1]}));
    project.save("v1");
    client.until_version("v1");
    client.parse_errors.clear();
}

#[test]
fn deep_nesting_passes_in_both_directions() {
    let project = Project::new();
    let mut client = capped(&project, 48, &[]);
    let deep = "[".repeat(100_000) + &"]".repeat(100_000);
    client.write(format!(
        "{{\"jsonrpc\":\"2.0\",\"method\":\"vendor/deep\",\"params\":{deep}}}\n"
    ));
    until("the server to read it", || {
        project
            .ledger()
            .iter()
            .any(|entry| entry.line.contains("vendor/deep"))
    });

    // With a notice to add, the proxy has to look inside the result.
    project.break_code("v1", "boom");
    let text = format!(r#"{{"jsonrpc":"2.0","id":$ID,"result":{{"content":[],"deep":{deep}}}}}"#);
    client.start_call("print", json!({"text": text + "\n", "silent": true}));
    let line = client.raw_line();
    assert!(line.contains(&deep) && line.contains("boom"));
}

#[test]
fn when_the_child_stops_reading_requests_past_a_limit_get_an_error() {
    let project = Project::new();
    let mut client = capped(&project, 128, &[]);
    client.call("stall", json!({"gate": "never"}));
    let rest = format!(
        r#""method":"tools/list","params":{{"pad":"{}"}}"#,
        "x".repeat(MIB)
    );
    let ids = Vec::from_iter((100..170).map(|id| {
        client.write(format!("{{\"jsonrpc\":\"2.0\",\"id\":{id},{rest}}}\n"));
        client.expect(id)
    }));
    client.answer(ids.last().unwrap()).error();
    assert!(client.is_pending(&ids[0]));

    assert!(
        !client
            .call("reload_server", json!({"force": true}))
            .failed()
    );
    client.answer(&ids[0]).restarted();
    assert_eq!(client.version(), "v0");
}

#[test]
fn when_the_client_stops_reading_the_child_is_slowed_and_nothing_is_lost() {
    let project = Project::new();
    let mut client = capped(&project, 48, &[]);
    client.stop_reading();
    let text = "{\"jsonrpc\":\"2.0\",\"id\":$ID,\"result\":{\"text\":\"$PAD\"}}\n";
    let print = json!({"text": text, "pad": MIB / 4, "silent": true});
    let calls = Vec::from_iter((100..116).map(|id| client.expect(id)));
    // One write, so that the proxy has routed every call by the time the child reads the first.
    client.write(String::from_iter(calls.iter().map(|id| {
        let params = json!({"name": "print", "arguments": print});
        let call = json!({"jsonrpc": "2.0", "id": id, "method": "tools/call", "params": params});
        format!("{call}\n")
    })));
    project.until_read("v0", |line| line["params"]["name"] == "print");
    project.save("v1");
    // In that time the child would have finished, had the proxy taken all its output.
    project.until_long_wait();
    client.resume_reading();
    for call in calls {
        assert_eq!(
            client.answer(&call).result()["text"]
                .as_str()
                .unwrap()
                .len(),
            MIB / 4
        );
    }
    client.until_version("v1");
}

#[test]
fn a_client_that_stopped_reading_cannot_keep_the_proxy_alive() {
    let project = Project::new();
    let mut client = project.connect(Era::Legacy, &[]);
    client.stop_reading();
    for _ in 0..4 {
        client.start_call("echo", json!({"text": "x".repeat(MIB / 8)}));
    }
    client.close_input();
    until_gone(&[client.pid()]);
    client.abandon();
}

#[test]
fn a_stderr_flood_fills_neither_memory_nor_the_log() {
    let project = Project::new();
    let mut client = capped(&project, 48, &[]);
    client.call("flood", json!({"stderr": 56 * MIB})).result();
    assert!(client.status().len() < 32_000);
    let files = project
        .state_files()
        .into_iter()
        .filter_map(|file| fs::metadata(file).ok());
    let size: u64 = files.map(|file| file.len()).sum();
    assert!(size < 8 << 20, "{size} bytes of state");
}

/// With a file size limit of 0 every write to a file fails, as on a full disk.
#[cfg(unix)]
#[test]
fn a_full_disk_costs_only_a_warning_for_each_file() {
    let project = Project::new();
    // The server writes a file too, and the signal for that must not end it.
    let server = "trap '' XFSZ; exec node server.js";
    let flags = ["--trace", "../trace", "--", "sh", "-c", server];
    let mut command = project.proxy_after("ulimit -f 0", &flags);
    let (reader, writer) = std::io::pipe().unwrap();
    command.stderr(writer);
    let mut client = Client::connect(command, Era::Legacy);
    for version in ["v1", "v2", "v3"] {
        project.save(version);
        client.until_version(version);
    }
    drop(client);
    let stderr = std::io::read_to_string(reader).unwrap();
    for file in ["reload.json", "live.log", "--trace"] {
        assert_eq!(stderr.matches(file).count(), 1, "{stderr}");
    }
}
