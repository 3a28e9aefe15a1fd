//! A child's lines: answers matched to their requests, with the few edits that the proxy makes.

use std::mem;
use std::time::Instant;

use serde_json::{Value, json};

use super::catalog::Pages;
use super::jobs::Audience;
use super::link::{Own, Pending, Readiness};
use super::notices::Call;
use super::own_tools::OwnTool;
use super::purpose::{Kind, Purpose, TaskVerb};
use super::session::ACKNOWLEDGED;
use super::{Generation, Router};
use crate::wire::compose::{self, INTERNAL_ERROR};
use crate::wire::{
    Era, Flaw, Frame, Id, Message, Notification, Outcome, Remains, Request, Response, Unreadable,
};
use crate::wire::{glued_messages, json};

/// The requests that only a server makes, and so are not a print of the client's.
const QUESTIONS: [&str; 3] = ["elicitation/create", "roots/list", "sampling/createMessage"];

impl Router {
    pub(crate) fn on_child_frame(&mut self, now: Instant, child: Generation, frame: Frame) {
        if self.links.get(child).is_none() {
            return;
        }
        match frame {
            Frame::Overlong(remains) => {
                let cause = self.overlong_cause();
                self.out
                    .warn(format!("skipped a line from the server: {cause}"));
                self.fail_child_line(now, child, remains, &cause);
            }
            Frame::Line(line) => match Message::parse(line) {
                Ok(message) => self.on_child_message(now, child, message),
                Err(unreadable) => self.on_unreadable_from_child(now, child, unreadable),
            },
        }
    }

    /// The proxy's tools that the serving child has no tool of the same name for.
    pub(super) fn give_own_tools(&mut self, trouble: Option<&str>) -> Vec<Value> {
        let is_free = |tool: &OwnTool| {
            !self
                .links
                .serving
                .as_ref()
                .is_some_and(|link| link.has_tool(tool.name()))
        };
        let tools: Vec<OwnTool> = OwnTool::ALL
            .into_iter()
            .filter(|_| self.settings.own_tools)
            .filter(is_free)
            .collect();
        self.given_tools
            .extend(tools.iter().map(|tool| tool.name().to_owned()));
        tools
            .into_iter()
            .map(|tool| tool.definition(trouble))
            .collect()
    }

    fn on_child_message(&mut self, now: Instant, child: Generation, message: Message) {
        match message {
            Message::Response(answer) => self.on_answer(now, child, answer),
            Message::Notification(notification) => {
                self.on_child_notification(now, child, notification)
            }
            Message::Request(request) => self.out.client(self.questions.ask(child, request)),
            Message::Batch(line) => self.out.client(line),
        }
    }

    fn on_answer(&mut self, now: Instant, child: Generation, answer: Response) {
        let (Some(link), Some(id)) = (self.links.get(child), &answer.id) else {
            // With no id it is for no request, but a batch is refused in this way.
            let is_for_batch = self
                .links
                .get(child)
                .is_some_and(|link| mem::take(&mut link.owes_batch));
            return if is_for_batch {
                self.out.client(answer.line)
            } else {
                self.out.stray(child, answer.line)
            };
        };
        if let Some(pending) = link.take_pending(id) {
            link.jobs.on_answer(now, &pending.label, &answer);
            self.pass_answer(now, child, pending, answer);
        } else if let Some(own) = link.own.remove(id) {
            self.on_own_answer(now, child, own, &answer);
        } else if self.session.listens.contains_key(id) {
            self.on_listen_ended();
        }
    }

