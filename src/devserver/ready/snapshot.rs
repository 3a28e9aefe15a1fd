//! Turns a snapshot of a run's processes and sockets into signs.

use std::time::{Duration, Instant};

use super::checks::Mode;
use super::delays::MOMENT;
use super::evidence::Evidence;
use super::port::{Port, PortEvent};
use super::round::{Awaited, Sign};
use crate::process::sockets::Listener;

/// The processes of a run, the CPU time that they have used, and the sockets that they listen on.
#[derive(Default)]
pub(crate) struct RunSnapshot {
    pub(crate) pids: Vec<u32>,
    pub(crate) cpu: Duration,
    pub(crate) listeners: Vec<Listener>,
}

/// The index of a program, what is shown of it, and a line for the log.
type Sighting = (usize, Sign, Option<String>);

impl Evidence {
    /// `before` is the time of the last snapshot, since which all that this one shows has happened.
    pub(super) fn compare(
        &mut self,
        snapshot: &RunSnapshot,
        before: Instant,
        now: Instant,
    ) -> Vec<Sighting> {
        self.pids.update(&snapshot.pids, snapshot.cpu, now);
        if self.checks.mode == Mode::Exit {
            return Vec::new();
        }
        let mut seen = Vec::from_iter(self.new_process(now).map(|sign| (0, sign, None)));
        for index in 0..self.ports.len() {
            seen.extend(self.compare_port(index, &snapshot.listeners, before, now));
        }
        // A port that a start opened and closed without a word was not the server's.
        let (was_ready, addresses) = (self.was_ready, &self.addresses);
        let was_served = |port: &Port| {
            port.owner.is_some() && (was_ready || addresses.owner(port.number()).is_some())
        };
        self.ports.retain(|port| port.is_open || was_served(port));
        for socket in &snapshot.listeners {
            if self
                .ports
                .iter()
                .all(|port| port.number() != socket.address.port())
            {
                self.ports.push(Port::new(socket, now));
            }
        }
        while let Some((number, owner)) = self.find_served(now) {
            // Among lines with no label, one program's port says nothing of another's error.
            let has_error = self.programs[owner].round.error.is_some();
            let sign = match self.is_mixed(owner) && has_error {
                true => Sign::Stirred,
                false => Sign::Opened(self.awaited_after_opening(owner, true)),
            };
            seen.push((owner, sign, Some(format!("Port {number} opened"))));
        }
        seen
    }

    fn new_process(&self, now: Instant) -> Option<Sign> {
        // Among several programs, nothing says whose it is.
        if self.pids.last_spawn != Some(now) || self.is_shared {
            return None;
        }
        let round = &self.programs[0].round;
        let is_down = round.is_failing && self.ports_of(0).all(|port| port.lost.is_some());
        // One that comes right after an error is part of what printed it.
        Some(
            match is_down
                && round
                    .error
                    .as_ref()
                    .is_none_or(|error| now >= error.latest + MOMENT)
            {
                true => Sign::Restarted(now, Awaited::Server),
                false => Sign::Stirred,
            },
        )
    }

    fn compare_port(
        &mut self,
        index: usize,
        listeners: &[Listener],
        before: Instant,
        now: Instant,
    ) -> Option<Sighting> {
        let port = &mut self.ports[index];
        let (event, number, owner) = (port.update(listeners, now), port.number(), port.owner?);
        let round = &self.programs[owner].round;
        if round.awaits == Awaited::Nothing
            && round.concluded.is_some_and(|time| before < time + MOMENT)
        {
            port.count_servers(now);
        }
        let restarted = Sign::Restarted(before, self.awaited_after_opening(owner, false));
        let (sign, note) = match event? {
            PortEvent::Closed => (Sign::Lost, format!("Port {number} closed")),
            PortEvent::Reopened => (restarted, format!("Port {number} opened")),
            PortEvent::ServerLeft => (
                Sign::Lost,
                format!("A process that served port {number} ended"),
            ),
            PortEvent::ServerReplaced => (restarted, format!("A new process serves port {number}")),
        };
        Some((owner, sign, Some(note)))
    }

    /// An open port ends a build, unless a pattern is to, or a bundler has opened it before its first.
    fn awaited_after_opening(&self, index: usize, is_first: bool) -> Awaited {
        let program = &self.programs[index];
        let may_be_early = is_first
            && program.presets.is_empty()
            && self.pids.last_spawn < Some(program.round.began);
        match program.round.awaits {
            Awaited::Build if self.checks.pattern.is_some() || may_be_early => Awaited::Build,
            _ => Awaited::Server,
        }
    }
}
