//! The library behind the `mcp-reload` binary. Its only public item is [`run`].
//!
//! The proxy has four parts: the main loop (`proxy`), the line router (`router`), the stamp watcher
//! (`reload` decides, `watch` looks) and the state writer (`state`). `devserver` is a separate MCP
//! server. `docs/architecture.md` has the whole map, with each part's invariants.

mod cli;
mod commands;
mod devserver;
mod explain;
mod hint;
mod launch;
mod paths;
mod preload;
mod private;
mod process;
mod project;
mod proxy;
mod reload;
mod router;
mod runtime;
mod secret;
mod state;
mod text;
mod text_file;
mod watch;
mod wire;
mod words;

/// Runs `mcp-reload` with this process's arguments, and returns its exit status.
pub fn run() -> std::process::ExitCode {
    runtime::on_full_stack(cli::run)
}
