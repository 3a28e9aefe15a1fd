//! "Did my edit rebuild cleanly?"

use serde_json::{Value, json};

use super::{Rig, assert_outcome};

/// Does `edit`, and waits for the rebuild that follows `last`.
#[track_caller]
fn after(rig: &mut Rig, last: &Value, edit: (&str, &str)) -> Value {
    rig.project.write(edit.0, edit.1);
    rig.wait(json!({"since": last["cursor"]}))
}

#[test]
fn a_watchers_lines_tell_of_each_rebuild() {
    let (good, bad) = (
        "say:compiled successfully",
        "say:ERROR in a.js\ncompiled with 1 error",
    );
    let steps = ["--watch", good, "await:1", bad, "await:2", good];
    let mut rig = Rig::framework("webpack", &steps);
    let started = rig.restart();
    let idle = rig.wait(json!({"since": started["cursor"], "timeout": 50}));
    assert_outcome(&idle, "timeout", &["no rebuild was seen"]);
    let broken = after(&mut rig, &started, ("1", ""));
    assert_outcome(&broken, "failed", &["ERROR in a.js"]);
    assert_outcome(&rig.wait(json!({})), "failed", &[]);
    let mended = after(&mut rig, &broken, ("2", ""));
    assert_outcome(&mended, "ready", &["rebuilt"]);
    assert_eq!(mended["logs"].as_array().unwrap().len(), 1);
    assert_outcome(&rig.wait(json!({})), "ready", &[]);
}

#[test]
fn a_rebuild_that_ended_before_the_call_counts() {
    let steps = [
        "say:built",
        "await:1",
        "say:built again",
        "await:2",
        "say:oops\nbuilt",
    ];
    let mut rig = Rig::new(&steps, json!({"pattern": "built", "failPattern": "oops"}));
    let started = rig.restart();
    rig.project.write("1", "");
    rig.until_logged("again");
    let rebuilt = rig.wait(json!({"since": started["cursor"]}));
    assert_outcome(&rebuilt, "ready", &[]);
    assert_outcome(&after(&mut rig, &rebuilt, ("2", "")), "failed", &["oops"]);
}

#[test]
fn a_framework_that_compiles_on_request_is_asked_for_its_modules() {
    let steps = ["dev", "serve:0", "say:Local: http://localhost:{port}/"];
    let mut rig = Rig::framework("vite", &steps);
    rig.project.write(
        "site/index",
        r#"<script type="module" src="/a.js"></script>"#,
    );
    rig.project.write("site/a.js", r#"import "/b.js""#);
    let started = rig.restart();
    let idle = rig.wait(json!({"since": started["cursor"], "timeout": 600}));
    assert_outcome(&idle, "timeout", &[]);
    let broken = after(&mut rig, &started, ("site/b.js", "500"));
    assert_outcome(&broken, "failed", &["HTTP 500 for /b.js"]);
    assert_outcome(&after(&mut rig, &broken, ("site/b.js", "ok")), "ready", &[]);
    rig.project.write("site/b.js", "500");
    assert_outcome(&rig.restart(), "ready", &["is up, but answers HTTP 500"]);
}

#[test]
fn a_page_shows_an_edit_that_the_log_does_not() {
    let steps = ["serve:0", "say:Server at http://localhost:{port}/"];
    let mut rig = Rig::new(&steps, Value::Null);
    rig.restart();
    let started = rig.wait(json!({}));
    let changed = after(&mut rig, &started, ("site/index", "new"));
    assert_outcome(&changed, "ready", &["rebuilt", "The page on port"]);
    let same = after(&mut rig, &changed, ("app.py", ""));
    assert_outcome(&same, "ready", &["No rebuild was seen", "restart_process"]);
}

#[test]
fn a_token_in_a_page_is_no_edit_and_hides_none() {
    let page = |text| format!(r#"<input value="{{nonce}}"><script>{{nonce}}</script>{text}"#);
    let steps = ["serve:0", "say:Server at http://localhost:{port}/"];
    let mut rig = Rig::new(&steps, Value::Null);
    rig.project.write("site/index", page("old"));
    rig.restart();
    let started = rig.wait(json!({}));
    let same = after(&mut rig, &started, ("app.py", ""));
    assert_outcome(&same, "ready", &["No rebuild was seen"]);
    let changed = after(&mut rig, &same, ("site/index", &page("new")));
    assert_outcome(&changed, "ready", &["rebuilt", "The page on port"]);
}

#[test]
fn with_no_pattern_the_new_output_is_returned_unjudged() {
    let mut rig = Rig::new(&["await:1", "say:something"], Value::Null);
    let started = rig.restart();
    assert_outcome(
        &after(&mut rig, &started, ("1", "")),
        "started",
        &["something"],
    );
}

#[test]
fn a_cursor_from_an_earlier_run_waits_for_the_new_one() {
    let mut rig = Rig::framework(
        "flask",
        &["run", "serve:0", "say:* Running on http://127.0.0.1:{port}"],
    );
    let first = rig.restart();
    rig.restart();
    assert_outcome(
        &rig.wait(json!({"since": first["cursor"]})),
        "ready",
        &["is ready"],
    );
    let refusal = rig.text("wait_for_process", json!({"since": 999}));
    assert!(refusal.starts_with("Error: since is 999"), "{refusal}");
}
