//! The syntax of other programs' command lines, for those who need to know what a command runs.
//!
//! Nothing here runs anything.

mod args;
pub(crate) mod batch;
pub(crate) mod launchers;
pub(crate) mod shell;
pub(crate) mod workspace;

use std::ffi::OsStr;

pub(crate) use args::Args;

/// Scripts can call each other in a circle, so only this many commands are followed.
pub(crate) const MOST_COMMANDS: usize = 100;

/// `npx` for `C:\bin\NPX.cmd`, on any system: a shared config may have been written on another.
pub(crate) fn program_name(program: impl AsRef<OsStr>) -> String {
    let program = program.as_ref().to_string_lossy().to_ascii_lowercase();
    let file = program.rsplit(['/', '\\']).next().unwrap_or(&program);
    match file.rsplit_once('.') {
        Some((stem, "exe" | "cmd" | "bat")) => stem.to_owned(),
        _ => file.to_owned(),
    }
}
