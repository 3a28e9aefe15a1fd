//! Process trees on Windows: a job object that the system ends when its last handle closes.
//!
//! That also covers this process being killed, so there is no guard. Windows has no SIGTERM: a
//! child's only notice is the end of its stdin, after which it has until it is killed.

use std::ffi::OsStr;
use std::io;
use std::path::{Path, PathBuf};
use std::process::{ExitCode, Stdio};
use std::time::Duration;

use process_wrap::tokio::{ChildWrapper, CommandWrap, JobObject, KillOnDrop};
use tokio::process::{ChildStderr, ChildStdin, ChildStdout, Command};
use tokio::signal::windows::{CtrlBreak, CtrlC, CtrlClose, ctrl_break, ctrl_c, ctrl_close};
use tokio::time::{sleep, timeout};

use super::stopping::{KILL_TIMEOUT, KillScope};
use super::{Exit, table};
use crate::launch::batch::is_batch_file;

/// Lists a tree's processes for someone who does not hold the tree. Stale once the tree is gone.
#[derive(Clone, Copy)]
pub(crate) struct Members(u32);

impl Members {
    pub(crate) fn pids(self) -> Vec<u32> {
        let found = table::programs_from(self.0).into_iter();
        found.map(|(pid, _)| pid).collect()
    }

    pub(crate) fn with_detached(self) -> Vec<u32> {
        self.pids()
    }
}

/// A child and what it starts. Dropping it kills whatever is left.
pub(crate) struct ProcessTree {
    job: Box<dyn ChildWrapper>,
    pid: u32,
}

impl ProcessTree {
    /// Starts `command`, whose stdio, environment and working directory the caller has set.
    /// One that needs its full path gets pipes for all three streams. Nothing leaves a job,
    /// whatever the scope.
    pub(crate) fn spawn(command: Command, _scope: KillScope) -> io::Result<Self> {
        let Some(mut located) = with_full_path(command.as_std()) else {
            return Self::in_job(command);
        };
        located
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        Self::in_job(located)
    }

    fn in_job(command: Command) -> io::Result<Self> {
        let job = CommandWrap::from(command)
            .wrap(KillOnDrop)
            .wrap(JobObject)
            .spawn()?;
        let pid = job.id().ok_or(io::ErrorKind::NotFound)?;
        Ok(Self { job, pid })
    }

    pub(crate) fn pid(&self) -> u32 {
        self.pid
    }

    /// Windows has no signals.
    pub(crate) fn set_stop_signal(&mut self, _: super::StopSignal) {}

    pub(crate) fn take_stdio(
        &mut self,
    ) -> (Option<ChildStdin>, Option<ChildStdout>, Option<ChildStderr>) {
        let job = &mut self.job;
        (job.stdin().take(), job.stdout().take(), job.stderr().take())
    }

    pub(crate) fn members(&self) -> Members {
        Members(self.pid)
    }

    /// Waits for the leader alone. Cancel-safe, and may be called again.
    pub(crate) async fn exited(&mut self) -> Exit {
        let status = self.job.inner_mut().wait().await.ok();
        status
            .and_then(|status| status.code())
            .map_or(Exit::Unknown, Exit::Code)
    }

    /// Whether nothing is left of the tree.
    pub(crate) async fn is_gone(&mut self) -> bool {
        !matches!(self.job.try_wait(), Ok(None))
    }

    /// Returns once the whole tree is gone, killing it after `kill_after`. With a `term_after` of zero
    /// a signal would be its only notice, so there is nothing to wait for. Cancel-safe.
    pub(crate) async fn stop(&mut self, term_after: Duration, kill_after: Duration) {
        let grace = if term_after.is_zero() {
            term_after
        } else {
            kill_after
        };
        if timeout(grace, self.gone()).await.is_ok() {
            return;
        }
        let _ = self.job.start_kill();
        if timeout(KILL_TIMEOUT, self.gone()).await.is_err() {
            tracing::warn!("could not stop the processes {:?}", self.members().pids());
        }
    }

    async fn gone(&mut self) {
        self.exited().await;
        while !self.is_gone().await {
            sleep(Duration::from_millis(5)).await;
        }
    }
}

