//! Which saves reload the server, and how soon.

use std::fs;
use std::process::Command;

use serde_json::json;

use crate::support::{Client, Era, Project, assert_mentions, once_allowed};

/// The very next call must run `version`.
#[track_caller]
fn assert_runs(client: &mut Client, version: &str) {
    assert_eq!(client.version(), version);
}

/// A project whose version is the text of `module`.
fn importing(module: &str) -> Project {
    let project = Project::new();
    project.write(module, "v0");
    project.save_with("unused", json!({"import": module}));
    project
}

#[test]
fn a_call_right_after_a_save_runs_it_a_thousand_times_in_a_thousand() {
    let project = importing("lib/version.js");
    let _client = save_and_call(&project, project.proxy(&[]), 1000);
    project.until_state(|state| state["watching"]["freshness"] == "exact");
}

#[test]
fn so_it_does_with_other_systems_events_late_events_and_none() {
    for events in ["portable", "late", "none"] {
        let project = importing("lib/version.js");
        let mut command = project.proxy(&[]);
        command.env("MCP_RELOAD_FILE_EVENTS", events);
        let _client = save_and_call(&project, command, 50);
        project.until_state(|state| state["watching"]["freshness"] == "exact");
    }
}

#[test]
fn so_it_does_when_polling() {
    let project = importing("lib/version.js");
    save_and_call(&project, project.proxy(&["--poll=1h"]), 50);
}

fn save_and_call(project: &Project, proxy: Command, rounds: usize) -> Client {
    let mut client = Client::connect(proxy, Era::Legacy);
    for round in 0..rounds {
        // All of one size, and saved in each way that tools save.
        let version = format!("v{round:04}");
        let module = "lib/version.js";
        match round % 4 {
            0 => project.replace(module, &version),
            1 => {
                once_allowed(|| fs::remove_dir_all(project.dir.join("lib")));
                project.write(module, &version);
            }
            _ => drop(project.write(module, &version)),
        }
        assert_eq!(client.version(), version);
    }
    client
}

