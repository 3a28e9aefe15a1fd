//! One run's output, as a bounded list of whole lines.
//!
//! A cursor is the number of the next line. Numbers go on from one run of a process to the next.

mod place;
mod split;

use std::collections::{BTreeSet, VecDeque};
use std::fmt;
use std::time::SystemTime;

use regex::Regex;
use schemars::JsonSchema;
use serde::Serialize;
pub(super) use split::{Chunk, Splitter};

use super::pattern::Pattern;
use crate::text::shorten;

pub(super) const MAX_LINES: usize = 10_000;
const MAX_BYTES: usize = 8 << 20;
/// The lines of one reply, as JSON. A reply holds them twice, and must stay under 32 KB.
const REPLY_BYTES: usize = 14_000;
/// A line in a summary, which has to leave room for the others.
const BRIEF_BYTES: usize = 500;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum LogSource {
    Stdout,
    Stderr,
    System,
    Exit,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct LogLine {
    pub(super) number: u64,
    time: SystemTime,
    pub(super) source: LogSource,
    pub(super) text: String,
}

impl LogLine {
    fn size(&self) -> usize {
        size_of::<Self>() + self.text.capacity()
    }
}

impl fmt::Display for LogLine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let source = format!("{:?}", self.source).to_lowercase();
        let time = humantime::format_rfc3339_millis(self.time);
        write!(f, "[{time}] [{source}] {}", self.text)
    }
}

/// The answer of `get_process_logs`.
#[derive(Default, Serialize, JsonSchema)]
pub(super) struct LogPage {
    /// Lines of the form `[ISO time] [stdout] text`.
    pub(super) logs: Vec<String>,
    /// Pass it as `since` to get only what comes after these lines.
    pub(super) cursor: u64,
    /// Says what was left out, if anything was.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) hint: Option<String>,
}

#[derive(Default)]
pub(crate) struct Log {
    entries: VecDeque<LogLine>,
    /// What each stream has printed since its last newline: a prompt, or a progress bar.
    pub(super) unfinished: Vec<LogLine>,
    bytes: usize,
    /// The number of this run's first line.
    pub(super) first: u64,
    pub(super) cursor: u64,
}

impl Log {
    pub(super) fn starting_at(cursor: u64) -> Self {
        Self {
            first: cursor,
            cursor,
            ..Self::default()
        }
    }

    /// The whole lines from `cursor` on that are still kept.
    pub(super) fn lines_from(&self, cursor: u64) -> impl DoubleEndedIterator<Item = &LogLine> {
        let skipped = self.entries.partition_point(|entry| entry.number < cursor);
        self.entries.range(skipped..)
    }

    /// The last whole line that the process itself printed.
    pub(super) fn last_printed(&self) -> Option<&LogLine> {
        let is_printed =
            |entry: &&LogLine| matches!(entry.source, LogSource::Stdout | LogSource::Stderr);
        self.entries.iter().rfind(is_printed)
    }

    /// The entry that `text` would be if it were added now.
    pub(super) fn entry(&self, source: LogSource, text: &str) -> LogLine {
        LogLine {
            number: self.cursor,
            time: SystemTime::now(),
            source,
            text: text.to_owned(),
        }
    }

    pub(super) fn push(&mut self, source: LogSource, text: &str) {
        let entry = self.entry(source, text);
        self.set_unfinished(source, None);
        self.cursor += 1;
        self.bytes += entry.size();
        while (self.entries.len() >= MAX_LINES || self.bytes > MAX_BYTES)
            && let Some(oldest) = self.entries.pop_front()
        {
            self.bytes -= oldest.size();
        }
        self.entries.push_back(entry);
    }

    pub(super) fn set_unfinished(&mut self, source: LogSource, text: Option<&str>) {
        self.unfinished.retain(|entry| entry.source != source);
        let entry = text.map(|text| self.entry(source, text));
        self.unfinished.extend(entry);
    }

    /// The `last` lines `since` a cursor that match `grep`. From a cursor alone this pages forward;
    /// otherwise it gives the newest lines that fit.
    pub(super) fn page(
        &self,
        since: Option<u64>,
        last: Option<usize>,
        grep: Option<&Regex>,
    ) -> LogPage {
        let from = since.unwrap_or(0).max(self.first);
        let mut wanted = Vec::from_iter(self.since(from));
        wanted.retain(|entry| grep.is_none_or(|grep| grep.is_match(&entry.text)));
        let mut earlier = (self.cursor - self.entries.len() as u64).saturating_sub(from);
        if let Some(surplus) = last.and_then(|last| wanted.len().checked_sub(last)) {
            (wanted, earlier) = (wanted.split_off(surplus), 0);
        }
        let (lines, mut cursor, mut later) =
            (wanted.iter().map(ToString::to_string), self.cursor, 0);
        let logs;
        if since.is_some() && last.is_none() {
            logs = fitting(lines, json_size);
            cursor = wanted
                .get(logs.len())
                .map_or(cursor, |it| it.number.min(cursor));
            later = wanted.len() - logs.len();
        } else {
            logs = last_fitting(lines, json_size);
            earlier += (wanted.len() - logs.len()) as u64;
        }
        let hint = match (earlier, later) {
            (0, 0) => None,
            (_, 0) => Some(format!(
                "{earlier} earlier lines are not shown; use since or grep."
            )),
            (0, _) => Some(format!("{later} more lines follow this cursor.")),
            _ => Some(format!(
                "{earlier} earlier lines are no longer kept, and {later} more follow this cursor."
            )),
        };
        LogPage { logs, cursor, hint }
    }

