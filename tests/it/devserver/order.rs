//! Commands that end, `dependsOn` and `stopSignal`.

use serde_json::{Value, json};

use super::{Rig, assert_outcome, configure, free_port};
use crate::support::assert_mentions;

#[test]
fn a_command_that_succeeds_has_finished() {
    for ready in [json!({"delay": 60_000}), json!({"exit": true})] {
        let mut rig = Rig::new(&["say:clean", "exit:0"], ready);
        let outcome = rig.restart();
        assert_outcome(&outcome, "finished", &["clean"]);
        assert_eq!(outcome["exitCode"], 0);
        assert_eq!(rig.list(), "web: stopped - finished");
    }
}

#[test]
fn a_server_that_exits_with_0_has_not_finished() {
    let mut rig = Rig::new(&["serve:0", "await:go", "exit:0"], Value::Null);
    rig.restart();
    assert_outcome(&rig.wait(json!({})), "ready", &[]);
    rig.project.write("go", "");
    rig.until_logged("Ended with");
    assert_outcome(
        &rig.wait(json!({})),
        "failed",
        &["expected to keep running"],
    );
}

#[test]
fn with_exit_only_the_exit_and_the_patterns_count() {
    let steps = [
        "serve:0",
        "say:SyntaxError: as the test expects",
        "await:go",
        "exit:0",
    ];
    let mut rig = Rig::new(&steps, json!({"exit": true, "timeout": 200}));
    assert_outcome(&rig.restart(), "timeout", &["has not exited"]);
    rig.project.write("go", "");
    assert_outcome(&rig.wait(json!({"timeout": 60_000})), "finished", &[]);
    for (steps, ready) in [
        (["say:ok", "exit:2"], json!({"exit": true})),
        (
            ["say:1 warning", "exit:0"],
            json!({"exit": true, "failPattern": "warning"}),
        ),
        (
            ["say:ok", "exit:0"],
            json!({"exit": true, "pattern": "passed"}),
        ),
        (["say:ok", "exit:0"], json!({"port": 1})),
    ] {
        assert_outcome(&Rig::new(&steps, ready).restart(), "failed", &[]);
    }
}

#[test]
fn dependencies_are_started_first_and_left_alone_once_they_run() {
    let mut rig = Rig::new(&[], Value::Null);
    let serve = format!("serve:{}", free_port());
    let processes = json!({
        "db": {"command": "app", "args": ["await:go", serve]},
        "migrate": {"command": "app", "args": ["exit:0"], "dependsOn": ["db"]},
        "web": {"command": "app", "args": ["say:up"], "ready": {"pattern": "up"}, "dependsOn": ["migrate", "db"]},
    });
    configure(&rig.project, processes);
    let id = rig
        .client
        .start_call("restart_process", json!({"name": "web"}));
    crate::support::until("db to start", || rig.list().contains("db: running"));
    assert_mentions(&rig.list(), &["migrate: stopped\n", "web: stopped"]);
    rig.project.write("go", "");
    assert_outcome(&rig.client.answer(&id).facts(), "ready", &[]);
    let db = rig.list().lines().next().unwrap().to_owned();
    assert_outcome(&rig.restart(), "ready", &[]);
    assert_mentions(&rig.list(), &[&db, "migrate: stopped - finished"]);
}

#[test]
fn a_mistake_or_a_failed_dependency_stops_nothing() {
    let mut rig = Rig::new(&["say:up"], json!({"pattern": "up"}));
    rig.restart();
    let running = rig.list();
    for (web, db, words) in [
        (
            json!({"dependsOn": ["db"]}),
            json!({"dependsOn": ["web"]}),
            "json:1: processes.db.dependsOn[0]: this makes a cycle, web -> db -> web",
        ),
        (json!({"dependsOn": ["web"]}), json!({}), "web -> web"),
        (
            json!({"dependsOn": ["db", "bd"]}),
            json!({}),
            "processes.web.dependsOn[1]: Process 'bd' not found",
        ),
        (
            json!({"dependsOn": ["db"]}),
            json!({"stopSignal": "SIGFOO"}),
            "processes.db.stopSignal: expected one of",
        ),
        (
            json!({"dependsOn": ["db"]}),
            json!({"args": ["exit:3"]}),
            "it depends on 'db'. Process 'db' exited",
        ),
    ] {
        let mut processes = json!({"web": web, "db": db});
        for name in ["web", "db"] {
            processes[name]["command"] = "app".into();
        }
        configure(&rig.project, processes);
        assert_mentions(&rig.text("restart_process", json!({})), &[words]);
        assert_mentions(&rig.list(), &[&running]);
    }
}

#[cfg(unix)]
#[test]
fn the_stop_signal_is_sent_and_a_kill_is_told() {
    let mut rig = Rig::new(&["stubborn", "say:up"], json!({"pattern": "up"}));
    rig.restart();
    let web = json!({"command": "app", "args": ["stubborn", "say:up"], "ready": {"pattern": "up"}, "stopSignal": "usr1"});
    configure(&rig.project, json!({"web": web}));
    assert_outcome(
        &rig.restart(),
        "ready",
        &["after SIGTERM, and was killed with SIGKILL"],
    );
    assert_eq!(rig.text("stop_process", json!({})), "Process 'web' stopped");
}
