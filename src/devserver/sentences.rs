//! Verdicts, endings and their causes, in words. Replies, the list, `status` and the hook all use
//! these.

use std::fmt;

use super::log::{Log, LogLine};
use super::ready::{Caveat, Evidence, Failure, HttpReply, Mode, Unmet, Verdict};
use super::run::{Ending, RunState, STOP_TIMEOUT};
use crate::text::shorten;

impl fmt::Display for HttpReply {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "HTTP {} for {}", self.status, shorten(&self.path, 300))
    }
}

/// What follows the process's name, as in "Process 'web' crashed: ...".
pub(super) fn failure(failure: &Failure, log: &Log) -> String {
    match failure {
        Failure::Error(line) => format!("reported an error: {}", log.quote(line)),
        Failure::Crash(line) => format!("crashed: {}", log.quote(line)),
        Failure::Http(reply, line) => server_error(reply, line.as_ref(), log),
        Failure::PortLost(port) => format!("no longer serves on port {port}"),
        Failure::Prompt(question) => {
            format!(
                "waits for input at a prompt: {}",
                shorten(question.trim(), 300)
            )
        }
    }
}

pub(super) fn server_error(reply: &HttpReply, cause: Option<&LogLine>, log: &Log) -> String {
    format!("is up, but answers {reply}{}", because(cause, log))
}

/// The way out of a failure that leaves the command running.
pub(super) fn way_out(failure: &Failure) -> &'static str {
    match failure {
        Failure::Prompt(_) => ANSWER_PROMPT,
        Failure::PortLost(_) => {
            "The command is still running, but its server is gone. Call restart_process."
        }
        _ => FIX_AND_WAIT,
    }
}

pub(super) const FIX_AND_WAIT: &str = "It is still running, and the logs show the error. Fix it, \
    then call wait_for_process with this cursor as since, or restart_process.";
const ANSWER_PROMPT: &str = "Nothing can be typed on its stdin. Give it a flag or a variable that \
    answers the question, such as --yes or CI=1, and call restart_process.";

/// What follows the process's name, for a run that is over.
pub(super) fn ending(ending: &Ending, state: &RunState) -> String {
    match ending {
        Ending::NotSpawned { error, .. } => format!("could not be started. {error}"),
        Ending::Finished => "finished, with exit status 0".to_owned(),
        Ending::Exited(exit) if exit.success() => {
            let cause = state.exit_cause();
            format!(
                "exited unexpectedly, with {exit}{}",
                because(cause, &state.log)
            )
        }
        // A process that a signal killed did not get to say why.
        Ending::Exited(exit) if exit.code().is_none() => {
            format!("exited unexpectedly, with {exit}")
        }
        Ending::Exited(exit) => {
            let verb = if state.checks().mode == Mode::Exit {
                "failed"
            } else {
                "exited unexpectedly"
            };
            match (state.exit_cause(), state.log.last_printed()) {
                (None, Some(line)) => {
                    format!(
                        "{verb}, with {exit}. Its last line was: {}",
                        shorten(line.text.trim(), 300)
                    )
                }
                (cause, _) => format!("{verb}, with {exit}{}", because(cause, &state.log)),
            }
        }
        Ending::Stopped => "was stopped".to_owned(),
        Ending::Superseded => "was superseded by another restart".to_owned(),
    }
}

/// What went wrong with the run, if anything has. It names no argument of the command.
pub(super) fn problem(state: &RunState) -> Option<String> {
    match (&state.ending, &state.judge.verdict) {
        (Some(Ending::NotSpawned { .. }), _) => Some("could not be started".to_owned()),
        (Some(exited @ Ending::Exited(_)), _) => Some(ending(exited, state)),
        (None, Verdict::Failed(cause)) => Some(failure(cause, &state.log)),
        _ => None,
    }
}

/// What went wrong with the run, unless a reply has told of it.
pub(super) fn unreported_problem(state: &RunState) -> Option<String> {
    if state.reported == Some(state.failure_id()) {
        return None;
    }
    problem(state)
}

/// Says which check does not hold, since a wait that ends without a word cannot be acted on.
pub(super) fn unmet(pending: &Unmet, evidence: &Evidence) -> String {
    let listening = evidence.listening_ports();
    match pending {
        Unmet::Exit => "It has not exited".to_owned(),
        Unmet::Delay => "Its delay has not passed".to_owned(),
        Unmet::Settle => "A file has just changed, or it has yet to answer again".to_owned(),
        Unmet::Pattern => {
            let pattern = evidence
                .checks
                .pattern
                .as_ref()
                .map_or("", |it| it.as_str());
            format!("No line has matched /{pattern}/")
        }
        Unmet::ReadyLine(name) => format!("{name} has not printed that it is ready"),
        Unmet::Rebuild => "A rebuild or a restart has begun, and has not ended".to_owned(),
        Unmet::Port(_) if listening.is_empty() => "It is not listening on any port".to_owned(),
        Unmet::Port(Some(port)) => format!("It listens on {}, not on {port}", ports(&listening)),
        Unmet::Port(None) => {
            format!(
                "It listens on {}, but has not shown that it serves there",
                ports(&listening)
            )
        }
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
pub(super) fn no_rebuild(evidence: &Evidence) -> &'static str {
    if evidence.compiles_on_request() {
        "It compiles only what is requested. To check the page that you edited, call \
         wait_for_process with its path."
    } else if evidence.has_known_watcher() {
        "If the edit does not show, its watcher may not cover that file: call restart_process."
    } else {
        "If the edit does not show, it may not watch its files at all: call restart_process."
    }
}

pub(super) fn caveat(caveat: &Caveat) -> String {
    match caveat {
        Caveat::Https(port) => format!(
            "This check is weaker than usual: port {port} speaks https, so no page was requested, \
             and an error that shows only on a request is not seen."
        ),
        Caveat::NeedsBrowser(name) => format!(
            "This check is weaker than usual: {name} runs the project's code only for a browser, \
             so an error in it is not seen until a page is open."
        ),
        Caveat::UnjudgedPrograms(count) => format!(
            "Of the programs behind this command, {count} showed neither a port nor a ready line, \
             and only an error of theirs would be seen."
        ),
    }
}

pub(super) fn possible_prompt(text: &str) -> String {
    format!(
        "Its last output, {:?}, may be a prompt that waits for input. {ANSWER_PROMPT}",
        shorten(text, 200)
    )
}

/// What a stop that needed SIGKILL is told with.
pub(super) fn killed(name: &str, state: &RunState) -> Option<String> {
    let (signal, seconds) = (state.checks().stop_signal.name(), STOP_TIMEOUT.as_secs());
    state.was_killed.then(|| {
        format!(
            "'{name}' had not ended {seconds} s after {signal}, and was killed with SIGKILL. If it \
             stops on another signal, set stopSignal."
        )
    })
}

/// `port 80`, or `ports 80, 443`.
pub(super) fn ports(numbers: &[u16]) -> String {
    let noun = if numbers.len() == 1 { "port" } else { "ports" };
    format!(
        "{noun} {}",
        Vec::from_iter(numbers.iter().map(u16::to_string)).join(", ")
    )
}

fn because(cause: Option<&LogLine>, log: &Log) -> String {
    cause
        .map(|line| format!(": {}", log.quote(line)))
        .unwrap_or_default()
}
