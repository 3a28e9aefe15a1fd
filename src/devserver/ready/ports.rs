//! The ports of a run: which of them it serves on, whose they are, and what to ask them.
//!
//! Invariant: a request is made only for a socket that the run holds, and only if something says
//! that it speaks HTTP.

use std::time::{Duration, Instant};

use super::addresses::{Addresses, Claim};
use super::port::{Event, Port, Request};
use super::presets::Serves;
use super::programs::Programs;
use super::{Checks, Evidence};
use crate::process::sockets::Listener;

/// A port that nothing names counts after this long. Some are opened only to see if they are free.
const UNNAMED_DELAY: Duration = Duration::from_millis(20);
/// The same, while the run is expected to name its port. This one may be a helper's.
const BANNER_TIMEOUT: Duration = Duration::from_secs(1);
/// Node's inspector and debugpy.
const DEBUGGER_PORTS: [u16; 2] = [9229, 5678];
/// How many of the files and routes that the log has named are requested.
const MAX_NAMED_PATHS: usize = 8;

#[derive(Default)]
pub(super) struct Ports {
    pub(super) addresses: Addresses,
    /// The ports that the run serves on, open or lost.
    served: Vec<Port>,
    /// Its other listening sockets.
    others: Vec<Port>,
    /// The path that a caller has asked about.
    asked_path: Option<String>,
    /// Paths that the log has named, with the program that named each, oldest first.
    named_paths: Vec<(usize, String)>,
}

impl Ports {
    /// Compares the ports with the run's `listeners`, and returns what happened to served ones.
    pub(super) fn update(&mut self, listeners: &[Listener], now: Instant) -> Vec<(u16, Event)> {
        for port in &mut self.others {
            port.update(listeners, now);
        }
        self.others.retain(Port::is_open);
        for listener in listeners {
            let mut known = self.served.iter().chain(&self.others);
            if !known.any(|port| port.number() == listener.address.port()) {
                self.others.push(Port::new(listener, now));
            }
        }
        let event = |port: &mut Port| Some((port.number(), port.update(listeners, now)?));
        self.served.iter_mut().filter_map(event).collect()
    }

    /// Finds a port that has now shown itself to be served, and returns its number.
    pub(super) fn find_served(
        &mut self,
        checks: &Checks,
        programs: &Programs,
        now: Instant,
    ) -> Option<u16> {
        let is_served = |port: &Port| self.is_served(port, checks, programs, now);
        let port = self.others.remove(self.others.iter().position(is_served)?);
        let (number, owner) = (port.number(), self.addresses.owner(port.number()));
        // A server that has moved does not go back to its old port.
        self.served.retain(|old| {
            let is_same_program =
                self.addresses.owner(old.number()) == owner || !programs.is_shared();
            old.is_open() || !is_same_program || checks.port == Some(old.number())
        });
        self.served.push(port);
        Some(number)
    }

    fn is_served(&self, port: &Port, checks: &Checks, programs: &Programs, now: Instant) -> bool {
        let number = port.number();
        match self.addresses.claim(number) {
            _ if checks.port == Some(number) => return true,
            Some(Claim::Listening | Claim::Banner) => return true,
            Some(Claim::Debugger) => return false,
            _ if checks.command.ports.contains(&number) => return true,
            _ if DEBUGGER_PORTS.contains(&number) => return false,
            _ => {}
        }
        let mut open = self.served.iter().filter(|served| served.is_open());
        let is_secondary = if programs.is_shared() {
            open.any(|served| served.shares_holder_with(port))
        } else {
            // A framework's banner may come late, and name this port after all.
            checks.port.is_some() || open.next().is_some()
        };
        let expects_name =
            programs.is_shared() || programs[0].speaks_http() || !checks.command.ports.is_empty();
        let is_mentioned = self.addresses.get(number).is_some() && !programs[0].speaks_http();
        let delay = if expects_name && !is_mentioned {
            BANNER_TIMEOUT
        } else if programs[0].has_built() {
            Duration::ZERO
        } else {
            UNNAMED_DELAY
        };
        !is_secondary && now >= port.opened() + delay
    }

    /// Drops the closed ports that the run never said it serves on.
    pub(super) fn forget_unnamed_closed(&mut self) {
        let addresses = &self.addresses;
        self.served
            .retain(|port| port.is_open() || addresses.owner(port.number()).is_some());
    }

    pub(super) fn served(&self) -> &[Port] {
        &self.served
    }

    pub(super) fn get_mut(&mut self, number: u16) -> Option<&mut Port> {
        self.served.iter_mut().find(|port| port.number() == number)
    }

    pub(super) fn has_undecided(&self) -> bool {
        !self.others.is_empty()
    }

    /// Every port that the run listens on, served or not.
    pub(super) fn listening(&self) -> Vec<u16> {
        let open = self
            .served
            .iter()
            .chain(&self.others)
            .filter(|port| port.is_open());
        open.map(Port::number).collect()
    }

