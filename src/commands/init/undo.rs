//! Makes an edit so that `--undo` can give every byte back, and undoes it.
//!
//! Most edits can be undone from what the config says. Only one that cannot gets a record.

use std::ops::Range;
use std::path::PathBuf;
use std::{fs, slice};

use anyhow::{Context, Result};
use xxhash_rust::xxh3::xxh3_64;

use super::document::Document;
use super::file::ConfigFile;
use super::proxied::{Proxied, drop_watch_flags};
use super::setup::Setup;
use super::undo_record::UndoRecord;
use super::{hooks, url_entry};
use crate::state::{undo_record_file, write_atomically};

/// What an edit is about.
#[derive(Clone, Copy)]
pub(super) enum Part<'a> {
    Hooks,
    Server(&'a str),
}

/// Runs `edit`, which may add to the part's record. A second edit keeps the first one's original.
pub(super) fn apply(
    setup: &mut Setup,
    config: &mut ConfigFile,
    part: Part,
    edit: impl FnOnce(&mut Setup, &mut Document, &mut UndoRecord) -> Result<()>,
) -> Result<()> {
    let (file, mut record) = part.record(config);
    let (before, mut original) = (config.document.text.clone(), config.document.clone());
    let is_by_record = part.restore(setup, &mut original, &record)?;
    let is_first = original.text == before;
    if is_first {
        record = UndoRecord::default();
    }
    edit(setup, &mut config.document, &mut record)?;
    if config.document.text == before {
        return Ok(());
    }

    let mut undone = config.document.clone();
    part.restore(setup, &mut undone, &UndoRecord::default())
        .context("the edit would leave it unreadable")?;
    // Without a record, a file that is left empty is removed.
    let was_empty = original.text.is_empty() && (is_by_record || is_first && config.path.exists());
    let is_needed = undone.text != original.text || was_empty || record.copied.is_some();
    let span = part.span(setup, &mut config.document)?;
    record.keep_text(&original.text, &config.document.text, span);
    if let Part::Server(name) = part {
        let mut server = original.entry(setup.options.client, name).read()?;
        record.dropped = drop_watch_flags(&mut server.command);
    }
    let record = is_needed.then_some(record);
    config.records.extend(file.map(|file| (file, record)));
    Ok(())
}

/// Takes the proxy or the hook out of `part`, and returns the record that it had.
pub(super) fn revert(setup: &Setup, config: &mut ConfigFile, part: Part) -> Result<UndoRecord> {
    let (file, record) = part.record(config);
    config.stays_if_empty |= part.restore(setup, &mut config.document, &record)?;
    config.records.extend(file.map(|file| (file, None)));
    Ok(record)
}

/// To be called once `config` is written.
pub(super) fn keep_records(setup: &mut Setup, config: &ConfigFile) {
    for (file, record) in &config.records {
        if record.is_none() {
            let _ = fs::remove_file(file);
        } else if let Err(error) = write_atomically(file, record) {
            setup.report.note(format!(
                "`--undo` will not put back what was taken out, as its record cannot be kept: {error}"
            ));
        }
    }
}

impl Part<'_> {
    /// Where the part's record is kept, and what it holds.
    fn record(self, config: &ConfigFile) -> (Option<PathBuf>, UndoRecord) {
        // Two clients may share one config through a link.
        let path = dunce::canonicalize(&config.path).unwrap_or(config.path.clone());
        let name = match self {
            Self::Hooks => None,
            Self::Server(name) => Some(name),
        };
        let subject = serde_json::json!([path.to_string_lossy(), name]);
        let file = undo_record_file(xxh3_64(subject.to_string().as_bytes()));
        let stored = file.as_ref().and_then(|file| fs::read(file).ok());
        let record = stored.and_then(|bytes| serde_json::from_slice(&bytes).ok());
        (file, record.unwrap_or_default())
    }

    fn span(self, setup: &Setup, config: &mut Document) -> Result<Range<usize>> {
        let Self::Server(name) = self else {
            return Ok(0..config.text.len());
        };
        let entry = config.entry(setup.options.client, name).locate()?;
        Ok(entry.key_span.start..entry.node.end())
    }

    /// Goes by the record's text if that still fits, and then returns true. Else goes by the config.
    fn restore(self, setup: &Setup, config: &mut Document, record: &UndoRecord) -> Result<bool> {
        let anchor = self.span(setup, config)?.start;
        if let Some(text) = record.restore(&config.text, anchor) {
            config.text = text;
            return Ok(true);
        }
        let Self::Server(name) = self else {
            return hooks::remove(config, &setup.program).map(|_| false);
        };
        let mut entry = config.entry(setup.options.client, name);
        let command = Proxied::of(&entry.read()?.command, &setup.program);
        match (command.has("--url"), command.server.is_empty()) {
            _ if command.proxy.is_empty() => {}
            (true, true) => url_entry::unwrap(&mut entry, command)?,
            (false, false) => entry.set_command(&put_back(command.server, record))?,
            (true, false) | (false, true) => {}
        }
        Ok(false)
    }
}

/// `command` with the words that `init` replaced and those that it dropped, where they still fit.
fn put_back(command: Vec<String>, record: &UndoRecord) -> Vec<String> {
    let mut replaced = record.replaced.iter().rev();
    let built = replaced.try_fold(command.clone(), |words, (old, new)| {
        let at = words.windows(new.len().max(1)).position(|it| it == new)?;
        Some([&words[..at], slice::from_ref(old), &words[at + new.len()..]].concat())
    });
    let command = built.unwrap_or(command);
    let mut watched = command.clone();
    for (index, word) in &record.dropped {
        watched.insert(watched.len().min(*index), word.clone());
    }
    match drop_watch_flags(&mut watched.clone()) == record.dropped {
        true => watched,
        false => command,
    }
}
