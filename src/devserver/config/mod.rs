//! Finds and reads `rewatch.config.json`, or else what the project offers. Files are read again for
//! every call.

mod dependencies;
mod launch_json;
mod node;
mod parse;
mod procfile;
mod project;

use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use dependencies::Dependency;
pub(super) use dependencies::start_order;
pub(super) use node::url_path;
use regex::Regex;

use crate::files::paths::find_upward;
use crate::files::text_file;
use crate::process::StopSignal;

const FILE_NAME: &str = "rewatch.config.json";

/// The processes in the file's order. A mistake in one leaves the others usable.
#[derive(Debug)]
pub(super) struct Config {
    pub(super) processes: Vec<(String, Result<ProcessSpec, String>)>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct ProcessSpec {
    pub(super) command: String,
    pub(super) args: Vec<String>,
    /// The command is a line for the system's shell, as in a `Procfile`.
    pub(super) in_shell: bool,
    pub(super) cwd: PathBuf,
    pub(super) env: Vec<(String, String)>,
    pub(super) readiness: Readiness,
    pub(super) depends_on: Vec<Dependency>,
    pub(super) stop_signal: Option<StopSignal>,
    /// What in its settings was ignored.
    pub(super) warnings: Vec<String>,
}

#[derive(Clone, Debug, Default)]
pub(super) enum Readiness {
    /// Judged by evidence alone.
    #[default]
    Unset,
    Off,
    Set(Ready),
}

#[derive(Clone, Debug, Default)]
pub(super) struct Ready {
    pub(super) pattern: Option<Regex>,
    pub(super) fail_pattern: Option<Regex>,
    pub(super) port: Option<u16>,
    pub(super) path: Option<String>,
    pub(super) exit: bool,
    pub(super) delay: Option<Duration>,
    pub(super) timeout: Option<Duration>,
}

impl Config {
    /// Reads the file that the user named, else the nearest one, else what the project offers.
    /// The error is a message for the caller of a tool.
    pub(super) fn load(named: Option<&Path>) -> Result<Self, String> {
        let cwd = std::env::current_dir()
            .map_err(|error| format!("Cannot find the working directory: {error}"))?;
        if let Some(path) = named {
            return Self::read(&cwd.join(path));
        }
        if let Some(path) = find_upward(&cwd, FILE_NAME) {
            refuse_foreign(&path)?;
            return Self::read(&path);
        }
        project::discover(&cwd).ok_or_else(|| {
            format!(
                "No {FILE_NAME} in {} or above it, and no Procfile, .claude/launch.json or \
                 package.json with a dev script. Create the file, for example: {}",
                cwd.display(),
                project::example(&cwd)
            )
        })
    }

    /// The settings of `name`, or the mistake in them. The outer error is that there is no such name.
    pub(super) fn find(&self, name: &str) -> Result<&Result<ProcessSpec, String>, String> {
        let found = self.processes.iter().find(|(known, _)| known == name);
        found.map(|(_, settings)| settings).ok_or_else(|| {
            let names = Vec::from_iter(self.processes.iter().map(|(name, _)| &**name)).join(", ");
            format!("Process '{name}' not found. Available processes: {names}")
        })
    }

    fn read(path: &Path) -> Result<Self, String> {
        let text = text_file::read(path).map_err(|error| cannot_read(path, &error))?;
        parse::parse(path, &text)
    }
}

fn cannot_read(path: &Path, error: &io::Error) -> String {
    format!("Cannot read {}: {error}", path.display())
}

/// The file names commands to run, and a search can reach a shared folder such as `/tmp`.
#[cfg(unix)]
fn refuse_foreign(path: &Path) -> Result<(), String> {
    use std::os::unix::fs::MetadataExt;

    let trusted = [0, rustix::process::geteuid().as_raw()];
    let mut link_and_file = [path.symlink_metadata(), path.metadata()]
        .into_iter()
        .flatten();
    match link_and_file.find(|metadata| !trusted.contains(&metadata.uid())) {
        None => Ok(()),
        Some(metadata) => Err(format!(
            "{} belongs to another user (uid {}), so its commands are not run. \
             Take ownership of it, or name a config file with --config.",
            path.display(),
            metadata.uid()
        )),
    }
}

#[cfg(not(unix))]
fn refuse_foreign(_: &Path) -> Result<(), String> {
    Ok(())
}
