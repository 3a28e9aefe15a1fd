//! A project on disk for tests.

use std::ffi::OsString;
use std::fs;
use std::path::PathBuf;

use tempfile::TempDir;

use super::{Scope, WatchOptions, project};

pub(super) struct Scratch {
    _folder: TempDir,
    pub(super) root: PathBuf,
}

impl Scratch {
    /// Each of the space-separated `files` is created, with the folders above it.
    pub(super) fn with(files: &str) -> Self {
        let folder = TempDir::new().unwrap();
        let root = project::real(folder.path()).join("top");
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

    pub(super) fn path(&self, relative: &str) -> PathBuf {
        self.root.join(relative)
    }

    pub(super) fn write(&self, file: &str, text: &str) {
        let path = self.path(file);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }

    #[cfg(unix)]
    pub(super) fn link(&self, link: &str, target: &str) {
        std::os::unix::fs::symlink(target, self.path(link)).unwrap();
    }

    /// The scope of `command`, run in the folder `cwd`.
    pub(super) fn infer(
        &self,
        cwd: &str,
        command: &str,
        options: &WatchOptions,
    ) -> anyhow::Result<Scope> {
        let words = shlex::split(command).unwrap();
        let words: Vec<_> = words.into_iter().map(OsString::from).collect();
        Scope::infer(&words, &self.path(cwd), options)
    }
}
