//! What `--undo` needs and cannot read from a config: words that were taken out, and layout.
//!
//! A config is shared and its keys are the client's, so this is kept in the state folder. It holds
//! no secret: a value that is still in the config is stored as its position there.

use std::fs;
use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use crate::state::{undo_record_file, write_atomically};

/// Keys may be added, never removed or changed: a later release must undo this one's `init`.
#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct UndoRecord {
    /// The length and hash of the text that `init` left, from its anchor on.
    length: usize,
    hash: u64,
    /// The text that stood there.
    original: Vec<Piece>,
    /// The words dropped from the command, with their indexes, for an entry that has changed since.
    pub(super) dropped: Vec<(usize, String)>,
    /// The words of the command that `--sources` replaced, in their order.
    pub(super) replaced: Vec<Replacement>,
    /// For an entry that `--local` copied from another scope, the hash of its `env`.
    pub(super) copied: Option<u64>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Replacement {
    pub(super) old: String,
    pub(super) new: Vec<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum Piece {
    Text(String),
    /// A start and an end in the text that `init` left.
    Kept(usize, usize),
}

impl UndoRecord {
    /// The record that gives `original` back for `edited`, in which the part of interest is `part`.
    pub(super) fn new(original: &str, edited: &str, part: Range<usize>) -> Self {
        let (Some(original), Some(edited)) = (original.get(part.start..), edited.get(part.start..))
        else {
            return Self::default();
        };
        let after_part = edited.get(part.len()..).unwrap_or_default();
        let same = original.chars().rev().zip(after_part.chars().rev());
        let same = same.take_while(|(a, b)| a == b);
        let tail: usize = same.map(|(c, _)| c.len_utf8()).sum();
        let [original, edited] = [original, edited].map(|text| &text[..text.len() - tail]);
        let piece = |text: &str| match edited.find(text) {
            Some(start) => Piece::Kept(start, start + text.len()),
            None => Piece::Text(text.to_owned()),
        };
        // Quotes and escapes may differ between the two spellings of a value.
        let is_break = |c| matches!(c, '"' | '\'' | '\\' | '\n');
        let pieces = original.split_inclusive(is_break).flat_map(|text| {
            let words = text.strip_suffix(is_break).unwrap_or(text);
            [words.trim_end(), &text[words.trim_end().len()..]]
        });
        Self {
            length: edited.len(),
            hash: xxh3_64(edited.as_bytes()),
            original: pieces.filter(|it| !it.is_empty()).map(piece).collect(),
            ..Self::default()
        }
    }

    /// `text` as it was, if the part that starts at `anchor` is as `init` left it.
    pub(super) fn restore(&self, text: &str, anchor: usize) -> Option<String> {
        let end = anchor.checked_add(self.length)?;
        let edited = text.get(anchor..end)?;
        let pieces = self.original.iter().map(|piece| match piece {
            Piece::Text(text) => Some(text.as_str()),
            Piece::Kept(start, end) => edited.get(*start..*end),
        });
        let original = pieces.collect::<Option<String>>()?;
        let is_unchanged = xxh3_64(edited.as_bytes()) == self.hash;
        is_unchanged.then(|| [&text[..anchor], &original, &text[end..]].concat())
    }
}

/// The records of one config, which are written only once it is.
#[derive(Default)]
pub(super) struct UndoRecords(Vec<(PathBuf, Option<UndoRecord>)>);

/// What a record is about: the server of that name in a config, or with no name its hooks.
#[derive(Clone, Copy)]
pub(super) struct Subject<'a>(pub(super) &'a Path, pub(super) Option<&'a str>);

impl Subject<'_> {
    pub(super) fn load(self) -> Option<UndoRecord> {
        serde_json::from_slice(&fs::read(self.file()?).ok()?).ok()
    }

    fn file(self) -> Option<PathBuf> {
        // Two clients may share one config through a link.
        let config = dunce::canonicalize(self.0).unwrap_or(self.0.to_owned());
        let subject = serde_json::json!([config.to_string_lossy(), self.1]);
        undo_record_file(xxh3_64(subject.to_string().as_bytes()))
    }
}

impl UndoRecords {
    /// `None` removes any record that there is.
    pub(super) fn set(&mut self, subject: Subject, record: Option<UndoRecord>) {
        self.0.extend(subject.file().map(|file| (file, record)));
    }

    pub(super) fn commit(&self) -> io::Result<()> {
        for (file, record) in &self.0 {
            match record {
                Some(record) => write_atomically(file, record)?,
                None => drop(fs::remove_file(file)),
            }
        }
        Ok(())
    }
}
