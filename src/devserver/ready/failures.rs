//! The rules by which evidence shows a failure.
//!
//! A healthy server logs exceptions too. So an error that is not fatal by its form counts only with
//! a second sign: a closed port, an exit, a server error, or a start that goes no further.

use std::time::{Duration, Instant};

use super::error_output::{ErrorOutput, QUIET_DELAY};
use super::lines::Meaning;
use super::port::Port;
use super::program::Program;
use super::rules::LISTEN_TIMEOUT;
use super::wait::WATCHER_TIMEOUT;
use super::{Evidence, Failure, Mode, Pending, Verdict};

/// For a process to take the place of one that served a port.
const REPLACEMENT_TIMEOUT: Duration = Duration::from_secs(2);
/// For a process that has closed its port, and prints nothing, to open it again.
const REOPEN_TIMEOUT: Duration = Duration::from_secs(5);
/// A start that prints an error, and then nothing for this long, has failed.
const SILENT_ERROR_TIMEOUT: Duration = Duration::from_secs(3);
/// An error and an exit or a closed port that are this close are one event.
const SAME_EVENT_INTERVAL: Duration = Duration::from_secs(2);
/// A process that appears sooner than this after an error is part of what printed it.
const RESTART_DELAY: Duration = Duration::from_millis(500);
/// From the last line of an error to the exit of the command, launchers included.
const EXIT_DELAY: Duration = Duration::from_millis(500);
/// A question that stands for this long waits for an answer.
const PROMPT_TIMEOUT: Duration = Duration::from_secs(2);

/// An error in the output that is a failure by itself, or by what happened around it.
pub(super) fn printed_failure(run: &Evidence, now: Instant) -> Option<Verdict> {
    run.programs
        .iter()
        .enumerate()
        .find_map(|(index, program)| {
            let error = program.error()?;
            let line = error.cause().clone();
            let failure = match error.meaning() {
                Meaning::Crashed => Failure::Crash(line),
                Meaning::Failed => Failure::Error(line),
                // Where our own request fails, its status tells more.
                Meaning::PageError if answers_well(run, index) => Failure::Error(line),
                Meaning::Error if has_ended_with(run, index, error, now) => Failure::Crash(line),
                Meaning::Error if is_stuck_after(run, index, error, now) => Failure::Error(line),
                Meaning::Error if follows_edit(run, error) => Failure::Error(line),
                _ => return None,
            };
            if is_restarting_in_silence(run, error) {
                return Some(Verdict::Pending(Pending::Rebuild));
            }
            if may_be_exiting(run, program, error, now) {
                return Some(Verdict::Pending(Pending::Settle));
            }
            Some(once_complete(error, failure, now))
        })
}

/// With nothing known to outlive the error, the command's exit is probably next, and tells more.
fn may_be_exiting(run: &Evidence, program: &Program, error: &ErrorOutput, now: Instant) -> bool {
    let stays = program.outlives_errors() || error.is_of_preset() || run.has_matched_fail_pattern;
    !stays && now < (error.latest() + EXIT_DELAY).min(error.began() + 2 * EXIT_DELAY)
}

/// Whether a watcher that prints nothing has started the program again since `error`.
fn is_restarting_in_silence(run: &Evidence, error: &ErrorOutput) -> bool {
    let is_down = run.ports.served().iter().all(|port| port.lost().is_some());
    let is_sole_program = !run.programs.is_shared() && run.checks.mode != Mode::Exit;
    is_down && is_sole_program && run.pids.any_alive_from(error.latest() + RESTART_DELAY)
}

fn answers_well(run: &Evidence, program: usize) -> bool {
    let mut replies = run.ports.of(program).filter_map(Port::last_reply);
    run.was_ready && !replies.any(|reply| reply.is_server_error())
}

/// Whether a port closed or a process exited with `error`, and nothing has taken its place.
fn has_ended_with(run: &Evidence, program: usize, error: &ErrorOutput, now: Instant) -> bool {
    let is_near = |time: Instant| {
        time + QUIET_DELAY >= error.began() && time <= error.latest() + SAME_EVENT_INTERVAL
    };
    let build = run.programs[program].build();
    let mut losses = run.ports.of(program).filter_map(Port::lost);
    let is_final =
        |lost| lost <= error.latest() + SAME_EVENT_INTERVAL && !run.pids.any_alive_from(lost);
    if build.is_none() && losses.any(is_final) {
        return true;
    }
    let Some(exit) = run.pids.unreplaced_exit() else {
        return false;
    };
    // The old process of a restart may well print an error as it goes.
    let is_old_process = build.is_some_and(|build| !run.pids.any_spawned_from(build.began));
    // Where there is no port to show it, a process that lived long was the program itself.
    let was_the_program = run.ports.of(program).next().is_none()
        && exit.time >= exit.first_seen + SAME_EVENT_INTERVAL
        && exit.first_seen < run.progressed + SAME_EVENT_INTERVAL;
    let matters = is_starting(run, program, error) || was_the_program;
    matters && !is_old_process && is_near(exit.time) && now >= exit.time + QUIET_DELAY
}

