//! Picks the socket that a run serves on, from those that it owns and the URLs that it printed.
//!
//! A printed URL alone proves nothing: errors name the other server's, and banners come early.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::LazyLock;

use regex::Regex;

use super::Checks;
use crate::devserver::pattern::built_in;

/// A busy log can name any number of URLs.
const MAX_PRINTED: usize = 32;

/// Where to send a request, and what to call the place.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Target {
    pub(crate) socket: SocketAddr,
    /// Such as `http://localhost:5173`.
    pub(crate) origin: String,
    /// The path in the framework's banner, or nothing.
    pub(crate) base: String,
    /// Whether the run said that it serves here. Other ports may be a debugger's or a helper's.
    pub(crate) announced: bool,
}

impl Target {
    pub(crate) fn url(&self) -> String {
        format!("{}{}", self.origin, self.base)
    }
}

struct Printed {
    scheme: String,
    host: String,
    port: u16,
    path: String,
    in_banner: bool,
}

/// The local URLs that a run has printed.
#[derive(Default)]
pub(crate) struct Addresses(Vec<Printed>);

impl Addresses {
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn read(&mut self, line: &str, checks: &Checks) {
        static URL: LazyLock<Regex> = LazyLock::new(|| {
            built_in(
                r#"(https?|ws)://(localhost|127\.[0-9.]+|0\.0\.0\.0|\[::1?\]):([0-9]{1,5})(/[A-Za-z0-9_./~%-]*)?"#,
            )
        });
        if !line.contains("://") {
            return;
        }
        let in_banner = checks
            .banner
            .as_ref()
            .is_some_and(|banner| banner.is_match(line));
        for url in URL.captures_iter(line) {
            let Ok(port) = url[3].parse() else { continue };
            if self
                .0
                .iter()
                .any(|known| known.port == port && (known.in_banner || !in_banner))
            {
                continue;
            }
            self.0.retain(|known| known.port != port);
            if self.0.len() == MAX_PRINTED {
                self.0.pop();
            }
            let path = url.get(4).filter(|_| in_banner);
            self.0.push(Printed {
                scheme: url[1].to_owned(),
                host: url[2].to_owned(),
                port,
                path: path.map_or("", |path| path.as_str()).to_owned(),
                in_banner,
            });
        }
    }

    /// The likeliest of the run's `listening` sockets, best first. With a `port`, only that one.
    pub(crate) fn targets(
        &self,
        listening: &[SocketAddr],
        port: Option<u16>,
        checks: &Checks,
    ) -> Vec<Target> {
        let mut ranked = Vec::new();
        for &socket in listening {
            let at = self.0.iter().position(|url| url.port == socket.port());
            let printed = at.map(|at| &self.0[at]);
            let rank = match printed {
                _ if port.is_some_and(|port| port != socket.port()) => continue,
                _ if port.is_some() => 0,
                Some(url) if url.in_banner => 0,
                _ if checks.named_ports.contains(&socket.port()) && !checks.shared => 1,
                Some(url) if url.scheme == "ws" => continue,
                _ if checks.shared => continue,
                Some(_) if checks.banner.is_none() => 1,
                _ => 2,
            };
            ranked.push((
                (rank, at.unwrap_or(usize::MAX)),
                target(socket, printed, rank < 2),
            ));
        }
        ranked.sort_by_key(|(order, target)| (*order, target.socket));
        let best = ranked.first().map(|((rank, _), _)| *rank);
        ranked.retain(|((rank, _), _)| Some(*rank) == best);
        ranked.into_iter().map(|(_, target)| target).collect()
    }
}

fn target(socket: SocketAddr, printed: Option<&Printed>, announced: bool) -> Target {
    let printed = printed.filter(|url| url.scheme != "ws");
    let host = match (printed.map(|url| &*url.host), socket.ip()) {
        (Some(host), _) if !matches!(host, "0.0.0.0" | "[::]") => host.to_owned(),
        (_, IpAddr::V4(Ipv4Addr::UNSPECIFIED)) => "127.0.0.1".to_owned(),
        (_, IpAddr::V6(Ipv6Addr::UNSPECIFIED)) => "localhost".to_owned(),
        (_, IpAddr::V4(ip)) => ip.to_string(),
        (_, IpAddr::V6(ip)) => format!("[{ip}]"),
    };
    let scheme = printed.map_or("http", |url| &url.scheme);
    Target {
        socket,
        origin: format!("{scheme}://{host}:{}", socket.port()),
        base: printed.map(|url| url.path.clone()).unwrap_or_default(),
        announced,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn urls(lines: &[&str], ports: &[u16], shared: bool) -> Vec<(String, bool)> {
        let checks = Checks {
            banner: Some(built_in("Local:")),
            shared,
            ..Checks::default()
        };
        let mut addresses = Addresses::default();
        lines.iter().for_each(|line| addresses.read(line, &checks));
        let sockets: Vec<_> = ports
            .iter()
            .map(|&port| (Ipv4Addr::UNSPECIFIED, port).into())
            .collect();
        let targets = addresses.targets(&sockets, None, &checks).into_iter();
        targets
            .map(|target| (target.url(), target.announced))
            .collect()
    }

    #[test]
    fn the_banner_wins_over_the_runs_other_ports() {
        let lines = [
            "api at http://localhost:4000",
            "Local: http://localhost:5173/app/",
        ];
        let found = urls(&lines, &[4000, 5173], false);
        assert_eq!(found, [("http://localhost:5173/app/".into(), true)]);
    }

    #[test]
    fn a_debugger_and_another_servers_url_are_passed_over() {
        let lines = [
            "Debugger on ws://127.0.0.1:9229/x",
            "Local: http://localhost:3000",
        ];
        let found = urls(&lines, &[9229, 3001], false);
        assert_eq!(found, [("http://127.0.0.1:3001".into(), false)]);
    }

    #[test]
    fn a_sibling_program_is_not_taken_for_the_framework() {
        assert_eq!(urls(&["api at http://localhost:4000"], &[4000], true), []);
    }
}
