//! Linux file events, read straight from an inotify descriptor.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::task::{Context, Poll};

use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};
use rustix::io::Errno;
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

use super::source::{EventSource, Extent, Hint, Hints};

/// Closing is the only sign of a write through a memory map, which is how linkers write.
const FLAGS: WatchFlags = WatchFlags::CREATE
    .union(WatchFlags::DELETE)
    .union(WatchFlags::MOVE)
    .union(WatchFlags::MODIFY)
    .union(WatchFlags::ATTRIB)
    .union(WatchFlags::CLOSE_WRITE)
    .union(WatchFlags::ONLYDIR)
    .union(WatchFlags::EXCL_UNLINK);

/// More than the kernel queues by default, so only a writer that outruns us gets this far.
const MAX_EVENTS: usize = 1 << 15;

/// File systems that another machine can write to behind this kernel's back, by `statfs` type.
const REMOTE: [(u32, &str); 6] = [
    (0x6969, "NFS"),
    (0xFF53_4D42, "SMB"),
    (0xFE53_4D42, "SMB"),
    (0x0102_1997, "9p"),
    (0x6573_5546, "FUSE"),
    (0x786F_4256, "VirtualBox"),
];

pub(super) struct Inotify {
    descriptor: AsyncFd<OwnedFd>,
    /// The paths of each watched folder, of which it has two while it is being moved.
    watches: HashMap<i32, Vec<PathBuf>>,
    by_folder: HashMap<PathBuf, i32>,
}

impl Inotify {
    pub(super) fn new() -> Result<Self, String> {
        let unavailable = |error: std::io::Error| format!("inotify is not available ({error})");
        let descriptor = match inotify::init(CreateFlags::NONBLOCK | CreateFlags::CLOEXEC) {
            Err(Errno::MFILE) => return Err(limit_reached("instances", 1024)),
            other => other.map_err(|errno| unavailable(errno.into()))?,
        };
        // SAFETY: The descriptor is owned by the `AsyncFd`, and nothing here replaces it.
        let registered = unsafe { AsyncFd::register_with_interest(descriptor, Interest::READABLE) };
        Ok(Self {
            descriptor: registered.map_err(|error| unavailable(error.into()))?,
            watches: HashMap::new(),
            by_folder: HashMap::new(),
        })
    }
}

impl EventSource for Inotify {
    fn is_synchronous(&self) -> bool {
        true
    }

    fn has_settled(&self) -> bool {
        true
    }

    fn watch(&mut self, folder: &Path, extent: Extent) -> Result<(), String> {
        let id = match inotify::add_watch(&self.descriptor, folder, FLAGS) {
            Ok(id) if self.by_folder.get(folder) != Some(&id) => id,
            Err(Errno::NOSPC | Errno::NOMEM) => return Err(limit_reached("watches", 524_288)),
            // The events of the folder above cover one that is missing or closed to us.
            _ => return Ok(()),
        };
        self.unwatch(folder);
        self.by_folder.insert(folder.to_owned(), id);
        self.watches.entry(id).or_default().push(folder.to_owned());
        let kind = rustix::fs::statfs(folder).map_or(0, |found| found.f_type as u32);
        match REMOTE
            .iter()
            .find(|(magic, _)| *magic == kind && extent != Extent::IfCheap)
        {
            Some((_, name)) => Err(format!("{name} mounts send no events for outside edits")),
            None => Ok(()),
        }
    }

    fn unwatch(&mut self, folder: &Path) {
        if let Some(id) = self.by_folder.remove(folder)
            && let Some(folders) = self.watches.get_mut(&id)
        {
            folders.retain(|known| known != folder);
            if folders.is_empty() {
                self.watches.remove(&id);
                let _ = inotify::remove_watch(&self.descriptor, id);
            }
        }
    }

    fn drain(&mut self) -> Hints {
        let mut hints = Hints::default();
        let mut buffer = [MaybeUninit::uninit(); 4096];
        let mut reader = inotify::Reader::new(&self.descriptor, &mut buffer);
        for _ in 0..MAX_EVENTS {
            let Ok(event) = reader.next() else {
                return hints;
            };
            let flags = event.events();
            hints.overflowed |= flags.contains(ReadFlags::QUEUE_OVERFLOW);
            let hint = if flags.intersects(ReadFlags::CLOSE_WRITE | ReadFlags::ISDIR) {
                Hint::Maybe
            } else if flags.contains(ReadFlags::ATTRIB) {
                Hint::Redated
            } else {
                Hint::Written
            };
            let name = event.file_name().map(|it| OsStr::from_bytes(it.to_bytes()));
            for folder in self.watches.get(&event.wd()).into_iter().flatten() {
                hints.add(
                    name.map_or_else(|| folder.clone(), |it| folder.join(it)),
                    hint,
                );
            }
            if flags.contains(ReadFlags::IGNORED) {
                self.watches.remove(&event.wd());
            }
        }
        hints.overflowed = true;
        hints
    }

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<()> {
        match self.descriptor.poll_read_ready(context) {
            Poll::Ready(Ok(mut ready)) => {
                ready.clear_ready();
                Poll::Ready(())
            }
            _ => Poll::Pending,
        }
    }
}

fn limit_reached(what: &str, enough: u32) -> String {
    format!(
        "the limit on inotify {what} is reached \
         (raise it with `sudo sysctl fs.inotify.max_user_{what}={enough}`)"
    )
}
