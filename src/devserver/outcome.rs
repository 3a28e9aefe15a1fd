//! Waits on a run, and puts what came of it into words.

use std::time::{Duration, Instant};

use schemars::JsonSchema;
use serde::Serialize;
use tokio::time::sleep_until;

use super::log::shorten;
use super::probe;
use super::ready::{Step, Verdict, Wait};
use super::run::{Ending, Run};

/// Time for a socket that is up to answer.
const GLANCE: Duration = Duration::from_millis(150);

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

/// How a wait ended.
pub(super) enum End {
    Verdict(Verdict),
    Over(Ending),
    Timeout,
}

/// Waits for `run` to be ready or, from the cursor `since`, to rebuild.
pub(super) async fn wait(run: &Run, since: Option<u64>, limit: Duration) -> End {
    let wait = Wait::new(&run.state().evidence, since, Instant::now());
    // A socket that has answered before is given the time to do so again.
    if since.is_none() && run.state().evidence.answer.is_some() {
        return follow(run, wait, limit.max(GLANCE)).await;
    }
    follow(run, wait, limit).await
}

/// The readiness of `run`, taking an earlier answer from its socket as still good.
pub(super) async fn glance(run: &Run) -> End {
    let (wait, step) = {
        let evidence = &run.state().evidence;
        let wait = Wait::new(evidence, None, evidence.started);
        let step = wait.step(evidence, Instant::now());
        (wait, step)
    };
    follow(
        run,
        wait,
        if step == Step::Probe {
            GLANCE
        } else {
            Duration::ZERO
        },
    )
    .await
}

async fn follow(run: &Run, wait: Wait, limit: Duration) -> End {
    let deadline = Instant::now() + limit;
    let mut changes = run.changes();
    let mut probing = None;
    loop {
        let now = Instant::now();
        let step = {
            let state = changes.borrow_and_update();
            if let Some(ending) = &state.ending {
                return End::Over(ending.clone());
            }
            match state.exiting {
                true => Step::Pause(None),
                false => wait.step(&state.evidence, now),
            }
        };
        let wake = match step {
            Step::Done(verdict) => return End::Verdict(verdict),
            Step::Gather(_, verdict) if now >= deadline => return End::Verdict(verdict),
            _ if now >= deadline => return End::Timeout,
            Step::Gather(time, _) | Step::Pause(Some(time)) => time.min(deadline),
            Step::Pause(None) => deadline,
            Step::Probe => {
                if probing.is_none() {
                    let question = wait.probe(&run.state().evidence);
                    probing =
                        question.map(|question| Box::pin(probe::until_answered(run, question)));
                }
                deadline
            }
        };
        tokio::select! {
            Some(answer) = async { Some(probing.as_mut()?.await) } => {
                probing = None;
                run.update(|state| state.evidence.record(answer));
            }
            _ = changes.changed() => {}
            () = sleep_until(wake.into()) => {}
        }
    }
}