    /// Whether the port is `program`'s own, or nobody has claimed it.
    pub(super) fn may_belong_to(&self, number: u16, program: usize) -> bool {
        self.addresses
            .owner(number)
            .is_none_or(|owner| owner == program)
    }

    pub(super) fn of(&self, program: usize) -> impl Iterator<Item = &Port> {
        self.served
            .iter()
            .filter(move |port| self.may_belong_to(port.number(), program))
    }

    pub(super) fn outdate(&mut self, program: usize, now: Instant) {
        let addresses = &self.addresses;
        for port in &mut self.served {
            if addresses
                .owner(port.number())
                .is_none_or(|owner| owner == program)
            {
                port.outdate(now);
            }
        }
    }

    /// The port that a reply gives, and to which `ready.path` and a caller's path go.
    pub(super) fn primary(&self, checks: &Checks) -> Option<&Port> {
        if let Some(number) = checks.port {
            return self.served.iter().find(|port| port.number() == number);
        }
        self.served.iter().min_by_key(|port| {
            let claim = self.addresses.claim(port.number());
            let is_named = checks.command.ports.contains(&port.number());
            (
                claim != Some(Claim::Banner),
                !is_named,
                claim != Some(Claim::Listening),
            )
        })
    }

    /// Whether `port` is where a web framework among the `programs` serves.
    pub(super) fn is_frameworks(
        &self,
        port: &Port,
        checks: &Checks,
        programs: &Programs,
        now: Instant,
    ) -> bool {
        if self.addresses.claim(port.number()) == Some(Claim::Banner) {
            return true;
        }
        let is_primary = self
            .primary(checks)
            .is_some_and(|it| it.number() == port.number());
        let is_named =
            checks.port == Some(port.number()) || checks.command.ports.contains(&port.number());
        let is_sole_framework = !programs.is_shared() && programs[0].speaks_http();
        is_sole_framework && is_primary && (is_named || now >= port.opened() + BANNER_TIMEOUT)
    }

    pub(super) fn is_https(&self, port: &Port) -> bool {
        self.addresses.get(port.number()).and_then(|it| it.scheme()) == Some("https")
    }

    pub(super) fn name_paths(&mut self, program: usize, paths: Vec<String>) {
        self.named_paths.retain(|(_, known)| !paths.contains(known));
        self.named_paths
            .extend(paths.into_iter().map(|path| (program, path)));
        let excess = self.named_paths.len().saturating_sub(MAX_NAMED_PATHS);
        self.named_paths.drain(..excess);
    }

    /// Sets the path that a caller asks about. With none, the last one is kept while it fails.
    pub(super) fn ask_about(&mut self, path: Option<String>) {
        let mut replies = self.served.iter().filter_map(Port::last_reply);
        let still_fails = replies
            .any(|reply| reply.is_server_error() && Some(&reply.path) == self.asked_path.as_ref());
        if path.is_some() || !still_fails {
            self.asked_path = path;
        }
    }

    /// The requests that `port` has to answer; `None` if it is enough that it listens.
    pub(super) fn request_for(&self, port: &Port, run: &Evidence, now: Instant) -> Option<Request> {
        let (checks, programs) = (&run.checks, &run.programs);
        let is_primary = self
            .primary(checks)
            .is_some_and(|it| it.number() == port.number());
        let (asked, configured) = if is_primary {
            (self.asked_path.clone(), checks.path.clone())
        } else {
            (None, None)
        };
        // Settings replace the request that a start would get, and leave that of a rebuild.
        let is_replaced = checks.is_explicit() && !run.is_edited;
        let is_frameworks = self.is_frameworks(port, checks, programs, now);
        let has_url = self
            .addresses
            .get(port.number())
            .is_some_and(|it| it.scheme().is_some());
        let speaks_http = if is_frameworks {
            !is_replaced || checks.pattern.is_none()
        } else {
            has_url && !checks.is_explicit()
        };
        if self.is_https(port) || !(speaks_http || asked.is_some() || configured.is_some()) {
            return None;
        }
        let owner = self.addresses.owner(port.number()).unwrap_or(0);
        let (origin, base) = self.addresses.url(port.address());
        let named = self
            .named_paths
            .iter()
            .filter(|(program, _)| is_frameworks && *program == owner);
        let mut other_paths = Vec::from_iter(
            named
                .rev()
                .map(|(_, path)| format!("{}{path}", base.trim_end_matches('/'))),
        );
        let front = if base.is_empty() { "/" } else { base };
        let retries_unavailable = asked.is_none() && (configured.is_some() || !is_frameworks);
        let usual = configured.unwrap_or_else(|| front.to_owned());
        let path = match asked {
            Some(asked) => {
                other_paths.extend(speaks_http.then_some(usual));
                asked
            }
            None => usual,
        };
        Some(Request {
            socket: port.address(),
            origin,
            path,
            other_paths,
            with_modules: is_frameworks
                && !is_replaced
                && programs[owner].serves(Serves::PagesOnRequest),
            retries_unavailable,
            time: now,
        })
    }
}
