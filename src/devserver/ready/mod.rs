//! Decides whether a run is ready, has failed or has rebuilt.
//!
//! The [`Judge`] turns lines of output, snapshots of processes and sockets, and answers to HTTP
//! requests into signs. Each `program` behind the command takes its signs into its present round:
//! one start or rebuild. The table in `rules` gives the verdict, and a [`Wait`] decides when a caller
//! is told it. Only recognising a command reads files; the rest does no I/O and reads no clock.

mod addresses;
mod case;
mod checks;
mod delays;
mod error_output;
mod evidence;
mod judge;
mod lines;
mod output;
mod pids;
mod port;
mod ports;
mod presets;
mod program;
mod recognise;
mod round;
mod rules;
mod snapshot;
#[cfg(test)]
mod tests;
mod verdict;
mod wait;

pub(super) use checks::{Checks, Mode};
pub(super) use evidence::Evidence;
pub(super) use judge::Judge;
pub(super) use port::{HttpReply, PageRequest};
pub(super) use snapshot::RunSnapshot;
pub(super) use verdict::{Caveat, Failure, Unmet, Verdict};
pub(super) use wait::{Conclusion, Goal, LatestEdit, Wait};
