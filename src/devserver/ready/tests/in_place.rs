//! Servers that have no preset, rebuild in place, and say so in words that no pattern knows.

use super::play;

/// Plays `script` once a server is up, with a page and an access log.
#[track_caller]
fn once_up(script: &str) {
    let start = "
        echo GET / 200 1ms
        wait
        listen 8080 1
        | Server at http://localhost:8080/
        = ready
        +2000";
    play("./tool", &format!("{start}\n{script}"));
}

#[test]
fn a_changed_page_is_ready_and_so_is_one_that_stays_quiet() {
    once_up(
        "
        edit
        rebuild
        +200
        http 200 1
        | Wrote 1 file
        +50
        = ready on [8080] [], at once
        +2000
        edit
        rebuild
        | Wrote 1 file
        +1400
        due ready ... no rebuild
        +3000
        # With no word at all, the page still shows it.
        edit
        http 200 2
        rebuild
        = ready on [8080] [], later
    ",
    );
}

#[test]
fn a_page_that_changed_before_the_edit_does_not_hide_a_slow_watcher() {
    once_up(
        "
        http 200 1
        edit
        rebuild
        +1000
        | Rebuilding...
        +1000
        | build failed
        = failed
    ",
    );
}

#[test]
fn a_silent_build_is_awaited_while_it_uses_the_cpu_or_has_a_process() {
    for (begins, ends) in [("busy", "idle"), ("spawn 2", "exit 2")] {
        once_up(&format!(
            "
            edit
            rebuild
            | Saw app.c
            {begins}
            +9000
            | Error: no such module
            {ends}
            due failed ... no such module
            +3100
        "
        ));
    }
}

#[test]
fn a_log_that_never_rests_does_not_hold_up_the_verdict() {
    let ticks = "| tick\n+500\n".repeat(16);
    once_up(&format!(
        "{ticks} edit\n rebuild\n | tick\n +1400\n due ready ... no rebuild\n {ticks}"
    ));
}

#[test]
fn a_failed_build_stands_behind_a_good_page_until_a_fix_is_built() {
    once_up(
        "
        edit
        rebuild
        | ✘ [ERROR] Unexpected token
        = failed
        +5000
        | GET /favicon.ico 200
        edit
        rebuild
        | GET /favicon.ico 200
        = failed ... no rebuild
        # Nobody waits for the fix, and it restores the page that was being served.
        edit
        +300
        | Local server updated
        +4000
        is ready
    ",
    );
}

#[test]
fn a_build_that_fails_while_it_holds_up_the_page_has_failed() {
    once_up(
        "
        edit
        rebuild
        http hang
        | Saw index.njk
        +400
        | Error: unexpected token
        http 200 0
        = failed ... unexpected token
    ",
    );
}

#[test]
fn a_late_answer_from_before_a_restart_does_not_end_it() {
    once_up(
        "
        http hang
        wait
        +100
        edit
        | Config updated. Restarting...
        +100
        http 500
        +500
        http 200 1
        = ready
    ",
    );
}

#[test]
fn a_silent_fix_is_found_though_the_page_is_slow() {
    once_up(
        "
        edit
        rebuild
        http 500
        | Saw app.vue
        | SyntaxError: Unexpected token
        = failed
        +2000
        edit
        +9000
        http hang
        rebuild
        +2000
        http 200 1
        = ready
    ",
    );
}

#[test]
fn a_break_is_found_with_no_caller_waiting() {
    once_up(
        "
        edit
        | Saw index.njk
        | Error: unexpected token
        +4000
        is failed ... unexpected token
    ",
    );
}

#[test]
fn an_error_from_a_request_or_a_replaced_worker_is_no_failure() {
    once_up(
        "
        | SyntaxError: Invalid regular expression: /(/
        +2000
        is ready
        | TypeError: x is not a function
        | Node.js v24.0.0
        +2000
        is ready
        # The judge's own request causes this one.
        echo Error: no session
        edit
        rebuild
        | Wrote 1 file
        = ready
    ",
    );
}

#[test]
fn a_port_alone_is_not_ready_while_its_url_may_yet_come() {
    play(
        "./tool",
        "
        http 503
        wait
        | Starting...
        listen 3000 1
        busy
        +9000
        | Local: http://localhost:3000/
        idle
        +9000
        http 200
        due ready
        +3100
    ",
    );
    play(
        "./tool",
        "wait\n | Starting...\n listen 3000 1\n +1400\n due ready\n +3100",
    );
}

#[test]
fn a_start_that_errs_and_stays_unavailable_has_failed() {
    play(
        "./tool",
        "
        http 503
        wait
        listen 3000 1
        | Local: http://localhost:3000/
        +1000
        | ERROR  Cannot load the config
        = failed ... Cannot load the config
    ",
    );
}

#[test]
fn a_worker_that_has_gone_quiet_is_started() {
    play(
        "./worker",
        "wait\n | celery@host ready.\n +2900\n due unjudged\n +3100",
    );
}

#[test]
fn a_worker_that_exits_with_an_error_behind_its_watcher_has_failed() {
    play(
        "./watch",
        "
        wait
        spawn 2
        | Waiting for jobs
        = unjudged
        +9000
        | KeyError: 'queue'
        exit 2
        +3000
        is failed: crashed: KeyError
    ",
    );
}
