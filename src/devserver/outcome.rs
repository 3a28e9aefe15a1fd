//! The reply to a restart or a wait: what came of it, why, and what to do next.

use std::time::Instant;

use schemars::JsonSchema;
use serde::Serialize;

use super::busy_port;
use super::processes::DevProcesses;
use super::ready::{Breakage, Conclusion, HttpReply, Judge, Mode, Ruling, Unmet};
use super::run::{Ending, Run, RunState};
use super::sentences::{self, ANSWER_PROMPT};
use crate::text::shorten;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(inline)]
pub(super) enum ReplyStatus {
    Started,
    Ready,
    Finished,
    Failed,
    Timeout,
}

impl ReplyStatus {
    pub(super) fn went_wrong(self) -> bool {
        matches!(self, Self::Failed | Self::Timeout)
    }
}

/// The reply of `restart_process` and `wait_for_process`.
#[derive(Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct WaitReply {
    pub(super) status: ReplyStatus,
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

impl WaitReply {
    /// Describes the `end` of a call that `began` then, with the lines from `since` on and the
    /// `notices` that it gathered. A failure is then taken as told, and the hook does not repeat it.
    pub(super) fn report(
        processes: &DevProcesses,
        run: &Run,
        end: Option<Conclusion>,
        (began, since): (Instant, Option<u64>),
        notices: &[String],
    ) -> Self {
        let (state, mut hints) = (run.state(), Vec::new());
        let (judge, log) = (&state.judge, &state.judge.log);
        let serving = state.ending.is_none().then_some(judge);
        let reply = serving.and_then(|judge| judge.reply(Instant::now()));
        let (status, said) = match &state.ending {
            Some(ending) => of_ending(ending, judge, &mut hints),
            None => of_conclusion(&end.unwrap_or_default(), &state, reply, &mut hints),
        };
        let has_error = status.went_wrong()
            || (status == ReplyStatus::Finished && judge.final_error().is_some());
        if has_error {
            hints.splice(..0, busy_port::hint(run, &processes.runs()));
        }
        hints.extend(notices.iter().chain(&run.process.warnings).cloned());
        let from = since.filter(|&since| since < log.cursor).unwrap_or(0);
        let cause = match judge.verdict.breakage() {
            Some(Breakage::Error(line) | Breakage::Crash(line)) => Some(line),
            _ => judge.last_error(),
        };
        let (port, url) = serving.map(Judge::address).unwrap_or_default();
        let outcome = Self {
            status,
            message: format!("Process '{}' {said}", run.name),
            duration: u64::try_from(began.elapsed().as_millis()).unwrap_or(u64::MAX),
            exit_code: match &state.ending {
                Some(Ending::Exited(exit)) => exit.code(),
                Some(Ending::Finished) => Some(0),
                _ => None,
            },
            url,
            port,
            http_status: reply.map(|reply| reply.status),
            hint: (!hints.is_empty()).then(|| shorten(&hints.join("\n"), 1_200)),
            logs: match has_error || reply.is_some_and(HttpReply::is_server_error) {
                true => log.tail_with_errors(from, cause),
                false => log.tail(from),
            },
            cursor: log.cursor,
        };
        drop(state);
        if status == ReplyStatus::Failed {
            run.update(|state, _| state.reported = Some(state.failure_id()));
        }
        outcome
    }

