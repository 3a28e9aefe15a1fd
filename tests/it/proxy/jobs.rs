//! Work that outlives a call delays a reload: job files, tasks and unfinished round trips.

use std::fs;

use serde_json::{Value, json};

use crate::support::{Client, Era, Job, Project, assert_mentions, process};

#[test]
fn a_job_of_a_server_behind_a_launcher_counts() {
    let project = Project::new();
    project.save_with("v0", json!({"launcher": true}));
    let mut client = project.connect(Era::Legacy, &[]);
    let job = Job::start(&mut client);
    project.save("v1");
    project.until_state_says("waitingOn", Job::NAME);
    assert_mentions(&client.whoami().notice(), &[Job::NAME, "reload_server"]);
    fs::remove_file(job.file).unwrap();
    project.until_reloads(1);
}

#[test]
fn a_job_ends_when_its_process_dies() {
    let project = Project::new();
    let mut client = project.connect(Era::Legacy, &[]);
    let helper = client.call("spawn", json!({})).helper();
    Job::start_in(&mut client, helper);
    project.save("v1");
    project.until_state_says("waitingOn", Job::NAME);
    // The server never reaps it, so it stays as a zombie.
    process::kill(helper);
    project.until_reloads(1);
}

#[test]
fn a_job_ends_with_its_child() {
    let project = Project::new();
    let mut client = project.connect(Era::Legacy, &[]);
    Job::start(&mut client);
    start_task(&mut client, Value::Null);
    client.crash();
    client.whoami().result();
    project.save("v1");
    client.until_version("v1");
}

#[test]
fn foreign_and_malformed_job_files_delay_nothing() {
    let project = Project::new();
    let mut client = project.connect(Era::Legacy, &[]);
    let running = json!({"pid": client.whoami().pid(), "status": "running"}).to_string();
    let job = Job::start_in(&mut client, std::process::id());
    for (name, content) in [
        ("empty.json", ""),
        ("cut.json", r#"{"pid": 1"#),
        ("negative.json", r#"{"pid": -1, "status": "running"}"#),
        ("other.txt", &running),
    ] {
        fs::write(job.file.with_file_name(name), content).unwrap();
    }
    fs::create_dir(job.file.with_file_name("folder.json")).unwrap();
    project.save("v1");
    client.until_version("v1");
}

#[test]
fn a_new_child_is_parked_if_work_began_during_its_start() {
    for era in Era::BOTH {
        let project = Project::new();
        let mut client = project.connect(era, &[]);
        let old = client.whoami().pid();
        let job = Job::plan(&mut client, old);
        project.save_with("v1", json!({"gate": "up"}));
        let parked = project.until_event("v1", "start");
        job.set("running");
        project.open("up");
        project.until_state_says("waitingOn", Job::NAME);
        assert_eq!(client.whoami().pid(), old);
        job.set("done");
        assert_eq!(client.until_version("v1").pid(), parked);
    }
}

/// Starts a task that finishes when the gate `done` opens, and returns the params that name it.
fn start_task(client: &mut Client, ttl: Value) -> Value {
    let mut params = json!({"name": "task", "arguments": {"gate": "done", "ttl": ttl}});
    if client.era == Era::Legacy {
        params["task"] = json!({});
    }
    let answer = client.request("tools/call", params);
    let task = answer.result().get("task").unwrap_or(answer.result());
    json!({"taskId": task["taskId"]})
}

#[test]
fn a_task_delays_a_reload_until_the_client_has_collected_it() {
    for era in Era::BOTH {
        let project = Project::new();
        let mut client = project.connect(era, &[]);
        let task = start_task(&mut client, Value::Null);
        project.save("v1");
        project.until_state_says("waitingOn", "task");
        assert_eq!(
            client.request("tasks/get", task.clone()).result()["status"],
            "working"
        );
        project.open("done");
        assert_eq!(client.version(), "v0");
        assert_eq!(
            client.request("tasks/get", task.clone()).result()["status"],
            "completed"
        );
        if era == Era::Legacy {
            assert_eq!(client.version(), "v0");
            assert_eq!(client.request("tasks/result", task).version(), "v0");
        }
        assert_eq!(client.version(), "v1");
    }
}

#[test]
fn a_cancelled_task_delays_nothing() {
    for era in Era::BOTH {
        let project = Project::new();
        let mut client = project.connect(era, &[]);
        let task = start_task(&mut client, Value::Null);
        project.save("v1");
        project.until_state_says("waitingOn", "task");
        client.request("tasks/cancel", task).result();
        assert_eq!(client.version(), "v1");
    }
}

#[test]
fn an_expired_task_delays_nothing() {
    for era in Era::BOTH {
        let project = Project::new();
        let mut client = project.connect(era, &[]);
        start_task(&mut client, json!(200));
        project.save("v1");
        project.until_reloads(1);
    }
}

#[test]
fn a_call_that_needs_input_delays_a_reload_until_its_retry_is_answered() {
    let project = Project::new();
    let mut client = project.connect(Era::Modern, &[]);
    let first = client.call("confirm", json!({}));
    project.save("v1");
    project.until_state_says("waitingOn", "confirm");
    assert_eq!(client.version(), "v0");
    let retry = json!({"name": "confirm", "requestState": first.result()["requestState"]});
    assert_eq!(client.request("tools/call", retry).version(), "v0");
    assert_eq!(client.version(), "v1");
}

#[test]
fn job_files_are_not_read_again_for_each_held_call() {
    let project = Project::new();
    let mut command = project.proxy(&[]);
    command.env("MCP_RELOAD_DEBUG", "1");
    let mut client = Client::connect(command, Era::Legacy);
    client.whoami().result();
    project.save_with("v1", json!({"ignores": ["tools/list"]}));
    project.until_read("v1", |line| line["method"] == "tools/list");
    let calls: Vec<_> = (0..200)
        .map(|_| client.start_call("echo", json!({})))
        .collect();
    for call in &calls {
        assert_eq!(client.answer(call).version(), "v1");
    }
    let log = project
        .state_root()
        .join(format!("debug-{}.log", client.pid()));
    drop(client);
    let listings = std::fs::read_to_string(log)
        .unwrap()
        .matches("list the job files")
        .count();
    assert!((1..50).contains(&listings), "{listings}");
}