/// `command` again with its program's full path, where std would not find it: std finds no script
/// such as `npx.cmd`, and nothing in the working directory.
fn with_full_path(command: &std::process::Command) -> Option<Command> {
    let path = match on_path(command) {
        Some(path) => is_batch_file(&path).then_some(path)?,
        None => in_working_directory(command)?,
    };
    let mut located = Command::new(path);
    located.args(command.get_args());
    for (name, value) in command.get_envs() {
        match value {
            Some(value) => located.env(name, value),
            None => located.env_remove(name),
        };
    }
    if let Some(folder) = command.get_current_dir() {
        located.current_dir(folder);
    }
    Some(located)
}

fn on_path(command: &std::process::Command) -> Option<PathBuf> {
    let search = command
        .get_envs()
        .find(|(name, _)| name.eq_ignore_ascii_case("PATH"))
        .map_or_else(
            || std::env::var_os("PATH"),
            |(_, value)| value.map(OsStr::to_owned),
        );
    which::which_in(command.get_program(), search, working_directory(command)?).ok()
}

/// Windows and its MCP clients find a bare name here too. It comes after `PATH`, so that a
/// project's file cannot stand in for an installed program.
fn in_working_directory(command: &std::process::Command) -> Option<PathBuf> {
    let relative = Path::new(".").join(command.get_program());
    let path = which::which_in(relative, None::<&OsStr>, working_directory(command)?).ok()?;
    let is_exe = path.extension()?.eq_ignore_ascii_case("exe");
    (is_exe || is_batch_file(&path)).then_some(path)
}

fn working_directory(command: &std::process::Command) -> Option<PathBuf> {
    let mut folder = std::env::current_dir().ok()?;
    folder.extend(command.get_current_dir());
    Some(folder)
}

/// Sets `PATHEXT` where a client has stripped it, as `cmd.exe` does. No `npx` is found without it.
pub(crate) fn prepare() {
    if std::env::var_os("PATHEXT").is_none_or(|list| list.is_empty()) {
        // SAFETY: on Windows, the environment may be changed at any time.
        unsafe { std::env::set_var("PATHEXT", ".COM;.EXE;.BAT;.CMD") };
    }
}

/// A command that runs `command_line` in the system's shell.
pub(crate) fn shell(command_line: &str) -> Command {
    let mut command = Command::new("cmd.exe");
    // With /S, cmd removes the outer quotes and leaves the rest as it was typed.
    command.raw_arg(format!("/D /S /C \"{command_line}\""));
    command
}

/// Runs `command` in a job, with this process's stdio, and returns its exit status.
pub(crate) fn run_directly(command: std::process::Command) -> io::Result<ExitCode> {
    crate::process::runtime::block_on(async {
        // The console tells the child too, and it decides when to end.
        let _signals = StopSignals::listen()?;
        let command = with_full_path(&command).unwrap_or_else(|| command.into());
        let exit = ProcessTree::in_job(command)?.exited().await;
        let code = exit.code().and_then(|code| u8::try_from(code).ok());
        Ok(code.map_or(ExitCode::FAILURE, ExitCode::from))
    })?
}

/// Whether a spawn with this process's `PATH` and working directory would find `program`.
pub(crate) fn program_exists(program: &OsStr) -> bool {
    let command = std::process::Command::new(program);
    on_path(&command).is_some() || in_working_directory(&command).is_some()
}

/// Job objects need no guard.
pub(crate) fn run_guard_if_asked() -> Option<ExitCode> {
    None
}

/// Job objects need no guard.
pub(crate) fn dismiss_guard() {}

/// The console events that ask this process to end.
pub(crate) struct StopSignals(CtrlC, CtrlBreak, CtrlClose);

impl StopSignals {
    pub(crate) fn listen() -> io::Result<Self> {
        Ok(Self(ctrl_c()?, ctrl_break()?, ctrl_close()?))
    }

    /// Waits for the next one. Cancel-safe.
    pub(crate) async fn recv(&mut self) {
        tokio::select! {
            _ = self.0.recv() => {}
            _ = self.1.recv() => {}
            _ = self.2.recv() => {}
        }
    }
}
