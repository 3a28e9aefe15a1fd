//! How a file looked at one moment, in enough detail to tell later whether it has changed.

use std::fs::{self, Metadata};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};
use std::num::NonZeroU32;
use std::path::Path;
use std::time::{SystemTime, UNIX_EPOCH};

/// Nanoseconds since the epoch.
pub(super) type Nanos = i64;

pub(super) const SECOND: Nanos = 1_000_000_000;

/// The coarsest timestamps in use, FAT's.
const LONGEST_TICK: Nanos = 2 * SECOND;
const LARGEST_HASHED: u64 = 256 * 1024;

#[derive(Clone, Copy, Debug)]
pub(super) struct Snapshot {
    pub(super) modified: Nanos,
    /// When the file last changed in any way. Unlike `modified`, no program can set it back.
    pub(super) changed: Nanos,
    /// A hash of its size, inode and mode.
    shape: u32,
    /// A hash of its bytes, kept only while it could be rewritten under the same timestamp.
    content: Option<NonZeroU32>,
}

impl Snapshot {
    pub(super) fn of(metadata: &Metadata) -> Self {
        Self {
            modified: metadata.modified().map_or(0, nanos),
            changed: changed(metadata),
            shape: hash((metadata.len(), identity(metadata))),
            content: None,
        }
    }

    /// A snapshot that can stand in for events: it tells apart two writes in one clock tick.
    pub(super) fn thorough(path: &Path, metadata: &Metadata, previous: Option<&Self>) -> Self {
        let mut snapshot = Self::of(metadata);
        let is_wanted = snapshot.is_recent() || previous.is_some_and(|old| old.content.is_some());
        if is_wanted && metadata.len() <= LARGEST_HASHED {
            let bytes = fs::read(path).ok();
            snapshot.content = bytes.and_then(|bytes| NonZeroU32::new(hash(bytes)));
        }
        snapshot
    }

    /// What is worth keeping of this snapshot once it has been compared.
    pub(super) fn kept(mut self) -> Self {
        self.content = self.content.filter(|_| self.is_recent());
        self
    }

    fn is_recent(&self) -> bool {
        now().abs_diff(self.changed) < LONGEST_TICK.unsigned_abs()
    }

    /// A new hard link or access time is no difference.
    pub(super) fn differs(&self, other: &Self) -> bool {
        (self.modified, self.shape) != (other.modified, other.shape)
    }

    /// Also sees a rewrite that kept the size and the modification time.
    pub(super) fn differs_at_all(&self, other: &Self) -> bool {
        let contents = self.content.zip(other.content);
        self.differs(other)
            || self.changed != other.changed
            || contents.is_some_and(|(ours, theirs)| ours != theirs)
    }
}

pub(super) fn now() -> Nanos {
    nanos(SystemTime::now())
}

/// A time no later than the timestamp of any write to come: files are stamped by a coarser clock.
pub(super) fn file_clock() -> Nanos {
    #[cfg(target_os = "linux")]
    {
        let time = rustix::time::clock_gettime(rustix::time::ClockId::RealtimeCoarse);
        time.tv_sec * SECOND + time.tv_nsec
    }
    #[cfg(not(target_os = "linux"))]
    {
        now() - SECOND / 50
    }
}

/// Whether `time` is from `since` until now. A date in the future is a wrong clock, not an edit.
pub(super) fn is_since(time: Nanos, since: Nanos) -> bool {
    time >= since && time <= now() + LONGEST_TICK
}

fn nanos(time: SystemTime) -> Nanos {
    let elapsed = time.duration_since(UNIX_EPOCH).unwrap_or_default();
    Nanos::try_from(elapsed.as_nanos()).unwrap_or(Nanos::MAX)
}

fn hash(value: impl Hash) -> u32 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(value) as u32
}

#[cfg(unix)]
pub(super) fn changed(metadata: &Metadata) -> Nanos {
    use std::os::unix::fs::MetadataExt;
    let seconds = metadata.ctime().saturating_mul(SECOND);
    seconds.saturating_add(metadata.ctime_nsec())
}

#[cfg(not(unix))]
pub(super) fn changed(metadata: &Metadata) -> Nanos {
    let times = [metadata.modified(), metadata.created()];
    times.into_iter().flatten().map(nanos).max().unwrap_or(0)
}

#[cfg(unix)]
fn identity(metadata: &Metadata) -> impl Hash {
    use std::os::unix::fs::MetadataExt;
    (metadata.ino(), metadata.mode())
}

#[cfg(not(unix))]
fn identity(metadata: &Metadata) -> impl Hash {
    metadata.created().ok()
}
