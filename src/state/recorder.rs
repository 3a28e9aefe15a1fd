//! The proxy's presence on disk: its folder, its control socket and `reload.json`.

use std::fs::File;
use std::io;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Context;
use tempfile::TempDir;
use tokio::sync::mpsc;
use tokio::task::AbortHandle;

use super::control::{self, ControlCall};
use super::writer::StateWriter;
use super::{Folder, ProxyState, log, reload_state_file, trace};
use crate::reload::Status;
use crate::watch::Coverage;

/// How long the last writes may take when the proxy exits.
const FLUSH_TIMEOUT: Duration = Duration::from_millis(30);

pub(crate) struct Recorder {
    pub(crate) state: ProxyState,
    writer: StateWriter,
    /// With the lock that shows the proxy to be alive.
    folder: Option<(Folder, File)>,
    pub(crate) jobs_folder: PathBuf,
    /// Stands in for the state folder, where that cannot be made.
    spare_folder: Option<TempDir>,
    listener: Option<AbortHandle>,
    call_to: mpsc::Sender<ControlCall>,
}

impl Recorder {
    pub(crate) fn start(name: &str, call_to: mpsc::Sender<ControlCall>) -> anyhow::Result<Self> {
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
        }
        let listener = folder.and_then(|folder| listen(folder, &call_to));
        // A server's jobs hold reloads back even where no state can be kept.
        let spare = folder
            .is_none()
            .then(|| private_temp_folder().ok())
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
            spare_folder: spare,
            listener,
            call_to,
        })
    }

    /// Makes the folder again, with all that was in it, if something has cleaned it away.
    pub(crate) fn restore_if_deleted(&mut self) {
        if let Some((folder, lock)) = &mut self.folder
            && let Some(new_lock) = folder.restore_if_deleted()
        {
            *lock = new_lock;
            let old = std::mem::replace(&mut self.listener, listen(folder, &self.call_to));
            old.inspect(AbortHandle::abort);
            self.writer.write(self.state.clone());
            tracing::info!("the state folder was deleted, and has been made again");
        }
    }

    /// Where the preload and its reports go: in the state folder, or else in the spare one.
    pub(crate) fn preload_folder(&self) -> Option<PathBuf> {
        let folder = self.folder.as_ref().map(|(folder, _)| folder.0.as_path());
        let folder = folder.or(self.spare_folder.as_ref().map(TempDir::path))?;
        Some(folder.join("preload"))
    }

    pub(crate) fn on_status(&mut self, status: Status) {
        self.state.status = status;
        self.writer.write(self.state.clone());
    }

    pub(crate) fn on_coverage(&mut self, coverage: Coverage) {
        let before = self.state.watching.as_ref();
        if before.is_none_or(|before| before.note != coverage.note) {
            tracing::info!("watching {coverage}");
        }
        self.state.watching = Some(coverage);
        self.writer.write(self.state.clone());
    }

    pub(crate) fn finish(self) {
        trace::flush();
        self.writer.finish(FLUSH_TIMEOUT);
        log::flush(FLUSH_TIMEOUT);
        if let Some((folder, lock)) = self.folder {
            drop(lock);
            folder.remove();
        }
    }
}

fn listen(folder: &Folder, call_to: &mpsc::Sender<ControlCall>) -> Option<AbortHandle> {
    let warn = |error: &io::Error| {
        tracing::warn!(
            "cannot open the control socket, so `mcp-reload restart` will not work: {error}"
        );
    };
    control::listen(folder, call_to.clone())
        .inspect_err(warn)
        .ok()
}

fn private_temp_folder() -> io::Result<TempDir> {
    let mut builder = tempfile::Builder::new();
    #[cfg(unix)]
    builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
    builder.prefix("mcp-reload-jobs-").tempdir()
}
