//! The table "How a process is judged" of the manual. A test holds the two together, row for row.

use std::time::Instant;

use super::case::Case;
use super::checks::Mode;
use super::delays::{INSTANT, MIN_SNAPSHOT_INTERVAL, MOMENT, QUIET};
use super::error_output::ErrorOutput;
use super::judge::Judge;
use super::meaning::Meaning;
use super::port::Port;
use super::presets::{Preset, Serves};
use super::round::Awaits;
use super::verdict::{Breakage, Ruling, Unmet};

impl Judge {
    /// Brings the verdict up to date.
    pub(crate) fn conclude(&mut self, now: Instant) {
        let verdicts = (0..self.programs.len()).map(|index| self.judge(index, now));
        let worst = verdicts.min_by_key(Ruling::rank);
        self.verdict = worst.unwrap_or(Ruling::Unjudged);
        match self.verdict {
            Ruling::Failed(_) if self.failure_cursor.is_none() => {
                (self.failure_cursor, self.news) = (Some(self.log.cursor), self.log.cursor);
            }
            Ruling::Failed(_) | Ruling::Pending(_) => {}
            Ruling::Ready | Ruling::Unjudged => self.failure_cursor = None,
        }
        self.was_ready |= self.verdict == Ruling::Ready;
    }

    fn judge(&mut self, index: usize, now: Instant) -> Ruling {
        while let Some(sign) = Case::new(self, index, now).sign() {
            self.take(index, sign, now);
        }
        let verdict = verdict(&Case::new(self, index, now));
        if verdict == Ruling::Ready && self.programs[index].round.concluded.is_none() {
            self.ports_of_mut(index)
                .for_each(|it| it.count_servers(now));
        }
        let round = &mut self.programs[index].round;
        match verdict {
            // Good news has to outlast a snapshot, which shows a crash in the same breath.
            Ruling::Ready if self.last_snapshot < self.progressed + MIN_SNAPSHOT_INTERVAL => {
                return Ruling::Pending(Unmet::Settle);
            }
            Ruling::Pending(_) => {}
            _ => round.conclude(verdict.breakage().is_some(), now),
        }
        verdict
    }
}

