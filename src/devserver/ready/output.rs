//! Turns a run's output into evidence.

use std::time::{Duration, Instant};

use super::addresses::Claim;
use super::error_output::QUIET_DELAY;
use super::lines::{self, Meaning, Reading};
use super::presets::{Preset, Serves};
use super::{Evidence, Mode};
use crate::devserver::log::Entry;

/// A line that says that it listens can come this long after the port has opened.
const ANNOUNCEMENT_DELAY: Duration = Duration::from_millis(500);
/// A fragment is looked up in the presets only if it is this short.
const MAX_FRAGMENT_BYTES: usize = 1_000;

/// How much a line matters, least first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Effect {
    None,
    /// An error that may be harmless.
    Error,
    /// It names a port that has not been seen open.
    NewPort,
    /// It tells how a build ended, and leaves nothing to wait for.
    Outcome,
    /// A start or a rebuild has come a step further.
    Progress,
    BuildBegan,
}

/// Reads a whole line. `entry` makes its log entry, if that is needed.
pub(super) fn read_line(
    run: &mut Evidence,
    text: &str,
    now: Instant,
    entry: impl FnOnce() -> Entry,
) -> Effect {
    run.last_output = now;
    // A question that ends its line is one only if it lists the answers.
    let may_ask = !run.was_ready && text.ends_with([']', ')']);
    run.prompt = (may_ask && lines::is_prompt(text)).then(|| (text.to_owned(), now));
    let line = run.programs.read(text, &run.checks.command);
    let claim = if line.is_banner {
        Claim::Banner
    } else {
        Claim::Mention
    };
    let announced = run.ports.addresses.read(text, line.program, claim);
    let is_served = |number: &u16| {
        run.ports
            .served()
            .iter()
            .any(|port| port.number() == *number)
    };
    let program = &mut run.programs[line.program];
    let awaits_port = program.build().is_some() && run.checks.pattern.is_none();
    // A server that reloads in place keeps its socket, and only says again that it listens.
    let is_repeated = !announced.is_empty() && program.announce(text);
    let has_reloaded = is_repeated && run.was_ready && now >= run.progressed + ANNOUNCEMENT_DELAY;
    let effect = if (awaits_port || has_reloaded) && announced.iter().any(is_served) {
        program.end_build();
        if has_reloaded {
            program.forget_error_before(now - QUIET_DELAY);
        }
        run.ports.outdate(line.program, now);
        Effect::Progress
    } else if line.is_first_sign && !run.was_ready {
        Effect::Progress
    } else if announced.iter().all(is_served) {
        Effect::None
    } else {
        Effect::NewPort
    };
    effect.max(apply(run, line.program, line.reading, text, now, entry))
}

/// Reads text that may not stay in the log: a progress bar's frame, or a line with no end yet.
pub(super) fn read_fragment(
    run: &mut Evidence,
    text: &str,
    now: Instant,
    entry: impl FnOnce() -> Entry,
) -> Effect {
    let (mut program, mut reading) = (0, None);
    if text.len() <= MAX_FRAGMENT_BYTES {
        run.prompt = lines::is_prompt(text).then(|| (text.to_owned(), now));
        let line = run.programs.read(text, &run.checks.command);
        program = line.program;
        // The text is read again if it becomes a line, and must not count as two builds.
        reading = line.reading.filter(|(meaning, _)| match meaning {
            Meaning::Ready => run.programs[program].awaited().is_some(),
            other => matches!(other, Meaning::Failed | Meaning::Building),
        });
    }
    if reading.is_some() || run.lacks_pattern() || matches_fail_pattern(run, text) {
        apply(run, program, reading, text, now, entry)
    } else {
        Effect::None
    }
}

/// Applies what a line means. The user's patterns go before the presets' and the common forms.
fn apply(
    run: &mut Evidence,
    index: usize,
    reading: Option<Reading>,
    text: &str,
    now: Instant,
    entry: impl FnOnce() -> Entry,
) -> Effect {
    if matches_fail_pattern(run, text) {
        run.has_matched_fail_pattern = true;
        run.programs[index].add_error(entry(), (Meaning::Failed, None), now);
        return Effect::Outcome;
    }
    if run
        .checks
        .pattern
        .as_ref()
        .is_some_and(|pattern| pattern.is_match(text))
    {
        return match_pattern(run, index, reading.and_then(|(_, preset)| preset), now);
    }
    let program = &mut run.programs[index];
    match reading {
        // The output of tests and linters is full of errors, and only their exit counts.
        _ if run.checks.mode == Mode::Exit => Effect::None,
        None | Some((Meaning::Banner | Meaning::Sign, _)) => {
            program.follow_error(text, now, entry);
            Effect::None
        }
        Some(reading @ (Meaning::Error, _)) => {
            program.add_error(entry(), reading, now);
            Effect::Error
        }
        Some(reading @ (Meaning::PageError | Meaning::Crashed | Meaning::Failed, _)) => {
            program.add_error(entry(), reading, now);
            Effect::Outcome
        }
        Some((Meaning::Building, preset)) => {
            program.begin_build(preset, now);
            Effect::BuildBegan
        }
        Some((Meaning::Done, _)) => {
            program.finish();
            Effect::Progress
        }
        Some(reading @ (Meaning::Ready | Meaning::Built, _)) => {
            finish_build(run, index, reading, text, now)
        }
    }
}

fn matches_fail_pattern(run: &Evidence, text: &str) -> bool {
    run.checks
        .fail_pattern
        .as_ref()
        .is_some_and(|pattern| pattern.is_match(text))
}

fn match_pattern(
    run: &mut Evidence,
    index: usize,
    preset: Option<&'static Preset>,
    now: Instant,
) -> Effect {
    let program = &mut run.programs[index];
    let is_progress = !run.has_matched_pattern || program.build().is_some();
    run.has_matched_pattern = true;
    program.succeed(preset, now);
    program.forget_error_of_earlier_start(now);
    program.end_build();
    if is_progress || program.serves(Serves::PagesOnRequest) {
        run.ports.outdate(index, now);
        Effect::Progress
    } else {
        Effect::Outcome
    }
}

fn finish_build(
    run: &mut Evidence,
    index: usize,
    (meaning, preset): Reading,
    text: &str,
    now: Instant,
) -> Effect {
    let is_compiler = preset.is_none_or(|preset| preset.serves == Serves::Nothing);
    let is_on_request = preset.is_some_and(|preset| preset.serves == Serves::PagesOnRequest);
    let awaits_restart = is_compiler && run.restarts_after_compiling(index);
    let program = &mut run.programs[index];
    // Other servers print their line at the first start too, when they already answer.
    let is_always_news = meaning == Meaning::Ready || is_compiler || is_on_request;
    if !is_always_news && program.build().is_none() {
        return Effect::None;
    }
    program.succeed(preset, now);
    if awaits_restart {
        program.await_restart(now);
    } else {
        program.end_build();
    }
    if is_on_request {
        run.ports.name_paths(index, lines::named_paths(text));
    }
    run.ports.outdate(index, now);
    Effect::Progress
}
