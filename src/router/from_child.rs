//! A child's lines: answers matched to their requests, with the few edits that the proxy makes.

use std::time::Instant;

use serde_json::json;

use super::annotate::annotate;
use super::habits::Relist;
use super::jobs::SeenBy;
use super::lifecycle::{self, Announce};
use super::link::{Handshake, Link, OwnRequest, Pending};
use super::listens::ACKNOWLEDGED;
use super::notices::CodeAge;
use super::output::error;
use super::purpose::{Offering, Purpose, TaskVerb};
use super::{ClientSide, bridge, catalog, outside, reach, stand_in};
use crate::explain::{Fault, LogEntry, Peer, Refusal, Swap, Unpassable};
use crate::text::shorten;
use crate::wire::compose::{self, INTERNAL_ERROR, METHOD_NOT_FOUND, UNSUPPORTED_VERSION};
use crate::wire::{
    Frame, Id, Message, Notification, Outcome, ParseError, PartialEnvelope, Request, Response,
    SUBSCRIPTION_ID, Unparsed, glued_messages, json,
};

/// The requests that only a server makes, and so cannot be its print of a request from the client.
const SERVER_METHODS: [&str; 3] = ["elicitation/create", "roots/list", "sampling/createMessage"];

/// The arrival of one line.
pub(crate) struct FromChild<'a> {
    pub(crate) client: &'a mut ClientSide,
    pub(crate) link: &'a mut Link,
    pub(crate) now: Instant,
    pub(crate) age: CodeAge,
}

