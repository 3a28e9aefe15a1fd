//! What differs between the clients: where the config is, and how it is written.

use std::env;
use std::path::Path;

use regex::{Captures, Regex};

use super::tree::Syntax;
use crate::files::paths::search_path;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum ClientApp {
    Claude,
    Cursor,
    Vscode,
    Gemini,
    Codex,
}

pub(super) struct Format {
    pub(super) title: &'static str,
    /// The config's path in the project.
    pub(super) file: &'static str,
    pub(super) syntax: Syntax,
    /// The table of servers.
    pub(super) servers: &'static str,
    /// The keys that can hold a server's URL; the first is written.
    pub(super) url: &'static [&'static str],
    pub(super) headers: &'static str,
    /// An entry with a URL must also say `"type": "http"`.
    pub(super) needs_type: bool,
    /// What is left for the user to do, unless Claude Code can reconnect.
    pub(super) last_step: &'static str,
    /// Matches a variable in a value, with its `name` and any `default`.
    variable: Option<&'static str>,
}

/// The variable in which Claude Code gives a plugin its folder.
pub(super) const PLUGIN_ROOT: &str = "CLAUDE_PLUGIN_ROOT";
pub(super) const PLUGIN_MANIFEST: &str = ".claude-plugin/plugin.json";
const EDITOR_VARIABLE: &str = r"\$\{(?:env:)?(?<name>[^}]*)\}";

impl ClientApp {
    pub(super) fn format(self) -> Format {
        let claude = Format {
            title: "Claude Code",
            file: ".mcp.json",
            // It ignores a file that has comments or trailing commas, so editing one would not help.
            syntax: Syntax::Json,
            servers: "mcpServers",
            url: &["url"],
            headers: "headers",
            needs_type: true,
            last_step: "Start Claude Code again for this to take effect.",
            variable: Some(r"\$\{(?<name>[^}:]*)(?::-(?<default>[^}]*))?\}"),
        };
        match self {
            Self::Claude => claude,
            Self::Cursor => Format {
                title: "Cursor",
                last_step: "Turn the server off and on in Cursor for this to take effect.",
                file: ".cursor/mcp.json",
                syntax: Syntax::Jsonc,
                needs_type: false,
                variable: Some(EDITOR_VARIABLE),
                ..claude
            },
            Self::Vscode => Format {
                title: "VS Code",
                last_step: "Restart the server in VS Code for this to take effect.",
                file: ".vscode/mcp.json",
                syntax: Syntax::Jsonc,
                servers: "servers",
                variable: Some(EDITOR_VARIABLE),
                ..claude
            },
            Self::Gemini => Format {
                title: "Gemini CLI",
                last_step: "Start Gemini CLI again for this to take effect.",
                file: ".gemini/settings.json",
                syntax: Syntax::Jsonc,
                url: &["httpUrl", "url"],
                needs_type: false,
                variable: Some(r"\$\{?(?<name>\w+)(?::-(?<default>[^}]*))?\}?"),
                ..claude
            },
            Self::Codex => Format {
                title: "Codex",
                last_step: "Start Codex again for this to take effect. It reads this file only in a project that you trust.",
                file: ".codex/config.toml",
                syntax: Syntax::Toml,
                servers: "mcp_servers",
                headers: "http_headers",
                needs_type: false,
                variable: None,
                ..claude
            },
        }
    }

    /// The nearest folder with this client's config, in this repository and below the home folder; else `cwd`.
    pub(super) fn project_root(self, cwd: &Path) -> &Path {
        let home = env::home_dir().and_then(|home| home.canonicalize().ok());
        let is_plugin = |it: &Path| self == Self::Claude && it.join(PLUGIN_MANIFEST).exists();
        search_path(cwd)
            .filter(|folder| folder.canonicalize().ok() != home)
            .find(|folder| folder.join(self.format().file).exists() || is_plugin(folder))
            .unwrap_or(cwd)
    }

    /// The command that edits this client's config.
    pub(super) fn init_command(self) -> String {
        match self {
            Self::Claude => "mcp-reload init".to_owned(),
            other => format!("mcp-reload init --client {other:?}").to_lowercase(),
        }
    }

    pub(super) fn how_to_add(self) -> String {
        let add = match self {
            Self::Claude => "add a server with `claude mcp add NAME -- COMMAND`",
            Self::Gemini => "add a server with `gemini mcp add NAME COMMAND`",
            _ => &format!("add a server to {}", self.format().file),
        };
        format!("{add}, then run `{}` again", self.init_command())
    }

    /// Expands variables, as the client does before it uses a value.
    pub(super) fn expand(self, value: &str, project: &Path) -> String {
        let Some(variable) = self.variable() else {
            return value.to_owned();
        };
        let lookup = |found: &Captures| lookup(found, project).unwrap_or_default();
        variable.replace_all(value, lookup).into_owned()
    }

    /// The first variable in `value` that only the client can know, quoted.
    pub(super) fn unset_variable(self, value: &str, project: &Path) -> Option<String> {
        let variable = self.variable()?;
        let mut found = variable.captures_iter(value);
        let unset = found.find(|found| lookup(found, project).is_none())?;
        Some(format!("{:?}", &unset["name"]))
    }

    fn variable(self) -> Option<Regex> {
        Regex::new(self.format().variable?).ok()
    }
}

fn lookup(variable: &Captures, project: &Path) -> Option<String> {
    let default = || Some(variable.name("default")?.as_str().to_owned());
    match &variable["name"] {
        "workspaceFolder" | "workspaceRoot" | "CLAUDE_PROJECT_DIR" => {
            Some(project.display().to_string())
        }
        "userHome" => Some(env::home_dir()?.display().to_string()),
        "pathSeparator" | "/" => Some(std::path::MAIN_SEPARATOR.to_string()),
        name => env::var(name).ok().or_else(default),
    }
}
