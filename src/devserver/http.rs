//! Serves the tools over Streamable HTTP, on loopback and behind a bearer token.
//!
//! The tools run commands, so another user's process or a web page must not reach them.

use std::convert::Infallible;
use std::io::{self, Write};
use std::net::{Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use http_body_util::combinators::BoxBody;
use http_body_util::{BodyExt, Full};
use hyper::body::{Bytes, Incoming};
use hyper::header::{self, HeaderValue};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Method, Request, Response, StatusCode};
use hyper_util::rt::{TokioIo, TokioTimer};
use rmcp::transport::streamable_http_server::session::local::LocalSessionManager;
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService};
use subtle::ConstantTimeEq;
use tokio::net::TcpListener;

use super::mcp::DevTools;
use crate::text::Hinted;

const ENDPOINT: &str = "/mcp";
const TOKEN_BYTES: usize = 32;

/// What `--http` asks for.
pub(crate) struct Http {
    /// As the user typed it.
    pub(crate) address: String,
    pub(crate) token_file: PathBuf,
}

struct TokenGate {
    token: String,
    mcp: StreamableHttpService<DevTools, LocalSessionManager>,
}

/// Serves for good; it returns only if it cannot begin.
pub(super) async fn serve(server: DevTools, http: Http) -> anyhow::Result<Infallible> {
    let address = loopback_address(&http.address)?;
    let token = token(&http.token_file)
        .with_context(|| format!("cannot keep the token in {}", http.token_file.display()))?;
    let listener = TcpListener::bind(address).await.map_err(|error| {
        let hint = "choose another port, as in --http=127.0.0.1:7338";
        Hinted::new(format!("cannot listen on {address}: {error}"), hint)
    })?;
    let address = listener.local_addr()?;
    let _ = writeln!(
        io::stderr(),
        "Serving dev processes at http://{address}{ENDPOINT}\nThe token is in {}. To connect:\n  \
         claude mcp add --transport http dev http://{address}{ENDPOINT} \
         --header \"Authorization: Bearer {token}\"",
        http.token_file.display()
    );

    let bound = address.to_string();
    let hosts = ["localhost", "127.0.0.1", "[::1]"];
    let config = StreamableHttpServerConfig::default()
        .with_allowed_hosts(hosts.into_iter().chain([&*bound]))
        .with_allowed_origins(hosts.map(|host| format!("http://{host}:*")));
    let mut sessions = LocalSessionManager::default();
    // An agent can sit idle overnight, and not every client starts a new session by itself.
    sessions.session_config.keep_alive = Some(Duration::from_secs(7 * 24 * 60 * 60));
    let mcp = StreamableHttpService::new(move || Ok(server.clone()), Arc::new(sessions), config);
    let gate = Arc::new(TokenGate { token, mcp });
    loop {
        let Ok((stream, _)) = listener.accept().await else {
            // Most likely out of descriptors, which passes.
            tokio::time::sleep(Duration::from_millis(100)).await;
            continue;
        };
        let _ = stream.set_nodelay(true);
        let gate = Arc::clone(&gate);
        let service = service_fn(move |request| Arc::clone(&gate).answer(request));
        let mut builder = http1::Builder::new();
        builder.timer(TokioTimer::new());
        tokio::spawn(builder.serve_connection(TokioIo::new(stream), service));
    }
}

type HttpResponse = Response<BoxBody<Bytes, Infallible>>;

impl TokenGate {
    async fn answer(
        self: Arc<Self>,
        request: Request<Incoming>,
    ) -> Result<HttpResponse, Infallible> {
        if request.uri().path().trim_end_matches('/') != ENDPOINT {
            return Ok(refusal(StatusCode::NOT_FOUND, "The endpoint is /mcp.\n"));
        }
        if !self.admits(request.headers().get(header::AUTHORIZATION)) {
            let text = "Send the header \"Authorization: Bearer TOKEN\" that mcp-reload printed.\n";
            let mut reply = refusal(StatusCode::UNAUTHORIZED, text);
            let scheme = HeaderValue::from_static("Bearer");
            reply.headers_mut().insert(header::WWW_AUTHENTICATE, scheme);
            return Ok(reply);
        }
        let ends_session = request.method() == Method::DELETE;
        // This checks Host and Origin.
        let mut reply = self.mcp.handle(request).await;
        // The Python SDK takes the 202 of `rmcp` for a failure.
        if ends_session && reply.status() == StatusCode::ACCEPTED {
            *reply.status_mut() = StatusCode::NO_CONTENT;
        }
        Ok(reply)
    }

