//! Turns one stream's bytes into lines of plain text, in constant memory.

use crate::devserver::pattern::Pattern;
use crate::text::shorten;

/// The most that is kept of one line.
const LINE_BYTES: usize = 5_000;
/// A longer line is searched in windows of this size, which overlap so that no match is cut in two.
const WINDOW: usize = 32 * 1024;
const OVERLAP: usize = 512;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Chunk<'a> {
    /// A whole line.
    Line(&'a str),
    /// Text to search but not to keep: a progress bar's frame, or part of an overlong line.
    Fragment(&'a str),
}

#[derive(Default)]
pub(crate) struct Splitter {
    pending: Vec<u8>,
    /// The start of a line that has outgrown `pending`.
    head: Option<String>,
    /// The text before the last carriage return, which stands unless something overwrites it.
    frame: Option<String>,
}

impl Splitter {
    pub(crate) fn feed(&mut self, mut bytes: &[u8], emit: &mut impl FnMut(Chunk<'_>)) {
        while !bytes.is_empty() {
            let room = &bytes[..bytes.len().min(WINDOW - self.pending.len())];
            let end = memchr::memchr2(b'\n', b'\r', room);
            self.pending
                .extend_from_slice(&room[..end.unwrap_or(room.len())]);
            bytes = &bytes[end.map_or(room.len(), |end| end + 1)..];
            match end.map(|end| room[end]) {
                Some(b'\n') => self.finish(emit),
                Some(_) => {
                    if let Some(frame) = self.take_pending(emit) {
                        emit(Chunk::Fragment(&frame));
                        self.frame = Some(frame);
                    }
                }
                None if self.pending.len() == WINDOW => {
                    let text = plain(&self.pending);
                    emit(Chunk::Fragment(&text));
                    self.head.get_or_insert_with(|| shorten(&text, LINE_BYTES));
                    self.pending.drain(..WINDOW - OVERLAP);
                }
                None => {}
            }
        }
    }

    /// Ends the current line, as a newline or the end of the stream does. Blank lines are dropped.
    pub(crate) fn finish(&mut self, emit: &mut impl FnMut(Chunk<'_>)) {
        let frame = self.frame.take();
        if let Some(line) = self.take_pending(emit).or(frame) {
            emit(Chunk::Line(&line));
        }
    }

    /// Searches the line that has not ended yet, and returns it as a terminal would show it.
    pub(crate) fn peek(&self, emit: &mut impl FnMut(Chunk<'_>)) -> Option<String> {
        let text = plain(&self.pending);
        // The rest of a character may be still to come.
        let text = text.trim_end_matches(char::REPLACEMENT_CHARACTER);
        if text.is_empty() {
            return self.head.clone().or_else(|| self.frame.clone());
        }
        emit(Chunk::Fragment(text));
        self.head
            .clone()
            .or_else(|| Some(shorten(text, LINE_BYTES)))
    }

    fn take_pending(&mut self, emit: &mut impl FnMut(Chunk<'_>)) -> Option<String> {
        let mut text = plain(&self.pending);
        self.pending.clear();
        if self.head.is_some() || text.len() > LINE_BYTES {
            emit(Chunk::Fragment(&text));
            let head = self.head.take().filter(|head| !head.is_empty());
            text = head.unwrap_or_else(|| shorten(&text, LINE_BYTES));
        }
        (!text.is_empty()).then_some(text)
    }
}

/// The text without escape sequences, control characters or trailing space.
fn plain(bytes: &[u8]) -> String {
    /// "Go to the first column", which spinners use in place of a carriage return.
    static REDRAW: Pattern = Pattern::new(r"\x1b\[[01]?G");
    let text = String::from_utf8_lossy(bytes);
    if !bytes.iter().any(u8::is_ascii_control) {
        return text.trim_end().to_owned();
    }
    REDRAW
        .split(&text)
        .map(|frame| crate::text::plain(frame).trim_end().to_owned())
        .filter(|frame| !frame.is_empty())
        .last()
        .unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lines(bytes: &[u8], chunk: usize) -> Vec<String> {
        let (mut splitter, mut lines) = (Splitter::default(), Vec::new());
        let mut keep = |piece: Chunk<'_>| {
            if let Chunk::Line(line) = piece {
                lines.push(line.to_owned());
            }
        };
        for chunk in bytes.chunks(chunk) {
            splitter.feed(chunk, &mut keep);
        }
        splitter.finish(&mut keep);
        lines
    }

    #[test]
    fn the_lines_are_the_same_however_the_writes_fall() {
        let output = "\x1b[32m✓ caf\x1b[1mé\x1b[0m\r\n\n10%\r50%\r100%\r\n\
            \x1b]8;;http://x\x1b\\link\x1b]8;;\x1b\\\n-\x1b[2K\x1b[1G|\x1b[1Gdone\n\tlast";
        for chunk in 1..=output.len() {
            let expected = ["✓ café", "100%", "link", "done", "\tlast"];
            assert_eq!(lines(output.as_bytes(), chunk), expected, "{chunk}");
        }
    }

    #[test]
    fn bytes_that_are_not_text_do_not_lose_the_line() {
        assert_eq!(lines(b"caf\xe9 \0ok\n", 3), ["caf\u{fffd} ok"]);
    }

    #[test]
    fn an_overlong_line_is_one_entry_and_is_searched_to_its_end() {
        for length in [6_000, WINDOW - 2, 10 * WINDOW] {
            let output = format!("{}ready\nnext\n", "é".repeat(length / 2));
            let kept = lines(output.as_bytes(), 4096);
            assert_eq!(kept, [format!("{}…", "é".repeat(2_500)), "next".into()]);
            let mut found = false;
            Splitter::default().feed(output.as_bytes(), &mut |piece| {
                found |= matches!(piece, Chunk::Fragment(text) if text.ends_with("ready"));
            });
            assert!(found, "{length}");
        }
    }
}
