//! The scripts that make Node, Bun and Python report which files a server uses.
//!
//! A script is named in the runtime's own variable, and takes itself out of the environment before
//! the project's code runs. A launcher such as `npm` runs none of that code, so it passes it on.

mod cold;
mod gate;
mod report;
mod silent;
mod warm;

use std::ffi::OsString;
use std::fs;
use std::io;
use std::path::PathBuf;

use crate::files::private;
pub(crate) use cold::Cold;
pub(crate) use gate::Gate;
pub(crate) use report::{MAX_REPEATS, Record, Report, Use, Used, Version};
pub(crate) use silent::{has_silent_interpreter, may_run_project_code};
pub(crate) use warm::{SpareEvent, Warmup};

const JAVASCRIPT: (&str, &str) = ("preload.cjs", include_str!("preload.cjs"));
const PYTHON: (&str, &str) = ("sitecustomize.py", include_str!("sitecustomize.py"));
const WARM_SCRIPTS: [(&str, &str); 8] = [
    ("spare.mjs", include_str!("spare.mjs")),
    ("warm.cjs", include_str!("warm.cjs")),
    ("warm-commonjs.cjs", include_str!("warm-commonjs.cjs")),
    ("warm-modules.cjs", include_str!("warm-modules.cjs")),
    ("harmless.cjs", include_str!("harmless.cjs")),
    ("intercept.cjs", include_str!("intercept.cjs")),
    ("mcp_reload_warm.py", include_str!("mcp_reload_warm.py")),
    (
        "mcp_reload_harmless.py",
        include_str!("mcp_reload_harmless.py"),
    ),
];
/// The spare of a larger server has too many functions to compile ahead. `warm.cjs` is told by a file.
const SMALL_SERVER_BYTES: u64 = 100 << 20;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Runtime {
    Node,
    Bun,
    Python,
}

impl Runtime {
    pub(crate) const ALL: [Self; 3] = [Self::Node, Self::Bun, Self::Python];

    /// The variable that names the script to it.
    pub(crate) fn variable(self) -> &'static str {
        match self {
            Self::Node => "NODE_OPTIONS",
            Self::Bun => "BUN_OPTIONS",
            Self::Python => "PYTHONPATH",
        }
    }
}

/// Variables to set for a child.
pub(crate) type Environment = Vec<(&'static str, OsString)>;

/// Whether a server's `output` names one of the scripts, if only in a stack frame.
pub(crate) fn is_shown_in(output: &str) -> bool {
    output.contains(JAVASCRIPT.0) || output.contains(PYTHON.0)
}

pub(crate) struct Preload {
    /// Holds the scripts and the reports. Nothing is written there until a child needs it.
    pub(crate) folder: PathBuf,
}

impl Preload {
    /// An empty report for a child, and the variables that have its runtime fill it.
    pub(crate) fn prepare(
        &mut self,
        generation: u64,
        runtimes: &[Runtime],
    ) -> io::Result<(Report, Environment)> {
        self.write_scripts(&[JAVASCRIPT, PYTHON])?;
        let report = Report::create(self.folder.join(format!("report-{generation}")))?;
        let runtimes = runtimes.iter();
        let mut environment: Environment = runtimes.filter_map(|it| self.variable(*it)).collect();
        environment.push(("MCP_RELOAD_REPORT", report.path.clone().into()));
        Ok((report, environment))
    }

    /// Makes the child that `report` is for a spare. The serving child takes `server_bytes` of memory.
    pub(crate) fn prepare_spare(&mut self, report: &Report, server_bytes: u64) -> io::Result<Gate> {
        self.write_scripts(&WARM_SCRIPTS)?;
        let mark = self.folder.join("small");
        let _ = match server_bytes < SMALL_SERVER_BYTES {
            true => fs::write(mark, ""),
            false => fs::remove_file(mark),
        };
        Gate::create(report.path.with_extension("gate"))
    }

    /// Checked for each child, since Node does not start if the script is missing.
    fn write_scripts(&mut self, scripts: &[(&str, &str)]) -> io::Result<()> {
        // Python would make this one for the script's bytecode, but open to all.
        private::create_folder(&self.folder.join("__pycache__"))?;
        // The scripts find themselves in the environment by their real path.
        self.folder = dunce::canonicalize(&self.folder)?;
        for (name, text) in scripts {
            let path = self.folder.join(name);
            if !fs::metadata(&path).is_ok_and(|file| file.len() == text.len() as u64) {
                let mut file = tempfile::NamedTempFile::new_in(&self.folder)?;
                io::Write::write_all(&mut file, text.as_bytes())?;
                file.persist(path)?;
            }
        }
        Ok(())
    }

    /// `None` if the variable's syntax cannot hold the script's path.
    fn variable(&self, runtime: Runtime) -> Option<(&'static str, OsString)> {
        let script = self.folder.join(JAVASCRIPT.0);
        let (ours, separator): (OsString, _) = match runtime {
            Runtime::Node => {
                let quoted = script.to_str()?.replace('\\', r"\\").replace('"', "\\\"");
                (format!("--require \"{quoted}\"").into(), " ")
            }
            Runtime::Bun => {
                let needs_quotes = |c: char| c.is_whitespace() || matches!(c, '"' | '\'');
                let script = script
                    .to_str()
                    .filter(|path| !path.contains(needs_quotes))?;
                (format!("--preload={script}").into(), " ")
            }
            Runtime::Python => {
                let separator = if cfg!(windows) { ";" } else { ":" };
                let folder = std::env::join_paths([&self.folder]).ok()?;
                (folder, separator)
            }
        };
        let (name, mut value) = (runtime.variable(), ours.clone());
        if let Some(users) = std::env::var_os(name) {
            value.push(separator);
            // An empty entry in PYTHONPATH would mean the working folder.
            value.push(if users.is_empty() { ours } else { users });
        }
        Some((name, value))
    }
}
