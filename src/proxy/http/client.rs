//! Plain HTTP to one server: pooled connections, redirects, and bodies of a bounded size.

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use futures_core::Stream;
use http_body_util::{BodyExt, Full, LengthLimitError, Limited};
use hyper::body::{Body, Bytes, Frame, Incoming};
use hyper::header::{CONTENT_TYPE, LOCATION};
use hyper::{HeaderMap, Method, Request, Response, Uri};
use hyper_util::client::legacy::Client;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use sse_stream::{Sse, SseStream};

use super::connector::Connector;
use super::endpoint::redirect_target;
use crate::explain::HttpProblem;

/// Node and uvicorn close an idle connection after 5 s. A request that crossed with that could not
/// be sent again, since it might have run.
const IDLE_TIMEOUT: Duration = Duration::from_secs(4);
const MOST_IDLE_CONNECTIONS: usize = 8;
const MOST_REDIRECTS: usize = 5;

pub(super) struct HttpClient {
    pool: Client<Connector, Full<Bytes>>,
    /// Where the last redirect led.
    uri: Mutex<Uri>,
    headers: HeaderMap,
    max_message: usize,
}

impl HttpClient {
    pub(super) fn new(
        connector: Connector,
        uri: Uri,
        headers: HeaderMap,
        max_message: usize,
    ) -> Self {
        let pool = Client::builder(TokioExecutor::new())
            .pool_timer(TokioTimer::new())
            .pool_idle_timeout(IDLE_TIMEOUT)
            .pool_max_idle_per_host(MOST_IDLE_CONNECTIONS)
            .build(connector);
        Self {
            pool,
            uri: Mutex::new(uri),
            headers,
            max_message,
        }
    }

    pub(super) async fn send(
        &self,
        method: Method,
        headers: HeaderMap,
        body: Bytes,
    ) -> Result<Response<Incoming>, HttpProblem> {
        // The pool learns here of connections that the server has closed, before one is written to.
        tokio::task::yield_now().await;
        for _ in 0..MOST_REDIRECTS {
            let uri = self
                .uri
                .lock()
                .unwrap_or_else(PoisonError::into_inner)
                .clone();
            let mut request = Request::new(Full::new(body.clone()));
            (*request.method_mut(), *request.uri_mut()) = (method.clone(), uri.clone());
            *request.headers_mut() = self.headers.clone();
            request.headers_mut().extend(headers.clone());
            let response = self.pool.request(request).await.map_err(|error| {
                if error.is_connect() {
                    HttpProblem::NotListening
                } else {
                    HttpProblem::ConnectionLost
                }
            })?;
            // 303 says that the request has run, so it is not sent again.
            if !matches!(response.status().as_u16(), 301 | 302 | 307 | 308) {
                return Ok(response);
            }
            let location = response
                .headers()
                .get(LOCATION)
                .and_then(|it| it.to_str().ok());
            let target = location.and_then(|location| redirect_target(&uri, location));
            *self.uri.lock().unwrap_or_else(PoisonError::into_inner) =
                target.ok_or(HttpProblem::RedirectElsewhere)?;
        }
        Err(HttpProblem::RedirectLoop)
    }

    pub(super) async fn whole_body(
        &self,
        response: Response<Incoming>,
    ) -> Result<Vec<u8>, HttpProblem> {
        match Limited::new(response.into_body(), self.max_message)
            .collect()
            .await
        {
            Ok(body) => Ok(body.to_bytes().into()),
            Err(error) if error.is::<LengthLimitError>() => {
                Err(HttpProblem::TooLong(self.max_message))
            }
            Err(_) => Err(HttpProblem::ConnectionLost),
        }
    }

    pub(super) fn events(
        &self,
        response: Response<Incoming>,
    ) -> Events<impl Body<Data = Bytes, Error = hyper::Error> + use<>> {
        let unfinished = Arc::new(AtomicUsize::new(0));
        let count = Arc::clone(&unfinished);
        let body = response.into_body().map_frame(move |frame: Frame<Bytes>| {
            count.fetch_add(frame.data_ref().map_or(0, Bytes::len), Ordering::Relaxed);
            frame
        });
        Events {
            stream: Box::pin(SseStream::new(body)),
            unfinished,
            limit: self.max_message,
        }
    }
}

/// A stream of server-sent events.
pub(super) struct Events<B: Body> {
    stream: Pin<Box<SseStream<B>>>,
    /// The bytes that have come since the last event.
    unfinished: Arc<AtomicUsize>,
    limit: usize,
}

impl<B: Body<Error = hyper::Error>> Events<B> {
    pub(super) async fn next(&mut self) -> Result<Option<Sse>, HttpProblem> {
        let too_long = HttpProblem::TooLong(self.limit);
        let event = poll_fn(|context| match self.stream.as_mut().poll_next(context) {
            // The stream is pending after each read from the connection, so this bounds its buffer.
            std::task::Poll::Pending if self.unfinished.load(Ordering::Relaxed) > self.limit => {
                std::task::Poll::Ready(Err(too_long))
            }
            poll => poll.map(Ok),
        });
        let event = event.await?.transpose().map_err(|error| match error {
            sse_stream::Error::Body(_) => HttpProblem::ConnectionLost,
            _ => HttpProblem::BadEvent,
        })?;
        self.unfinished.store(0, Ordering::Relaxed);
        match &event {
            Some(Sse {
                data: Some(data), ..
            }) if data.len() > self.limit => Err(too_long),
            _ => Ok(event),
        }
    }
}

pub(super) fn is_event_stream(response: &Response<Incoming>) -> bool {
    let kind = response
        .headers()
        .get(CONTENT_TYPE)
        .and_then(|it| it.to_str().ok());
    response.status().is_success()
        && kind.is_some_and(|it| it.to_ascii_lowercase().starts_with("text/event-stream"))
}
