//! Turns a snapshot of a run's processes and sockets into signs, and says when the next is due.

use std::time::{Duration, Instant};

use super::checks::Mode;
use super::delays::{MIN_SNAPSHOT_INTERVAL, MOMENT};
use super::judge::Judge;
use super::port::Port;
use super::presets::Serves;
use super::round::{Awaits, Round, Sign};
use super::verdict::Ruling;
use crate::devserver::log::LogSource;
use crate::process::sockets::Listener;

/// The longest time between two snapshots: of a run that prints or works, and of one that rests.
const MAX_ACTIVE_INTERVAL: Duration = Duration::from_secs(1);
const MAX_IDLE_INTERVAL: Duration = Duration::from_secs(15);

/// The processes of a run, the CPU time that they have used, and the sockets that they listen on.
#[derive(Default)]
pub(crate) struct RunSnapshot {
    pub(crate) pids: Vec<u32>,
    pub(crate) cpu: Duration,
    pub(crate) listeners: Vec<Listener>,
}

impl Judge {
    pub(crate) fn take_snapshot(&mut self, snapshot: &RunSnapshot, now: Instant) {
        // All that this snapshot shows has happened since the last.
        let before = std::mem::replace(&mut self.last_snapshot, now);
        self.pids.update(&snapshot.pids, snapshot.cpu, now);
        if self.checks.mode == Mode::Exit {
            return;
        }
        // Among several programs, nothing says whose a new process is.
        if self.pids.last_spawn == Some(now) && !self.is_shared {
            self.take(0, self.sign_of_spawn(now), now);
        }
        for index in 0..self.ports.len() {
            self.compare_port(index, &snapshot.listeners, before, now);
        }
        // A port that a start opened and closed without a word was not the server's.
        self.ports.retain(|port| {
            let was_served = self.was_ready || self.addresses.owner(port.number()).is_some();
            port.is_open || (port.owner.is_some() && was_served)
        });
        for socket in &snapshot.listeners {
            if self.port_index(socket.address).is_none() {
                self.ports.push(Port::new(socket, now));
            }
        }
        while let Some((number, owner)) = self.find_served(now) {
            // Among lines with no label, one program's port says nothing of another's error.
            let sign = match self.is_mixed(owner) && self.programs[owner].round.error.is_some() {
                true => Sign::Stirred,
                false => Sign::Opened(self.awaits_after_opening(owner, true)),
            };
            let note = format!("Port {number} opened");
            self.log.push(LogSource::System, &note);
            self.take(owner, sign, now);
        }
    }

    fn sign_of_spawn(&self, now: Instant) -> Sign {
        let round = &self.programs[0].round;
        let is_down = round.is_failing && self.ports_of(0).all(Port::is_lost);
        match &round.error {
            // A process that comes right after an error is part of what printed it.
            Some(error) if now < error.latest + MOMENT => Sign::Stirred,
            _ if is_down => Sign::Restarted(now, Awaits::Server),
            _ => Sign::Stirred,
        }
    }

    fn compare_port(&mut self, index: usize, sockets: &[Listener], before: Instant, now: Instant) {
        let port = &mut self.ports[index];
        // A database's forks come and go. On any other port, one that leaves may be a reloader's worker.
        let is_database = |owner: usize| self.programs[owner].serves(Serves::Tcp);
        if port.owner.is_some_and(is_database) {
            port.forget_servers();
        }
        let (note, Some(owner)) = (port.update(sockets, now), port.owner) else {
            return;
        };
        let round = &self.programs[owner].round;
        let has_just_concluded = round.concluded.is_some_and(|time| before < time + MOMENT);
        // Workers may still be joining. So may a client's fork, whose loss only a page can undo.
        if round.awaits == Awaits::Nothing
            && has_just_concluded
            && self.request_for(&self.ports[index], now).is_some()
        {
            self.ports[index].count_servers(now);
        }
        let Some(note) = note else { return };
        let sign = match self.ports[index].is_lost() {
            true => Sign::Lost,
            false => Sign::Restarted(before, self.awaits_after_opening(owner, false)),
        };
        self.log.push(LogSource::System, &note);
        self.take(owner, sign, now);
    }

    /// An open port ends a build, unless a pattern is to, or a bundler has opened it before its first.
    fn awaits_after_opening(&self, index: usize, is_first: bool) -> Awaits {
        let program = &self.programs[index];
        let has_no_new_process = self.pids.last_spawn < Some(program.round.began);
        let may_be_early = is_first && program.presets.is_empty() && has_no_new_process;
        match program.round.awaits {
            Awaits::Build if self.checks.pattern.is_some() || may_be_early => Awaits::Build,
            _ => Awaits::Server,
        }
    }

    /// When to take the next snapshot, if no caller is waiting: soon after progress, then rarely.
    pub(crate) fn next_snapshot(&self) -> Instant {
        let last = self.last_snapshot;
        let idle = last.saturating_duration_since(self.progressed);
        let interval = match self.verdict {
            // A new port may yet turn out to be served.
            _ if self.ports.iter().any(|it| it.opened + 2 * MOMENT > last) => {
                2 * MIN_SNAPSHOT_INTERVAL
            }
            // Once it is ready, only a sudden end is left to look for.
            Ruling::Ready => idle * 4,
            _ => idle / 10,
        };
        let longest = match self.last_line >= last || self.rounds().any(Round::is_at_work) {
            true => MAX_ACTIVE_INTERVAL,
            false => MAX_IDLE_INTERVAL,
        };
        last + interval.clamp(MIN_SNAPSHOT_INTERVAL, longest)
    }
}
