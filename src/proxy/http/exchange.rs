//! One message to the server and all that comes back for it, and the standalone stream.
//!
//! Invariant: a request gets one answer from here, unless it is reported as [`NotRun`].

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use hyper::body::{Bytes, Incoming};
use hyper::header::{ACCEPT, CONTENT_TYPE, HeaderValue};
use hyper::{HeaderMap, Method, Response, StatusCode};
use tokio::sync::{Notify, mpsc};
use tokio::time::{sleep, timeout};

use super::client::{HttpClient, is_event_stream};
use super::headers::{McpHeaders, SESSION_ID};
use super::outbox::FromServer;
use crate::explain::HttpProblem;
use crate::wire::compose::{self, INTERNAL_ERROR};
use crate::wire::{Id, Message, json};

/// How long a stream may stay open after its last answer, to leave its connection fit for reuse.
const END_TIMEOUT: Duration = Duration::from_millis(500);
/// How long to wait before opening a stream again, unless the server says.
const RETRY_DELAY: Duration = Duration::from_secs(1);
const LONGEST_RETRY_DELAY: Duration = Duration::from_secs(30);

/// The server cannot have run the message: it was not listening, or did not know the session.
pub(super) struct NotRun(pub(super) HttpProblem);

pub(super) struct Exchanger {
    client: HttpClient,
    headers: Mutex<McpHeaders>,
    from_server: mpsc::Sender<FromServer>,
    /// How long a lost connection is kept quiet, so that a crash is reported first, with its cause.
    crash_delay: Duration,
}

/// A message on its way, with the ids that are still to be answered.
pub(super) struct Outgoing {
    pub(super) body: Bytes,
    pub(super) method: String,
    pub(super) unanswered: Vec<Id>,
    headers: HeaderMap,
}

/// How far a stream of events has come.
#[derive(Default)]
struct Cursor {
    last_event: Option<HeaderValue>,
    retry: Option<Duration>,
}

impl Exchanger {
    pub(super) fn new(
        client: HttpClient,
        from_server: mpsc::Sender<FromServer>,
        crash_delay: Duration,
    ) -> Self {
        Self {
            client,
            headers: Mutex::default(),
            from_server,
            crash_delay,
        }
    }

    pub(super) fn is_modern(&self) -> bool {
        self.headers().is_modern()
    }

    pub(super) fn prepare(&self, message: Message) -> Outgoing {
        let mut headers = self.headers().of(&message);
        headers.insert(
            ACCEPT,
            HeaderValue::from_static("application/json, text/event-stream"),
        );
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        let id = |message: &Message| match message {
            Message::Request(request) => Some(request.id.clone()),
            _ => None,
        };
        let (method, unanswered) = match &message {
            Message::Request(request) => (request.method.clone(), vec![request.id.clone()]),
            Message::Batch(line) => (
                String::new(),
                Message::in_batch(line).iter().filter_map(id).collect(),
            ),
            Message::Notification(_) | Message::Response(_) => (String::new(), Vec::new()),
        };
        Outgoing {
            body: message.into_line().into(),
            method,
            unanswered,
            headers,
        }
    }

    pub(super) async fn post(&self, outgoing: &mut Outgoing) -> Result<(), NotRun> {
        let problem = match self.try_post(outgoing).await {
            Ok(()) => return Ok(()),
            Err(problem @ (HttpProblem::NotListening | HttpProblem::UnknownSession)) => {
                return Err(NotRun(problem));
            }
            Err(HttpProblem::NotMcp(_))
                if outgoing.method == "initialize" && self.is_old_transport().await =>
            {
                HttpProblem::OldTransport
            }
            Err(problem) => problem,
        };
        if problem == HttpProblem::ConnectionLost {
            // A handshake does no work, so it does not matter whether it arrived.
            if matches!(outgoing.method.as_str(), "initialize" | "server/discover") {
                return Err(NotRun(problem));
            }
            sleep(self.crash_delay).await;
        }
        self.fail(outgoing, problem).await;
        Ok(())
    }

