//! The library behind the `mcp-reload` binary. Its only public item is [`run`].

mod cli;
mod command_line;
mod commands;
mod devserver;
mod hint;
mod process;
mod proxy;
mod reload;
mod router;
mod state;
mod text_file;
mod watch;
mod wire;
mod words;

pub use cli::run;
