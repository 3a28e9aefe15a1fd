//! Requests a page from a run and, as a browser would, the project's modules that it loads.
//!
//! Vite answers 200 for the page whatever the code's state, and compiles a module only on request.

use std::collections::HashSet;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::Path;
use std::time::Duration;

use http_body_util::{BodyExt, Empty, Limited};
use hyper::body::Bytes;
use hyper::client::conn::http1::handshake;
use hyper::header;
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;
use tokio::task::JoinSet;
use tokio::time::timeout;

use crate::devserver::pattern::Pattern;
use crate::devserver::ready::{Digest, HttpReply, PageRequest};
use crate::files::paths;

const MAX_BODY: usize = 4 << 20;
/// For the page's body, and again for its modules. What is not fetched by then is not judged.
const BODY_TIMEOUT: Duration = Duration::from_secs(3);
/// For the whole of a request. A framework can take half a minute over its first page.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(120);
/// For the body of a page that has no modules to fetch. It may be a stream with no end.
const PLAIN_BODY_TIMEOUT: Duration = Duration::from_millis(250);

/// The page, or the first path or module that gives a server error. `None` if HTTP is not answered.
pub(super) async fn fetch(request: &PageRequest) -> Option<HttpReply> {
    timeout(REQUEST_TIMEOUT, fetch_all(request)).await.ok()?
}

async fn fetch_all(request: &PageRequest) -> Option<HttpReply> {
    let mut reply = fetch_page(request, &request.path).await?;
    // A page with a time or a token in it differs at every request, which says nothing of an edit.
    if reply.digest.differs_from(request.last_digest) && !reply.is_server_error() {
        let again = fetch_page(request, &request.path).await?;
        let digest = reply.digest.confirmed_by(again.digest);
        reply = HttpReply { digest, ..again };
    }
    for path in &request.other_paths {
        if !reply.is_server_error() {
            let other = fetch_page(request, path).await;
            reply = other.filter(HttpReply::is_server_error).unwrap_or(reply);
        }
    }
    Some(reply)
}

async fn fetch_page(request: &PageRequest, path: &str) -> Option<HttpReply> {
    static MARKUP: Pattern = Pattern::new("(?s)<script.*?</script>|<[^>]*>");
    let is_file = !matches!(paths::extension(Path::new(path)), "" | "html");
    // Asked for HTML, Vite answers a module's path with the front page.
    let accept = if is_file { "*/*" } else { "text/html,*/*" };
    let (status, html) = get(request, path, accept).await?;
    let [mut whole, mut text] = [DefaultHasher::new(), DefaultHasher::new()];
    (status, &html).hash(&mut whole);
    (status, MARKUP.replace_all(&html, "")).hash(&mut text);
    let entries = entry_modules(path, if request.with_modules { &html } else { "" });
    let broken = timeout(BODY_TIMEOUT, broken_module(request, entries, &mut whole)).await;
    let (status, path) = broken.ok().flatten().unwrap_or((status, path.to_owned()));
    Some(HttpReply {
        status,
        path,
        digest: Digest {
            whole: Some(whole.finish()),
            text: Some(text.finish()),
        },
    })
}

async fn broken_module(
    request: &PageRequest,
    mut queue: Vec<String>,
    hasher: &mut DefaultHasher,
) -> Option<(u16, String)> {
    let mut seen = HashSet::new();
    while let Some(path) = queue.pop() {
        let is_dependency =
            path.contains("/node_modules/") || (path.contains("/@") && !path.contains("/@fs/"));
        if is_dependency || !seen.insert(path.clone()) {
            continue;
        }
        let Some((status, code)) = get(request, &path, "*/*").await else {
            continue;
        };
        code.hash(hasher);
        if status == 500 {
            return Some((status, path));
        }
        queue.extend(imports(&code));
    }
    None
}

/// The paths, on the same server, of the module scripts in the page at `page`.
fn entry_modules(page: &str, html: &str) -> Vec<String> {
    static SCRIPT: Pattern = Pattern::new(r#"<script[^>]*type=["']?module[^>]*>"#);
    static SOURCE: Pattern = Pattern::new(r#"src=["']?([^"'> ]+)"#);
    let folder = page.rsplit_once('/').map_or("", |(folder, _)| folder);
    SCRIPT
        .find_iter(html)
        .filter_map(|tag| Some(SOURCE.captures(tag.as_str())?.get(1)?.as_str()))
        .filter(|source| !source.contains("//"))
        .map(|source| match source.starts_with('/') {
            true => source.to_owned(),
            false => format!("{folder}/{}", source.trim_start_matches("./")),
        })
        .collect()
}

/// The paths that a served module imports; the dev server has made them absolute.
fn imports(code: &str) -> impl Iterator<Item = String> {
    static IMPORT: Pattern = Pattern::new(r#"(?:from|import) *\(? *["'](/[^/"'][^"' ]*)["']"#);
    IMPORT.captures_iter(code).map(|found| found[1].to_owned())
}

async fn get(request: &PageRequest, path: &str, accept: &str) -> Option<(u16, String)> {
    let stream = TcpStream::connect(&routes(request.socket)[..]).await.ok()?;
    let (mut sender, connection) = handshake(TokioIo::new(stream)).await.ok()?;
    // Dropping the set closes the connection.
    let mut driver = JoinSet::new();
    driver.spawn(connection);
    let message = hyper::Request::get(path)
        .header(header::HOST, request.origin.trim_start_matches("http://"))
        .header(header::ACCEPT, accept)
        .header(header::USER_AGENT, "mcp-reload")
        .header(header::CONNECTION, "close")
        .body(Empty::<Bytes>::new());
    let response = sender.send_request(message.ok()?).await.ok()?;
    let status = response.status().as_u16();
    let body = Limited::new(response.into_body(), MAX_BODY).collect();
    // Servers log an error for a client that leaves early, so a task of its own reads to the end.
    let reader = tokio::spawn(async move { (timeout(BODY_TIMEOUT, body).await, driver) });
    let patience = match request.with_modules {
        true => BODY_TIMEOUT,
        false => PLAIN_BODY_TIMEOUT,
    };
    let body = match timeout(patience, reader).await {
        Ok(Ok((Ok(Ok(body)), _))) => body.to_bytes(),
        _ => Bytes::new(),
    };
    Some((status, String::from_utf8_lossy(&body).into_owned()))
}

/// The addresses by which a socket bound to `bound` is reached.
fn routes(bound: SocketAddr) -> Vec<SocketAddr> {
    let (v4, v6) = (Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into());
    let ips = match bound.ip() {
        IpAddr::V4(Ipv4Addr::UNSPECIFIED) => vec![v4],
        // Containers often have dual-stack sockets but no IPv6 loopback.
        IpAddr::V6(Ipv6Addr::UNSPECIFIED) => vec![v6, v4],
        ip => vec![ip],
    };
    Vec::from_iter(ips.into_iter().map(|ip| (ip, bound.port()).into()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_modules_on_the_same_server_are_followed() {
        let html = r#"<script type="module" src="/src/a.ts"></script><script src="/old.js"></script>
            <script src='./b.ts' type='module'></script>
            <script type="module" src="https://cdn.invalid/c.js"></script>"#;
        assert_eq!(entry_modules("/app/", html), ["/src/a.ts", "/app/b.ts"]);
        let code = r#"import x from "/src/x.ts?t=1"; import "//cdn.invalid/y"; import('/z.ts')"#;
        assert_eq!(Vec::from_iter(imports(code)), ["/src/x.ts?t=1", "/z.ts"]);
    }
}
