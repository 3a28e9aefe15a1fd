//! The ports of a run: which of them it serves on, whose they are, and what to ask them.
//!
//! Invariant: a request is made only for a socket that the run holds, and only if something says
//! that it speaks HTTP.

use std::net::SocketAddr;
use std::time::{Duration, Instant};

use super::addresses::Claim;
use super::delays::MOMENT;
use super::judge::Judge;
use super::port::{PageRequest, Port};
use super::presets::Serves;

/// A port that nothing names counts after this long. Some are opened only to see if they are free.
const UNNAMED_DELAY: Duration = Duration::from_millis(20);
/// How long a port waits for the line that names it, where one is expected. It may be a helper's.
const BANNER_TIMEOUT: Duration = MOMENT.saturating_mul(2);
/// Node's inspector and debugpy.
const DEBUGGER_PORTS: [u16; 2] = [9229, 5678];

impl Judge {
    /// Gives a port that has now shown itself to be served to its program, and returns the two.
    pub(super) fn find_served(&mut self, now: Instant) -> Option<(u16, usize)> {
        let is_found = |port: &Port| port.owner.is_none() && self.is_served(port, now);
        let index = self.ports.iter().position(is_found)?;
        let number = self.ports[index].number();
        // A port that no line claims is likeliest that of the last program to print and have none.
        let likeliest = (1..self.programs.len())
            .filter(|&index| !self.has_proof(index) && !self.programs[index].speaks_http())
            .max_by_key(|&index| self.programs[index].stirred);
        let owner = self.addresses.owner(number).or(likeliest).unwrap_or(0);
        self.ports[index].owner = Some(owner);
        // A server that has moved does not go back to its old port.
        let fixed = self.checks.port;
        self.ports
            .retain(|old| old.is_open || old.owner != Some(owner) || fixed == Some(old.number()));
        Some((number, owner))
    }

    fn is_served(&self, port: &Port, now: Instant) -> bool {
        match self.addresses.claim(port.number()) {
            _ if self.is_named(port) => return true,
            Some(Claim::Listening | Claim::Banner) => return true,
            Some(Claim::Debugger) => return false,
            _ if DEBUGGER_PORTS.contains(&port.number()) => return false,
            _ => {}
        }
        let holds = |pid: &u32| port.socket.holders.contains(pid);
        let is_sibling = |served: &Port| served.socket.holders.iter().any(holds);
        let mut open = self.served().filter(|served| served.is_open);
        let is_secondary = match self.is_shared {
            true => open.any(is_sibling),
            false => self.checks.port.is_some() || open.next().is_some(),
        };
        let expects_name = self.is_shared || !self.checks.command.ports.is_empty();
        let is_mentioned = self.addresses.claim(port.number()).is_some();
        let delay = match &self.programs[0] {
            first if first.speaks_http() || (expects_name && !is_mentioned) => BANNER_TIMEOUT,
            // Its ready line has come, and the reply is to have the port.
            first if first.traits.has_built => Duration::ZERO,
            _ => UNNAMED_DELAY,
        };
        !is_secondary && now >= port.opened + delay
    }

    /// Whether the settings or the command name `port`.
    pub(super) fn is_named(&self, port: &Port) -> bool {
        self.checks.port == Some(port.number())
            || self.checks.command.ports.contains(&port.number())
    }

    /// The ports that the run serves on, open or lost.
    pub(super) fn served(&self) -> impl Iterator<Item = &Port> {
        self.ports.iter().filter(|port| port.owner.is_some())
    }

    pub(super) fn ports_of(&self, program: usize) -> impl Iterator<Item = &Port> {
        self.served().filter(move |it| it.owner == Some(program))
    }

    pub(super) fn ports_of_mut(&mut self, program: usize) -> impl Iterator<Item = &mut Port> {
        let ports = self.ports.iter_mut();
        ports.filter(move |it| it.owner == Some(program))
    }

    pub(super) fn port_index(&self, socket: SocketAddr) -> Option<usize> {
        self.ports
            .iter()
            .position(|it| it.number() == socket.port())
    }

    /// The port that a reply gives, and to which `ready.path` and a caller's path go.
    pub(super) fn primary(&self) -> Option<&Port> {
        let is_allowed = |port: &&Port| self.checks.port.is_none_or(|it| it == port.number());
        self.served().filter(is_allowed).min_by_key(|port| {
            let claim = self.addresses.claim(port.number());
            let lacks = |wanted| claim != Some(wanted);
            (
                lacks(Claim::Banner),
                !self.is_named(port),
                lacks(Claim::Listening),
            )
        })
    }

    fn is_primary(&self, port: &Port) -> bool {
        self.primary().map(Port::number) == Some(port.number())
    }

    /// Whether `port` is where a web framework with a preset serves.
    pub(super) fn is_frameworks(&self, port: &Port, now: Instant) -> bool {
        let is_sole_framework = !self.is_shared && self.programs[0].speaks_http();
        let has_waited = self.is_named(port) || now >= port.opened + BANNER_TIMEOUT;
        self.addresses.claim(port.number()) == Some(Claim::Banner)
            || (is_sole_framework && has_waited && self.is_primary(port))
    }

    /// The requests that `port` has to answer; `None` if it is enough that it listens.
    pub(super) fn request_for(&self, port: &Port, now: Instant) -> Option<PageRequest> {
        let (asked, configured) = match self.is_primary(port) {
            true => (self.asked_path.clone(), self.checks.path.clone()),
            false => (None, None),
        };
        let (owner, scheme) = (port.owner?, self.addresses.scheme(port.number()));
        let is_frameworks = self.is_frameworks(port, now);
        // Where the settings say how to check a start, pages are requested only after an edit.
        let is_own_check = !self.checks.is_explicit() || self.is_edited;
        let wants_front = match is_frameworks {
            true => is_own_check || self.checks.pattern.is_none(),
            false => is_own_check && scheme.is_some(),
        };
        if scheme == Some("https") || !(wants_front || asked.is_some() || configured.is_some()) {
            return None;
        }
        let (origin, base) = self.addresses.url(port.socket.address);
        let retries_unavailable = asked.is_none() && (configured.is_some() || !is_frameworks);
        let front =
            configured.unwrap_or_else(|| if base.is_empty() { "/" } else { base }.to_owned());
        let program = &self.programs[owner];
        let named = program.named_paths.iter().rev().filter(|_| is_frameworks);
        let mut other_paths =
            Vec::from_iter(named.map(|path| format!("{}{path}", base.trim_end_matches('/'))));
        other_paths.extend((asked.is_some() && wants_front).then(|| front.clone()));
        Some(PageRequest {
            socket: port.socket.address,
            origin,
            path: asked.unwrap_or(front),
            other_paths,
            with_modules: is_frameworks && is_own_check && program.serves(Serves::PagesOnRequest),
            retries_unavailable,
            last_digest: port.last_reply().map(|it| it.digest).unwrap_or_default(),
            time: now,
        })
    }
}
