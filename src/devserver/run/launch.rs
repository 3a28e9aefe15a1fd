//! Starts a configured process, or says why it could not be started.

use std::io;
use std::process::Stdio;

use tokio::process::Command;

use crate::devserver::config::ProcessSpec;
use crate::devserver::ready::Checks;
use crate::process::{KillScope, ProcessTree, shell};
use crate::text::Hinted;

pub(super) fn launch(process: &ProcessSpec, checks: &Checks) -> Result<ProcessTree, Hinted> {
    let mut command = match process.in_shell {
        true => shell(&process.command),
        false => Command::new(&process.command),
    };
    command
        .args(&process.args)
        .current_dir(&process.cwd)
        // Python holds back its ready line when its output is a pipe.
        .env("PYTHONUNBUFFERED", "1")
        .envs(checks.presets().flat_map(|preset| preset.env).copied())
        .envs(process.env.iter().map(|(name, value)| (name, value)))
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    let spawned = ProcessTree::spawn(command, KillScope::Detached);
    let mut tree = spawned.map_err(|error| explain(process, &error))?;
    tree.set_stop_signal(checks.stop_signal);
    Ok(tree)
}

/// A failed spawn's cause and way out. The system reports a missing folder as a missing program.
fn explain(process: &ProcessSpec, error: &io::Error) -> Hinted {
    let (command, cwd) = (&process.command, process.cwd.display());
    match error.kind() {
        _ if !process.cwd.is_dir() => Hinted::new(
            format!("Its working directory {cwd} is not a folder"),
            "Mend \"cwd\", which is relative to the config file.",
        ),
        io::ErrorKind::NotFound if command.contains(' ') => Hinted::new(
            format!("The command {command:?} was not found"),
            "No shell is used: give the program in \"command\" and the rest in \"args\".",
        ),
        io::ErrorKind::NotFound => Hinted::new(
            format!("The command {command:?} was not found"),
            format!("Install it, or give its path: absolute, or relative to {cwd}."),
        ),
        _ => Hinted::new(
            format!("The command {command:?} could not be run: {error}"),
            "Check that it is an executable file.",
        ),
    }
}
