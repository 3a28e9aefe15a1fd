//! What a run has printed about local ports.
//!
//! A printed port alone proves nothing: errors name the other server's, and banners come early.

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use crate::devserver::pattern::Pattern;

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

/// The claim to a port, the index of the program that printed it, and any URL.
struct Printed(Claim, usize, Option<Url>);

struct Url {
    scheme: String,
    host: String,
    /// Empty unless it is from a banner.
    path: String,
}

#[derive(Default)]
pub(super) struct Addresses(BTreeMap<u16, Printed>);

impl Addresses {
    /// Reads a line of `program`, and returns whether it says that the program listens.
    pub(super) fn read(&mut self, line: &str, program: usize, is_banner: bool) -> bool {
        static ADDRESS: Pattern = Pattern::new(concat!(
            r"(?:(https?)://(localhost|127\.[0-9.]+|0\.0\.0\.0|\[::1?\]):|(?i-u:port[ :=]+|on |:))",
            r"([0-9]{3,5})(?-u:\b)(/[A-Za-z0-9_./~%-]{0,200})?",
        ));
        static LISTENING: Pattern = Pattern::new(
            r"(?i-u)listen|\b(running|serving|started|ready|available|live|up) (on|at)\b|\blocal:|\bstarted [a-z ]*server|\bserver started",
        );
        static DEBUGGER: Pattern = Pattern::new(r"(?i-u)debugger|inspector|dt_socket");
        let claim = match LISTENING.is_match(line) {
            _ if is_banner => Claim::Banner,
            true if DEBUGGER.is_match(line) => Claim::Debugger,
            true => Claim::Listening,
            false if line.contains("://") => Claim::Mention,
            false => return false,
        };
        for found in ADDRESS.captures_iter(line) {
            let Ok(port) = found[3].parse() else { continue };
            let base = found.get(4).filter(|_| is_banner);
            let url = found.get(1).map(|scheme| Url {
                scheme: scheme.as_str().to_owned(),
                host: found[2].to_owned(),
                path: base.map_or("", |it| it.as_str()).to_owned(),
            });
            // The firmest claim counts, and of equal ones the first.
            let (claim, program, url) = match self.0.remove(&port) {
                Some(Printed(old, by, known)) if old >= claim => (old, by, known.or(url)),
                known => (claim, program, url.or(known.and_then(|it| it.2))),
            };
            self.0.insert(port, Printed(claim, program, url));
        }
        matches!(claim, Claim::Listening | Claim::Banner)
    }

    pub(super) fn claim(&self, port: u16) -> Option<Claim> {
        self.0.get(&port).map(|Printed(claim, ..)| *claim)
    }

    /// The program that said that it listens on `port`.
    pub(super) fn owner(&self, port: u16) -> Option<usize> {
        let Printed(claim, program, _) = self.0.get(&port)?;
        (*claim > Claim::Mention).then_some(*program)
    }

    /// The ports that the run has said it listens on.
    pub(super) fn claimed(&self) -> impl Iterator<Item = u16> {
        let ports = self.0.keys().copied();
        ports.filter(|port| self.owner(*port).is_some())
    }

    pub(super) fn scheme(&self, port: u16) -> Option<&str> {
        Some(&self.printed_url(port)?.scheme)
    }

    fn printed_url(&self, port: u16) -> Option<&Url> {
        self.0.get(&port).and_then(|Printed(.., url)| url.as_ref())
    }

    /// The origin by which `socket` is reached, such as `http://localhost:5173`, and the path in
    /// its banner.
    pub(super) fn url(&self, socket: SocketAddr) -> (String, &str) {
        let url = self.printed_url(socket.port());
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
