//! Decides whether a run is ready, has failed or has rebuilt.
//!
//! [`Checks`] say what to look for, [`Evidence`] is what has been seen, and a [`Wait`] draws the
//! conclusion. Only recognising a framework reads files; the rest does no I/O and reads no clock.

mod addresses;
#[cfg(test)]
mod captures;
mod checks;
mod evidence;
mod presets;
mod recognise;
mod wait;

pub(super) use addresses::{Addresses, Target};
pub(super) use checks::{Checks, Probe};
pub(super) use evidence::{Answer, Evidence, HttpReply};
pub(super) use wait::{Step, Verdict, Wait};
