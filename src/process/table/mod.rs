//! Reads the system's process table: from `/proc` on Linux, through `sysinfo` elsewhere.

mod facts;
#[cfg(target_os = "linux")]
mod linux;
#[cfg(not(target_os = "linux"))]
mod portable;

use std::path::PathBuf;
use std::time::Duration;

#[cfg(unix)]
pub(super) use facts::group_of;
#[cfg(target_os = "linux")]
pub(super) use linux::*;
#[cfg(not(target_os = "linux"))]
pub(super) use portable::*;

/// `pid` and its ancestors, nearest first. Empty if `pid` is dead or a zombie.
pub(crate) fn lineage(pid: u32) -> Vec<u32> {
    let mut line = Vec::new();
    let mut next = pid;
    // Windows keeps a dead parent's pid, which can be reused and so form a cycle.
    while !line.contains(&next)
        && let Some(facts) = facts(next)
    {
        line.push(next);
        next = facts.parent;
    }
    line
}

/// Whether `pid` is alive, and is `leader` or something that it started.
pub(crate) fn is_in_tree(pid: u32, leader: u32) -> bool {
    let lineage = lineage(pid);
    // What a shell left in the background has lost its parent, but not its group.
    #[cfg(unix)]
    if !lineage.is_empty() && group_of(pid) == Some(leader) {
        return true;
    }
    lineage.contains(&leader)
}

/// The processes of the tree that `pid` is in, each with its program, as far as they still have their
/// parents.
pub(crate) fn family(pid: u32) -> Vec<(u32, PathBuf)> {
    let lineage = lineage(pid);
    let own = lineage.iter().position(|it| *it == std::process::id());
    let leader = match own {
        Some(own) => lineage[..own].last().copied(),
        // What a shell left in the background has lost its parent, but not its group.
        #[cfg(unix)]
        None => lineage.first().and_then(|pid| group_of(*pid)),
        #[cfg(not(unix))]
        None => None,
    };
    leader.map(programs_from).unwrap_or_default()
}

/// A number that tells a reused pid apart. `None` if `pid` is dead or a zombie.
pub(crate) fn start_time(pid: u32) -> Option<u64> {
    facts(pid).map(|facts| facts.start_time)
}

/// The CPU time that those of `pids` which are alive have used.
pub(crate) fn cpu_time(pids: &[u32]) -> Duration {
    let living = pids.iter().filter_map(|&pid| facts(pid));
    living.map(|facts| facts.cpu_time).sum()
}

pub(crate) fn resident_bytes(pid: u32) -> Option<u64> {
    facts(pid).map(|facts| facts.resident_bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lineage_starts_at_the_process_itself() {
        let own = std::process::id();
        let line = lineage(own);
        assert_eq!(line[0], own);
        #[cfg(unix)]
        assert_eq!(line[1], std::os::unix::process::parent_id());
    }

    #[test]
    fn this_process_is_in_no_tree_of_its_own() {
        assert_eq!(family(std::process::id()), []);
    }

    #[test]
    fn work_adds_to_the_cpu_time() {
        let (own, began) = ([std::process::id()], std::time::Instant::now());
        let before = cpu_time(&own);
        while cpu_time(&own) == before {
            assert!(began.elapsed() < Duration::from_secs(60));
        }
    }

    #[test]
    fn an_impossible_pid_has_no_facts() {
        assert!(lineage(u32::MAX).is_empty());
        assert_eq!(start_time(u32::MAX), None);
    }
}
