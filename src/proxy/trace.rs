//! `--trace`: every line that the proxy reads or writes, as JSON Lines.

use std::io::{self, Write};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::{Duration, SystemTime};
use std::{mem, thread};

use serde::de::IgnoredAny;

use crate::files::private;
use crate::watch::Generation;
use crate::wire::{Frame, json};

/// With this much unwritten, lines are left out.
const MOST_QUEUED: usize = 64 << 20;
const FLUSH_TIMEOUT: Duration = Duration::from_millis(200);

/// The file is written by a thread, so that a slow one holds nothing up.
#[derive(Default)]
pub(crate) struct Trace(Option<Queue>);

struct Queue {
    lines: Sender<(SystemTime, Direction, Vec<u8>)>,
    bytes: Arc<AtomicUsize>,
    is_dropping: bool,
    /// Nothing is sent on it; it closes when the thread ends.
    ended: Receiver<()>,
}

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
        let mut options = private::file_options();
        options.append(true);
        // Opening a named pipe waits for its reader.
        let is_special = path
            .metadata()
            .is_ok_and(|it| !it.is_file() && !it.is_dir());
        let file = if is_special {
            None
        } else {
            Some(options.open(path)?)
        };

        let (lines, queued) = mpsc::channel::<(_, _, Vec<u8>)>();
        let (running, ended) = mpsc::channel();
        let (path, bytes) = (path.to_owned(), Arc::new(AtomicUsize::new(0)));
        let unwritten = Arc::clone(&bytes);
        thread::Builder::new()
            .name("trace".to_owned())
            .spawn(move || {
                let _running = running;
                let written = file
                    .map_or_else(|| options.open(path), Ok)
                    .and_then(|mut file| {
                        queued.iter().try_for_each(|(time, direction, line)| {
                            unwritten.fetch_sub(line.len(), Ordering::Relaxed);
                            file.write_all(entry(time, direction, &line).as_bytes())
                        })
                    });
                if let Err(error) = written {
                    tracing::warn!(
                        "cannot write the --trace file, so tracing has stopped: {error}"
                    );
                }
            })?;
        Ok(Self(Some(Queue {
            lines,
            bytes,
            is_dropping: false,
            ended,
        })))
    }

    pub(super) fn record(&mut self, direction: Direction, line: &[u8]) {
        let Some(queue) = &mut self.0 else { return };
        if queue.bytes.load(Ordering::Relaxed) >= MOST_QUEUED {
            if !mem::replace(&mut queue.is_dropping, true) {
                tracing::warn!("the --trace file is not keeping up, so it will have gaps");
            }
            return;
        }
        queue.bytes.fetch_add(line.len(), Ordering::Relaxed);
        if queue
            .lines
            .send((SystemTime::now(), direction, line.to_vec()))
            .is_err()
        {
            self.0 = None;
        }
    }

    pub(super) fn record_frame(&mut self, direction: Direction, frame: &Frame) {
        match frame {
            Frame::Line(line) => self.record(direction, line),
            Frame::Message(message) => self.record(direction, message.as_bytes()),
            Frame::Overlong(_) => {}
        }
    }

    /// Waits for the last writes, but not on a file that hangs.
    pub(super) fn finish(self) {
        if let Some(Queue { lines, ended, .. }) = self.0 {
            drop(lines);
            let _ = ended.recv_timeout(FLUSH_TIMEOUT);
        }
    }
}

fn entry(time: SystemTime, direction: Direction, line: &[u8]) -> String {
    let (direction, child) = match direction {
        Direction::FromClient => ("client->proxy", None),
        Direction::ToClient => ("proxy->client", None),
        Direction::FromChild(child) => ("server->proxy", Some(child)),
        Direction::ToChild(child) => ("proxy->server", Some(child)),
    };
    let time = humantime::format_rfc3339_micros(time);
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
