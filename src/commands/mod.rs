//! The subcommands.

mod dev_news;
pub(crate) mod hook;
pub(crate) mod init;
pub(crate) mod logs;
pub(crate) mod restart;
mod select;
pub(crate) mod status;
pub(crate) mod why;
