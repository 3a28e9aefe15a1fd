//! Reports a running process as a job, so that a reloading proxy leaves this server alone.

use std::fs;
use std::path::PathBuf;

use serde_json::json;

/// A file in `$LOG_MCP_JOBS_DIR`, removed on drop.
pub(super) struct Job(PathBuf);

impl Job {
    /// Reports the process `name`, whose pid is `pid`, if anything is listening.
    pub(super) fn report(name: &str, pid: u32) -> Option<Self> {
        let folder = PathBuf::from(std::env::var_os("LOG_MCP_JOBS_DIR")?);
        let job = Self(folder.join(format!("dev-{pid}.json")));
        // The server's own pid, since the process's may end while its daemon runs on.
        let report = json!({"pid": std::process::id(), "status": "running", "name": name});
        match fs::write(&job.0, report.to_string()) {
            Ok(()) => Some(job),
            Err(error) => {
                tracing::warn!("could not write {}: {error}", job.0.display());
                None
            }
        }
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.0);
    }
}
