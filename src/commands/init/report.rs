//! Shows what `init` changed.
//!
//! It shows commands rather than a diff, whose context lines would print the keys kept in `env`.

use std::io::{self, Write};
use std::path::Path;

use clap::builder::styling::{AnsiColor, Style};

use super::servers::{Launch, Server};
use super::{Options, SERVERS_FILE, SETTINGS_FILE};

const HEADING: Style = Style::new().bold();
const ADDED: Style = AnsiColor::Green.on_default();
const REMOVED: Style = AnsiColor::Red.on_default();

#[derive(Default)]
pub(super) struct Report {
    servers: Vec<String>,
    hooks: Vec<String>,
    skipped: Vec<String>,
    caveat: Option<&'static str>,
}

impl Report {
    pub(super) fn servers(&mut self, before: &[Server], after: &[Server]) {
        for old in before {
            let new = after.iter().find(|new| new.name == old.name && *new != old);
            if let (Launch::Stdio(old_words), Some(Launch::Stdio(new_words))) =
                (&old.launch, new.map(|new| &new.launch))
            {
                let name = shown(&old.name);
                let [old, new] = [old_words, new_words].map(|words| command_line(words));
                self.servers
                    .push(format!("{REMOVED}- {name}: {old}{REMOVED:#}"));
                self.servers
                    .push(format!("{ADDED}+ {name}: {new}{ADDED:#}"));
            }
        }
    }

    pub(super) fn hooks_added(&mut self, events: &[String], program: &str) {
        let line = |event| format!("{ADDED}+ {event}: {} hook{ADDED:#}", shown(program));
        self.hooks.extend(events.iter().map(line));
    }

    pub(super) fn hooks_removed(&mut self, events: &[String]) {
        let line =
            |event: &String| format!("{REMOVED}- {}: mcp-reload hook{REMOVED:#}", shown(event));
        self.hooks.extend(events.iter().map(line));
    }

    pub(super) fn skipped(&mut self, servers: &[(&String, &str)]) {
        for (name, reason) in servers {
            self.skipped
                .push(format!("Skipped {}: {reason}.", shown(name)));
        }
    }

    pub(super) fn caveat(&mut self, caveat: Option<&'static str>) {
        self.caveat = caveat;
    }

    pub(super) fn print(&self, root: &Path, options: &Options) -> io::Result<()> {
        let mut out = anstream::stdout().lock();
        for (file, lines) in [(SERVERS_FILE, &self.servers), (SETTINGS_FILE, &self.hooks)] {
            if !lines.is_empty() {
                writeln!(out, "{HEADING}{}{HEADING:#}", root.join(file).display())?;
                writeln!(out, "  {}\n", lines.join("\n  "))?;
            }
        }
        for line in &self.skipped {
            writeln!(out, "{line}")?;
        }
        if self.servers.is_empty() && self.hooks.is_empty() {
            let state = if options.undo {
                "not set up"
            } else {
                "already set up"
            };
            return writeln!(out, "Nothing to change: mcp-reload is {state} here.");
        }
        if let Some(caveat) = self.caveat {
            writeln!(out, "Note: {caveat}")?;
        }
        if options.dry_run {
            writeln!(out, "This was a dry run: nothing was written.")
        } else {
            writeln!(
                out,
                "Done. Start Claude Code again for this to take effect."
            )
        }
    }
}

fn command_line(words: &[String]) -> String {
    let words: Vec<_> = words.iter().map(|word| shown(word)).collect();
    words.join(" ")
}

/// Quotes a word if it would otherwise read as several, or could drive the terminal.
fn shown(word: &str) -> String {
    if word.is_empty() || word.contains(|c: char| c.is_whitespace() || c.is_control()) {
        format!("{word:?}")
    } else {
        word.to_owned()
    }
}
