//! The four statuses of a start.

use std::net::TcpListener;

use serde_json::{Value, json};

use super::{Rig, assert_outcome, configure, free_port};
use crate::support::assert_mentions;

#[test]
fn with_nothing_to_check_it_is_only_started() {
    assert_outcome(&Rig::new(&[], Value::Null).restart(), "started", &["hint"]);
    let off = super::project("vite", &[], json!(false));
    assert_outcome(&Rig::of(off).restart(), "started", &[]);
}

#[test]
fn a_pattern_matches_through_colour_and_without_a_newline() {
    let mut rig = Rig::new(
        &["type:\x1b[32mAPP\x1b[0m up"],
        json!({"pattern": "^app up"}),
    );
    assert_outcome(&rig.restart(), "ready", &["[stdout] APP up"]);
}

#[test]
fn a_delay_is_a_minimum() {
    let outcome = Rig::new(&["say:up"], json!({"pattern": "up", "delay": 300})).restart();
    assert_outcome(&outcome, "ready", &[]);
    assert!(outcome["duration"].as_u64().unwrap() >= 300);
}

#[test]
fn an_exit_fails_with_its_code_and_output_and_takes_its_leftovers() {
    let steps = [
        "child:say:left [pid]",
        "await:go",
        "warn:no database",
        "exit:7",
    ];
    let mut rig = Rig::new(&steps, json!({"delay": 60_000, "timeout": 0}));
    rig.restart();
    let leftover = rig.logged_pid("left ");
    rig.project.write("go", "");
    let outcome = rig.wait(json!({"timeout": 60_000}));
    assert_outcome(&outcome, "failed", &["[stderr] no database"]);
    assert_eq!(outcome["exitCode"], 7);
    crate::support::process::until_gone(&[leftover]);
    assert_eq!(rig.list(), "web: stopped - ended with exit status 7");
}

#[test]
fn a_failure_pattern_wins_and_leaves_the_process_running() {
    let ready = json!({"pattern": "ready in", "failPattern": "already in use"});
    let mut rig = Rig::new(&["warn:Port is already in use\n  at listen()"], ready);
    assert_outcome(&rig.restart(), "failed", &["at listen()", "still running"]);
    assert_mentions(&rig.list(), &["web: running", "failed"]);
}

#[test]
fn a_timeout_names_the_check_and_the_wait_can_go_on() {
    let mut rig = Rig::new(
        &["await:go", "say:up"],
        json!({"pattern": "up", "timeout": 50}),
    );
    assert_outcome(&rig.restart(), "timeout", &["No line has matched /up/"]);
    rig.project.write("go", "");
    assert_outcome(&rig.wait(json!({"timeout": "60000"})), "ready", &[]);
}

#[test]
fn a_missing_command_and_a_missing_folder_are_told_apart() {
    let mut rig = Rig::new(&[], Value::Null);
    for (web, words) in [
        (json!({"command": "no-such-program"}), "was not found"),
        (json!({"command": "app --flag"}), "No shell is used"),
        (
            json!({"command": "app", "cwd": "nowhere"}),
            "nowhere is not a folder",
        ),
    ] {
        configure(&rig.project, json!({"web": web}));
        assert_outcome(&rig.restart(), "failed", &[words]);
        assert_mentions(&rig.list(), &["web: error - "]);
    }
}

#[test]
fn another_process_on_the_port_is_neither_ready_nor_contacted() {
    let other = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = other.local_addr().unwrap().port();
    let mut rig = Rig::new(&[], json!({"port": port, "path": "/", "timeout": 200}));
    assert_outcome(&rig.restart(), "timeout", &["that this run did not start"]);
    other.set_nonblocking(true).unwrap();
    assert!(other.accept().is_err());
}

