//! Facts about the processes that a test started, and signals to them by id.

use std::path::Path;
use std::process::{Child, ExitStatus};

use sysinfo::{Pid, ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, System, UpdateKind};

use super::{until, wait};

/// A child of the test, killed when dropped.
pub(crate) struct Running(pub(crate) Child);

impl Running {
    pub(crate) fn pid(&self) -> u32 {
        self.0.id()
    }

    #[track_caller]
    pub(crate) fn wait(&mut self) -> ExitStatus {
        wait::until_some("the process to exit", || self.0.try_wait().unwrap())
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// A zombie is not alive: only its parent, which may be init, can remove it.
pub(crate) fn is_alive(pid: u32) -> bool {
    let pid = Pid::from_u32(pid);
    let system = look_at(ProcessesToUpdate::Some(&[pid]));
    let status = system.process(pid).map(sysinfo::Process::status);
    !matches!(
        status,
        None | Some(ProcessStatus::Zombie | ProcessStatus::Dead)
    )
}

#[track_caller]
pub(crate) fn until_gone(pids: &[u32]) {
    for &pid in pids {
        until(&format!("process {pid} to end"), || !is_alive(pid));
    }
}

/// Whether `pid` is known to run a program that is not in `folder`.
pub(crate) fn runs_from_outside(pid: u32, folder: &Path) -> bool {
    let (pid, mut system) = (Pid::from_u32(pid), System::new().unwrap());
    let details = ProcessRefreshKind::nothing().with_exe(UpdateKind::Always);
    system.refresh_processes_specifics(ProcessesToUpdate::Some(&[pid]), true, details);
    let program = system.process(pid).and_then(sysinfo::Process::exe);
    program.is_some_and(|program| !program.starts_with(folder))
}

/// Everything below `root`, zombies included.
pub(crate) fn descendants(root: u32) -> Vec<u32> {
    let system = look_at(ProcessesToUpdate::All);
    let mut found = Vec::new();
    let mut parents = vec![Pid::from_u32(root)];
    while let Some(parent) = parents.pop() {
        for (pid, process) in system.processes() {
            if process.parent() == Some(parent) && !found.contains(&pid.as_u32()) {
                parents.push(*pid);
                found.push(pid.as_u32());
            }
        }
    }
    found
}

pub(crate) fn kill(pid: u32) {
    let pid = Pid::from_u32(pid);
    if let Some(process) = look_at(ProcessesToUpdate::Some(&[pid])).process(pid) {
        let _ = process.kill();
    }
}

#[cfg(unix)]
pub(crate) fn signal(pid: u32, signal: rustix::process::Signal) {
    let pid = rustix::process::Pid::from_raw(pid.try_into().unwrap()).unwrap();
    rustix::process::kill_process(pid, signal).unwrap();
}

fn look_at(which: ProcessesToUpdate) -> System {
    let mut system = System::new().unwrap();
    system.refresh_processes_specifics(which, true, ProcessRefreshKind::nothing().without_tasks());
    system
}
