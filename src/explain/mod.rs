//! Everything that the proxy says about a server, to people and to models.
//!
//! The state machine keeps typed values, and they become sentences only here. No sentence is ever
//! parsed back.

mod difference;
mod failure;
mod handover;
mod http;
mod log;
mod notes;
mod output;
mod preload;
mod replies;
mod tools;
mod warm;
mod work;

pub(crate) use difference::ValueChange;
pub(crate) use failure::{Failure, Fault, Stage};
pub(crate) use handover::{SecondStart, Times};
pub(crate) use http::{HttpProblem, HttpStatus, UnseenEdit};
pub(crate) use log::LogEntry;
pub(crate) use notes::{Advice, Files, HowToReload, Note, Staleness, Swap};
pub(crate) use output::gist;
pub(crate) use preload::PreloadOff;
pub(crate) use replies::{NotUp, PauseReply, Peer, Refusal, ReloadReply, Unpassable};
pub(crate) use tools::{Access, AddedTool, OutOfReach, ToolChanges};
pub(crate) use warm::{SpareState, StartKind};
pub(crate) use work::{Call, Job, WaitingOn};
