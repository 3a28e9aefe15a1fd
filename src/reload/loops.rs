//! Spots a server or build that changes its own watched files, and so would reload for ever.

use std::collections::{BTreeMap, BTreeSet};
use std::mem;
use std::time::{Duration, Instant};

/// A change during a start, or this soon after it, may have been made by that start.
const WINDOW: Duration = Duration::from_secs(2);
/// The same for a start that failed or was abandoned. A child that has exited cannot write.
const STOPPED_WINDOW: Duration = Duration::from_millis(600);
/// The starts in a row that must change one file, with no tool call between them.
const STREAK: u32 = 3;
/// The same for any files at all, which catches those that get a new name each time.
const ANY_FILE_STREAK: u32 = 10;

#[derive(Default)]
pub(super) struct LoopGuard {
    /// `None` while a start is under way.
    window_ends: Option<Instant>,
    came_up: bool,
    /// The files that have changed in the latest start's window.
    touched: BTreeSet<String>,
    streaks: BTreeMap<String, u32>,
    any_file_streak: u32,
    looping: BTreeSet<String>,
}

impl LoopGuard {
    pub(super) fn on_start(&mut self) {
        // A start that was cut short has not shown what the server would leave alone.
        if mem::take(&mut self.came_up) {
            self.streaks.retain(|file, _| self.touched.contains(file));
            self.looping.retain(|file| self.touched.contains(file));
            if self.touched.is_empty() {
                self.any_file_streak = 0;
            }
        }
        self.touched.clear();
        self.window_ends = None;
    }

    pub(super) fn on_server_up(&mut self, now: Instant) {
        self.came_up = true;
        self.window_ends = Some(now + WINDOW);
    }

    pub(super) fn on_start_stopped(&mut self, now: Instant) {
        self.window_ends = Some(now + STOPPED_WINDOW);
    }

    /// Changes with tool calls between them are edits, and no loop.
    pub(super) fn on_tool_call(&mut self) {
        self.streaks.clear();
        self.any_file_streak = 0;
    }

    /// Returns the files that are found to loop by this change.
    pub(super) fn on_change<'a>(&mut self, now: Instant, files: &'a [String]) -> Vec<&'a String> {
        if !self.is_in_window(now) {
            return Vec::new();
        }
        if self.touched.is_empty() {
            self.any_file_streak += 1;
        }
        let is_found = |file: &&String| {
            if !self.touched.insert((*file).clone()) {
                return false;
            }
            let streak = self.streaks.entry((*file).clone()).or_default();
            *streak += 1;
            (*streak >= STREAK || self.any_file_streak >= ANY_FILE_STREAK)
                && self.looping.insert((*file).clone())
        };
        files.iter().filter(is_found).collect()
    }

    /// Whether a change to `file` at this moment may have been made by the latest start.
    pub(super) fn is_looping(&self, now: Instant, file: &str) -> bool {
        self.looping.contains(file) && self.is_in_window(now)
    }

    pub(super) fn any_looping(&self) -> Option<&String> {
        self.looping.first()
    }

    fn is_in_window(&self, now: Instant) -> bool {
        self.window_ends.is_none_or(|end| now < end)
    }
}
