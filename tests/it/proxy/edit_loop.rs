//! Which edits reach the running server, with no set-up and with the watch flags.

use std::fs::{self, File};
use std::time::SystemTime;

use serde_json::json;

use crate::support::{Client, Era, Project, assert_mentions, until};

/// Asserts that writing each of `files` replaces the server.
#[track_caller]
fn assert_reloads(project: &Project, client: &mut Client, files: &[&str]) {
    for file in files {
        let old = client.whoami().pid();
        project.write(file, "{ }");
        until(&format!("a reload for {file}"), || {
            client.whoami().pid() != old
        });
    }
}

/// Asserts that a call made after writing each of `files` finds the same server.
#[track_caller]
fn assert_ignores(project: &Project, client: &mut Client, files: &[&str]) {
    let pid = client.whoami().pid();
    for file in files {
        project.write(file, "{ }");
        assert_eq!(client.whoami().pid(), pid, "{file} caused a reload");
    }
}

#[test]
fn sources_manifests_and_prompts_count_but_dependencies_tests_and_data_do_not() {
    let project = Project::new();
    project.write(".gitignore", "generated/\n.env*\n");
    let mut client = project.connect(Era::Legacy, &[]);
    let sources = ["a.ts", "new/deep/b.py", "ui/app.html", "ui/app.css"];
    let settings = ["package.json", "package-lock.json", ".env", ".env.local"];
    let content = [
        "src/data.json",
        "prompts/a.md",
        "templates/a.yaml",
        "src/q.sql",
    ];
    assert_reloads(
        &project,
        &mut client,
        &[sources, settings, content].concat(),
    );
    let foreign = [
        "node_modules/a/index.js",
        ".venv/lib/a.py",
        ".git/a.js",
        "generated/a.js",
    ];
    let tests = ["tests/a.js", "src/a.test.ts", "test_a.py", "a_test.go"];
    let droppings = [".server.js.swp", "server.js~", ".#server.js", "4913"];
    let data = ["state.json", "README.md", "server.log", "notes.db"];
    assert_ignores(
        &project,
        &mut client,
        &[foreign, tests, droppings, data].concat(),
    );
}

#[test]
fn touching_renaming_and_removing_each_advance_the_stamp() {
    let project = Project::new();
    let (file, renamed) = (project.write("a.js", ""), project.dir.join("b.js"));
    let _client = project.connect(Era::Legacy, &[]);
    let touched = File::options().write(true).open(&file).unwrap();
    touched.set_modified(SystemTime::UNIX_EPOCH).unwrap();
    drop(touched);
    let first = project.until_reloads(1)["childStamp"].as_u64();
    fs::rename(&file, &renamed).unwrap();
    let second = project.until_reloads(2)["childStamp"].as_u64();
    fs::remove_file(renamed).unwrap();
    let third = project.until_reloads(3)["childStamp"].as_u64();
    assert!(first < second && second < third);
}

#[test]
fn watch_replaces_the_inferred_project_and_a_named_file_always_counts() {
    let project = Project::new();
    project.write(".gitignore", "*.bin\n");
    project.write("model.bin", "");
    project.write("lib/a.js", "");
    let mut client = project.connect(Era::Legacy, &["--watch", "lib", "--watch", "model.bin"]);
    assert_reloads(&project, &mut client, &["lib/a.js", "model.bin"]);
    assert_ignores(&project, &mut client, &["other.js", "lib/other.bin"]);
}

#[test]
fn poll_finds_an_edit_and_status_gives_the_interval() {
    let project = Project::new();
    let mut client = project.connect(Era::Legacy, &["--poll=70ms"]);
    project.save("polled");
    client.until_version("polled");
    until("status to give the interval", || {
        project.run(&["status"]).stdout.contains("70")
    });
}

