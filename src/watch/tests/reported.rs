//! The table of what causes a reload, for a server whose report is complete.

use std::io::Write;

use super::*;

/// A Python project whose serving child has made these `uses` before it answered.
fn serving(files: &str, uses: &str) -> Watched {
    serving_with(files, uses, &WatchOptions::default())
}

fn serving_with(files: &str, uses: &str, options: &WatchOptions) -> Watched {
    let scratch = Scratch::with(&format!("pyproject.toml server.py {files}"));
    let mut watched = Watched::new(
        scratch,
        "python server.py",
        options,
        Events::of_this_system(),
    );
    start(&mut watched, uses);
    watched.swap();
    assert_eq!(watched.outcome(), "");
    watched
}

/// A project under `--build`, whose serving child has loaded `dist/a.js`.
fn serving_a_build(files: &str) -> Watched {
    let options = WatchOptions {
        build: Some("make".to_owned()),
        ..WatchOptions::default()
    };
    let scratch = Scratch::with(&format!("package.json {files}"));
    let events = Events::of_this_system();
    let mut watched = Watched::new(scratch, "node dist/a.js", &options, events);
    watched.spawn();
    append(&watched, &format!("server {} - \0", std::process::id()));
    report(&watched, "module:dist/a.js");
    watched.swap();
    watched
}

fn start(watched: &mut Watched, uses: &str) {
    watched.spawn();
    append(watched, &format!("server {} - \0", std::process::id()));
    report(watched, &format!("module:server.py {uses}"));
}

/// Writes records as the preload would, one for each `kind:path`.
fn report(watched: &Watched, uses: &str) {
    for (kind, name) in uses.split_whitespace().filter_map(|it| it.split_once(':')) {
        let path = paths::real(&watched.scratch.path(name));
        let version = fs::metadata(&path).map_or("-".to_owned(), |file| {
            format!("{}:{}", print::modified(&file), file.len())
        });
        let pid = std::process::id();
        append(
            watched,
            &format!("{kind} {pid} {version} {}\0", path.display()),
        );
    }
}

fn append(watched: &Watched, text: &str) {
    let report = fs::File::options()
        .append(true)
        .open(watched.report.as_ref().unwrap());
    report.unwrap().write_all(text.as_bytes()).unwrap();
}

#[tokio::test]
async fn what_the_server_used_reloads_wherever_it_is() {
    let files = [
        "gen/a.py",
        "tests/b.py",
        "docs/c.md",
        ".hidden/d.toml",
        "missing.ini",
    ];
    let uses = "module:gen/a.py module:tests/b.py read:docs/c.md read:.hidden/d.toml read:missing.ini \
                module:../far/e.py read:../far/f.txt";
    let mut watched = serving(
        &format!("{} ../far/e.py ../far/f.txt", files[..4].join(" ")),
        uses,
    );
    assert_eq!(watched.save(".gitignore", "gen/"), "");
    assert!(
        watched
            .save("../far/f.txt", "new")
            .starts_with("OutsideProject")
    );
    for file in files {
        assert_eq!(watched.save(file, "new"), format!("reload {file}"));
    }
    assert!(watched.save("../far/e.py", "new").ends_with("/far/e.py"));
}

#[tokio::test]
async fn a_file_that_is_not_loaded_gets_a_note_until_it_is() {
    let mut watched = serving("late.py", "");
    assert_eq!(watched.save("late.py", "v1"), "NeverLoaded late.py");
    assert_eq!(watched.outcome(), "");
    report(&watched, "module:late.py");
    assert_eq!(watched.outcome(), "withdrawn late.py");
    assert_eq!(watched.save("late.py", "v2"), "reload late.py");
    assert_eq!(watched.save("late.py", "v1"), "reverted");
}

#[tokio::test]
async fn manifests_reload_unread_and_other_settings_do_not() {
    let mut watched = serving("examples/a/package.json", "");
    assert_eq!(watched.save("Dockerfile", "new"), "NeverLoaded Dockerfile");
    assert_eq!(
        watched.save("examples/a/package.json", "new"),
        "NeverLoaded examples/a/package.json"
    );
    assert_eq!(watched.save("settings.yaml", "new"), "");
    for file in ["pyproject.toml", "uv.lock", ".env.local"] {
        assert_eq!(watched.save(file, "new"), format!("reload {file}"));
    }
}

