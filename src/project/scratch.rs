//! A project on disk for tests.

use std::ffi::OsString;
use std::fs;
use std::path::PathBuf;

use tempfile::TempDir;

use super::{Scope, WatchOptions};
use crate::files::paths;
use crate::text::Hinted;

pub(crate) struct Scratch {
    _folder: TempDir,
    pub(crate) root: PathBuf,
}

impl Scratch {
    /// Each of the space-separated `files` is created, with the folders above it.
    pub(crate) fn with(files: &str) -> Self {
        let folder = TempDir::new().unwrap();
        let root = paths::real(folder.path()).join("top");
        fs::create_dir(&root).unwrap();
        let scratch = Self {
            _folder: folder,
            root,
        };
        files
            .split_whitespace()
            .for_each(|file| scratch.write(file, ""));
        scratch
    }

    pub(crate) fn path(&self, relative: &str) -> PathBuf {
        self.root.join(relative)
    }

    pub(crate) fn write(&self, file: &str, text: &str) {
        let path = self.path(file);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }

    #[cfg(unix)]
    pub(crate) fn link(&self, link: &str, target: &str) {
        std::os::unix::fs::symlink(target, self.path(link)).unwrap();
    }

    /// The scope of `command`, run in the folder `cwd`.
    pub(crate) fn infer(
        &self,
        cwd: &str,
        command: &str,
        options: &WatchOptions,
    ) -> Result<Scope, Hinted> {
        let words = shlex::split(command).unwrap();
        let words: Vec<_> = words.into_iter().map(OsString::from).collect();
        Scope::infer(&words, &self.path(cwd), options)
    }
}
