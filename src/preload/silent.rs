//! Finds the processes that may run the project's code without reporting it.

use std::path::Path;

use crate::files::text_file;
use crate::launch::batch::is_batch_file;
use crate::launch::{Kind, launchers};
use crate::process;

/// Whether `program`, which a server has started, is an interpreter, a launcher or a script.
pub(crate) fn may_run_project_code(program: &Path) -> bool {
    if let Some(kind) = launchers::kind(program) {
        return !matches!(kind, Kind::Compiler | Kind::Copy | Kind::Filter);
    }
    let found = which::which(program).unwrap_or_else(|_| program.to_owned());
    is_batch_file(&found) || text_file::start(&found, 2) == "#!"
}

/// Whether an interpreter runs in the tree of `servers` without being one of them, or a launcher of one.
pub(crate) fn has_silent_interpreter(servers: &[u32]) -> bool {
    let with_launchers = Vec::from_iter(servers.iter().flat_map(|pid| process::lineage(*pid)));
    let family = with_launchers.first().map(|pid| process::family(*pid));
    family.into_iter().flatten().any(|(pid, program)| {
        launchers::kind(program).is_some_and(Kind::is_interpreter)
            && !with_launchers.contains(&pid)
            // What a server starts is in its report.
            && !process::lineage(pid).iter().any(|it| servers.contains(it))
    })
}
