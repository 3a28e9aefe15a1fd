//! Reads server-sent events, and keeps what is needed to resume their stream.

use std::num::NonZeroUsize;
use std::time::Duration;

use http_body_util::BodyExt;
use hyper::Response;
use hyper::body::{Bytes, Incoming};
use hyper::header::{CONTENT_TYPE, HeaderValue};
use sse_core::{MessageEvent, SseDecoder, SseEvent};

use crate::explain::HttpProblem;

/// How long to wait before opening a stream again, unless the server says.
const RETRY_DELAY: Duration = Duration::from_secs(1);
const SHORTEST_RETRY_DELAY: Duration = Duration::from_millis(10);
const LONGEST_RETRY_DELAY: Duration = Duration::from_secs(30);

/// One stream, through all the responses that carry it.
pub(super) struct EventStream {
    decoder: SseDecoder,
    unread: Bytes,
    max_message: usize,
    pub(super) retry_delay: Duration,
}

impl EventStream {
    pub(super) fn new(max_message: usize) -> Self {
        let limit = NonZeroUsize::new(max_message).unwrap_or(NonZeroUsize::MIN);
        Self {
            decoder: SseDecoder::with_limit(limit),
            unread: Bytes::new(),
            max_message,
            retry_delay: RETRY_DELAY,
        }
    }

    /// Drops any half event, and returns the `Last-Event-ID` with which to go on.
    pub(super) fn resume(&mut self) -> Option<HeaderValue> {
        self.decoder.reconnect();
        self.unread.clear();
        self.decoder.last_event_id()?.parse().ok()
    }

    /// Cancel-safe. After an event that is too long, the next can still be read.
    pub(super) async fn next(
        &mut self,
        body: &mut Incoming,
    ) -> Result<Option<MessageEvent>, HttpProblem> {
        loop {
            match self.decoder.next(&mut self.unread) {
                Some(Ok(SseEvent::Message(event))) => return Ok(Some(event)),
                Some(Ok(SseEvent::Retry(ms))) => {
                    let delay = Duration::from_millis(ms.into());
                    self.retry_delay = delay.clamp(SHORTEST_RETRY_DELAY, LONGEST_RETRY_DELAY);
                }
                Some(Err(_)) => return Err(HttpProblem::TooLong(self.max_message)),
                None => match body.frame().await {
                    Some(Ok(frame)) => self.unread = frame.into_data().unwrap_or_default(),
                    Some(Err(_)) => return Err(HttpProblem::ConnectionLost),
                    None => return Ok(None),
                },
            }
        }
    }
}

pub(super) fn is_event_stream(response: &Response<Incoming>) -> bool {
    let kind = response.headers().get(CONTENT_TYPE);
    let kind = kind.and_then(|it| it.to_str().ok());
    response.status().is_success()
        && kind.is_some_and(|it| it.to_ascii_lowercase().starts_with("text/event-stream"))
}