#[test]
fn a_command_with_no_local_code_watches_nothing_and_says_so() {
    let project = Project::new();
    project.install("npx");
    project.write("../probe/some-package", "{}");
    let command = project.command(&["--", "npx", "some-package"]);
    let mut client = Client::connect(command, Era::Legacy);
    assert_ignores(&project, &mut client, &["server.js"]);
    until("stderr to say so", || project.stderr().contains("--watch"));
}

#[test]
fn a_script_in_the_home_folder_does_not_watch_all_of_it() {
    let project = Project::new();
    let mut command = project.proxy(&[]);
    command
        .env("HOME", &project.dir)
        .env("USERPROFILE", &project.dir);
    let mut client = Client::connect(command, Era::Legacy);
    assert_ignores(&project, &mut client, &["Downloads/other/a.js"]);
    project.save("v1");
    client.until_version("v1");
}

#[cfg(unix)]
#[test]
fn an_executable_replaced_by_rename_serves_the_next_call() {
    use std::os::unix::fs::PermissionsExt;

    let project = Project::new();
    let install = |version: &str| {
        let script = project.scratch.join(version);
        fs::write(&script, json!({"version": version}).to_string()).unwrap();
        let draft = project.write(
            "../draft",
            format!("#!/bin/sh\nexec node '{}'\n", script.display()),
        );
        fs::set_permissions(&draft, fs::Permissions::from_mode(0o755)).unwrap();
        fs::rename(draft, project.dir.join("server")).unwrap();
    };
    install("v0");
    let mut client = Client::connect(project.command(&["--", "./server"]), Era::Legacy);
    install("v1");
    client.until_version("v1");
}

#[test]
fn it_needs_nothing_on_path_but_the_servers_own_runtime() {
    let project = Project::new();
    let mut command = project.proxy(&[]);
    command.env("PATH", project.scratch.join("bin"));
    let mut client = Client::connect(command, Era::Legacy);
    project.save("v1");
    client.until_version("v1");
}

#[test]
fn only_a_changed_python_files_own_bytecode_is_removed() {
    let project = Project::new();
    let [stale, other] = ["helper", "helper_two"].map(|name| {
        project.write(format!("{name}.py"), "");
        project.write(format!("__pycache__/{name}.cpython-312.pyc"), "")
    });
    let mut client = project.connect(Era::Legacy, &[]);
    assert_reloads(&project, &mut client, &["helper.py"]);
    assert!(!stale.exists() && other.exists());
}

#[test]
fn a_server_that_rewrites_its_own_source_is_named_and_stops_looping() {
    let project = Project::new();
    project.save_with("v0", json!({"writes": "generated.js"}));
    let mut client = project.connect(Era::Legacy, &[]);
    until("the log to name the loop", || {
        project.stderr().contains("--ignore")
    });
    assert_mentions(&project.stderr(), &["generated.js"]);
    assert_mentions(&client.whoami().notice(), &["generated.js", "--ignore"]);

    let before = project.starts().len();
    for _ in 0..5 {
        client.whoami().result();
    }
    assert!(
        project.starts().len() <= before + 5,
        "{:?}",
        project.starts()
    );

    // Once a start leaves the file alone, it is a source like any other.
    project.save("v1");
    client.until_version("v1");
    assert_reloads(&project, &mut client, &["generated.js"]);
}

#[test]
fn quick_edits_with_calls_between_them_are_no_loop() {
    let project = Project::new();
    let mut client = project.connect(Era::Legacy, &[]);
    for reloads in 1..=6 {
        project.save(&format!("v{reloads}"));
        project.until_reloads(reloads);
        assert!(!client.whoami().notice().contains("--ignore"));
    }
}

#[cfg(unix)]
#[test]
fn a_project_folder_that_is_replaced_runs_its_new_code() {
    let project = Project::new();
    let mut client = project.connect(Era::Legacy, &[]);
    fs::rename(&project.dir, project.dir.with_extension("old")).unwrap();
    fs::create_dir(&project.dir).unwrap();
    project.save("v1");
    client.until_version("v1");
}
