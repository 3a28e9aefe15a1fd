//! One message to the server and all that comes back for it, and the standalone stream.
//!
//! Invariant: a request gets one answer from here, unless it cannot have run and is left unanswered.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use hyper::body::{Bytes, Incoming};
use hyper::header::{ACCEPT, HeaderValue, RETRY_AFTER};
use hyper::{HeaderMap, Method, Response};
use tokio::sync::{Notify, mpsc};
use tokio::time::{sleep, timeout};

use super::client::HttpClient;
use super::events::{EventStream, is_event_stream};
use super::headers::{McpHeaders, SESSION_ID};
use super::outbox::FromServer;
use super::remote::Remote;
use crate::explain::{HttpProblem, HttpStatus};
use crate::wire::compose::{self, INTERNAL_ERROR, METHOD_NOT_FOUND};
use crate::wire::{Frame, Id, Message, MethodKind, json};

/// How long a stream may stay open after its last answer, to leave its connection fit for reuse.
const END_TIMEOUT: Duration = Duration::from_millis(500);
/// How long a child's exit is waited for once its connections fail.
const CRASH_DELAY: Duration = Duration::from_millis(250);
/// How often a server that says "not yet" is sent its handshake again.
const WARM_UP_INTERVAL: Duration = Duration::from_millis(200);

/// The server is not listening, or does not know the session. What it has not answered, it has not run.
pub(super) struct SessionOver(pub(super) HttpProblem);

pub(super) struct Exchanger {
    pub(super) client: HttpClient,
    pub(super) remote: Arc<Remote>,
    pub(super) from_server: mpsc::Sender<FromServer>,
    headers: Mutex<McpHeaders>,
    reopen_streams: Notify,
}

/// A message on its way, with the ids that are still to be answered.
pub(super) struct Outgoing {
    pub(super) body: Bytes,
    pub(super) unanswered: Vec<Id>,
    method: String,
    headers: HeaderMap,
}

impl Exchanger {
    pub(super) fn new(remote: &Arc<Remote>, from_server: mpsc::Sender<FromServer>) -> Self {
        Self {
            client: HttpClient::new(remote),
            remote: Arc::clone(remote),
            from_server,
            headers: Mutex::default(),
            reopen_streams: Notify::new(),
        }
    }

    /// Keeps a lost connection quiet for a moment, so that a crash is reported first, with its cause.
    pub(super) async fn await_crash(&self) {
        if self.remote.owner.is_some() {
            sleep(CRASH_DELAY).await;
        }
    }

    pub(super) fn is_modern(&self) -> bool {
        self.headers().is_modern()
    }

    pub(super) fn prepare(&self, message: Message) -> Outgoing {
        Outgoing {
            headers: self.headers().of(&message),
            unanswered: message.request_ids(),
            method: message.method().to_owned(),
            body: message.into_line().into(),
        }
    }

    pub(super) async fn post(&self, outgoing: &mut Outgoing) -> Result<(), SessionOver> {
        let kind = MethodKind::of(&outgoing.method);
        let mut tries = 0;
        let problem = loop {
            tries += 1;
            let posted = tokio::select! {
                posted = self.try_post(outgoing) => posted,
                () = self.reopen_streams.notified(), if kind == MethodKind::Stream => match &*outgoing.method {
                    "subscriptions/listen" => continue,
                    _ => Err(HttpProblem::ConnectionLost),
                },
            };
            match (posted.err(), kind) {
                (None, _) => return Ok(()),
                (Some(problem @ (HttpProblem::NotListening | HttpProblem::UnknownSession)), _)
                | (Some(problem @ HttpProblem::ConnectionLost), MethodKind::Handshake) => {
                    return Err(SessionOver(problem));
                }
                (Some(HttpProblem::ConnectionLost), MethodKind::Harmless) if tries == 1 => {}
                (Some(HttpProblem::Status(status)), MethodKind::Handshake)
                    if status.means_not_yet() =>
                {
                    if tries == 1 {
                        let line = format!("mcp-reload: waiting, as {status}\n");
                        self.pass_on(Frame::Line(line.into())).await;
                    }
                    sleep(WARM_UP_INTERVAL).await;
                }
                (Some(HttpProblem::Status(status)), MethodKind::Handshake)
                    if status.suggests_wrong_path() && self.is_old_transport().await =>
                {
                    break HttpProblem::OldTransport;
                }
                (Some(problem), _) => break problem,
            }
        };
        if problem == HttpProblem::ConnectionLost {
            self.await_crash().await;
        }
        self.fail(outgoing, problem).await;
        Ok(())
    }

    pub(super) async fn fail(&self, outgoing: &mut Outgoing, problem: HttpProblem) {
        if outgoing.unanswered.is_empty() {
            tracing::info!("a notification or answer did not reach the server: {problem}");
        }
        for id in std::mem::take(&mut outgoing.unanswered) {
            let line = compose::error(Some(&id), INTERNAL_ERROR, &problem.to_string());
            self.pass_on(Frame::Line(line.into())).await;
        }
    }

