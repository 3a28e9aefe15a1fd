//! The processes of a run: when they come and go, and whether they are busy.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use super::delays::MOMENT;

/// The share of a core above which a run is at work. Watchers that poll stay below it.
const BUSY_SHARE: f32 = 0.15;

#[derive(Default)]
pub(crate) struct Pids {
    /// Each live process, and when it was first seen.
    pub(crate) living: HashMap<u32, Instant>,
    pub(super) last_spawn: Option<Instant>,
    /// When the last process to exit was first seen, and when it was found gone.
    pub(super) last_exit: Option<(Instant, Instant)>,
    /// The CPU time that they had used, and when.
    sample: Option<(Duration, Instant)>,
    pub(super) is_busy: bool,
}

impl Pids {
    /// Takes the pids that are alive at `now`, and the CPU time that they have used.
    pub(super) fn update(&mut self, pids: &[u32], cpu: Duration, now: Instant) {
        let gone = self.living.extract_if(|pid, _| !pids.contains(pid));
        if let Some(first_seen) = gone.map(|(_, first_seen)| first_seen).min() {
            self.last_exit = Some((first_seen, now));
        }
        for &pid in pids {
            let entry = self.living.entry(pid);
            entry.or_insert_with(|| *self.last_spawn.insert(now));
        }
        let (used, sampled) = *self.sample.get_or_insert((cpu, now));
        if now >= sampled + MOMENT {
            self.is_busy = cpu.saturating_sub(used) > (now - sampled).mul_f32(BUSY_SHARE);
            self.sample = Some((cpu, now));
        }
    }

    /// Whether a process that appeared at `time` or later is still alive.
    pub(super) fn any_alive_from(&self, time: Instant) -> bool {
        self.living.values().any(|first_seen| *first_seen >= time)
    }
}
