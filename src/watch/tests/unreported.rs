//! The rows of the table that need no report.

use super::*;

fn watching(scratch: Scratch, command: &str) -> Watched {
    Watched::new(
        scratch,
        command,
        &WatchOptions::default(),
        Events::of_this_system(),
    )
}

fn python(files: &str) -> Watched {
    Watched::python(files, Events::of_this_system())
}

fn fail(watched: &mut Watched) {
    watched.spawn();
    watched.tell(ChildEvent::Failed);
    watched.tell(ChildEvent::Gone);
    next_tick();
}

#[tokio::test]
async fn the_same_bytes_are_no_change_and_an_undone_edit_is_taken_back() {
    let mut watched = python("a.py b.py");
    assert_eq!(watched.save("a.py", ""), "");
    assert_eq!(watched.save("a.py", "new"), "reload a.py");
    assert_eq!(watched.save("b.py", "new"), "reload b.py");
    fail(&mut watched);
    assert_eq!(watched.save("a.py", ""), "reload a.py");
    assert_eq!(watched.save("b.py", ""), "reverted");
    assert_eq!(watched.save("c.bin", ""), "");
}

#[tokio::test]
async fn a_large_output_that_is_built_again_the_same_is_no_change() {
    let output = "x".repeat(3 << 20);
    let scratch = Scratch::with("");
    scratch.write("bin/server", &output[..1 << 20]);
    let mut watched = watching(scratch, "bin/server");
    assert_eq!(watched.save("bin/server", &output), "reload bin/server");
    assert_eq!(watched.save("bin/server", &output[..1 << 20]), "reverted");
}

#[tokio::test]
async fn an_edit_that_is_undone_during_a_start_may_have_been_read() {
    let mut watched = python("a.py");
    watched.spawn();
    assert_eq!(watched.save("a.py", "new"), "reload a.py");
    watched.swap();
    assert_eq!(watched.save("a.py", ""), "reload a.py");
}

#[tokio::test]
async fn configuration_gets_a_note_for_each_change_and_tests_and_documents_get_none() {
    let mut watched = python("tests/a.json docs/a.yaml");
    next_tick();
    assert_eq!(watched.save(".gitignore", "local.toml"), "");
    for text in ["1", "2"] {
        assert_eq!(
            watched.save("settings.toml", text),
            "MayBeRead settings.toml"
        );
    }
    for file in [
        "settings.toml",
        "tests/a.json",
        "docs/a.yaml",
        "README.md",
        "local.toml",
        "a.log",
    ] {
        assert_eq!(watched.save(file, "2"), "");
    }
}

#[tokio::test]
async fn files_in_the_arguments_reload_unless_the_server_is_to_write_them() {
    let scratch = Scratch::with("go.mod server a.cfg b.cfg c.db d.json");
    let mut watched = watching(
        scratch,
        "./server --config a.cfg --more=b.cfg c.db --state-file d.json",
    );
    assert_eq!(watched.save("c.db", "new"), "");
    assert!(!watched.save("d.json", "new").contains("reload"));
    assert_eq!(watched.save("a.cfg", "new"), "reload a.cfg");
    assert_eq!(watched.save("b.cfg", "new"), "reload b.cfg");
    let stored = serde_json::to_string(&(watched.watcher.disk.scope(), watched.coverage()));
    assert!(!stored.unwrap().contains("a.cfg"));
}

#[tokio::test]
async fn after_a_failure_anything_tries_again() {
    let mut watched = python("");
    for file in ["cert.pem", "README.md", "conf/new.ini", "tests/a.py"] {
        fail(&mut watched);
        assert!(!watched.save("server.log", file).contains("reload"));
        assert!(watched.save(file, "new").starts_with("reload"), "{file}");
    }
}

