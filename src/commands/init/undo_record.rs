//! What `--undo` needs and cannot read from a config: words that were taken out, and layout.
//!
//! A config is shared and its keys are the client's, so this is kept in the state folder. It holds
//! no secret: a value that is still in the config is stored as its position there.

use std::collections::BTreeMap;
use std::ops::Range;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::entry::ServerEntry;
use super::program::OwnProgram;
use super::proxied::Proxied;
use super::tree::Node;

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
    /// Each word of the command that `--sources` replaced, with the words that stand for it.
    pub(super) replaced: Vec<(String, Vec<String>)>,
    /// For an entry that `--local` copied from another scope, its [`fingerprint`].
    pub(super) copied: Option<u64>,
}

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum Piece {
    Text(String),
    /// A start and an end in the text that `init` left.
    Kept(usize, usize),
}

impl UndoRecord {
    /// Keeps what gives `original` back for `edited`, in which the part of interest is `part`.
    pub(super) fn keep_text(&mut self, original: &str, edited: &str, part: Range<usize>) {
        let [original, edited] = [original, edited].map(|it| it.get(part.start..).unwrap_or(""));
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
        self.original = pieces.filter(|it| !it.is_empty()).map(piece).collect();
        (self.length, self.hash) = (edited.len(), xxh3_64(edited.as_bytes()));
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

/// A hash of what the user may have changed in a copy. `claude` writes an entry in its own way, so its
/// text would not do.
pub(super) fn fingerprint(server: &ServerEntry, program: &OwnProgram) -> u64 {
    let tables = ["env", "headers"].map(|key| server.table.get(key));
    let members = tables.into_iter().flatten().flat_map(Node::members);
    let pairs = BTreeMap::from_iter(members.map(|it| (&it.key, it.node.string())));
    let command = Proxied::of(&server.command, program).server;
    let json = serde_json::json!([command, server.url, pairs]);
    xxh3_64(json.to_string().as_bytes())
}
