//! The dev-process server, with the stand-in of `tests/fixtures/dev` as its process.

mod commands;
mod config;
mod evidence;
mod http;
mod logs;
mod order;
mod ready;
mod rebuild;
mod stop;
mod tools;

use std::net::TcpStream;

use serde_json::{Value, json};

use crate::support::{Client, Era, Project, free_port, until_some};

/// A project with one process, `web`, and a client of the server that runs it.
struct Rig {
    client: Client,
    project: Project,
}

impl Rig {
    /// `web` takes these `steps`, and has these `ready` settings.
    fn new(steps: &[&str], ready: Value) -> Self {
        Self::of(project("app", steps, ready))
    }

    /// `web` is run under a framework's name, with no `ready` settings.
    fn framework(name: &str, steps: &[&str]) -> Self {
        Self::of(project(name, steps, Value::Null))
    }

    fn of(project: Project) -> Self {
        let client = Client::connect(project.command(&["--child"]), Era::Legacy);
        Self { client, project }
    }

    #[track_caller]
    fn restart(&mut self) -> Value {
        self.outcome("restart_process", json!({}))
    }

    #[track_caller]
    fn wait(&mut self, arguments: Value) -> Value {
        self.outcome("wait_for_process", arguments)
    }

    #[track_caller]
    fn outcome(&mut self, tool: &str, mut arguments: Value) -> Value {
        arguments["name"] = "web".into();
        let answer = self.client.call(tool, arguments);
        let outcome = answer.facts();
        assert_eq!(answer.result()["structuredContent"], outcome);
        assert_eq!(answer.failed(), outcome["status"] == "failed");
        outcome
    }

    #[track_caller]
    fn text(&mut self, tool: &str, mut arguments: Value) -> String {
        arguments["name"] = "web".into();
        self.client.call(tool, arguments).text()
    }

    #[track_caller]
    fn list(&mut self) -> String {
        self.client.call("list_processes", json!({})).text()
    }

    /// Waits for a log line with `words`, and returns what follows them.
    #[track_caller]
    fn until_logged(&mut self, words: &str) -> String {
        until_some(&format!("{words:?} in the log"), || {
            let logs = self.text("get_process_logs", json!({}));
            let line = logs.lines().find_map(|line| line.split_once(words));
            line.map(|(_, rest)| rest.to_owned())
        })
    }

    #[track_caller]
    fn logged_pid(&mut self, words: &str) -> u32 {
        self.until_logged(words).parse().unwrap()
    }
}

fn project(program: &str, steps: &[&str], ready: Value) -> Project {
    let project = Project::empty();
    project.install_dev_process(program);
    let web = json!({"command": program, "args": steps, "ready": ready});
    configure(&project, json!({"web": web}));
    project
}

fn configure(project: &Project, processes: Value) {
    let config = json!({"processes": processes});
    project.write("rewatch.config.json", config.to_string());
}

/// Asserts that `outcome` has this status, and each of `words` somewhere in it.
#[track_caller]
fn assert_outcome(outcome: &Value, status: &str, words: &[&str]) {
    assert_eq!(outcome["status"], status, "{outcome:#}");
    crate::support::assert_mentions(&format!("{outcome:#}"), words);
}

fn accepts(port: u16) -> bool {
    TcpStream::connect(("127.0.0.1", port)).is_ok()
}