#[tokio::test]
async fn a_restart_after_a_crash_runs_the_last_good_build() {
    let options = WatchOptions {
        build: Some("make".to_owned()),
        ..WatchOptions::default()
    };
    let scratch = Scratch::with("go.mod main.go");
    let mut watched = Watched::new(scratch, "./server", &options, Events::of_this_system());
    let build = |watched: &mut Watched, outcome| {
        watched.generation += 1;
        watched.tell(ChildEvent::Building);
        watched.tell(outcome);
        watched.tell(ChildEvent::Gone);
    };
    build(&mut watched, ChildEvent::Built);
    watched.reload();
    assert_eq!(watched.save("main.go", "broken"), "reload main.go");
    build(&mut watched, ChildEvent::Failed);
    watched.reload();
    assert_eq!(watched.outcome(), "");
    // The output may hold the undone edit.
    assert_eq!(watched.save("main.go", ""), "reload main.go");
    build(&mut watched, ChildEvent::Built);
    assert_eq!(watched.outcome(), "reverted");
}

#[tokio::test]
async fn a_built_sibling_reloads_for_its_output_and_is_unbuilt_for_its_sources() {
    let scratch = Scratch::with("lib/src/a.ts app/main.js other/a.js");
    scratch.write("lib/dist/a.js", "");
    scratch.write(
        "lib/package.json",
        r#"{"exports": {".": {"import": "./dist/a.js"}}}"#,
    );
    scratch.write(
        "app/package.json",
        r#"{"dependencies": {"lib": "file:../lib"}}"#,
    );
    let mut watched = watching(scratch, "node app/main.js");
    next_tick();
    assert_eq!(watched.save("other/a.js", "new"), "");
    assert!(watched.save("lib/src/a.ts", "new").starts_with("unbuilt"));
    watched.scratch.write("lib/dist/a.js", "new");
    let events = watched.watcher.check();
    assert!(events.contains(&WatchEvent::Unbuilt(None)) && changed(events).len() == 1);
    assert_eq!(
        watched.save("app/node_modules/.package-lock.json", "{}"),
        "reload the installed packages"
    );
}

#[cfg(unix)]
#[tokio::test]
async fn folders_that_link_to_each_other_are_walked_once() {
    let scratch = Scratch::with("app/main.py app/v1/a.py app/v2/a.py x/a.py y/a.py z/a.py");
    for (from, to) in ["x", "y", "z"]
        .iter()
        .flat_map(|a| ["x", "y", "z"].map(|b| (a, b)))
    {
        scratch.link(&format!("{from}/{to}"), &format!("../{to}"));
    }
    scratch.link("app/x", "../x");
    scratch.link("app/current", "v1");
    let mut watched = watching(scratch, "python app/main.py");
    watched.rescan();
    assert_eq!(watched.coverage().files, 6);
    fs::remove_file(watched.scratch.path("app/current")).unwrap();
    watched.scratch.link("app/current", "v2");
    assert_eq!(watched.outcome(), "reload current");
}

#[tokio::test]
async fn the_command_is_read_again_for_each_start() {
    let scratch = Scratch::with("src/a.js dist/a.js");
    let manifest = |file| format!(r#"{{"scripts": {{"start": "node {file}"}}}}"#);
    scratch.write("package.json", &manifest("dist/a.js"));
    let mut watched = watching(scratch, "npm start");
    assert_eq!(
        watched.save("package.json", &manifest("src/a.js")),
        "reload package.json"
    );
    watched.reload();
    assert_eq!(watched.save("src/a.js", "new"), "reload src/a.js");
}

#[tokio::test]
async fn a_variable_that_the_environment_hides_gets_a_note_and_no_reload() {
    let mut watched = python(".env");
    assert_eq!(
        watched.save(".env", "PATH=/elsewhere"),
        "HiddenVariable .env"
    );
    assert_eq!(watched.save(".env", ""), "withdrawn .env");
    assert_eq!(watched.save(".env", "NOT_SET_ANYWHERE=1"), "reload .env");
}

#[tokio::test]
async fn for_a_server_that_something_else_runs_no_edit_is_taken_back() {
    let options = WatchOptions {
        watch: vec![".".into()],
        ..WatchOptions::default()
    };
    let mut watched = Watched::new(
        Scratch::with("a.py"),
        "",
        &options,
        Events::of_this_system(),
    );
    for text in ["new", ""] {
        assert_eq!(watched.save("a.py", text), "reload a.py");
    }
}
