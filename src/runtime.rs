//! The tokio runtime that every command runs on.

use std::io;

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