    /// The reply for `dependent`, which was not started because of this outcome of `dependency`.
    pub(super) fn blocking(self, dependent: &str, dependency: &str, cursor: u64) -> Self {
        let next = format!(
            "The logs are those of '{dependency}'. Once that is up, call restart_process for '{dependent}' again."
        );
        Self {
            status: ReplyStatus::Failed,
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
}

/// The status, and what follows the process's name in the message.
type Headline = (ReplyStatus, String);

fn of_conclusion(
    conclusion: &Conclusion,
    state: &RunState,
    reply: Option<&HttpReply>,
    hints: &mut Vec<String>,
) -> Headline {
    let judge = &state.judge;
    let mut of_breakage = |status, breakage: &Breakage| {
        hints.push(sentences::way_out(breakage).to_owned());
        (status, sentences::breakage(breakage, &judge.log))
    };
    let (status, mut said) = match (&conclusion.verdict, reply) {
        (None | Some(Ruling::Pending(_)), _) => return of_timeout(conclusion, state, hints),
        (Some(Ruling::Failed(breakage)), _) => of_breakage(ReplyStatus::Failed, breakage),
        (Some(Ruling::Unjudged), _) => {
            hints.push(sentences::unjudged(judge.checks.mode).to_owned());
            let said = match conclusion.has_rebuilt {
                Some(_) => "runs, but nothing says whether a rebuild went well",
                None => "started",
            };
            return (ReplyStatus::Started, said.to_owned());
        }
        (Some(Ruling::Ready), Some(reply)) if reply.is_server_error() => {
            let breakage = Breakage::Http(reply.clone(), judge.last_error().cloned());
            of_breakage(ReplyStatus::Ready, &breakage)
        }
        (Some(Ruling::Ready), _) => {
            hints.extend(judge.caveats());
            let is_rebuild = conclusion.has_rebuilt == Some(true) && judge.is_rebuilt();
            let said = match (reply, &judge.served_ports()[..]) {
                (Some(reply), _) if is_rebuild => format!("rebuilt, and answers {reply}"),
                _ if is_rebuild => "rebuilt".to_owned(),
                (_, []) => "is ready".to_owned(),
                (_, ports) => format!("is ready on {}", sentences::ports(ports)),
            };
            (ReplyStatus::Ready, said)
        }
    };
    let saw_none = conclusion.has_rebuilt == Some(false);
    if let Some(file) = &conclusion.unbuilt {
        hints.push(format!(
            "{} has changed since it started, and no rebuild has followed. If the process reads \
             that file only at its start, call restart_process.",
            file.display()
        ));
    } else if saw_none && !judge.needs_browser() {
        hints.push(sentences::no_rebuild(judge).to_owned());
    }
    if saw_none {
        said += ". No rebuild was seen";
    }
    (status, said)
}

fn of_timeout(conclusion: &Conclusion, state: &RunState, hints: &mut Vec<String>) -> Headline {
    const GO_ON: &str = "The process is running: check the logs, or go on with wait_for_process.";
    let judge = &state.judge;
    let (said, unmet) = match &state.judge.verdict {
        Ruling::Pending(pending) if judge.was_ready => {
            ("is running, but is no longer ready", pending)
        }
        Ruling::Pending(pending) => ("started but ready state unclear", pending),
        _ if conclusion.has_rebuilt == Some(false) => {
            hints.push(sentences::no_rebuild(judge).to_owned());
            hints.extend(sentences::problem(state).map(|it| format!("Before that, it {it}")));
            let said = "is running, but no rebuild was seen";
            return (ReplyStatus::Timeout, said.to_owned());
        }
        Ruling::Unjudged => ("started but ready state unclear", &Unmet::Port(None)),
        _ => ("is running, but its state is unclear", &Unmet::Settle),
    };
    hints.push(format!("{}. {GO_ON}", sentences::unmet(unmet, judge)));
    let error = judge.last_error().map(|line| judge.log.quote(line));
    hints.extend(error.map(|error| format!("Its last error was: {error}")));
    if let Some(line) = judge.log.unfinished.last()
        && line.text.ends_with([':', '>', '?', ']', ')'])
    {
        let text = shorten(&line.text, 200);
        hints.push(format!(
            "Its last output, {text:?}, may be a prompt that waits for input. {ANSWER_PROMPT}"
        ));
    }
    (ReplyStatus::Timeout, said.to_owned())
}

fn of_ending(ending: &Ending, judge: &Judge, hints: &mut Vec<String>) -> Headline {
    let said = sentences::ending(ending, judge);
    hints.extend(match ending {
        Ending::Finished => return (ReplyStatus::Finished, said),
        Ending::NotSpawned(why) => Some(why.hint.clone()),
        Ending::Exited(exit) if exit.success() && judge.checks.mode != Mode::Exit => Some(
            "It exited with status 0, but was expected to keep running. If it is meant to end, \
             set \"ready\": {\"exit\": true}."
                .to_owned(),
        ),
        Ending::Exited(exit) => (exit.success() && judge.lacks_pattern)
            .then(|| sentences::unmet(&Unmet::Pattern, judge) + "."),
        Ending::Stopped => Some("Start it with restart_process.".to_owned()),
        Ending::Superseded => Some("Call wait_for_process to follow the newer run.".to_owned()),
    });
    (ReplyStatus::Failed, said)
}
