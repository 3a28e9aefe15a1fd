//! stdin and stdout polled on the loop, where they are pipes or sockets. Going through threads
//! would take several times as long as the rest of a round trip.

use std::io;
use std::os::fd::{BorrowedFd, OwnedFd};

use rustix::fs::{FileType, OFlags, fcntl_getfl, fcntl_setfl, fstat};
use rustix::stdio;
use tokio::net::unix::pipe;

use crate::proxy::reader::Reader;
use crate::proxy::writer::Writer;

/// Non-blocking mode is shared with whoever else has these files, so it is put back at the end.
pub(super) struct SavedModes([(BorrowedFd<'static>, OFlags); 2]);

impl SavedModes {
    pub(super) fn save() -> io::Result<Self> {
        let with_mode = |fd| fcntl_getfl(fd).map(|mode| (fd, mode));
        Ok(Self([
            with_mode(stdio::stdin())?,
            with_mode(stdio::stdout())?,
        ]))
    }
}

impl Drop for SavedModes {
    fn drop(&mut self) {
        for (fd, mode) in self.0 {
            let _ = fcntl_setfl(fd, mode);
        }
    }
}

pub(super) fn stdin() -> io::Result<Option<Reader>> {
    let Some(fd) = non_blocking(stdio::stdin())? else {
        return Ok(None);
    };
    // It only calls `read`, which serves sockets too.
    Ok(Some(Box::new(pipe::Receiver::from_owned_fd_unchecked(fd)?)))
}

pub(super) fn stdout() -> io::Result<Option<Writer>> {
    let Some(fd) = non_blocking(stdio::stdout())? else {
        return Ok(None);
    };
    Ok(Some(Box::new(pipe::Sender::from_owned_fd_unchecked(fd)?)))
}

fn non_blocking(fd: BorrowedFd<'_>) -> io::Result<Option<OwnedFd>> {
    if !matches!(
        FileType::from_raw_mode(fstat(fd)?.st_mode),
        FileType::Fifo | FileType::Socket
    ) {
        return Ok(None);
    }
    fcntl_setfl(fd, fcntl_getfl(fd)? | OFlags::NONBLOCK)?;
    fd.try_clone_to_owned().map(Some)
}
