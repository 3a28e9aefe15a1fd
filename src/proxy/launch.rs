//! The commands that start a server and a build.

use std::ffi::OsString;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use tokio::process::Command;

use super::program_file;
use crate::process;
use crate::router::Generation;
use crate::secret::Secret;

pub(crate) struct Commands {
    pub(crate) program: OsString,
    pub(crate) arguments: Secret<Vec<OsString>>,
    pub(crate) cwd: PathBuf,
    pub(crate) build: Secret<String>,
    pub(crate) project_root: PathBuf,
    pub(crate) stop_timeout: Duration,
}

impl Commands {
    pub(super) fn server(&self, jobs_folder: &Path) -> Command {
        let mut command = Command::new(&self.program);
        // By its path: if the folder has been replaced, the proxy itself is still in the old one.
        if self.cwd.is_dir() {
            command.current_dir(&self.cwd);
        }
        command
            .args(self.arguments.expose())
            .env("LOG_MCP_JOBS_DIR", jobs_folder)
            .stdin(Stdio::piped());
        command
    }

    /// Also makes way for the build's output, where the system would not let it be replaced.
    pub(super) fn prepare_build(&self, build: Generation) -> Command {
        if cfg!(windows)
            && let Some(program) = self.running_build_output()
            && let Err(error) = program_file::move_aside(&program, build)
        {
            let program = program.display();
            tracing::warn!("cannot move {program} aside for the build: {error}");
        }
        let mut command = process::shell(self.build.expose());
        command.current_dir(&self.project_root).stdin(Stdio::null());
        command
    }

    /// The program, if it is an `.exe` in the project that cannot be written to.
    fn running_build_output(&self) -> Option<PathBuf> {
        let program = dunce::canonicalize(Path::new(&self.program).with_extension("exe")).ok()?;
        let is_locked = || File::options().append(true).open(&program).is_err();
        (program.starts_with(&self.project_root) && is_locked()).then_some(program)
    }
}
