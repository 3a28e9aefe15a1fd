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

fn start(watched: &mut Watched, uses: &str) {
    watched.spawn();
    append(watched, &format!("server {} - \0", std::process::id()));
    report(watched, &format!("module:server.py {uses}"));
}

/// Writes records as the preload would, one for each `kind:path`.
fn report(watched: &Watched, uses: &str) {
    for (kind, name) in uses.split_whitespace().filter_map(|it| it.split_once(':')) {
        let path = project::real(&watched.scratch.path(name));
        let version = fs::metadata(&path).map_or("-".to_owned(), |file| {
            format!("{}:{}", snapshot::modified(&file), file.len())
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
    assert_eq!(watched.save("../far/f.txt", "new"), "");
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
async fn a_later_read_counts_only_for_what_inference_watches() {
    let mut watched = serving("prompts/a.md notes.csv", "");
    report(&watched, "read:prompts/a.md read:notes.csv");
    assert_eq!(watched.save("notes.csv", "new"), "");
    assert_eq!(watched.save("prompts/a.md", "new"), "reload prompts/a.md");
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
    start(&mut watched, "read:memory.json");
    watched.tell(ChildEvent::Serving);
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
    assert_eq!(writer(&mut watched, "1"), Some(Writer::Other));
    report(&watched, "spawn:formatter");
    assert_eq!(writer(&mut watched, "22"), Some(Writer::Unknown));
    report(&watched, "write:lib.py");
    assert_eq!(writer(&mut watched, "333"), Some(Writer::Server));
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
async fn a_file_saved_during_a_failed_start_earns_one_more_try() {
    let mut watched = serving("", "");
    for expected in ["reload", ""] {
        start(&mut watched, "");
        watched.save("helper.py", &watched.generation.to_string());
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
