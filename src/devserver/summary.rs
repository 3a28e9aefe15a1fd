//! The present state of one process in a line, for `list_processes` and `status`.

use std::fmt;
use std::time::Instant;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::ready::{Mode, Verdict};
use super::run::{Ending, Run};
use super::sentences;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(inline)]
pub(crate) enum RunPhase {
    Running,
    Stopping,
    #[default]
    Stopped,
    Error,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(inline)]
pub(crate) struct Summary {
    pub(crate) name: String,
    pub(crate) state: RunPhase,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) pid: Option<u32>,
    /// Its readiness, how it ended, or what is wrong with its settings.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) detail: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    url: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    port: Option<u16>,
}

impl Summary {
    pub(super) fn stopped(name: &str) -> Self {
        Self {
            name: name.to_owned(),
            ..Self::default()
        }
    }

    pub(super) fn of(run: &Run) -> Self {
        let state = run.state();
        let evidence = state.evidence();
        let (phase, detail) = match (&state.ending, &state.judge.verdict) {
            (Some(Ending::NotSpawned { error, .. }), _) => (RunPhase::Error, Some(error.clone())),
            (Some(Ending::Finished), _) => (RunPhase::Stopped, Some("finished".to_owned())),
            (Some(Ending::Exited(exit)), _) => {
                (RunPhase::Stopped, Some(format!("ended with {exit}")))
            }
            (Some(_), _) if run.is_gone() => (RunPhase::Stopped, None),
            (Some(_), _) => (RunPhase::Stopping, None),
            (None, _) if state.exiting => (RunPhase::Stopping, None),
            (None, Verdict::Unjudged) => (RunPhase::Running, None),
            // It may be a worker, which never shows that it is ready.
            (None, Verdict::Pending(_))
                if state.checks().mode == Mode::Unrecognised && !evidence.was_ready =>
            {
                (RunPhase::Running, None)
            }
            (None, Verdict::Pending(_)) => (RunPhase::Running, Some("not ready".to_owned())),
            (None, Verdict::Failed(failure)) => (
                RunPhase::Running,
                Some(format!(
                    "failed: it {}",
                    sentences::failure(failure, &state.log)
                )),
            ),
            (None, Verdict::Ready) => match evidence.reply(Instant::now()) {
                Some(reply) if reply.is_server_error() => {
                    (RunPhase::Running, Some(format!("up, but answers {reply}")))
                }
                _ => (RunPhase::Running, Some("ready".to_owned())),
            },
        };
        let mut summary = Self {
            state: phase,
            detail,
            ..Self::stopped(&run.name)
        };
        if matches!(phase, RunPhase::Running | RunPhase::Stopping) {
            summary.pid = run.pid();
        }
        if phase == RunPhase::Running {
            (summary.port, summary.url) = evidence.address();
        }
        summary
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let phase = match self.state {
            RunPhase::Running => "running",
            RunPhase::Stopping => "stopping",
            RunPhase::Stopped => "stopped",
            RunPhase::Error => "error",
        };
        write!(f, "{}: {phase}", self.name)?;
        if let Some(pid) = self.pid {
            write!(f, " (PID: {pid})")?;
        }
        if let Some(detail) = &self.detail {
            write!(f, " - {detail}")?;
        }
        match (&self.url, self.port) {
            (Some(url), _) => write!(f, " - {url}"),
            (None, Some(port)) => write!(f, " - port {port}"),
            (None, None) => Ok(()),
        }
    }
}
