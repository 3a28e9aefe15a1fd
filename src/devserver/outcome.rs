//! The reply to a restart or a wait: what came of it, why, and what to do next.

use std::sync::{Arc, LazyLock};
use std::time::Instant;

use regex::Regex;
use schemars::JsonSchema;
use serde::Serialize;

use super::follow::End;
use super::log::Source;
use super::pattern::built_in;
use super::processes::Processes;
use super::ready::{Edit, HttpReply, Mode, Pending, Verdict};
use super::run::{Ending, Run, State};
use super::sentences;
use crate::process::sockets::{self, Holder};
use crate::text::shorten;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(inline)]
pub(super) enum Status {
    Started,
    Ready,
    Finished,
    Failed,
    Timeout,
}

/// The reply of `restart_process` and `wait_for_process`.
#[derive(Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct Outcome {
    status: Status,
    message: String,
    /// Milliseconds that the call took.
    duration: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    exit_code: Option<i32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    url: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    port: Option<u16>,
    #[serde(skip_serializing_if = "Option::is_none")]
    http_status: Option<u16>,
    #[serde(skip_serializing_if = "Option::is_none")]
    hint: Option<String>,
    /// The last 10 lines, and an error's own lines.
    logs: Vec<String>,
    /// Pass it as `since` to get only what happens after this reply.
    cursor: u64,
}

/// What the caller asked, and what else it is to be told.
pub(super) struct Call {
    pub(super) began: Instant,
    /// The cursor after which a rebuild was awaited.
    pub(super) since: Option<u64>,
    pub(super) notices: Vec<String>,
}

impl Outcome {
    /// Describes `end`. A failure is then taken as told, and the hook does not repeat it.
    pub(super) fn report(processes: &Processes, run: &Run, end: &End, call: Call) -> Self {
        let state = run.state();
        let (log, evidence) = (&state.log, state.evidence());
        let serving = state.ending.is_none().then_some(evidence);
        let reply = serving.and_then(|evidence| evidence.reply(Instant::now()));
        let Finding {
            status,
            said,
            mut hints,
        } = match end {
            End::Over(ending) => of_ending(ending, &state),
            End::Timeout => of_timeout(&state, call.since),
            End::Verdict(verdict, unbuilt) => {
                of_verdict(verdict, unbuilt.as_ref(), &state, reply, call.since)
            }
        };
        let went_wrong = matches!(status, Status::Failed | Status::Timeout);
        if went_wrong && let Some(busy) = busy_port(processes, run, &state) {
            hints.insert(0, busy);
        }
        hints.extend(call.notices.into_iter().chain(run.warnings.iter().cloned()));
        let from = call
            .since
            .filter(|&since| since < log.cursor())
            .unwrap_or(0);
        let cause = match end {
            End::Verdict(Verdict::Failed(failure), _) => failure.line(),
            _ => evidence.last_error(),
        };
        let outcome = Self {
            status,
            message: format!("Process '{}' {said}", run.name),
            duration: u64::try_from(call.began.elapsed().as_millis()).unwrap_or(u64::MAX),
            exit_code: match end {
                End::Over(Ending::Exited(exit)) => exit.code(),
                End::Over(Ending::Finished) => Some(0),
                _ => None,
            },
            url: serving.and_then(|evidence| evidence.url()),
            port: serving.and_then(|evidence| evidence.port()),
            http_status: reply.map(|reply| reply.status),
            hint: (!hints.is_empty()).then(|| shorten(&hints.join("\n"), 1_200)),
            logs: if went_wrong || reply.is_some_and(HttpReply::is_server_error) {
                log.tail_with_errors(from, cause)
            } else {
                log.tail(from)
            },
            cursor: log.cursor(),
        };
        drop(state);
        if status == Status::Failed {
            run.update(|state| state.reported = Some(state.failure_id()));
        }
        outcome
    }

