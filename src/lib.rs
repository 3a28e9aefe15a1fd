//! The library behind the `mcp-reload` binary. Its only public item is [`run`].
//!
//! The proxy has four parts: the main loop (`proxy`), the line router (`router`), the stamp watcher
//! (`reload` decides, `watch` looks) and the state writer (`state`). `devserver` is a separate MCP
//! server. `docs/architecture.md` has the whole map, with each part's invariants.

mod cli;
mod commands;
mod devserver;
mod explain;
mod files;
mod launch;
mod preload;
mod process;
mod project;
mod proxy;
mod reload;
mod router;
mod secret;
mod state;
mod text;
mod watch;
mod wire;

/// Runs `mcp-reload` with this process's arguments, and returns its exit status.
pub fn run() -> std::process::ExitCode {
    process::runtime::on_full_stack(cli::run)
}
