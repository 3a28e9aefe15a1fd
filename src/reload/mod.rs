//! The decisions: when a reload is due, the swap, and what follows a crash. No I/O and no clock.
//!
//! Each file imports only those before it in this order: `status`, `event`, `timers`, `context`,
//! the records (`child`, `children`, `stamps`, `history` and the like), `attempt`, `waiters`,
//! `reloader`, `view`, `machine`.

mod attempt;
mod child;
mod children;
mod conflicts;
mod context;
mod crashes;
mod event;
mod history;
mod loops;
mod machine;
mod reloader;
mod stamps;
mod status;
mod tail;
mod timers;
mod view;
mod waiters;
mod work;

#[cfg(test)]
mod tests;

pub(crate) use event::{Action, ControlId, Event, Settings, StopMode, Termination};
pub(crate) use machine::ReloadProxy;
pub(crate) use status::{State, Status};