    fn pass_answer(
        &mut self,
        now: Instant,
        child: Generation,
        pending: Pending,
        mut answer: Response,
    ) {
        let Some(link) = self.links.get(child) else {
            return;
        };
        let succeeded = answer.outcome == Outcome::Complete;
        if answer.has_lifetime
            && matches!(
                pending.purpose,
                Purpose::Handshake(_) | Purpose::List { .. } | Purpose::Read
            )
        {
            // A client that caches would go on showing the old code's results.
            json::set(&mut answer.line, &["result", "ttlMs"], "0");
        }
        match pending.purpose {
            Purpose::ToolCall if succeeded || answer.outcome == Outcome::Error => {
                self.annotate(&mut answer.line, &["result"], pending.was_stale);
            }
            Purpose::Handshake(request) if succeeded => {
                link.accept_handshake(&answer.line);
                link.set_probes_aside();
                self.session.accept_handshake(*request);
                for kind in Kind::ALL {
                    json::set(
                        &mut answer.line,
                        &["result", "capabilities", kind.name(), "listChanged"],
                        "true",
                    );
                }
            }
            // An internal error is a broken first child, which the proxy can stand in for. Any
            // other refusal is the client's to hear.
            Purpose::Handshake(ref request)
                if request.method == "initialize"
                    && !self.has_served
                    && answer.error_code() == Some(INTERNAL_ERROR) =>
            {
                link.readiness = Readiness::refused_with(&answer);
                return link.expect(request.id.clone(), pending);
            }
            Purpose::Handshake(_)
                if link.readiness == Readiness::Greeted && link.work.is_empty() =>
            {
                link.readiness = Readiness::AwaitingClient;
            }
            Purpose::List {
                list,
                is_first_page,
            } if succeeded && list.kind == Kind::Tools => {
                self.on_tools_page(child, is_first_page, &mut answer.line);
            }
            Purpose::SetLevel { params } if succeeded => self.session.log_level = Some(params),
            Purpose::Subscribe { uri } if succeeded => drop(self.session.subscriptions.insert(uri)),
            Purpose::Unsubscribe { uri } => drop(self.session.subscriptions.remove(&uri)),
            Purpose::Task { verb, task_id } => {
                link.jobs
                    .on_task_answer(now, verb, &task_id, &answer, Audience::Client);
                let result: &[&str] = if verb == TaskVerb::Get {
                    &["result", "result"]
                } else {
                    &["result"]
                };
                if json::has(&answer.line, &[result, &["content"]].concat()) {
                    self.annotate(&mut answer.line, result, false);
                }
            }
            _ => {}
        }
        self.out.client(answer.line);
    }

    fn annotate(&mut self, answer: &mut String, result: &[&str], was_stale: bool) {
        if let Some(link) = self
            .links
            .serving
            .as_ref()
            .filter(|_| self.settings.notices)
        {
            let has_own_tool = self.settings.own_tools && !link.has_tool(OwnTool::Reload.name());
            let how_to_reload = if has_own_tool {
                "reload_server"
            } else {
                "`mcp-reload restart`"
            };
            self.notices.annotate(
                answer,
                result,
                &Call {
                    was_stale,
                    catalog: &link.offer.catalog,
                    how_to_reload,
                },
            );
        }
    }

    fn on_tools_page(&mut self, child: Generation, is_first_page: bool, answer: &mut String) {
        let Some(link) = self.links.get(child) else {
            return;
        };
        if is_first_page {
            link.client_pages = Some(Pages::default());
        }
        // Pages that another child began are no whole list of this one's.
        let mut partial = Pages::default();
        self.given_tools.extend(
            link.client_pages
                .as_mut()
                .unwrap_or(&mut partial)
                .add(answer),
        );
        if next_cursor(answer).is_some() {
            return;
        }
        if let Some(pages) = link.client_pages.take() {
            link.accept_tools(pages.tools);
        }
        for tool in self.give_own_tools(None) {
            json::push(answer, &["result", "tools"], &tool.to_string());
        }
    }

    fn on_own_answer(&mut self, now: Instant, child: Generation, own: Own, answer: &Response) {
        let Some(link) = self.links.get(child) else {
            return;
        };
        let failed = answer.outcome == Outcome::Error;
        match own {
            Own::Greeting if !failed => {
                self.session.discover_works |= self.session.era == Some(Era::Modern);
                link.accept_handshake(&answer.line);
            }
            Own::Greeting => {
                let never_had_discover =
                    self.session.era == Some(Era::Modern) && !self.session.discover_works;
                link.readiness =
                    if never_had_discover && answer.error_code() != Some(INTERNAL_ERROR) {
                        Readiness::Up
                    } else {
                        Readiness::refused_with(answer)
                    };
            }
            Own::Tools => {
                let Some(mut pages) = link.own_pages.take().filter(|_| !failed) else {
                    return;
                };
                pages.add(&answer.line);
                match next_cursor(&answer.line) {
                    None => link.accept_tools(pages.tools),
                    Some(_) if pages.is_endless() => {}
                    Some(cursor) => {
                        link.own_pages = Some(pages);
                        self.ask(
                            child,
                            Own::Tools,
                            "tools/list",
                            json!({ "cursor": cursor }).to_string(),
                        );
                    }
                }
            }
            Own::TaskStatus { task_id } => {
                link.jobs
                    .on_task_answer(now, TaskVerb::Get, &task_id, answer, Audience::Proxy)
            }
        }
    }

