//! What a wait is told after an edit.

use std::fs;
use std::path::Path;

use super::play;
use super::simulation::Simulation;
use crate::devserver::config::Ready;
use crate::devserver::pattern::compile;

/// Plays each recording, as `rewrite` gives it.
#[track_caller]
fn play_recordings(rewrite: fn(&str) -> String) {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/captures/edits");
    let files = Vec::from_iter(fs::read_dir(folder).unwrap());
    assert!(!files.is_empty());
    let wrong = files.into_iter().filter_map(|file| {
        let path = file.unwrap().path();
        let script = fs::read_to_string(&path).unwrap();
        let command = script.lines().next().unwrap().trim_start_matches("# ");
        let error = Simulation::try_play(command, None, &rewrite(&script)).err()?;
        Some(format!("{}, {error}", path.file_name()?.display()))
    });
    let wrong = Vec::from_iter(wrong);
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn recorded_edits_are_judged_rightly() {
    play_recordings(str::to_owned);
}

/// With no caller waiting, snapshots are rare and the edit is learnt of late.
#[test]
fn recorded_edits_are_judged_rightly_by_a_late_caller() {
    play_recordings(|script| {
        let steps = script.lines().filter(|step| {
            *step != "rebuild" && !step.starts_with("= ") && !step.starts_with("due ")
        });
        let mut call = "wait";
        let late = steps.map(|step| match step.strip_prefix("is ") {
            Some(words) => format!(
                "{}\ndue {words}\n+3100",
                std::mem::replace(&mut call, "rebuild")
            ),
            None if matches!(step, "wait" | "restart") => String::new(),
            None => step.to_owned(),
        });
        Vec::from_iter(late).join("\n")
    });
}

#[test]
fn an_older_verdict_is_not_given_for_a_newer_edit() {
    play(
        "tsc --watch",
        "
        restart
        | Found 0 errors. Watching for file changes.
        = ready ... at once
        edit
        | File change detected. Starting incremental compilation...
        +100
        | Found 0 errors. Watching for file changes.
        +5000
        edit
        rebuild
        +1000
        | File change detected. Starting incremental compilation...
        +20000
        | a.ts(1,7): error TS2322: Type 'string' is not assignable to type 'number'.
        | Found 1 error. Watching for file changes.
        = failed ... TS2322 ... at once
        # The same holds for a wait with no cursor.
        edit
        wait
        +1000
        | File change detected. Starting incremental compilation...
        | Found 0 errors. Watching for file changes.
        = ready ... at once
        # A rebuild that was over before the call is told at once.
        edit
        | File change detected. Starting incremental compilation...
        | Found 0 errors. Watching for file changes.
        +5000
        rebuild
        = ready ... at once
        rebuild
        = ready ... no rebuild
    ",
    );
}

#[test]
fn a_build_is_not_over_while_the_old_server_still_answers() {
    play(
        "air",
        "
        wait
        spawn 2
        listen 8080 2
        = ready
        edit
        rebuild
        | building...
        spawn 3
        +9000
        | ./main.go:7:2: undefined: x
        | failed to build, error: exit status 1
        exit 3
        = failed ... undefined: x ... at once
    ",
    );
    play(
        "nest start --watch",
        "
        restart
        | Starting compilation in watch mode...
        +9000
        | Found 0 errors. Watching for file changes.
        spawn 2
        +3000
        listen 3000 2
        = ready
        edit
        rebuild
        | File change detected. Starting incremental compilation...
        +500
        | Found 0 errors. Watching for file changes.
        +500
        exit 2
        spawn 3
        +2000
        listen 3000 3
        = ready ... at once
    ",
    );
}

#[test]
fn a_line_that_only_looks_like_a_restart_does_not_hold_up_ready_for_long() {
    play(
        "./server",
        "
        wait
        listen 3000 1
        = ready
        | Settings changed, reloading the cache
        wait
        = ready
    ",
    );
}

#[test]
fn a_fork_for_each_request_is_no_restart() {
    play(
        "./server",
        "
        wait
        listen 8000 1
        | Serving at http://localhost:8000
        = ready
        rebuild
        spawn 2
        listen 8000 2
        +100
        exit 2
        = ready ... no rebuild
    ",
    );
}

#[test]
fn a_page_error_lasts_until_the_page_is_mended() {
    play(
        "vite",
        "
        restart
        listen 5173 1
        | Local: http://localhost:5173/
        = ready
        edit
        http 500
        rebuild
        = failed: is up, but answers HTTP 500
        edit
        rebuild
        = failed
        edit
        http 200 7
        rebuild
        = ready
        | [vite] Internal server error: Failed to resolve import
        +200
        is failed ... Failed to resolve import
        | [vite] (client) hmr update /src/a.ts
        +200
        is ready
    ",
    );
}

#[test]
fn a_pattern_outranks_the_port_in_a_restart() {
    let ready = Ready {
        pattern: compile("migrated").ok(),
        ..Ready::default()
    };
    Simulation::play(
        "nodemon",
        Some(ready),
        "
        restart
        listen 3000 1
        +1000
        | migrated
        = ready ... at once
        edit
        rebuild
        | [nodemon] restarting due to changes...
        close 3000
        +200
        listen 3000 1
        +1000
        | migrated
        = ready ... at once
    ",
    );
}

#[test]
fn a_reload_in_place_is_judged_by_what_follows_the_edit() {
    play(
        "bun --hot app.ts",
        "
        wait
        listen 3000 1
        | Started development server: http://localhost:3000
        = ready
        +1000
        edit
        rebuild
        | error: Expected identifier
        = failed: reported an error: error: Expected identifier
        +1000
        edit
        rebuild
        +100
        | Started development server: http://localhost:3000
        = ready
    ",
    );
}

#[test]
fn a_rebuild_that_cannot_come_is_not_waited_for() {
    play(
        "./server",
        "
        wait
        listen 8501 1
        | Local URL: http://localhost:8501
        = ready
        edit
        +5000
        rebuild
        = ready ... no rebuild ... at once
    ",
    );
}

#[test]
fn a_restart_within_one_process_is_waited_for_and_its_error_named() {
    play(
        "./server",
        "
        wait
        listen 3000 1
        = ready
        edit
        rebuild
        close 3000
        +4000
        listen 3000 1
        = ready ... at once
        edit
        rebuild
        close 3000
        +700
        | NameError: name 'x' is not defined
        = failed: crashed: NameError
    ",
    );
}

#[test]
fn a_build_that_ends_in_an_unknown_error_has_failed_though_the_old_server_answers() {
    play(
        "./server",
        "
        wait
        listen 3000 1
        = ready
        edit
        rebuild
        | Rebuilding...
        +500
        | ERROR: unbound name x
        +1000
        | GET / 200
        = failed ... unbound name x
    ",
    );
}
