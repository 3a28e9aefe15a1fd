//! Tells from a server's stderr whether it found a port or a lock taken.
//!
//! A false alarm costs the old child, so the words must be ones that an ordinary broken edit does
//! not print, and the source code that a traceback quotes does not count.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use super::child::Server;

pub(super) struct Conflicts {
    always_stops_first: bool,
    /// The last crash was over a port or lock that an older server may still have held.
    caused_crash: bool,
    /// What the last good start printed, and so is no sign of a conflict.
    usual: ConflictLines,
}

impl Conflicts {
    pub(super) fn new(stop_first: bool) -> Self {
        Self {
            always_stops_first: stop_first,
            caused_crash: false,
            usual: ConflictLines::new(),
        }
    }

    pub(super) fn stops_first(&self) -> bool {
        self.always_stops_first || self.caused_crash
    }

    /// Whether `server` found a port or lock taken that another of the proxy's children may hold.
    pub(super) fn has_met_one(&self, server: &Server) -> bool {
        server.overlapped_at().is_some() && !lines_of(server).is_subset(&self.usual)
    }

    /// Some servers answer their handshake before they bind. Much later, it is another matter.
    pub(super) fn on_crash(&mut self, server: &Server, now: Instant, start_timeout: Duration) {
        let is_young = server
            .overlapped_at()
            .is_some_and(|at| now - at < start_timeout);
        self.caused_crash = is_young && self.has_met_one(server);
    }

    /// Returns whether stopping first has just been found to help, and is kept to from now on.
    pub(super) fn on_server_up(&mut self, server: &Server, stopped_first: bool) -> bool {
        let lines = lines_of(server);
        let is_learnt = stopped_first && !self.always_stops_first && lines.is_subset(&self.usual);
        self.always_stops_first |= is_learnt;
        (self.usual, self.caused_crash) = (lines, false);
        is_learnt
    }
}

fn lines_of(server: &Server) -> ConflictLines {
    conflict_lines(&server.child().output().excerpt())
}

/// The lines that speak of a busy port or lock, without their numbers, which differ between starts.
type ConflictLines = BTreeSet<String>;

fn conflict_lines(output: &str) -> ConflictLines {
    let output = output.to_lowercase();
    let mut lines = output.lines().peekable();
    let mut in_python_frame = false;
    let mut conflict_lines = ConflictLines::new();
    while let Some(line) = lines.next() {
        in_python_frame =
            line.trim_start().starts_with("file \"") || in_python_frame && line.starts_with(' ');
        let is_source = in_python_frame
            || has_line_number(line)
            || lines.peek().is_some_and(|next| is_underline(next));
        if !is_source && is_conflict(line) {
            conflict_lines.insert(line.replace(|c: char| c.is_ascii_digit(), ""));
        }
    }
    conflict_lines
}

/// As in `12 | let x = 1;`.
fn has_line_number(line: &str) -> bool {
    let margin = line
        .split_once(['|', '│'])
        .map(|(margin, _)| margin.trim_matches([' ', '>']));
    margin.is_some_and(|margin| margin.parse::<u32>().is_ok())
}

fn is_underline(line: &str) -> bool {
    line.contains('^') && line.chars().all(|c| matches!(c, '^' | '~' | ' ' | '\t'))
}

fn is_conflict(line: &str) -> bool {
    const BUSY: [&str; 15] = [
        "addrinuse",
        "address already in use",
        "address in use",
        "only one usage of each socket address",
        "database is locked",
        "sqlite_busy",
        "elocked",
        "blockingioerror",
        "resource temporarily unavailable",
        "wouldblock",
        "used by another process",
        "another instance",
        "instance is already running",
        "server is already running",
        "conflicting lock",
    ];
    const TAKEN: [&str; 6] = ["in use", "busy", "taken", "held", "another", "already"];
    const REFUSED: [&str; 7] = [
        "could not",
        "couldn't",
        "cannot",
        "can't",
        "unable to",
        "failed to",
        "timed out",
    ];
    const SEIZE: [&str; 8] = [
        "acquir", "obtain", "take", "get ", "set lock", "to lock", "not lock", "n't lock",
    ];
    let has_any = |phrases: &[&str]| phrases.iter().any(|phrase| line.contains(phrase));
    let has_word = |words: &[&str]| {
        line.split(|c: char| !c.is_alphanumeric())
            .any(|word| words.contains(&word))
    };
    has_any(&BUSY)
        || has_word(&["port", "lock", "locked"]) && has_any(&TAKEN) && !line.contains("declared")
        || has_word(&["lock", "flock"]) && has_any(&REFUSED) && has_any(&SEIZE)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn busy_ports_and_locks_are_recognised() {
        for line in [
            "Error: listen EADDRINUSE: address already in use :::3000",
            "OSError: [Errno 98] Address already in use",
            "Error: Os { code: 98, kind: AddrInUse, message: \"\" }",
            "Port 8080 is already in use",
            "sqlite3.OperationalError: database is locked",
            "BlockingIOError: [Errno 11] Resource temporarily unavailable",
            "IO Error: Could not set lock on file \"a.duckdb\"",
            "failed to acquire the lock on index.db",
            "Error: lock file is held by pid 12",
            "  File \"s.py\", line 3\n    bind(a)\n    ^^^^^^^\nOSError: Address already in use",
            "Error: it failed\n    at listen (net.js:1) {\n  code: 'EADDRINUSE',\n}",
        ] {
            assert!(!conflict_lines(line).is_empty(), "{line}");
        }
    }

    #[test]
    fn ordinary_failures_are_not_taken_for_them() {
        for line in [
            "    Blocking waiting for file lock on build directory",
            "RuntimeError: This event loop is already running",
            "error: Failed to parse `uv.lock`",
            "NameError: name 'lock' is not defined",
            "  File \"s.py\", line 3\n    RETRY = (BlockingIOError, Timeot)\nNameError: Timeot",
            "> 12 | log('port already in use'\nerror: expected )",
            "ImportError: cannot import name 'Lock' from 'support'",
            "ERROR: The symbol \"port\" has already been declared",
            "if (e.code === 'EADDRINUSE' {\n  ^\nSyntaxError: Unexpected token '{'",
        ] {
            assert!(conflict_lines(line).is_empty(), "{line}");
        }
    }
}
