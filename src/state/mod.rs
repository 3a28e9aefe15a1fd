//! The state writer: what a proxy leaves on disk for `status`, `logs`, `restart` and the hook.
//!
//! Invariant: nothing here can block or stop the proxy. Writing happens on other threads, and a
//! failure costs one warning.

pub(crate) mod control;
mod folder;
pub(crate) mod log;
mod record;
mod recorder;
mod sink;
pub(crate) mod trace;
mod writer;

pub(crate) use folder::{Folder, build_lock_file, state_root, undo_record_file};
pub(crate) use record::{ProxyState, read_live_states, reload_state_file};
pub(crate) use recorder::Recorder;
pub(crate) use writer::write_atomically;
