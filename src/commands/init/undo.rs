//! Makes an edit so that `--undo` can give every byte back, and undoes it.
//!
//! Most edits can be undone from what the config says. Only one that cannot gets a record.

use std::ops::Range;

use anyhow::{Context, Result};

use super::command_entry::{self, Proxied, watch_flags};
use super::document::{Document, quote};
use super::file::ConfigFile;
use super::servers::{Entry, Launch};
use super::undo_record::{Replacement, Subject, UndoRecord};
use super::{Run, hooks, url_entry};

/// What an edit is about.
#[derive(Clone, Copy)]
pub(super) enum Part<'a> {
    Hooks,
    Server(&'a str),
}

/// Runs `edit`, which may add to the part's record. A second edit keeps the first one's original.
pub(super) fn apply<T>(
    run: &mut Run,
    config: &mut ConfigFile,
    part: Part,
    edit: impl FnOnce(&mut Run, &mut Document, &mut UndoRecord) -> Result<T>,
) -> Result<T> {
    let subject = Subject(&config.path, part.name());
    let mut known = subject.load().unwrap_or_default();
    let before = config.document.text.clone();
    let mut original = config.document.clone();
    let is_by_record = part.restore(run, &mut original, &known)?;
    let is_first = original.text == before;
    if is_first {
        known = UndoRecord::default();
    }

    let outcome = edit(run, &mut config.document, &mut known)?;
    if config.document.text == before {
        return Ok(outcome);
    }
    let mut undone = config.document.clone();
    part.restore(run, &mut undone, &UndoRecord::default())
        .context("the edit would leave it unreadable")?;
    // Without a record, a file that is left empty is removed.
    let was_empty = original.text.is_empty() && (is_by_record || is_first && config.path.exists());
    let mut record = None;
    if undone.text != original.text || was_empty || known.copied.is_some() {
        let span = part.span(run, &mut config.document)?;
        let new = record.insert(UndoRecord::new(&original.text, &config.document.text, span));
        (new.replaced, new.copied) = (known.replaced, known.copied);
        if let Part::Server(name) = part {
            new.dropped = watch_flags(run.entry(&mut original, name).launch()?.words());
        }
    }
    config.records.set(subject, record);
    Ok(outcome)
}

/// Takes the proxy or the hook out of `part`, and returns the record that it had.
pub(super) fn revert(run: &Run, config: &mut ConfigFile, part: Part) -> Result<UndoRecord> {
    let subject = Subject(&config.path, part.name());
    let record = subject.load().unwrap_or_default();
    config.stays_if_empty |= part.restore(run, &mut config.document, &record)?;
    config.records.set(subject, None);
    Ok(record)
}

impl<'a> Part<'a> {
    fn name(self) -> Option<&'a str> {
        match self {
            Self::Hooks => None,
            Self::Server(name) => Some(name),
        }
    }

    fn span(self, run: &Run, config: &mut Document) -> Result<Range<usize>> {
        let Self::Server(name) = self else {
            return Ok(0..config.text.len());
        };
        let (table, start) = run.entry(config, name).locate()?;
        Ok(start..table.end())
    }

    /// Goes by the record's text if that still fits, and then returns true. Else goes by the config.
    fn restore(self, run: &Run, config: &mut Document, record: &UndoRecord) -> Result<bool> {
        let anchor = self.span(run, config)?.start;
        if let Some(text) = record.restore(&config.text, anchor) {
            config.text = text;
            return Ok(true);
        }
        match self {
            Self::Hooks => drop(hooks::remove(config, &run.program)?),
            Self::Server(name) => unwrap(run, &mut run.entry(config, name), record)?,
        }
        Ok(false)
    }
}

fn unwrap(run: &Run, entry: &mut Entry, record: &UndoRecord) -> Result<()> {
    let words = match entry.launch()? {
        Launch::Stdio(words) if run.program.is_run_by(&words) => words,
        _ => return Ok(()),
    };
    let proxied = Proxied::of(&words);
    match (proxied.has("--url"), proxied.command.is_empty()) {
        (true, true) => url_entry::unwrap(entry, &proxied),
        (false, false) => {
            put_back_replaced(entry, &proxied, &record.replaced)?;
            let launch = entry.launch()?;
            command_entry::unwrap(entry, &Proxied::of(launch.words()))?;
            put_back_dropped(entry, &record.dropped)
        }
        (true, false) | (false, true) => Ok(()),
    }
}

/// Does nothing unless the command still has all that was put in.
fn put_back_replaced(entry: &mut Entry, proxied: &Proxied, all: &[Replacement]) -> Result<()> {
    let find = |it: &Replacement| {
        let mut windows = proxied.command.windows(it.new.len().max(1));
        Some(proxied.separator() + 1 + windows.position(|words| words == it.new)?)
    };
    let places: Option<Vec<_>> = all.iter().map(find).collect();
    for (replacement, index) in all.iter().zip(places.unwrap_or_default()).rev() {
        (1..replacement.new.len()).try_for_each(|_| entry.remove_arg(index + 1))?;
        entry.replace_arg(index, std::slice::from_ref(&replacement.old))?;
    }
    Ok(())
}

/// Does nothing unless the dropped words are still watch flags where they stood.
fn put_back_dropped(entry: &mut Entry, dropped: &[(usize, String)]) -> Result<()> {
    let mut whole = entry.launch()?.words().to_vec();
    for (index, word) in dropped {
        whole.insert(whole.len().min(*index), word.clone());
    }
    if watch_flags(&whole) == dropped {
        for (index, word) in dropped {
            entry.insert_args(index - 1, &[quote(word)])?;
        }
    }
    Ok(())
}
