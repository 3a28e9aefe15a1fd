//! The client's lines as they come: held, answered at once, or refused.

use std::path::PathBuf;
use std::time::Instant;

use serde_json::json;

use super::held::{ClientLine, HeldLine, OVERHEAD, QUEUE_LIMIT, Stamp};
use super::link::Link;
use super::output::error;
use super::own_tools::{self, OwnCall, OwnTool};
use super::{ClientSide, stand_in, to_child};
use crate::explain::{LogEntry, Peer, Refusal, Unpassable};
use crate::wire::{
    Frame, Id, Message, Notification, PartialEnvelope, Request, Response, compose, json,
};

/// What a line from the client means for reloading.
pub(crate) enum Demand {
    /// A request is held for the latest code.
    Request,
    ToolCall,
    Reload {
        call: OwnCall,
        force: bool,
        worktree: Option<PathBuf>,
    },
    Status {
        call: OwnCall,
        with_tools: bool,
    },
    /// A call to one of the proxy's tools is cancelled.
    Cancel(Id),
}

/// The arrival of one line.
pub(crate) struct FromClient<'a> {
    pub(crate) client: &'a mut ClientSide,
    /// The link that the client's requests have gone to, if there is one.
    pub(crate) link: Option<&'a mut Link>,
    pub(crate) now: Instant,
    pub(crate) code_stamp: Stamp,
    /// The bytes that have been sent to children and not read.
    pub(crate) backlog: usize,
}

