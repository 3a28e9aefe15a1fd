//! Keeps an old server's exit from undoing an edit to one of its files.
//!
//! A server that loads a file and saves it on exit would put back what it had loaded, in the very
//! reload that the edit has caused. The edit is restored only if the exit has added nothing of its own.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use xxhash_rust::xxh3::xxh3_64;

use super::data::{may_be_data, read_if_small};
use crate::preload::{Use, Used};

/// More files than this are a collection, and not a server's state or settings.
const MAX_FILES: usize = 50;

/// The data files that a server has read as it started.
pub(super) struct Loaded(BTreeMap<PathBuf, LoadedFile>);

struct LoadedFile {
    hash: u64,
    /// A server saves in its own layout, so this hash leaves out white space.
    content: u64,
    /// What someone else has saved there since.
    edit: Option<Vec<u8>>,
}

impl Loaded {
    pub(super) fn of(uses: &[Used]) -> Self {
        let read = uses
            .iter()
            .filter(|it| it.how == Use::Read && may_be_data(&it.path));
        let file = |used: &Used| {
            let bytes = read_if_small(&used.path)?;
            let (hash, content, edit) = (xxh3_64(&bytes), hash_content(bytes), None);
            Some((
                used.path.clone(),
                LoadedFile {
                    hash,
                    content,
                    edit,
                },
            ))
        };
        Self(read.take(MAX_FILES).filter_map(file).collect())
    }

    /// To be called just before the server is stopped, with its complete report.
    pub(super) fn keep_edits(&mut self, uses: &[Used]) {
        for (path, file) in self
            .0
            .iter_mut()
            .filter(|(path, _)| !has_written(uses, path))
        {
            file.edit = read_if_small(path).filter(|bytes| xxh3_64(bytes) != file.hash);
        }
    }

    /// To be called once the server is gone. `on_write` is told of each file that is put back.
    pub(super) fn restore_edits(&self, uses: &[Used], mut on_write: impl FnMut(&Path)) {
        for (path, file) in &self.0 {
            if let Some(edit) = &file.edit
                && has_written(uses, path)
                && read_if_small(path).is_some_and(|bytes| hash_content(bytes) == file.content)
            {
                let name = path.display();
                on_write(path);
                match fs::write(path, edit) {
                    Ok(()) => tracing::info!(
                        "the old server's exit undid the edit to {name}, so the edit is put back"
                    ),
                    Err(error) => tracing::warn!(
                        "the old server's exit undid the edit to {name}, which cannot be put back: {error}"
                    ),
                }
            }
        }
    }
}

fn hash_content(mut bytes: Vec<u8>) -> u64 {
    bytes.retain(|byte| !byte.is_ascii_whitespace());
    xxh3_64(&bytes)
}

fn has_written(uses: &[Used], path: &Path) -> bool {
    uses.iter().any(|it| it.how.may_write() && it.path == path)
}
