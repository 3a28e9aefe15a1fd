//! The command line and the subcommands.

mod hook;
mod logs;
mod pause;
mod restart;
mod status;
mod trace;
mod usage;