/// Whether `error` is the last that was heard of a start, and that was a while ago.
fn is_stuck_after(run: &Evidence, program: usize, error: &ErrorOutput, now: Instant) -> bool {
    let awaits_line = run.checks.pattern.is_some() || run.programs[program].awaited().is_some();
    let is_silent = !error.is_survived() && now >= error.latest() + SILENT_ERROR_TIMEOUT;
    is_silent && !awaits_line && is_starting(run, program, error)
}

/// Whether `error` is all that came of an edit, as when a server fails to reload it in place.
fn follows_edit(run: &Evidence, error: &ErrorOutput) -> bool {
    let is_cause = |edit: Instant| {
        run.progressed < edit && (edit..edit + WATCHER_TIMEOUT).contains(&error.began())
    };
    run.was_ready && !run.compiles_on_request() && run.last_edit.is_some_and(is_cause)
}

/// Whether the program that printed `error` has yet to come up.
fn is_starting(run: &Evidence, index: usize, error: &ErrorOutput) -> bool {
    let program = &run.programs[index];
    if program.build().is_some() || run.ports.of(index).any(|port| port.lost().is_some()) {
        return true;
    }
    // Lines with no label may be from any of several programs.
    let is_mixed = index == 0 && run.programs.is_shared();
    let has_come_up = run.ports.of(index).next().is_some() && !is_mixed;
    let is_early = error.began() < run.progressed + LISTEN_TIMEOUT;
    let must_listen = run.checks.port.is_some() || program.speaks_http();
    !run.was_ready && !has_come_up && (is_early || must_listen)
}

/// A failure that shows only in what does not happen.
pub(super) fn silent_failure(run: &Evidence, now: Instant) -> Option<Failure> {
    if let Some((question, time)) = &run.prompt
        && now >= *time + PROMPT_TIMEOUT
        && !run.was_ready
        && run.ports.served().is_empty()
    {
        return Some(Failure::Prompt(question.clone()));
    }
    let is_abandoned = |port: &&Port| {
        let Some(lost) = port.lost() else {
            return false;
        };
        let build = run.build_of(port);
        let awaits_spawn =
            build.is_some_and(|build| !run.pids.any_spawned_from(build.began.max(lost)));
        let deadline =
            if port.holders().iter().all(|pid| run.pids.is_alive(*pid)) && !port.is_open() {
                lost.max(run.last_output) + REOPEN_TIMEOUT
            } else {
                let last_exit = run.pids.unreplaced_exit().map_or(lost, |exit| exit.time);
                lost.max(last_exit) + REPLACEMENT_TIMEOUT
            };
        !awaits_spawn && !run.pids.any_alive_from(lost) && now >= deadline
    };
    let port = run.ports.served().iter().find(is_abandoned)?;
    Some(Failure::PortLost(port.number()))
}

/// A server error fails a rebuild. After a start it is only reported, since the server is up.
pub(super) fn http_failure(run: &Evidence, now: Instant) -> Option<Verdict> {
    run.ports.served().iter().find_map(|port| {
        let reply = port.reply(now).filter(|reply| reply.is_server_error())?;
        let owner = run.ports.addresses.owner(port.number()).unwrap_or(0);
        let error = run.programs[owner].error();
        if now < run.progressed + QUIET_DELAY || error.is_some_and(|error| !error.is_complete(now))
        {
            return Some(Verdict::Pending(Pending::Settle));
        }
        let failure = Failure::Http(reply.clone(), error.map(|error| error.cause().clone()));
        run.is_edited.then_some(Verdict::Failed(failure))
    })
}

fn once_complete(error: &ErrorOutput, failure: Failure, now: Instant) -> Verdict {
    if error.is_complete(now) {
        Verdict::Failed(failure)
    } else {
        Verdict::Pending(Pending::Settle)
    }
}