/// The first row that holds gives the verdict on a program.
fn verdict(case: &Case<'_>) -> Ruling {
    let rows: [fn(&Case<'_>) -> Option<Ruling>; _] = [
        // Started | `ready` is `false`
        |case| (case.run.checks.mode == Mode::Off).then_some(Ruling::Unjudged),
        // Failed | It prints `failPattern`, a compile error or a crash, or a syntax error before it is up
        printed_failure,
        // Failed | A start or a rebuild prints an error, and goes quiet with nothing to show
        stalled_after_error,
        // Failed | It has no port, prints an error, and its process exits
        exited_with_error,
        // Failed | Its port or the process that served it is gone, and it has gone quiet
        lost_server,
        // Failed | Before it is up, a question such as `[y/N]` stands for 1.5 s
        standing_prompt,
        // Not ready | It lacks what `ready` or a preset asks for, or a port that it served on is closed
        unmet_check,
        // Not ready | A start or a rebuild has not shown its end, and has not gone quiet
        work_under_way,
        // Not ready | Its page has not answered. With no preset, or for `ready.path`, 502 to 504 are no answer.
        unanswered_page,
        // Failed | After an edit, or once a `path` was asked for, its page answers 5xx other than 501
        server_error,
        // Ready | It listens, has printed that a build succeeded, or has what `ready` asks for
        proven,
        // Started | None of these holds
    ];
    let found = rows.iter().find_map(|row| row(case));
    found.unwrap_or(Ruling::Unjudged)
}

fn printed_failure(case: &Case<'_>) -> Option<Ruling> {
    let (error, round) = (case.error()?, case.round);
    let kind = match error.meaning() {
        Meaning::Crashed => Breakage::Crash,
        Meaning::Failed => Breakage::Error,
        // In a build that is only guessed, the old code may have printed it.
        Meaning::Broken if !round.is_up && round.awaits != Awaits::Guess => Breakage::Error,
        // Where the judge's own request fails, its status tells more.
        Meaning::PageError if case.run.was_ready && !case.ports().any(Port::gave_error) => {
            Breakage::Error
        }
        _ => return None,
    };
    Some(once_told(case, error, kind(error.cause.clone())))
}

fn stalled_after_error(case: &Case<'_>) -> Option<Ruling> {
    let (error, round) = (case.error()?, case.round);
    // A first start may print harmless errors on the way to its ready line, or as it tries again.
    let may_come_up =
        error.is_survived || case.run.lacks_pattern || !case.program.unready.is_empty();
    let has_stalled =
        round.is_quiet && round.awaits != Awaits::Nothing && case.now >= error.began + QUIET;
    let kind = match case.lost_port() {
        Some(_) => Breakage::Crash,
        None => Breakage::Error,
    };
    (has_stalled && (round.is_rebuild || !may_come_up))
        .then(|| Ruling::Failed(kind(error.cause.clone())))
}

fn exited_with_error(case: &Case<'_>) -> Option<Ruling> {
    let (error, pids) = (case.error()?, &case.run.pids);
    let (first_seen, exited) = pids.last_exit.filter(|_| case.ports().next().is_none())?;
    // A process that came later than the verdict was only one of the program's jobs.
    let was_the_program = first_seen <= case.round.concluded?;
    let is_one_event = exited + INSTANT >= error.began && exited <= error.latest + QUIET;
    let is_final = case.now >= exited + MOMENT && !pids.any_alive_from(exited);
    (was_the_program && is_one_event && is_final)
        .then(|| Ruling::Failed(Breakage::Crash(error.cause.clone())))
}

fn lost_server(case: &Case<'_>) -> Option<Ruling> {
    let port = case.lost_port().filter(|_| case.round.is_quiet)?;
    Some(Ruling::Failed(Breakage::PortLost(port.number())))
}

fn standing_prompt(case: &Case<'_>) -> Option<Ruling> {
    let (question, asked) = case.run.prompt.as_ref()?;
    let stands =
        case.now >= *asked + QUIET && !case.run.was_ready && case.run.served().next().is_none();
    stands.then(|| Ruling::Failed(Breakage::Prompt(question.trim().to_owned())))
}

fn unmet_check(case: &Case<'_>) -> Option<Ruling> {
    let (run, checks) = (case.run, &case.run.checks);
    let pending = if checks.mode == Mode::Exit {
        Unmet::Exit
    } else if run.lacks_pattern {
        Unmet::Pattern
    } else if let Some(port) = case.ports().find(|port| !port.is_open) {
        Unmet::Port(Some(port.number()))
    } else if (checks.port.is_some() || checks.path.is_some()) && run.primary().is_none() {
        Unmet::Port(checks.port)
    } else {
        let delay = (case.now < run.started + checks.delay).then_some(Unmet::Delay);
        unmet_preset(case).or(delay)?
    };
    Some(Ruling::Pending(pending))
}

fn unmet_preset(case: &Case<'_>) -> Option<Unmet> {
    let (run, program) = (case.run, case.program);
    if let (Some(preset), None) = (program.unready.first(), &run.checks.pattern) {
        return Some(Unmet::ReadyLine(preset.name));
    }
    // Behind a runner, a preset that the command names belongs to no program until its first line.
    let is_run = |preset: &&Preset| run.programs.iter().any(|it| it.presets.contains(preset));
    let mut unseen = run.checks.presets().filter(|it| !is_run(it));
    let has_named_port = run.served().any(|port| run.is_named(port));
    let lacks_port =
        program.speaks_http() && !case.ports().any(|port| run.is_frameworks(port, case.now));
    match unseen.find(|it| it.has_ready_line() || (it.speaks_http() && !has_named_port)) {
        _ if run.checks.is_explicit() => None,
        Some(preset) => Some(Unmet::ReadyLine(preset.name)),
        None => lacks_port.then_some(Unmet::Port(None)),
    }
}

fn work_under_way(case: &Case<'_>) -> Option<Ruling> {
    let run = case.run;
    let pending = match case.silent_port() {
        _ if run.was_ready => Unmet::Rebuild,
        // Settings say all that there is to a first start.
        _ if run.checks.is_configured() => return None,
        _ if case.round.awaits == Awaits::Server && run.is_mixed(case.index) => {
            Unmet::OtherPrograms
        }
        Some(port) => Unmet::Answer(port.number()),
        None => Unmet::Port(None),
    };
    case.round.is_at_work().then_some(Ruling::Pending(pending))
}

fn unanswered_page(case: &Case<'_>) -> Option<Ruling> {
    let port = case.silent_port()?.number();
    Some(Ruling::Pending(Unmet::Answer(port)))
}

fn server_error(case: &Case<'_>) -> Option<Ruling> {
    let mut replies = case.ports().filter_map(|port| port.reply(case.now));
    let reply = replies.find(|reply| reply.is_server_error())?;
    let error = case.round.error.as_ref();
    // The error's own lines may be still on their way.
    if case.now < case.run.progressed + INSTANT || error.is_some_and(|it| !it.is_complete(case.now))
    {
        return Some(Ruling::Pending(Unmet::Settle));
    }
    let failure = Breakage::Http(reply.clone(), error.map(|error| error.cause.clone()));
    case.run.is_edited.then_some(Ruling::Failed(failure))
}

fn proven(case: &Case<'_>) -> Option<Ruling> {
    (case.run.has_proof(case.index) || case.run.checks.is_configured()).then_some(Ruling::Ready)
}

/// Gives `failure` once the error's output is complete. With nothing known to outlive the error, the
/// command's exit is probably next, and tells more.
fn once_told(case: &Case<'_>, error: &ErrorOutput, failure: Breakage) -> Ruling {
    let has_watcher = case.program.traits.watches || case.program.serves(Serves::Unknown);
    let stays = has_watcher || error.reading.1.is_some() || case.run.has_matched_fail_pattern;
    let may_exit = !stays && case.now < error.latest.min(error.began + MOMENT) + MOMENT;
    match error.is_complete(case.now) && !may_exit {
        true => Ruling::Failed(failure),
        false => Ruling::Pending(Unmet::Settle),
    }
}
