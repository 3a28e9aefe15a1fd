//! One run's output, as a bounded list of whole lines.
//!
//! A cursor is the number of the next line. Numbers go on from one run of a process to the next.

mod place;
mod split;

use std::collections::{BTreeSet, VecDeque};
use std::fmt;
use std::sync::LazyLock;
use std::time::SystemTime;

use regex::Regex;
pub(super) use split::{Chunk, Splitter};

use super::pattern::built_in;
use crate::text::shorten;

pub(super) const MAX_LINES: usize = 10_000;
const MAX_BYTES: usize = 8 << 20;
/// The lines of one reply, as JSON. A reply holds them twice, and must stay under 32 KB.
const REPLY_BYTES: usize = 14_000;
/// A line in a summary, which has to leave room for the others.
const BRIEF_BYTES: usize = 500;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Source {
    Stdout,
    Stderr,
    System,
    Exit,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct LogLine {
    pub(super) number: u64,
    time: SystemTime,
    pub(super) source: Source,
    pub(super) text: String,
}

impl LogLine {
    fn size(&self) -> usize {
        size_of::<Self>() + self.text.capacity()
    }
}

impl fmt::Display for LogLine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let source = match self.source {
            Source::Stdout => "stdout",
            Source::Stderr => "stderr",
            Source::System => "system",
            Source::Exit => "exit",
        };
        let time = humantime::format_rfc3339_millis(self.time);
        write!(f, "[{time}] [{source}] {}", self.text)
    }
}

/// Which lines a reader wants.
#[derive(Default)]
pub(super) struct Query {
    pub(super) since: Option<u64>,
    pub(super) last: Option<usize>,
    pub(super) grep: Option<Regex>,
}

#[derive(Default)]
pub(super) struct LogSlice {
    pub(super) lines: Vec<String>,
    pub(super) cursor: u64,
    /// Lines before this page that were asked for, and did not fit or are no longer kept.
    pub(super) earlier: u64,
    /// Lines after this page that did not fit.
    pub(super) later: u64,
}

pub(crate) struct Log {
    entries: VecDeque<LogLine>,
    /// What each stream has printed since its last newline: a prompt, or a progress bar.
    unfinished: Vec<LogLine>,
    bytes: usize,
    first: u64,
    cursor: u64,
}

impl Log {
    pub(super) fn starting_at(cursor: u64) -> Self {
        Self {
            entries: VecDeque::new(),
            unfinished: Vec::new(),
            bytes: 0,
            first: cursor,
            cursor,
        }
    }

    pub(super) fn cursor(&self) -> u64 {
        self.cursor
    }

    /// The number of this run's first line.
    pub(super) fn first(&self) -> u64 {
        self.first
    }

    /// The whole lines from `cursor` on that are still kept.
    pub(super) fn lines_from(&self, cursor: u64) -> impl DoubleEndedIterator<Item = &LogLine> {
        let skipped = self.entries.partition_point(|entry| entry.number < cursor);
        self.entries.range(skipped..)
    }

    /// The last whole line that the process itself printed.
    pub(super) fn last_printed(&self) -> Option<&LogLine> {
        let is_printed = |entry: &&LogLine| matches!(entry.source, Source::Stdout | Source::Stderr);
        self.entries.iter().rfind(is_printed)
    }

    /// The last thing printed, if it has no newline.
    pub(super) fn unfinished_text(&self) -> Option<&str> {
        self.unfinished.last().map(|entry| entry.text.as_str())
    }

    /// Whether `cursor` was given out during this run, not an earlier one.
    pub(super) fn covers(&self, cursor: u64) -> bool {
        cursor > self.first
    }

    /// The entry that `text` would be if it were added now.
    pub(super) fn entry(&self, source: Source, text: &str) -> LogLine {
        LogLine {
            number: self.cursor,
            time: SystemTime::now(),
            source,
            text: text.to_owned(),
        }
    }

