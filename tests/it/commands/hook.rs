//! `mcp-reload hook`. The test process stands in for Claude Code, as the common ancestor.

use serde_json::json;

use crate::support::{Client, Era, Output, Project, assert_mentions, until_some};

fn connect(project: &Project, flags: &[&str]) -> Client {
    let client = project.connect(Era::Modern, flags);
    project.until_state(|state| state["proxyPid"] == client.pid());
    client
}

#[test]
fn it_is_silent_when_all_is_well() {
    let project = Project::new();
    assert_eq!(project.hook("SessionStart"), None);
    let mut client = connect(&project, &[]);
    client.tools();
    project.save("v1");
    for event in ["PostToolBatch", "UserPromptSubmit", "SessionStart"] {
        assert_eq!(project.hook(event), None, "{event}");
    }
}

#[cfg(target_os = "linux")]
#[test]
fn straight_after_an_edit_it_waits_for_the_reload_and_tells_of_its_failure() {
    let project = Project::new();
    let _client = connect(&project, &[]);
    project.save_with("v1", json!({"delayMs": 200, "fail": "boom"}));
    assert_mentions(&project.hook("PostToolBatch").unwrap(), &["boom"]);
}

#[test]
fn it_gives_up_on_a_reload_that_hangs() {
    let project = Project::new();
    let _client = connect(&project, &[]);
    project.save_with("v1", json!({"gate": "never"}));
    project.until_event("v1", "start");
    project.hook("PostToolBatch");
    assert!(project.states()[0]["lastError"].is_null());
}

#[test]
fn it_tells_each_failure_once_for_each_proxy() {
    let project = Project::new();
    let _clients = ["rain", "tides"].map(|name| connect(&project, &["--name", name]));
    for error in ["first mistake", "second mistake"] {
        project.save_with("v1", json!({"fail": error}));
        for name in ["rain", "tides"] {
            project.until_state(|state| {
                state["name"] == name && state["lastError"].to_string().contains(error)
            });
        }
        assert_mentions(
            &project.hook("PostToolBatch").unwrap(),
            &["rain", "tides", error],
        );
        assert_eq!(project.hook("PostToolBatch"), None);
        assert_eq!(project.hook("UserPromptSubmit"), None);
    }
}

#[test]
fn what_an_earlier_release_has_told_is_not_told_again() {
    let project = Project::new();
    let _client = connect(&project, &[]);
    project.break_code("v1", "boom");
    let folder = project.states()[0]["stateDir"].take();
    let stored = r#"{"errors": 1, "toolChanges": null, "waitingOn": null, "reconnect": false, "paused": false,
        "subagents": [["helper", {"errors": 0}]]}"#;
    project.write(format!("{}/hook.json", folder.as_str().unwrap()), stored);
    assert_eq!(project.hook("UserPromptSubmit"), None);
    let event = r#"{"hook_event_name": "PostToolBatch", "agent_id": "helper"}"#;
    assert_mentions(
        &Output::of(project.command(&["hook"]), event).success(),
        &["boom"],
    );
}

#[test]
fn it_does_not_repeat_a_wait_as_the_seconds_pass() {
    let project = Project::new();
    let mut client = connect(&project, &[]);
    let call = client.start_waiting("never");
    project.save("v1");
    let first = project.until_state_says("waitingOn", "wait");
    assert_mentions(
        &project.hook("UserPromptSubmit").unwrap(),
        &["tools/call wait"],
    );
    project.until_state(|state| state["waitingOn"] != first);
    assert_eq!(project.hook("UserPromptSubmit"), None);
    client.cancel(&call);
}

#[test]
fn it_tells_how_tool_definitions_changed() {
    let project = Project::new();
    let mut client = connect(&project, &[]);
    client.tools();
    project.save_with("v1", json!({"tools": ["forecast"]}));
    project.until_reloads(1);
    assert_mentions(
        &project.hook("PostToolBatch").unwrap(),
        &["forecast", "A scripted tool"],
    );
    assert_eq!(project.hook("PostToolBatch"), None);
}

#[test]
fn it_is_silent_on_stop_and_keeps_the_news_for_later() {
    let project = Project::new();
    let _client = connect(&project, &[]);
    project.break_code("v1", "boom");
    assert_eq!(project.hook("Stop"), None);
    assert_mentions(&project.hook("UserPromptSubmit").unwrap(), &["boom"]);
}

#[test]
fn it_exits_zero_in_silence_whatever_it_is_given() {
    let project = Project::new();
    let _client = connect(&project, &[]);
    for input in ["", "not json", "[]", "{}", r#"{"hook_event_name": 7}"#] {
        assert_eq!(Output::of(project.command(&["hook"]), input).success(), "");
    }
    let mut homeless = project.command(&["hook"]);
    homeless.env("HOME", project.dir.join("package.json"));
    assert_eq!(
        Output::of(homeless, r#"{"hook_event_name": "PostToolBatch"}"#).success(),
        ""
    );
}

#[cfg(unix)]
#[test]
fn it_speaks_only_of_its_own_clients_proxies() {
    use crate::support::BINARY;

    let project = Project::new();
    let _other = connect(&project, &["--name", "theirs"]);
    // The shell is a second client, with a proxy and then a hook of its own below it.
    let script = r#"
        exec 3<&0
        "$0" --name ours -- node server.js <&3 &
        while [ -d "$FIXTURE_DIR" ] && [ ! -e "$FIXTURE_DIR/hook.gate" ]; do sleep 0.05; done
        echo '{"hook_event_name": "UserPromptSubmit"}' | "$0" hook > ../draft
        mv ../draft ../told
        wait"#;
    let mut shell = project.program("sh");
    shell.args(["-c", script, BINARY]);
    let _ours = Client::connect(shell, Era::Legacy);
    project.save_with("v1", json!({"fail": "boom"}));
    for name in ["ours", "theirs"] {
        project.until_state(|state| state["name"] == name && state["lastError"].is_string());
    }
    project.open("hook");
    let told = until_some("the hook", || {
        std::fs::read_to_string(project.scratch.join("told")).ok()
    });
    assert!(told.contains("ours") && !told.contains("theirs"), "{told}");
}

#[test]
fn it_says_to_reconnect_a_server_without_a_proxy_once_its_code_is_newer() {
    let project = Project::new();
    let client = project.connect(Era::Legacy, &["--child"]);
    project.until_state(|state| state.get("proxyPid").is_some_and(|pid| pid.is_null()));
    assert_eq!(project.hook("UserPromptSubmit"), None);
    let line = until_some("the advice", || {
        project.save("v1");
        project.hook("UserPromptSubmit")
    });
    assert_mentions(&line.to_lowercase(), &["weather", "reconnect"]);

    drop(client);
    project.save("v2");
    assert_eq!(project.hook("UserPromptSubmit"), None);
}
