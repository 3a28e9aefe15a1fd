//! What can stand between the client and the server.

use std::sync::LazyLock;
use std::{env, fmt};

use super::server::SCRIPT;

/// `MCP_RELOAD_BIN` names another build to measure, such as a released one.
pub static PROXY: LazyLock<String> = LazyLock::new(|| {
    env::var("MCP_RELOAD_BIN").unwrap_or_else(|_| env!("CARGO_BIN_EXE_mcp-reload").to_owned())
});

#[derive(Clone, Copy, PartialEq)]
pub enum Contender {
    Direct,
    Relay,
    Proxy,
    Mcpmon,
}

impl Contender {
    /// In the order of the variants, so that `contender as usize` is its place.
    pub fn installed() -> Vec<Self> {
        let path = env::var_os("PATH").unwrap_or_default();
        let has_mcpmon = env::split_paths(&path).any(|folder| folder.join("mcpmon").is_file());
        let mut all = vec![Self::Direct, Self::Relay, Self::Proxy];
        all.extend(has_mcpmon.then_some(Self::Mcpmon));
        all
    }

    pub fn command(self) -> Vec<&'static str> {
        let front: &[&str] = match self {
            Self::Direct => &[],
            Self::Relay => &["sh", "-c", r#"cat | "$@" | cat"#, "sh"],
            Self::Proxy => &[&PROXY, "--"],
            Self::Mcpmon => &["mcpmon", "--watch", ".", "--ext", "js", "--"],
        };
        [front, &["node", SCRIPT]].concat()
    }

    pub fn reloads(self) -> bool {
        matches!(self, Self::Proxy | Self::Mcpmon)
    }
}

impl fmt::Display for Contender {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Direct => "no proxy",
            Self::Relay => "`cat` relay",
            Self::Proxy => "mcp-reload",
            Self::Mcpmon => "mcpmon",
        })
    }
}
