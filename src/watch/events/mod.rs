//! The operating system's file events, reduced to hints of where to look.
//!
//! On Linux they are read from inotify on the main loop, which is what makes freshness exact.
//! Elsewhere they come from `notify`, a moment late.

#[cfg(target_os = "linux")]
mod inotify;
#[cfg(any(test, debug_assertions, not(target_os = "linux")))]
mod portable;
mod source;

use std::path::Path;
use std::task::{Context, Poll};

#[cfg(target_os = "linux")]
use inotify::Inotify as Native;
#[cfg(not(target_os = "linux"))]
use portable::Portable as Native;
use source::{EventSource, Hints};
pub(super) use source::{Extent, Hint};

/// The default has no events at all.
#[derive(Default)]
pub(super) struct Events {
    source: Option<Box<dyn EventSource>>,
    /// Why some changes send no event.
    pub(super) gap: Option<String>,
}

impl Events {
    /// In a debug build, `MCP_RELOAD_FILE_EVENTS` lets tests pick other systems' events on Linux.
    pub(super) fn of_this_system() -> Self {
        #[cfg(debug_assertions)]
        match std::env::var("MCP_RELOAD_FILE_EVENTS").as_deref() {
            Ok("portable") => return Self::portable(),
            Ok("late") => return Self::from(portable::Portable::late()),
            Ok("none") => return Self::default(),
            _ => {}
        }
        Self::native()
    }

    pub(super) fn native() -> Self {
        Self::from(Native::new())
    }

    #[cfg(any(test, debug_assertions))]
    pub(super) fn portable() -> Self {
        Self::from(portable::Portable::new())
    }

    fn from(source: Result<impl EventSource + 'static, String>) -> Self {
        let mut events = Self::default();
        match source {
            Ok(source) => events.source = Some(Box::new(source)),
            Err(gap) => events.gap = Some(gap),
        }
        events
    }

    /// Whether every write in a watched folder sends an event, if perhaps late.
    pub(super) fn are_whole(&self) -> bool {
        self.source.is_some() && self.gap.is_none()
    }

    pub(super) fn are_synchronous(&self) -> bool {
        self.source.as_ref().is_some_and(|it| it.is_synchronous())
    }

    /// Whether the hints can be looked into without getting in the way of a save.
    pub(super) fn have_settled(&self) -> bool {
        self.source.as_ref().is_none_or(|it| it.has_settled())
    }

    /// Asks for hints about the entries of `folder`.
    pub(super) fn watch(&mut self, folder: &Path, extent: Extent) {
        if let Some(Err(gap)) = self.source.as_mut().map(|it| it.watch(folder, extent)) {
            self.gap = Some(gap);
        }
    }

    pub(super) fn unwatch(&mut self, folder: &Path) {
        self.source.iter_mut().for_each(|it| it.unwatch(folder));
    }

    /// Takes the hints that have arrived. Never blocks.
    pub(super) fn drain(&mut self) -> Hints {
        self.source
            .as_mut()
            .map(|it| it.drain())
            .unwrap_or_default()
    }

    /// Once this is ready, [`Self::drain`] must be called.
    pub(super) fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<()> {
        self.source
            .as_mut()
            .map_or(Poll::Pending, |it| it.poll_ready(context))
    }
}
