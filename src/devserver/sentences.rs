//! Verdicts, endings and their causes, in words. Replies, the list, `status` and the hook all use
//! these.

use std::fmt;

use super::log::Entry;
use super::ready::{Caveat, Evidence, Failure, HttpReply, Mode, Note, Pending, Verdict};
use super::run::{Ending, STOP_TIMEOUT, State};
use crate::process::sockets::Holder;
use crate::text::shorten;

impl fmt::Display for Note {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::PortOpened(port) => write!(f, "Port {port} opened"),
            Self::PortClosed(port) => write!(f, "Port {port} closed"),
            Self::HolderLeft(port) => write!(f, "A process that served port {port} ended"),
            Self::PageChanged(port) => write!(f, "The page on port {port} changed"),
        }
    }
}

impl fmt::Display for HttpReply {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "HTTP {} for {}", self.status, shorten(&self.path, 300))
    }
}

/// What follows the process's name, as in "Process 'web' crashed: ...".
pub(super) fn failure(failure: &Failure) -> String {
    match failure {
        Failure::Error(line) => format!("reported an error: {}", quote(line)),
        Failure::Crash(line) => format!("crashed: {}", quote(line)),
        Failure::Http(reply, line) => server_error(reply, line.as_ref()),
        Failure::PortLost(port) => format!("no longer serves on port {port}"),
        Failure::Prompt(question) => {
            format!(
                "waits for input at a prompt: {}",
                shorten(question.trim(), 300)
            )
        }
    }
}

pub(super) fn server_error(reply: &HttpReply, cause: Option<&Entry>) -> String {
    format!("is up, but answers {reply}{}", because(cause))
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
pub(super) fn ending(ending: &Ending, state: &State) -> String {
    match ending {
        Ending::NotSpawned { error, .. } => format!("could not be started. {error}"),
        Ending::Finished => "finished, with exit status 0".to_owned(),
        Ending::Exited(exit) if exit.success() => {
            let cause = state.evidence().last_error();
            format!("exited unexpectedly, with {exit}{}", because(cause))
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
                    format!("{verb}, with {exit}. Its last line was: {}", quote(line))
                }
                (cause, _) => format!("{verb}, with {exit}{}", because(cause)),
            }
        }
        Ending::Stopped => "was stopped".to_owned(),
        Ending::Superseded => "was superseded by another restart".to_owned(),
    }
}

/// What went wrong with the run, if anything has. It names no argument of the command.
pub(super) fn problem(state: &State) -> Option<String> {
    match (&state.ending, state.judge.verdict()) {
        (Some(Ending::NotSpawned { .. }), _) => Some("could not be started".to_owned()),
        (Some(exited @ Ending::Exited(_)), _) => Some(ending(exited, state)),
        (None, Verdict::Failed(cause)) => Some(failure(cause)),
        _ => None,
    }
}

/// The same, unless a reply has told of it.
pub(super) fn unreported_problem(state: &State) -> Option<String> {
    if state.reported == Some(state.failure_id()) {
        return None;
    }
    problem(state)
}

/// Says which check does not hold, since a wait that ends without a word cannot be acted on.
pub(super) fn unmet(pending: &Pending, evidence: &Evidence) -> String {
    let listening = evidence.listening_ports();
    match pending {
        Pending::Exit => "It has not exited".to_owned(),
        Pending::Delay | Pending::Settle => "Its delay has not passed".to_owned(),
        Pending::Pattern => {
            let pattern = evidence
                .checks
                .pattern
                .as_ref()
                .map_or("", |it| it.as_str());
            format!("No line has matched /{pattern}/")
        }
        Pending::ReadyLine(name) => format!("{name} has not printed that it is ready"),
        Pending::Rebuild => "A rebuild or a restart has begun, and has not ended".to_owned(),
        Pending::Port(_) if listening.is_empty() => "It is not listening on any port".to_owned(),
        Pending::Port(Some(port)) => format!("It listens on {}, not on {port}", ports(&listening)),
        Pending::Port(None) => {
            format!(
                "It listens on {}, but has not shown that it serves there",
                ports(&listening)
            )
        }
        Pending::Answer(port) => format!(
            "It listens on port {port}, but has not answered HTTP, or only with 502, 503 or 504"
        ),
        Pending::OtherPrograms => "Not every program behind the command is up".to_owned(),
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

/// `owner` is the dev process that the holder belongs to, if any.
pub(super) fn busy_port(port: u16, holder: Holder, owner: Option<&str>) -> String {
    match (holder, owner) {
        (Holder::Pid(pid), Some(name)) => format!(
            "Port {port} is held by PID {pid}, of the dev process '{name}'. Stop that with \
             stop_process, or use another port."
        ),
        (Holder::Pid(pid), None) => format!(
            "Port {port} is held by PID {pid}, a process that this run did not start. Use another \
             port, or ask the user whether to stop it. For a container, use ready.pattern."
        ),
        (Holder::Hidden, _) => format!(
            "Port {port} is held by another user's process, one that this run did not start. Use \
             another port. For a container, use ready.pattern."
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
pub(super) fn killed(name: &str, state: &State) -> Option<String> {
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

pub(super) fn quote(line: &Entry) -> String {
    shorten(line.text.trim(), 300)
}

fn because(cause: Option<&Entry>) -> String {
    cause
        .map(|line| format!(": {}", quote(line)))
        .unwrap_or_default()
}
