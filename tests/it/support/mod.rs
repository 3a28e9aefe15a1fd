//! The harness: a scratch [`Project`], a strict [`Client`], and waiting on conditions.
//!
//! ```text
//! let project = Project::new();                       // `node server.js`, at version v0
//! let mut client = project.connect(Era::Modern, &[]); // through the proxy, with no flags
//! project.save("v1");
//! assert_eq!(client.version(), "v1");
//! ```
//!
//! `node` is the fixture server; `tests/fixtures/server/script.rs` lists what a script can say.
//! A test that fails prints the end of the proxy's stderr and of the server's ledger.

mod answer;
mod client;
mod fixture;
mod ledger;
pub(crate) mod process;
mod project;
mod steps;
mod wait;

pub(crate) use answer::Answer;
pub(crate) use client::{Client, Era, Transport};
pub(crate) use project::{BINARY, Output, Project};
pub(crate) use steps::{ACKNOWLEDGED, Job, SUBSCRIPTION_ID, TOOLS_CHANGED, every_list};
pub(crate) use wait::{once_allowed, until, until_some};

/// Whether `MCP_RELOAD_SOAK` asks for the long runs.
pub(crate) fn is_soak() -> bool {
    std::env::var_os("MCP_RELOAD_SOAK").is_some()
}

/// Asserts that `text` holds each of `words`.
#[track_caller]
pub(crate) fn assert_mentions(text: &str, words: &[&str]) {
    for word in words {
        assert!(text.contains(word), "no {word:?} in:\n{text}");
    }
}

pub(crate) fn free_port() -> u16 {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    listener.local_addr().unwrap().port()
}
