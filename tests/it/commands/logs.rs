//! `mcp-reload logs`

use std::fs::{self, File};

use serde_json::json;

use crate::support::process::Running;
use crate::support::{Era, Project, until};

#[test]
fn it_prints_only_the_named_proxys_log() {
    let project = Project::new();
    let names = ["rain", "tides"];
    let _clients = names.map(|name| {
        let mut client = project.connect(Era::Legacy, &["--name", name]);
        client.call("print", json!({"text": format!("printed by {name}\n")}));
        client
    });
    for name in names {
        let log = || project.run(&["logs", name]).stdout;
        until("the line", || log().contains(&format!("printed by {name}")));
        assert_eq!(log().matches("printed by").count(), 1);
    }
}

#[test]
fn follow_keeps_printing_even_after_the_log_has_reached_its_cap() {
    let project = Project::new();
    let mut client = project.connect(Era::Legacy, &[]);
    project.until_reloads(0);
    let file = project.scratch.join("followed");
    let mut command = project.command(&["logs", "-f"]);
    let _follower = Running(
        command
            .stdout(File::create(&file).unwrap())
            .spawn()
            .unwrap(),
    );
    for marker in ["before the flood", "after the flood"] {
        until(marker, || {
            // A flood may cost lines, so this one is printed until it gets through.
            client.call("print", json!({"text": format!("{marker}\n")}));
            fs::read_to_string(&file).is_ok_and(|text| text.contains(marker))
        });
        client.call("flood", json!({"stderr": 3 << 20}));
    }
}

#[test]
fn with_no_proxy_it_is_an_error() {
    Project::new().run(&["logs"]).refusal();
}
