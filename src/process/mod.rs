//! Starts processes and ends them as whole trees, for the proxy and the dev-process server alike.
//!
//! Invariant: only processes that a [`ProcessTree`] started are ever signalled, and none outlives
//! this process, however it ends.

mod exit;
mod holdings;
pub(crate) mod runtime;
pub(crate) mod sockets;
mod stopping;
mod table;
#[cfg(unix)]
mod unix;
#[cfg(windows)]
mod windows;

use std::time::Duration;

pub(crate) use exit::Exit;
pub(crate) use holdings::{Holdings, OpenWatch, may_have_open};
pub(crate) use runtime::own_executable;
pub(crate) use stopping::{KillScope, StopSignal};
pub(crate) use system::{
    Members, ProcessTree, StopSignals, dismiss_guard, prepare, program_exists, run_directly,
    run_guard_if_asked, shell,
};
pub(crate) use table::{cpu_time, family, is_in_tree, lineage, resident_bytes, start_time};
#[cfg(unix)]
use unix as system;
#[cfg(windows)]
use windows as system;

/// How much later than on Unix a child's output may be read. On Windows it comes through a thread.
pub(crate) const PIPE_DELAY: Duration = Duration::from_millis(if cfg!(windows) { 250 } else { 0 });