    /// The last ten lines from `since` on.
    pub(super) fn tail(&self, since: u64) -> Vec<String> {
        let lines = Vec::from_iter(self.since(since).rev().take(10));
        last_fitting(lines.into_iter().rev().map(brief), summary_size)
    }

    /// The last ten lines, after those around `cause` and around whatever reads as an error.
    pub(super) fn tail_with_errors(&self, since: u64, cause: Option<&LogLine>) -> Vec<String> {
        static ERROR: Pattern =
            Pattern::new(r"(?i-u:error|exception|fatal|panic|\bfailed\b|in use\b)|⨯|✖");
        let lines: Vec<_> = self.since(since).collect();
        let around = |at: usize| at.saturating_sub(3)..(at + 7).min(lines.len());
        let cause_at =
            cause.and_then(|cause| lines.iter().position(|line| line.number == cause.number));
        let errors = (lines.len().saturating_sub(200)..lines.len())
            .filter(|&at| lines[at].source != LogSource::System && ERROR.is_match(&lines[at].text));
        let mut chosen: BTreeSet<_> = (lines.len().saturating_sub(10)..lines.len()).collect();
        let mut room = REPLY_BYTES / 2;
        for at in cause_at.into_iter().chain(errors).flat_map(around) {
            if chosen.len() < 40
                && !chosen.contains(&at)
                && let Some(left) = room.checked_sub(summary_size(&brief(lines[at])))
            {
                room = left;
                chosen.insert(at);
            }
        }
        // A flood can push the line out of the log before it is reported.
        let evicted = cause.filter(|cause| cause_at.is_none() && cause.number >= since);
        let chosen = chosen.into_iter().map(|at| lines[at]);
        last_fitting(evicted.into_iter().chain(chosen).map(brief), summary_size)
    }

    /// [`Self::lines_from`], and then the unfinished ones.
    pub(super) fn since(&self, cursor: u64) -> impl DoubleEndedIterator<Item = &LogLine> {
        self.lines_from(cursor).chain(&self.unfinished)
    }
}

fn brief(entry: &LogLine) -> String {
    shorten(&entry.to_string(), BRIEF_BYTES)
}

fn json_size(line: &str) -> usize {
    serde_json::Value::from(line).to_string().len() + 1
}

/// The mean of a line's two sizes in a summary, whose text copy is JSON inside a JSON string.
fn summary_size(line: &str) -> usize {
    let quoted = serde_json::Value::from(line).to_string();
    quoted.len().midpoint(json_size(&quoted))
}

/// As many of `lines` as one reply has room for.
fn fitting(lines: impl Iterator<Item = String>, size: fn(&str) -> usize) -> Vec<String> {
    let mut used = 0;
    let fits = |line: &String| {
        used += size(line);
        used <= REPLY_BYTES
    };
    lines.take_while(fits).collect()
}

/// As many of the last of `lines` as one reply has room for.
fn last_fitting(
    lines: impl DoubleEndedIterator<Item = String>,
    size: fn(&str) -> usize,
) -> Vec<String> {
    fitting(lines.rev(), size).into_iter().rev().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn log_of(lines: impl IntoIterator<Item = String>) -> Log {
        let mut log = Log::starting_at(0);
        for line in lines {
            log.push(LogSource::Stdout, &line);
        }
        log
    }

    #[test]
    fn both_limits_hold() {
        let short = log_of((0..30_000).map(|n| n.to_string()));
        assert_eq!(short.entries.len(), MAX_LINES);
        let long = log_of((0..5_000).map(|_| "x".repeat(5_000)));
        assert!(long.entries.iter().map(LogLine::size).sum::<usize>() <= MAX_BYTES);
        assert!(long.entries.len() > 1_600);
    }

    #[test]
    fn paging_from_a_cursor_gives_every_line_once() {
        let log = log_of((0..2_000).map(|n| format!("line {n}")));
        let (mut seen, mut cursor) = (Vec::new(), 0);
        while cursor < log.cursor {
            let page = log.page(Some(cursor), None, None);
            cursor = page.cursor;
            seen.extend(page.logs);
            let later = Some(2_000 - seen.len()).filter(|count| *count > 0);
            assert_eq!(
                page.hint,
                later.map(|it| format!("{it} more lines follow this cursor."))
            );
        }
        let in_order = |(n, line): (usize, &String)| line.ends_with(&format!(" line {n}"));
        assert!(seen.iter().enumerate().all(in_order));
    }

    #[test]
    fn a_page_counts_the_lines_that_it_leaves_out() {
        let page = log_of((0..12_000).map(|n| n.to_string())).page(None, None, None);
        let earlier = format!("{} earlier lines", 12_000 - page.logs.len());
        assert!(page.hint.unwrap().starts_with(&earlier));
        assert!(page.logs.last().unwrap().ends_with("[stdout] 11999"));
    }

    #[test]
    fn an_error_is_shown_though_other_lines_follow_it() {
        let noise = || (0..50).map(|n| format!("noise {n}"));
        let log = log_of(noise().chain(["TypeError: x".into()]).chain(noise()));
        let lines = log.tail_with_errors(0, None);
        assert!(lines[3].ends_with("TypeError: x"), "{lines:#?}");
        assert!(lines.last().unwrap().ends_with("noise 49"));
    }
}
