//! Finds and signals the processes of one tree, for its owner and for the guard.

use rustix::process::{Pid, Signal, WaitOptions, kill_process, kill_process_group, waitpid};

use crate::process::{KillScope, StopSignal, table};

/// How the processes of one tree are known.
#[derive(Clone, Copy, Debug)]
pub(super) struct ProcessSet {
    /// The leader's pid, which names the process group. `None` once it may have been reused.
    pub(super) group: Option<u32>,
    /// What the parts that leave the group still carry.
    pub(super) mark: Option<u64>,
    pub(super) scope: KillScope,
}

impl ProcessSet {
    /// The members that still run. Zombies are left out, as some containers never reap them.
    pub(super) fn living(&self) -> Vec<u32> {
        let mut members = table::select(self.group, self.mark);
        if self.scope == KillScope::Group {
            let attached = members.iter().filter(|pid| table::is_attached(**pid));
            let groups: Vec<u32> = attached
                .filter_map(|pid| table::group_of(*pid))
                .chain(self.group)
                .collect();
            members
                .retain(|pid| table::group_of(*pid).is_some_and(|group| groups.contains(&group)));
        }
        members.retain(|&member| {
            let alive = table::facts(member).is_some();
            // An orphan that this process adopted; a zombie still holds its pid-file lock.
            if !alive
                && self.scope == KillScope::Detached
                && Some(member) != self.group
                && let Some(pid) = to_pid(member)
            {
                let _ = waitpid(Some(pid), WaitOptions::NOHANG);
            }
            alive
        });
        members
    }

    pub(super) fn is_gone(&self) -> bool {
        // One pass misses the child of a process that forks and exits while it is under way.
        self.living().is_empty() && self.living().is_empty()
    }

    /// Asks every member to end, waking those that are suspended so that they can.
    pub(super) fn terminate(&self, signal: StopSignal) {
        self.signal(&[signal.to_system(), Signal::CONT]);
    }

    pub(super) fn kill(&self) {
        self.signal(&[Signal::KILL]);
    }

    /// Errors are dropped: a process that is gone, or is another user's, cannot be helped.
    fn signal(&self, signals: &[Signal]) {
        let mut detached = self.living();
        detached.retain(|&member| table::group_of(member) != self.group);
        for &signal in signals {
            if let Some(group) = self.group.and_then(to_pid) {
                let _ = kill_process_group(group, signal);
            }
            for pid in detached.iter().copied().filter_map(to_pid) {
                let _ = kill_process(pid, signal);
            }
        }
    }
}

/// Refuses 0 and 1, which as process groups mean "my own" and "everything".
pub(super) fn to_pid(pid: u32) -> Option<Pid> {
    Pid::from_raw(i32::try_from(pid).ok().filter(|&pid| pid > 1)?)
}
