//! The decisions: when a reload is due, the swap, and what follows a crash. No I/O and no clock.
//!
//! Imports run one way: `machine`, `reloader`, `attempt`, `phase`, the records
//! (`children`, `child`, `stamps`, `history` and the like), `context`, `event`.

mod attempt;
mod build_lock;
mod child;
mod children;
mod conflicts;
mod context;
mod crashes;
mod event;
mod history;
mod loops;
mod machine;
mod phase;
mod preloading;
mod reloader;
mod spares;
mod stamps;
mod status;
mod tail;
mod timers;
mod upkeep;
mod waiters;
mod warmth;
mod work;

#[cfg(test)]
mod tests;

pub(crate) use conflicts::{Data, Inspection, Moment};
pub(crate) use event::{
    Action, Connection, ControlId, Event, Inspect, KeepSpares, Settings, StopMode, Termination,
};
pub(crate) use machine::ReloadProxy;
pub(crate) use status::{State, Status};
