//! The proxy, seen from its client and from its server.

mod batches;
mod build;
mod chaos;
mod crashes;
mod edit_loop;
mod exclusive;
mod first_start;
#[cfg(target_os = "linux")]
mod growth;
mod handover;
mod holding;
mod http;
mod jobs;
mod limits;
mod listens;
mod lists;
mod notices;
mod outside;
mod own_tools;
mod questions;
mod routing;
mod secrets;
mod session;
mod settling;
mod shutdown;
mod stale_notes;
mod state;
mod stray_output;
#[cfg(unix)]
mod surroundings;
mod swap;
mod worktrees;
