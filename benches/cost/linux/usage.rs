//! What a contender's own processes use, read from `/proc`. The server is left out.

use std::fs;
use std::thread::sleep;
use std::time::Duration;

use anyhow::{Context, Result};

use super::session::Session;

#[derive(Default)]
pub struct Usage {
    /// Proportional set size, in MiB.
    pub memory: f64,
    /// The most that the first process has had resident, in MiB.
    pub peak_memory: f64,
    pub cpu: Duration,
}

impl Usage {
    pub fn of(session: &Session) -> Result<Self> {
        // A server that has just been replaced can vanish while it is being read.
        Self::read(session).or_else(|_| {
            sleep(Duration::from_millis(100));
            Self::read(session)
        })
    }

    fn read(session: &Session) -> Result<Self> {
        let peak_memory = mebibytes(&read(session.pid(), "status")?, "VmHWM:")?;
        let mut usage = Self {
            peak_memory,
            ..Self::default()
        };
        usage.add_tree(session.pid())?;
        Ok(usage)
    }

    fn add_tree(&mut self, pid: u32) -> Result<()> {
        let is_zombie = field(&read(pid, "status")?, "State:")? == "Z";
        if is_zombie || read(pid, "cmdline")?.starts_with("node\0") {
            return Ok(());
        }
        self.memory += memory_of(pid)?;
        for thread in fs::read_dir(format!("/proc/{pid}/task"))? {
            let thread = thread?.path();
            let times = fs::read_to_string(thread.join("schedstat"))?;
            self.cpu += Duration::from_nanos(field(&times, "")?.parse()?);
            for child in fs::read_to_string(thread.join("children"))?.split_whitespace() {
                self.add_tree(child.parse()?)?;
            }
        }
        Ok(())
    }
}

/// One process's proportional set size, in MiB.
pub fn memory_of(pid: u32) -> Result<f64> {
    mebibytes(&read(pid, "smaps_rollup")?, "Pss:")
}

fn read(pid: u32, file: &str) -> Result<String> {
    let path = format!("/proc/{pid}/{file}");
    fs::read_to_string(&path).context(path)
}

fn mebibytes(text: &str, label: &str) -> Result<f64> {
    Ok(field(text, label)?.parse::<f64>()? / 1024.0)
}

/// The word after `label`.
fn field<'a>(text: &'a str, label: &str) -> Result<&'a str> {
    let rest = text.split_once(label).map(|(_, rest)| rest);
    rest.and_then(|rest| rest.split_whitespace().next())
        .with_context(|| format!("no {label}"))
}
