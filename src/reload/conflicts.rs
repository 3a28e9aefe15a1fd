//! Decides whether a new server can run beside the older ones, from what those are seen to hold.
//!
//! A wrong "no" after a failed start costs the old server, so it takes evidence that the new one
//! reached for one of those very things.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use crate::process::Holdings;
use crate::text::Words;

/// How systems and runtimes spell `EADDRINUSE`, and the errors for a lock that is taken.
const ADDRESS_ERRORS: [&str; 6] = [
    "addrinuse",
    "address already in use",
    "address in use",
    "only one usage of each socket address",
    // Windows words it in the user's language.
    "errno 10048",
    "error 10048",
];
const LOCK_ERRORS: [&str; 5] = [
    "resource temporarily unavailable",
    "wouldblock",
    "database is locked",
    "sqlite_busy",
    "used by another process",
];
/// A failure whose output has none of these words is not about a port or a lock.
const CONFLICT_WORDS: Words =
    Words("port listen bind address socket lock locked already running busy");
/// Ports from here up are those that the system hands out.
const FIRST_EPHEMERAL_PORT: u16 = 32768;

/// When, in an attempt, the servers are looked at.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Moment {
    BeforeStart,
    /// The new server is slow to answer.
    Starting,
    Failed,
    /// It has answered its handshake. All that is asked is whether its data is [`Data::Unknown`].
    Answered,
    /// It has been told the session, and has settled.
    Proved,
    /// The old server has exited since.
    OldIsGone,
}

/// What the reports say of a new server's data, once it has proved itself.
#[derive(Debug, Default, PartialEq)]
pub(crate) enum Data {
    /// Neither it nor an older server has touched any.
    #[default]
    None,
    /// It gives no complete report.
    Unknown,
    /// An older server's exit could change some, and none has changed so far.
    Shared,
    /// This has changed since it was used.
    Changed(PathBuf),
}

/// One look at what the servers hold.
#[derive(Default)]
pub(crate) struct Inspection {
    pub(crate) serving: Holdings,
    pub(crate) stopping: Holdings,
    pub(crate) new: Holdings,
    /// The new server has opened a file that an older one has locked, or has failed on its lock file.
    pub(crate) was_lock_opened: bool,
    pub(crate) data: Data,
}

/// What a new server has to get along with.
#[derive(Default)]
pub(super) struct Rivals {
    pub(super) held: Holdings,
    was_lock_opened: bool,
}

impl Rivals {
    pub(super) fn add(&mut self, inspection: &Inspection) {
        self.held.add(inspection.serving.clone());
        self.held.add(inspection.stopping.clone());
        self.was_lock_opened |= inspection.was_lock_opened;
    }

    /// Whether a server that has printed `output`, and is not up, has met one of their ports or locks.
    pub(super) fn are_in_the_way(&self, output: &str) -> bool {
        let has_address = !(self.held.ports.is_empty() && self.held.sockets.is_empty());
        let may_have_lock = !(self.held.locks.is_empty() && Holdings::SEES_LOCKS);
        self.was_lock_opened
            || (has_address && has_error(output, &ADDRESS_ERRORS))
            || (may_have_lock && has_error(output, &LOCK_ERRORS))
    }

    /// Whether the last line of a server that has exited names one of their ports, files or pids.
    pub(super) fn are_blamed(&self, output: &str) -> bool {
        let last_line = messages(output).last().unwrap_or_default();
        let numbers = || {
            last_line
                .split(|c: char| !c.is_alphanumeric())
                .filter_map(|it| it.parse::<u32>().ok())
        };
        let mut files = self.held.sockets.iter().chain(&self.held.locks);
        numbers().any(|number| {
            self.held
                .ports
                .iter()
                .any(|port| u32::from(*port) == number)
        }) || files.any(|file| names(last_line, file))
            || (last_line.to_lowercase().contains("pid")
                && numbers().any(|it| self.held.pids.contains(&it)))
    }
}

/// Whether a new server that is up lacks something that the serving one holds, and so has to be
/// started again alone. `earlier_ports` are those of the server before the serving one.
pub(super) fn lacks_holdings(inspection: &Inspection, earlier_ports: &BTreeSet<u16>) -> bool {
    let (old, new) = (&inspection.serving, &inspection.new);
    // Each start gets another port. Without that record, a new port may be a fallback.
    let ports_vary = !earlier_ports.is_empty()
        && old
            .ports
            .iter()
            .all(|port| *port >= FIRST_EPHEMERAL_PORT && !earlier_ports.contains(port));
    let lacks_ports = if ports_vary {
        new.ports.len() < old.ports.len()
    } else {
        !old.ports.is_subset(&new.ports)
    };
    // As many files under other names are each process's own, as with tsx's socket.
    let has_fewer = |new: &BTreeSet<PathBuf>, old: &BTreeSet<PathBuf>| new.len() < old.len();
    lacks_ports || has_fewer(&new.sockets, &old.sockets) || has_fewer(&new.locks, &old.locks)
}

