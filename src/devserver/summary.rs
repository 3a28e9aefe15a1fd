//! The present state of one process in a line, for `list_processes` and `status`.

use std::fmt;
use std::time::Instant;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::ready::{Judge, Mode, Ruling};
use super::run::{Ending, Life, Run};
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
        let (judge, mut summary) = (&state.judge, Self::stopped(&run.name));
        summary.state = match (&state.ending, state.life) {
            (Some(Ending::NotSpawned(_)), _) => RunPhase::Error,
            (None, Life::Running | Life::Detached) => RunPhase::Running,
            (Some(Ending::Finished | Ending::Exited(_)), _) => RunPhase::Stopped,
            (_, Life::Ending) => RunPhase::Stopping,
            _ => RunPhase::Stopped,
        };
        summary.detail = match &state.ending {
            Some(Ending::NotSpawned(why)) => Some(why.to_string()),
            Some(Ending::Finished) => Some("finished".to_owned()),
            Some(Ending::Exited(exit)) => Some(format!("ended with {exit}")),
            _ => None,
        };
        summary.pid = run.pid().filter(|_| summary.state != RunPhase::Stopped);
        if summary.state == RunPhase::Running {
            (summary.detail, (summary.port, summary.url)) = (readiness(judge), judge.address());
        }
        summary
    }
}

fn readiness(judge: &Judge) -> Option<String> {
    // An unknown command may be a worker, which never shows that it is ready.
    let may_be_worker = judge.checks.mode == Mode::Unrecognised && !judge.was_ready;
    Some(match (&judge.verdict, judge.reply(Instant::now())) {
        (Ruling::Unjudged, _) => return None,
        (Ruling::Pending(_), _) if may_be_worker => return None,
        (Ruling::Pending(_), _) => "not ready".to_owned(),
        (Ruling::Failed(it), _) => format!("failed: it {}", sentences::breakage(it, &judge.log)),
        (_, Some(reply)) if reply.is_server_error() => format!("up, but answers {reply}"),
        (Ruling::Ready, _) => "ready".to_owned(),
    })
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let phase = format!("{:?}", self.state).to_lowercase();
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
