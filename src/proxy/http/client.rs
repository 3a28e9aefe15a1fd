//! Plain HTTP to one server: pooled connections, redirects, and bodies of a bounded size.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use http_body_util::{BodyExt, Full, LengthLimitError, Limited};
use hyper::body::{Bytes, Incoming};
use hyper::header::{ACCEPT, CONTENT_TYPE, HeaderValue, LOCATION};
use hyper::{HeaderMap, Method, Request, Response, Uri};
use hyper_util::client::legacy::Client;
use hyper_util::rt::{TokioExecutor, TokioTimer};

use super::connector::Connector;
use super::endpoint::redirect_target;
use super::remote::Remote;
use crate::explain::HttpProblem;

/// Node and uvicorn close an idle connection after 5 s. A request that crossed with that could not
/// be sent again, since it might have run.
const IDLE_TIMEOUT: Duration = Duration::from_secs(4);
const MOST_IDLE_CONNECTIONS: usize = 8;
const MOST_REDIRECTS: usize = 5;

type Pool = Client<Connector, Full<Bytes>>;

pub(super) struct HttpClient {
    pub(super) connector: Connector,
    pool: Mutex<Pool>,
    uri: Uri,
    remote: Arc<Remote>,
}

impl HttpClient {
    pub(super) fn new(remote: &Arc<Remote>) -> Self {
        let connector = Connector::new(remote.endpoint.addresses(remote.port), remote.owner);
        Self {
            pool: Mutex::new(pool(&connector)),
            connector,
            uri: remote.endpoint.uri(remote.port),
            remote: Arc::clone(remote),
        }
    }

    /// Closes the idle connections, and each of the others once its response has ended.
    pub(super) fn close_connections(&self) {
        *self.pool() = pool(&self.connector);
    }

    fn pool(&self) -> MutexGuard<'_, Pool> {
        self.pool.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) async fn send(
        &self,
        method: Method,
        mut headers: HeaderMap,
        body: Bytes,
    ) -> Result<Response<Incoming>, HttpProblem> {
        // The pool learns here of connections that the server has closed, before one is written to.
        tokio::task::yield_now().await;
        if method == Method::POST {
            let both = HeaderValue::from_static("application/json, text/event-stream");
            headers.insert(ACCEPT, both);
            headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        }
        let mut uri = self.uri.clone();
        for _ in 0..MOST_REDIRECTS {
            let mut request = Request::new(Full::new(body.clone()));
            (*request.method_mut(), *request.uri_mut()) = (method.clone(), uri.clone());
            *request.headers_mut() = self.remote.endpoint.headers().clone();
            request.headers_mut().extend(headers.clone());
            let response = self.pool().request(request);
            let response = response.await.map_err(|error| {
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
            uri = target.ok_or(HttpProblem::RedirectElsewhere)?;
        }
        Err(HttpProblem::RedirectLoop)
    }

    pub(super) async fn whole_body(
        &self,
        response: Response<Incoming>,
    ) -> Result<Vec<u8>, HttpProblem> {
        let limit = self.remote.max_message;
        match Limited::new(response.into_body(), limit).collect().await {
            Ok(body) => Ok(body.to_bytes().into()),
            Err(error) if error.is::<LengthLimitError>() => Err(HttpProblem::TooLong(limit)),
            Err(_) => Err(HttpProblem::ConnectionLost),
        }
    }
}

fn pool(connector: &Connector) -> Pool {
    Client::builder(TokioExecutor::new())
        .pool_timer(TokioTimer::new())
        .pool_idle_timeout(IDLE_TIMEOUT)
        .pool_max_idle_per_host(MOST_IDLE_CONNECTIONS)
        .build(connector.clone())
}
