//! Reports a running process as a job, so that a reloading proxy leaves this server alone.

use std::path::PathBuf;
use std::{fs, io};

/// A file in `$LOG_MCP_JOBS_DIR`, removed on drop.
pub(super) struct Job(PathBuf);

impl Job {
    /// Reports the process `name`, whose pid is `pid`, if anything is listening.
    pub(super) fn report(name: &str, pid: u32) -> Option<Self> {
        let folder = PathBuf::from(std::env::var_os("LOG_MCP_JOBS_DIR")?);
        let job = Self(folder.join(format!("dev-{pid}.json")));
        match job.write(name) {
            Ok(()) => Some(job),
            Err(error) => {
                tracing::warn!("could not write {}: {error}", job.0.display());
                None
            }
        }
    }

    fn write(&self, name: &str) -> io::Result<()> {
        // The server's own pid, since the process's may end while its daemon runs on.
        let job = serde_json::json!({"pid": std::process::id(), "status": "running", "name": name});
        let draft = self.0.with_extension("draft");
        fs::write(&draft, job.to_string())?;
        fs::rename(draft, &self.0)
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.0);
    }
}
