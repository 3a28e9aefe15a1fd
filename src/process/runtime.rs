//! The thread and the tokio runtime that every command runs on.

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
