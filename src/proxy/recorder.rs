//! The proxy's presence on disk: its folder, and `reload.json` as a projection of its state.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Context;
use tempfile::TempDir;
use tokio::sync::mpsc;

use crate::reload::Status;
use crate::state::{Folder, ProxyState, StateWriter, control, log, reload_state_file};
use crate::watch::Coverage;

/// How long the last writes may take when the proxy exits.
const LAST_WRITES: Duration = Duration::from_millis(30);

pub(super) struct Recorder {
    state: ProxyState,
    writer: StateWriter,
    /// With the lock that shows the proxy to be alive.
    folder: Option<(Folder, File)>,
    jobs_folder: PathBuf,
    _spare_jobs_folder: Option<TempDir>,
}

impl Recorder {
    pub(super) fn start(
        name: &str,
        control_calls: mpsc::Sender<control::Call>,
    ) -> anyhow::Result<Self> {
        let warn = |error: &io::Error| {
            tracing::warn!("cannot keep state, so status, logs and the hook are blind: {error}")
        };
        let locked = Folder::create()
            .and_then(|folder| folder.lock().map(|lock| (folder, lock)))
            .inspect_err(warn)
            .ok();
        let folder = locked.as_ref().map(|(folder, _)| folder);
        if let Some(folder) = folder {
            log::keep_in(folder);
            if let Err(error) = control::listen(folder, control_calls) {
                tracing::warn!(
                    "cannot open the control socket, so `mcp-reload restart` will not work: {error}"
                );
            }
        }
        // A server's jobs hold reloads back even where no state can be kept.
        let spare = folder
            .is_none()
            .then(|| TempDir::with_prefix("mcp-reload-jobs-").ok())
            .flatten();
        let jobs_folder = folder
            .map(Folder::jobs)
            .or(spare.as_ref().map(|spare| spare.path().to_owned()));
        Ok(Self {
            state: ProxyState {
                proxy_pid: Some(std::process::id()),
                ..ProxyState::of_this_process(name.to_owned(), folder)
            },
            writer: StateWriter::start(reload_state_file(folder))
                .context("cannot start a thread")?,
            folder: locked,
            jobs_folder: jobs_folder.unwrap_or_default(),
            _spare_jobs_folder: spare,
        })
    }

    pub(super) fn state(&self) -> &ProxyState {
        &self.state
    }

    pub(super) fn jobs_folder(&self) -> &Path {
        &self.jobs_folder
    }

    pub(super) fn on_status(&mut self, status: Status) {
        self.state.status = status;
        self.writer.write(self.state.clone());
    }

    /// Records what is watched, and returns it in words.
    pub(super) fn on_coverage(&mut self, coverage: Coverage) -> String {
        let description = coverage.to_string();
        if self
            .state
            .watching
            .as_ref()
            .is_none_or(|before| before.note != coverage.note)
        {
            tracing::info!("watching {description}");
        }
        self.state.watching = Some(coverage);
        self.writer.write(self.state.clone());
        description
    }

    pub(super) fn finish(self) {
        self.writer.finish(LAST_WRITES);
        log::flush(LAST_WRITES);
        if let Some((folder, lock)) = self.folder {
            drop(lock);
            folder.remove();
        }
    }
}
