//! Puts what came of a wait into words.

use std::time::Instant;

use schemars::JsonSchema;
use serde::Serialize;

use super::follow::End;
use super::probe;
use super::ready::{Evidence, HttpReply, Verdict};
use super::run::{Ending, Run};
use crate::text::shorten;

const STILL_RUNNING: &str = "It is still running, and the logs show the error. Mend it, then call \
    wait_for_process with this cursor as since, or restart_process.";

#[derive(Clone, Copy, Debug, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(inline)]
pub(super) enum Status {
    Started,
    Ready,
    Failed,
    Timeout,
}

/// The reply of `restart_process` and `wait_for_process`.
#[derive(Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct Outcome {
    pub(super) status: Status,
    message: String,
    /// Milliseconds that the call took.
    duration: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    exit_code: Option<i32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    url: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    http_status: Option<u16>,
    #[serde(skip_serializing_if = "Option::is_none")]
    hint: Option<String>,
    /// The last 10 lines, and an error's own lines.
    logs: Vec<String>,
    /// Pass it as `since` to get only what happens after this reply.
    cursor: u64,
}

impl Outcome {
    /// Describes `end`, for a call that began at `called`.
    pub(super) fn new(run: &Run, end: &End, since: Option<u64>, called: Instant) -> Self {
        let state = run.state();
        let (log, evidence) = (&state.log, &state.evidence);
        let fresh = evidence
            .answer
            .as_ref()
            .filter(|answer| answer.asked >= called);
        let http = fresh.and_then(|answer| answer.http.as_ref());
        let Finding { status, said, hint } = match end {
            End::Over(ending) => Finding::of_ending(ending),
            End::Timeout => Finding::of_timeout(run, since.is_some()),
            End::Verdict(verdict) => Finding::of_verdict(*verdict, evidence, http, since.is_some()),
        };
        let hints = Vec::from_iter(hint.iter().chain(&run.warnings).map(String::as_str));
        let from = since.filter(|&since| since < log.cursor()).unwrap_or(0);
        let went_wrong = matches!(status, Status::Failed | Status::Timeout)
            || http.is_some_and(HttpReply::is_server_error);
        Self {
            status,
            message: format!("Process '{}' {said}", run.name),
            duration: u64::try_from(called.elapsed().as_millis()).unwrap_or(u64::MAX),
            exit_code: match end {
                End::Over(Ending::Exited(exit)) => exit.code(),
                _ => None,
            },
            url: probe::url(run),
            http_status: http.map(|http| http.status),
            hint: (!hints.is_empty()).then(|| shorten(&hints.join("\n"), 1_000)),
            logs: if went_wrong {
                log.tail_with_errors(from, evidence.culprit())
            } else {
                log.tail(from)
            },
            cursor: log.cursor(),
        }
    }
}

struct Finding {
    status: Status,
    /// What follows the process's name in the message.
    said: String,
    hint: Option<String>,
}

impl Finding {
    fn new(status: Status, said: impl Into<String>) -> Self {
        Self {
            status,
            said: said.into(),
            hint: None,
        }
    }

    fn hint(mut self, hint: impl Into<String>) -> Self {
        self.hint = Some(hint.into());
        self
    }

    fn of_verdict(
        verdict: Verdict,
        evidence: &Evidence,
        http: Option<&HttpReply>,
        rebuild: bool,
    ) -> Self {
        match (verdict, http) {
            (Verdict::Unjudged, _) if rebuild => {
                let said = "printed more, but nothing says whether that is a good rebuild";
                Self::new(Status::Started, said)
                    .hint("Read the logs, or set ready.pattern and ready.failPattern.")
            }
            (Verdict::Unjudged, _) => Self::new(Status::Started, "started").hint(
                "Readiness is not checked. Check logs with get_process_logs in a few seconds.",
            ),
            (Verdict::Failed, _) => {
                let line = evidence.culprit().map_or("", |entry| entry.text.trim());
                let said = format!("reported an error: {}", shorten(line, 300));
                Self::new(Status::Failed, said).hint(STILL_RUNNING)
            }
            (Verdict::ServerError, Some(http)) => {
                Self::new(Status::Failed, format!("is up, but answers {http}")).hint(STILL_RUNNING)
            }
            (_, Some(http)) if http.is_server_error() => {
                Self::new(Status::Ready, format!("is up, but answers {http}")).hint(STILL_RUNNING)
            }
            (_, Some(http)) if rebuild => {
                Self::new(Status::Ready, format!("rebuilt, and answers {http}"))
            }
            _ if rebuild => Self::new(Status::Ready, "rebuilt"),
            _ => Self::new(Status::Ready, "is ready"),
        }
    }

    fn of_ending(ending: &Ending) -> Self {
        let failed = |said: &str| Self::new(Status::Failed, said);
        match ending {
            Ending::NotSpawned { error, hint } => {
                failed(&format!("could not be started. {error}")).hint(hint)
            }
            Ending::Exited(exit) if exit.success() => failed(&format!(
                "exited unexpectedly, with {exit}"
            ))
            .hint("It ended without an error, but a dev process is expected to keep running."),
            Ending::Exited(exit) => failed(&format!("exited unexpectedly, with {exit}")),
            Ending::Stopped => failed("was stopped").hint("Start it with restart_process."),
            Ending::Superseded => failed("was superseded by another restart")
                .hint("Call wait_for_process to follow the newer run."),
        }
    }

    fn of_timeout(run: &Run, rebuild: bool) -> Self {
        let (said, reason) = if rebuild {
            let reason = "Nothing since that cursor shows a finished rebuild";
            ("is running, but no rebuild was seen", reason.to_owned())
        } else {
            ("started but ready state unclear", unmet_check(run))
        };
        Self::new(Status::Timeout, said).hint(format!(
            "{reason}. The process is running: check the logs, or go on with wait_for_process."
        ))
    }
}

/// Says which check does not hold, since a wait that ends without a word cannot be mended.
fn unmet_check(run: &Run) -> String {
    let evidence = &run.state().evidence;
    if let Some(pattern) = evidence.missing_pattern() {
        return format!("No line has matched /{pattern}/");
    }
    let Some(question) = &evidence.checks.start_probe else {
        return "Its delay has not passed".to_owned();
    };
    let own = probe::ports(run);
    match question.port.filter(|port| !own.contains(port)) {
        Some(port) if probe::is_taken(port) => format!(
            "Port {port} is held by a process that this run did not start \
             (for a container, use ready.pattern)"
        ),
        _ if own.is_empty() => "It is not listening on any port".to_owned(),
        Some(port) => format!("It listens on {own:?}, not on {port}"),
        None if evidence.answer.is_none() => {
            format!(
                "It listens on {own:?}, but has not answered HTTP, or only with 502, 503 or 504"
            )
        }
        None => "Its delay has not passed, or it has stopped answering".to_owned(),
    }
}
