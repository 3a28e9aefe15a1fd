//! Verdicts, endings and their causes, in words. Replies, the list, `status` and the hook all use
//! these.

use std::fmt;

use super::log::{Log, LogLine};
use super::ready::{Breakage, HttpReply, Judge, Mode, Unmet};
use super::run::{Ending, Run, RunState, STOP_TIMEOUT};
use crate::text::shorten;

impl fmt::Display for HttpReply {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "HTTP {} for {}", self.status, shorten(&self.path, 300))
    }
}

/// What follows the process's name, as in "Process 'web' crashed: ...".
pub(super) fn breakage(breakage: &Breakage, log: &Log) -> String {
    match breakage {
        Breakage::Error(line) => format!("reported an error: {}", log.quote(line)),
        Breakage::Crash(line) => format!("crashed: {}", log.quote(line)),
        Breakage::Http(reply, line) => {
            format!("is up, but answers {reply}{}", why(line.as_ref(), log))
        }
        Breakage::PortLost(port) => format!("no longer serves on port {port}"),
        Breakage::Prompt(text) => format!("waits for input at a prompt: {}", shorten(text, 300)),
    }
}

/// The way out of a failure that leaves the command running.
pub(super) fn way_out(breakage: &Breakage) -> &'static str {
    match breakage {
        Breakage::Prompt(_) => ANSWER_PROMPT,
        Breakage::PortLost(_) => {
            "The command is still running, but its server is gone. Call restart_process."
        }
        _ => {
            "It is still running, and the logs show the error. Fix it, then call wait_for_process \
             with this cursor as since, or restart_process."
        }
    }
}

pub(super) const ANSWER_PROMPT: &str = "Nothing can be typed on its stdin. Give it a flag or a \
    variable that answers the question, such as --yes or CI=1, and call restart_process.";

/// What follows the process's name, for a run that is over.
pub(super) fn ending(ending: &Ending, judge: &Judge) -> String {
    let exit = match ending {
        Ending::NotSpawned(why) => return format!("could not be started. {why}"),
        Ending::Finished => {
            let error = judge.final_error().map(|line| judge.log.quote(line));
            let error = error.map(|it| format!(", after printing an error: {it}"));
            return format!("finished, with exit status 0{}", error.unwrap_or_default());
        }
        Ending::Stopped => return "was stopped".to_owned(),
        Ending::Superseded => return "was superseded by another restart".to_owned(),
        Ending::Exited(exit) => exit,
    };
    let cause = match (exit.code(), judge.final_error(), judge.log.last_printed()) {
        // A process that a signal killed did not get to say why.
        (None, ..) => String::new(),
        (_, None, Some(line)) if !exit.success() => {
            format!(". Its last line was: {}", shorten(line.text.trim(), 300))
        }
        (_, cause, _) => why(cause, &judge.log),
    };
    match judge.checks.mode == Mode::Exit && exit.code().is_some_and(|code| code != 0) {
        true => format!("failed, with {exit}{cause}"),
        false => format!("exited unexpectedly, with {exit}{cause}"),
    }
}

/// What went wrong with the run, if anything has. It names no argument of the command.
pub(super) fn problem(state: &RunState) -> Option<String> {
    match &state.ending {
        Some(Ending::NotSpawned(_)) => Some("could not be started".to_owned()),
        Some(exited @ Ending::Exited(_)) => Some(ending(exited, &state.judge)),
        Some(_) => None,
        None => Some(breakage(state.judge.verdict.breakage()?, &state.judge.log)),
    }
}

/// What went wrong with the run, unless a reply has told of it.
pub(super) fn unreported_problem(state: &RunState) -> Option<String> {
    problem(state).filter(|_| state.reported != Some(state.failure_id()))
}

/// Says which check does not hold, since a wait that ends without a word cannot be acted on.
pub(super) fn unmet(pending: &Unmet, judge: &Judge) -> String {
    let listening = judge.listening_ports();
    let listens = format!("It listens on {}", ports(&listening));
    match pending {
        Unmet::Exit => "It has not exited".to_owned(),
        Unmet::Delay => "Its delay has not passed".to_owned(),
        Unmet::Settle => "A file has just changed, or it has yet to answer again".to_owned(),
        Unmet::Pattern => {
            let pattern = judge.checks.pattern.as_ref().map_or("", |it| it.as_str());
            format!("No line has matched /{pattern}/")
        }
        Unmet::ReadyLine(name) => format!("{name} has not printed that it is ready"),
        Unmet::Rebuild => "A rebuild or a restart has begun, and has not ended".to_owned(),
        Unmet::Port(_) if listening.is_empty() => "It is not listening on any port".to_owned(),
        Unmet::Port(Some(port)) => format!("{listens}, not on {port}"),
        Unmet::Port(None) => format!("{listens}, but has not shown that it serves there"),
        Unmet::Answer(port) => format!(
            "It listens on port {port}, but has not answered HTTP, or only with 502, 503 or 504"
        ),
        Unmet::OtherPrograms => "Not every program behind the command is up".to_owned(),
    }
}

/// The hint for a run that has no verdict.
pub(super) fn unjudged(mode: Mode) -> &'static str {
    match mode {
        Mode::Off => "Readiness is not checked. Check logs with get_process_logs in a few seconds.",
        _ => {
            "It has not failed, and shows neither a port nor a ready line so far. If it is a server, \
             go on with wait_for_process. If not, set ready.pattern to a line that it prints."
        }
    }
}

/// The hint for a wait that saw no rebuild.
pub(super) fn no_rebuild(judge: &Judge) -> &'static str {
    if judge.compiles_on_request() {
        "It compiles only what is requested. To check the page that you edited, call \
         wait_for_process with its path."
    } else if judge.has_known_watcher() {
        "If the edit does not show, its watcher may not cover that file: call restart_process."
    } else {
        "If the edit does not show, it may not watch its files at all: call restart_process."
    }
}

/// What a stop that needed SIGKILL is told with.
pub(super) fn killed(run: &Run) -> Option<String> {
    let (name, state, seconds) = (&run.name, run.state(), STOP_TIMEOUT.as_secs());
    let signal = state.judge.checks.stop_signal.name();
    state.was_killed.then_some(format!(
        "'{name}' had not ended {seconds} s after {signal}, and was killed with SIGKILL. If it \
         stops on another signal, set stopSignal."
    ))
}

/// `port 80`, or `ports 80, 443`.
pub(super) fn ports(numbers: &[u16]) -> String {
    let noun = if numbers.len() == 1 { "port" } else { "ports" };
    let numbers = Vec::from_iter(numbers.iter().map(u16::to_string));
    format!("{noun} {}", numbers.join(", "))
}

fn why(cause: Option<&LogLine>, log: &Log) -> String {
    cause.map_or(String::new(), |line| format!(": {}", log.quote(line)))
}
