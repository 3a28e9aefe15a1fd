//! What a tree of processes holds that a second copy of it could not have.
//!
//! Only Linux shows open files, locks and Unix sockets. Elsewhere this finds TCP ports alone.

use std::collections::BTreeSet;
use std::path::PathBuf;

use super::sockets;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Holdings {
    pub(crate) pids: BTreeSet<u32>,
    /// The TCP ports that it listens on.
    pub(crate) ports: BTreeSet<u16>,
    /// The Unix sockets that it listens on.
    pub(crate) sockets: BTreeSet<PathBuf>,
    /// The files that it has an exclusive lock on.
    pub(crate) locks: BTreeSet<PathBuf>,
    /// Every file that it has open. A second copy can have these too, but they may hold data.
    pub(crate) open_files: BTreeSet<PathBuf>,
}

impl Holdings {
    pub(crate) const SEES_LOCKS: bool = cfg!(target_os = "linux");

    pub(crate) fn of(pids: &[u32]) -> Self {
        let listeners = sockets::held_by(pids);
        Self {
            pids: pids.iter().copied().collect(),
            ports: listeners.iter().map(|it| it.address.port()).collect(),
            ..system::files(pids)
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.ports.is_empty() && self.sockets.is_empty() && self.locks.is_empty()
    }

    pub(crate) fn add(&mut self, mut other: Self) {
        self.pids.append(&mut other.pids);
        self.ports.append(&mut other.ports);
        self.sockets.append(&mut other.sockets);
        self.locks.append(&mut other.locks);
    }
}

pub(crate) use system::{OpenWatch, may_have_open};

#[cfg(target_os = "linux")]
mod system {
    use std::collections::BTreeSet;
    use std::fs;
    use std::os::fd::OwnedFd;
    use std::path::{Path, PathBuf};

    use rustix::fs::inotify::{self, CreateFlags, WatchFlags};

    use super::Holdings;
    use crate::files::paths;
    use crate::process::table::{descriptors, socket_inode};

    /// Tells whether any of some files has been opened, as a server must do to try its lock.
    pub(crate) struct OpenWatch(OwnedFd);

    impl OpenWatch {
        pub(crate) fn start(files: &BTreeSet<PathBuf>) -> Option<Self> {
            let watch = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).ok()?;
            for file in files {
                let _ = inotify::add_watch(&watch, file, WatchFlags::OPEN);
            }
            Some(Self(watch))
        }

        pub(crate) fn has_seen_one(&self) -> bool {
            rustix::io::ioctl_fionread(&self.0).is_ok_and(|bytes| bytes > 0)
        }
    }

    pub(crate) fn may_have_open(pids: &[u32], file: &Path) -> bool {
        let mut open = pids.iter().flat_map(|pid| descriptors(*pid));
        open.any(|(_, target)| target == file)
    }

    pub(super) fn files(pids: &[u32]) -> Holdings {
        let (mut inodes, mut held) = (BTreeSet::new(), Holdings::default());
        for &pid in pids {
            for (descriptor, target) in descriptors(pid) {
                let info = format!("/proc/{pid}/fdinfo/{}", paths::name(&descriptor));
                if let Some(inode) = socket_inode(&target) {
                    inodes.insert(inode.to_string());
                } else if target.is_absolute() {
                    held.locks
                        .extend(has_exclusive_lock(&info).then(|| target.clone()));
                    held.open_files.insert(target);
                }
            }
        }
        held.sockets = listening_unix_sockets(&inodes);
        held
    }

    /// A lock is a line such as `lock: 1: FLOCK ADVISORY WRITE 4188 08:01:77 0 EOF`.
    fn has_exclusive_lock(fdinfo: &str) -> bool {
        let info = fs::read_to_string(fdinfo).unwrap_or_default();
        info.lines()
            .any(|line| line.starts_with("lock:") && line.contains(" WRITE "))
    }

    fn listening_unix_sockets(inodes: &BTreeSet<String>) -> BTreeSet<PathBuf> {
        const LISTENING: &str = "00010000";
        if inodes.is_empty() {
            return BTreeSet::new();
        }
        let table = fs::read("/proc/net/unix").unwrap_or_default();
        let path = |row: &str| match row.split_ascii_whitespace().collect::<Vec<_>>()[..] {
            [_, _, _, LISTENING, _, _, inode, ref path @ ..] if inodes.contains(inode) => {
                Some(path.join(" ").into())
            }
            _ => None,
        };
        String::from_utf8_lossy(&table)
            .lines()
            .filter_map(path)
            .collect()
    }
}

#[cfg(not(target_os = "linux"))]
mod system {
    use std::collections::BTreeSet;
    use std::path::{Path, PathBuf};

    /// No lock is known, so there is never one to watch.
    pub(crate) enum OpenWatch {}

    impl OpenWatch {
        pub(crate) fn start(_: &BTreeSet<PathBuf>) -> Option<Self> {
            None
        }

        pub(crate) fn has_seen_one(&self) -> bool {
            match *self {}
        }
    }

    pub(crate) fn may_have_open(_: &[u32], _: &Path) -> bool {
        true
    }

    pub(super) fn files(_: &[u32]) -> super::Holdings {
        super::Holdings::default()
    }
}
