//! The operating system's file events, reduced to hints of where to look.
//!
//! On Linux they are read from inotify on the main loop, which is what makes freshness exact.
//! Elsewhere they come from `notify`, a moment late.

#[cfg(target_os = "linux")]
mod inotify;
#[cfg(any(test, debug_assertions, not(target_os = "linux")))]
mod portable;

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};
use std::task::{Context, Poll};

#[cfg(target_os = "linux")]
use inotify::Inotify as Native;
#[cfg(not(target_os = "linux"))]
use portable::Portable as Native;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Hint {
    /// It may have changed.
    Maybe,
    /// Its times or other attributes were set.
    #[cfg(target_os = "linux")]
    Attributes,
    /// It was written, created, renamed or removed.
    Written,
}

#[derive(Default)]
pub(super) struct Hints {
    pub(super) paths: BTreeMap<PathBuf, Hint>,
    /// Some events were dropped, so anything may have changed.
    pub(super) overflowed: bool,
}

impl Hints {
    fn add(&mut self, path: PathBuf, hint: Hint) {
        let known = self.paths.entry(path).or_insert(hint);
        *known = hint.max(*known);
    }
}

/// An error is the reason, for people, why some changes will send no event.
trait Source: Send {
    /// Whether a write's event can be read as soon as the write has returned.
    fn is_synchronous(&self) -> bool;
    /// Whether the saves that the waiting events tell of seem to be over.
    fn has_settled(&self) -> bool {
        true
    }
    fn watch(&mut self, folder: &Path) -> Result<(), String>;
    /// The same where the folders below `folder` are of no interest.
    fn watch_alone(&mut self, folder: &Path) -> Result<(), String> {
        self.watch(folder)
    }
    fn unwatch(&mut self, folder: &Path);
    fn follow(&mut self, path: &Path) -> Result<(), String>;
    fn unfollow(&mut self, path: &Path);
    fn drain(&mut self) -> Hints;
    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<()>;
}

#[derive(Default)]
pub(super) struct Events {
    source: Option<Box<dyn Source>>,
    /// Why some changes send no event.
    gap: Option<String>,
    /// Paths that stay watched and followed whatever a walk makes of them.
    pinned_files: HashSet<PathBuf>,
    pinned_folders: HashSet<PathBuf>,
}

impl Events {
    /// In a debug build, `MCP_RELOAD_FILE_EVENTS` lets tests pick other systems' events on Linux.
    pub(super) fn of_this_system() -> Self {
        #[cfg(debug_assertions)]
        match std::env::var("MCP_RELOAD_FILE_EVENTS").as_deref() {
            Ok("portable") => return Self::portable(),
            Ok("late") => return Self::from(portable::Portable::late()),
            Ok("none") => return Self::none(),
            _ => {}
        }
        Self::native()
    }

    pub(super) fn native() -> Self {
        Self::from(Native::new())
    }

    pub(super) fn none() -> Self {
        Self::default()
    }

    #[cfg(any(test, debug_assertions))]
    pub(super) fn portable() -> Self {
        Self::from(portable::Portable::new())
    }

    fn from(source: Result<impl Source + 'static, String>) -> Self {
        let mut events = Self::none();
        match source {
            Ok(source) => events.source = Some(Box::new(source)),
            Err(gap) => events.gap = Some(gap),
        }
        events
    }

    pub(super) fn gap(&self) -> Option<&str> {
        self.gap.as_deref()
    }

    /// Follows a file until [`Self::unpin`].
    pub(super) fn pin_file(&mut self, file: &Path) {
        self.pinned_files.insert(file.to_owned());
        self.follow(file);
    }

    /// Follows a folder and watches its entries until [`Self::unpin`].
    pub(super) fn pin_folder(&mut self, folder: &Path) {
        self.pinned_folders.insert(folder.to_owned());
        self.follow(folder);
        self.arm(|source| source.watch_alone(folder));
    }

    pub(super) fn is_pinned(&self, path: &Path) -> bool {
        self.pinned_files.contains(path) || self.pinned_folders.contains(path)
    }

    pub(super) fn unpin(&mut self, path: &Path) {
        self.pinned_files.remove(path);
        self.pinned_folders.remove(path);
    }

    pub(super) fn exist(&self) -> bool {
        self.source.is_some()
    }

    /// Whether every completed write can be learnt of from [`Self::drain`].
    pub(super) fn are_complete(&self) -> bool {
        self.gap.is_none()
            && self
                .source
                .as_ref()
                .is_some_and(|source| source.is_synchronous())
    }

    /// Whether the hints can be looked into without getting in the way of a save.
    pub(super) fn have_settled(&self) -> bool {
        self.source.as_ref().is_none_or(|it| it.has_settled())
    }

    /// Asks for hints about the entries of `folder`.
    pub(super) fn watch(&mut self, folder: &Path) {
        self.arm(|source| source.watch(folder));
    }

    pub(super) fn unwatch(&mut self, folder: &Path) {
        if !self.is_pinned(folder)
            && let Some(source) = &mut self.source
        {
            source.unwatch(folder);
        }
    }

    /// Asks for a hint when `path` changes or comes to mean another file, even if it is missing.
    pub(super) fn follow(&mut self, path: &Path) {
        self.arm(|source| source.follow(path));
    }

    pub(super) fn unfollow(&mut self, path: &Path) {
        if !self.is_pinned(path)
            && let Some(source) = &mut self.source
        {
            source.unfollow(path);
        }
    }

    fn arm(&mut self, action: impl FnOnce(&mut dyn Source) -> Result<(), String>) {
        if let Some(Err(gap)) = self.source.as_mut().map(|source| action(source.as_mut())) {
            self.gap = Some(gap);
        }
    }

    /// Takes the hints that have arrived. Never blocks.
    pub(super) fn drain(&mut self) -> Hints {
        self.source
            .as_mut()
            .map(|source| source.drain())
            .unwrap_or_default()
    }

    /// Once this is ready, [`Self::drain`] must be called.
    pub(super) fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<()> {
        self.source
            .as_mut()
            .map_or(Poll::Pending, |source| source.poll_ready(context))
    }
}
