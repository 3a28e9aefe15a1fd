//! Cuts a byte stream into lines, holding at most one line's limit however long a line goes on.

use std::mem;

use super::salvage::{EDGE, trailing_object};
use super::{Message, PartialEnvelope, Unparsed};

/// The room offered to each read: a pipe's default capacity.
const READ_SIZE: usize = 64 * 1024;
const LONG_LINE: usize = READ_SIZE / 2;

#[derive(Debug, PartialEq)]
pub(crate) enum Frame {
    /// A whole line, with its newline.
    Line(Vec<u8>),
    /// A line that its transport has had to parse.
    Message(Message),
    /// A line over the limit. It is reported as soon as it passes the limit, and again at its
    /// end if its id was not to be found at its start; only one of the two has the id.
    Overlong(PartialEnvelope),
}

impl Frame {
    /// The outer error is for a line over the limit.
    pub(crate) fn parse(self) -> Result<Result<Message, Unparsed>, PartialEnvelope> {
        match self {
            Self::Line(line) => Ok(Message::parse(line)),
            Self::Message(message) => Ok(Ok(message)),
            Self::Overlong(envelope) => Err(envelope),
        }
    }

    /// Whether it is one of MCP's notifications, as far as that is cheap to tell.
    pub(crate) fn is_plain_notification(&self) -> bool {
        matches!(self, Self::Line(line) if line.len() < 1024
            && memchr::memmem::find(line, b"notifications/").is_some()
            && matches!(Message::parse(line.clone()), Ok(Message::Notification(_))))
    }
}

/// Read into [`Self::buffer`], then call [`Self::next_frame`] until it returns `None`.
pub(crate) struct Framer {
    buffer: Vec<u8>,
    /// Where the current line starts.
    start: usize,
    /// Where the search for its newline resumes.
    searched: usize,
    limit: usize,
    skipping: Option<Skipping>,
}

/// An overlong line whose end has not come yet.
enum Skipping {
    Reported,
    InSearchOfId { head: String },
}

impl Framer {
    pub(crate) fn new(limit: usize) -> Self {
        Self {
            buffer: Vec::new(),
            start: 0,
            searched: 0,
            limit,
            skipping: None,
        }
    }

    /// The buffer to append to, with room for a read.
    pub(crate) fn buffer(&mut self) -> &mut Vec<u8> {
        self.buffer.drain(..self.start);
        self.searched -= mem::take(&mut self.start);
        let length = self.buffer.len();
        if self.buffer.capacity() - length < READ_SIZE / 2 {
            // Growing fourfold keeps copies few, and room that is never written costs nothing.
            let growth = length
                .saturating_mul(3)
                .min(self.limit.saturating_sub(length));
            if self.buffer.try_reserve_exact(growth + READ_SIZE).is_err() {
                // Memory has run out before the limit: refuse the line rather than abort.
                self.limit = length.saturating_sub(1).max(READ_SIZE);
            }
        }
        &mut self.buffer
    }

    pub(crate) fn next_frame(&mut self) -> Option<Frame> {
        loop {
            let newline =
                memchr::memchr(b'\n', &self.buffer[self.searched..]).map(|at| self.searched + at);
            self.searched = newline.unwrap_or(self.buffer.len());
            if self.skipping.is_none() && self.searched - self.start > self.limit {
                return Some(self.start_skipping());
            }
            let Some(newline) = newline else {
                if self.skipping.is_some() {
                    self.discard_before(self.searched.saturating_sub(EDGE).max(self.start));
                }
                return None;
            };
            let end = newline + 1;
            let Some(skipped) = self.skipping.take() else {
                return Some(Frame::Line(self.take_line(end)));
            };
            let tail = &self.buffer[end.saturating_sub(EDGE).max(self.start)..end];
            let frame = skipped.finish(&String::from_utf8_lossy(tail));
            self.searched = end;
            self.discard_before(end);
            if frame.is_some() {
                return frame;
            }
        }
    }

    /// What is left when the stream has ended: a last line without its newline.
    pub(crate) fn finish(&mut self) -> Option<Vec<u8>> {
        let mut rest = mem::take(&mut self.buffer).split_off(self.start);
        (self.start, self.searched) = (0, 0);
        (self.skipping.take().is_none() && !rest.is_empty()).then(|| {
            rest.push(b'\n');
            rest
        })
    }

    fn take_line(&mut self, end: usize) -> Vec<u8> {
        // A long line leaves with the buffer: it is not copied, and its memory goes with it.
        if self.start == 0 && end > LONG_LINE {
            let rest = self.buffer.split_off(end);
            self.searched = 0;
            return mem::replace(&mut self.buffer, rest);
        }
        let line = self.buffer[self.start..end].to_vec();
        (self.start, self.searched) = (end, end);
        line
    }

    fn start_skipping(&mut self) -> Frame {
        let head = &self.buffer[self.start..self.start + EDGE.min(self.limit)];
        // A number that the cut went through would pass for another id.
        let head = String::from_utf8_lossy(head)
            .trim_end_matches(|c: char| c.is_ascii_digit())
            .to_owned();
        let envelope = PartialEnvelope::of_ends(&head, "");
        if envelope.is_whole() {
            self.skipping = Some(Skipping::Reported);
            return Frame::Overlong(envelope);
        }
        self.skipping = Some(Skipping::InSearchOfId { head });
        Frame::Overlong(PartialEnvelope::default())
    }

    fn discard_before(&mut self, at: usize) {
        self.start = at;
        if self.buffer.capacity() > 4 * READ_SIZE {
            self.buffer = self.buffer[at..].to_vec();
            self.searched -= mem::take(&mut self.start);
        }
    }
}

impl Skipping {
    fn finish(self, tail: &str) -> Option<Frame> {
        let Self::InSearchOfId { head } = self else {
            return None;
        };
        // The line may be an endless print with an answer glued to it.
        let glued = trailing_object(tail).map(|object| format!("{object}\n"));
        if let Some(Ok(Message::Response(answer))) = glued.map(Message::from_text)
            && !head.trim_start().starts_with('{')
        {
            return Some(Frame::Line(answer.line.into_bytes()));
        }
        let envelope = PartialEnvelope::of_ends(&head, tail);
        envelope.id.is_some().then_some(Frame::Overlong(envelope))
    }
}
