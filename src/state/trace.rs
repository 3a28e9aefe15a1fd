//! `--trace`: every line that the proxy reads or writes, as JSON Lines.

use std::io::{self, Write};
use std::path::Path;
use std::sync::Once;
use std::time::{Duration, Instant, SystemTime};

use serde::de::IgnoredAny;

use super::sink::Sink;
use crate::files::private;
use crate::watch::Generation;
use crate::wire::{Frame, json};

const FLUSH_TIMEOUT: Duration = Duration::from_millis(200);

static TRACE: Sink = Sink::new(32 << 20);

#[derive(Clone, Copy)]
pub(crate) enum Direction {
    FromClient,
    ToClient,
    FromChild(Generation),
    ToChild(Generation),
}

/// Appends, since some clients start a server twice. Messages may hold secrets, so it is private.
pub(crate) fn start(path: &Path) -> io::Result<()> {
    let mut options = private::file_options();
    options.append(true);
    // Opening a named pipe waits for its reader, so that is left to the sink's thread.
    let is_special = path
        .metadata()
        .is_ok_and(|it| !it.is_file() && !it.is_dir());
    let mut file = (!is_special).then(|| options.open(path)).transpose()?;
    let path = path.to_owned();
    let mut append = move |batch: &[u8]| match &mut file {
        Some(file) => file.write_all(batch),
        None => file.insert(options.open(&path)?).write_all(batch),
    };
    TRACE.start("trace", move |batch, dropped| {
        if dropped > 0 {
            warn_of_gaps();
        }
        if TRACE.is_open()
            && let Err(error) = append(&batch)
        {
            TRACE.close();
            tracing::warn!("cannot write the --trace file, so tracing has stopped: {error}");
        }
    });
    Ok(())
}

pub(crate) fn record(direction: Direction, line: &[u8]) {
    if TRACE.is_open() {
        TRACE.push_entry(&entry(direction, line));
        // The sink's thread cannot say so while it is stuck in a write.
        if TRACE.is_dropping() {
            warn_of_gaps();
        }
    }
}

fn warn_of_gaps() {
    static WARNED: Once = Once::new();
    WARNED.call_once(|| tracing::warn!("the --trace file is not keeping up, so it will have gaps"));
}

pub(crate) fn record_frame(direction: Direction, frame: &Frame) {
    match frame {
        Frame::Line(line) => record(direction, line),
        Frame::Message(message) => record(direction, message.as_bytes()),
        Frame::Overlong(_) => {}
    }
}

/// Waits for the last writes, but not on a file that hangs.
pub(super) fn flush() {
    TRACE.flush(Instant::now() + FLUSH_TIMEOUT);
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