    pub(super) async fn fail(&self, outgoing: &mut Outgoing, problem: HttpProblem) {
        if outgoing.unanswered.is_empty() {
            tracing::info!("a notification or answer did not reach the server: {problem}");
        }
        for id in std::mem::take(&mut outgoing.unanswered) {
            self.pass_on(
                compose::error(Some(&id), INTERNAL_ERROR, &problem.to_string()).into_bytes(),
            )
            .await;
        }
    }

    /// Reads the standalone stream for as long as the server offers one.
    pub(super) async fn follow_stream(&self, opened: &Notify) -> Result<(), NotRun> {
        let (mut cursor, mut has_opened) = (Cursor::default(), false);
        loop {
            let response = self.get(&cursor).await;
            opened.notify_one();
            match response {
                Ok(response) if is_event_stream(&response) => {
                    has_opened = true;
                    if let Err(problem @ (HttpProblem::TooLong(_) | HttpProblem::BadEvent)) =
                        self.read_events(response, None, &mut cursor).await
                    {
                        tracing::info!("skipped a message from the server: {problem}");
                        cursor.last_event = None;
                    }
                }
                // A server with no route for GET gives these too.
                Ok(response) if has_opened && matches!(response.status().as_u16(), 400 | 404) => {
                    return Err(NotRun(HttpProblem::UnknownSession));
                }
                Err(HttpProblem::NotListening) => return Err(NotRun(HttpProblem::NotListening)),
                _ if !has_opened => return Ok(()),
                _ => {}
            }
            sleep(cursor.retry.unwrap_or(RETRY_DELAY)).await;
        }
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
        let response = self
            .client
            .send(
                Method::POST,
                outgoing.headers.clone(),
                outgoing.body.clone(),
            )
            .await?;
        let status = response.status();
        if outgoing.method == "initialize" && status.is_success() {
            self.headers()
                .set_session(response.headers().get(SESSION_ID).cloned());
        }
        if is_event_stream(&response) {
            return self.read_answers(response, outgoing).await;
        }
        if matches!(status, StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) {
            return Err(HttpProblem::Unauthorized(status.as_u16()));
        }
        let body = self.client.whole_body(response).await?;
        if status.is_success() {
            if !outgoing.unanswered.is_empty() && Message::parse(body.clone()).is_ok() {
                self.receive(body, Some(outgoing)).await;
            }
        } else {
            self.on_error_status(status, &String::from_utf8_lossy(&body), outgoing)
                .await?;
        }
        if outgoing.unanswered.is_empty() {
            Ok(())
        } else {
            Err(HttpProblem::NotMcp(status.as_u16()))
        }
    }