    /// Reads the standalone stream for as long as the server offers one.
    pub(super) async fn follow_stream(&self, opened: &Notify) -> Result<(), SessionOver> {
        let (mut stream, mut has_opened) = (self.event_stream(), false);
        loop {
            let response = self.get(stream.resume()).await;
            opened.notify_one();
            match response {
                Ok(response) if is_event_stream(&response) => {
                    has_opened = true;
                    tokio::select! {
                        _ = self.read_events(response, None, &mut stream) => {}
                        () = self.reopen_streams.notified() => continue,
                    }
                }
                Err(HttpProblem::NotListening) => {
                    return Err(SessionOver(HttpProblem::NotListening));
                }
                _ if !has_opened => return Ok(()),
                Ok(response) if self.has_lost_session(response.status().as_u16()).await => {
                    return Err(SessionOver(HttpProblem::UnknownSession));
                }
                _ => {}
            }
            sleep(stream.retry_delay).await;
        }
    }

    /// Lets go of every connection but those of calls, for a server that waits for that to exit.
    pub(super) fn release_connections(&self) {
        self.client.close_connections();
        self.reopen_streams.notify_waiters();
    }

    pub(super) async fn end_session(&self) {
        let headers = self.headers().of_session();
        if headers.contains_key(SESSION_ID) {
            let _ = self
                .client
                .send(Method::DELETE, headers, Bytes::new())
                .await;
        }
    }

    async fn try_post(&self, outgoing: &mut Outgoing) -> Result<(), HttpProblem> {
        let (headers, body) = (outgoing.headers.clone(), outgoing.body.clone());
        let response = self.client.send(Method::POST, headers, body).await?;
        let code = response.status();
        if outgoing.method == "initialize" && code.is_success() {
            self.headers()
                .set_session(response.headers().get(SESSION_ID).cloned());
        }
        if is_event_stream(&response) {
            return self.read_answers(response, outgoing).await;
        }
        if !code.is_success() {
            return self.on_error_status(response, outgoing).await;
        }
        let body = self.client.whole_body(response).await?;
        if !outgoing.unanswered.is_empty()
            && let Ok(message) = Message::parse(one_line(body))
        {
            self.receive(message, outgoing).await;
        }
        match outgoing.unanswered.is_empty() {
            true => Ok(()),
            false => Err(HttpProblem::Status(HttpStatus::new(code.as_u16(), ""))),
        }
    }

    async fn on_error_status(
        &self,
        response: Response<Incoming>,
        outgoing: &mut Outgoing,
    ) -> Result<(), HttpProblem> {
        let code = response.status().as_u16();
        let retry_after = response.headers().get(RETRY_AFTER);
        let retry_after = retry_after.and_then(|it| it.to_str().ok()?.parse().ok());
        let body = self.client.whole_body(response).await?;
        let hidden = self.remote.redactor.redact_text(&*body);
        let mut status = HttpStatus::new(code, &hidden);
        status.retry_after = retry_after;

        let mut body = String::from_utf8_lossy(&one_line(body)).into_owned();
        let is_error = json::get::<i64>(&body, &["error", "code"]).is_some();
        let has_id = Id::at(&body, &["id"]).is_some_and(|id| outgoing.unanswered.contains(&id));
        let is_lost =
            outgoing.headers.contains_key(SESSION_ID) && self.has_lost_session(code).await;
        let is_answer = match MethodKind::of(&outgoing.method) {
            // A client does not come back from a refused handshake, so it gets only MCP's own refusals.
            MethodKind::Handshake => is_error && matches!(code, 400 | 404),
            // A server may refuse a request before it reads the id, and answer with none or a made-up one.
            _ => is_error && !outgoing.unanswered.is_empty() && (has_id || !is_lost),
        };
        if is_answer {
            if let Some(advice) = status.advice().filter(|_| !matches!(code, 404 | 500..)) {
                json::extend(
                    &mut body,
                    &["error", "message"],
                    &format!(" (HTTP {code}; {advice})"),
                );
            }
            let error = json::find(&body, &["error"]).unwrap_or_default();
            for id in std::mem::take(&mut outgoing.unanswered) {
                let line = format!("{{\"jsonrpc\":\"2.0\",\"id\":{id},\"error\":{error}}}\n");
                self.pass_on(Frame::Line(line.into())).await;
            }
        }
        match (is_lost, is_answer) {
            (true, _) => Err(HttpProblem::UnknownSession),
            (false, true) => Ok(()),
            (false, false) => Err(HttpProblem::Status(status)),
        }
    }

