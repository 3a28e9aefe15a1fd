//! Behaviour that no one framework shows, and the recorded days of real ones.

use std::fs;
use std::path::Path;

use super::simulation::Simulation;
use crate::devserver::config::{Readiness, Ready};
use crate::devserver::pattern::compile;

#[track_caller]
fn play(command: &str, script: &str) {
    Simulation::play(command, Readiness::Unset, script);
}

#[test]
fn recorded_edits_are_judged_rightly() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/captures/edits");
    let files = Vec::from_iter(fs::read_dir(folder).unwrap());
    assert!(!files.is_empty());
    for file in files {
        let script = fs::read_to_string(file.unwrap().path()).unwrap();
        play(
            script.lines().next().unwrap().trim_start_matches("# "),
            &script,
        );
    }
}

#[test]
fn a_watcher_that_prints_nothing_is_judged_by_sockets_and_processes() {
    play(
        "./watch",
        "
        wait
        spawn 2
        +8000
        listen 3000 2
        = ready on [3000] ... at once
        edit
        rebuild
        +900
        exit 2
        spawn 3
        +5000
        listen 3000 3
        = ready ... at once
        edit
        rebuild
        exit 3
        spawn 4
        +300
        | Traceback (most recent call last):
        |   File \"app.py\", line 1, in <module>
        +400
        | shop.errors.Misconfigured: no key
        exit 4
        = failed: crashed: shop.errors.Misconfigured: no key ... at once
        edit
        rebuild
        +300
        spawn 5
        +300
        listen 3001 5
        = ready on [3001]
        exit 5
        is pending
        wait
        = failed: no longer serves on port 3001
    ",
    );
}

#[test]
fn an_error_that_is_survived_is_no_failure() {
    play(
        "./server",
        "
        wait
        | Error: connect ECONNREFUSED 127.0.0.1:6379
        +2000
        | Error: database is not up, retrying in 5 s
        +5000
        listen 3000 1
        = ready
        | TypeError: Cannot read properties of undefined
        spawn 2
        +1000
        | Error: the job failed
        exit 2
        +10000
        is ready
    ",
    );
}

#[test]
fn a_start_that_goes_silent_after_an_error_has_failed() {
    play(
        "./server",
        "
        wait
        | NameError: name 'x' is not defined
        = failed: reported an error: NameError ... later
        listen 3000 1
        +3000
        is ready
    ",
    );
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
        = timeout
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
fn every_program_behind_one_command_is_judged() {
    play(
        "turbo run dev",
        "
        restart
        | api:dev: cache bypass, force executing
        | web:dev: cache bypass, force executing
        spawn 2 3
        listen 5173 2
        | web:dev:   VITE v8.4.5  ready in 366 ms
        | web:dev:   Local:   http://localhost:5173/
        +4000
        listen 4000 3
        = ready on [5173, 4000] []
        edit
        rebuild
        | api:dev: SyntaxError: Unexpected token
        | api:dev: Node.js v24.23.0
        exit 3
        = failed: crashed: api:dev: SyntaxError
        | web:dev: [vite] (client) hmr update /src/a.ts
        +1000
        is failed
    ",
    );
    play(
        "concurrently vite ./worker",
        "
        restart
        listen 5173 1
        | [0]   Local:   http://localhost:5173/
        = ready ... UnjudgedPrograms(1) ... later
    ",
    );
}

#[test]
fn a_worker_under_a_watcher_is_never_called_ready_without_proof() {
    play(
        "nodemon worker.js",
        "
        restart
        | [nodemon] starting `node worker.js`
        spawn 2
        = unjudged
        wait
        = timeout
    ",
    );
}

#[test]
fn a_debuggers_port_and_another_servers_url_are_passed_over() {
    let simulation = Simulation::play(
        "vite",
        Readiness::Unset,
        "
        restart
        | Debugger listening on ws://127.0.0.1:9230/x
        listen 9230 1
        | Local: http://localhost:3000
        +3000
        listen 3001 1
        = ready on [3001]
    ",
    );
    assert_eq!(
        simulation.state().evidence().url().unwrap(),
        "http://127.0.0.1:3001"
    );
}

#[test]
fn the_banner_gives_the_url_among_several_ports() {
    let simulation = Simulation::play(
        "vite",
        Readiness::Unset,
        "
        restart
        | api listening on http://localhost:4000
        listen 4000 1
        +500
        listen 5173 1
        | Local: http://localhost:5173/app/
        = ready
    ",
    );
    assert_eq!(
        simulation.state().evidence().url().unwrap(),
        "http://localhost:5173/app/"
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
        = timeout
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
fn a_question_that_stands_is_a_failure() {
    play(
        "./migrate",
        "
        wait
        type Apply 3 migrations? [y/N]
        = failed: waits for input
    ",
    );
}

#[test]
fn an_endless_stream_of_errors_is_answered() {
    let ready = Ready {
        fail_pattern: compile("boom").ok(),
        ..Ready::default()
    };
    let mut simulation = Simulation::play("./app", Readiness::Set(ready), "restart");
    for _ in 0..110 {
        if !simulation.has_reply() {
            simulation.step("| boom").unwrap();
            simulation.step("+10").unwrap();
        }
    }
    assert!(simulation.has_reply());
}

#[test]
fn a_pattern_outranks_the_port_in_a_restart() {
    let ready = Ready {
        pattern: compile("migrated").ok(),
        ..Ready::default()
    };
    Simulation::play(
        "nodemon",
        Readiness::Set(ready),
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
        | Started development server: http://localhost:3000
        = ready ... at once
    ",
    );
}

#[test]
fn a_rebuild_that_cannot_come_is_not_waited_for() {
    let script = |reply| {
        format!(
            "wait
            listen 8501 1
            | Local URL: http://localhost:8501
            = ready
            edit
            +5000
            rebuild
            = {reply} ... at once"
        )
    };
    play("./server", &script("timeout"));
    play("streamlit run app.py", &script("unjudged"));
}
