//! What the steps of a command come to: the code that runs, and what is done on the way.

use std::path::{Path, PathBuf};

use crate::preload::Runtime;

#[derive(Default)]
pub(super) struct Target {
    pub(super) entry: Option<EntryPoint>,
    /// The project that a launcher works in, such as `npm`'s or `uv`'s.
    pub(super) project: Option<PathBuf>,
    /// Other files that the command depends on, such as an `--env-file`.
    pub(super) files: Vec<PathBuf>,
    /// The existing files that the server's arguments name.
    pub(super) arguments: Vec<PathBuf>,
    /// The command builds the code before running it.
    pub(super) builds: bool,
    /// Where that build says that it writes.
    pub(super) outputs: Vec<PathBuf>,
    pub(super) writes_lock_file: bool,
    /// It runs a copy of the project that it made once and keeps, as `uvx --from .` does.
    pub(super) runs_cached_copy: bool,
    /// The virtual environment that it runs in.
    pub(super) environment: Option<PathBuf>,
    pub(super) bytecode_prefix: Option<PathBuf>,
    /// The runtimes that may run the server's code and can load the preload.
    pub(super) runtimes: Vec<Runtime>,
}

pub(super) enum EntryPoint {
    Script(PathBuf),
    Binary(PathBuf),
    /// A shell script, where its text does not show what it runs.
    Wrapper(PathBuf),
}

impl EntryPoint {
    pub(super) fn path(&self) -> &Path {
        let (Self::Script(path) | Self::Binary(path) | Self::Wrapper(path)) = self;
        path
    }
}
