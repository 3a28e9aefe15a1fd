//! The processes of a run, as they come and go.

use std::collections::HashMap;
use std::time::Instant;

#[derive(Default)]
pub(super) struct Pids {
    /// Each live process, and when it was first seen.
    living: HashMap<u32, Instant>,
    last_spawn: Option<Instant>,
    last_exit: Option<Exited>,
}

#[derive(Clone, Copy)]
pub(super) struct Exited {
    pub(super) first_seen: Instant,
    pub(super) time: Instant,
}

impl Pids {
    /// Takes the pids that are alive at `now`, and returns whether any has come or gone.
    pub(super) fn update(&mut self, pids: &[u32], now: Instant) -> bool {
        let gone = self.living.extract_if(|pid, _| !pids.contains(pid));
        let oldest_gone = gone.map(|(_, first_seen)| first_seen).min();
        if let Some(first_seen) = oldest_gone {
            self.last_exit = Some(Exited {
                first_seen,
                time: now,
            });
        }
        let known = self.living.len();
        for &pid in pids {
            self.living.entry(pid).or_insert(now);
        }
        let has_spawned = self.living.len() > known;
        if has_spawned {
            self.last_spawn = Some(now);
        }
        has_spawned || oldest_gone.is_some()
    }

    pub(super) fn living(&self) -> impl Iterator<Item = u32> {
        self.living.keys().copied()
    }

    pub(super) fn is_alive(&self, pid: u32) -> bool {
        self.living.contains_key(&pid)
    }

    /// Whether a process that appeared at `time` or later is still alive.
    pub(super) fn any_alive_from(&self, time: Instant) -> bool {
        self.living.values().any(|first_seen| *first_seen >= time)
    }

    /// Whether a process appeared at `time` or later.
    pub(super) fn any_spawned_from(&self, time: Instant) -> bool {
        self.last_spawn >= Some(time)
    }

    pub(super) fn last_spawn(&self) -> Option<Instant> {
        self.last_spawn
    }

    /// The latest exit, unless a process has appeared since.
    pub(super) fn unreplaced_exit(&self) -> Option<Exited> {
        self.last_exit
            .filter(|exit| !self.any_spawned_from(exit.time))
    }
}
