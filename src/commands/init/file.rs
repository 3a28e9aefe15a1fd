//! Reads a config file, and replaces it atomically with its mode, owner, links and BOM kept.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use tempfile::NamedTempFile;

use super::document::{Document, place_after};
use super::tree::Syntax;
use super::undo_record::UndoRecord;
use crate::files::paths::real;
use crate::text::Hinted;

const BOM: &str = "\u{feff}";

pub(super) struct ConfigFile {
    pub(super) document: Document,
    pub(super) path: PathBuf,
    /// Whether an edit that leaves no text also leaves the file.
    pub(super) stays_if_empty: bool,
    /// The undo records to store once the edits are, by their files. `None` removes one.
    pub(super) records: Vec<(PathBuf, Option<UndoRecord>)>,
    bom: &'static str,
    /// The document before any edit.
    original: String,
}

impl ConfigFile {
    /// A file that is missing reads as empty.
    pub(super) fn read(path: PathBuf, syntax: Syntax) -> Result<Self> {
        let name = path.display().to_string();
        let bytes = match fs::read(&path) {
            Ok(bytes) => bytes,
            Err(error) if error.kind() == ErrorKind::NotFound && !path.is_symlink() => Vec::new(),
            Err(error) => return Err(error).context(format!("cannot read {name}")),
        };
        let content = str::from_utf8(&bytes).map_err(|error| {
            let place = place_after(&String::from_utf8_lossy(&bytes[..error.valid_up_to()]));
            let hint = "nothing was changed; save it as UTF-8 and run this again";
            Hinted::new(format!("{name}, {place}: This is not UTF-8 text"), hint)
        })?;
        Self::of_text(path, content, syntax)
    }

    pub(super) fn of_text(path: PathBuf, content: &str, syntax: Syntax) -> Result<Self> {
        let bom = if content.starts_with(BOM) { BOM } else { "" };
        let (name, text) = (path.display().to_string(), content[bom.len()..].to_owned());
        let original = text.clone();
        let document = Document { name, text, syntax };
        document.root()?;
        Ok(Self {
            document,
            stays_if_empty: path.is_symlink(),
            path,
            records: Vec::new(),
            bom,
            original,
        })
    }

    pub(super) fn is_changed(&self) -> bool {
        self.document.text != self.original
    }

    /// Writes the edited text beside the file, so that little is left that can fail. `None` if there is
    /// nothing to write.
    pub(super) fn draft(&self) -> Result<Option<NamedTempFile>> {
        let is_kept = self.stays_if_empty || !self.document.text.is_empty();
        let draft = (self.is_changed() && is_kept).then(|| self.write_beside());
        (draft.transpose()).with_context(|| format!("cannot write {}", self.document.name))
    }

    pub(super) fn commit(&self, draft: Option<NamedTempFile>) -> Result<()> {
        let name = &self.document.name;
        if let Some(draft) = draft {
            (draft.persist(real(&self.path))).with_context(|| format!("cannot write {name}"))?;
        } else if self.is_changed() {
            fs::remove_file(&self.path).with_context(|| format!("cannot remove {name}"))?;
            // This fails, as it should, unless the folder was there for this file alone.
            let _ = self.path.parent().map(fs::remove_dir);
        }
        Ok(())
    }

    fn write_beside(&self) -> io::Result<NamedTempFile> {
        let target = real(&self.path);
        let folder = target.parent().unwrap_or(Path::new("."));
        fs::create_dir_all(folder)?;
        // Opened by hand, so that a new file gets the usual mode and not a temporary file's.
        let mut file = tempfile::Builder::new().make_in(folder, |path| File::create_new(path))?;
        if let Ok(metadata) = fs::metadata(&target) {
            #[cfg(unix)]
            {
                use std::os::unix::fs::{MetadataExt, fchown};
                // Only root may give a file away, and anyone else's edit is rightly their own.
                let _ = fchown(&file, Some(metadata.uid()), Some(metadata.gid()));
            }
            file.as_file().set_permissions(metadata.permissions())?;
        }
        write!(file, "{}{}", self.bom, self.document.text)?;
        file.as_file().sync_all()?;
        Ok(file)
    }
}
