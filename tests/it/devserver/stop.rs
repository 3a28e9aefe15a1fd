//! Nothing is left behind, and nothing else is touched.

use serde_json::json;

use super::{Rig, accepts, assert_outcome, free_port};
use crate::support::process::{self, Running, is_alive, until_gone};
use crate::support::{Client, Era};

/// A process with a child and a daemon, and the pids of all three.
fn family(first_step: &str) -> (Rig, [u32; 3]) {
    let steps = [
        first_step,
        "child:say:child [pid]",
        "daemon:say:daemon [pid]",
        "say:leader {pid}",
    ];
    let mut rig = Rig::new(&steps, json!(false));
    rig.restart();
    let pids = ["leader ", "child ", "daemon "].map(|words| rig.logged_pid(words));
    (rig, pids)
}

#[test]
fn a_stop_returns_with_the_whole_tree_gone_and_a_twin_untouched() {
    let (mut rig, pids) = family("");
    let mut twin = rig.project.program(rig.project.scratch.join("bin/app"));
    let twin = Running(twin.spawn().unwrap());
    assert_eq!(rig.text("stop_process", json!({})), "Process 'web' stopped");
    assert_eq!(pids.map(is_alive), [false; 3]);
    assert!(is_alive(twin.pid()));
    assert_eq!(
        rig.text("stop_process", json!({})),
        "Process 'web' was not running"
    );
}

#[cfg(unix)]
#[test]
fn a_daemon_keeps_the_run_alive_and_frees_its_port_for_the_next() {
    let port = free_port();
    let daemon = format!("daemon:serve:{port}");
    let mut rig = Rig::new(&[&daemon, "exit:0"], json!({"port": port}));
    for _ in 0..2 {
        assert_outcome(&rig.restart(), "ready", &[]);
    }
    assert_eq!(rig.text("stop_all", json!({})), "All processes stopped");
    assert!(!accepts(port));
}

#[test]
fn a_child_that_ignores_sigterm_is_killed_before_the_next_start() {
    let port = free_port();
    let child = format!("child:stubborn,serve:{port},say:child [pid]");
    let mut rig = Rig::new(&[&child], json!({"port": port}));
    rig.restart();
    let old = rig.logged_pid("child ");
    assert_outcome(&rig.restart(), "ready", &[]);
    assert!(!is_alive(old) && accepts(port));
    process::kill(rig.logged_pid("child "));
}

#[test]
fn restarts_at_once_leave_one_process_and_tell_the_others() {
    let mut rig = Rig::new(&["await:go", "say:up"], json!({"pattern": "up"}));
    let ids = [(); 3].map(|()| {
        rig.client
            .start_call("restart_process", json!({"name": "web"}))
    });
    for id in &ids[..2] {
        assert_outcome(&rig.client.answer(id).facts(), "failed", &["superseded"]);
    }
    rig.project.write("go", "");
    assert_outcome(&rig.client.answer(&ids[2]).facts(), "ready", &[]);
    // On Unix the other one is the orphan guard.
    #[cfg(unix)]
    assert_eq!(process::descendants(rig.client.pid()).len(), 2);
}

#[test]
fn nothing_outlives_the_end_of_input() {
    let (mut rig, pids) = family("");
    let waiting = json!({"name": "web", "since": 4, "timeout": 60_000});
    let id = rig.client.start_call("wait_for_process", waiting);
    let all = process::descendants(rig.client.pid());
    rig.client.close_input();
    assert!(rig.client.answer(&id).failed());
    assert!(rig.client.wait_for_exit().success());
    assert!(!all.into_iter().chain(pids).any(is_alive));
}

#[cfg(unix)]
#[test]
fn nothing_outlives_a_signal() {
    use rustix::process::Signal;

    for signal in [Signal::TERM, Signal::INT, Signal::HUP] {
        let (mut rig, pids) = family("stubborn");
        process::signal(rig.client.pid(), signal);
        assert!(rig.client.wait_for_exit().success());
        assert_eq!(pids.map(is_alive), [false; 3]);
    }
}

#[test]
fn nothing_outlives_a_kill() {
    let (rig, _) = family("stubborn");
    let all = process::descendants(rig.client.pid());
    process::kill(rig.client.pid());
    until_gone(&all);
}

#[test]
fn nothing_outlives_a_kill_of_the_server_behind_a_proxy() {
    let project = super::project("app", &["stubborn", "say:leader {pid}"], json!(false));
    let client = Client::connect(project.command(&[]), Era::Legacy);
    let mut rig = Rig { client, project };
    rig.restart();
    let leader = rig.logged_pid("leader ");
    let state = rig.project.until_state(|state| state["childPid"].is_u64());
    process::kill(state["childPid"].as_u64().unwrap().try_into().unwrap());
    until_gone(&[leader]);
}

#[cfg(unix)]
#[test]
fn a_guard_that_was_killed_is_replaced_and_told_of_older_trees() {
    let (mut rig, pids) = family("");
    let mut guards = process::descendants(rig.client.pid());
    guards.retain(|pid| !pids.contains(pid));
    process::kill(guards[0]);
    until_gone(&guards);
    super::configure(&rig.project, json!({"other": {"command": "app"}}));
    rig.client.call("restart_process", json!({"name": "other"}));
    process::kill(rig.client.pid());
    until_gone(&pids);
}

#[cfg(target_os = "linux")]
#[test]
fn restarts_leak_no_descriptors_or_zombies() {
    use crate::support::until;

    let mut rig = Rig::new(&["daemon:say:up"], json!({"pattern": "up"}));
    let pid = rig.client.pid();
    let count = || {
        let descriptors = std::fs::read_dir(format!("/proc/{pid}/fd")).unwrap();
        (descriptors.count(), process::descendants(pid).len())
    };
    (0..2).for_each(|_| assert_outcome(&rig.restart(), "ready", &[]));
    // The record on disk holds a lock from its first write, and other files only while it writes.
    until("the record", || {
        rig.project.run(&["logs", "web"]).code == Some(0)
    });
    let (descriptors, processes) = count();
    (0..20).for_each(|_| assert_outcome(&rig.restart(), "ready", &[]));
    assert_eq!(count().1, processes);
    until("no more descriptors than before", || {
        count().0 <= descriptors
    });
}
