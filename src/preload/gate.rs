//! The pipe on which a spare waits: a byte releases it, and the end of input ends it.
//!
//! The spare finds it through a file, which it removes so that no process after it waits there. On
//! Unix that file is the pipe. On Windows, where no folder can hold a pipe, it holds the pipe's name.

use std::path::PathBuf;
use std::{fs, io};

/// Dropping it ends a spare that still waits.
pub(crate) struct Gate {
    file: PathBuf,
    pipe: system::Pipe,
}

impl Gate {
    pub(super) fn create(file: PathBuf) -> io::Result<Self> {
        let pipe = system::Pipe::create(&file)?;
        Ok(Self { file, pipe })
    }

    pub(crate) fn release(&mut self) -> io::Result<()> {
        self.pipe.release()
    }
}

impl Drop for Gate {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.file);
    }
}

#[cfg(unix)]
mod system {
    use std::ffi::CString;
    use std::fs::File;
    use std::io::{self, Write};
    use std::os::unix::ffi::OsStrExt;
    use std::path::Path;

    pub(super) struct Pipe(File);

    impl Pipe {
        pub(super) fn create(path: &Path) -> io::Result<Self> {
            let name = CString::new(path.as_os_str().as_bytes())?;
            // SAFETY: `name` is a C string that outlives the call.
            if unsafe { libc::mkfifo(name.as_ptr(), 0o600) } != 0 {
                return Err(io::Error::last_os_error());
            }
            // Opened for reading too, so that neither the open nor a write waits for the spare.
            File::options().read(true).write(true).open(path).map(Self)
        }

        pub(super) fn release(&mut self) -> io::Result<()> {
            self.0.write_all(b"\n")
        }
    }
}

#[cfg(windows)]
mod system {
    use std::future::pending;
    use std::path::Path;
    use std::sync::Arc;
    use std::{fs, io};

    use tokio::io::AsyncWriteExt;
    use tokio::net::windows::named_pipe::ServerOptions;
    use tokio::sync::Notify;
    use tokio::task::JoinHandle;

    pub(super) struct Pipe {
        released: Arc<Notify>,
        /// Holds the pipe, which takes no write until the spare has opened it.
        writer: JoinHandle<io::Result<()>>,
    }

    impl Pipe {
        pub(super) fn create(path: &Path) -> io::Result<Self> {
            let id = getrandom::u64().map_err(io::Error::other)?;
            let name = format!(r"\\.\pipe\mcp-reload-gate-{id:016x}");
            let mut pipe = ServerOptions::new()
                .first_pipe_instance(true)
                .create(&name)?;
            fs::write(path, name)?;
            let released = Arc::new(Notify::new());
            let release = Arc::clone(&released);
            let writer = tokio::spawn(async move {
                pipe.connect().await?;
                release.notified().await;
                pipe.write_all(b"\n").await?;
                // The write is only queued, so the pipe stays open.
                pending().await
            });
            Ok(Self { released, writer })
        }

        pub(super) fn release(&mut self) -> io::Result<()> {
            self.released.notify_one();
            Ok(())
        }
    }

    impl Drop for Pipe {
        fn drop(&mut self) {
            self.writer.abort();
        }
    }
}