    /// A child has ended or refused a listen. The client's stays open, to hear of reloads.
    fn on_listen_ended(&mut self) {
        self.out.client_all(self.session.acknowledge_listens());
    }

    fn on_child_notification(
        &mut self,
        now: Instant,
        child: Generation,
        notification: Notification,
    ) {
        let Notification { method, mut line } = notification;
        let is_serving = self
            .links
            .serving
            .as_ref()
            .is_some_and(|link| link.generation == child);
        let Some(link) = self.links.get(child) else {
            return;
        };
        match method.as_str() {
            ACKNOWLEDGED => return self.out.client_all(self.session.pass_acknowledgement(line)),
            "notifications/cancelled" => {
                let Some(id) = Id::at(&line, &["params", "requestId"]) else {
                    return;
                };
                let Some(seen_as) = self.questions.seen_as(child, &id) else {
                    return self.on_listen_ended();
                };
                self.questions.close(&seen_as);
                json::set(&mut line, &["params", "requestId"], &seen_as.to_string());
            }
            "notifications/tasks/status" | "notifications/tasks" => {
                let view = json::find(&line, &["params"]).unwrap_or_default();
                let task_id: String = json::get(view, &["taskId"]).unwrap_or_default();
                link.jobs.on_status(now, &task_id, view, Audience::Client);
            }
            method if method.ends_with("/list_changed") => {
                link.knows_tools &= method != Kind::Tools.list_changed();
                // The swap announces a candidate's lists; until then the client would list the old ones.
                if !is_serving {
                    return;
                }
            }
            _ => {}
        }
        self.out.client(line);
    }

    fn on_unreadable_from_child(
        &mut self,
        now: Instant,
        child: Generation,
        unreadable: Unreadable,
    ) {
        let Unreadable { text, flaw } = unreadable;
        // Replacing bad bytes would pass off a damaged message as the server's.
        let is_intact =
            |line: &String| !matches!(flaw, Flaw::NotUtf8(_)) || !line.contains('\u{fffd}');
        let glued = glued_messages(&text);
        // A print of a request, which servers often log, is no damaged answer to it.
        let is_print = glued
            .iter()
            .any(|message| matches!(message, Message::Request(_)));
        for message in glued {
            let is_recovered = match &message {
                Message::Response(Response { line, id, .. }) => id.is_some() && is_intact(line),
                Message::Notification(notification) => notification.method == ACKNOWLEDGED,
                Message::Request(Request { method, id, .. }) => {
                    QUESTIONS.contains(&method.as_str())
                        && self.questions.seen_as(child, id).is_none()
                }
                Message::Batch(_) => false,
            };
            if is_recovered {
                self.on_child_message(now, child, message);
            }
        }
        if !is_print {
            self.fail_child_line(now, child, Remains::of(&text), &flaw.to_string());
        }
        self.out.stray(child, text);
    }

    /// Tells whoever waits on a line that cannot be forwarded.
    fn fail_child_line(&mut self, now: Instant, child: Generation, remains: Remains, cause: &str) {
        let Some(id) = remains.id.filter(|_| remains.is_json_rpc) else {
            return;
        };
        if remains.is_request {
            let message = format!("mcp-reload could not pass on this request: {cause}");
            self.out
                .child(child, compose::error(Some(&id), INTERNAL_ERROR, &message));
        } else {
            let message = format!("mcp-reload could not pass on the server's answer: {cause}");
            let line = compose::error(Some(&id), INTERNAL_ERROR, &message);
            self.on_answer(
                now,
                child,
                Response {
                    id: Some(id),
                    outcome: Outcome::Error,
                    has_lifetime: false,
                    line,
                },
            );
        }
    }
}

/// An empty cursor is legal, but the servers that send one mean that there is no more.
fn next_cursor(answer: &str) -> Option<String> {
    json::get(answer, &["result", "nextCursor"]).filter(|cursor: &String| !cursor.is_empty())
}
