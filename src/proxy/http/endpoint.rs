//! `--url` and `--header`: where the server is, and what each request to it carries.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use hyper::header::{HeaderName, HeaderValue};
use hyper::{HeaderMap, Uri};

use crate::secret::Secret;
use crate::text::Hinted;

/// Stands for a free port, in the URL and in the command's arguments.
pub(crate) const ANY_PORT: &str = "{port}";
const EXAMPLE: &str = "as in `--url http://127.0.0.1:3000/mcp`";

#[derive(Clone)]
pub(crate) struct Endpoint {
    host: String,
    addresses: Vec<IpAddr>,
    /// `None` for [`ANY_PORT`].
    port: Option<u16>,
    /// With the query, which may hold a token.
    path: Secret<String>,
    headers: Secret<HeaderMap>,
}

impl Endpoint {
    /// No error quotes a header or more of the URL than its host, as they may hold secrets.
    pub(crate) fn parse(url: &str, headers: &[String]) -> Result<Self, Hinted> {
        let is_any_port = url.contains(&format!(":{ANY_PORT}"));
        let uri = url
            .replacen(&format!(":{ANY_PORT}"), ":1", 1)
            .parse::<Uri>()
            .ok();
        let Some((uri, authority)) = uri
            .as_ref()
            .and_then(|uri| uri.scheme().and(uri.authority()).map(|it| (uri, it)))
        else {
            return Err(Hinted::new(
                "--url is not a whole URL",
                format!("give the server's MCP endpoint, {EXAMPLE}"),
            ));
        };
        if uri.scheme_str() != Some("http") {
            return Err(Hinted::new(
                "--url must start with http://",
                format!("give the server's plain address on this machine, {EXAMPLE}"),
            ));
        }
        if authority.as_str().contains('@') {
            return Err(Hinted::new(
                "--url holds a user name",
                "pass credentials with `--header 'Authorization: …'`",
            ));
        }
        let host = authority.host().to_ascii_lowercase();
        let addresses = match host.trim_matches(['[', ']']).parse::<IpAddr>() {
            Ok(address) if address.is_loopback() => vec![address],
            // The name is never looked up, so it cannot lead elsewhere.
            _ if host == "localhost" => {
                vec![Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()]
            }
            _ => {
                let error = format!("--url names {host}, which is not a loopback address");
                return Err(Hinted::new(
                    error,
                    "use 127.0.0.1, [::1] or localhost; a server elsewhere needs no reloading, so give its URL to the client",
                ));
            }
        };
        let port = match authority.port_u16() {
            None if authority.as_str().len() == host.len() => 80,
            Some(port @ 1..) => port,
            _ => {
                return Err(Hinted::new(
                    "the port in --url is not from 1 to 65535",
                    format!("correct it, {EXAMPLE}"),
                ));
            }
        };
        Ok(Self {
            host,
            addresses,
            port: (!is_any_port).then_some(port),
            path: Secret::new(
                uri.path_and_query()
                    .map_or("/", |it| it.as_str())
                    .to_owned(),
            ),
            headers: Secret::new(
                headers
                    .iter()
                    .enumerate()
                    .map(header)
                    .collect::<Result<_, _>>()?,
            ),
        })
    }

    pub(crate) fn fixed_port(&self) -> Option<u16> {
        self.port
    }

    /// The URL without its path, for messages.
    pub(crate) fn origin(&self) -> String {
        let port = self
            .port
            .map_or(ANY_PORT.to_owned(), |port| port.to_string());
        format!("http://{}:{port}", self.host)
    }

    /// The fixed port, or else one that is free now.
    pub(in crate::proxy) fn pick_port(&self) -> std::io::Result<u16> {
        let free = || {
            Ok(std::net::TcpListener::bind(&self.addresses(0)[..])?
                .local_addr()?
                .port())
        };
        self.port.map_or_else(free, Ok)
    }

    pub(super) fn addresses(&self, port: u16) -> Vec<SocketAddr> {
        self.addresses
            .iter()
            .map(|ip| SocketAddr::new(*ip, port))
            .collect()
    }

