//! Verdicts from evidence alone, on commands that have no settings.

use super::play;
use super::simulation::Simulation;
use crate::devserver::config::Ready;
use crate::devserver::pattern::compile;

#[test]
fn a_watcher_that_prints_nothing_is_judged_by_sockets_and_processes() {
    play(
        "./watch",
        "
        wait
        spawn 2
        busy
        +8000
        idle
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
        = failed: crashed: shop.errors.Misconfigured: no key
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
        = unjudged
        listen 3000 1
        wait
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
        = ready ... 1 showed neither ... later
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
        = unjudged
    ",
    );
}

#[test]
fn a_debuggers_port_and_another_servers_url_are_passed_over() {
    let simulation = Simulation::play(
        "vite",
        None,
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
        simulation.judge.address().1.unwrap(),
        "http://127.0.0.1:3001"
    );
}

#[test]
fn the_banner_gives_the_url_among_several_ports() {
    let simulation = Simulation::play(
        "vite",
        None,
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
        simulation.judge.address().1.unwrap(),
        "http://localhost:5173/app/"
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
    let mut simulation = Simulation::play("./app", Some(ready), "restart");
    for _ in 0..110 {
        if !simulation.has_reply() {
            simulation.step("| boom").unwrap();
            simulation.step("+10").unwrap();
        }
    }
    assert!(simulation.has_reply());
}

#[test]
fn a_command_with_no_watcher_is_given_the_time_to_exit() {
    play(
        "flask run",
        "
        restart
        | SyntaxError: invalid syntax
        +400
        is pending
    ",
    );
}

#[test]
fn a_compile_error_at_the_start_leaves_vite_up() {
    play(
        "vite",
        "
        restart
        http 500
        listen 5173 1
        | Local: http://localhost:5173/
        |   Build failed with 1 error:
        | [PARSE_ERROR] Unexpected token
        = ready
    ",
    );
}
