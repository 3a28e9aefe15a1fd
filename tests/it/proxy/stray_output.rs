//! What a server prints by mistake never reaches the client, and never costs an answer.

use std::io;

use serde_json::json;

use crate::support::{Client, Era, Project, until};

#[test]
fn text_and_foreign_json_on_stdout_go_to_the_log() {
    for era in Era::BOTH {
        let project = Project::new();
        project.save_with("v0", json!({"banner": "Server listening on stdio\n"}));
        let mut client = project.connect(era, &[]);
        let text = "{\n  rows: 3\n}\n\n{\"level\":30}\n[1,2]\n[]\n42\nnull\n{\"method\":\"GET\"}\nthe end\n";
        let answer = client.call("print", json!({"bytes": b"\xc3\x28\0\n", "text": text}));
        assert_eq!(answer.version(), "v0");
        assert!(client.incoming.is_empty(), "{:?}", client.incoming);
        until("the log to hold the prints", || {
            let log = project.run(&["logs"]).stdout;
            ["listening on stdio", "\"level\":30", "the end"]
                .iter()
                .all(|line| log.contains(line))
        });
    }
}

#[test]
fn a_printed_object_with_a_pending_id_is_not_taken_for_the_answer() {
    let project = Project::new();
    let mut client = project.connect(Era::Legacy, &[]);
    for text in [
        "{\"id\":$ID,\"name\":\"row\"}\n",
        "handling {\"id\": $ID}\n",
    ] {
        assert_eq!(client.call("print", json!({"text": text})).version(), "v0");
    }
}

#[test]
fn an_answer_glued_behind_an_unterminated_print_is_recovered() {
    for era in Era::BOTH {
        let project = Project::new();
        project.save_with("v0", json!({"banner": "loading..."}));
        let mut client = project.connect(era, &[]);
        for text in [
            "working...",
            "{\"half\": ",
            "{\"whole\": 1}",
            "50%\r",
            "\u{feff}",
            "a \"quote",
        ] {
            assert_eq!(client.call("print", json!({"text": text})).version(), "v0");
        }
        assert_eq!(
            client.call("print", json!({"bytes": [0xff]})).version(),
            "v0"
        );

        project.save_with("v1", json!({"banner": "loading..."}));
        client.until_version("v1");
    }
}

#[test]
fn a_dying_childs_half_line_is_dropped() {
    let project = Project::new();
    let mut client = project.connect(Era::Legacy, &[]);
    let half = r#"{"jsonrpc":"2.0","id":$ID,"result":{"cont"#;
    let call = client.start_call("print", json!({"text": half, "silent": true}));
    client.crash();
    client.answer(&call).error();
    assert_eq!(client.version(), "v0");
}

#[test]
fn child_stderr_goes_to_the_proxys_stderr_and_the_log() {
    let project = Project::new();
    let mut client = project.connect(Era::Legacy, &[]);
    client.call("flood", json!({"stderr": 64}));
    until("stderr to hold it", || project.stderr().contains("chatter"));
    until("the log to hold it", || {
        project.run(&["logs"]).stdout.contains("chatter")
    });
}

#[test]
fn a_stderr_that_is_unread_or_closed_blocks_nothing() {
    for is_closed in [false, true] {
        let project = Project::new();
        project.save_with("v0", json!({"stderrBytes": 1 << 20}));
        let (reader, writer) = io::pipe().unwrap();
        let _unread = (!is_closed).then_some(reader);
        let mut command = project.proxy(&[]);
        command.stderr(writer);
        let mut client = Client::connect(command, Era::Legacy);
        client.call("flood", json!({"stderr": 1 << 20})).result();
        project.save("v1");
        client.until_version("v1");
        client.close_input();
        assert_eq!(client.wait_for_exit().code(), Some(0));
    }
}

#[test]
fn an_answer_that_is_no_json_rpc_response_fails_its_request() {
    let project = Project::new();
    let mut client = project.connect(Era::Legacy, &[]);
    let without_result = "{\"jsonrpc\":\"2.0\",\"id\":$ID}\n";
    let cut_in_two = "{\"result\":{\"a\":\"debug\n\"},\"jsonrpc\":\"2.0\",\"id\":$ID}\n";
    for text in [without_result, cut_in_two] {
        let answer = client.call("print", json!({"text": text, "silent": true}));
        assert!(answer.error().1.contains("could not pass on"), "{text}");
    }
}
