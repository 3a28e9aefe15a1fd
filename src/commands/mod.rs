//! The subcommands.

mod ask;
pub(crate) mod control;
pub(crate) mod hook;
pub(crate) mod init;
pub(crate) mod logs;
mod select;
pub(crate) mod status;
pub(crate) mod why;
