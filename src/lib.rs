//! The library behind the `mcp-reload` binary. Its only public item is [`run`].

mod cli;
mod commands;
mod devserver;
mod hint;
mod process;
mod watch;

pub use cli::run;
