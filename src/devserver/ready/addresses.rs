//! What a run has printed about local ports.
//!
//! A printed port alone proves nothing: errors name the other server's, and banners come early.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::LazyLock;

use regex::Regex;

use crate::devserver::pattern::built_in;

/// A busy log can name any number of ports.
const MAX_PRINTED: usize = 32;

/// How firmly a line claims a port, weakest first.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub(super) enum Claim {
    /// The port is in a URL, which may be anyone's.
    Mention,
    /// The line says that the program listens there.
    Listening,
    /// A preset's banner gives the port.
    Banner,
    /// The port is a debugger's, so it is never the server's.
    Debugger,
}

struct Printed {
    port: u16,
    claim: Claim,
    /// The index of the program that printed it.
    program: usize,
    url: Option<Url>,
}

struct Url {
    scheme: String,
    host: String,
    /// Empty unless it is from a banner.
    path: String,
}

#[derive(Default)]
pub(super) struct Addresses(Vec<Printed>);

impl Addresses {
    /// Reads a line of `program`, and returns whether it says that the program listens.
    pub(super) fn read(&mut self, line: &str, program: usize, is_banner: bool) -> bool {
        static ADDRESS: LazyLock<Regex> = LazyLock::new(|| {
            built_in(concat!(
                r"(?:(https?)://(localhost|127\.[0-9.]+|0\.0\.0\.0|\[::1?\]):|(?i-u:port[ :=]+|on |:))",
                r"([0-9]{3,5})(?-u:\b)(/[A-Za-z0-9_./~%-]*)?",
            ))
        });
        static LISTENING: LazyLock<Regex> = LazyLock::new(|| {
            built_in(
                r"(?i-u)listen|\b(running|serving|started|ready|available|live|up) (on|at)\b|\blocal:|\bstarted [a-z ]*server|\bserver started",
            )
        });
        static DEBUGGER: LazyLock<Regex> =
            LazyLock::new(|| built_in(r"(?i-u)debugger|inspector|dt_socket"));
        let claim = match LISTENING.is_match(line) {
            _ if is_banner => Claim::Banner,
            true if DEBUGGER.is_match(line) => Claim::Debugger,
            true => Claim::Listening,
            false if line.contains("://") => Claim::Mention,
            false => return false,
        };
        for found in ADDRESS.captures_iter(line) {
            let Ok(port) = found[3].parse() else { continue };
            let url = found.get(1).map(|scheme| Url {
                scheme: scheme.as_str().to_owned(),
                host: found[2].to_owned(),
                path: match found.get(4) {
                    Some(path) if claim == Claim::Banner => path.as_str().to_owned(),
                    _ => String::new(),
                },
            });
            self.add(Printed {
                port,
                claim,
                program,
                url,
            });
        }
        matches!(claim, Claim::Listening | Claim::Banner)
    }

    fn add(&mut self, mut new: Printed) {
        match self.0.iter_mut().find(|known| known.port == new.port) {
            Some(known) if new.claim > known.claim => {
                new.url = new.url.or(known.url.take());
                *known = new;
            }
            Some(known) => known.url = known.url.take().or(new.url),
            None => {
                if self.0.len() == MAX_PRINTED {
                    let mention = self
                        .0
                        .iter()
                        .position(|known| known.claim == Claim::Mention);
                    self.0.remove(mention.unwrap_or(MAX_PRINTED - 1));
                }
                self.0.push(new);
            }
        }
    }

    fn get(&self, port: u16) -> Option<&Printed> {
        self.0.iter().find(|printed| printed.port == port)
    }

    pub(super) fn claim(&self, port: u16) -> Option<Claim> {
        self.get(port).map(|printed| printed.claim)
    }

    /// The program that said that it listens on `port`.
    pub(super) fn owner(&self, port: u16) -> Option<usize> {
        let printed = self.get(port)?;
        (printed.claim > Claim::Mention).then_some(printed.program)
    }

    /// The ports that the run has said it listens on.
    pub(super) fn claimed(&self) -> impl Iterator<Item = u16> {
        let ports = self.0.iter().map(|printed| printed.port);
        ports.filter(|port| self.owner(*port).is_some())
    }

    pub(super) fn scheme(&self, port: u16) -> Option<&str> {
        Some(&self.get(port)?.url.as_ref()?.scheme)
    }

    /// The origin by which `socket` is reached, such as `http://localhost:5173`, and the path in
    /// its banner.
    pub(super) fn url(&self, socket: SocketAddr) -> (String, &str) {
        let url = self
            .get(socket.port())
            .and_then(|printed| printed.url.as_ref());
        let host = match (url.map(|url| &*url.host), socket.ip()) {
            (Some(host), _) if !matches!(host, "0.0.0.0" | "[::]") => host.to_owned(),
            (_, IpAddr::V4(Ipv4Addr::UNSPECIFIED)) => "127.0.0.1".to_owned(),
            (_, IpAddr::V6(Ipv6Addr::UNSPECIFIED)) => "localhost".to_owned(),
            (_, IpAddr::V4(ip)) => ip.to_string(),
            (_, IpAddr::V6(ip)) => format!("[{ip}]"),
        };
        let scheme = url.map_or("http", |url| &url.scheme);
        let origin = format!("{scheme}://{host}:{}", socket.port());
        (origin, url.map_or("", |url| &url.path))
    }
}
