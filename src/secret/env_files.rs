//! Finds and reads the `.env` files from which a server may take its credentials.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use crate::files::text_file;

const QUOTES: [char; 3] = ['"', '\'', '`'];

/// The variables in every env file in `folders`, and in the `.env` of each folder above them or
/// directly below.
pub(super) fn variables(folders: &BTreeSet<PathBuf>) -> Vec<(String, String)> {
    let mut files = BTreeSet::new();
    for folder in folders {
        files.extend(folder.ancestors().map(|above| above.join(".env")));
        for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
            if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                files.insert(entry.path().join(".env"));
            } else if is_env_file(Path::new(&entry.file_name())) {
                files.insert(entry.path());
            }
        }
    }
    let texts: Vec<String> = files.iter().map(|file| text_file::lossy(file)).collect();
    let lines = texts.iter().flat_map(|text| text.lines());
    let long_values = texts.iter().flat_map(|text| long_values(text));
    lines.map(variable).chain(long_values).collect()
}

/// The variables whose quotes hold several lines, such as a private key.
fn long_values(text: &str) -> impl Iterator<Item = (String, String)> {
    text.match_indices('=').filter_map(|(at, _)| {
        let (name, rest) = (text[..at].rsplit('\n').next()?, &text[at + 1..]);
        let quote = rest.chars().next().filter(|it| QUOTES.contains(it))?;
        let value = rest.split(quote).nth(1).filter(|it| it.contains('\n'))?;
        (!name.contains('=')).then(|| (name.to_owned(), value.to_owned()))
    })
}

fn is_env_file(name: &Path) -> bool {
    name.to_string_lossy().starts_with(".env") || name.extension().is_some_and(|it| it == "env")
}

/// A line with no name, such as the rest of a private key, is all value.
fn variable(line: &str) -> (String, String) {
    let is_padding = |value: &str| value.trim_matches(['=', '"', '\'']).is_empty();
    let pair = line.split_once('=').filter(|(_, value)| !is_padding(value));
    let (name, value) = pair.unwrap_or(("", line));
    let value = value.trim();
    let value = match value.chars().next() {
        Some(quote) if QUOTES.contains(&quote) => value.split(quote).nth(1),
        _ => value.split(" #").next(),
    };
    let value = value.unwrap_or_default().trim().replace("\\n", "\n");
    (name.to_owned(), value)
}
