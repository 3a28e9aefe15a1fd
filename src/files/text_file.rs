//! Reads the text files that people keep in a project: UTF-8, or what a byte order mark says.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::Path;

/// More than any manifest holds.
const LONGEST_MANIFEST: u64 = 1 << 20;

/// The whole text, or the reason why there is none.
pub(crate) fn read(path: &Path) -> io::Result<String> {
    match encoding_rs::UTF_8.decode(&bytes(path, u64::MAX)?) {
        (text, _, false) if !text.contains('\0') => Ok(text.into_owned()),
        (text, ..) => {
            let before = text.split(['\0', char::REPLACEMENT_CHARACTER]).next();
            let line = before.unwrap_or_default().matches('\n').count() + 1;
            let message = format!("line {line} is not UTF-8; save the file as UTF-8");
            Err(io::Error::other(message))
        }
    }
}

/// What can be made of the first `limit` bytes; empty if there is nothing to read.
pub(crate) fn start(path: &Path, limit: u64) -> String {
    let bytes = bytes(path, limit).unwrap_or_default();
    encoding_rs::UTF_8.decode(&bytes).0.into_owned()
}

/// What can be made of a manifest or the like; empty if there is nothing to read.
pub(crate) fn lossy(path: &Path) -> String {
    start(path, LONGEST_MANIFEST)
}

/// A JSON manifest, which may have comments; null if there is none to read.
pub(crate) fn json(path: &Path) -> serde_json::Value {
    jsonc_parser::parse_to_serde_value(&lossy(path), &Default::default()).unwrap_or_default()
}

/// A TOML manifest; null if there is none to read.
pub(crate) fn toml(path: &Path) -> serde_json::Value {
    match lossy(path) {
        text if text.is_empty() => serde_json::Value::Null,
        text => toml::from_str(&text).unwrap_or_default(),
    }
}

fn bytes(path: &Path, limit: u64) -> io::Result<Vec<u8>> {
    // Opening a named pipe would block.
    if !fs::metadata(path)?.is_file() {
        return Err(io::Error::other("it is not a file"));
    }
    let mut bytes = Vec::new();
    File::open(path)?.take(limit).read_to_end(&mut bytes)?;
    Ok(bytes)
}