impl FromClient<'_> {
    pub(crate) fn receive(mut self, frame: Frame) -> Vec<Demand> {
        match frame.parse() {
            Ok(Ok(Message::Batch(line))) => return self.on_batch(line),
            Ok(Ok(message)) => return self.on_message(message).into_iter().collect(),
            Ok(Err(unparsed)) if unparsed.text.trim().is_empty() => {}
            Ok(Err(unparsed)) => {
                let envelope = PartialEnvelope::of(&unparsed.text);
                let why = Unpassable::Malformed(unparsed.error);
                if envelope.id.is_none() {
                    self.client.out.client(error(None, &Refusal::BadLine(&why)));
                }
                self.skip(envelope, why);
            }
            Err(envelope) => {
                let why = Unpassable::LongerThan(self.client.settings.max_message);
                self.skip(envelope, why);
            }
        }
        Vec::new()
    }

    fn on_message(&mut self, message: Message) -> Option<Demand> {
        tracing::debug!("the client sent {}", message.outline());
        match message {
            Message::Request(request) => return self.on_request(request),
            Message::Notification(notification) => return self.on_notification(notification),
            Message::Response(response) => self.on_response(response),
            Message::Batch(_) => {}
        }
        None
    }

    /// A batch is held whole, less what is for the proxy, cancels a request, or answers a child.
    fn on_batch(&mut self, line: String) -> Vec<Demand> {
        tracing::debug!("the client sent a batch, {} bytes", line.len());
        let is_full = self.is_full();
        let (held, others): (Vec<_>, Vec<_>) =
            Message::in_batch(&line)
                .into_iter()
                .partition(|message| match message {
                    Message::Request(it) => {
                        !is_full && self.own_tool(it).is_none() && !self.is_in_use(&it.id)
                    }
                    Message::Notification(it) => !is_full && it.method != "notifications/cancelled",
                    Message::Response(_) | Message::Batch(_) => false,
                });
        let (is_whole, mark) = (others.is_empty(), self.client.out.mark());
        let mut demands: Vec<Demand> = others
            .into_iter()
            .filter_map(|it| self.on_message(it))
            .collect();
        self.client.out.join_since(mark);
        if !held.is_empty() {
            let rest = || compose::batch(held.into_iter().map(Message::into_line));
            self.hold(ClientLine::Batch(if is_whole { line } else { rest() }));
            demands.push(Demand::Request);
        }
        demands
    }

    fn on_request(&mut self, request: Request) -> Option<Demand> {
        if self.is_in_use(&request.id) {
            self.client.out.refuse(&request.id, &Refusal::IdInUse);
            return None;
        }
        self.client.session.on_request(&request);
        // What needs no child comes first: it is the way out when a child has stopped reading.
        match self.own_tool(&request) {
            Some(OwnTool::Status) => {
                let with_tools = own_tools::flag(&request, "tools");
                let call = self.accept_own_call(request);
                return Some(Demand::Status { call, with_tools });
            }
            Some(OwnTool::Reload) => {
                let force = own_tools::flag(&request, "force");
                let worktree = own_tools::worktree(&request);
                let call = self.accept_own_call(request);
                return Some(Demand::Reload {
                    call,
                    force,
                    worktree,
                });
            }
            _ if request.method == "ping" => self.on_ping(request),
            _ if self.is_full() => self.client.out.refuse(&request.id, &Refusal::QueueFull),
            _ if request.method == "subscriptions/listen" => self.on_listen(request),
            Some(OwnTool::Call) => return self.on_reload_call(&request),
            None => return Some(self.hold_request(request)),
        }
        None
    }

    fn on_reload_call(&mut self, call: &Request) -> Option<Demand> {
        match own_tools::unwrap_call(call) {
            Ok(inner) => {
                let mut held =
                    HeldLine::new(ClientLine::Request(inner), self.now, Some(self.code_stamp));
                held.is_through_reload_call = true;
                self.client.held.push_back(held);
                Some(Demand::ToolCall)
            }
            Err(mistake) => {
                let answer = compose::tool_result(&call.id, call.era(), Err(mistake.to_owned()));
                self.client.out.client(answer);
                None
            }
        }
    }

    fn hold_request(&mut self, request: Request) -> Demand {
        let demand = match request.method.as_str() {
            "tools/call" => Demand::ToolCall,
            _ => Demand::Request,
        };
        self.hold(ClientLine::Request(request));
        demand
    }

    fn hold_untracked(&mut self, line: ClientLine) {
        if self.is_full() {
            self.client.out.log(LogEntry::DroppedNotification);
        } else {
            self.hold(line);
        }
    }

    fn hold(&mut self, line: ClientLine) {
        let held = HeldLine::new(line, self.now, Some(self.code_stamp));
        // The list that a held call waits for must not queue behind that call.
        if self.client.relist.is_awaited(self.now)
            && held.request().is_some_and(|it| it.method == "tools/list")
        {
            return self.client.held.push_front(held);
        }
        stand_in::answer_or_hold(self.client, held);
    }

    fn is_in_use(&self, id: &Id) -> bool {
        self.client.held.contains(id)
            || self.client.own_calls.contains(id)
            || self.client.listens.contains(id)
            || self.link.as_ref().is_some_and(|link| link.uses_id(id))
    }

    fn is_full(&self) -> bool {
        let pending = self.link.as_ref().map_or(0, |link| link.pending_count());
        let open = pending + self.client.listens.len();
        self.client.held.bytes() + self.backlog + open * OVERHEAD >= QUEUE_LIMIT
    }

    fn on_ping(&mut self, ping: Request) {
        let is_full = self.is_full();
        match &mut self.link {
            Some(link) if link.is_open && !is_full => {
                to_child::forward(self.client, link, ping, None, self.now);
            }
            _ => {
                let answer = compose::result(&ping.id, ping.era(), json!({}));
                self.client.out.client(answer);
            }
        }
    }

    fn on_listen(&mut self, listen: Request) {
        let client = &mut *self.client;
        match &mut self.link {
            Some(link) if link.is_open && !link.is_bridged => {
                link.listens.on_sent(listen.id.clone(), self.now);
                client.out.child(link.generation, listen.line.clone());
                client.listens.open(listen);
            }
            _ => {
                client.listens.open(listen);
                client.out.client_all(client.listens.acknowledge_all());
            }
        }
    }

    /// The proxy's tool that `request` calls. A server's tool of the same name wins.
    fn own_tool(&self, request: &Request) -> Option<OwnTool> {
        if !self.client.settings.own_tools || request.method != "tools/call" {
            return None;
        }
        let name = request.name.as_deref()?;
        let tool = OwnTool::ALL.into_iter().find(|tool| tool.name() == name)?;
        let is_the_servers = match &self.link {
            Some(link) if link.is_open => link.has_tool(name),
            _ => self
                .client
                .last_features
                .iter()
                .any(|it| it.tool(name).is_some()),
        };
        (!is_the_servers).then_some(tool)
    }

    fn accept_own_call(&mut self, request: Request) -> OwnCall {
        self.client.own_calls.insert(request.id.clone());
        OwnCall {
            era: request.era(),
            id: request.id,
        }
    }

    fn on_notification(&mut self, notification: Notification) -> Option<Demand> {
        let param = |key| Id::at(&notification.line, &["params", key]);
        match notification.method.as_str() {
            "notifications/cancelled" if let Some(id) = param("requestId") => {
                if self.client.own_calls.remove(&id) {
                    return Some(Demand::Cancel(id));
                }
                self.cancel(&id, notification.line);
            }
            "notifications/progress" => {
                let token = param("progressToken");
                let asker = token.and_then(|it| self.client.server_requests.owner_of_progress(&it));
                let open = self.link.as_ref().filter(|link| link.is_open);
                match asker.or(open.map(|link| link.generation)) {
                    Some(child) => self.client.out.child(child, notification.line),
                    None => self.hold_untracked(ClientLine::Notification(notification)),
                }
            }
            _ => self.hold_untracked(ClientLine::Notification(notification)),
        }
        None
    }

    fn cancel(&mut self, id: &Id, line: String) {
        if self.client.held.cancel(id) {
            return;
        }
        self.client.listens.close(id);
        let Some(link) = &mut self.link else { return };
        let was_sent = link.take_pending(id).is_some() || link.listens.on_cancelled(id);
        // An open link also hears of ids that are not tracked, such as a batch's.
        if was_sent || link.is_open {
            self.client.out.child(link.generation, line);
        }
    }

    fn on_response(&mut self, mut response: Response) {
        if let Some(request) = response
            .id
            .and_then(|id| self.client.server_requests.close(&id, self.now))
        {
            json::set(&mut response.line, &["id"], &request.id.to_string());
            self.client.out.child(request.child, response.line);
        }
    }

    /// Tells whoever waits on a line that cannot be passed on. The line may hold tool arguments, so
    /// it stays out of the log.
    fn skip(&mut self, envelope: PartialEnvelope, why: Unpassable) {
        let out = &mut self.client.out;
        match envelope.id {
            Some(id) if envelope.is_request || !envelope.is_response => {
                out.refuse(&id, &Refusal::BadRequest(Peer::Client, &why));
            }
            Some(id) if let Some(request) = self.client.server_requests.close(&id, self.now) => {
                let refusal = Refusal::BadAnswer(Peer::Client, &why);
                out.child(request.child, error(Some(&request.id), &refusal));
            }
            _ => {}
        }
        out.log(LogEntry::SkippedLine(Peer::Client, why));
    }
}