    /// The reply for `dependent`, which was not started because of this outcome of `dependency`.
    pub(super) fn blocking(self, dependent: &str, dependency: &str, cursor: u64) -> Self {
        let next = format!(
            "The logs are those of '{dependency}'. Once that is up, call restart_process for '{dependent}' again."
        );
        Self {
            status: Status::Failed,
            message: format!(
                "Process '{dependent}' was not started, since it depends on '{dependency}'. {}",
                self.message
            ),
            exit_code: None,
            url: None,
            port: None,
            http_status: None,
            hint: Some(Vec::from_iter([next].into_iter().chain(self.hint)).join("\n")),
            cursor,
            ..self
        }
    }

    pub(super) fn status(&self) -> Status {
        self.status
    }
}

struct Finding {
    status: Status,
    /// What follows the process's name in the message.
    said: String,
    hints: Vec<String>,
}

impl Finding {
    fn new(status: Status, said: impl Into<String>) -> Self {
        Self {
            status,
            said: said.into(),
            hints: Vec::new(),
        }
    }

    fn hint(mut self, hint: impl Into<String>) -> Self {
        self.hints.push(hint.into());
        self
    }
}

fn of_verdict(
    verdict: &Verdict,
    unbuilt: Option<&Edit>,
    state: &State,
    reply: Option<&HttpReply>,
    since: Option<u64>,
) -> Finding {
    let mut finding = match verdict {
        Verdict::Failed(failure) => Finding::new(Status::Failed, sentences::failure(failure))
            .hint(sentences::way_out(failure)),
        Verdict::Ready => of_ready(state, reply, since),
        Verdict::Unjudged | Verdict::Pending(_) => return of_unjudged(state, since),
    };
    if let Some(Edit { file, .. }) = unbuilt {
        finding = finding.hint(format!(
            "{} has changed since it started, and no rebuild has followed. If the process uses \
             that file, call restart_process.",
            file.display()
        ));
    }
    finding
}

fn of_ready(state: &State, reply: Option<&HttpReply>, since: Option<u64>) -> Finding {
    let evidence = state.evidence();
    if let Some(reply) = reply.filter(|reply| reply.is_server_error()) {
        let said = sentences::server_error(reply, evidence.last_error());
        return Finding::new(Status::Ready, said).hint(sentences::FIX_AND_WAIT);
    }
    let is_rebuild = since.is_some() && state.judge.has_rebuilt();
    let said = match (reply, &evidence.served_ports()[..]) {
        (Some(reply), _) if is_rebuild => format!("rebuilt, and answers {reply}"),
        _ if is_rebuild => "rebuilt".to_owned(),
        (_, []) => "is ready".to_owned(),
        (_, ports) => format!("is ready on {}", sentences::ports(ports)),
    };
    let mut finding = Finding::new(Status::Ready, said);
    finding
        .hints
        .extend(evidence.caveats().iter().map(sentences::caveat));
    finding
}

fn of_unjudged(state: &State, since: Option<u64>) -> Finding {
    if since.is_some() && state.evidence().needs_browser() {
        let caveats = state.evidence().caveats();
        let mut finding = Finding::new(Status::Started, "is up, but the edit could not be checked");
        finding.hints.extend(caveats.iter().map(sentences::caveat));
        return finding;
    }
    if since.is_some() {
        let said = "printed more, but nothing says whether that is a good rebuild";
        return Finding::new(Status::Started, said)
            .hint("Read the logs, or set ready.pattern and ready.failPattern.");
    }
    Finding::new(Status::Started, "started").hint(match state.checks().mode {
        Mode::Off => "Readiness is not checked. Check logs with get_process_logs in a few seconds.",
        Mode::Unrecognised => "Call wait_for_process to wait until it listens, finishes or fails.",
        _ => {
            "It has printed no error, and opened no port so far. If it is a server, go on with \
             wait_for_process. If not, set ready.pattern to a line that it prints."
        }
    })
}

fn of_ending(ending: &Ending, state: &State) -> Finding {
    let said = sentences::ending(ending, state);
    let failed = Finding::new(Status::Failed, &said);
    match ending {
        Ending::Finished => Finding::new(Status::Finished, said),
        Ending::NotSpawned { hint, .. } => failed.hint(hint),
        Ending::Exited(exit) if exit.success() && state.checks().expects_server() => failed.hint(
            "It ended without an error, but was expected to keep running. If it is meant to end, \
             set \"ready\": {\"exit\": true}.",
        ),
        Ending::Exited(exit) if exit.success() && state.evidence().lacks_pattern() => {
            failed.hint(sentences::unmet(&Pending::Pattern, state.evidence()) + ".")
        }
        Ending::Exited(_) => failed,
        Ending::Stopped => failed.hint("Start it with restart_process."),
        Ending::Superseded => failed.hint("Call wait_for_process to follow the newer run."),
    }
}

