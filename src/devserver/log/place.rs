//! Finds the file and line that an error is about, in the lines around its cause.

use std::sync::LazyLock;

use regex::Regex;

use super::{Log, LogLine};
use crate::devserver::pattern::Pattern;
use crate::text::shorten;

/// How many lines from the cause its place may be, behind the frames of libraries.
const REACH: u64 = 60;

impl Log {
    /// The text of `cause`, with the nearest place in the project that was printed along with it.
    pub(crate) fn quote(&self, cause: &LogLine) -> String {
        let is_along = |line: &&LogLine| {
            let apart = line
                .time
                .max(cause.time)
                .duration_since(line.time.min(cause.time));
            // Python prints its frames before the cause, so a later one is another traceback's.
            let is_foreign = line.number > cause.number && line.text.contains("File \"");
            line.source == cause.source && apart.is_ok_and(|it| it.as_secs() == 0) && !is_foreign
        };
        let lines = self.lines_from(cause.number.saturating_sub(REACH));
        let places = lines
            .take(2 * REACH as usize)
            .filter(is_along)
            .filter_map(|line| {
                let (place, has_line) = place(&line.text)?;
                Some((!has_line, line.number.abs_diff(cause.number), place))
            });
        let is_ornament = |c: char| c.is_whitespace() || !(c.is_ascii() || c.is_alphanumeric());
        let text = shorten(cause.text.trim_start_matches(is_ornament), 300);
        match places.min() {
            Some((_, 1.., place)) => format!("{text} ({})", shorten(&place, 200)),
            _ => text,
        }
    }
}

/// The place that `line` names, unless it is a library's, and whether that has a line number.
fn place(line: &str) -> Option<(String, bool)> {
    static PLACE: LazyLock<Regex> = LazyLock::new(|| {
        let forms = [
            // `File "app.py", line 3`
            r"(FILE)\W{1,3}[Ll]ine ([0-9]+)",
            // `app.py:3 in f`, `a.js:3:7` and `a.js 3:7`, but not `db.local:5432`
            r"(FILE)[: ]([0-9]+)(?::| in )",
            r"((?:[A-Z]:)?[\w.-]*[/\\]FILE):([0-9]+)",
            r"(\./FILE)\b",
        ];
        let file = r"(?:[A-Z]:)?[\w./\\@-]+\.[a-z]{1,6}";
        Regex::new(&forms.join("|").replace("FILE", file)).expect("built-in patterns are valid")
    });
    static LIBRARY: Pattern =
        Pattern::new(r"node_modules|-packages|node:|[/\\](lib/python|Lib\\)|https?://");
    let found = PLACE.captures(line).filter(|_| !LIBRARY.is_match(line))?;
    let parts = Vec::from_iter(found.iter().skip(1).flatten().map(|part| part.as_str()));
    Some((parts.join(":").replace("///", "/"), parts.len() > 1))
}

#[cfg(test)]
mod tests {
    use super::super::LogSource;
    use super::*;

    #[test]
    fn a_cause_is_given_with_the_nearest_place_in_the_project() {
        for (output, expected) in [
            (
                "  File \"/app/main.py\", line 9, in <module>\n  File \"/app/db.py\", line 3, in open\n  \
                 File \"/v/site-packages/x.py\", line 7, in y\n>KeyError: 'DSN'",
                "KeyError: 'DSN' (/app/db.py:3)",
            ),
            (
                "│ /app/main.py:3 in <module>   │\n╰───╯\n>NameError: x",
                "NameError: x (/app/main.py:3)",
            ),
            (
                "│ server.py:1:\n│   def broken(:\n>╰ SyntaxError: no",
                "SyntaxError: no (server.py:1)",
            ),
            (
                ">Error: boom\n    at f (/a/node_modules/b.js:1:1)\n    at file:///a/c.mjs:4:7",
                "Error: boom (/a/c.mjs:4)",
            ),
            ("In ./a.md (via b)\n>Error: no", "Error: no (./a.md)"),
            (
                "File: ./src/a.js:1:1\n>Error: no",
                "Error: no (./src/a.js:1)",
            ),
            ("/app/a.js:7\nx(\n>Error: no", "Error: no (/app/a.js:7)"),
            (
                ">a.c:1:2: error: no\nb.c:3:4: error: no",
                "a.c:1:2: error: no",
            ),
            (
                "On http://localhost.localdomain:80/a.js:1\ndb.local:5432 is down\n>Error: no",
                "Error: no",
            ),
        ] {
            let (mut log, mut cause) = (Log::starting_at(0), None);
            for line in output.lines() {
                cause = line
                    .strip_prefix('>')
                    .map(|text| log.entry(LogSource::Stderr, text))
                    .or(cause);
                log.push(LogSource::Stderr, line.trim_start_matches('>'));
            }
            assert_eq!(log.quote(&cause.unwrap()), expected);
        }
    }
}
