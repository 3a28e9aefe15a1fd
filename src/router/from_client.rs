//! The client's lines: taken in, held, and then passed on or refused.

use std::time::Instant;

use bytesize::ByteSize;

use super::held::{ClientLine, HeldLine, OVERHEAD, QUEUE_LIMIT};
use super::link::Pending;
use super::own_tools::{self, Caller, OwnTool};
use super::purpose::{Kind, List, Purpose};
use super::{Generation, Router};
use crate::wire::compose::{self, INTERNAL_ERROR, INVALID_REQUEST, PARSE_ERROR};
use crate::wire::{
    Flaw, Frame, Id, Message, Notification, Remains, Request, Response, Unreadable, json,
};

const QUEUE_FULL: &str = "mcp-reload: the queue is full, as the server is not keeping up with its input; \
                          wait for answers before sending more, or run `mcp-reload restart --force`";

/// The circumstances in which a line comes.
#[derive(Clone, Copy)]
pub(crate) struct Arrival {
    pub(crate) now: Instant,
    pub(crate) code_stamp: u64,
    /// The bytes that the serving child has been sent and has not read.
    pub(crate) backlog: usize,
}

/// What a line from the client means for reloading.
pub(crate) enum Signal {
    /// A request that must be answered by the latest code.
    Demand {
        is_tool_call: bool,
    },
    /// A call to one of the proxy's tools is cancelled.
    Withdrawn(Id),
    Reload {
        caller: Caller,
        force: bool,
    },
    Status {
        caller: Caller,
        tools: bool,
    },
}

impl Router {
    pub(crate) fn on_client_frame(&mut self, frame: Frame, arrival: Arrival) -> Option<Signal> {
        match frame {
            Frame::Overlong(remains) => {
                let cause = self.overlong_cause();
                self.out
                    .warn(format!("skipped a line from the client: {cause}"));
                self.fail_client_line(remains, INVALID_REQUEST, &cause);
            }
            Frame::Line(line) => match Message::parse(line) {
                Ok(Message::Request(request)) => return self.on_client_request(request, arrival),
                Ok(Message::Notification(notification)) => {
                    return self.on_client_notification(notification, arrival);
                }
                Ok(Message::Response(response)) => self.on_client_response(response),
                Ok(Message::Batch(line)) => self.hold_untracked(ClientLine::Batch(line), arrival),
                Err(unreadable) => self.on_unreadable_from_client(&unreadable),
            },
        }
        None
    }

    pub(crate) fn next_held(&self) -> Option<&HeldLine> {
        self.held.front()
    }

    /// Answers the oldest held line without a child. Returns whether there was one.
    pub(crate) fn refuse_next_held(&mut self, cause: &str) -> bool {
        let Some(held) = self.held.pop_front() else {
            return false;
        };
        match held.line {
            ClientLine::Request(request) => {
                // A client that has no list at all could not even ask the proxy what is wrong.
                let needs_list =
                    self.given_tools.is_empty() && List::named(&request.method).is_some();
                let list = needs_list
                    .then(|| self.answer_alone(&request, cause))
                    .flatten();
                self.out.client(
                    list.unwrap_or_else(|| compose::restarted_mid_call(&request.id, cause)),
                );
            }
            ClientLine::Notification(notification) => self.note_initialized(&notification),
            ClientLine::Batch(_) => {}
        }
        true
    }

    /// Passes the oldest held line to `child`; `is_stale` says that it has a right to newer code.
    pub(crate) fn release_next_held(&mut self, now: Instant, child: Generation, is_stale: bool) {
        match self.held.pop_front().map(|held| held.line) {
            Some(ClientLine::Request(request)) => self.forward(now, child, request, is_stale),
            Some(ClientLine::Notification(notification)) => {
                self.note_initialized(&notification);
                self.out.child(child, notification.line);
            }
            Some(ClientLine::Batch(line)) => {
                self.links
                    .get(child)
                    .into_iter()
                    .for_each(|link| link.owes_batch = true);
                self.out.child(child, line);
            }
            None => {}
        }
    }

    pub(super) fn note_initialized(&mut self, notification: &Notification) {
        self.session.initialized |= notification.method == "notifications/initialized";
    }

    pub(super) fn overlong_cause(&self) -> String {
        let limit = ByteSize(self.settings.max_message as u64);
        format!("it is longer than {limit}; raise mcp-reload's --max-message to pass it")
    }