fn of_timeout(state: &State, since: Option<u64>) -> Finding {
    const GO_ON: &str = "The process is running: check the logs, or go on with wait_for_process.";
    let evidence = state.evidence();
    let pending = match (state.judge.verdict(), since) {
        (Verdict::Pending(pending), _) => pending,
        (_, Some(_)) => return of_no_rebuild(state),
        (Verdict::Unjudged, None) => &Pending::Port(None),
        (_, None) => {
            let reason = "A file has just changed, or the server has yet to answer again";
            return Finding::new(Status::Timeout, "is running, but its state is unclear")
                .hint(format!("{reason}. {GO_ON}"));
        }
    };
    let said = if evidence.was_ready {
        "is running, but is no longer ready"
    } else {
        "started but ready state unclear"
    };
    let mut finding = Finding::new(Status::Timeout, said)
        .hint(format!("{}. {GO_ON}", sentences::unmet(pending, evidence)));
    if let Some(line) = evidence.last_error() {
        finding = finding.hint(format!("Its last error was: {}", sentences::quote(line)));
    }
    let prompt = state
        .log
        .unfinished_text()
        .filter(|text| text.ends_with([':', '>', '?', ']', ')']));
    finding.hints.extend(prompt.map(sentences::possible_prompt));
    finding
}

fn of_no_rebuild(state: &State) -> Finding {
    let advice = if state.evidence().compiles_on_request() {
        "It compiles only what is requested. To check the page that you edited, call \
         wait_for_process with its path."
    } else if state.evidence().has_known_watcher() {
        "Its watcher may not cover the file that you edited. To run the new code anyway, call \
         restart_process."
    } else {
        "It may not watch its files at all. To run the new code, call restart_process."
    };
    let finding = Finding::new(Status::Timeout, "is running, but no rebuild was seen").hint(
        format!("Nothing since that cursor shows a rebuild. {advice}"),
    );
    match sentences::problem(state) {
        Some(problem) => finding.hint(format!("Before that, it {problem}")),
        None => finding,
    }
}

/// Names the holder of a port that the run could not have.
fn busy_port(processes: &Processes, run: &Run, state: &State) -> Option<String> {
    static IN_USE: LazyLock<Regex> = LazyLock::new(|| {
        built_in(r"(?i-u)EADDRINUSE|\bin use\b|already allocated|only one usage of each socket")
    });
    static NUMBER: LazyLock<Regex> =
        LazyLock::new(|| built_in(r"(?i-u)(?:port |:|', )([0-9]{2,5})\b"));
    let printed = state
        .log
        .lines_from(0)
        .rev()
        .take(100)
        .filter(|line| line.source != Source::System);
    let complaints = Vec::from_iter(printed.filter(|line| IN_USE.is_match(&line.text)));
    let numbers = complaints
        .iter()
        .flat_map(|line| NUMBER.captures_iter(&line.text));
    let mut ports = Vec::from_iter(numbers.filter_map(|found| found[1].parse().ok()));
    match &complaints[..] {
        [] => ports.extend(state.checks().port),
        // A framework that moved to a free port has no quarrel with the holder of the first.
        _ if state.evidence().was_ready && state.evidence().port().is_some() => return None,
        _ => ports.extend(state.evidence().wanted_ports()),
    }
    let own = run.pids();
    let (port, holder) =
        ports
            .into_iter()
            .take(8)
            .find_map(|port| match sockets::holder(port)? {
                Holder::Pid(pid) if own.contains(&pid) => None,
                holder => Some((port, holder)),
            })?;
    let holds = |run: &Arc<Run>| run.pids().into_iter().any(|pid| holder == Holder::Pid(pid));
    let owner = processes.runs().into_iter().find(holds);
    Some(sentences::busy_port(
        port,
        holder,
        owner.as_ref().map(|run| &*run.name),
    ))
}