#[tokio::test]
async fn what_a_call_has_read_gets_a_note_until_it_is_read_again() {
    let mut watched = serving("prompts/a.md conf.yaml lazy.py", "");
    report(&watched, "read:prompts/a.md read:conf.yaml read:lazy.py");
    assert_eq!(watched.outcome(), "");
    for file in ["prompts/a.md", "conf.yaml"] {
        assert_eq!(watched.save(file, "1"), format!("MayBeCached {file}"));
        assert_eq!(watched.save(file, "22"), format!("MayBeCached {file}"));
        report(&watched, &format!("read:{file}"));
        assert_eq!(watched.outcome(), format!("withdrawn {file}"));
    }
    assert_eq!(watched.save("lazy.py", "new"), "reload lazy.py");
}

#[tokio::test]
async fn what_a_start_missed_reloads_unless_the_server_makes_it() {
    let mut watched = serving("", "found:conf/local.cfg found:own.json found:app.db");
    report(&watched, "write:own.json");
    assert_eq!(watched.save("own.json", "new"), "");
    assert_eq!(watched.save("app.db", "new"), "");
    assert_eq!(
        watched.save("conf/local.cfg", "new"),
        "reload conf/local.cfg"
    );
}

#[tokio::test]
async fn a_file_that_the_server_has_written_still_counts_when_someone_else_does() {
    let mut watched = serving("conf.json .env", "read:conf.json");
    report(&watched, "write:conf.json append:.env");
    assert_eq!(
        watched.save("conf.json", "own") + &watched.save(".env", "own"),
        ""
    );
    watched
        .watcher
        .roster
        .written
        .values_mut()
        .for_each(|it| it.until = 0);
    assert_eq!(watched.save("conf.json", "other"), "Shared conf.json");
    assert_eq!(watched.save(".env", "other"), "reload .env");
    // The server's next write does not take that edit back.
    report(&watched, "append:.env");
    assert_eq!(watched.save(".env", "other, own"), "");
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_write_is_the_servers_own_only_until_it_has_closed_the_file_and_answered() {
    let mut watched = serving("conf.json", "read:conf.json");
    report(&watched, "write:conf.json");
    assert_eq!(watched.outcome(), "");
    // A slow machine must not run out the time that a write is given.
    let writes = watched.watcher.roster.written.values_mut();
    writes.for_each(|it| it.until += 600 * print::SECOND);
    let mut file = fs::File::create(watched.scratch.path("conf.json")).unwrap();
    for part in ["own", " and more"] {
        next_tick();
        file.write_all(part.as_bytes()).unwrap();
        assert_eq!(watched.outcome(), "");
    }
    watched.watcher.set_call_running(true);
    drop(file);
    assert_eq!(watched.outcome(), "");
    next_tick();
    assert_eq!(watched.save("conf.json", "from the call's formatter"), "");
    watched.watcher.set_call_running(false);
    next_tick();
    assert_eq!(watched.save("conf.json", "other"), "Shared conf.json");
}

#[tokio::test]
async fn a_start_may_take_its_time_over_a_file_that_it_makes() {
    let mut watched = serving("", "");
    start(&mut watched, "read:cache.json write:cache.json");
    assert_eq!(watched.outcome(), "");
    let covers = |watched: &Watched, time| {
        let mut writes = watched.watcher.roster.written.values();
        writes.all(|it| it.covers(Some(time)))
    };
    assert!(covers(&watched, print::now() + 60 * print::SECOND));
    watched.swap();
    assert_eq!(watched.outcome(), "");
    assert!(!covers(&watched, print::now() + print::SECOND));
}

#[tokio::test]
async fn a_file_that_a_start_only_found_gets_a_note_when_it_goes() {
    let mut watched = serving("READONLY", "found:READONLY");
    assert_eq!(watched.save("READONLY", "new"), "");
    fs::remove_file(watched.scratch.path("READONLY")).unwrap();
    assert_eq!(watched.outcome(), "MayBeCached READONLY");
}

#[tokio::test]
async fn a_report_that_has_only_found_the_script_is_a_launchers() {
    let mut watched = serving("lib.py", "");
    watched.spawn();
    append(&watched, &format!("server {} - \0", std::process::id()));
    report(&watched, "found:server.py found:lib.py");
    watched.swap();
    fs::remove_file(watched.scratch.path("lib.py")).unwrap();
    assert_eq!(watched.outcome(), "reload lib.py");
}

#[tokio::test]
async fn what_a_call_may_have_put_in_a_listed_folder_does_not_reload() {
    let mut watched = serving("out/old.png", "list:out");
    report(&watched, "write:out/2026/12");
    fs::create_dir_all(watched.scratch.path("out/2026/12")).unwrap();
    assert_eq!(watched.outcome(), "");
    report(&watched, "spawn:convert");
    watched.watcher.set_call_running(true);
    assert_eq!(watched.save("out/a.png", "new"), "Shared out/a.png");
    fs::create_dir(watched.scratch.path("out/plugin")).unwrap();
    assert_eq!(watched.outcome(), "reload out/plugin");
    assert_eq!(watched.save("out/plugin.py", "new"), "reload out/plugin.py");
}

#[tokio::test]
async fn a_start_that_uses_up_a_file_does_not_undo_its_own_reload() {
    let mut watched = serving("inbox/.keep", "list:inbox");
    assert_eq!(watched.save("inbox/a.eml", "new"), "reload inbox/a.eml");
    start(&mut watched, "list:inbox write:inbox/a.eml");
    fs::remove_file(watched.scratch.path("inbox/a.eml")).unwrap();
    assert_eq!(watched.outcome(), "");
}

#[tokio::test]
async fn an_edit_in_an_installed_package_gets_a_note() {
    let files = "../site-packages/a/b.py ../site-packages/unused/c.py";
    let mut watched = serving(files, "installed:../site-packages/a");
    next_tick();
    watched.scratch.write("../site-packages/unused/c.py", "new");
    watched.scratch.write("../site-packages/a/b.py", "new");
    let mut events = watched.rescan();
    events.retain(|event| !matches!(event, WatchEvent::Coverage(_)));
    let [WatchEvent::Unreloaded(files)] = &events[..] else {
        panic!("{events:?}");
    };
    assert!(files[0].name.ends_with("b.py") && files[0].reason == NotReloaded::OutsideProject);
}

#[tokio::test]
async fn a_build_that_leaves_what_the_server_uses_keeps_the_server() {
    let mut watched = serving_a_build("src/a.ts viewer/b.ts dist/a.js");
    for (source, output, expected) in [("viewer/b.ts", "", "reverted"), ("src/a.ts", "new", "")] {
        assert_eq!(watched.save(source, "new"), format!("reload {source}"));
        watched.generation += 1;
        watched.tell(ChildEvent::Building);
        assert_eq!(watched.save("dist/a.js", output), "");
        watched.tell(ChildEvent::Built);
        assert_eq!(watched.outcome(), expected);
    }
}

#[tokio::test]
async fn a_server_that_loaded_the_output_of_an_undone_edit_is_not_kept() {
    let mut watched = serving_a_build("src/late.ts dist/a.js dist/late.js");
    for (text, end) in [("broken", ChildEvent::Failed), ("", ChildEvent::Built)] {
        assert_eq!(watched.save("src/late.ts", text), "reload src/late.ts");
        watched.generation += 1;
        watched.tell(ChildEvent::Building);
        assert_eq!(watched.save("dist/late.js", text), "");
        watched.tell(end);
        report(&watched, "module:dist/late.js");
        assert_eq!(watched.outcome(), "");
    }
}

#[tokio::test]
async fn the_manifest_of_a_linked_package_counts() {
    let mut watched = serving(
        "../lib/package.json ../lib/dist/a.js",
        "module:../lib/dist/a.js",
    );
    let outcome = watched.save("../lib/package.json", "{}");
    assert!(
        outcome.starts_with("reload") && outcome.ends_with("package.json"),
        "{outcome}"
    );
}

#[tokio::test]
async fn the_project_of_an_installed_runner_comes_from_the_report() {
    let scratch = Scratch::with("pyproject.toml server.py other.py");
    let command = "python -m installed_runner server:app";
    let mut watched = Watched::new(
        scratch,
        command,
        &WatchOptions::default(),
        Events::of_this_system(),
    );
    next_tick();
    start(&mut watched, "");
    watched.swap();
    assert_eq!(watched.outcome(), "");
    assert_eq!(watched.save("other.py", "new"), "NeverLoaded other.py");
    assert_eq!(
        watched.save("pyproject.toml", "new"),
        "reload pyproject.toml"
    );
}

#[tokio::test]
async fn a_listed_folder_reloads_for_its_entries_but_not_for_leftovers() {
    let mut watched = serving("tools/a.txt", "list:tools");
    report(&watched, "write:tools/own.txt");
    for file in ["a.txt", "own.txt", ".a.swp", "run.log", "__pycache__/a.pyc"] {
        assert_eq!(watched.save(&format!("tools/{file}"), "new"), "");
    }
    assert_eq!(watched.save("tools/b.txt", ""), "reload tools/b.txt");
    fs::remove_file(watched.scratch.path("tools/b.txt")).unwrap();
    assert_eq!(watched.outcome(), "reverted");
}

#[tokio::test]
async fn what_a_server_writes_is_no_change_even_as_it_stops() {
    let mut watched = serving(
        "memory.json gen.py",
        "read:memory.json write:gen.py module:gen.py",
    );
    report(&watched, "write:memory.json write:page.html");
    for file in ["memory.json", "page.html", "gen.py"] {
        assert_eq!(watched.save(file, "new"), "");
    }
    let olds_report = watched.report.clone();
    start(&mut watched, "read:memory.json");
    watched.tell(ChildEvent::Answered);
    watched.report = olds_report;
    report(&watched, "write:memory.json");
    watched.scratch.write("memory.json", "last words");
    watched.swap();
    assert_eq!(watched.outcome(), "");
}

#[tokio::test]
async fn each_change_says_who_wrote_it() {
    let writer = |watched: &mut Watched, text| {
        watched.scratch.write("lib.py", text);
        let mut events = watched.watcher.check().into_iter();
        events.find_map(|event| match event {
            WatchEvent::Changed { files, .. } => Some(files[0].writer),
            _ => None,
        })
    };
    let mut watched = serving("lib.py", "module:lib.py");
    assert_eq!(writer(&mut watched, "1"), Some(WrittenBy::Other));
    report(&watched, "spawn:formatter");
    assert_eq!(writer(&mut watched, "22"), Some(WrittenBy::Unknown));
    report(&watched, "write:lib.py");
    assert_eq!(writer(&mut watched, "333"), Some(WrittenBy::Server));
}

#[tokio::test]
async fn a_save_between_a_load_and_its_record_being_read_is_seen() {
    let mut watched = serving(".gen/a.py", "");
    report(&watched, "module:.gen/a.py");
    assert_eq!(watched.save(".gen/a.py", "new"), "reload .gen/a.py");
}

#[tokio::test]
async fn a_start_is_given_up_only_for_what_it_has_loaded() {
    let mut watched = serving("a.py b.py", "");
    start(&mut watched, "module:a.py");
    assert_eq!(watched.save("b.py", "new"), "NeverLoaded b.py");
    report(&watched, "module:b.py");
    assert_eq!(watched.outcome(), "");
    assert_eq!(watched.save("a.py", "new"), "reload a.py");
}

#[tokio::test]
async fn code_saved_during_a_failed_start_earns_another_try_and_data_does_not() {
    let mut watched = serving("", "");
    for (file, expected) in [("helper.py", "reload"), ("state.json", "")] {
        start(&mut watched, "");
        watched.save(file, "new");
        watched.tell(ChildEvent::Failed);
        watched.tell(ChildEvent::Gone);
        assert_eq!(watched.outcome(), expected);
    }
}

#[tokio::test]
async fn an_incomplete_report_leaves_it_to_inference() {
    let spoilers: [fn(&Watched); 4] = [
        |watched| report(watched, "spawn:python3"),
        |watched| append(watched, "junk\0"),
        |watched| append(watched, "module 1"),
        |watched| fs::remove_file(watched.report.as_ref().unwrap()).unwrap(),
    ];
    for spoil in spoilers {
        let mut watched = serving("", "");
        spoil(&watched);
        assert_eq!(watched.save("worker.py", "new"), "reload worker.py");
        assert!(watched.coverage().note.unwrap().contains("incomplete"));
    }
}

#[tokio::test]
async fn a_report_from_a_process_that_never_ran_the_script_is_incomplete() {
    let mut watched = serving("setup_step.py", "");
    watched.spawn();
    append(&watched, &format!("server {} - \0", std::process::id()));
    report(&watched, "module:setup_step.py");
    watched.swap();
    assert_eq!(watched.save("lib.py", "new"), "reload lib.py");
}

#[tokio::test]
async fn the_flags_bound_what_is_loaded() {
    let options = WatchOptions {
        watch: vec!["lib".into()],
        watch_also: vec!["extra".into()],
        ignore: vec!["quiet.py".into()],
        ..WatchOptions::default()
    };
    let uses = "module:lib/a.py module:outside.py module:quiet.py";
    let mut watched = serving_with("lib/a.py extra/b.toml outside.py quiet.py", uses, &options);
    assert_eq!(watched.save("outside.py", "new"), "OutsideWatch outside.py");
    assert_eq!(watched.save("quiet.py", "new"), "");
    assert_eq!(watched.save("lib/a.py", "new"), "reload lib/a.py");
    assert_eq!(watched.save("extra/b.toml", "new"), "reload extra/b.toml");
}

#[tokio::test]
async fn a_touch_of_an_unloaded_file_reloads_and_names_nothing() {
    let mut watched = serving("trigger.py", "");
    watched.set_modified("trigger.py", SystemTime::UNIX_EPOCH);
    assert_eq!(watched.outcome(), "reload");
    assert_eq!(watched.save("server.py", "new"), "reload server.py");
    assert_eq!(watched.save("server.py", ""), "");
}

#[tokio::test]
async fn installing_a_package_reloads_and_using_one_does_not() {
    let mut watched = serving(
        "../site-packages/a-1.dist-info/RECORD",
        "packages:../site-packages",
    );
    assert_eq!(watched.save("../site-packages/__pycache__/a.pyc", ""), "");
    assert_eq!(
        watched.save("../site-packages/b-1.dist-info/RECORD", ""),
        "reload the installed packages"
    );
}

#[tokio::test]
async fn why_gives_the_verdict_that_a_change_would_get() {
    let mut watched = serving(
        "lib.py scratch.py a.toml b.toml",
        "module:lib.py read:a.toml",
    );
    let listed = watched
        .watcher
        .why(None)
        .paths
        .into_iter()
        .map(|it| it.path);
    assert_eq!(
        Vec::from_iter(listed),
        ["a.toml", "lib.py", "pyproject.toml", "server.py"]
    );
    for file in ["scratch.py", "b.toml", "new.py", "lib.py", "a.toml"] {
        let said = watched.watcher.why(Some(&watched.scratch.path(file)));
        assert_eq!(
            said.paths[0].reloads,
            watched.save(file, "new").starts_with("reload")
        );
    }
}

#[tokio::test]
async fn a_save_is_reported_whichever_step_of_a_spare_finds_it() {
    let mut watched = serving("", "");
    append(&watched, &format!("warmable {} - \0", std::process::id()));
    assert_eq!(watched.outcome(), "");
    let spare = Generation(100);
    let steps: [fn(&mut Watcher, Generation); 3] = [
        |watcher, spare| drop(watcher.spawning_spare(spare).unwrap()),
        |watcher, spare| watcher.on_child(spare, ChildEvent::Stopped),
        |watcher, spare| watcher.on_child(spare, ChildEvent::Gone),
    ];
    for (version, step) in steps.into_iter().enumerate() {
        watched.scratch.write("server.py", &format!("v{version}"));
        step(&mut watched.watcher, spare);
        assert_eq!(watched.outcome(), "reload server.py", "step {version}");
    }
}
