//! The line router: where each line goes, and who is owed an answer. No I/O and no clock.
//!
//! Each function here works on the [`ClientSide`] and on one child's [`Link`]. Which child serves,
//! and when held lines may pass, is for `reload` to say.
//!
//! Invariant: an accepted request is in exactly one place until it is answered or cancelled. It is
//! held, or pending on one link, or an open listen, or a call to one of the proxy's own tools.

mod annotate;
mod bridge;
mod catalog;
mod client_side;
pub(crate) mod from_child;
pub(crate) mod from_client;
mod habits;
mod held;
mod jobs;
pub(crate) mod lifecycle;
mod link;
mod listens;
mod notices;
mod output;
pub(crate) mod outside;
mod own_tools;
mod pages;
mod purpose;
pub(crate) mod reach;
mod server_requests;
mod session;
mod settings;
pub(crate) mod settling;
pub(crate) mod stand_in;
pub(crate) mod to_child;
mod unreloaded;

pub(crate) use client_side::ClientSide;
pub(crate) use held::{HeldLine, QUEUE_LIMIT, Stamp};
pub(crate) use link::{Handshake, Link};
pub(crate) use notices::CodeAge;
pub(crate) use output::Output;
pub(crate) use own_tools::OwnCall;
pub(crate) use settings::{RouterSettings, ToolRules};
