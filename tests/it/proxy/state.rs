//! The state folder: private, tidy, and never a reason to stop proxying.

use std::fs;

use serde_json::json;

use crate::support::{Client, Era, Output, Project, assert_mentions, process, until};

#[test]
fn state_lives_under_home_whatever_xdg_says_and_each_proxy_has_its_own() {
    let project = Project::new();
    let elsewhere = project.scratch.join("xdg");
    let clients = [(); 2].map(|()| {
        let mut command = project.proxy(&[]);
        command.env("XDG_STATE_HOME", &elsewhere);
        Client::connect(command, Era::Legacy)
    });
    for mut client in clients {
        project.until_state(|state| state["proxyPid"] == client.pid());
        let jobs = client
            .call("whoami", json!({"env": "LOG_MCP_JOBS_DIR"}))
            .facts();
        let jobs = std::path::Path::new(jobs["env"].as_str().unwrap());
        assert!(jobs.starts_with(project.state_root()) && jobs.is_dir());
    }
    assert!(!elsewhere.exists());
}

#[cfg(unix)]
#[test]
fn the_state_folder_is_private_even_if_it_was_not() {
    use std::os::unix::fs::PermissionsExt;

    for existed in [false, true] {
        let project = Project::new();
        if existed {
            fs::create_dir_all(project.state_root()).unwrap();
            fs::set_permissions(project.state_root(), fs::Permissions::from_mode(0o777)).unwrap();
        }
        let _client = Client::connect(project.proxy_after("umask 0", &[]), Era::Legacy);
        project.until_reloads(0);
        let mode = fs::metadata(project.state_root())
            .unwrap()
            .permissions()
            .mode();
        assert_eq!(mode & 0o777, 0o700);
    }
}

#[test]
fn neither_the_environment_nor_tool_arguments_are_written_down() {
    let project = Project::new();
    let mut command = project.proxy(&["--max-message", "8KiB"]);
    command.env("WEATHER_KEY", "hush-environment");
    let mut client = Client::connect(command, Era::Legacy);
    client
        .call("echo", json!({"a": "hush-overlong", "b": "x".repeat(9000)}))
        .error();
    client.start_call("wait", json!({"gate": "hush-argument"}));
    client.status();
    project.save("v1");
    project.until_state_says("waitingOn", "wait");
    let assert_discreet = || {
        let files = project
            .state_files()
            .into_iter()
            .filter_map(|file| fs::read_to_string(file).ok());
        for text in files.chain([project.stderr()]) {
            assert!(!text.contains("hush-"), "{text}");
        }
    };
    assert_discreet();
    client.crash();
    project.until_reloads(1);
    assert_discreet();
}

#[test]
fn failures_and_crashes_are_logged_with_their_cause() {
    let project = Project::new();
    let mut client = project.connect(Era::Legacy, &[]);
    client.crash();
    client.whoami();
    project.break_code("v1", "boom");
    for read in [Project::stderr, |project: &Project| {
        project.run(&["logs"]).stdout
    }] {
        until("both entries", || {
            let log = read(&project);
            let has = |words: [&str; 2]| {
                log.lines()
                    .any(|line| words.iter().all(|word| line.contains(word)))
            };
            has(["exit", "3"]) && has(["fail", "server.js"])
        });
    }
}

#[test]
fn a_dead_proxys_files_are_pruned() {
    let project = Project::new();
    for _ in 0..5 {
        let mut client = project.connect(Era::Legacy, &[]);
        project.until_state(|state| state["proxyPid"] == client.pid());
        process::kill(client.pid());
        client.wait_for_exit();
    }
    let client = project.connect(Era::Legacy, &[]);
    until(
        "only the live proxy's state to remain",
        || matches!(&project.states()[..], [state] if state["proxyPid"] == client.pid()),
    );
}

#[test]
fn a_reused_pid_is_not_taken_for_a_live_proxy() {
    let project = Project::new();
    let mut client = project.connect(Era::Legacy, &[]);
    project.break_code("v1", "boom");
    process::kill(client.pid());
    client.wait_for_exit();
    for file in project
        .state_files()
        .iter()
        .filter(|file| file.ends_with("reload.json"))
    {
        let mut state = project.states().remove(0);
        state["proxyPid"] = std::process::id().into();
        fs::write(file, state.to_string()).unwrap();
    }
    assert_eq!(project.hook("UserPromptSubmit"), None);
    assert_eq!(project.run(&["status", "--json"]).success().trim(), "[]");
}

#[test]
fn state_that_cannot_be_written_costs_one_warning() {
    for variable in ["HOME", "LOG_MCP_RELOAD_FILE"] {
        let project = Project::new();
        let below_a_file = project.dir.join("package.json/blocked");
        let mut command = project.proxy(&[]);
        command
            .env(variable, &below_a_file)
            .env("USERPROFILE", &below_a_file);
        let mut client = Client::connect(command, Era::Legacy);
        for version in ["v1", "v2", "v3"] {
            project.save(version);
            client.until_version(version);
        }
        drop(client);
        let stderr = project.stderr();
        assert_eq!(
            stderr
                .lines()
                .filter(|line| line.contains("blocked"))
                .count(),
            1,
            "{stderr}"
        );
    }
}

#[test]
fn it_carries_on_when_its_state_folder_is_deleted() {
    let project = Project::new();
    let mut client = project.connect(Era::Legacy, &[]);
    project.until_state(|state| state["childPid"].is_u64());
    // Windows may refuse while files are open.
    let _ = fs::remove_dir_all(project.state_root());
    project.save("v1");
    client.until_version("v1");
}

#[test]
fn a_long_home_path_still_lets_restart_through() {
    let project = Project::new();
    // Longer than a Unix socket's address can be.
    let home = project.scratch.join("h".repeat(110));
    fs::create_dir(&home).unwrap();
    let command = |args| {
        let mut command = project.command(args);
        command.env("HOME", &home);
        command
    };
    let mut client = Client::connect(command(&["--", "node", "server.js"]), Era::Legacy);
    until("status to list it", || {
        Output::of(command(&["status"]), "")
            .stdout
            .contains("weather")
    });
    Output::of(command(&["restart"]), "").success();
    assert_mentions(&client.whoami().notice(), &["memory"]);
}