impl FromChild<'_> {
    /// Returns the line if it is a stray print, which is not for the client.
    pub(crate) fn receive(mut self, frame: Frame) -> Option<String> {
        match frame.parse() {
            Ok(Ok(Message::Response(answer))) if answer.id.is_none() => {
                return self.on_null_id(answer);
            }
            Ok(Ok(Message::Batch(line))) => self.on_batch(&line),
            Ok(Ok(message)) => self.on_message(message),
            Ok(Err(unparsed)) => return Some(self.salvage(unparsed)),
            Err(envelope) => {
                let why = Unpassable::LongerThan(self.client.settings.max_message);
                self.skip(envelope, &why);
                self.client
                    .out
                    .log(LogEntry::SkippedLine(Peer::Server, why));
            }
        }
        None
    }

    fn on_message(&mut self, message: Message) {
        let child = self.link.generation;
        tracing::debug!("{child} sent {}", message.outline());
        match message {
            Message::Response(answer) => self.on_answer(answer),
            Message::Notification(notification) => self.on_notification(notification),
            Message::Request(_) if self.link.is_trial => {}
            Message::Request(request) => {
                self.client.habits.asks_for_roots |=
                    request.method == "roots/list" && self.link.is_opening(self.now);
                let line = self.client.server_requests.open(child, request);
                self.client.out.client(line);
            }
            Message::Batch(_) => {}
        }
    }

    /// Each message is routed as if it had come alone, and what is for the client goes on as a batch.
    fn on_batch(&mut self, line: &str) {
        let mark = self.client.out.mark();
        for message in Message::in_batch(line) {
            match message {
                Message::Response(answer) => match &answer.id {
                    Some(id) if self.link.batch_ids.remove(id) || self.link.uses_id(id) => {
                        self.client.session.batches_work = true;
                        self.on_answer(answer);
                    }
                    // It may be the error for an item that had no id to track.
                    _ => self.client.out.client(answer.line),
                },
                message => self.on_message(message),
            }
        }
        self.client.out.join_since(mark);
    }

    /// An error with a null id refuses a handshake or a batch. Anything else is returned as a stray.
    fn on_null_id(&mut self, answer: Response) -> Option<String> {
        if answer.is_error() && self.link.handshake == Handshake::Sent && !self.link.is_open {
            self.link.handshake = Handshake::Refused(self.refusal(&answer));
        } else if answer.is_error() && !self.link.take_batches().is_empty() {
            self.client.out.client(answer.line);
        } else {
            return Some(answer.line);
        }
        None
    }

    fn on_answer(&mut self, answer: Response) {
        let Some(id) = answer.id.clone() else { return };
        self.link.batch_ids.remove(&id);
        if let Some(pending) = self.link.take_pending(&id) {
            self.link.jobs.on_answer(self.now, &pending.label, &answer);
            self.pass_answer(pending, answer);
        } else if let Some(request) = self.link.own_requests.remove(&id) {
            self.on_own_answer(request, &answer);
        } else if self.client.listens.contains(&id) {
            self.on_listen_ended(&id, answer.line);
        } else {
            self.client.out.log(LogEntry::DroppedAnswer(id));
        }
        reach::remember_first_tools(self.client, self.link);
    }

    fn pass_answer(&mut self, pending: Pending, mut answer: Response) {
        if answer.is_error() {
            stand_in::keep_claim(self.client, self.link, &pending, &mut answer);
        } else if self.link.is_bridged {
            bridge::modernise(&mut answer, pending.purpose.is_cacheable());
        }
        let succeeded = answer.outcome == Outcome::Complete;
        if answer.has_lifetime && pending.purpose.is_cacheable() {
            // A client that caches would go on showing the old code's results.
            json::set(&mut answer.line, &["result", "ttlMs"], "0");
        }
        if let (Some(meta), false) = (&pending.modern_meta, answer.is_error()) {
            self.client.session.accept_meta(meta);
        }
        if pending.purpose.runs_code() && (succeeded || answer.is_error()) {
            annotate(
                self.client,
                self.link,
                &self.age,
                Some(&pending),
                &mut answer.line,
                &[],
            );
        }
        let session = &mut self.client.session;
        match pending.purpose {
            Purpose::Handshake(request) if succeeded => {
                self.link.accept_handshake(&answer.line, self.now);
                session.accept_handshake(*request, &answer.line);
                for kind in Offering::ALL {
                    let flag = ["result", "capabilities", kind.name(), "listChanged"];
                    json::set(&mut answer.line, &flag, "true");
                }
                self.client
                    .notices
                    .on_handshake(catalog::capabilities(&answer.line));
            }
            // An internal error is a broken first child, which the proxy can stand in for. Any
            // other refusal is the client's to hear.
            Purpose::Handshake(ref request)
                if request.method == "initialize"
                    && !self.link.is_open
                    && answer.error_code() == Some(INTERNAL_ERROR) =>
            {
                self.link.handshake = Handshake::Refused(self.refusal(&answer));
                return self.link.expect(request.id.clone(), pending);
            }
            Purpose::Handshake(_)
                if self.link.handshake == Handshake::Sent && !self.link.owes_answers() =>
            {
                self.link.handshake = Handshake::NotSent;
            }
            Purpose::List {
                list,
                is_first_page,
            } if succeeded && list.kind == Offering::Tools => {
                self.on_tools_page(is_first_page, &mut answer.line);
            }
            Purpose::SetLevel { params } if succeeded => session.log_level = Some(params),
            Purpose::Subscribe { uri } if succeeded => drop(session.subscriptions.insert(uri)),
            Purpose::Unsubscribe { uri } => drop(session.subscriptions.remove(&uri)),
            Purpose::Task { verb, task_id } => {
                let jobs = &mut self.link.jobs;
                jobs.on_task_answer(self.now, verb, &task_id, &answer, SeenBy::Client);
                match verb {
                    TaskVerb::Get => self.annotate_task(&mut answer.line, &["result"]),
                    TaskVerb::Result => self.annotate_task(&mut answer.line, &[]),
                    TaskVerb::Cancel => {}
                }
            }
            _ => {}
        }
        self.client.out.client(answer.line);
    }

    /// Adds notes to a task's result or error, if there is one at `outcome`.
    fn annotate_task(&mut self, line: &mut String, outcome: &[&str]) {
        let has = |keys: &[&str]| json::has(line, &[outcome, keys].concat());
        if has(&["result", "content"]) || has(&["error"]) {
            annotate(self.client, self.link, &self.age, None, line, outcome);
        }
    }

    fn on_tools_page(&mut self, is_first_page: bool, answer: &mut String) {
        let page = self.link.on_client_page(is_first_page, answer);
        self.client.on_tools_listed(page.tools);
        if page.is_first_end {
            self.client.relist = Relist::default();
            for tool in self.client.list_own_tools(Some(self.link), None) {
                json::push(answer, &["result", "tools"], &tool.to_string());
            }
        }
    }

    fn on_own_answer(&mut self, request: OwnRequest, answer: &Response) {
        match request {
            OwnRequest::Handshake if !answer.is_error() => {
                self.client.session.on_replayed_handshake();
                self.link.accept_handshake(&answer.line, self.now);
            }
            OwnRequest::Handshake => {
                let is_broken = answer.error_code() == Some(INTERNAL_ERROR);
                if !is_broken && bridge::begin(self.client, self.link) {
                    return;
                }
                self.link.handshake = if is_broken || self.client.session.requires_handshake() {
                    Handshake::Refused(self.refusal(answer))
                } else {
                    Handshake::Answered
                };
            }
            OwnRequest::Bridge if answer.is_error() => {
                self.link.handshake = match self.refusal(answer) {
                    // It is a modern server that does without `server/discover`.
                    Fault::WrongVersion(_) => Handshake::Answered,
                    fault => Handshake::Refused(fault),
                };
            }
            OwnRequest::Bridge => {
                self.link.is_bridged = true;
                self.link.accept_handshake(&answer.line, self.now);
                let initialized = compose::notification("notifications/initialized");
                self.client.out.child(self.link.generation, initialized);
            }
            OwnRequest::Setting => {}
            OwnRequest::Ping => self.link.on_ping_answered(),
            OwnRequest::Tools => {
                if let Some(cursor) = self.link.on_own_page(answer) {
                    let params = json!({ "cursor": cursor });
                    self.client
                        .ask(self.link, OwnRequest::Tools, "tools/list", params);
                } else if let Some(before) = self.link.end_check() {
                    outside::on_restart(self.client, self.now);
                    let swap = Swap::RestartedAfter(Fault::SessionLost);
                    lifecycle::tell_of_swap(
                        self.client,
                        self.link,
                        before,
                        swap,
                        Announce::Always,
                        self.now,
                    );
                }
            }
            OwnRequest::TaskStatus { task_id } => {
                let jobs = &mut self.link.jobs;
                jobs.on_task_answer(self.now, TaskVerb::Get, &task_id, answer, SeenBy::Proxy);
            }
        }
    }

    /// A child has ended or refused a listen with `line`. The client's stays open, to hear of reloads.
    fn on_listen_ended(&mut self, id: &Id, line: String) {
        if self.link.listens.on_ended(id) {
            self.client.out.log(LogEntry::RefusedListen(id.clone()));
            let told = self.client.listens.on_refusal(id, line);
            self.client.out.client_all(told);
        }
    }

    fn on_notification(&mut self, Notification { method, mut line }: Notification) {
        match method.as_str() {
            ACKNOWLEDGED => {
                let Some(id) = Id::at(&line, &["params", "_meta", SUBSCRIPTION_ID]) else {
                    return;
                };
                self.link.listens.on_acknowledged(&id);
                let first = self.client.listens.pass_acknowledgement(&id, line);
                return self.client.out.client_all(first);
            }
            "notifications/cancelled" => {
                let Some(id) = Id::at(&line, &["params", "requestId"]) else {
                    return;
                };
                let requests = &mut self.client.server_requests;
                let Some(seen_as) = requests.seen_as(self.link.generation, &id) else {
                    return self.on_listen_ended(&id, line);
                };
                requests.close(&seen_as, self.now);
                json::set(&mut line, &["params", "requestId"], &seen_as.to_string());
            }
            "notifications/tasks/status" | "notifications/tasks" => {
                let view = json::find(&line, &["params"]).unwrap_or_default();
                let task_id: String = json::get(view, &["taskId"]).unwrap_or_default();
                let jobs = &mut self.link.jobs;
                jobs.on_status(self.now, &task_id, view, SeenBy::Client);
                self.annotate_task(&mut line, &["params"]);
            }
            method if method.ends_with("/list_changed") => {
                if method == Offering::Tools.list_changed() {
                    self.link.is_list_current = false;
                    self.client.habits.adds_tools_late |= self.link.is_opening(self.now);
                }
                // Until the link is open, the client would only list the old child's again.
                if !self.link.is_open {
                    return;
                }
                if method == Offering::Tools.list_changed() {
                    self.client.relist.begin(Default::default(), self.now);
                }
            }
            _ => {}
        }
        self.client.out.client(line);
    }

    /// Passes on the messages that a stray print has run into, and returns the line's text.
    fn salvage(&mut self, Unparsed { text, error }: Unparsed) -> String {
        // Replacing bad bytes would pass off a damaged message as the server's.
        let has_bad_bytes =
            |line: &str| matches!(error, ParseError::NotUtf8(_)) && line.contains('\u{fffd}');
        let glued = glued_messages(&text);
        // A print of a request, which servers often log, is no damaged answer to it.
        let is_print = glued.iter().any(|it| matches!(it, Message::Request(_)));
        for message in glued {
            let is_recovered = match &message {
                Message::Response(Response { line, id, .. }) => {
                    id.is_some() && !has_bad_bytes(line)
                }
                Message::Notification(notification) => notification.method == ACKNOWLEDGED,
                Message::Request(Request { method, id, .. }) => {
                    let known = self
                        .client
                        .server_requests
                        .seen_as(self.link.generation, id);
                    SERVER_METHODS.contains(&method.as_str()) && known.is_none()
                }
                Message::Batch(_) => false,
            };
            if is_recovered {
                self.on_message(message);
            }
        }
        if !is_print {
            self.skip(PartialEnvelope::of(&text), &Unpassable::Malformed(error));
        }
        text
    }

    /// Tells whoever waits on a line that cannot be passed on.
    fn skip(&mut self, envelope: PartialEnvelope, why: &Unpassable) {
        let (Some(id), true) = (envelope.id, envelope.is_json_rpc) else {
            return;
        };
        if envelope.is_request {
            let line = error(Some(&id), &Refusal::BadRequest(Peer::Server, why));
            self.client.out.child(self.link.generation, line);
        } else {
            self.on_answer(Response {
                line: error(Some(&id), &Refusal::BadAnswer(Peer::Server, why)),
                id: Some(id),
                outcome: Outcome::Error,
                has_lifetime: false,
            });
        }
    }

    fn refusal(&self, answer: &Response) -> Fault {
        let message: String = json::get(&answer.line, &["error", "message"]).unwrap_or_default();
        let hidden = self.client.settings.redactor.redact_text(message);
        let message = shorten(&hidden, 1000);
        match answer.error_code() {
            Some(UNSUPPORTED_VERSION | METHOD_NOT_FOUND) => Fault::WrongVersion(message),
            _ => Fault::RefusedHandshake(message),
        }
    }
}
