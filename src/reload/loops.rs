//! Spots a server or build that changes its own watched files, and so would reload for ever.
//!
//! A person's quick saves look the same at first. So a suspect's next reload waits for a pause, and
//! the file is blamed only if it changes with the start that follows the pause.

use std::collections::{BTreeMap, BTreeSet};
use std::mem;
use std::time::{Duration, Instant};

use crate::watch::{ChangedFile, WrittenBy};

/// A change during a start, or this soon after it, may have been made by that start.
const WINDOW: Duration = Duration::from_secs(2);
/// The window after a start that failed or was abandoned is shorter: a child that has exited cannot write.
const STOPPED_WINDOW: Duration = Duration::from_millis(600);
/// Only a change this close to a start is held against the server.
const WITH_START: Duration = Duration::from_millis(300);
pub(super) const SUSPECT_DELAY: Duration = Duration::from_secs(1);
/// The starts in a row that must change one file, with no tool call between them.
const STREAK: u32 = 3;
/// The starts in a row that must change any file, which catches those that get a new name each time.
const ANY_FILE_STREAK: u32 = 10;

#[derive(Default)]
pub(super) struct LoopGuard {
    /// `None` while a start is under way.
    window_ends: Option<Instant>,
    /// When the latest start came up or was stopped.
    ended: Option<Instant>,
    came_up: bool,
    last_change: Option<Instant>,
    /// Nothing had changed for [`SUSPECT_DELAY`] when the latest start began.
    followed_pause: bool,
    /// The files that have changed in the latest start's window.
    touched: BTreeSet<String>,
    streaks: BTreeMap<String, u32>,
    any_file_streak: u32,
    /// The files that reload only for a request, each with whether it is blamed.
    looping: BTreeMap<String, bool>,
}

/// What a change is taken for.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum ChangeKind {
    /// Only a request reloads for it.
    Looping,
    /// It reloads after a pause, to see whether the next start changes it again.
    Untested,
    /// An edit whose reload waits for a pause.
    Suspect,
    Edit,
}

/// What has just been found out about a file.
pub(super) enum Finding {
    Deferred,
    Blamed,
}

impl LoopGuard {
    pub(super) fn on_start(&mut self, now: Instant) {
        // A start that was cut short has not shown what the server would leave alone.
        if mem::take(&mut self.came_up) {
            self.streaks.retain(|file, _| self.touched.contains(file));
            self.looping.retain(|file, _| self.touched.contains(file));
            if self.touched.is_empty() {
                self.any_file_streak = 0;
            }
        }
        self.followed_pause = self.last_change.is_some_and(|at| now - at >= SUSPECT_DELAY);
        self.touched.clear();
        self.window_ends = None;
    }

    pub(super) fn on_server_up(&mut self, now: Instant) {
        self.came_up = true;
        (self.ended, self.window_ends) = (Some(now), Some(now + WINDOW));
    }

    pub(super) fn on_start_stopped(&mut self, now: Instant) {
        (self.ended, self.window_ends) = (Some(now), Some(now + STOPPED_WINDOW));
    }

    /// Changes with tool calls between them are edits, and no loop.
    pub(super) fn on_tool_call(&mut self) {
        self.streaks.clear();
        self.any_file_streak = 0;
    }

    pub(super) fn on_change(
        &mut self,
        now: Instant,
        file: &ChangedFile,
    ) -> (ChangeKind, Option<Finding>) {
        self.last_change = Some(now);
        if file.writer == WrittenBy::Other || self.window_ends.is_some_and(|end| end <= now) {
            return (ChangeKind::Edit, None);
        }
        if self.touched.is_empty() {
            self.any_file_streak += 1;
        }
        let streak = self.streaks.entry(file.name.clone()).or_default();
        *streak += u32::from(self.touched.insert(file.name.clone()));
        let was_blamed = self.looping.get(&file.name).copied();
        let is_tested = file.writer == WrittenBy::Server || self.followed_pause;
        if was_blamed.is_none() && self.any_file_streak < ANY_FILE_STREAK {
            match *streak {
                STREAK.. if is_tested => {}
                STREAK.. => return (ChangeKind::Untested, None),
                streak if streak == STREAK - 1 => return (ChangeKind::Suspect, None),
                _ => return (ChangeKind::Edit, None),
            }
        }
        let came_with_start =
            self.window_ends.is_none() || self.ended.is_some_and(|at| now - at < WITH_START);
        let is_repeat = *streak >= STREAK || was_blamed.is_some();
        let has_evidence =
            file.writer == WrittenBy::Server || (is_tested && came_with_start && is_repeat);
        self.looping
            .insert(file.name.clone(), has_evidence || was_blamed == Some(true));
        let finding = match (was_blamed, has_evidence) {
            (None | Some(false), true) => Some(Finding::Blamed),
            (None, false) => Some(Finding::Deferred),
            (Some(_), _) => None,
        };
        (ChangeKind::Looping, finding)
    }

    pub(super) fn any_blamed(&self) -> Option<&String> {
        self.looping
            .iter()
            .find_map(|(file, is_blamed)| is_blamed.then_some(file))
    }
}
