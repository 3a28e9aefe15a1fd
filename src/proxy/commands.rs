//! The commands that start a server and a build.

use std::borrow::Cow;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;
use std::{env, io};

use tokio::process::Command;

use super::http::{ANY_PORT, Endpoint};
use super::program_file;
use crate::preload::Environment;
use crate::process;
use crate::project::Relocation;
use crate::secret::Secret;
use crate::watch::Generation;

#[derive(Clone)]
pub(crate) struct Commands {
    /// `None` for a server that something else runs.
    pub(crate) program: Option<OsString>,
    pub(crate) endpoint: Option<Endpoint>,
    pub(crate) arguments: Secret<Vec<OsString>>,
    pub(crate) cwd: PathBuf,
    pub(crate) build: Secret<String>,
    pub(crate) project_root: PathBuf,
    pub(crate) stop_timeout: Duration,
    /// Set on a copy that runs in another worktree.
    pub(crate) relocation: Option<Relocation>,
}

/// What makes up a child: a process, a server's HTTP address, or both.
#[derive(Default)]
pub(super) struct Spawn {
    pub(super) command: Option<Command>,
    /// The process speaks MCP on its stdin and stdout.
    pub(super) is_stdio: bool,
    pub(super) http: Option<(Endpoint, u16)>,
}

impl Commands {
    /// These commands as they are run in the worktree that the server has moved to, if any.
    pub(super) fn relocated(&self, relocation: Option<&Relocation>) -> Cow<'_, Self> {
        let Some(to) = relocation else {
            return Cow::Borrowed(self);
        };
        let arguments = self.arguments.expose().iter().map(|word| to.word(word));
        let build = to.word(self.build.expose().as_ref());
        Cow::Owned(Self {
            program: self.program.as_ref().map(|program| to.word(program)),
            arguments: Secret::new(arguments.collect()),
            cwd: to.path(&self.cwd),
            build: Secret::new(build.to_string_lossy().into_owned()),
            project_root: to.path(&self.project_root),
            relocation: Some(to.clone()),
            endpoint: self.endpoint.clone(),
            stop_timeout: self.stop_timeout,
        })
    }

    /// The variables that differ from the proxy's own: `added`, and in a worktree those with mapped paths.
    fn variables(&self, added: Environment) -> Vec<(OsString, OsString)> {
        let added = added.into_iter().map(|(name, value)| (name.into(), value));
        // With the home folder in the checkout, the preload's own paths would be mapped too.
        let is_below_home =
            |it: &&Relocation| !env::home_dir().is_some_and(|home| home.starts_with(&it.from));
        let Some(relocation) = self.relocation.as_ref().filter(is_below_home) else {
            return added.collect();
        };
        // These name installed programs, which a worktree may lack.
        let inherited = env::vars_os().filter(|(name, _)| name != "PATH" && name != "VIRTUAL_ENV");
        let all = inherited.chain(added);
        all.map(|(name, value)| (name, relocation.word(&value)))
            .collect()
    }

    /// `preload` is the variables that add the preload.
    pub(super) fn server(&self, jobs_folder: &Path, preload: Environment) -> io::Result<Spawn> {
        let endpoint = self.endpoint.clone();
        let port = endpoint.as_ref().map(Endpoint::pick_port).transpose()?;
        let picked = port.filter(|_| endpoint.iter().all(|it| it.fixed_port().is_none()));
        let command = |program| self.command(program, jobs_folder, preload, picked);
        Ok(Spawn {
            command: self.program.as_ref().map(command),
            is_stdio: endpoint.is_none(),
            http: endpoint.zip(port),
        })
    }

    fn command(
        &self,
        program: &OsString,
        jobs_folder: &Path,
        preload: Environment,
        port: Option<u16>,
    ) -> Command {
        let mut command = Command::new(program);
        // By its path: if the folder has been replaced, the proxy itself is still in the old one.
        if self.cwd.is_dir() {
            command.current_dir(&self.cwd);
        }
        let port = port.map(|port| port.to_string());
        for argument in self.arguments.expose() {
            match (argument.to_str(), &port) {
                (Some(text), Some(port)) => command.arg(text.replace(ANY_PORT, port)),
                _ => command.arg(argument),
            };
        }
        command
            .envs(self.variables(preload))
            .envs(port.map(|port| ("PORT", port)))
            .env("LOG_MCP_JOBS_DIR", jobs_folder)
            .stdin(Stdio::piped());
        command
    }

    /// Also makes way for the build's output, where the system would not let it be replaced.
    pub(super) fn prepare_build(&self, build: Generation) -> Spawn {
        if cfg!(windows) {
            for program in self.running_build_outputs() {
                if let Err(error) = program_file::move_aside(&program, build) {
                    let program = program.display();
                    tracing::warn!("cannot move {program} aside for the build: {error}");
                }
            }
        }
        let mut command = process::shell(self.build.expose());
        command.envs(self.variables(Vec::new()));
        command.current_dir(&self.project_root).stdin(Stdio::null());
        Spawn {
            command: Some(command),
            ..Spawn::default()
        }
    }

    /// The running programs in the project that the command names, as in `dotnet server.dll` too.
    fn running_build_outputs(&self) -> impl Iterator<Item = PathBuf> {
        let words = self.program.iter().chain(self.arguments.expose());
        let running = words.filter_map(|word| program_file::running(&self.cwd.join(word)));
        running.filter(|program| program.starts_with(&self.project_root))
    }
}
