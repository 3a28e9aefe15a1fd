//! The process table on macOS, Windows and other systems, through `sysinfo`.

use std::path::PathBuf;

use sysinfo::{Pid, Process, ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, System};

use super::facts::Facts;

/// The variable by which a detached part is known.
#[cfg(unix)]
const MARK: &str = "LOG_MCP_TREE";

/// `None` if `pid` is dead or a zombie.
pub(crate) fn facts(pid: u32) -> Option<Facts> {
    let pid = Pid::from_u32(pid);
    let system = read(
        ProcessesToUpdate::Some(&[pid]),
        ProcessRefreshKind::nothing().with_cpu().with_memory(),
    )?;
    let process = system.process(pid)?;
    (process.status() != ProcessStatus::Zombie).then(|| Facts {
        parent: process.parent().map_or(0, Pid::as_u32),
        start_time: process.start_time(),
        cpu_time: std::time::Duration::from_millis(process.accumulated_cpu_time()),
        resident_bytes: process.memory(),
    })
}

/// Makes `command`, and all that it goes on to start, carry `mark`.
#[cfg(unix)]
pub(crate) fn set_mark(command: &mut tokio::process::Command, mark: u64) {
    command.env(MARK, mark.to_string());
}

/// The processes that are in `group` or carry `mark`, and their descendants.
#[cfg(unix)]
pub(crate) fn select(group: Option<u32>, mark: Option<u64>) -> Vec<u32> {
    let entry = mark.map(|mark| std::ffi::OsString::from(format!("{MARK}={mark}")));
    let details = match mark {
        Some(_) => ProcessRefreshKind::nothing().with_environ(sysinfo::UpdateKind::Always),
        None => ProcessRefreshKind::nothing(),
    };
    let Some(system) = read(ProcessesToUpdate::All, details) else {
        return Vec::new();
    };
    let found = system
        .processes()
        .values()
        .filter(|process| {
            (group.is_some() && super::facts::group_of(process.pid().as_u32()) == group)
                || entry
                    .as_ref()
                    .is_some_and(|entry| process.environ().contains(entry))
        })
        .map(|process| process.pid().as_u32())
        .collect();
    with_descendants(&system, found)
}

/// Whether a process in a group of its own is still part of its server. A daemon leaves the session.
#[cfg(unix)]
pub(crate) fn is_attached(pid: u32) -> bool {
    super::facts::is_in_this_session(pid)
}

/// `pid` and the processes below it, each with its program.
pub(crate) fn programs_from(pid: u32) -> Vec<(u32, PathBuf)> {
    let Some(system) = read(ProcessesToUpdate::All, ProcessRefreshKind::nothing()) else {
        return Vec::new();
    };
    let program = |pid| Some((pid, system.process(Pid::from_u32(pid))?.name().into()));
    let found = with_descendants(&system, vec![pid]).into_iter();
    found.filter_map(program).collect()
}

fn with_descendants(system: &System, mut found: Vec<u32>) -> Vec<u32> {
    let mut next = 0;
    while let Some(&parent) = found.get(next) {
        let parent = Pid::from_u32(parent);
        // A child that is older than its parent names an earlier owner of that pid.
        let born = system.process(parent).map_or(0, Process::start_time);
        for (pid, process) in system.processes() {
            if process.parent() == Some(parent)
                && process.start_time() >= born
                && !found.contains(&pid.as_u32())
            {
                found.push(pid.as_u32());
            }
        }
        next += 1;
    }
    found
}

fn read(which: ProcessesToUpdate<'_>, details: ProcessRefreshKind) -> Option<System> {
    let mut system = System::new().ok()?;
    system.refresh_processes_specifics(which, true, details.without_tasks());
    Some(system)
}
