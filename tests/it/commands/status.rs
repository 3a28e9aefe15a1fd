//! `mcp-reload status`

use serde_json::Value;

use crate::support::{Era, Project, assert_mentions};

fn listed(project: &Project, name: &[&str]) -> Vec<Value> {
    serde_json::from_str(
        &project
            .run(&[&["status", "--json"], name].concat())
            .success(),
    )
    .unwrap()
}

#[test]
fn with_no_proxy_it_says_so() {
    let project = Project::new();
    let output = project.run(&["status"]);
    assert_eq!(output.code, Some(0));
    assert_mentions(&(output.stdout + &output.stderr).to_lowercase(), &["no "]);
    assert!(listed(&project, &[]).is_empty());
}

#[test]
fn it_shows_pids_what_is_watched_the_failure_and_the_wait() {
    let project = Project::new();
    let mut client = project.connect(Era::Legacy, &[]);
    let pids = [client.pid(), client.whoami().pid()].map(|pid| pid.to_string());
    project.break_code("v1", "boom");
    let call = client.start_waiting("never");
    project.save("v2");
    project.until_state_says("waitingOn", "wait");
    let text = project.run(&["status"]).success();
    let folder = project.dir.to_str().unwrap();
    assert_mentions(
        &text,
        &[&pids[0], &pids[1], folder, "boom", "tools/call wait"],
    );
    assert!(!text.contains('\x1b'), "colour in a file: {text:?}");
    client.cancel(&call);
}

#[test]
fn json_is_an_array_of_the_live_proxies_states() {
    let project = Project::new();
    let (first, second) = (
        project.connect(Era::Legacy, &[]),
        project.connect(Era::Modern, &["--name", "tides"]),
    );
    for client in [&first, &second] {
        project
            .until_state(|state| state["proxyPid"] == client.pid() && state["childPid"].is_u64());
    }
    assert_eq!(listed(&project, &[]).len(), 2);
    for (name, client) in [("tides", &second), (&first.pid().to_string(), &first)] {
        let state = project.until_state(|state| state["proxyPid"] == client.pid());
        let [shown] = &listed(&project, &[name])[..] else {
            panic!("{name} did not pick one proxy");
        };
        for key in [
            "version",
            "name",
            "proxyPid",
            "childPid",
            "childStamp",
            "reloads",
            "waitingOn",
            "lastError",
        ] {
            assert_eq!(shown.get(key), state.get(key), "{key}");
        }
    }
    drop(first);
    assert_eq!(listed(&project, &[]).len(), 1);
}

#[test]
fn an_unknown_name_is_an_error_that_lists_the_live_ones() {
    let project = Project::new();
    let _client = project.connect(Era::Legacy, &[]);
    project.until_reloads(0);
    for command in ["status", "logs", "restart"] {
        assert_mentions(
            &project.run(&[command, "tides"]).refusal(),
            &["tides", "weather"],
        );
    }
}

#[test]
fn any_name_stays_a_name() {
    let project = Project::new();
    let name = "../../a b/\"é\"";
    let _client = project.connect(Era::Legacy, &["--name", name]);
    project.until_state(|state| state["name"] == name);
    assert_eq!(listed(&project, &[name]).len(), 1);
}

#[test]
fn a_servers_escape_codes_do_not_reach_the_terminal() {
    let project = Project::new();
    let _client = project.connect(Era::Legacy, &[]);
    project.save_with(
        "v1",
        serde_json::json!({"fail": "\x1b[31mboom\x1b[0m\x1b]0;title\x07"}),
    );
    let error = project.until_state_says("lastError", "boom");
    assert!(!error.contains('\x1b'), "{error:?}");
    assert!(!project.run(&["status"]).success().contains('\x1b'));
}