    fn on_client_request(&mut self, request: Request, arrival: Arrival) -> Option<Signal> {
        if self.is_in_use(&request.id) {
            let refusal = "mcp-reload: a request with this id is still open; use a new id";
            self.out
                .client(compose::error(Some(&request.id), INVALID_REQUEST, refusal));
            return None;
        }
        self.session.observe(&request);
        // What needs no child comes first: it is the way out when a child has stopped reading.
        match self.own_tool(&request) {
            Some(OwnTool::Status) => {
                let tools = own_tools::flag(&request, "tools");
                return Some(Signal::Status {
                    caller: self.caller(request),
                    tools,
                });
            }
            Some(OwnTool::Reload) => {
                let force = own_tools::flag(&request, "force");
                return Some(Signal::Reload {
                    caller: self.caller(request),
                    force,
                });
            }
            _ if request.method == "ping" => self.on_ping(request, arrival),
            _ if self.is_full(arrival) => self.out.client(compose::error(
                Some(&request.id),
                INTERNAL_ERROR,
                QUEUE_FULL,
            )),
            _ if request.method == "subscriptions/listen" => self.on_listen(request),
            Some(OwnTool::Call) => {
                let inner = self.unwrap_call(request)?;
                return self.hold_request(inner, arrival);
            }
            None => return self.hold_request(request, arrival),
        }
        None
    }

    fn hold_request(&mut self, request: Request, arrival: Arrival) -> Option<Signal> {
        let demand = Signal::Demand {
            is_tool_call: request.method == "tools/call",
        };
        self.hold(HeldLine {
            line: ClientLine::Request(request),
            since: arrival.now,
            stamp: arrival.code_stamp,
        });
        Some(demand)
    }

    fn is_in_use(&self, id: &Id) -> bool {
        self.held.contains(id)
            || self.callers.contains(id)
            || self.session.listens.contains_key(id)
            || self.links.iter().any(|link| link.is_pending(id))
    }

    fn is_full(&self, arrival: Arrival) -> bool {
        let pending: usize = self
            .links
            .iter()
            .map(|link| link.work.len() + link.asides.len())
            .sum();
        let open = pending + self.session.listens.len();
        self.held.bytes() + arrival.backlog + open * OVERHEAD >= QUEUE_LIMIT
    }

    fn on_ping(&mut self, ping: Request, arrival: Arrival) {
        match self
            .links
            .serving
            .as_ref()
            .filter(|_| !self.is_full(arrival))
        {
            Some(link) => self.forward(arrival.now, link.generation, ping, false),
            None => self
                .out
                .client(compose::result(&ping.id, ping.era(), serde_json::json!({}))),
        }
    }

    fn on_listen(&mut self, listen: Request) {
        for link in self.links.iter().filter(|link| link.is_in_session) {
            self.out.child(link.generation, listen.line.clone());
        }
        self.session.open_listen(listen);
        if self.links.serving.is_none() {
            self.out.client_all(self.session.acknowledge_listens());
        }
    }

    fn own_tool(&self, request: &Request) -> Option<OwnTool> {
        let name = request
            .name
            .as_deref()
            .filter(|_| self.settings.own_tools && request.method == "tools/call")?;
        let tool = OwnTool::ALL.into_iter().find(|tool| tool.name() == name)?;
        let is_the_servers = match (&self.links.serving, &self.last_offer) {
            (Some(link), _) => link.has_tool(name),
            (None, offer) => offer
                .iter()
                .flat_map(|offer| &offer.catalog.tools)
                .any(|tools| tools.contains_key(name)),
        };
        (!is_the_servers).then_some(tool)
    }

    fn caller(&mut self, request: Request) -> Caller {
        self.callers.insert(request.id.clone());
        Caller {
            era: request.era(),
            id: request.id,
        }
    }

    fn unwrap_call(&mut self, call: Request) -> Option<Request> {
        let refusal = match own_tools::unwrap_call(&call) {
            Err(mistake) => mistake.to_owned(),
            // Otherwise this would be a way round the client's permissions for that tool.
            Ok(Request {
                name: Some(name), ..
            }) if self.given_tools.contains(&name) => format!(
                "`{name}` has been in your tool list, so call it directly. \
                 reload_call reaches only tools that were never listed to this client."
            ),
            Ok(inner) => return Some(inner),
        };
        self.out
            .client(compose::tool_result(&call.id, call.era(), &refusal, true));
        None
    }

