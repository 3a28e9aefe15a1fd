//! The library behind the `mcp-reload` binary. Its only public item is [`run`].

mod cli;
mod commands;
mod devserver;
mod hint;
mod process;
mod proxy;
mod reload;
mod router;
mod state;
mod watch;
mod wire;

pub use cli::run;
