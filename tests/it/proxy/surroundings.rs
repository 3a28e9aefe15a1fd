//! What happens to the proxy itself: suspension, a dead guard, deleted state, other proxies.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use rustix::process::Signal;
use serde_json::json;

use crate::support::process::{Running, descendants, is_alive, kill, signal, until_gone};
use crate::support::{Client, Era, Job, Project, assert_mentions, until, until_some};

#[test]
fn a_guard_that_is_killed_is_replaced_at_once() {
    let project = Project::new();
    let mut client = project.connect(Era::Legacy, &[]);
    let spawned = client.call("spawn", json!({}));
    let server = [spawned.pid(), spawned.helper()];
    let guard = || {
        descendants(client.pid())
            .into_iter()
            .find(|pid| !server.contains(pid) && is_alive(*pid))
    };
    let first = guard().unwrap();
    kill(first);
    until("another guard", || guard().is_some_and(|pid| pid != first));
    // It answers only once the new guard has been told of the server.
    client.whoami();
    kill(client.pid());
    until_gone(&server);
}

#[cfg(target_os = "linux")]
#[test]
fn a_server_behind_a_wrapper_with_a_group_of_its_own_is_stopped() {
    let project = Project::new();
    project.save_with("v0", json!({"ignoreEof": true}));
    let proxy = project.command(&["--", "sh", "-c", "timeout 600 node server.js; true"]);
    let mut client = Client::connect(proxy, Era::Legacy);
    let old = client.whoami().pid();
    project.save_with("v1", json!({"ignoreEof": true}));
    let new = client.until_version("v1").pid();
    until_gone(&[old]);
    kill(client.pid());
    until_gone(&[new]);
}

#[test]
fn a_deleted_state_folder_is_made_again() {
    let project = Project::new();
    let mut client = project.connect(Era::Legacy, &[]);
    project.until_state_says("state", "serving");
    until("the folder to be deleted", || {
        fs::remove_dir_all(project.home.join(".local")).is_ok()
    });
    project.save("v1");
    Job::start(&mut client).set("done");
    until("restart to work", || {
        project.run(&["restart"]).code == Some(0)
    });
    until("the log", || {
        project.run(&["logs"]).stdout.contains("reloaded")
    });
}

#[test]
fn the_jobs_folder_is_private_even_with_no_home() {
    let project = Project::new();
    let mut proxy = project.proxy(&[]);
    proxy.env("HOME", project.dir.join("server.js"));
    let mut client = Client::connect(proxy, Era::Legacy);
    let folder = fs::metadata(Job::plan(&mut client, 0).file.parent().unwrap()).unwrap();
    assert_eq!(folder.permissions().mode() & 0o777, 0o700);
}

#[test]
fn restart_gives_up_on_a_suspended_proxy_and_its_request_is_withdrawn() {
    let project = Project::new();
    let mut client = project.connect(Era::Legacy, &[]);
    project.until_state_says("state", "serving");
    let pid = client.whoami().pid();
    signal(client.pid(), Signal::STOP);
    let output = project.run(&["restart", "--force"]);
    signal(client.pid(), Signal::CONT);
    assert_mentions(&output.refusal(), &["does not answer"]);
    project.hook("PostToolBatch");
    assert_eq!(client.whoami().pid(), pid);
}

#[test]
fn interrupting_restart_withdraws_it() {
    let project = Project::new();
    project.open("up");
    project.save_with("v0", json!({"gate": "up"}));
    let mut client = project.connect(Era::Legacy, &[]);
    project.until_state_says("state", "serving");
    let pid = client.whoami().pid();
    fs::remove_file(project.scratch.join("probe/up.gate")).unwrap();
    let restart = Running(project.command(&["restart"]).spawn().unwrap());
    let new = until_some("a second start", || {
        Some(project.until_event("v0", "start")).filter(|it| *it != pid)
    });
    // Not SIGINT, which is ignored if a shell has started the tests in the background.
    signal(restart.pid(), Signal::TERM);
    until_gone(&[new]);
    assert_eq!(client.whoami().pid(), pid);
}

#[test]
fn a_trace_file_that_is_never_read_holds_nothing_up_and_is_said_to_have_gaps() {
    let project = Project::new();
    let fifo = project.scratch.join("fifo");
    assert!(
        project
            .program("mkfifo")
            .arg(&fifo)
            .status()
            .unwrap()
            .success()
    );
    let mut client = project.connect(Era::Legacy, &["--trace", fifo.to_str().unwrap()]);
    // Each call is traced four times, so these are more than the queue holds.
    for _ in 0..5 {
        let text = "x".repeat(4 << 20);
        client.call("echo", json!({"text": text})).result();
    }
    until("a warning of gaps", || {
        project.run(&["logs"]).stdout.contains("it will have gaps")
    });
}

#[test]
fn a_build_waits_for_another_proxys_start() {
    let project = Project::new();
    project.write(".gitignore", "dist\n");
    let flags = [
        "--build",
        "node --compile server.js dist/server.js",
        "--",
        "node",
        "dist/server.js",
    ];
    let mut clients = [(); 2].map(|()| Client::connect(project.command(&flags), Era::Legacy));
    let builds = || {
        project
            .versions("build")
            .into_iter()
            .filter(|it| it == "v1")
            .count()
    };
    project.save_with("v1", json!({"gate": "up"}));
    project.until_event("v1", "start");
    until("the other proxy to wait", || {
        project.stderr().contains("another proxy's build")
    });
    assert_eq!(builds(), 1);
    project.open("up");
    for client in &mut clients {
        assert_eq!(client.version(), "v1");
    }
}

#[test]
fn one_large_message_does_not_fill_the_queue() {
    let project = Project::new();
    let mut client = project.connect(Era::Legacy, &[]);
    client.call("stall", json!({"gate": "go"}));
    let small = client.start_call("echo", json!({}));
    let large = client.expect(70);
    let pad = "x".repeat(65 << 20);
    client.write(format!(
        "{{\"jsonrpc\":\"2.0\",\"id\":70,\"method\":\"ping\",\"pad\":\"{pad}\"}}\n"
    ));
    let next = client.start_call("echo", json!({}));
    client.status();
    project.open("go");
    for id in [small, large, next] {
        client.answer(&id).result();
    }
}
