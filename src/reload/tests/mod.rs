//! The state machine on a fake clock, with a model client and model servers.
//!
//! `world` runs them, and `oracle` fails a test at the first broken promise, so each scenario here
//! checks those too. `schedules` does the same for seeded random orders of everything.

mod oracle;
mod scenarios;
mod schedules;
mod server;
mod spares;
mod world;
