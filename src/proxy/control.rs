//! The requests that come over the control socket, until each has its reply.

use std::collections::HashMap;
use std::future::poll_fn;
use std::path::PathBuf;
use std::task::{Poll, ready};

use tokio::sync::{mpsc, oneshot};

use crate::reload::{ControlId, Event};
use crate::state::control::{ControlCall, ControlReply, ControlRequest};

pub(super) enum Control {
    Event(Event),
    /// `mcp-reload why`, which the watcher answers.
    Why(ControlId, Option<PathBuf>),
}

pub(super) struct ControlCalls {
    incoming: mpsc::Receiver<ControlCall>,
    unanswered: HashMap<ControlId, oneshot::Sender<ControlReply>>,
    count: u64,
}

impl ControlCalls {
    pub(super) fn new(incoming: mpsc::Receiver<ControlCall>) -> Self {
        Self {
            incoming,
            unanswered: HashMap::new(),
            count: 0,
        }
    }

    /// Waits for a request, or for its sender to hang up. Cancel-safe.
    pub(super) async fn next(&mut self) -> Option<Control> {
        poll_fn(|context| {
            let calls = &mut self.unanswered;
            let mut withdrawn = calls.extract_if(|_, it| it.poll_closed(context).is_ready());
            if let Some((id, _)) = withdrawn.next() {
                return Poll::Ready(Some(Control::Event(Event::Withdrawn(id))));
            }
            let call = ready!(self.incoming.poll_recv(context));
            Poll::Ready(call.map(|call| self.accept(call)))
        })
        .await
    }

    pub(super) fn reply(&mut self, id: ControlId, reply: ControlReply) {
        if let Some(reply_to) = self.unanswered.remove(&id) {
            let _ = reply_to.send(reply);
        }
    }

    fn accept(&mut self, (request, reply_to): ControlCall) -> Control {
        self.count += 1;
        let id = ControlId(self.count);
        self.unanswered.insert(id, reply_to);
        let restart = |force, worktree| Event::Restart {
            id,
            force,
            worktree,
        };
        Control::Event(match request {
            ControlRequest::Restart { force } => restart(force, None),
            ControlRequest::RestartIn { force, worktree } => restart(force, Some(worktree)),
            ControlRequest::Pause => Event::SetPaused { id, paused: true },
            ControlRequest::Resume => Event::SetPaused { id, paused: false },
            ControlRequest::Settle => Event::Settle(id),
            ControlRequest::Why { path } => return Control::Why(id, path),
        })
    }
}
