//! The end of what a process has printed, and what it says about a failure.

/// Enough for a traceback or a few compiler errors, and well under what a client shows of an error.
const EXCERPT: usize = 4000;

#[derive(Default)]
pub(super) struct Tail(Vec<u8>);

impl Tail {
    pub(super) fn push(&mut self, bytes: &[u8]) {
        // Colour codes can take as much room as the text.
        let kept = 2 * EXCERPT;
        self.0
            .extend_from_slice(&bytes[bytes.len().saturating_sub(kept)..]);
        self.0.drain(..self.0.len().saturating_sub(kept));
    }

    /// The last lines, as plain text.
    pub(super) fn excerpt(&self) -> String {
        let text = anstream::adapter::strip_str(&String::from_utf8_lossy(&self.0)).to_string();
        let text = text.replace("\r\n", "\n").replace('\r', "\n");
        let text = text.trim_end().trim_start_matches('\n');
        if text.len() <= EXCERPT {
            return text.to_owned();
        }
        let end = &text[text.ceil_char_boundary(text.len() - EXCERPT)..];
        let whole_lines = end
            .split_once('\n')
            .map(|(_, rest)| rest)
            .filter(|rest| rest.len() > EXCERPT / 2);
        format!("…\n{}", whole_lines.unwrap_or(end))
    }

    /// `summary`, and then the last lines if there are any.
    pub(super) fn explain(&self, summary: &str) -> String {
        match self.excerpt() {
            excerpt if excerpt.is_empty() => summary.to_owned(),
            excerpt => format!("{summary}:\n{excerpt}"),
        }
    }

    /// Whether the process found a port or a lock taken. A false alarm costs the old child, so the
    /// words must be ones that an ordinary broken edit does not print.
    pub(super) fn shows_busy_resource(&self) -> bool {
        let text = String::from_utf8_lossy(&self.0).to_lowercase();
        // A syntax error quotes source code, which may be the code that handles a busy port.
        !text.contains("syntaxerror") && text.lines().any(is_busy_line)
    }
}

fn is_busy_line(line: &str) -> bool {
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

    fn tail(text: &str) -> Tail {
        let mut tail = Tail::default();
        tail.push(text.as_bytes());
        tail
    }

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
        ] {
            assert!(tail(line).shows_busy_resource(), "{line}");
        }
    }

    #[test]
    fn ordinary_failures_are_not_taken_for_them() {
        for line in [
            "    Blocking waiting for file lock on build directory",
            "RuntimeError: This event loop is already running",
            "error: Failed to parse `uv.lock`",
            "NameError: name 'lock' is not defined",
            "ImportError: cannot import name 'Lock' from 'support'",
            "ERROR: The symbol \"port\" has already been declared",
            "if (e.code === 'EADDRINUSE' {\n  ^\nSyntaxError: Unexpected token '{'",
        ] {
            assert!(!tail(line).shows_busy_resource(), "{line}");
        }
    }

    #[test]
    fn an_excerpt_is_the_last_whole_lines_without_colour() {
        let excerpt = tail(&format!(
            "{}\x1b[31mboom\x1b[0m\r\n",
            "é noise\n".repeat(5000)
        ))
        .excerpt();
        assert!(
            excerpt.starts_with("…\né noise\n") && excerpt.ends_with("\nboom"),
            "{excerpt}"
        );
        assert!(excerpt.len() <= EXCERPT + 4);
    }
}
