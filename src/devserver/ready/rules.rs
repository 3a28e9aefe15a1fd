//! The rules by which evidence becomes a verdict. A run is ready when it has not failed, nothing is
//! pending, and something proves that it does its work.

use std::time::{Duration, Instant};

use super::failures::{http_failure, printed_failure, silent_failure};
use super::port::Port;
use super::program::Program;
use super::{Evidence, Mode, Pending, Verdict};

/// After good news, for a crash in the same breath to show.
const SETTLE_DELAY: Duration = Duration::from_millis(10);
/// How long a program that may be a server is given to open a port.
pub(super) const LISTEN_TIMEOUT: Duration = Duration::from_secs(6);
/// After a compiler has finished, for a server to be started with its output.
const RESTART_TIMEOUT: Duration = Duration::from_millis(1500);
/// A rebuild of which nothing more is seen is over after this long.
const SILENT_BUILD_TIMEOUT: Duration = Duration::from_secs(3);
/// The same, where its end is expected to show.
const BUILD_TIMEOUT: Duration = Duration::from_secs(120);

pub(super) fn verdict(run: &Evidence, now: Instant) -> Verdict {
    if run.checks.mode == Mode::Off {
        return Verdict::Unjudged;
    }
    if let Some(verdict) = printed_failure(run, now) {
        return verdict;
    }
    let pending = pending(run, now);
    if let Some(failure) = silent_failure(run, now) {
        return Verdict::Failed(failure);
    }
    if let Some(pending) = pending {
        return Verdict::Pending(pending);
    }
    if let Some(verdict) = http_failure(run, now) {
        return verdict;
    }
    let has_timed_out = now >= run.progressed + LISTEN_TIMEOUT;
    let awaits_others = !run.was_ready && !run.is_configured() && run.unjudged_programs() > 0;
    match (has_proof(run), has_timed_out) {
        (false, true) => Verdict::Unjudged,
        (false, false) => Verdict::Pending(Pending::Port(None)),
        (true, false) if awaits_others => Verdict::Pending(Pending::OtherPrograms),
        _ if now < run.progressed + settle_delay(run) => Verdict::Pending(Pending::Settle),
        _ => Verdict::Ready,
    }
}

fn pending(run: &Evidence, now: Instant) -> Option<Pending> {
    let (checks, served) = (&run.checks, run.ports.served());
    if checks.mode == Mode::Exit {
        return Some(Pending::Exit);
    }
    if run.lacks_pattern() {
        return Some(Pending::Pattern);
    }
    if let Some(port) = served.iter().find(|port| !port.is_open()) {
        return Some(Pending::Port(Some(port.number())));
    }
    if (checks.port.is_some() || checks.path.is_some()) && run.ports.primary(checks).is_none() {
        return Some(Pending::Port(checks.port));
    }
    if checks.pattern.is_none()
        && let Some(pending) = pending_preset(run, now)
    {
        return Some(pending);
    }
    let is_building = run.programs.iter().any(|program| program.build().is_some());
    if is_building && (run.was_ready || !run.is_configured()) {
        let is_first_start = served.is_empty() && !run.was_ready;
        return Some(if is_first_start {
            Pending::Port(None)
        } else {
            Pending::Rebuild
        });
    }
    let is_unanswered =
        |port: &&Port| port.reply(now).is_none() && run.request_for(port, now).is_some();
    if let Some(port) = served.iter().find(is_unanswered) {
        return Some(Pending::Answer(port.number()));
    }
    (now < run.started + checks.delay).then_some(Pending::Delay)
}

/// What a preset has yet to show.
fn pending_preset(run: &Evidence, now: Instant) -> Option<Pending> {
    if let Some(preset) = run.programs.iter().find_map(Program::awaited) {
        return Some(Pending::ReadyLine(preset.name));
    }
    if run.checks.is_explicit() {
        return None;
    }
    let (command, served) = (&run.checks.command, run.ports.served());
    let has_named_port = served
        .iter()
        .any(|port| command.ports.contains(&port.number()));
    for &preset in &command.presets {
        let is_seen = run.programs.iter().any(|program| program.runs(preset));
        if !is_seen && preset.has_ready_line() {
            return Some(Pending::ReadyLine(preset.name));
        }
        if !is_seen && preset.speaks_http() && !has_named_port {
            return Some(Pending::Port(None));
        }
    }
    let lacks_port = |(index, program): (usize, &Program)| {
        let is_frameworks = |port| {
            run.ports
                .is_frameworks(port, &run.checks, &run.programs, now)
        };
        program.speaks_http() && !run.ports.of(index).any(is_frameworks)
    };
    run.programs
        .iter()
        .enumerate()
        .any(lacks_port)
        .then_some(Pending::Port(None))
}

/// Whether anything shows that the run does its work.
fn has_proof(run: &Evidence) -> bool {
    run.is_configured()
        || !run.ports.served().is_empty()
        || run.programs.iter().any(Program::is_up_without_port)
}

/// A compiler that the command did not name may be only the first step of a server's start.
fn settle_delay(run: &Evidence) -> Duration {
    let is_named = !run.checks.command.presets.is_empty() || run.is_configured();
    if run.was_ready || is_named || !run.ports.served().is_empty() {
        SETTLE_DELAY
    } else {
        RESTART_TIMEOUT
    }
}

/// Whether the rebuild of this program can be taken as over, though nothing says so.
pub(super) fn has_build_lapsed(run: &Evidence, index: usize, now: Instant) -> bool {
    let program = &run.programs[index];
    let Some(build) = program.build() else {
        return false;
    };
    let has_port = run.ports.of(index).next().is_some();
    let has_reopened = run.ports.of(index).any(|port| port.opened() >= build.began);
    let has_end_to_show = has_port || run.checks.pattern.is_some();
    let is_at_work = has_end_to_show && !has_reopened && run.pids.any_alive_from(build.began);
    let awaits_line =
        build.compiled.is_none() && (program.reports_builds() || program.awaited().is_some());
    let has_lost_port = run.ports.of(index).any(|port| port.lost().is_some());
    let timeout = match build.compiled {
        _ if is_at_work || awaits_line || has_lost_port => BUILD_TIMEOUT,
        Some(_) => RESTART_TIMEOUT,
        None if has_port => SILENT_BUILD_TIMEOUT,
        None => LISTEN_TIMEOUT,
    };
    now >= build.compiled.unwrap_or(build.began) + timeout
}
