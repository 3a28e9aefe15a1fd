//! What a command turns out to run.

use std::path::{Path, PathBuf};

use super::python;
use crate::command_line::Args;
use crate::command_line::launchers::{self, Kind};
use crate::preload::Runtime;

const NODE_SANDBOX_FLAGS: &str = "--permission --experimental-permission";

/// What a command turned out to run.
#[derive(Debug, Default)]
pub(in crate::watch) struct Launch {
    pub(in crate::watch) entry: Option<Entry>,
    /// The project that a launcher works in, such as `npm`'s or `uv`'s.
    pub(in crate::watch) project: Option<PathBuf>,
    /// Other files that the command names, such as an `--env-file`.
    pub(in crate::watch) files: Vec<PathBuf>,
    /// The command builds the code before running it.
    pub(in crate::watch) builds: bool,
    /// A shell runs more than the server: another command, or one whose output it substitutes.
    pub(super) has_other_steps: bool,
    /// Where that build says that it writes.
    pub(in crate::watch) outputs: Vec<PathBuf>,
    pub(in crate::watch) writes_lock_file: bool,
    /// It runs a copy of the project that it made once and keeps, as `uvx --from .` does.
    pub(in crate::watch) runs_cached_copy: bool,
    /// The existing files that its arguments name.
    pub(in crate::watch) arguments: Vec<PathBuf>,
    /// The virtual environment that it runs in.
    pub(in crate::watch) environment: Option<PathBuf>,
    pub(in crate::watch) bytecode_prefix: Option<PathBuf>,
    pub(super) runner: Runner,
}

/// What runs the project's code, as far as the preload cares.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) enum Runner {
    #[default]
    Unknown,
    Reporting(Runtime),
    /// A runtime that has no preload, or whose flags rule it out.
    Silent,
}

impl Launch {
    /// Whether it does something before the server starts that a save may call for again.
    pub(in crate::watch) fn prepares(&self) -> bool {
        let is_interpreted = self.runner != Runner::Silent;
        is_interpreted && (self.builds || self.has_other_steps)
    }

    /// The runtimes to give the preload to. One that never loads it would leave it in the server's
    /// environment, so this is as few as the command allows.
    pub(in crate::watch) fn runtimes(&self) -> Vec<Runtime> {
        match (&self.entry, self.runner) {
            (Some(Entry::Binary(_)), _) | (_, Runner::Silent) => Vec::new(),
            (None, _) if self.project.is_none() => Vec::new(),
            (_, Runner::Reporting(runtime)) => vec![runtime],
            (_, Runner::Unknown) => Runtime::ALL.into(),
        }
    }
}

#[derive(Debug)]
pub(in crate::watch) enum Entry {
    Script(PathBuf),
    Binary(PathBuf),
}

impl Entry {
    pub(in crate::watch) fn path(&self) -> &Path {
        let (Self::Script(path) | Self::Binary(path)) = self;
        path
    }
}

impl Runner {
    /// The runner once the command has gone through a launcher of this kind.
    pub(super) fn after(self, kind: Kind, args: &Args<'_>) -> Self {
        match kind {
            Kind::Node if args.has(NODE_SANDBOX_FLAGS) => Self::Silent,
            Kind::Python if python::skips_site(args) => Self::Silent,
            Kind::Node => Self::Reporting(Runtime::Node),
            Kind::Bun => Self::Reporting(Runtime::Bun),
            Kind::Python | Kind::Uv | Kind::PythonTool | Kind::PythonProject | Kind::McpCli => {
                Self::Reporting(Runtime::Python)
            }
            Kind::Deno
            | Kind::Cargo
            | Kind::Go
            | Kind::Java
            | Kind::Dotnet
            | Kind::Interpreter
            | Kind::Remote => Self::Silent,
            Kind::PackageManager | Kind::PackageRunner | Kind::BuildTool | Kind::Compiler => {
                Self::Unknown
            }
            _ => self,
        }
    }

    pub(super) fn of_shebang(shebang: &str) -> Self {
        let mut kinds = shebang
            .split(' ')
            .filter_map(launchers::find)
            .map(|it| it.kind);
        match kinds.find(|kind| *kind != Kind::Env) {
            Some(Kind::Node) => Self::Reporting(Runtime::Node),
            Some(Kind::Bun) => Self::Reporting(Runtime::Bun),
            Some(Kind::Python | Kind::Uv) => Self::Reporting(Runtime::Python),
            Some(Kind::Deno | Kind::Interpreter) => Self::Silent,
            _ => Self::Unknown,
        }
    }
}
