//! Signs that look like the end of a build or of a failure, and are not.

use std::time::Duration;

use super::play;
use super::simulation::Simulation;
use crate::devserver::config::Ready;
use crate::devserver::pattern::compile;

/// A server with no preset that is up, and has a page.
const UP: &str = "
    wait
    listen 8080 1
    | Server at http://localhost:8080/
    = ready
    +2000";

#[test]
fn a_page_from_before_the_work_ended_is_asked_for_again() {
    for line in ["Saw app.c", "Rebuilding..."] {
        for (begins, ends) in [("busy", "idle"), ("spawn 2", "exit 2")] {
            let build = format!("edit\n rebuild\n | {line}\n {begins}\n +9000\n http 500\n {ends}");
            play("./tool", &format!("{UP}\n {build}\n = failed ... HTTP 500"));
        }
    }
}

#[test]
fn a_page_that_a_builder_has_half_written_is_not_the_result() {
    for (line, pause) in [("Saw app.c", 1000), ("Rebuilding...", 4000)] {
        let build = format!("edit\n rebuild\n | {line}\n spawn 2\n http 404 1\n +{pause}");
        play(
            "./tool",
            &format!("{UP}\n {build}\n | build failed\n = failed"),
        );
    }
}

#[test]
fn a_tool_that_has_told_of_a_builds_end_is_awaited_through_silence() {
    let first = "edit\n rebuild\n | Rebuilding...\n +200\n | Built in 200ms\n = ready\n +2000";
    let second = "edit\n rebuild\n | Rebuilding...\n +25000\n | build failed\n = failed";
    play("./tool", &format!("{UP}\n {first}\n {second}"));
}

#[test]
fn a_watcher_that_is_busy_but_silent_is_given_longer_to_notice() {
    let build = "busy\n +1000\n edit\n rebuild\n +4000\n | build failed\n = failed";
    play("./tool", &format!("{UP}\n {build}"));
}

#[test]
fn a_fix_is_given_longer_to_be_noticed() {
    let broken = "edit\n rebuild\n | build failed\n = failed\n +2000";
    let fixed = "edit\n rebuild\n +2500\n | Built in 10ms\n = ready";
    play("./tool", &format!("{UP}\n {broken}\n {fixed}"));
}

#[test]
fn a_page_that_hangs_is_no_longer_ready() {
    let hang = "http hang\n wait\n +2000\n is pending Answer(8080)";
    play("./tool", &format!("{UP}\n {hang}"));
}

#[test]
fn a_lesser_error_does_not_replace_a_failure() {
    let broken = "edit\n rebuild\n | build failed\n = failed\n +4000";
    let later = "| Error: no session\n +4000\n is failed ... build failed";
    play("./tool", &format!("{UP}\n {broken}\n {later}"));
}

#[test]
fn an_edit_during_a_build_is_not_taken_as_built() {
    play(
        "./tool",
        &format!(
            "{UP}
            | Rebuilding...
            +500
            edit
            rebuild
            +500
            | Built in 1s
            +500
            | build failed
            = failed"
        ),
    );
}

#[test]
fn a_compilers_success_does_not_bring_back_a_crashed_program() {
    play(
        "tsc --watch",
        "
        restart
        | Found 0 errors. Watching for file changes.
        = ready
        | Node.js v24.0.0
        +2000
        | Found 0 errors. Watching for file changes.
        +2000
        is failed: crashed
    ",
    );
}

#[test]
fn only_a_compiler_ends_its_own_error() {
    play(
        "tsc --watch",
        "
        restart
        | Found 1 error. Watching for file changes.
        = failed
        +1000
        | Built in 10ms
        +2000
        is failed
    ",
    );
}

#[test]
fn among_lines_with_no_label_one_server_does_not_end_anothers_error() {
    play(
        "concurrently ./web ./api",
        "
        restart
        | panic: no database
        +300
        listen 8080 1
        | Server at http://localhost:8080/
        = failed: crashed
        wait
        = failed: crashed
    ",
    );
}

#[test]
fn a_runner_is_not_ready_before_the_framework_that_it_names() {
    play(
        "concurrently ./api vite",
        "
        restart
        | [0] Listening on 4000
        listen 4000 1
        +15000
        spawn 2
        listen 5173 2
        | [1]   Local:   http://localhost:5173/
        = ready on [4000, 5173]
    ",
    );
}