    async fn on_error_status(
        &self,
        status: StatusCode,
        body: &str,
        outgoing: &mut Outgoing,
    ) -> Result<(), HttpProblem> {
        let code: Option<i64> = json::get(body, &["error", "code"]);
        let is_answer = Id::at(body, &["id"]).is_some_and(|id| outgoing.unanswered.contains(&id));
        let words = body.to_lowercase();
        let is_unknown_session = match status {
            StatusCode::NOT_FOUND => !is_answer || words.contains("session"),
            StatusCode::BAD_REQUEST => {
                words.contains("session") || words.contains("not initialized")
            }
            _ => false,
        };
        if is_unknown_session && outgoing.headers.contains_key(SESSION_ID) {
            return Err(HttpProblem::UnknownSession);
        }
        let (Some(error), Some(_), false) = (
            json::find(body, &["error"]),
            code,
            outgoing.unanswered.is_empty(),
        ) else {
            return Err(HttpProblem::NotMcp(status.as_u16()));
        };
        // Servers refuse a request before they read its id, and so answer with none or a made-up one.
        for id in std::mem::take(&mut outgoing.unanswered) {
            self.pass_on(format!(r#"{{"jsonrpc":"2.0","id":{id},"error":{error}}}"#).into_bytes())
                .await;
        }
        Ok(())
    }

    /// A legacy server may close the stream before it answers, for the client to resume it.
    async fn read_answers(
        &self,
        mut response: Response<Incoming>,
        outgoing: &mut Outgoing,
    ) -> Result<(), HttpProblem> {
        let mut cursor = Cursor::default();
        loop {
            match self
                .read_events(response, Some(outgoing), &mut cursor)
                .await
            {
                _ if outgoing.unanswered.is_empty() => return Ok(()),
                Ok(()) if cursor.last_event.is_some() && !self.is_modern() => {}
                Ok(()) => return Err(HttpProblem::ConnectionLost),
                Err(problem) => return Err(problem),
            }
            sleep(cursor.retry.unwrap_or(RETRY_DELAY)).await;
            // The request has run, so a refusal here must not look like a reason to send it again.
            response = self
                .get(&cursor)
                .await
                .ok()
                .filter(is_event_stream)
                .ok_or(HttpProblem::ConnectionLost)?;
        }
    }

    async fn read_events(
        &self,
        response: Response<Incoming>,
        mut outgoing: Option<&mut Outgoing>,
        cursor: &mut Cursor,
    ) -> Result<(), HttpProblem> {
        let mut events = self.client.events(response);
        loop {
            let event = match &outgoing {
                Some(outgoing) if outgoing.unanswered.is_empty() => {
                    timeout(END_TIMEOUT, events.next())
                        .await
                        .unwrap_or(Ok(None))?
                }
                _ => events.next().await?,
            };
            let Some(event) = event else { return Ok(()) };
            cursor.last_event = event
                .id
                .and_then(|id| id.parse().ok())
                .or(cursor.last_event.take());
            cursor.retry = event
                .retry
                .map(|ms| Duration::from_millis(ms).min(LONGEST_RETRY_DELAY))
                .or(cursor.retry);
            match (event.event.as_deref(), event.data) {
                (Some("endpoint"), _) => return Err(HttpProblem::OldTransport),
                (None | Some("message"), Some(data)) if !data.trim().is_empty() => {
                    self.receive(data.into_bytes(), outgoing.as_deref_mut())
                        .await;
                }
                _ => {}
            }
        }
    }

    async fn get(&self, cursor: &Cursor) -> Result<Response<Incoming>, HttpProblem> {
        let mut headers = self.headers().of_session();
        headers.insert(ACCEPT, HeaderValue::from_static("text/event-stream"));
        if let Some(id) = &cursor.last_event {
            headers.insert("last-event-id", id.clone());
        }
        self.client.send(Method::GET, headers, Bytes::new()).await
    }

    /// The transport of 2024 begins with a stream whose first event names where to post.
    async fn is_old_transport(&self) -> bool {
        let first_event = async {
            let response = self
                .get(&Cursor::default())
                .await
                .ok()
                .filter(is_event_stream)?;
            self.client.events(response).next().await.ok()??.event
        };
        timeout(RETRY_DELAY, first_event)
            .await
            .is_ok_and(|it| it.as_deref() == Some("endpoint"))
    }

    async fn receive(&self, body: Vec<u8>, outgoing: Option<&mut Outgoing>) {
        let Some(outgoing) = outgoing else {
            return self.pass_on(body).await;
        };
        let message = match Message::parse(body) {
            Ok(message) => message,
            Err(unparsed) => return self.pass_on(unparsed.text.into_bytes()).await,
        };
        let in_batch = match &message {
            Message::Batch(line) => Message::in_batch(line),
            _ => Vec::new(),
        };
        for message in in_batch.iter().chain([&message]) {
            if let Message::Response(answer) = message
                && outgoing
                    .unanswered
                    .extract_if(.., |id| answer.id.as_ref() == Some(id))
                    .count()
                    > 0
            {
                self.headers().learn(&outgoing.method, &answer.line);
            }
        }
        self.pass_on(message.into_line().into_bytes()).await;
    }

    /// Makes one line of a message. JSON has line breaks only between its tokens.
    async fn pass_on(&self, mut message: Vec<u8>) {
        message.truncate(message.trim_ascii_end().len());
        if memchr::memchr2(b'\n', b'\r', &message).is_some() {
            message.retain(|byte| !matches!(byte, b'\n' | b'\r'));
        }
        message.push(b'\n');
        let _ = self.from_server.send(FromServer::Line(message)).await;
    }

    fn headers(&self) -> MutexGuard<'_, McpHeaders> {
        self.headers.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
