//! stderr, the live log and the debug log.

use std::env::{self, consts};
use std::fs::{self, File};
use std::io::ErrorKind::{Interrupted, WouldBlock};
use std::io::{self, Write};
use std::path::PathBuf;
use std::time::{Duration, Instant, SystemTime};
use std::{mem, process, thread};

use tracing::{Level, Metadata};
use tracing_subscriber::fmt::MakeWriter;

use super::sink::Sink;
use super::{Folder, state_root};
use crate::secret::Redacted;
use crate::text::plain;

const QUEUE_LIMIT: usize = 512 * 1024;
/// The live log is two files of this size at most.
pub(crate) const HALF_LOG: u64 = 1024 * 1024;
const HALF_DEBUG_LOG: u64 = 8 * HALF_LOG;

static STDERR: Sink = Sink::new(QUEUE_LIMIT);
static LIVE_LOG: Sink = Sink::new(QUEUE_LIMIT);
static DEBUG_LOG: Sink = Sink::new(QUEUE_LIMIT);

/// Sends `tracing` events, up to `level`, to stderr.
pub(crate) fn start(level: Level) {
    start_sink(&STDERR, "stderr", write_to_stderr);
    let format = tracing_subscriber::fmt()
        .without_time()
        .with_level(false)
        .with_target(false);
    let _ = format
        .with_max_level(level)
        .log_internal_errors(false)
        .with_writer(LogWriter::Plain)
        .try_init();
}

/// Sends the proxy's events to stderr. Its debug events go to a file if `MCP_RELOAD_DEBUG` is set.
pub(crate) fn start_for_proxy() {
    if env::var_os("MCP_RELOAD_DEBUG").is_none_or(|value| value.is_empty() || value == "0") {
        return start(Level::INFO);
    }
    start(Level::DEBUG);
    match state_root() {
        Ok(root) => {
            let files =
                ["old.log", "log"].map(|end| root.join(format!("debug-{}.{end}", process::id())));
            tracing::info!("the debug log is {}", files[1].display());
            start_sink(&DEBUG_LOG, "debug", rotating_file(files, HALF_DEBUG_LOG));
            let version = env!("CARGO_PKG_VERSION");
            tracing::debug!("version {version} on {} {}", consts::OS, consts::ARCH);
        }
        Err(error) => tracing::warn!("cannot write the debug log: {error}"),
    }
}

/// From now on, everything on stderr goes to the live log in `folder` as well.
pub(crate) fn keep_in(folder: &Folder) {
    start_sink(&LIVE_LOG, "log", rotating_file(folder.logs(), HALF_LOG));
}

/// Passes on what a child has printed.
pub(crate) fn relay(printed: &Redacted) {
    let bytes = printed.as_bytes();
    STDERR.push_printed(bytes);
    LIVE_LOG.push_printed(bytes);
}

/// Whether a moment's pause would save lines from being dropped.
pub(crate) fn is_congested() -> bool {
    STDERR.is_congested() || LIVE_LOG.is_congested()
}

/// Waits for what is queued to be written, before the process exits.
pub(crate) fn flush(timeout: Duration) {
    let deadline = Instant::now() + timeout;
    LIVE_LOG.flush(deadline);
    STDERR.flush(deadline);
    DEBUG_LOG.flush(deadline);
}

/// Takes one formatted event in each write.
#[derive(Clone, Copy)]
enum LogWriter {
    Plain,
    Debug,
}

impl MakeWriter<'_> for LogWriter {
    type Writer = Self;

    fn make_writer(&self) -> Self {
        *self
    }

    fn make_writer_for(&self, event: &Metadata<'_>) -> Self {
        match *event.level() {
            Level::DEBUG => Self::Debug,
            _ => Self::Plain,
        }
    }
}

impl Write for LogWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let entry = format!(
            "mcp-reload: {}\n",
            plain(&String::from_utf8_lossy(bytes)).trim()
        );
        let time = humantime::format_rfc3339_millis(SystemTime::now());
        let with_time = format!("{time} {entry}");
        match self {
            Self::Debug => DEBUG_LOG.push_entry(&with_time),
            Self::Plain => {
                STDERR.push_entry(&entry);
                LIVE_LOG.push_entry(&with_time);
            }
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Starts `sink`, which says in its own output what it has dropped.
fn start_sink(sink: &'static Sink, name: &str, mut write: impl FnMut(&[u8]) + Send + 'static) {
    sink.start(name, move |mut batch, dropped| {
        if dropped > 0 {
            let _ = writeln!(
                batch,
                "\nmcp-reload: dropped {dropped} bytes of output that were not read in time"
            );
        }
        write(&batch);
    });
}

fn write_to_stderr(mut bytes: &[u8]) {
    while !bytes.is_empty() {
        match io::stderr().write(bytes).map_err(|error| error.kind()) {
            Ok(written @ 1..) => bytes = &bytes[written..],
            // stderr may share its non-blocking mode with stdout.
            Err(WouldBlock | Interrupted) => thread::sleep(Duration::from_millis(10)),
            _ => return,
        }
    }
}

/// Appends to the second of `files`, which first takes the place of the other if it would pass `limit`.
pub(crate) fn append_rotating(
    [older, path]: &[PathBuf; 2],
    limit: u64,
    bytes: &[u8],
) -> io::Result<()> {
    let size = fs::metadata(path).map_or(0, |file| file.len());
    if size > 0 && size + bytes.len() as u64 > limit {
        fs::rename(path, older)?;
    }
    File::options()
        .create(true)
        .append(true)
        .open(path)?
        .write_all(bytes)
}

/// Writes through [`append_rotating`], with one warning if that fails.
fn rotating_file(files: [PathBuf; 2], limit: u64) -> impl FnMut(&[u8]) {
    let mut has_warned = false;
    move |bytes| {
        if let Err(error) = append_rotating(&files, limit, bytes)
            && !mem::replace(&mut has_warned, true)
        {
            let warning = format!("mcp-reload: cannot write {}: {error}\n", files[1].display());
            STDERR.push_entry(&warning);
        }
    }
}
