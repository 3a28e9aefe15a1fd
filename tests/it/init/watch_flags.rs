//! A command's own watcher is dropped, or warned of.

use serde_json::json;

use super::{CONFIG, command_of, one_server, project_with, read};
use crate::support::assert_mentions;

const WATCHED: &str = r#"{
  "mcpServers": {
    "weather": {
      "command": "node",
      "args": ["--watch" ,  "--watch-path", "lib",
               "server.js"],
      "env": {"KEY": "s3cret"}
    }
  }
}"#;

#[test]
fn a_watch_flag_is_dropped_and_undo_puts_it_back() {
    let project = project_with(WATCHED);
    let shown = project.run(&["init"]).success();
    assert_mentions(
        &shown,
        &[
            "- weather: node --watch",
            "+ weather: mcp-reload -- node server.js",
        ],
    );
    assert_eq!(
        command_of(&project, "weather"),
        ["mcp-reload", "--", "node", "server.js"]
    );

    let with_another = |text: &str| text.replace("\"weather\"", "\"new\": {},\n\"weather\"");
    project.write(CONFIG, with_another(&read(&project, CONFIG)));
    project.run(&["init", "--undo"]).success();
    assert_eq!(read(&project, CONFIG), with_another(WATCHED));
}

#[test]
fn it_also_comes_back_in_an_entry_that_has_been_edited_since_if_it_still_fits() {
    for (from, to, command) in [
        (
            "\"--\"",
            "\"--warm\", \"--\"",
            "node --watch --watch-path lib server.js",
        ),
        ("\"node\"", "\"python\"", "python server.js"),
    ] {
        let project = project_with(WATCHED);
        project.run(&["init"]).success();
        project.write(CONFIG, read(&project, CONFIG).replace(from, to));
        project.run(&["init", "--undo"]).success();
        assert_eq!(command_of(&project, "weather").join(" "), command);
    }
}

#[test]
fn a_watcher_that_is_no_flag_of_the_command_is_named() {
    for (command, word) in [
        (json!(["npm", "run", "dev"]), "`watch`"),
        (json!(["sh", "-c", "node --watch server.js"]), "`--watch`"),
        (json!(["npx", "nodemon", "server.js"]), "`nodemon`"),
    ] {
        let words = command.as_array().unwrap();
        let project = project_with(&one_server(
            json!({"command": words[0], "args": words[1..]}),
        ));
        project.write(
            "package.json",
            r#"{"scripts": {"dev": "tsx watch server.js"}}"#,
        );
        assert_mentions(
            &project.run(&["init", "weather"]).success(),
            &["restarts itself", word],
        );
        assert_eq!(json!(command_of(&project, "weather")[2..]), command);
    }
}

#[test]
fn a_record_in_format_version_1_is_still_read() {
    let project = project_with(&one_server(
        json!({"command": "bun", "args": ["--hot", "server.js"]}),
    ));
    project.run(&["init"]).success();
    let [record] = &project.state_files()[..] else {
        panic!("there must be one record");
    };
    let stored = r#"{"length": 0, "hash": 1, "original": ["a", [0, 0]], "dropped": [[1, "--hot"]], "later": 1}"#;
    std::fs::write(record, stored).unwrap();
    project.run(&["init", "--undo"]).success();
    assert_eq!(
        command_of(&project, "weather"),
        ["bun", "--hot", "server.js"]
    );
}
