//! Lets a build replace a program that is still running, which Windows otherwise refuses.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use crate::watch::Generation;

const ASIDE: &str = ".mcp-reload-old-";

/// The real path of the program or library that `path` names, if it is in use.
pub(super) fn running(path: &Path) -> Option<PathBuf> {
    let is_code = |it: &OsStr| it.eq_ignore_ascii_case("exe") || it.eq_ignore_ascii_case("dll");
    let program = match path.extension() {
        Some(extension) if is_code(extension) => path.to_owned(),
        _ => path.with_added_extension("exe"),
    };
    let program = dunce::canonicalize(program).ok()?;
    let is_locked = File::options().write(true).open(&program).is_err();
    (is_locked && program.is_file()).then_some(program)
}

/// Renames the running `program`, which is allowed, and leaves a copy in its place: one that the
/// build can overwrite, and that a restart after a crash can run.
pub(super) fn move_aside(program: &Path, build: Generation) -> io::Result<()> {
    let name = program.file_name().unwrap_or_default().to_string_lossy();
    let prefix = format!("{name}{ASIDE}");
    for entry in fs::read_dir(program.parent().unwrap_or(program))?.flatten() {
        if entry.file_name().to_string_lossy().starts_with(&prefix) {
            // One that is still running stays, until a later build.
            let _ = fs::remove_file(entry.path());
        }
    }
    let aside = program.with_file_name(format!("{prefix}{}-{}", std::process::id(), build.0));
    fs::rename(program, &aside)?;
    match fs::copy(&aside, program) {
        Ok(_) => Ok(()),
        Err(_) => fs::rename(&aside, program),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_program_stays_in_place_as_another_file_and_old_ones_do_not_pile_up() {
        let folder = tempfile::tempdir().unwrap();
        let program = folder.path().join("server.exe");
        fs::write(&program, "code").unwrap();
        let running = same_file::Handle::from_path(&program).unwrap();
        move_aside(&program, Generation(1)).unwrap();
        assert_ne!(same_file::Handle::from_path(&program).unwrap(), running);
        drop(running);

        move_aside(&program, Generation(2)).unwrap();
        assert_eq!(fs::read_to_string(&program).unwrap(), "code");
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 2);
    }
}
