//! `--trace`: every line that the proxy reads or writes, as JSON Lines.

use std::fs::{File, OpenOptions};
use std::io::{self, BufWriter, Write};
use std::path::Path;
use std::time::SystemTime;

use serde::de::IgnoredAny;

use crate::router::Generation;
use crate::wire::{Frame, json};

#[derive(Default)]
pub(crate) struct Trace(Option<BufWriter<File>>);

#[derive(Clone, Copy)]
pub(super) enum Direction {
    FromClient,
    ToClient,
    FromChild(Generation),
    ToChild(Generation),
}

impl Trace {
    /// Appends, since some clients start a server twice. Messages may hold secrets, so it is private.
    pub(crate) fn open(path: &Path) -> io::Result<Self> {
        let mut options = OpenOptions::new();
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
        Ok(Self(Some(BufWriter::new(
            options.create(true).append(true).open(path)?,
        ))))
    }

    pub(super) fn record(&mut self, direction: Direction, line: &[u8]) {
        self.write(|file| file.write_all(entry(direction, line).as_bytes()));
    }

    pub(super) fn record_frame(&mut self, direction: Direction, frame: &Frame) {
        if let Frame::Line(line) = frame {
            self.record(direction, line);
        }
    }

    pub(super) fn flush(&mut self) {
        self.write(BufWriter::flush);
    }

    fn write(&mut self, write: impl FnOnce(&mut BufWriter<File>) -> io::Result<()>) {
        if let Some(Err(error)) = self.0.as_mut().map(write) {
            tracing::warn!("cannot write the --trace file, so tracing has stopped: {error}");
            self.0 = None;
        }
    }
}

fn entry(direction: Direction, line: &[u8]) -> String {
    let (direction, child) = match direction {
        Direction::FromClient => ("client->proxy", None),
        Direction::ToClient => ("proxy->client", None),
        Direction::FromChild(child) => ("server->proxy", Some(child)),
        Direction::ToChild(child) => ("proxy->server", Some(child)),
    };
    let time = humantime::format_rfc3339_micros(SystemTime::now());
    let child = child
        .map(|Generation(number)| format!(r#","child":{number}"#))
        .unwrap_or_default();
    let line = String::from_utf8_lossy(line);
    let body = match serde_json::from_str::<IgnoredAny>(&line) {
        Ok(_) => format!(r#""message":{}"#, line.trim()),
        Err(_) => format!(r#""text":{}"#, json::quote(line.trim_end())),
    };
    format!("{{\"time\":\"{time}\",\"direction\":\"{direction}\"{child},{body}}}\n")
}
