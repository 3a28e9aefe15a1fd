//! What `status`, `logs` and the hook show of dev processes.

use std::fs;

use serde_json::{Value, json};

use super::{Rig, assert_outcome, configure, project};
use crate::support::{Client, Era, assert_mentions, until, until_some};

#[test]
fn status_and_logs_show_a_process_with_or_without_a_proxy() {
    for flags in [&[][..], &["--child"]] {
        let project = project("app", &["say:\x1b[31mhello"], json!({"pattern": "hello"}));
        let mut client = Client::connect(project.command(flags), Era::Legacy);
        client.call("restart_process", json!({"name": "web"}));
        let listed = client.call("list_processes", json!({}));
        let line = listed.text().lines().next().unwrap().to_owned();
        until("status to show it", || {
            project.run(&["status"]).success().contains(&line)
        });
        let status: Value =
            serde_json::from_str(&project.run(&["status", "web", "--json"]).success()).unwrap();
        assert_eq!(
            status[0]["devProcesses"],
            listed.result()["structuredContent"]["processes"]
        );
        assert_eq!(status.as_array().unwrap().len(), 1);
        assert_mentions(
            &project.run(&["logs", "web"]).success(),
            &["[stdout] hello\n"],
        );
        assert_mentions(&project.run(&["logs", "wbe"]).stderr, &["dev process: web"]);
        client.close_input();
        client.wait_for_exit();
        assert_ne!(project.run(&["logs", "web"]).code, Some(0));
    }
}

#[test]
fn the_hook_tells_each_failure_once_unless_a_reply_has() {
    let (good, building) = ("say:compiled successfully", "say:Compiling...");
    let steps = [
        "--watch",
        good,
        "await:1",
        building,
        "say:SyntaxError: first",
        "await:2",
        building,
        "say:SyntaxError: second",
        "await:3",
        building,
        "say:SyntaxError: third",
    ];
    let mut rig = Rig::framework("webpack", &steps);
    rig.restart();
    for (file, error) in [("1", "first"), ("2", "second")] {
        rig.project.write(file, "");
        let told = until_some("the hook's word", || rig.project.hook("PostToolUse"));
        assert_mentions(&told, &["dev process \"web\"", error]);
        assert_eq!(rig.project.hook("PostToolUse"), None);
    }
    let before = rig.client.call("get_process_logs", json!({"name": "web"}));
    rig.project.write("3", "");
    let since = &before.result()["structuredContent"]["cursor"];
    assert_outcome(&rig.wait(json!({"since": since})), "failed", &["third"]);
    until("the record to say that it was told", || {
        let records = rig
            .project
            .state_files()
            .into_iter()
            .filter_map(|file| fs::read_to_string(file).ok());
        let mut records = records.filter(|text| text.contains("third"));
        records.any(|text| text.contains("\"unreported\": null"))
    });
    assert_eq!(rig.project.hook("PostToolUse"), None);
}

#[test]
fn no_argument_or_variable_reaches_the_disk() {
    let mut rig = Rig::new(&[], Value::Null);
    rig.project.write(".env", "API_KEY=hush-from-file");
    let echo = "say:Error: hush-flag hush-variable hush-from-file";
    let steps = ["--key=hush-flag", echo, "exit:1"];
    let web = json!({"command": "app", "args": steps, "env": {"KEY": "hush-variable"}});
    configure(
        &rig.project,
        json!({"web": web, "slip": {"command": "app --key=hush"}}),
    );
    rig.restart();
    rig.client.call("restart_process", json!({"name": "slip"}));
    until("both to be recorded", || {
        let status = rig.project.run(&["status"]).success();
        status.contains("slip: error")
            && rig
                .project
                .run(&["logs", "web"])
                .stdout
                .contains("Ended with")
    });
    for file in rig.project.state_files() {
        assert!(
            !fs::read_to_string(&file)
                .unwrap_or_default()
                .contains("hush"),
            "{file:?}"
        );
    }
}