    /// Servers give these statuses for much else, and in any words, so a ping decides.
    async fn has_lost_session(&self, status: u16) -> bool {
        let is_refusal = |status| matches!(status, 400 | 404);
        if !is_refusal(status) {
            return false;
        }
        let ping = compose::request(&Id::string("mcp-reload-session-check"), "ping", "{}");
        let headers = self.headers().of_session();
        match self.client.send(Method::POST, headers, ping.into()).await {
            Ok(response) if is_refusal(response.status().as_u16()) => {
                let body = self.client.whole_body(response).await.unwrap_or_default();
                let code = json::get(&String::from_utf8_lossy(&body), &["error", "code"]);
                code != Some(METHOD_NOT_FOUND)
            }
            pinged => pinged.is_err_and(|problem| problem == HttpProblem::NotListening),
        }
    }

    /// In the legacy era, a stream with event ids that ends or is cut before its answer is resumed.
    async fn read_answers(
        &self,
        mut response: Response<Incoming>,
        outgoing: &mut Outgoing,
    ) -> Result<(), HttpProblem> {
        let mut stream = self.event_stream();
        loop {
            let read = self.read_events(response, Some(outgoing), &mut stream);
            let last_event = match read.await {
                _ if outgoing.unanswered.is_empty() => return Ok(()),
                Ok(()) | Err(HttpProblem::ConnectionLost) => stream.resume(),
                Err(problem) => return Err(problem),
            };
            if last_event.is_none() || self.is_modern() {
                return Err(HttpProblem::ConnectionLost);
            }
            sleep(stream.retry_delay).await;
            // The request has run, so a refusal here must not look like a reason to send it again.
            let resumed = self.get(last_event).await.ok().filter(is_event_stream);
            response = resumed.ok_or(HttpProblem::ConnectionLost)?;
        }
    }

    async fn read_events(
        &self,
        response: Response<Incoming>,
        mut outgoing: Option<&mut Outgoing>,
        stream: &mut EventStream,
    ) -> Result<(), HttpProblem> {
        let mut body = response.into_body();
        loop {
            let next = stream.next(&mut body);
            let event = match &outgoing {
                Some(outgoing) if outgoing.unanswered.is_empty() => {
                    timeout(END_TIMEOUT, next).await.unwrap_or(Ok(None))
                }
                _ => next.await,
            };
            let event = match event {
                Ok(Some(event)) => event,
                Err(problem @ HttpProblem::TooLong(_)) if outgoing.is_none() => {
                    tracing::info!("skipped a message from the server: {problem}");
                    continue;
                }
                ended => return ended.map(drop),
            };
            if event.event == "endpoint" {
                return Err(HttpProblem::OldTransport);
            } else if event.event != "message" || event.data.trim().is_empty() {
                continue;
            }
            match (Message::parse(one_line(event.data.into())), &mut outgoing) {
                (Ok(message), Some(outgoing)) => self.receive(message, outgoing).await,
                (Ok(message), None) => self.pass_on(Frame::Message(message)).await,
                (Err(unparsed), _) => self.pass_on(Frame::Line(unparsed.text.into())).await,
            }
        }
    }

    async fn get(
        &self,
        last_event: Option<HeaderValue>,
    ) -> Result<Response<Incoming>, HttpProblem> {
        let mut headers = self.headers().of_session();
        headers.insert(ACCEPT, HeaderValue::from_static("text/event-stream"));
        if let Some(id) = last_event {
            headers.insert("last-event-id", id);
        }
        self.client.send(Method::GET, headers, Bytes::new()).await
    }

    /// The transport of 2024 begins with a stream whose first event names where to post.
    async fn is_old_transport(&self) -> bool {
        let first_event = async {
            let response = self.get(None).await.ok().filter(is_event_stream)?;
            let mut body = response.into_body();
            self.event_stream().next(&mut body).await.ok()?
        };
        let first_event = timeout(Duration::from_secs(1), first_event).await;
        first_event.is_ok_and(|it| it.is_some_and(|it| it.event == "endpoint"))
    }

    async fn receive(&self, message: Message, outgoing: &mut Outgoing) {
        let in_batch = match &message {
            Message::Batch(line) => Message::in_batch(line),
            _ => Vec::new(),
        };
        for message in in_batch.iter().chain([&message]) {
            if let Message::Response(answer) = message
                && let Some(at) =
                    (outgoing.unanswered.iter()).position(|id| answer.id.as_ref() == Some(id))
            {
                outgoing.unanswered.swap_remove(at);
                self.headers().learn(&outgoing.method, &answer.line);
            }
        }
        self.pass_on(Frame::Message(message)).await;
    }

    async fn pass_on(&self, frame: Frame) {
        let _ = self.from_server.send(FromServer::Frame(frame)).await;
    }

    fn event_stream(&self) -> EventStream {
        EventStream::new(self.remote.max_message)
    }

    fn headers(&self) -> MutexGuard<'_, McpHeaders> {
        self.headers.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Makes one line of a message. JSON has line breaks only between its tokens.
fn one_line(mut message: Vec<u8>) -> Vec<u8> {
    message.truncate(message.trim_ascii_end().len());
    if memchr::memchr2(b'\n', b'\r', &message).is_some() {
        message.retain(|byte| !matches!(byte, b'\n' | b'\r'));
    }
    message.push(b'\n');
    message
}