/// Whether a port or a lock may be why a server failed, though nothing proves it.
pub(super) fn may_be_conflict(output: &str) -> bool {
    let output = output.to_lowercase();
    let mut words = messages(&output).flat_map(|line| line.split(|c: char| !c.is_alphanumeric()));
    output.is_empty() || words.any(|word| CONFLICT_WORDS.has(word))
}

/// Whether `output` has a stack frame of Python or JavaScript.
pub(super) fn has_traceback(output: &str) -> bool {
    let is_frame = |line: &str| line.starts_with("File \"") || line.starts_with("at ");
    output
        .lines()
        .any(|line| line.starts_with(' ') && is_frame(line.trim_start()))
}

/// Whether `line` has the path of `file`, or its name if that is more than a plain word.
fn names(line: &str, file: &Path) -> bool {
    let name = file.file_name().unwrap_or_default().to_string_lossy();
    line.contains(&*file.to_string_lossy()) || (name.contains('.') && line.contains(&*name))
}

pub(super) fn has_address_error(output: &str) -> bool {
    has_error(output, &ADDRESS_ERRORS)
}

fn has_error(output: &str, errors: &[&str]) -> bool {
    messages(&output.to_lowercase()).any(|line| errors.iter().any(|error| line.contains(error)))
}

/// The lines of `output`, less the source code that a traceback quotes.
fn messages(output: &str) -> impl Iterator<Item = &str> {
    let mut lines = output.lines().peekable();
    let mut in_python_frame = false;
    std::iter::from_fn(move || {
        loop {
            let line = lines.next()?;
            let opens_frame = line.trim_start().to_lowercase().starts_with("file \"");
            in_python_frame = opens_frame || (in_python_frame && line.starts_with(' '));
            let is_underlined = lines.peek().is_some_and(|next| is_underline(next));
            if !(in_python_frame || is_underlined || has_line_number(line)) {
                return Some(line);
            }
        }
    })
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

#[cfg(test)]
mod tests {
    use super::*;

    fn on_ports(ports: &[u16]) -> Holdings {
        Holdings {
            pids: [4188].into(),
            ports: ports.iter().copied().collect(),
            ..Holdings::default()
        }
    }

    fn is_conflict(ports: &[u16], output: &str) -> bool {
        let rivals = Rivals {
            held: on_ports(ports),
            was_lock_opened: false,
        };
        rivals.are_in_the_way(output) || rivals.are_blamed(output)
    }

    #[test]
    fn a_failure_is_a_conflict_only_over_what_is_held() {
        for output in [
            "Error: listen EADDRINUSE: address already in use :::8080\n\nNode.js v20",
            "  File \"s.py\", line 3\n    bind(a)\n    ^^^^^^^\nOSError: [Errno 98] Address already in use",
            "Error: Os { code: 98, kind: AddrInUse }",
            "ERROR: [Errno 10048] error while attempting to bind\nINFO: Application shutdown complete.",
            "OSError: [WinError 10048] Normalerweise darf jede Socketadresse",
            "cannot serve on :8080",
        ] {
            assert!(is_conflict(&[8080], output), "{output}");
            assert!(!is_conflict(&[], output), "{output}");
        }
        assert!(is_conflict(&[], "already running as pid 4188"));
    }

    #[test]
    fn a_broken_edit_is_none() {
        for output in [
            "",
            "Error: Tool check_port is already registered",
            "Starting on port 8080\nRuntimeError: no config",
            "  File \"s.py\", line 3\n    retry('address already in use', 8080\nSyntaxError: '(' was never closed",
            "> 12 | log('EADDRINUSE'\nerror: expected )",
            "if (e.code === 'EADDRINUSE' {\n  ^\nSyntaxError: Unexpected token '{'",
        ] {
            assert!(!is_conflict(&[8080], output), "{output}");
        }
    }

    #[test]
    fn a_server_that_is_up_must_have_the_same_ports_unless_they_vary() {
        let lacks = |earlier: &[u16], old: &[u16], new: &[u16]| {
            let inspection = Inspection {
                serving: on_ports(old),
                new: on_ports(new),
                ..Inspection::default()
            };
            lacks_holdings(&inspection, &on_ports(earlier).ports)
        };
        assert!(
            lacks(&[], &[8080], &[])
                && lacks(&[8079], &[8080], &[8081])
                && lacks(&[], &[40_000], &[41_000])
        );
        assert!(lacks(&[40_000], &[40_000], &[41_000]));
        assert!(!lacks(&[], &[], &[8080]) && !lacks(&[], &[8080], &[8080]));
        assert!(!lacks(&[39_000], &[40_000], &[41_000]));
    }
}
