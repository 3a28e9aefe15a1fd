//! Starts processes and ends them as whole trees, for the proxy and the dev-process server alike.
//!
//! Invariant: only processes that a [`ProcessTree`] started are ever signalled, and none outlives
//! this process, however it ends.

mod exit;
mod holdings;
pub(crate) mod runtime;
pub(crate) mod sockets;
mod stop_signal;
mod table;
#[cfg(unix)]
mod unix;
#[cfg(windows)]
mod windows;

use std::io;
use std::path::PathBuf;
use std::sync::OnceLock;
use std::time::Duration;

pub(crate) use exit::Exit;
pub(crate) use holdings::{Holdings, OpenWatch};
pub(crate) use stop_signal::StopSignal;
#[cfg(unix)]
use unix as platform;
#[cfg(windows)]
use windows as platform;

pub(crate) use platform::{
    Members, ProcessTree, StopSignals, dismiss_guard, prepare, program_exists, run_directly,
    run_guard_if_asked, shell,
};

/// How long a killed tree is waited for. Only another user's process, or one stuck in the kernel,
/// takes this long, and waiting on would help neither.
const KILL_TIMEOUT: Duration = Duration::from_secs(3);

/// How much later than on Unix a child's output may be read. On Windows it comes through a thread.
pub(crate) const PIPE_DELAY: Duration = Duration::from_millis(if cfg!(windows) { 250 } else { 0 });

/// Which processes belong to a [`ProcessTree`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum KillScope {
    /// Its process group, and the groups that wrappers such as `timeout` make within it. A
    /// daemon that detached on purpose is left alone.
    Group,
    /// Everything that it starts, parts that detach themselves included.
    Detached,
}

/// This executable's path as of the first call, which stays usable when the file is replaced.
pub(crate) fn own_executable() -> io::Result<PathBuf> {
    static PATH: OnceLock<PathBuf> = OnceLock::new();
    if let Some(path) = PATH.get() {
        return Ok(path.clone());
    }
    let path = std::env::current_exe()?;
    // Linux marks the link to a replaced executable in this way.
    let unmarked = path
        .to_str()
        .and_then(|path| path.strip_suffix(" (deleted)"))
        .map(PathBuf::from);
    Ok(PATH.get_or_init(|| unmarked.unwrap_or(path)).clone())
}

/// `pid` and its ancestors, nearest first. Empty if `pid` is dead or a zombie.
pub(crate) fn lineage(pid: u32) -> Vec<u32> {
    let mut line = Vec::new();
    let mut next = pid;
    // Windows keeps a dead parent's pid, which can be reused and so form a cycle.
    while !line.contains(&next)
        && let Some(facts) = table::facts(next)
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
    if let Some(pid) = i32::try_from(pid)
        .ok()
        .and_then(rustix::process::Pid::from_raw)
        && !lineage.is_empty()
        && rustix::process::getpgid(Some(pid))
            .is_ok_and(|group| group.as_raw_pid().unsigned_abs() == leader)
    {
        return true;
    }
    lineage.contains(&leader)
}

/// The processes of the tree that `pid` is in, each with its program, as far as they still have their
/// parents.
pub(crate) fn family(pid: u32) -> Vec<(u32, PathBuf)> {
    let lineage = lineage(pid);
    let own = lineage.iter().position(|it| *it == std::process::id());
    let leader = own.and_then(|own| lineage[..own].last().copied());
    // What a shell left in the background has lost its parent, but not its group.
    #[cfg(unix)]
    let leader = leader.or_else(|| table::group_of(*lineage.first()?));
    leader.map(table::programs_from).unwrap_or_default()
}

/// A number that tells a reused pid apart. `None` if `pid` is dead or a zombie.
pub(crate) fn start_time(pid: u32) -> Option<u64> {
    table::facts(pid).map(|facts| facts.start_time)
}

/// The CPU time that those of `pids` which are alive have used.
pub(crate) fn cpu_time(pids: &[u32]) -> Duration {
    let living = pids.iter().filter_map(|&pid| table::facts(pid));
    living.map(|facts| facts.cpu_time).sum()
}

pub(crate) fn resident_bytes(pid: u32) -> Option<u64> {
    table::facts(pid).map(|facts| facts.resident_bytes)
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
