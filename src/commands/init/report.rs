//! Shows what `init` changed.
//!
//! It shows commands rather than a diff, whose context lines would print the keys kept in `env`.

use std::ffi::OsStr;
use std::io::{self, Write};
use std::path::Path;

use clap::builder::styling::{AnsiColor, Style};

use super::Options;
use super::hooks::SETTINGS_FILE;
use super::servers::{Launch, Server};
use crate::secret::Redactor;
use crate::text::plain;

const HEADING: Style = Style::new().bold();
const ADDED: Style = AnsiColor::Green.on_default();
const REMOVED: Style = AnsiColor::Red.on_default();

#[derive(Default)]
pub(super) struct Report {
    servers: Vec<String>,
    hooks: Vec<String>,
    remarks: Vec<String>,
    caveat: Option<&'static str>,
}

/// Two lines for each server that has changed. `expand` shows which words are the project's paths.
pub(super) fn changes(
    before: &[Server],
    after: &[Server],
    expand: impl Fn(&str) -> String,
) -> Vec<String> {
    let mut lines = Vec::new();
    for old in before {
        let Some(new) = after.iter().find(|new| new.name == old.name && *new != old) else {
            continue;
        };
        let name = shown(&old.name);
        let given = match &old.launch {
            Launch::Stdio(words) => &words[1..],
            other => other.words(),
        };
        let given = Vec::from_iter(given.iter().map(|word| expand(word)));
        let redactor = Redactor::new(given.iter().map(OsStr::new), []);
        let [old, new] = [old, new].map(|it| command_line(it.launch.words(), &redactor));
        lines.push(format!("{REMOVED}- {name}: {old}{REMOVED:#}"));
        lines.push(format!("{ADDED}+ {name}: {new}{ADDED:#}"));
    }
    lines
}

impl Report {
    pub(super) fn servers(&mut self, changes: Vec<String>) {
        self.servers = changes;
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

    pub(super) fn skipped(&mut self, name: &str, reason: &str) {
        self.remarks
            .push(format!("Skipped {}: {reason}.", shown(name)));
    }

    pub(super) fn note(&mut self, note: String) {
        self.remarks.push(format!("Note: {note}"));
    }

    /// A note that matters only if something has changed.
    pub(super) fn caveat(&mut self, caveat: Option<&'static str>) {
        self.caveat = caveat;
    }

    pub(super) fn print(&self, root: &Path, options: &Options) -> io::Result<()> {
        let mut out = anstream::stdout().lock();
        let format = options.client.format();
        for (file, lines) in [(format.file, &self.servers), (SETTINGS_FILE, &self.hooks)] {
            if !lines.is_empty() {
                let path = plain(&root.join(file).to_string_lossy());
                writeln!(out, "{HEADING}{path}{HEADING:#}")?;
                writeln!(out, "  {}\n", lines.join("\n  "))?;
            }
        }
        for line in &self.remarks {
            writeln!(out, "{line}")?;
        }
        if self.servers.is_empty() && self.hooks.is_empty() {
            let state = if options.undo {
                "there is nothing here that --undo takes out"
            } else {
                "mcp-reload is already set up here"
            };
            return writeln!(out, "Nothing to change: {state}.");
        }
        if let Some(caveat) = self.caveat {
            writeln!(out, "Note: {caveat}")?;
        }
        if options.dry_run {
            return writeln!(out, "This was a dry run: nothing was written.");
        }
        writeln!(out, "Done. {}", format.last_step)
    }
}

/// `words` without the values of headers, or anything else that looks like a credential.
fn command_line(words: &[String], redactor: &Redactor) -> String {
    let mut previous = "";
    let words = words.iter().map(|word| {
        let is_header = previous == "--header" || word.starts_with("--header=");
        previous = word;
        match word.split_once(':').filter(|_| is_header) {
            Some((name, _)) => shown(&format!("{name}: [hidden]")),
            None => shown(&String::from_utf8_lossy(
                redactor.redact(word.as_str()).as_bytes(),
            )),
        }
    });
    words.collect::<Vec<_>>().join(" ")
}

/// Quotes a word if it would otherwise read as several, or could drive the terminal.
fn shown(word: &str) -> String {
    if word.is_empty() || word.contains(|c: char| c.is_whitespace() || c.is_control()) {
        format!("{word:?}")
    } else {
        word.to_owned()
    }
}