    fn hold_untracked(&mut self, line: ClientLine, arrival: Arrival) {
        if self.is_full(arrival) {
            self.out
                .warn("dropped a notification from the client: the queue is full".to_owned());
        } else {
            self.hold(HeldLine {
                line,
                since: arrival.now,
                stamp: arrival.code_stamp,
            });
        }
    }

    fn forward(&mut self, now: Instant, child: Generation, request: Request, was_stale: bool) {
        let Some(link) = self.links.get(child) else {
            return;
        };
        let purpose = Purpose::of(&request);
        if let Purpose::List { list, .. } = purpose
            && link.offer.lacks(list.kind)
        {
            let items = if list.kind == Kind::Tools {
                self.give_own_tools(None)
            } else {
                Vec::new()
            };
            return self.out.client(compose::uncached_result(
                &request.id,
                request.era(),
                list.result(items),
            ));
        }
        let label = match &request.name {
            Some(name) => format!(
                "{} {}",
                request.method,
                &name[..name.floor_char_boundary(128)]
            ),
            None => request.method[..request.method.floor_char_boundary(128)].to_owned(),
        };
        link.saw_probe |= request.method == "server/discover";
        link.jobs.on_request(&label, &request);
        link.expect(
            request.id,
            Pending {
                label,
                purpose,
                since: now,
                was_stale,
            },
        );
        self.out.child(child, request.line);
    }

    fn on_client_notification(
        &mut self,
        notification: Notification,
        arrival: Arrival,
    ) -> Option<Signal> {
        let param = |key| Id::at(&notification.line, &["params", key]);
        match notification.method.as_str() {
            "notifications/cancelled" if let Some(id) = param("requestId") => {
                if self.callers.remove(&id) {
                    return Some(Signal::Withdrawn(id));
                }
                self.cancel(&id, notification.line);
            }
            "notifications/progress"
                if let Some(child) = self.owner_of_progress(param("progressToken")) =>
            {
                self.out.child(child, notification.line);
            }
            _ => self.hold_untracked(ClientLine::Notification(notification), arrival),
        }
        None
    }

    fn owner_of_progress(&self, token: Option<Id>) -> Option<Generation> {
        let asker = token.and_then(|token| self.questions.owner_of_progress(&token));
        asker.or(self.links.serving.as_ref().map(|link| link.generation))
    }

    fn cancel(&mut self, id: &Id, line: String) {
        if self.held.take(id).is_some() {
            return;
        }
        self.session.listens.remove(id);
        for link in self.links.iter_mut() {
            // The serving child also hears of ids that are not tracked, such as a batch's.
            if link.take_pending(id).is_some() || link.is_in_session {
                self.out.child(link.generation, line.clone());
            }
        }
    }

    fn on_client_response(&mut self, mut response: Response) {
        if let Some(question) = response.id.and_then(|id| self.questions.close(&id)) {
            json::set(&mut response.line, &["id"], &question.id.to_string());
            self.out.child(question.child, response.line);
        }
    }

    fn on_unreadable_from_client(&mut self, Unreadable { text, flaw }: &Unreadable) {
        let cause = &flaw.to_string();
        if text.trim().is_empty() {
            return;
        }
        // The line itself may hold tool arguments, which stay out of the log.
        self.out
            .warn(format!("skipped a line from the client: {cause}"));
        let (remains, code) = (
            Remains::of(text),
            if matches!(flaw, Flaw::NotJsonRpc) {
                INVALID_REQUEST
            } else {
                PARSE_ERROR
            },
        );
        if remains.id.is_none() {
            self.out.client(compose::error(
                None,
                code,
                &format!("mcp-reload could not pass on a line: {cause}"),
            ));
        }
        self.fail_client_line(remains, code, cause);
    }

    /// Tells whoever waits on a line that cannot be forwarded.
    fn fail_client_line(&mut self, remains: Remains, code: i64, cause: &str) {
        let Some(id) = remains.id else { return };
        if remains.is_request || !remains.is_response {
            let message = format!("mcp-reload could not pass on this request: {cause}");
            self.out.client(compose::error(Some(&id), code, &message));
        } else if let Some(question) = self.questions.close(&id) {
            let message = format!("mcp-reload could not pass on the client's answer: {cause}");
            self.out.child(
                question.child,
                compose::error(Some(&question.id), INTERNAL_ERROR, &message),
            );
        }
    }
}
