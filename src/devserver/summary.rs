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
pub(crate) enum Phase {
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
    pub(crate) state: Phase,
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
        let (phase, detail) = match (&state.ending, state.judge.verdict()) {
            (Some(Ending::NotSpawned { error, .. }), _) => (Phase::Error, Some(error.clone())),
            (Some(Ending::Finished), _) => (Phase::Stopped, Some("finished".to_owned())),
            (Some(Ending::Exited(exit)), _) => (Phase::Stopped, Some(format!("ended with {exit}"))),
            (Some(_), _) if run.is_gone() => (Phase::Stopped, None),
            (Some(_), _) => (Phase::Stopping, None),
            (None, _) if state.exiting => (Phase::Stopping, None),
            (None, Verdict::Unjudged) => (Phase::Running, None),
            // It may be a worker, which never shows that it is ready.
            (None, Verdict::Pending(_))
                if state.checks().mode == Mode::Unrecognised && !evidence.was_ready =>
            {
                (Phase::Running, None)
            }
            (None, Verdict::Pending(_)) => (Phase::Running, Some("not ready".to_owned())),
            (None, Verdict::Failed(failure)) => (
                Phase::Running,
                Some(format!("failed: it {}", sentences::failure(failure))),
            ),
            (None, Verdict::Ready) => match evidence.reply(Instant::now()) {
                Some(reply) if reply.is_server_error() => {
                    (Phase::Running, Some(format!("up, but answers {reply}")))
                }
                _ => (Phase::Running, Some("ready".to_owned())),
            },
        };
        let mut summary = Self {
            state: phase,
            detail,
            ..Self::stopped(&run.name)
        };
        if matches!(phase, Phase::Running | Phase::Stopping) {
            summary.pid = run.pid();
        }
        if phase == Phase::Running {
            (summary.url, summary.port) = (evidence.url(), evidence.port());
        }
        summary
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let phase = match self.state {
            Phase::Running => "running",
            Phase::Stopping => "stopping",
            Phase::Stopped => "stopped",
            Phase::Error => "error",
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