#[test]
fn a_health_path_is_asked_until_it_is_available() {
    let port = free_port();
    let ready = json!({"port": port, "path": "/health", "timeout": 0});
    let mut rig = Rig::new(&[&format!("serve:{port}"), "say:open"], ready);
    rig.project.write("site/health", "503");
    rig.restart();
    rig.until_logged("open");
    assert_outcome(&rig.wait(json!({"timeout": 200})), "timeout", &["503"]);
    rig.project.write("site/health", "204");
    assert_eq!(rig.wait(json!({"timeout": 60_000}))["httpStatus"], 204);
}

#[test]
fn a_preset_reports_the_port_that_the_run_really_serves() {
    let other = TcpListener::bind("127.0.0.1:0").unwrap();
    let decoy = format!("say:Local: http://{}/", other.local_addr().unwrap());
    let steps = [
        "dev",
        &decoy,
        "serve:0",
        "say:Local: http://localhost:{port}/",
    ];
    let mut rig = Rig::framework("vite", &steps);
    let outcome = rig.restart();
    let url = format!("http://localhost:{}", rig.until_logged("http://localhost:"));
    assert_eq!(outcome["url"], url);
    assert_eq!(outcome["httpStatus"], 200);
    assert_mentions(&rig.list(), &[&format!("ready - {url}")]);
}

#[test]
fn astro_is_kept_in_the_foreground() {
    let banner = "say:Local http://localhost:{port}/";
    let mut rig = Rig::framework(
        "astro",
        &["dev", "env:ASTRO_DEV_BACKGROUND", "serve:0", banner],
    );
    assert_outcome(
        &rig.restart(),
        "ready",
        &["recognised as astro", "BACKGROUND=1"],
    );
}

#[test]
fn a_preset_that_prints_nothing_is_found_by_its_socket() {
    let mut rig = Rig::framework("flask", &["run", "serve:0"]);
    assert_outcome(&rig.restart(), "ready", &["http://127.0.0.1:"]);
}

#[test]
fn a_framework_that_outlives_its_error_has_failed() {
    let error = "warn:Exception in thread django-main-thread:\nNameError: x";
    let mut rig = Rig::framework("django-admin", &["runserver", error]);
    assert_outcome(&rig.restart(), "failed", &["NameError: x"]);
}

#[test]
fn a_startup_delay_of_zero_still_sees_a_crash() {
    let mut rig = Rig::new(&[], Value::Null);
    let web = json!({"command": "app", "args": ["exit:3"], "startupDelay": 0,
        "ready": {"timeout": 60_000}});
    configure(&rig.project, json!({"web": web}));
    assert_eq!(rig.restart()["exitCode"], 3);
}

#[test]
fn an_error_before_an_exit_with_status_zero_is_told() {
    let mut rig = Rig::new(
        &["warn:Error: no database", "exit:0"],
        json!({"delay": 60_000}),
    );
    let outcome = rig.restart();
    assert_eq!(outcome["status"], "finished");
    assert_mentions(outcome["message"].as_str().unwrap(), &["no database"]);
}

#[test]
fn a_path_that_is_not_ascii_is_sent_as_a_browser_would() {
    let mut rig = Rig::new(&["serve:0"], Value::Null);
    rig.project.write("site/caf%C3%A9", "500");
    rig.restart();
    assert_outcome(&rig.wait(json!({"path": "/café"})), "failed", &["500"]);
}

#[test]
fn a_wait_of_no_time_finds_a_ready_port_ready() {
    let port = free_port();
    let mut rig = Rig::new(&[&format!("serve:{port}")], json!({"port": port}));
    assert_outcome(&rig.restart(), "ready", &[]);
    crate::support::until_some("a ready answer", || {
        (rig.wait(json!({"timeout": 0}))["status"] == "ready").then_some(())
    });
}

#[test]
fn a_failure_full_of_escapes_fits_in_a_reply() {
    let line = format!("say:error {}", "\"".repeat(450));
    let steps = [vec![&*line; 20], vec!["exit:1"]].concat();
    let mut rig = Rig::new(&steps, json!({"delay": 60_000}));
    let answer = rig.client.call("restart_process", json!({"name": "web"}));
    assert!(answer.failed());
    assert!(answer.result().to_string().len() < 32_000);
}
