//! Shows what `init` changed.
//!
//! It shows commands rather than a diff, whose context lines would print the keys kept in `env`.

use std::ffi::OsStr;
use std::io::{self, Write};

use clap::builder::styling::{AnsiColor, Style};

use super::Options;
use super::servers::{Launch, Server};
use crate::secret::Redactor;
use crate::text::plain;

pub(super) const HIDDEN: &str = "[hidden]";

const HEADING: Style = Style::new().bold();
const ADDED: Style = AnsiColor::Green.on_default();
const REMOVED: Style = AnsiColor::Red.on_default();

#[derive(Default)]
pub(super) struct Report {
    /// Each place that has changed, with its lines.
    sections: Vec<(String, Vec<String>)>,
    remarks: Vec<String>,
    /// A note that matters only if something has changed.
    pub(super) caveat: Option<&'static str>,
}

impl Report {
    /// Two lines for a server. `expand` shows which words are the project's paths.
    pub(super) fn server(
        &mut self,
        place: &str,
        (old, new): (&Server, Option<&Server>),
        expand: impl Fn(&str) -> String,
    ) {
        let given = match &old.launch {
            Launch::Stdio(words) => &words[1..],
            other => other.words(),
        };
        let given = Vec::from_iter(given.iter().map(|word| expand(word)));
        let line = |server: &Server| {
            let words = without_secrets(server.launch.words(), &given);
            Vec::from_iter(words.iter().map(|word| shown(word))).join(" ")
        };
        self.line(place, REMOVED, '-', &old.name, &line(old));
        if let Some(new) = new {
            self.line(place, ADDED, '+', &new.name, &line(new));
        }
    }

    pub(super) fn hook_added(&mut self, place: &str, event: &str, program: &str) {
        let line = format!("{} hook", shown(program));
        self.line(place, ADDED, '+', event, &line);
    }

    pub(super) fn hook_removed(&mut self, place: &str, event: &str) {
        self.line(place, REMOVED, '-', event, "mcp-reload hook");
    }

    fn line(&mut self, place: &str, style: Style, sign: char, name: &str, text: &str) {
        let line = format!("{style}{sign} {}: {text}{style:#}", shown(name));
        match self.sections.iter_mut().find(|(it, _)| it == place) {
            Some((_, lines)) => lines.push(line),
            None => self.sections.push((place.to_owned(), vec![line])),
        }
    }

    pub(super) fn skipped(&mut self, name: &str, reason: &str) {
        self.remarks
            .push(format!("Skipped {}: {reason}.", shown(name)));
    }

    pub(super) fn note(&mut self, note: String) {
        self.remarks.push(format!("Note: {note}"));
    }

    pub(super) fn print(&self, options: &Options, last_step: &str) -> io::Result<()> {
        let mut out = anstream::stdout().lock();
        for (place, lines) in &self.sections {
            writeln!(out, "{HEADING}{}{HEADING:#}", plain(place))?;
            writeln!(out, "  {}\n", lines.join("\n  "))?;
        }
        for line in &self.remarks {
            writeln!(out, "{line}")?;
        }
        if self.sections.is_empty() {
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
        writeln!(out, "Done. {last_step}")
    }
}

/// `words` without the values of headers, or anything in `given` that looks like a credential.
pub(super) fn without_secrets(words: &[String], given: &[String]) -> Vec<String> {
    let redactor = Redactor::new(given.iter().map(OsStr::new), []);
    let mut previous = "";
    let words = words.iter().map(|word| {
        let is_header = previous == "--header" || word.starts_with("--header=");
        previous = word;
        match word.split_once(':').filter(|_| is_header) {
            Some((name, _)) => format!("{name}: {HIDDEN}"),
            None => String::from_utf8_lossy(redactor.redact(word.as_str()).as_bytes()).into_owned(),
        }
    });
    words.collect()
}

/// Quotes a word if it would otherwise read as several, or could drive the terminal.
pub(super) fn shown(word: &str) -> String {
    if word.is_empty() || word.contains(|c: char| c.is_whitespace() || c.is_control()) {
        format!("{word:?}")
    } else {
        word.to_owned()
    }
}
