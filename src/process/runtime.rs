//! What every command runs on: this executable, a thread and a tokio runtime.

use std::path::PathBuf;
use std::sync::OnceLock;
use std::{io, panic, thread};

/// What Unix gives the main thread. Parsers set their limits on nesting for that.
const STACK_BYTES: usize = 8 << 20;

/// Runs `command` on this thread, or on Windows, whose main thread has only 1 MiB, on another.
pub(crate) fn on_full_stack<T: Send + 'static>(command: fn() -> T) -> T {
    if cfg!(windows)
        && let Ok(thread) = thread::Builder::new()
            .stack_size(STACK_BYTES)
            .spawn(command)
    {
        return thread
            .join()
            .unwrap_or_else(|cause| panic::resume_unwind(cause));
    }
    command()
}

/// Runs `future` to its end on this thread.
pub(crate) fn block_on<T>(future: impl Future<Output = T>) -> io::Result<T> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    let output = runtime.block_on(future);
    // A read of stdin on a thread cannot be cancelled, and would hold up an orderly shutdown.
    runtime.shutdown_background();
    Ok(output)
}

/// This executable's path as of the first call, which stays usable when the file is replaced.
pub(crate) fn own_executable() -> io::Result<PathBuf> {
    static PATH: OnceLock<PathBuf> = OnceLock::new();
    if let Some(path) = PATH.get() {
        return Ok(path.clone());
    }
    let path = std::env::current_exe()?;
    // Linux marks the link to a replaced executable in this way.
    let unmarked = path
        .to_str()
        .and_then(|path| path.strip_suffix(" (deleted)"))
        .map(PathBuf::from);
    Ok(PATH.get_or_init(|| unmarked.unwrap_or(path)).clone())
}
