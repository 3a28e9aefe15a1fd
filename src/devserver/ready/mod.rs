//! Decides whether a run is ready, has failed or has rebuilt.
//!
//! The [`Judge`] turns lines of `output`, each `snapshot` of processes and sockets, and the answers to
//! its `requests` into signs. Each `program` behind the command takes its signs into its present
//! `round`: one start or rebuild. The table in `rules` gives the verdict, and a [`Wait`] decides when
//! a caller is told it. Only recognising a command reads files, and no decision reads a clock.

mod addresses;
mod case;
mod checks;
mod delays;
mod error_output;
mod findings;
mod judge;
mod lines;
mod meaning;
mod output;
mod pids;
mod port;
mod ports;
mod presets;
mod program;
mod recognise;
mod requests;
mod round;
mod rules;
mod snapshot;
#[cfg(test)]
mod tests;
mod verdict;
mod wait;

pub(super) use checks::{Checks, Mode};
pub(super) use judge::Judge;
pub(super) use port::{Digest, HttpReply, PageRequest};
pub(super) use snapshot::RunSnapshot;
pub(super) use verdict::{Breakage, Ruling, Unmet};
pub(super) use wait::{Conclusion, Goal, LatestEdit, Wait};