    fn admits(&self, authorization: Option<&HeaderValue>) -> bool {
        let given = authorization.and_then(|value| value.to_str().ok()?.split_once(' '));
        given.is_some_and(|(scheme, token)| {
            scheme.eq_ignore_ascii_case("bearer")
                && token.trim().as_bytes().ct_eq(self.token.as_bytes()).into()
        })
    }
}

fn refusal(status: StatusCode, text: &'static str) -> HttpResponse {
    let mut reply = Response::new(Full::from(text).boxed());
    *reply.status_mut() = status;
    reply
}

/// Reads `IP:PORT`, `localhost:PORT` or a port alone. No name is looked up.
fn loopback_address(text: &str) -> Result<SocketAddr, Hinted> {
    let port = text.trim_start_matches("localhost").trim_start_matches(':');
    let address = port
        .parse()
        .map(|port: u16| (Ipv4Addr::LOCALHOST, port).into());
    match address.or_else(|_| text.parse::<SocketAddr>()) {
        Ok(address) if address.ip().is_loopback() => Ok(address),
        Ok(_) => Err(Hinted::new(
            format!("--http listens on loopback only, and {text} is not loopback"),
            "use --http=127.0.0.1:7337, and an SSH tunnel to reach it from another machine",
        )),
        Err(_) => Err(Hinted::new(
            format!("{text:?} is not a loopback address with a port"),
            "write it as --http=127.0.0.1:7337, or give only the port",
        )),
    }
}

/// The token in `file`. It lasts across starts, so that clients stay set up, but is replaced if
/// others could have read it.
fn token(file: &Path) -> anyhow::Result<String> {
    if let Some(token) = kept_token(file) {
        return Ok(token);
    }
    let mut random = [0; TOKEN_BYTES];
    getrandom::fill(&mut random).map_err(|error| anyhow::anyhow!("no randomness: {error}"))?;
    let token = String::from_iter(random.map(|byte| format!("{byte:02x}")));
    // A temporary file has mode 0600 from the start.
    let mut draft = tempfile::NamedTempFile::new_in(file.parent().unwrap_or(Path::new(".")))?;
    draft.write_all(token.as_bytes())?;
    if let Err(refused) = draft.persist_noclobber(file) {
        // Another server may have got there first.
        if let Some(token) = kept_token(file) {
            return Ok(token);
        }
        refused.file.persist(file)?;
    }
    Ok(token)
}

fn kept_token(file: &Path) -> Option<String> {
    #[cfg(unix)]
    if std::os::unix::fs::MetadataExt::mode(&file.metadata().ok()?) & 0o077 != 0 {
        return None;
    }
    let token = std::fs::read_to_string(file).ok()?.trim().to_owned();
    let sound =
        token.len() == 2 * TOKEN_BYTES && token.bytes().all(|byte| byte.is_ascii_hexdigit());
    sound.then_some(token)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_loopback_addresses_are_accepted() {
        for text in [
            "7337",
            ":7337",
            "localhost:7337",
            "127.0.0.1:7337",
            "[::1]:7337",
        ] {
            assert_eq!(loopback_address(text).unwrap().port(), 7337, "{text}");
        }
        for text in [
            "0.0.0.0:1",
            "[::]:1",
            "192.0.2.1:1",
            "localhost.invalid:1",
            "127.0.0.1",
            "",
        ] {
            assert!(loopback_address(text).is_err(), "{text}");
        }
    }
}
