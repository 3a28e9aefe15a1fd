//! The proxy's presence on disk: its folder, its control socket and `reload.json`.

use std::collections::HashMap;
use std::fs::File;
use std::future::poll_fn;
use std::io;
use std::path::{Path, PathBuf};
use std::task::{Poll, ready};
use std::time::Duration;

use anyhow::Context;
use tempfile::TempDir;
use tokio::sync::{mpsc, oneshot};
use tokio::task::AbortHandle;

use crate::reload::{ControlId, Event, Status};
use crate::state::{Folder, ProxyState, StateWriter, control, log, reload_state_file};
use crate::watch::{Coverage, Why};

/// How long the last writes may take when the proxy exits.
const FLUSH_TIMEOUT: Duration = Duration::from_millis(30);

/// What comes from the control socket.
pub(super) enum Control {
    Event(Event),
    Why(ControlId, Option<PathBuf>),
}

pub(super) struct Recorder {
    state: ProxyState,
    writer: StateWriter,
    /// With the lock that shows the proxy to be alive.
    folder: Option<(Folder, File)>,
    jobs_folder: PathBuf,
    spare_folder: Option<TempDir>,
    listener: Option<AbortHandle>,
    call_to: mpsc::Sender<control::Call>,
    control_calls: mpsc::Receiver<control::Call>,
    unanswered_calls: HashMap<ControlId, oneshot::Sender<control::Reply>>,
    call_count: u64,
}

impl Recorder {
    pub(super) fn start(name: &str) -> anyhow::Result<Self> {
        let (call_to, control_calls) = mpsc::channel(16);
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
            control_calls,
            unanswered_calls: HashMap::new(),
            call_count: 0,
        })
    }

    /// Waits for a request on the control socket, or for its sender to hang up. Cancel-safe.
    pub(super) async fn next_control(&mut self) -> Option<Control> {
        poll_fn(|context| {
            let mut withdrawn = self
                .unanswered_calls
                .extract_if(|_, it| it.poll_closed(context).is_ready());
            if let Some((id, _)) = withdrawn.next() {
                return Poll::Ready(Some(Control::Event(Event::Withdrawn(id))));
            }
            let call = ready!(self.control_calls.poll_recv(context));
            Poll::Ready(call.map(|call| self.accept(call)))
        })
        .await
    }

    fn accept(&mut self, (request, reply_to): control::Call) -> Control {
        self.call_count += 1;
        let id = ControlId(self.call_count);
        self.unanswered_calls.insert(id, reply_to);
        let restart = |force, worktree| {
            Control::Event(Event::Restart {
                id,
                force,
                worktree,
            })
        };
        match request {
            control::Request::Restart { force } => restart(force, None),
            control::Request::RestartIn { force, worktree } => restart(force, Some(worktree)),
            control::Request::Pause => Control::Event(Event::SetPaused { id, paused: true }),
            control::Request::Resume => Control::Event(Event::SetPaused { id, paused: false }),
            control::Request::Settle => Control::Event(Event::Settle(id)),
            control::Request::Why { path } => Control::Why(id, path),
        }
    }

    /// Makes the folder again, with all that was in it, if something has cleaned it away.
    pub(super) fn restore_if_deleted(&mut self) {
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

    pub(super) fn reply(&mut self, id: ControlId, outcome: Result<String, String>) {
        let (ok, Ok(message) | Err(message)) = (outcome.is_ok(), outcome);
        let (state, why) = (self.state.clone(), None);
        self.send_reply(
            id,
            control::Reply {
                ok,
                message,
                state,
                why,
            },
        );
    }

    pub(super) fn reply_why(&mut self, id: ControlId, why: Why) {
        let reply = control::Reply {
            ok: true,
            message: String::new(),
            state: self.state.clone(),
            why: Some(why),
        };
        self.send_reply(id, reply);
    }

    fn send_reply(&mut self, id: ControlId, reply: control::Reply) {
        if let Some(reply_to) = self.unanswered_calls.remove(&id) {
            let _ = reply_to.send(reply);
        }
    }

    /// Where the preload and its reports go: in the state folder, or else in the spare one.
    pub(super) fn preload_folder(&self) -> Option<PathBuf> {
        let folder = self.folder.as_ref().map(|(folder, _)| folder.0.as_path());
        Some(
            folder
                .or(self.spare_folder.as_ref().map(TempDir::path))?
                .join("preload"),
        )
    }

    pub(super) fn jobs_folder(&self) -> &Path {
        &self.jobs_folder
    }

    pub(super) fn on_status(&mut self, status: Status) {
        self.state.status = status;
        self.writer.write(self.state.clone());
    }

    pub(super) fn on_coverage(&mut self, coverage: Coverage) {
        if self
            .state
            .watching
            .as_ref()
            .is_none_or(|before| before.note != coverage.note)
        {
            tracing::info!("watching {coverage}");
        }
        self.state.watching = Some(coverage);
        self.writer.write(self.state.clone());
    }

    pub(super) fn finish(self) {
        self.writer.finish(FLUSH_TIMEOUT);
        log::flush(FLUSH_TIMEOUT);
        if let Some((folder, lock)) = self.folder {
            drop(lock);
            folder.remove();
        }
    }
}

fn listen(folder: &Folder, call_to: &mpsc::Sender<control::Call>) -> Option<AbortHandle> {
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
