//! Process trees on Unix: process groups, signals and the orphan guard.

mod guard;
mod set;
mod tree;

use std::ffi::OsStr;
use std::io;
use std::os::unix::process::CommandExt;
use std::process::ExitCode;

use tokio::process::Command;
use tokio::signal::unix::{Signal, SignalKind, signal};

pub(crate) use guard::{dismiss_guard, run_guard_if_asked};
pub(crate) use tree::{Members, ProcessTree};

/// Makes a write past `ulimit -f` an error, where it would end this process with no message.
pub(crate) fn prepare() {
    // Children would inherit an ignored signal. They do not inherit a handler.
    extern "C" fn carry_on(_: libc::c_int) {}
    // SAFETY: the handler does nothing.
    unsafe {
        if libc::signal(libc::SIGXFSZ, carry_on as *const () as libc::sighandler_t) == libc::SIG_IGN
        {
            libc::signal(libc::SIGXFSZ, libc::SIG_IGN);
        }
    }
}

/// A command that runs `command_line` in the system's shell.
pub(crate) fn shell(command_line: &str) -> Command {
    let mut command = Command::new("/bin/sh");
    command.arg("-c").arg(command_line);
    command
}

/// Becomes `command`, and so returns only if it could not be started.
pub(crate) fn run_directly(mut command: std::process::Command) -> io::Result<ExitCode> {
    Err(command.exec())
}

/// Whether a spawn with this process's `PATH` and working directory would find `program`.
pub(crate) fn program_exists(program: &OsStr) -> bool {
    let search = std::env::var_os("PATH").unwrap_or_else(|| "/bin:/usr/bin".into());
    which::which_in(program, Some(search), ".").is_ok()
}

/// The signals that ask this process to end: SIGINT, SIGTERM and SIGHUP.
pub(crate) struct StopSignals([Signal; 3]);

impl StopSignals {
    pub(crate) fn listen() -> io::Result<Self> {
        Ok(Self([
            signal(SignalKind::interrupt())?,
            signal(SignalKind::terminate())?,
            signal(SignalKind::hangup())?,
        ]))
    }

    /// Waits for the next one. Cancel-safe.
    pub(crate) async fn recv(&mut self) {
        let [interrupt, terminate, hangup] = &mut self.0;
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
            _ = hangup.recv() => {}
        }
    }
}
