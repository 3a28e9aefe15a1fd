//! Verdicts on commands that have no preset and no settings, and the causes that replies name.

use std::net::TcpListener;

use serde_json::{Value, json};

use super::{Rig, accepts, assert_outcome, configure, free_port};
use crate::support::{assert_mentions, process};

#[test]
fn a_wait_on_an_unknown_command_lasts_until_it_listens() {
    let port = free_port();
    let mut rig = Rig::new(&["await:go", &format!("serve:{port}")], Value::Null);
    assert_outcome(&rig.restart(), "started", &["wait_for_process"]);
    let early = rig.wait(json!({"timeout": 100}));
    assert_outcome(&early, "timeout", &["not listening on any port"]);
    rig.project.write("go", "");
    let outcome = rig.wait(json!({}));
    assert_outcome(&outcome, "ready", &[]);
    assert!(outcome["port"] == port && accepts(port));
    assert_mentions(&rig.list(), &[&format!("ready - port {port}")]);
}

#[test]
fn ready_is_taken_back_when_the_server_behind_a_watcher_dies() {
    let port = free_port();
    let child = format!("child:serve:{port},say:child [pid]");
    let again = format!("child:serve:{port}");
    let mut rig = Rig::new(&[&child, "await:fix", &again], json!({"port": port}));
    assert_outcome(&rig.restart(), "ready", &[]);
    let pid = rig.logged_pid("child ");
    process::kill(pid);
    process::until_gone(&[pid]);
    assert!(!rig.list().contains("- ready"));
    let lost = rig.wait(json!({}));
    assert_outcome(&lost, "failed", &["no longer serves on port"]);
    rig.project.write("fix", "");
    assert_outcome(
        &rig.wait(json!({"since": lost["cursor"]})),
        "ready",
        &["rebuilt"],
    );
}

#[test]
fn the_message_names_the_exception() {
    let traceback = "warn:Traceback (most recent call last):\n  File \"app.py\"\nKeyError: 'DSN'";
    let mut rig = Rig::new(&[traceback, "exit:1"], json!({"delay": 60_000}));
    let message = "Process 'web' exited unexpectedly, with exit status 1: KeyError: 'DSN'";
    assert_eq!(rig.restart()["message"], message);
}

#[test]
fn a_path_is_checked_and_stays_checked_while_it_fails() {
    let mut rig = Rig::framework(
        "flask",
        &["run", "serve:0", "say:* Running on http://127.0.0.1:{port}"],
    );
    rig.project.write("site/about", "500");
    assert_outcome(&rig.restart(), "ready", &[]);
    assert_outcome(
        &rig.wait(json!({"path": "about"})),
        "failed",
        &["HTTP 500 for /about"],
    );
    assert_mentions(&rig.list(), &["failed", "/about"]);
    assert_outcome(&rig.wait(json!({})), "failed", &["/about"]);
    rig.project.write("site/about", "201");
    assert_eq!(rig.wait(json!({"path": "/about"}))["httpStatus"], 201);
    let refusal = rig.text("wait_for_process", json!({"path": "http://site.invalid/"}));
    assert_mentions(&refusal, &["path must be"]);
}

#[test]
fn https_is_said_to_be_a_weaker_check() {
    let mut rig = Rig::framework(
        "vite",
        &[
            "dev",
            "say:VITE",
            "serve:0",
            "say:Local: https://localhost:{port}/",
        ],
    );
    assert_outcome(&rig.restart(), "ready", &["weaker"]);
}

#[test]
fn a_busy_port_is_traced_to_its_holder() {
    let holder = TcpListener::bind("127.0.0.1:0").unwrap();
    let error = format!(
        "warn:Error: listen EADDRINUSE: {}",
        holder.local_addr().unwrap()
    );
    let mut rig = Rig::new(&[&error, "exit:1"], json!({"delay": 60_000}));
    assert_outcome(
        &rig.restart(),
        "failed",
        &[&format!("held by PID {},", std::process::id())],
    );

    let port = free_port();
    let first =
        json!({"command": "app", "args": [format!("serve:{port}")], "ready": {"port": port}});
    let web = json!({"command": "app", "args": ["exit:1"], "ready": {"port": port}, "dependsOn": "first"});
    configure(&rig.project, json!({"first": first, "web": web}));
    assert_outcome(&rig.restart(), "failed", &["of the dev process 'first'"]);
}

#[test]
fn a_prompt_is_named() {
    let mut rig = Rig::new(
        &["type:Apply 3 migrations? [y/N] "],
        json!({"pattern": "up"}),
    );
    assert_outcome(&rig.restart(), "failed", &["waits for input", "stdin"]);
}

#[test]
fn where_nothing_watches_the_advice_is_to_restart() {
    let mut rig = Rig::new(&["say:up"], json!({"pattern": "up"}));
    let started = rig.restart();
    let idle = rig.wait(json!({"since": started["cursor"], "timeout": 50}));
    assert_outcome(&idle, "timeout", &["restart_process"]);
    rig.project.write("app.py", "");
    assert_outcome(
        &rig.wait(json!({})),
        "ready",
        &["app.py has changed", "restart_process"],
    );
}

#[test]
fn a_restart_tells_of_a_crash_that_no_reply_has() {
    let mut rig = Rig::new(
        &["say:up", "await:go", "warn:FATAL: pool exhausted", "exit:1"],
        json!({"pattern": "^up"}),
    );
    rig.restart();
    rig.project.write("go", "");
    rig.until_logged("Ended with");
    std::fs::remove_file(rig.project.dir.join("go")).unwrap();
    assert_outcome(
        &rig.restart(),
        "ready",
        &["Before this restart", "pool exhausted"],
    );
    assert_eq!(rig.restart()["hint"], Value::Null);
}
