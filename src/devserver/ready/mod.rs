//! Decides whether a run is ready, has failed or has rebuilt.
//!
//! A [`Judge`] holds the one verdict on a run. It takes three kinds of evidence: lines of output,
//! snapshots of the run's processes and sockets, and answers to HTTP requests. [`Checks`] and the
//! presets refine what that evidence means, and a [`Wait`] decides when a caller is answered.
//! Only recognising a command reads files; the rest does no I/O and reads no clock.

mod addresses;
mod checks;
mod error_output;
mod evidence;
mod failures;
mod judge;
mod lines;
mod output;
mod pids;
mod port;
mod ports;
mod presets;
mod program;
mod programs;
mod recognise;
mod rules;
#[cfg(test)]
mod tests;
mod verdict;
mod wait;

pub(super) use checks::{Checks, Mode};
pub(super) use evidence::Evidence;
pub(super) use judge::{Judge, Note, Snapshot};
pub(super) use port::{Answer, HttpReply, Request};
pub(super) use verdict::{Caveat, Failure, Pending, Verdict};
pub(super) use wait::{Edit, Goal, Step, Wait};
