//! Reads a config file, and replaces it atomically with its mode, owner, links and BOM kept.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use tempfile::NamedTempFile;

use super::json::Document;
use crate::hint::Hinted;

const BOM: &str = "\u{feff}";

pub(super) struct ConfigFile {
    pub(super) document: Document,
    path: PathBuf,
    bom: &'static str,
    /// The document before any edit.
    original: String,
    /// The document that stands for a missing or empty file.
    blank: &'static str,
}

/// A write that has been made ready, so that little is left that can fail.
pub(super) enum Staged {
    Keep,
    Replace(NamedTempFile, PathBuf),
    Remove(PathBuf),
}

impl ConfigFile {
    pub(super) fn read(path: PathBuf, blank: &'static str) -> Result<Self> {
        let name = path.display().to_string();
        let content = match fs::read_to_string(&path) {
            Ok(content) => content,
            Err(error) if error.kind() == ErrorKind::NotFound && !path.is_symlink() => {
                String::new()
            }
            Err(error) if error.kind() == ErrorKind::InvalidData => {
                let hint = "nothing was changed; save it as UTF-8 and run this again";
                return Err(Hinted::new(format!("{name} is not UTF-8 text"), hint).into());
            }
            Err(error) => return Err(error).context(format!("cannot read {name}")),
        };
        let bom = if content.starts_with(BOM) { BOM } else { "" };
        let text = match &content[bom.len()..] {
            text if text.trim().is_empty() => blank.to_owned(),
            text => text.to_owned(),
        };
        let original = text.clone();
        let document = Document { name, text };
        document.root()?;
        Ok(Self {
            document,
            path,
            bom,
            original,
            blank,
        })
    }

    pub(super) fn exists(&self) -> bool {
        self.path.exists()
    }

    pub(super) fn stage(self) -> Result<Staged> {
        if self.document.text == self.original {
            Ok(Staged::Keep)
        } else if self.document.text == self.blank && !self.path.is_symlink() {
            Ok(Staged::Remove(self.path))
        } else {
            self.write_beside()
                .with_context(|| format!("cannot write {}", self.document.name))
        }
    }

    fn write_beside(&self) -> io::Result<Staged> {
        let target = fs::canonicalize(&self.path).unwrap_or_else(|_| self.path.clone());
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
        Ok(Staged::Replace(file, target))
    }
}

impl Staged {
    pub(super) fn commit(self) -> Result<()> {
        match self {
            Self::Keep => {}
            Self::Replace(file, path) => {
                file.persist(&path)
                    .with_context(|| format!("cannot write {}", path.display()))?;
            }
            Self::Remove(path) => {
                fs::remove_file(&path)
                    .with_context(|| format!("cannot remove {}", path.display()))?;
                // This fails, as it should, unless the folder was there for this file alone.
                let _ = path.parent().map(fs::remove_dir);
            }
        }
        Ok(())
    }
}