    pub(super) fn push(&mut self, source: Source, text: &str) {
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

    pub(super) fn set_unfinished(&mut self, source: Source, text: Option<&str>) {
        self.unfinished.retain(|entry| entry.source != source);
        let entry = text.map(|text| self.entry(source, text));
        self.unfinished.extend(entry);
    }

    pub(super) fn last_text(&self) -> Option<&str> {
        self.since(0).next_back().map(|entry| entry.text.as_str())
    }

    /// From a cursor this pages forward; otherwise it gives the newest lines that fit.
    pub(super) fn page(&self, query: &Query) -> LogSlice {
        let since = query.since.unwrap_or(0).max(self.first);
        let grep = query.grep.as_ref();
        let mut wanted: Vec<_> = self
            .since(since)
            .filter(|entry| grep.is_none_or(|grep| grep.is_match(&entry.text)))
            .collect();
        let oldest = self.cursor - self.entries.len() as u64;
        let mut page = LogSlice {
            cursor: self.cursor,
            earlier: oldest.saturating_sub(since),
            ..LogSlice::default()
        };
        if let Some(last) = query.last.filter(|&last| last <= wanted.len()) {
            wanted.drain(..wanted.len() - last);
            page.earlier = 0;
        }
        if query.since.is_some() && query.last.is_none() {
            page.lines = fitting(wanted.iter().map(ToString::to_string), json_size);
            if let Some(next) = wanted.get(page.lines.len()) {
                page.cursor = next.number.min(self.cursor);
            }
            page.later = (wanted.len() - page.lines.len()) as u64;
        } else {
            page.lines = fitting(wanted.iter().rev().map(ToString::to_string), json_size);
            page.lines.reverse();
            page.earlier += (wanted.len() - page.lines.len()) as u64;
        }
        page
    }

    /// The last ten lines from `since` on.
    pub(super) fn tail(&self, since: u64) -> Vec<String> {
        let mut lines = fitting(self.since(since).rev().take(10).map(brief), summary_size);
        lines.reverse();
        lines
    }

    /// The last ten lines, after those around `cause` and around whatever reads as an error.
    pub(super) fn tail_with_errors(&self, since: u64, cause: Option<&LogLine>) -> Vec<String> {
        static ERROR: LazyLock<Regex> = LazyLock::new(|| {
            built_in(r"(?i-u:error|exception|fatal|panic|\bfailed\b|in use\b)|⨯|✖")
        });
        let lines: Vec<_> = self.since(since).collect();
        let around = |at: usize| at.saturating_sub(3)..(at + 7).min(lines.len());
        let cause_at =
            cause.and_then(|cause| lines.iter().position(|line| line.number == cause.number));
        let errors = (lines.len().saturating_sub(200)..lines.len())
            .filter(|&at| lines[at].source != Source::System && ERROR.is_match(&lines[at].text));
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
        let all = evicted
            .into_iter()
            .chain(chosen.into_iter().map(|at| lines[at]));
        let mut lines = fitting(all.rev().map(brief), summary_size);
        lines.reverse();
        lines
    }

    fn since(&self, cursor: u64) -> impl DoubleEndedIterator<Item = &LogLine> {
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
    lines
        .take_while(|line| {
            used += size(line);
            used <= REPLY_BYTES
        })
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn log_of(lines: impl IntoIterator<Item = String>) -> Log {
        let mut log = Log::starting_at(0);
        for line in lines {
            log.push(Source::Stdout, &line);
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
        while cursor < log.cursor() {
            let page = log.page(&Query {
                since: Some(cursor),
                ..Query::default()
            });
            cursor = page.cursor;
            seen.extend(page.lines);
            assert_eq!(seen.len() as u64 + page.later, 2_000);
        }
        let in_order = |(n, line): (usize, &String)| line.ends_with(&format!(" line {n}"));
        assert!(seen.iter().enumerate().all(in_order));
    }

    #[test]
    fn a_page_counts_the_lines_that_it_leaves_out() {
        let page = log_of((0..12_000).map(|n| n.to_string())).page(&Query::default());
        assert_eq!(page.earlier + page.lines.len() as u64, 12_000);
        assert!(page.lines.last().unwrap().ends_with("[stdout] 11999"));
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
