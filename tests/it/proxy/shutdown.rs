//! No process outlives its turn, however the proxy ends.

use std::io::{self, Write};
use std::process::Stdio;

use serde_json::json;

use crate::support::process::{self, Running, descendants, is_alive, until_gone};
use crate::support::{Client, Era, Project, until};

/// A client of a launcher, a server and a helper, the last two deaf to all but SIGKILL.
fn stubborn(project: &Project, flags: &[&str]) -> Client {
    let script = json!({"launcher": true, "ignoreEof": true, "ignoreSigterm": true});
    project.save_with("v0", script);
    let mut client = project.connect(Era::Legacy, flags);
    client.call("spawn", json!({}));
    project.until_event("", "helper");
    client
}

#[test]
fn a_swap_ends_the_whole_old_tree() {
    let project = Project::new();
    let mut client = stubborn(&project, &["--stop-timeout", "2s"]);
    let tree: Vec<_> = project.ledger().iter().map(|entry| entry.pid).collect();
    project.save("v1");
    client.until_version("v1");
    until_gone(&tree);
    assert_eq!(project.versions("eof"), ["v0"]);
    assert_eq!(project.versions("sigterm").len(), usize::from(cfg!(unix)));
}

#[test]
fn nothing_waits_for_the_old_child_to_exit() {
    let project = Project::new();
    let mut client = stubborn(&project, &["--stop-timeout", "1m"]);
    let old = client.whoami().pid();
    for version in ["v1", "v2"] {
        project.save(version);
        client.until_version(version);
    }
    assert!(is_alive(old));
    process::kill(client.pid());
    until_gone(&[old]);
}

#[test]
fn an_old_child_has_all_of_the_stop_timeout_to_finish() {
    let project = Project::new();
    project.save_with("v0", json!({"exitGate": "saved", "ignoreSigterm": true}));
    let mut client = project.connect(Era::Legacy, &["--stop-timeout", "1m"]);
    let old = client.whoami().pid();
    project.save("v1");
    project.until_event("v0", "eof");
    // A call that outlasts the second after which the old child is hurried.
    client.call("wait", json!({"ms": 1500})).result();
    assert!(is_alive(old));
    project.open("saved");
    until_gone(&[old]);
}

#[cfg(unix)]
#[test]
fn a_daemon_that_detached_on_purpose_is_left_alone() {
    let project = Project::new();
    let mut client = project.connect(Era::Legacy, &["--stop-timeout", "100ms"]);
    let daemon = client.call("spawn", json!({"detach": true})).helper();
    let attached = client.call("spawn", json!({})).helper();
    project.save("v1");
    until_gone(&[attached]);
    client.close_input();
    client.wait_for_exit();
    assert!(is_alive(daemon));
}

#[test]
fn end_of_input_ends_everything() {
    let project = Project::new();
    let mut client = stubborn(&project, &[]);
    let tree = descendants(client.pid());
    client.close_input();
    assert_eq!(client.wait_for_exit().code(), Some(0));
    until_gone(&tree);
}

#[test]
fn requests_accepted_before_end_of_input_are_answered() {
    for era in Era::BOTH {
        let project = Project::new();
        let mut client = project.connect(era, &[]);
        let call = client.start_call("wait", json!({"ms": 50}));
        client.close_input();
        assert_eq!(client.answer(&call).version(), "v0");
    }
}

#[test]
fn a_request_that_never_finishes_does_not_keep_the_proxy_alive() {
    let project = Project::new();
    let mut client = project.connect(Era::Modern, &[]);
    client.follow_lists();
    client.start_waiting("never");
    client.close_input();
    assert_eq!(client.wait_for_exit().code(), Some(0));
}

#[test]
fn a_broken_stdout_ends_everything() {
    let project = Project::new();
    let (reader, writer) = io::pipe().unwrap();
    let mut proxy = Running(
        project
            .proxy(&[])
            .stdin(Stdio::piped())
            .stdout(writer)
            .spawn()
            .unwrap(),
    );
    let server = project.until_event("v0", "start");
    drop(reader);
    // Another test's child may hold the read end for the moment between its fork and its exec.
    let mut id = 0;
    until("the proxy to exit", || {
        id += 1;
        let ping = json!({"jsonrpc": "2.0", "id": id, "method": "ping"});
        writeln!(proxy.0.stdin.as_mut().unwrap(), "{ping}").is_err()
    });
    assert_eq!(proxy.wait().code(), Some(0));
    until_gone(&[server]);
}

#[cfg(unix)]
#[test]
fn a_signal_ends_everything_with_status_zero() {
    use rustix::process::Signal;

    for signal in [Signal::INT, Signal::TERM, Signal::HUP] {
        let project = Project::new();
        let mut client = stubborn(&project, &["--stop-timeout", "1m"]);
        client.start_waiting("never");
        let tree = descendants(client.pid());
        process::signal(client.pid(), signal);
        assert_eq!(client.wait_for_exit().code(), Some(0), "{signal:?}");
        until_gone(&tree);
    }
}

#[cfg(unix)]
#[test]
fn a_signal_in_mid_reload_ends_both_children() {
    let project = Project::new();
    let mut client = stubborn(&project, &[]);
    project.save_with("v1", json!({"gate": "never", "ignoreSigterm": true}));
    project.until_event("v1", "start");
    let tree = descendants(client.pid());
    process::signal(client.pid(), rustix::process::Signal::INT);
    assert_eq!(client.wait_for_exit().code(), Some(0));
    until_gone(&tree);
}

#[test]
fn killing_the_proxy_ends_the_serving_and_the_starting_child() {
    let project = Project::new();
    let client = stubborn(&project, &[]);
    project.save_with(
        "v1",
        json!({"gate": "never", "launcher": true, "ignoreSigterm": true}),
    );
    project.until_event("v1", "start");
    let tree = descendants(client.pid());
    process::kill(client.pid());
    until_gone(&tree);
}

/// The Python and Rust SDKs end a server this way.
#[cfg(unix)]
#[test]
fn killing_the_proxys_whole_group_ends_its_children() {
    use std::os::unix::process::CommandExt;

    use rustix::process::{Pid, Signal, kill_process_group};

    let project = Project::new();
    project.save_with("v0", json!({"ignoreEof": true, "ignoreSigterm": true}));
    let mut command = project.proxy(&[]);
    command.process_group(0);
    let client = Client::connect(command, Era::Legacy);
    let tree = descendants(client.pid());
    let group = Pid::from_raw(client.pid().try_into().unwrap()).unwrap();
    kill_process_group(group, Signal::KILL).unwrap();
    until_gone(&tree);
}