#[test]
fn a_fork_of_a_database_that_held_its_socket_is_not_its_server() {
    play(
        "postgres -D data",
        "
        restart
        spawn 2
        listen 5432 1 2
        | LOG:  database system is ready to accept connections
        = ready on [5432]
        exit 2
        +10000
        is ready on [5432]
    ",
    );
}

#[test]
fn on_a_port_with_no_page_only_those_that_held_it_at_the_verdict_are_its_servers() {
    play(
        "./forking-server --port 9000",
        "
        wait
        listen 9000 1
        +10
        spawn 2
        listen 9000 2
        = ready on [9000]
        spawn 3
        listen 9000 3
        +1500
        exit 3
        +30000
        is ready
        exit 2
        +30000
        is failed: no longer serves
    ",
    );
}

#[test]
fn a_helpers_port_is_not_the_servers() {
    play(
        "./tool --port 3000",
        "wait\n listen 24678 1\n +500\n listen 3000 1\n = ready on [3000]",
    );
    play(
        "turbo run dev",
        "
        restart
        | web:dev: Listening on 3000
        listen 3000 1
        listen 24678 1
        = ready on [3000]
        +3000
        is ready on [3000]
    ",
    );
}

#[test]
fn a_port_that_opens_during_the_first_build_does_not_end_it() {
    play(
        "./tool",
        "
        wait
        | Server at http://localhost:8080/
        +100
        | build started...
        listen 8080 1
        +1000
        | build failed
        = failed
    ",
    );
}

#[test]
fn a_new_process_ends_a_crash_unless_it_came_with_the_error() {
    play(
        "nodemon worker.js",
        "
        restart
        | [nodemon] app crashed - waiting for file changes before starting...
        = failed
        spawn 2
        +100
        is failed
        +2000
        spawn 3
        is pending
    ",
    );
}

#[test]
fn a_worker_that_joined_during_the_start_is_missed() {
    play(
        "./tool",
        "
        http hang
        wait
        listen 8080 1
        | Server at http://localhost:8080/
        +300
        spawn 2
        listen 8080 2
        http 200
        = ready
        +2000
        exit 2
        http hang
        +6000
        is failed: no longer serves
    ",
    );
}

#[test]
fn a_pattern_is_awaited_while_the_new_process_lives() {
    let ready = Ready {
        pattern: compile("consuming").ok(),
        ..Ready::default()
    };
    Simulation::play(
        "./watch",
        Some(ready),
        "
        restart
        | consuming
        = ready
        edit
        rebuild
        | Restarting...
        +100
        spawn 2
        +9000
        | consuming
        = ready ... at once
    ",
    );
}

#[test]
fn a_crash_in_the_same_breath_as_a_success_counts() {
    play(
        "tsc --watch",
        "
        restart
        +100
        | Found 0 errors. Watching for file changes.
        is pending Settle
    ",
    );
}

#[test]
fn the_cause_is_the_line_that_a_count_of_errors_introduces() {
    play(
        "./tool",
        "wait\n | Build failed with 1 error:\n | no such entry\n = failed ... no such entry",
    );
}

#[test]
fn the_page_of_a_server_that_is_slow_to_stop_is_not_the_result() {
    for (command, line) in [
        ("nodemon a.js", "[nodemon] restarting due to changes..."),
        ("node --watch a.js", "Restarting 'a.js'"),
        (
            "tsx watch a.ts",
            "1:00:00 PM [tsx] change in ./a.ts Restarting...",
        ),
    ] {
        let drain = format!("edit\n rebuild\n | {line}\n +9000\n close 8080");
        let crash = "| SyntaxError: Unexpected end of input\n = failed";
        play(command, &format!("{UP}\n {drain}\n {crash}"));
    }
}

#[test]
fn a_longer_timeout_does_not_shorten_the_wait() {
    let ready = Ready {
        timeout: Some(Duration::from_secs(120)),
        ..Ready::default()
    };
    let script = "restart\n busy\n +5000\n listen 8080 1\n = ready";
    Simulation::play("./server", Some(ready), script);
}