    pub(super) fn uri(&self, port: u16) -> Uri {
        let url = format!("http://{}:{port}{}", self.host, self.path.expose());
        url.parse().unwrap_or_default()
    }

    pub(super) fn headers(&self) -> &HeaderMap {
        self.headers.expose()
    }
}

fn header((index, text): (usize, &String)) -> Result<(HeaderName, HeaderValue), Hinted> {
    let parsed = text.split_once(':').and_then(|(name, value)| {
        let mut value = HeaderValue::from_str(value.trim()).ok()?;
        value.set_sensitive(true);
        Some((name.trim().parse().ok()?, value))
    });
    let error = || format!("--header number {} is not a valid header", index + 1);
    parsed.ok_or_else(|| {
        Hinted::new(
            error(),
            "write it on one line, as in `--header 'Authorization: Bearer TOKEN'`",
        )
    })
}

/// Where a redirect from `from` leads, if that is within the same origin.
pub(super) fn redirect_target(from: &Uri, location: &str) -> Option<Uri> {
    let origin = format!("http://{}", from.authority()?);
    let target: Uri = match location {
        _ if location.starts_with("//") => format!("http:{location}"),
        _ if location.starts_with('/') => format!("{origin}{location}"),
        _ if location.contains("://") => location.to_owned(),
        _ => format!("{origin}{}/{location}", from.path().rsplit_once('/')?.0),
    }
    .parse()
    .ok()?;
    let place = |uri: &Uri| {
        Some((
            uri.host()?.to_ascii_lowercase(),
            uri.port_u16().unwrap_or(80),
        ))
    };
    (target.scheme() == from.scheme() && place(&target) == place(from)).then_some(target)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_http_on_loopback_is_accepted() {
        for (url, origin) in [
            ("http://127.0.0.1:3000/mcp?key=a", "http://127.0.0.1:3000"),
            ("http://LOCALHOST/mcp", "http://localhost:80"),
            ("http://[::1]:{port}", "http://[::1]:{port}"),
            ("http://127.8.0.1:9/", "http://127.8.0.1:9"),
        ] {
            assert_eq!(
                Endpoint::parse(url, &[])
                    .map(|it| it.origin())
                    .ok()
                    .as_deref(),
                Some(origin)
            );
        }
        for (url, cause) in [
            ("https://127.0.0.1/SECRET", "http://"),
            ("localhost:3000/SECRET", "whole URL"),
            ("", "whole URL"),
            ("http://example.com/SECRET", "loopback"),
            ("http://localhost.example.com", "loopback"),
            ("http://0.0.0.0:3000", "loopback"),
            ("http://192.0.2.1", "loopback"),
            ("http://[2001:db8::1]", "loopback"),
            ("http://127.0.0.1:SECRET@example.com", "user name"),
            ("http://127.0.0.1:0", "port"),
            ("http://127.0.0.1:70000", "port"),
        ] {
            let error = Endpoint::parse(url, &[]).err().unwrap().error;
            assert!(
                error.contains(cause) && !error.contains("SECRET"),
                "{url}: {error}"
            );
        }
    }

    #[test]
    fn a_bad_header_is_named_by_its_place_alone() {
        for bad in ["SECRET", "A B: SECRET", "A: SECRET\r\nB: c"] {
            let error = Endpoint::parse("http://localhost", &["A: b".into(), bad.into()])
                .err()
                .unwrap();
            assert_eq!(error.error, "--header number 2 is not a valid header");
        }
    }

    #[test]
    fn a_redirect_stays_within_its_origin() {
        let from: Uri = "http://127.0.0.1:3000/api/mcp".parse().unwrap();
        for location in [
            "/api/mcp/",
            "mcp/",
            "//127.0.0.1:3000/api/mcp/",
            "http://127.0.0.1:3000/api/mcp/",
        ] {
            assert_eq!(
                redirect_target(&from, location).unwrap(),
                "http://127.0.0.1:3000/api/mcp/"
            );
        }
        for location in [
            "//example.com/",
            "http://127.0.0.1:3001/",
            "https://127.0.0.1:3000/",
            "http://127.0.0.1:3000@example.com/",
        ] {
            assert_eq!(redirect_target(&from, location), None, "{location}");
        }
    }
}
