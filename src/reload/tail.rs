//! The end of what a process has printed.

use crate::secret::Redacted;
use crate::text::plain;

/// Enough for a traceback or a few compiler errors, and well under what a client shows of an error.
const EXCERPT: usize = 4000;
/// A deep traceback has the project's frames at its top, and a build its first error.
const KEPT: usize = 32 * 1024;

#[derive(Default)]
pub(super) struct Tail(Vec<u8>);

impl Tail {
    pub(super) fn push(&mut self, printed: &Redacted) {
        let bytes = printed.as_bytes();
        self.0
            .extend_from_slice(&bytes[bytes.len().saturating_sub(KEPT)..]);
        self.0.drain(..self.0.len().saturating_sub(KEPT));
    }

    pub(super) fn text(&self) -> String {
        plain(&String::from_utf8_lossy(&self.0))
    }

    /// The last lines, as plain text.
    pub(super) fn excerpt(&self) -> String {
        let text = self.text();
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
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tail(text: &str) -> Tail {
        let mut tail = Tail::default();
        tail.push(&crate::secret::Redactor::default().redact(text));
        tail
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
