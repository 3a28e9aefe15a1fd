//! The envelope, splicing, salvage and framing, on awkward lines and on seeded random ones.

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, json};

use super::*;

fn parse(line: &str) -> Result<Message, Unparsed> {
    Message::parse(line.into())
}

fn request(line: &str) -> Request {
    match parse(line) {
        Ok(Message::Request(request)) => request,
        other => panic!("{line} is {other:?}"),
    }
}

fn frames(limit: usize, chunks: &[&[u8]]) -> Vec<Frame> {
    let mut framer = Framer::new(limit);
    let mut frames = Vec::new();
    for chunk in chunks {
        framer.buffer().extend_from_slice(chunk);
        frames.extend(std::iter::from_fn(|| framer.next_frame()));
    }
    frames
}

#[test]
fn ids_are_compared_by_value() {
    assert_eq!(Id::parse(r#""\u00e9\/""#), Id::parse(r#""é/""#));
    assert_eq!(Id::parse("7.0"), Id::parse("7"));
    assert_ne!(Id::parse(r#""7""#), Id::parse("7"));
    assert_ne!(
        Id::parse("18446744073709551616"),
        Id::parse("18446744073709551617")
    );
    assert_eq!(Id::parse("null"), None);
}

#[test]
fn values_that_a_json_tree_cannot_hold_pass() {
    let deep = format!("{}{}", "[".repeat(100_000), "]".repeat(100_000));
    for arguments in [r#""\ud800""#, "1e999", &deep] {
        let line = format!(
            r#"{{"jsonrpc":"2.0","id":1,"method":"tools\/call","params":{{"arguments":{arguments}}}}}"#
        );
        let request = request(&line);
        assert_eq!(
            (request.method.as_str(), request.line),
            ("tools/call", line)
        );
    }
}

#[test]
fn a_long_string_hides_no_flaw() {
    let bulk = "xé".repeat(10_000);
    let answer = |result: &str| parse(&format!(r#"{{"result":{result},"jsonrpc":"2.0","id":1}}"#));
    assert!(answer(&format!(r#"["{bulk}\n{bulk}"]"#)).is_ok());
    assert!(answer(&format!("[{}]", " ".repeat(30_000))).is_ok());
    for flaw in ["\t", "\"", r"\q", r"\u12"] {
        assert!(answer(&format!(r#"["{bulk}{flaw}{bulk}"]"#)).is_err());
    }
    assert!(answer(&format!("[{0}x{0}]", " ".repeat(30_000))).is_err());
}

#[test]
fn routing_sees_long_strings_whole() {
    for long in 0..5 {
        let [text, id, method, name, version] =
            std::array::from_fn(|n| "é".repeat(if n == long { 20_000 } else { n + 1 }));
        let meta = format!(r#"{{"{PROTOCOL_META}protocolVersion":"{version}"}}"#);
        let params = format!(r#"{{"arguments":"{text}","name":"{name}","_meta":{meta}}}"#);
        let line =
            format!(r#"{{"jsonrpc":"2.0","params":{params},"id":"{id}","method":"{method}"}}"#);
        let read = request(&line);
        assert_eq!(read.modern_meta(), Some(meta.as_str()));
        assert_eq!(
            (read.id, read.method, read.name, read.line),
            (Id::string(&id), method, Some(name), line)
        );
    }
}

#[test]
fn params_and_results_need_not_be_objects() {
    assert_eq!(
        request(r#"{"jsonrpc":"2.0","id":1,"method":"m","params":["a",{}]}"#).name,
        None
    );
    for result in ["null", "3", r#""text""#, "[1]"] {
        let answer = parse(&format!(
            r#"{{"jsonrpc":"2.0","id":1,"result":{result},"error":null}}"#
        ));
        assert!(
            matches!(
                answer,
                Ok(Message::Response(Response {
                    outcome: Outcome::Complete,
                    ..
                }))
            ),
            "{result}"
        );
    }
}

#[test]
fn json_that_is_not_json_rpc_is_refused() {
    for line in [
        r#"{"id":1,"result":{}}"#,
        r#"{"jsonrpc":"2.0","id":1}"#,
        "[]",
        "[1,2]",
        r#"["2.0",1,"m"]"#,
        "7",
    ] {
        assert!(
            matches!(
                parse(line),
                Err(Unparsed {
                    error: ParseError::NotJsonRpc,
                    ..
                })
            ),
            "{line}"
        );
    }
}

#[test]
fn a_splice_changes_no_other_byte() {
    let mut line = "{ \"z\": 1e999, \"result\": {\"caps\": null, \"list\": [ ] } }\r\n".to_owned();
    json::set(&mut line, &["result", "caps", "tools", "on"], "true");
    json::push(&mut line, &["result", "list"], "1");
    json::push(&mut line, &["result", "list"], "2");
    assert_eq!(
        line,
        "{ \"z\": 1e999, \"result\": {\"caps\": {\"tools\":{\"on\":true}}, \"list\": [ 1,2] } }\r\n"
    );
}

#[test]
fn only_a_top_level_id_is_salvaged() {
    let id = |line| PartialEnvelope::of(line).id;
    assert_eq!(
        id(r#"{"jsonrpc":"2.0","id":4,"result":{"x":NaN}}"#),
        Some(Id::Integer(4))
    );
    assert_eq!(
        id(r#"{"result":{"id":9,"x":NaN,"y":{"a":1,"id":8}},"jsonrpc":"2.0","id":4}"#),
        Some(Id::Integer(4))
    );
    assert_eq!(id(r#"{"jsonrpc":"2.0","params":{"x":NaN,"id":9}}"#), None);
    assert_eq!(
        id(r#"loading...{"jsonrpc":"2.0","id":4,"result":NaN}"#),
        Some(Id::Integer(4))
    );
    assert_eq!(
        id(r#"of a line that a print cut in two"}]},"jsonrpc":"2.0","id":4}"#),
        Some(Id::Integer(4))
    );
}

#[test]
fn an_endless_line_is_reported_at_once_and_not_kept() {
    let mut framer = Framer::new(1000);
    framer
        .buffer()
        .extend_from_slice(br#"{"jsonrpc":"2.0","id":3,"method":"m","params":""#);
    let mut frames = Vec::new();
    for _ in 0..1000 {
        framer.buffer().extend_from_slice(&[b'x'; 30_000]);
        frames.extend(framer.next_frame());
        assert_eq!(framer.next_frame(), None);
    }
    assert!(matches!(
        frames[..],
        [Frame::Overlong(PartialEnvelope {
            id: Some(Id::Integer(3)),
            ..
        })]
    ));
    assert!(framer.buffer().capacity() < 300_000);
}

fn any_json() -> impl Strategy<Value = Value> {
    let text = r#"[a-z{}\[\]",:\\é\n]{0,12}"#;
    let key = prop_oneof![Just("id".to_owned()), Just("jsonrpc".to_owned()), text];
    prop_oneof![
        Just(Value::Null),
        any::<i32>().prop_map(Value::from),
        text.prop_map(Value::from)
    ]
    .prop_recursive(4, 32, 4, move |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..4).prop_map(Value::from),
            prop::collection::btree_map(key.clone(), inner, 0..4)
                .prop_map(|members| json!(members)),
        ]
    })
}

fn any_answer() -> impl Strategy<Value = String> {
    (any_json(), any::<bool>()).prop_map(|(result, id_first)| match id_first {
        true => format!("{{\"jsonrpc\":\"2.0\",\"id\":57,\"result\":{{\"a\":{result}}}}}\n"),
        false => format!("{{\"result\":{{\"a\":{result}}},\"jsonrpc\":\"2.0\",\"id\":57}}\n"),
    })
}

proptest! {
    // `PROPTEST_CASES` makes this a longer fuzz.
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn lines_are_the_same_however_the_bytes_arrive(stream in "[ab\n]{0,200}", size in 1..20_usize, limit in 1..12_usize) {
        let whole_lines = stream.split_inclusive('\n').filter(|line| line.ends_with('\n') && line.len() <= limit + 1);
        let expected: Vec<Frame> = whole_lines.map(|line| Frame::Line(line.into())).collect();
        let mut found = frames(limit, &stream.as_bytes().chunks(size).collect::<Vec<_>>());
        found.retain(|frame| matches!(frame, Frame::Line(_)));
        prop_assert_eq!(found, expected);
    }

    #[test]
    fn an_overlong_answer_gives_up_its_id_once(answer in any_answer(), size in 1..200_usize, limit in 36..60_usize) {
        prop_assume!(answer.len() > limit + 1);
        let found = frames(limit, &answer.as_bytes().chunks(size).collect::<Vec<_>>());
        let ids: Vec<&Id> = found.iter().flat_map(|frame| match frame {
            Frame::Overlong(envelope) => &envelope.id,
            Frame::Line(_) | Frame::Message(_) => panic!("an overlong line was passed"),
        }).collect();
        prop_assert_eq!(ids, [&Id::Integer(57)]);
    }

    #[test]
    fn an_answer_is_recovered_from_behind_any_print(print in r#"[a-z0-9{}\[\]",:\\ ]{1,30}"#, answer in any_answer()) {
        let found = glued_messages(&format!("{print}{answer}"));
        prop_assert!(matches!(&found[..], [Message::Response(found)] if found.line == answer), "{:?}", found);
    }

    #[test]
    fn a_damaged_line_is_passed_whole_or_refused(answer in any_answer(), damage in prop::collection::vec(any::<(usize, u8)>(), 1..4)) {
        let mut line = answer.into_bytes();
        for (at, byte) in damage {
            let at = at % line.len();
            line[at] = byte;
        }
        match Message::parse(line.clone()) {
            Ok(Message::Response(Response { line: passed, .. })) => {
                prop_assert!(serde_json::from_str::<serde::de::IgnoredAny>(&passed).is_ok());
                prop_assert_eq!(passed.into_bytes(), line);
            }
            Ok(other) => prop_assert!(false, "an answer became {:?}", other),
            Err(Unparsed { text, .. }) => drop((PartialEnvelope::of(&text), glued_messages(&text))),
        }
    }

    #[test]
    fn what_is_set_is_found(tree in any_json(), path in prop::collection::vec("id|jsonrpc|\"", 1..4), value in any_json()) {
        let path: Vec<&str> = path.iter().map(String::as_str).collect();
        let mut text = format!("{tree:#}");
        json::set(&mut text, &path, &value.to_string());
        prop_assert_eq!(json::get::<Value>(&text, &path), Some(value));
    }
}

#[test]
fn a_request_is_no_notification_whatever_it_is_called() {
    let is_notification = |line: &str| Frame::Line(line.into()).is_plain_notification();
    assert!(is_notification(
        r#"{"jsonrpc":"2.0","method":"notifications/initialized"}"#
    ));
    assert!(!is_notification(
        r#"{"jsonrpc":"2.0","method":"notifications/a","id":1}"#
    ));
}
