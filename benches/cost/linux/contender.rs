//! What can stand between the client and the server.

use std::process::{Command, Stdio};
use std::sync::OnceLock;
use std::{env, fmt};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::server::SCRIPT;

static PROXY: OnceLock<String> = OnceLock::new();

/// The binary that is measured.
pub fn proxy() -> &'static str {
    PROXY.get().map_or("mcp-reload", String::as_str)
}

/// Makes the release build, unless `MCP_RELOAD_BIN` names another. The binary that Cargo builds for
/// a benchmark will not do: it has the features that only tests need.
pub fn build_proxy() -> Result<()> {
    if let Ok(path) = env::var("MCP_RELOAD_BIN") {
        PROXY.get_or_init(|| path);
        return Ok(());
    }
    let build = Command::new(env!("CARGO"))
        .args(["build", "--release", "--locked", "--message-format=json"])
        .args(["--target-dir", env!("CARGO_TARGET_TMPDIR")])
        .stderr(Stdio::inherit())
        .output()?;
    ensure!(build.status.success(), "the release build failed");
    let mut messages = serde_json::Deserializer::from_slice(&build.stdout).into_iter::<Value>();
    let path = messages.find_map(|message| Some(message.ok()?["executable"].as_str()?.to_owned()));
    let path = path.context("the release build made no binary")?;
    PROXY.get_or_init(|| path);
    Ok(())
}

#[derive(Clone, Copy, PartialEq)]
pub enum Contender {
    Direct,
    Relay,
    Proxy,
}

impl Contender {
    /// In the order of the variants, so that `contender as usize` is its place.
    pub const ALL: [Self; 3] = [Self::Direct, Self::Relay, Self::Proxy];

    pub fn command(self) -> Vec<&'static str> {
        let front: &[&str] = match self {
            Self::Direct => &[],
            Self::Relay => &["sh", "-c", r#"cat | "$@" | cat"#, "sh"],
            // The stand-in gives no report, so it would otherwise be started twice.
            Self::Proxy => &[proxy(), "--stateless", "--"],
        };
        [front, &["node", SCRIPT]].concat()
    }
}

impl fmt::Display for Contender {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Direct => "no proxy",
            Self::Relay => "`cat` relay",
            Self::Proxy => "mcp-reload",
        })
    }
}
