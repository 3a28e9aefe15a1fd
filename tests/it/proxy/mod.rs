//! The proxy, seen from its client and from its server.

mod build;
mod chaos;
mod crashes;
mod edit_loop;
mod exclusive;
mod first_start;
#[cfg(target_os = "linux")]
mod growth;
mod holding;
mod jobs;
mod limits;
mod listens;
mod lists;
mod notices;
mod own_tools;
mod questions;
mod routing;
mod shutdown;
mod state;
mod stray_output;
mod swap;
