//! The answer of `list_processes`.

use std::fmt;

use schemars::JsonSchema;
use serde::Serialize;

use crate::devserver::config::{Config, start_order};
use crate::devserver::processes::Processes;
use crate::devserver::summary::{RunPhase, Summary};

#[derive(Serialize, JsonSchema)]
pub(super) struct ProcessList {
    processes: Vec<Summary>,
}

impl ProcessList {
    pub(super) async fn of(processes: &Processes, config: Option<&Config>) -> Self {
        let runs = processes.runs();
        for run in &runs {
            run.refresh().await;
        }
        let mut listed = Vec::new();
        if let Some(config) = config {
            for (name, settings) in &config.processes {
                let run = processes.run(name);
                let mut entry = run.map_or_else(|| Summary::stopped(name), |run| Summary::of(&run));
                let mistake = match settings {
                    Ok(process) => start_order(config, name, process).err(),
                    Err(mistake) => Some(mistake.clone()),
                };
                if mistake.is_some() && entry.pid.is_none() {
                    (entry.state, entry.detail) = (RunPhase::Error, mistake);
                }
                listed.push(entry);
            }
        }
        // What runs is shown even if the config has lost it or cannot be read.
        for run in runs {
            if !run.is_gone() && !listed.iter().any(|entry| entry.name == run.name) {
                listed.push(Summary::of(&run));
            }
        }
        Self { processes: listed }
    }
}

impl fmt::Display for ProcessList {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let lines = Vec::from_iter(self.processes.iter().map(Summary::to_string));
        f.write_str(&lines.join("\n"))
    }
}
