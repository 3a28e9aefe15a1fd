//! Writes `reload.json` off the main loop. The latest value wins.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;
use std::time::Duration;

use serde::Serialize;

use super::{Folder, ProxyState};
use crate::files::private;

pub(super) struct StateWriter {
    states: Sender<ProxyState>,
    /// Nothing is sent on it; it closes when the thread ends.
    ended: Receiver<()>,
}

impl StateWriter {
    pub(super) fn start(path: Option<PathBuf>) -> io::Result<Self> {
        let (states, pending) = mpsc::channel::<ProxyState>();
        let (running, ended) = mpsc::channel();
        thread::Builder::new()
            .name("state".to_owned())
            .spawn(move || {
                let _running = running;
                let (mut has_warned, mut has_pruned) = (false, false);
                while let Ok(state) = pending.recv() {
                    let latest = pending.try_iter().last().unwrap_or(state);
                    if let Some(path) = &path
                        && let Err(error) = write_atomically(path, &latest)
                        && !std::mem::replace(&mut has_warned, true)
                    {
                        tracing::warn!(
                            "cannot write {}, so status and the hook are blind: {error}",
                            path.display()
                        );
                    }
                    if !std::mem::replace(&mut has_pruned, true) {
                        Folder::prune_dead();
                    }
                }
            })?;
        Ok(Self { states, ended })
    }

    pub(super) fn write(&self, state: ProxyState) {
        let _ = self.states.send(state);
    }

    /// Waits for the last write, but not on a disk that hangs.
    pub(super) fn finish(self, timeout: Duration) {
        drop(self.states);
        let _ = self.ended.recv_timeout(timeout);
    }
}

/// Replaces the file at `path` with `value` as JSON, so that no reader sees half of it.
pub(crate) fn write_atomically(path: &Path, value: &impl Serialize) -> io::Result<()> {
    // A rename would replace a device such as `/dev/null`, for everyone.
    if fs::metadata(path).is_ok_and(|existing| !existing.is_file()) {
        return Err(io::Error::other("it is not a regular file"));
    }
    let folder = path.parent().unwrap_or(Path::new("."));
    let mut draft = tempfile::NamedTempFile::new_in(folder).or_else(|_| {
        private::create_folder(folder).and_then(|()| tempfile::NamedTempFile::new_in(folder))
    })?;
    draft.write_all((serde_json::to_string_pretty(value)? + "\n").as_bytes())?;
    match draft.persist(path) {
        // Windows refuses the rename while a reader has the file open.
        Err(refused) if cfg!(windows) => {
            thread::sleep(Duration::from_millis(20));
            refused.file.persist(path)?;
        }
        persisted => drop(persisted?),
    }
    Ok(())
}
