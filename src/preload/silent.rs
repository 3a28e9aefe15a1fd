//! Finds the processes that may run the project's code without reporting it.

use std::path::Path;

use crate::launch::batch::is_batch_file;
use crate::launch::{Kind, launchers};
use crate::text_file;

/// Whether `program`, which a server has started, is an interpreter, a launcher or a script.
pub(crate) fn may_run_project_code(program: &Path) -> bool {
    if let Some(kind) = launchers::kind(program) {
        return !matches!(kind, Kind::Compiler | Kind::Copy | Kind::Filter);
    }
    if is_batch_file(program) {
        return true;
    }
    let folders = std::env::var_os("PATH").unwrap_or_default();
    let mut candidates = std::env::split_paths(&folders).map(|folder| folder.join(program));
    let found = candidates.find(|path| path.is_file());
    found.is_some_and(|path| text_file::start(&path, 2) == "#!")
}

/// Whether an interpreter runs in the process group of `servers` without being one of them, or a
/// launcher of one.
#[cfg(target_os = "linux")]
pub(crate) fn has_silent_interpreter(servers: &[u32]) -> bool {
    use std::fs;

    use rustix::process::{Pid, getpgid};

    let lineages: Vec<_> = servers
        .iter()
        .map(|pid| crate::process::lineage(*pid))
        .collect();
    let alive = lineages.iter().find_map(|lineage| lineage.first());
    let leader = alive.and_then(|pid| getpgid(Pid::from_raw(pid.cast_signed())).ok());
    let mut waiting = Vec::from_iter(leader.map(|pid| pid.as_raw_pid().unsigned_abs()));
    while let Some(pid) = waiting.pop() {
        // What a server starts is in its report.
        if servers.contains(&pid) {
            continue;
        }
        let is_launcher = lineages.iter().any(|lineage| lineage.contains(&pid));
        let program = fs::read_link(format!("/proc/{pid}/exe")).unwrap_or_default();
        let is_interpreter = launchers::kind(program).is_some_and(Kind::is_interpreter);
        if is_interpreter && !is_launcher {
            return true;
        }
        let children = fs::read_to_string(format!("/proc/{pid}/task/{pid}/children"));
        let children = children.unwrap_or_default();
        waiting.extend(children.split(' ').flat_map(str::parse::<u32>));
    }
    false
}

/// Other systems would have to read the whole process table on the loop.
#[cfg(not(target_os = "linux"))]
pub(crate) fn has_silent_interpreter(_servers: &[u32]) -> bool {
    false
}
