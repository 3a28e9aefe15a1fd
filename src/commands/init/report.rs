//! Shows what `init` changed.
//!
//! It shows commands rather than a diff, whose context lines would print the keys kept in `env`.

use std::ffi::OsStr;
use std::io::{self, Write};

use clap::builder::styling::{AnsiColor, Style};

use super::entry::ServerEntry;
use crate::secret::Redactor;
use crate::text::plain;

pub(super) const HIDDEN: &str = "[hidden]";

const HEADING: Style = Style::new().bold();
const ADDED: Style = AnsiColor::Green.on_default();
const REMOVED: Style = AnsiColor::Red.on_default();

#[derive(Default)]
pub(super) struct InitReport {
    /// Each place that has changed, with its lines.
    sections: Vec<(String, Vec<String>)>,
    remarks: Vec<String>,
}

impl InitReport {
    /// Two lines for a server. `given` is the old entry's arguments, with their variables expanded.
    pub(super) fn server(
        &mut self,
        place: &str,
        old: &ServerEntry,
        new: Option<&ServerEntry>,
        given: &[String],
    ) {
        let line = |server: &ServerEntry| {
            let words = without_secrets(&server.words(), given);
            Vec::from_iter(words.iter().map(|word| shown(word))).join(" ")
        };
        self.removed(place, &old.name, &line(old));
        if let Some(new) = new {
            self.added(place, &new.name, &line(new));
        }
    }

    pub(super) fn added(&mut self, place: &str, name: &str, text: &str) {
        self.line(place, format!("{ADDED}+ {}: {text}{ADDED:#}", shown(name)));
    }

    pub(super) fn removed(&mut self, place: &str, name: &str, text: &str) {
        self.line(
            place,
            format!("{REMOVED}- {}: {text}{REMOVED:#}", shown(name)),
        );
    }

    fn line(&mut self, place: &str, line: String) {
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

    pub(super) fn has_changes(&self) -> bool {
        !self.sections.is_empty()
    }

    pub(super) fn print(&self, last_line: &str) -> io::Result<()> {
        let mut out = anstream::stdout().lock();
        for (place, lines) in &self.sections {
            writeln!(out, "{HEADING}{}{HEADING:#}", plain(place))?;
            writeln!(out, "  {}\n", lines.join("\n  "))?;
        }
        for line in &self.remarks {
            writeln!(out, "{line}")?;
        }
        writeln!(out, "{last_line}")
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
            None => redactor.redact_text(word.as_str()),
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
