//! The subcommands.

pub(crate) mod init;
