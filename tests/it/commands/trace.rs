//! `--trace`

use std::collections::HashSet;
use std::fs;

use serde_json::{Value, json};

use crate::support::{Era, Project, assert_mentions};

#[test]
fn every_message_is_recorded_with_its_time_and_direction() {
    let project = Project::new();
    let mut client = project.connect(Era::Legacy, &["--trace", "src.jsonl"]);
    client.call("print", json!({"bytes": b"\xff\"junk\n"}));
    client.call("echo", json!({"city": "Oslo"}));
    project.save("v1");
    client.until_version("v1");
    drop(client);

    let text = fs::read_to_string(project.dir.join("src.jsonl")).unwrap();
    let records: Vec<Value> = text
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect();
    assert!(
        records.iter().all(|record| !record["time"].is_null()),
        "{text}"
    );
    let about_oslo = records
        .iter()
        .filter(|record| record.to_string().contains("Oslo"));
    let directions: HashSet<_> = about_oslo.map(|record| &record["direction"]).collect();
    assert!(directions.len() >= 2, "{text}");
    assert_mentions(&text, &["list_changed"]);
    assert!(
        text.matches(r#""method":"initialize""#).count() >= 2,
        "no replay in {text}"
    );
}

#[test]
fn a_file_that_cannot_be_made_is_an_error() {
    let project = Project::new();
    let output = project.run(&["--trace", "package.json/trace", "--", "node", "server.js"]);
    assert_mentions(&output.refusal(), &["trace"]);
}
