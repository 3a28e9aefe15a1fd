//! A server that exits on its own.

use serde_json::json;

use crate::support::process::{self, until_gone};
use crate::support::{Era, Job, Project, assert_mentions, until};

#[test]
fn an_idle_child_that_is_killed_comes_back_with_no_edit() {
    for era in Era::BOTH {
        let project = Project::new();
        let mut client = project.connect(era, &[]);
        let old = client.whoami().pid();
        process::kill(old);
        until("a second start", || project.starts().len() == 2);
        let new = client.whoami().pid();
        assert_eq!(
            project.until_state(|state| state["childPid"] == new)["reloads"],
            0
        );
    }
}

#[test]
fn an_answer_written_just_before_the_exit_is_delivered() {
    for era in Era::BOTH {
        let project = Project::new();
        let mut client = project.connect(era, &[]);
        for starts in 2..=5 {
            assert_eq!(
                client.call("crash", json!({"answer": true})).version(),
                "v0"
            );
            until("the next start", || project.starts().len() == starts);
        }
    }
}

#[test]
fn a_crash_is_noticed_though_a_helper_holds_the_pipes_open() {
    let project = Project::new();
    let mut client = project.connect(Era::Legacy, &["--stop-timeout", "200ms"]);
    let helper = client.call("spawn", json!({})).helper();
    assert_mentions(&client.crash(), &["crashed on request"]);
    assert_eq!(client.version(), "v0");
    until_gone(&[helper]);
}

#[test]
fn the_log_level_is_replayed_after_a_crash() {
    let project = Project::new();
    let mut client = project.connect(Era::Legacy, &[]);
    client.request("logging/setLevel", json!({"level": "debug"}));
    client.crash();
    client.whoami().result();
    let methods = project.methods_read_by("v0");
    for replayed in ["notifications/initialized", "logging/setLevel"] {
        assert_eq!(
            methods.iter().filter(|method| *method == replayed).count(),
            2
        );
    }
}

#[test]
fn a_crash_with_an_untried_stamp_pending_is_a_full_reload() {
    for era in Era::BOTH {
        let project = Project::new();
        let mut client = project.connect(era, &[]);
        Job::start(&mut client);
        project.save("v1");
        project.until_state_says("waitingOn", Job::NAME);
        client.crash();
        assert_eq!(client.version(), "v1");
        project.until_reloads(1);
        assert_eq!(project.starts(), ["v0", "v1"]);
    }
}

#[test]
fn failed_restarts_count_as_crashes_and_the_proxy_still_answers() {
    let project = Project::new();
    let mut client = project.connect(Era::Legacy, &[]);
    project.break_code("v1", "boom");
    client.crash();
    assert_mentions(client.whoami().restarted(), &["boom"]);
    // The failed reload, then the five restarts that the crash budget allows.
    assert_eq!(project.versions("start").len(), 1 + 1 + 5);
    project.until_state(|state| state["childPid"].is_null());

    client.request("ping", json!({})).result();
    assert_mentions(&client.status(), &["boom"]);
    assert_mentions(&client.call("reload_server", json!({})).text(), &["boom"]);
}

#[test]
fn asking_for_a_reload_lifts_the_crash_limit() {
    let project = Project::new();
    let mut client = project.connect(Era::Modern, &[]);
    for _ in 0..7 {
        client.crash();
    }
    assert!(!client.call("reload_server", json!({})).failed());
    client.crash();
    assert_eq!(client.version(), "v0");
}

#[test]
fn the_old_child_may_crash_while_the_new_one_starts() {
    for era in Era::BOTH {
        let project = Project::new();
        let mut client = project.connect(era, &[]);
        let old = client.whoami().pid();
        project.save_with("v1", json!({"gate": "up"}));
        project.until_event("v1", "start");
        let held = client.start_call("whoami", json!({}));
        process::kill(old);
        project.until_state(|state| state["childPid"] != old);
        project.open("up");
        assert_eq!(client.answer(&held).version(), "v1");
    }
}

#[cfg(target_os = "linux")]
#[test]
fn calls_that_the_server_never_read_are_held_for_the_next() {
    use rustix::process::{Pid, Signal, kill_process};

    let project = Project::new();
    let mut client = project.connect(Era::Legacy, &[]);
    let pid = client.whoami().pid();
    kill_process(Pid::from_raw(pid.cast_signed()).unwrap(), Signal::STOP).unwrap();
    let stat = format!("/proc/{pid}/stat");
    crate::support::until("the server to stop", || {
        std::fs::read_to_string(&stat).unwrap().contains(") T ")
    });
    // Some are in the pipe, and the rest do not fit.
    let padding = "x".repeat(30_000);
    let calls = [(); 5].map(|()| client.start_call("echo", json!({"padding": padding})));
    client.status();
    crate::support::process::kill(pid);
    for call in calls {
        assert_ne!(client.answer(&call).pid(), pid);
    }
}
