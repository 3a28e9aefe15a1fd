//! All of the proxy's I/O: the client's stdio, the children's processes and transports, and the
//! main loop that joins them to the state machine.

mod build_lock;
mod client;
mod clock;
mod commands;
mod control;
mod http;
mod inspector;
mod main_loop;
mod processes;
mod program_file;
mod reader;
mod shutdown;
mod stdio;
mod supervisor;
mod transport;
mod writer;

pub(crate) use commands::Commands;
pub(crate) use http::{ANY_PORT, Endpoint, header_variable};
pub(crate) use main_loop::{ProxyOptions, run_reload_proxy};