#[test]
fn the_same_bytes_keep_the_server_and_so_does_an_undone_broken_edit() {
    let project = Project::new();
    let mut client = project.connect(Era::Legacy, &[]);
    let pid = client.whoami().pid();
    let save = |script: &[u8]| project.replace("server.js", script);
    let good = fs::read(project.dir.join("server.js")).unwrap();
    save(&good);
    assert_eq!(client.whoami().pid(), pid);
    save(br#"{"version": "v1", "fail": "boom"}"#);
    assert_eq!(client.whoami().pid(), pid);
    save(&good);
    assert_eq!(client.whoami().pid(), pid);
    project.until_state(|state| state["state"] == "serving" && state["lastError"].is_null());
}

#[test]
#[cfg(target_os = "linux")]
fn rewriting_the_same_bytes_in_place_is_never_taken_for_a_touch() {
    let project = Project::new();
    let mut client = project.connect(Era::Legacy, &[]);
    let pid = client.whoami().pid();
    for _ in 0..200 {
        project.save("v0");
        assert_eq!(client.whoami().pid(), pid);
    }
    let touch = project.program("touch").arg("server.js").status();
    assert!(touch.unwrap().success());
    assert_ne!(client.whoami().pid(), pid);
}

#[test]
fn a_change_that_reloads_nothing_is_named_in_one_answer() {
    let project = Project::new();
    project.write("lib/a.js", "");
    project.write("lib/settings.toml", "");
    let mut client = project.connect(Era::Legacy, &["--watch", "lib", "--ignore", "quiet.*"]);
    let pid = client.whoami().pid();
    project.write("lib/settings.toml", "a = 1");
    project.write("lib/quiet.toml", "a = 1");
    project.save("v1");
    let answer = client.whoami();
    let notice = answer.notice();
    assert_mentions(
        &notice,
        &["settings.toml", "server.js", "--watch", "reload_server"],
    );
    assert!(!notice.contains("quiet"), "{notice}");
    assert_eq!(answer.pid(), pid);
    assert_eq!(client.whoami().notice(), "");
}

#[test]
fn the_first_answer_says_when_nothing_is_watched() {
    let project = Project::empty();
    project.write("node_modules/published/server.js", r#"{"version": "v0"}"#);
    let command = project.command(&["--", "node", "node_modules/published/server.js"]);
    let mut client = Client::connect(command, Era::Legacy);
    assert_mentions(
        &client.whoami().notice(),
        &["No file is watched", "--watch"],
    );
    assert_eq!(client.whoami().notice(), "");
    assert_mentions(&project.run(&["why"]).success(), &["No file reloads"]);
}

#[test]
#[cfg(unix)]
fn no_preload_leaves_the_environment_alone() {
    for (flags, is_added) in [(&[][..], true), (&["--no-preload"], false)] {
        let project = Project::new();
        let line = "printenv > seen.log; exec node server.js";
        let command = project.command(&[flags, &["--", "sh", "-c", line]].concat());
        Client::connect(command, Era::Legacy).whoami().result();
        let seen = fs::read_to_string(project.dir.join("seen.log")).unwrap();
        for variable in ["NODE_OPTIONS=", "MCP_RELOAD_REPORT="] {
            assert_eq!(seen.contains(variable), is_added, "{variable}");
        }
        assert!(!seen.contains("PYTHONPATH="));
    }
}

#[test]
fn watch_also_adds_to_the_project_and_why_says_so() {
    let project = importing("../common/version.txt");
    project.write("helper.js", "");
    let mut client = project.connect(Era::Legacy, &["--watch-also", "../common"]);
    project.write("../common/version.txt", "v1");
    assert_runs(&mut client, "v1");
    let listed = project.run(&["why"]).success();
    assert_mentions(
        &listed,
        &["server.js", "helper.js", "version.txt: --watch-also"],
    );
    let said = project
        .run(&["why", "--name", "weather", "server.log"])
        .success();
    assert_mentions(&said, &["server.log does not reload"]);
}

#[test]
fn the_project_comes_from_the_command_not_the_cwd() {
    let project = importing("lib/helper.js");
    let script = project.dir.join("server.js");
    let mut command = project.command(&["--", "node", script.to_str().unwrap()]);
    command.current_dir(&project.home);
    let mut client = Client::connect(command, Era::Modern);
    project.write("lib/helper.js", "v1");
    assert_runs(&mut client, "v1");
}

#[test]
fn three_saves_by_rename_are_three_reloads() {
    let project = Project::new();
    let mut client = project.connect(Era::Legacy, &[]);
    for version in ["v1", "v2", "v3"] {
        project.replace("server.js", json!({"version": version}).to_string());
        assert_runs(&mut client, version);
    }
    assert_eq!(project.starts(), ["v0", "v1", "v2", "v3"]);
}

#[test]
fn reading_sources_and_writing_data_reload_nothing() {
    let project = importing("lib/helper.js");
    project.save_with(
        "unused",
        json!({"import": "lib/helper.js", "writes": "state.json"}),
    );
    let mut client = project.connect(Era::Legacy, &["--trace", "trace.js"]);
    let pid = client.whoami().pid();
    for source in ["server.js", "package.json", "lib/helper.js"] {
        fs::read(project.dir.join(source)).unwrap();
    }
    for file in ["state.json", "server.log", "notes.db"] {
        client.call("write", json!({"file": file})).result();
    }
    project.write("node_modules/dep/index.js", "");
    assert_eq!(client.whoami().pid(), pid);
    project.write("lib/helper.js", "v1");
    assert_runs(&mut client, "v1");
    assert_eq!(client.version(), "v1");
}

#[test]
fn watch_ignore_and_ext_adjust_what_counts() {
    let project = importing("../common/version.txt");
    let flags = [
        "--watch",
        "../common",
        "--ext",
        "txt",
        "--ignore",
        "notes.*",
    ];
    let mut client = project.connect(Era::Legacy, &flags);
    let pid = client.whoami().pid();
    project.write("unwatched.js", "");
    project.write("../common/notes.txt", "");
    assert_eq!(client.whoami().pid(), pid);
    project.write("../common/version.txt", "v1");
    assert_runs(&mut client, "v1");
}

#[test]
fn an_edit_that_sends_no_event_is_still_found() {
    for flags in [&["--poll=20ms"][..], &[]] {
        let project = importing("helper.js");
        // A write through another name is as silent as one from a container's host.
        let outside = project.scratch.join("probe/helper");
        fs::hard_link(project.dir.join("helper.js"), &outside).unwrap();
        let mut client = project.connect(Era::Legacy, flags);
        fs::write(outside, "version 1").unwrap();
        assert_runs(&mut client, "version 1");
    }
}

#[test]
fn a_gitignored_entry_reloads_and_ignored_folders_cost_no_watches() {
    let project = Project::new();
    project.write(".gitignore", "dist/\ncache/\n");
    for n in 0..200 {
        project.write(format!("node_modules/{n}/index.js"), "");
        project.write(format!("cache/{n}/index.js"), "");
    }
    project.write("dist/index.js", r#"{"version": "v0"}"#);
    let command = project.command(&["--", "node", "dist/index.js"]);
    let mut client = Client::connect(command, Era::Legacy);
    project.write("dist/index.js", r#"{"version": "v1"}"#);
    assert_runs(&mut client, "v1");
    #[cfg(target_os = "linux")]
    {
        let descriptors = fs::read_dir(format!("/proc/{}/fdinfo", client.pid())).unwrap();
        let info: String = descriptors
            .filter_map(|entry| fs::read_to_string(entry.ok()?.path()).ok())
            .collect();
        let watches = info.matches("inotify wd:").count();
        assert!((1..30).contains(&watches), "{watches} watches");
    }
}

#[test]
#[cfg(target_os = "linux")]
fn exhausted_inotify_limits_turn_to_polling_and_say_how_to_raise_them() {
    for (limit, allowed) in [("watches", 0), ("watches", 4), ("instances", 0)] {
        let project = importing("a/b/c/d/helper.js");
        // A user namespace has limits of its own, so the machine's are left alone.
        let limited = |program: &str| {
            let script =
                format!("echo {allowed} > /proc/sys/user/max_inotify_{limit} && exec \"$@\"");
            let mut command = project.program("unshare");
            command.args([
                "--user",
                "--map-root-user",
                "sh",
                "-c",
                &script,
                "sh",
                program,
            ]);
            command
        };
        if !limited("true")
            .status()
            .is_ok_and(|status| status.success())
        {
            eprintln!("not tested: this system allows no user namespace");
            return;
        }
        let mut command = limited(env!("CARGO_BIN_EXE_mcp-reload"));
        command.args(["--", "node", "server.js"]);
        let mut client = Client::connect(command, Era::Legacy);
        project.write("a/b/c/d/helper.js", "v1");
        assert_runs(&mut client, "v1");
        let advice = format!("fs.inotify.max_user_{limit}");
        project.until_state(|state| {
            let state = state.to_string();
            state.contains(&advice) && state.contains("exact")
        });
    }
}

#[test]
fn a_watch_path_that_does_not_exist_is_refused() {
    let output = Project::new().run(&["--watch", "missing", "--", "node", "server.js"]);
    assert_ne!(output.code, Some(0));
    assert_mentions(&output.stderr, &["cannot watch missing", "hint:"]);
}

#[test]
fn a_change_to_the_servers_own_entry_says_to_reconnect_and_anothers_says_nothing() {
    let configs = [
        (".mcp.json", r#"{"mcpServers": SERVERS}"#),
        (".vscode/mcp.json", "{/* VS Code */ \"servers\": SERVERS}"),
        (".claude.json", r#"{"history": [], "mcpServers": SERVERS}"#),
    ];
    for (file, layout) in configs {
        let project = Project::new();
        let save = |own: &str, other: &str| {
            let args = ["--stateless", "--", "node", "${ROOT}/server.js"];
            let servers = json!({
                "weather": {"command": "mcp-reload", "args": args, "env": {"MODE": own}},
                "other": {"command": "mcp-reload", "args": ["--", other]},
            });
            project.replace(file, layout.replace("SERVERS", &servers.to_string()));
        };
        project.write(file, "");
        save("old", "a");
        let command = project.command(&["--stateless", "--", "node", "server.js"]);
        let mut client = Client::connect(command, Era::Legacy);
        let pid = client.whoami().pid();
        save("old", "b");
        assert_eq!(client.whoami().notice(), "");
        save("new", "b");
        let answer = client.whoami();
        assert_mentions(&answer.notice(), &[".json", "entry", "reconnect"]);
        assert_eq!(answer.pid(), pid);
    }
}
