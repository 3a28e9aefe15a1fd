//! Reports a running process as a job, so that a reloading proxy leaves this server alone.

use std::path::PathBuf;

use serde_json::json;

/// A file in `$LOG_MCP_JOBS_DIR`, removed on drop.
pub(super) struct JobReport(PathBuf);

impl JobReport {
    /// Reports the process `name`, whose pid is `pid`, if anything is listening.
    pub(super) fn report(name: &str, pid: u32) -> Option<Self> {
        let folder = PathBuf::from(std::env::var_os("LOG_MCP_JOBS_DIR")?);
        let file = folder.join(format!("dev-{pid}.json"));
        // The server's own pid, since the process's may end while its daemon runs on.
        let report = json!({"pid": std::process::id(), "status": "running", "name": name});
        if let Err(error) = std::fs::write(&file, report.to_string()) {
            tracing::warn!("could not write {}: {error}", file.display());
        }
        Some(Self(file))
    }
}

impl Drop for JobReport {
    fn drop(&mut self) {
        let _ = std::fs::remove_file(&self.0);
    }
}
