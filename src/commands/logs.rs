//! `mcp-reload logs`.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::thread;
use std::time::Duration;

use same_file::Handle;

use super::ask::folder_of;
use super::select;
use crate::text::plain;

const FOLLOW_INTERVAL: Duration = Duration::from_millis(100);

pub(crate) fn run(name: Option<&str>, follow: bool) -> anyhow::Result<ExitCode> {
    if let Some(name) = name
        && let Some((process, server)) = select::dev_process(name)?
    {
        return print(server.logs(&process), || follow && server.is_alive());
    }
    let proxy = select::only(name, "name one by its pid")?;
    print(folder_of(&proxy)?.logs(), || follow && proxy.is_alive())
}

/// Prints both halves of a log, and then what is added to it for as long as `should_follow` holds.
fn print(
    [older, current]: [PathBuf; 2],
    should_follow: impl Fn() -> bool,
) -> anyhow::Result<ExitCode> {
    let mut stdout = io::stdout().lock();
    if let Ok(mut older) = File::open(older) {
        copy_as_text(&mut older, &mut stdout)?;
    }
    let mut open: Option<Handle> = None;
    loop {
        let goes_on = should_follow();
        // When the log is rotated, the old file is finished before the new one is begun.
        let replacement = Handle::from_path(&current)
            .ok()
            .filter(|latest| open.as_ref() != Some(latest));
        if let Some(file) = &mut open {
            copy_as_text(file.as_file_mut(), &mut stdout)?;
        }
        if let Some(file) = replacement {
            copy_as_text(open.insert(file).as_file_mut(), &mut stdout)?;
        }
        stdout.flush()?;
        if !goes_on {
            return Ok(ExitCode::SUCCESS);
        }
        thread::sleep(FOLLOW_INTERVAL);
    }
}

/// Whatever the server printed stays text: it cannot drive the terminal.
fn copy_as_text(file: &mut File, out: &mut impl Write) -> io::Result<()> {
    let mut bytes = Vec::new();
    file.read_to_end(&mut bytes)?;
    out.write_all(plain(&String::from_utf8_lossy(&bytes)).as_bytes())
}