impl Outcome {
    /// Describes `end`, for a call that began at `called`.
    pub(super) fn new(run: &Run, end: &End, since: Option<u64>, called: Instant) -> Self {
        let state = run.state();
        let (log, evidence) = (&state.log, &state.evidence);
        let answer = evidence
            .answer
            .as_ref()
            .filter(|answer| answer.asked >= called);
        let http = answer.and_then(|answer| answer.http.as_ref());
        let server_error = http.filter(|(status, _)| *status >= 500);
        let rebuild = since.is_some();
        let (status, said, hint) = match end {
            End::Over(ending) => describe_ending(ending),
            End::Timeout => describe_timeout(run, rebuild),
            End::Verdict(Verdict::Unjudged) if rebuild => (
                Status::Started,
                "printed more, but nothing says whether that is a good rebuild".to_owned(),
                Some("Read the logs, or set ready.pattern and ready.failPattern.".to_owned()),
            ),
            End::Verdict(Verdict::Unjudged) => (
                Status::Started,
                "started".to_owned(),
                Some(
                    "Readiness is not checked. Check logs with get_process_logs in a few seconds."
                        .to_owned(),
                ),
            ),
            End::Verdict(Verdict::Failed) => {
                let line = evidence.culprit().map_or("", |entry| entry.text.trim());
                let said = format!("reported an error: {}", shorten(line, 300));
                (Status::Failed, said, Some(STILL_RUNNING.to_owned()))
            }
            End::Verdict(verdict) => match (server_error, http) {
                (Some((code, path)), _) => (
                    if *verdict == Verdict::Ready {
                        Status::Ready
                    } else {
                        Status::Failed
                    },
                    format!("is up, but answers HTTP {code} for {}", shorten(path, 300)),
                    Some(STILL_RUNNING.to_owned()),
                ),
                (None, Some((code, path))) if rebuild => (
                    Status::Ready,
                    format!("rebuilt, and answers HTTP {code} for {path}"),
                    None,
                ),
                _ if rebuild => (Status::Ready, "rebuilt".to_owned(), None),
                _ => (Status::Ready, "is ready".to_owned(), None),
            },
        };
        let from = since.filter(|&since| since < log.cursor()).unwrap_or(0);
        let hints = Vec::from_iter(hint.iter().chain(&run.warnings).map(String::as_str));
        Self {
            status,
            message: format!("Process '{}' {said}", run.name),
            duration: u64::try_from(called.elapsed().as_millis()).unwrap_or(u64::MAX),
            exit_code: match end {
                End::Over(Ending::Exited(exit)) => exit.code(),
                _ => None,
            },
            url: url(run),
            http_status: http.map(|(status, _)| *status),
            hint: (!hints.is_empty()).then(|| shorten(&hints.join("\n"), 1_000)),
            logs: match matches!(status, Status::Failed | Status::Timeout) || server_error.is_some()
            {
                true => log.tail_with_errors(from, evidence.culprit()),
                false => log.tail(from),
            },
            cursor: log.cursor(),
        }
    }
}

const STILL_RUNNING: &str = "It is still running, and the logs show the error. Mend it, then call \
    wait_for_process with this cursor as since, or restart_process.";

/// Where `run` serves, if it is running.
pub(super) fn url(run: &Run) -> Option<String> {
    let state = run.state();
    if state.ending.is_some() {
        return None;
    }
    let answered = state
        .evidence
        .answer
        .as_ref()
        .and_then(|answer| answer.url.clone());
    answered.or_else(|| probe::announced_url(run))
}

fn describe_ending(ending: &Ending) -> (Status, String, Option<String>) {
    let (said, hint) = match ending {
        Ending::NotSpawned { error, hint } => {
            (format!("could not be started. {error}"), Some(&**hint))
        }
        Ending::Exited(exit) if exit.success() => (
            format!("exited unexpectedly, with {exit}"),
            Some("It ended without an error, but a dev process is expected to keep running."),
        ),
        Ending::Exited(exit) => (format!("exited unexpectedly, with {exit}"), None),
        Ending::Stopped => (
            "was stopped".to_owned(),
            Some("Start it with restart_process."),
        ),
        Ending::Superseded => (
            "was superseded by another restart".to_owned(),
            Some("Call wait_for_process to follow the newer run."),
        ),
    };
    (Status::Failed, said, hint.map(str::to_owned))
}

/// Says which check is not met, since a wait that ends without a word cannot be mended.
fn describe_timeout(run: &Run, rebuild: bool) -> (Status, String, Option<String>) {
    let evidence = &run.state().evidence;
    let own = probe::ports(run);
    let unanswered = evidence.checks.start_probe.as_ref();
    let reason = match (
        evidence.missing_pattern(),
        unanswered.map(|probe| probe.port),
    ) {
        _ if rebuild => "Nothing since that cursor shows a finished rebuild".to_owned(),
        (Some(pattern), _) => format!("No line has matched /{pattern}/"),
        (_, Some(Some(port))) if !own.contains(&port) && probe::is_taken(port) => format!(
            "Port {port} is held by a process that this run did not start \
             (for a container, use ready.pattern)"
        ),
        (_, Some(_)) if own.is_empty() => "It is not listening on any port".to_owned(),
        (_, Some(Some(port))) if !own.contains(&port) => {
            format!("It listens on {own:?}, not on {port}")
        }
        (_, Some(_)) if evidence.answer.is_none() => {
            format!(
                "It listens on {own:?}, but has not answered HTTP, or only with 502, 503 or 504"
            )
        }
        _ => "Its delay has not passed, or it has stopped answering".to_owned(),
    };
    let said = match rebuild {
        true => "is running, but no rebuild was seen",
        false => "started but ready state unclear",
    };
    let hint = format!(
        "{reason}. The process is running: check the logs, or go on with wait_for_process."
    );
    (Status::Timeout, said.to_owned(), Some(hint))
}
