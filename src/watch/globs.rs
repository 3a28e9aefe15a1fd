//! Matches paths against patterns in `.gitignore` syntax.
//!
//! This uses git's own algorithm, which compiles nothing: turning a usual `.gitignore` into
//! regular expressions costs about 1 MiB.

use std::path::Path;

use gix_ignore::glob::{Pattern, pattern::Case, wildmatch::Mode};

use crate::hint::Hinted;

pub(super) struct Globs(Vec<Pattern>);

impl Globs {
    pub(super) fn parse(lines: &str) -> Self {
        let patterns = gix_ignore::parse(lines.as_bytes(), false);
        Self(patterns.map(|(pattern, ..)| pattern).collect())
    }

    /// Whether the last pattern to match ignores the path, or lets it in with `!`.
    pub(super) fn verdict(&self, relative: &Path, is_folder: bool) -> Option<bool> {
        let mut path = relative.to_string_lossy();
        if cfg!(windows) {
            path = path.replace('\\', "/").into();
        }
        let name_start = path.rfind('/').map(|slash| slash + 1);
        let (path, case, mode) = (
            path.as_bytes().into(),
            Case::Sensitive,
            Mode::NO_MATCH_SLASH_LITERAL,
        );
        let mut patterns = self.0.iter().rev();
        let last = patterns.find(|pattern| {
            pattern.matches_repo_relative_path(path, name_start, Some(is_folder), case, mode)
        });
        last.map(|pattern| !pattern.is_negative())
    }

    /// Whether `file` or a folder above it is ignored, seen from any of `bases`.
    pub(super) fn hide_file(&self, bases: &[&Path], file: &Path) -> bool {
        let relatives = bases.iter().filter_map(|base| file.strip_prefix(base).ok());
        relatives
            .flat_map(|relative| relative.ancestors().enumerate())
            .filter(|(_, path)| !path.as_os_str().is_empty())
            .any(|(height, path)| self.verdict(path, height > 0) == Some(true))
    }
}

/// Refuses an `--ignore` that git's rules would accept, but that would never match as meant.
pub(super) fn validate(glob: &str) -> Result<(), Hinted> {
    let after = |opening| {
        let (before, after) = glob.rsplit_once(opening)?;
        (!before.ends_with('\\')).then_some(after)
    };
    let fault = if after('[').is_some_and(|rest| !rest.contains(']')) {
        "its [ is never closed"
    } else if after('{').is_some_and(|rest| rest.contains(',')) {
        "braces are not expanded"
    } else if glob.starts_with("../") {
        "it must be relative to the project or to a watched folder"
    } else if Globs::parse(glob).0.is_empty() {
        "it is empty, or a comment"
    } else {
        return Ok(());
    };
    Err(Hinted::new(
        format!("cannot ignore {glob:?}: {fault}"),
        "each --ignore takes one .gitignore pattern, such as 'data/' or '*.gen.ts'",
    ))
}
