//! Reading a process's output.

use serde_json::{Value, json};

use super::{Rig, assert_outcome};

/// The texts of the lines that `get_process_logs` gives, and its cursor.
#[track_caller]
fn read(rig: &mut Rig, mut arguments: Value) -> (Vec<String>, Value) {
    arguments["name"] = "web".into();
    let answer = rig.client.call("get_process_logs", arguments);
    assert!(answer.line.len() < 32_000);
    let page = &answer.result()["structuredContent"];
    let lines = page["logs"].as_array().unwrap().iter();
    let texts = lines.map(|line| {
        line.as_str()
            .unwrap()
            .split_once("Z] ")
            .unwrap()
            .1
            .to_owned()
    });
    (texts.collect(), page["cursor"].clone())
}

#[test]
fn a_flood_hides_neither_the_ready_line_nor_an_error() {
    let mut rig = Rig::new(
        &["say:up", "flood:30000", "say:end"],
        json!({"pattern": "^up", "delay": 200}),
    );
    assert_outcome(&rig.restart(), "ready", &[]);
    rig.until_logged("] end");
    assert_eq!(
        read(&mut rig, json!({"lines": 10_000})).0.last().unwrap(),
        "[stdout] end"
    );
    let (lines, _) = read(&mut rig, json!({"since": 0}));
    assert_eq!(lines[0], "[stdout] \"line\" 20001");

    let mut rig = Rig::new(
        &["say:boom", "flood:30000"],
        json!({"failPattern": "boom", "delay": 60_000}),
    );
    assert_outcome(&rig.restart(), "failed", &["[stdout] boom"]);
}

#[test]
fn lines_are_chosen_by_count_pattern_and_cursor() {
    let steps = [
        "env:PYTHONUNBUFFERED",
        "say:1%\r50%\r100%",
        "type:ha",
        "await:go",
        "say:lf",
        "say:end",
    ];
    let mut rig = Rig::new(&steps, json!({"pattern": "^ha"}));
    rig.restart();
    let (lines, cursor) = read(&mut rig, json!({"lines": 3}));
    assert_eq!(
        lines,
        [
            "[stdout] PYTHONUNBUFFERED=1",
            "[stdout] 100%",
            "[stdout] ha"
        ]
    );
    rig.project.write("go", "");
    rig.until_logged("] end");
    assert_eq!(
        read(&mut rig, json!({"since": cursor})).0,
        ["[stdout] half", "[stdout] end"]
    );
    assert_eq!(
        read(&mut rig, json!({"grep": "^HALF"})).0,
        ["[stdout] half"]
    );
}

#[test]
fn a_restart_begins_a_new_log() {
    let mut rig = Rig::new(&["say:up {pid}"], json!({"pattern": "up"}));
    assert!(
        rig.text("get_process_logs", json!({}))
            .starts_with("No logs available")
    );
    let (first, second) = (rig.restart(), rig.restart());
    assert!(second["cursor"].as_u64() > first["cursor"].as_u64());
    assert_eq!(
        read(&mut rig, json!({"grep": "^up", "since": 0})).0.len(),
        1
    );
}
