//! The settings of one process, wherever they come from.

use std::iter;
use std::path::PathBuf;
use std::time::Duration;

use regex::Regex;

use crate::launch::{self, Launch};
use crate::process::StopSignal;

/// The processes of one file, in its order. A mistake in one leaves the others usable.
pub(crate) type Entries = Vec<(String, Result<ProcessSpec, String>)>;

#[derive(Clone, Debug, Default)]
pub(crate) struct ProcessSpec {
    pub(crate) command: String,
    pub(crate) args: Vec<String>,
    /// The command is a line for the system's shell, as in a `Procfile`.
    pub(crate) in_shell: bool,
    pub(crate) cwd: PathBuf,
    pub(crate) env: Vec<(String, String)>,
    /// With none, it is judged by evidence alone.
    pub(crate) ready: Option<Ready>,
    /// Each name in `dependsOn`, with its file, line and key for an error to give.
    pub(crate) depends_on: Vec<(String, String)>,
    pub(crate) stop_signal: Option<StopSignal>,
    /// What in its settings was ignored.
    pub(crate) warnings: Vec<String>,
}

impl ProcessSpec {
    /// The steps that its command comes to.
    pub(crate) fn launch(&self) -> Launch {
        let words = Vec::from_iter(iter::once(&self.command).chain(&self.args));
        match self.in_shell {
            true => launch::read_line(&self.command, &self.cwd),
            false => launch::read(&words, &self.cwd),
        }
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Ready {
    /// `"ready": false`.
    pub(crate) is_off: bool,
    pub(crate) pattern: Option<Regex>,
    pub(crate) fail_pattern: Option<Regex>,
    pub(crate) port: Option<u16>,
    pub(crate) path: Option<String>,
    pub(crate) exit: bool,
    pub(crate) delay: Option<Duration>,
    pub(crate) timeout: Option<Duration>,
}
