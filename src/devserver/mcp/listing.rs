//! The answer of `list_processes`.

use std::fmt;

use schemars::JsonSchema;
use serde::Serialize;

use crate::devserver::config::Config;
use crate::devserver::follow::{self, End};
use crate::devserver::probe;
use crate::devserver::processes::Processes;
use crate::devserver::ready::Verdict;
use crate::devserver::run::{Ending, Run};

#[derive(Serialize, JsonSchema)]
pub(super) struct Listing {
    processes: Vec<Listed>,
}

#[derive(Default, Serialize, JsonSchema)]
#[schemars(inline)]
struct Listed {
    name: String,
    /// `running`, `stopping`, `stopped` or `error`.
    state: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    pid: Option<u32>,
    /// Its readiness, how it ended, or what is wrong with its settings.
    #[serde(skip_serializing_if = "Option::is_none")]
    detail: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    url: Option<String>,
}

impl Listing {
    pub(super) async fn of(processes: &Processes, config: Option<&Config>) -> Self {
        let mut listed = Vec::new();
        for (name, settings) in config.map_or(&[][..], |config| &config.processes) {
            let mut entry = match processes.run(name) {
                Some(run) => Listed::of(&run).await,
                None => Listed::stopped(name),
            };
            if let (Err(mistake), None) = (settings, entry.pid) {
                (entry.state, entry.detail) = ("error", Some(mistake.clone()));
            }
            listed.push(entry);
        }
        // What runs is shown even if the config has lost it or cannot be read.
        for run in processes.runs() {
            if !run.is_gone() && !listed.iter().any(|entry| entry.name == run.name) {
                listed.push(Listed::of(&run).await);
            }
        }
        Self { processes: listed }
    }
}

impl fmt::Display for Listing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let lines = Vec::from_iter(self.processes.iter().map(Listed::to_string));
        f.write_str(&lines.join("\n"))
    }
}

impl Listed {
    fn stopped(name: &str) -> Self {
        Self {
            name: name.to_owned(),
            state: "stopped",
            ..Self::default()
        }
    }

    async fn of(run: &Run) -> Self {
        let (state, detail) = match follow::glance(run).await {
            End::Over(Ending::NotSpawned { error, .. }) => ("error", Some(error)),
            End::Over(Ending::Exited(exit)) => ("stopped", Some(format!("ended with {exit}"))),
            End::Over(_) if run.is_gone() => ("stopped", None),
            End::Over(_) => ("stopping", None),
            End::Timeout => ("running", Some("not ready".to_owned())),
            End::Verdict(Verdict::Unjudged) => ("running", None),
            End::Verdict(Verdict::Ready) => ("running", Some("ready".to_owned())),
            End::Verdict(_) => ("running", Some("failed".to_owned())),
        };
        Self {
            name: run.name.clone(),
            state,
            pid: run
                .pid()
                .filter(|_| matches!(state, "running" | "stopping")),
            detail,
            url: probe::url(run),
        }
    }
}

impl fmt::Display for Listed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.name, self.state)?;
        if let Some(pid) = self.pid {
            write!(f, " (PID: {pid})")?;
        }
        for part in self.detail.iter().chain(&self.url) {
            write!(f, " - {part}")?;
        }
        Ok(())
    }
}
