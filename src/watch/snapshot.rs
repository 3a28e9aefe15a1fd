//! How a file looked at one moment, in enough detail to tell later whether its bytes have changed.

use std::fs::{self, File, Metadata};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};
use std::io::{self, Read};
use std::num::NonZeroU64;
use std::path::Path;
use std::time::{SystemTime, UNIX_EPOCH};

use xxhash_rust::xxh3::Xxh3Default;

/// Nanoseconds since the epoch.
pub(super) type Nanos = i64;

const SECOND: Nanos = 1_000_000_000;
/// The coarsest timestamps in use, FAT's.
const LONGEST_TICK: Nanos = 2 * SECOND;
/// Hashing more than this would hold up the loop.
pub(super) const MAX_HASHED_BYTES: u64 = 64 << 20;

/// What a file holds, or another thing that can change.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Content {
    Missing,
    /// It is there, but has not been hashed.
    Unknown,
    Known {
        size: u64,
        hash: NonZeroU64,
    },
}

impl Content {
    /// The content of something that is not a file, such as a folder's entries.
    pub(super) fn of(value: impl Hash) -> Self {
        let hash = NonZeroU64::MIN | hash(value);
        Self::Known { size: 0, hash }
    }

    /// Whether the file at `path`, last seen as `current`, is known to have this content.
    pub(super) fn matches(self, current: Self, path: &Path) -> bool {
        match (self, current) {
            (Self::Unknown, _) => false,
            (Self::Known { size, hash }, Self::Unknown) => {
                let has_size = fs::metadata(path).is_ok_and(|file| file.len() == size);
                has_size && size > 0 && hash_file(path) == Some(hash)
            }
            _ => self == current,
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Snapshot {
    modified: Nanos,
    /// When the file last changed in any way. Unlike `modified`, no program can set it back.
    changed: Nanos,
    /// Capped, since a file that large is told by its timestamps alone.
    size: u32,
    hash: Option<NonZeroU64>,
    /// A hash of its inode, birth time and mode.
    identity: u16,
    /// A hash of its file id, which takes an open file and so comes with `hash`. A birth time will not
    /// do: NTFS hands that on to a file that takes the name.
    #[cfg(windows)]
    file_id: u16,
    /// It was taken so soon after a write that another write could leave the same timestamps.
    is_racy: bool,
}

impl Snapshot {
    pub(super) fn of(metadata: &Metadata) -> Self {
        let changed = changed(metadata);
        Self {
            modified: modified(metadata),
            changed,
            size: u32::try_from(metadata.len()).unwrap_or(u32::MAX),
            hash: None,
            identity: hash(identity(metadata)) as u16,
            #[cfg(windows)]
            file_id: 0,
            is_racy: now().abs_diff(changed) < LONGEST_TICK.unsigned_abs(),
        }
    }

    /// A snapshot with the file's hash. The timestamps are read again afterwards, since old ones
    /// paired with new bytes would make one save look like two.
    pub(super) fn hashed(path: &Path, metadata: &Metadata) -> Self {
        let mut snapshot = Self::of(metadata);
        if metadata.is_symlink() {
            let target = fs::read_link(path).ok();
            snapshot.hash = Some(NonZeroU64::MIN | hash(target));
            return snapshot;
        }
        for _ in 0..3 {
            if snapshot.size() > MAX_HASHED_BYTES {
                break;
            }
            let hash = hash_file(path);
            #[cfg(windows)]
            {
                snapshot.file_id = self::hash(same_file::Handle::from_path(path).ok()) as u16;
            }
            let after = fs::metadata(path).map_or(snapshot, |after| Self::of(&after));
            if after.has_same_metadata(&snapshot) {
                return Self { hash, ..snapshot };
            }
            snapshot = after;
        }
        snapshot
    }

    pub(super) fn content(&self) -> Content {
        let size = self.size();
        let known = |hash| Content::Known { size, hash };
        self.hash.map_or(Content::Unknown, known)
    }

    pub(super) fn modified(&self) -> Nanos {
        self.modified
    }

    pub(super) fn changed(&self) -> Nanos {
        self.changed
    }

    pub(super) fn size(&self) -> u64 {
        self.size.into()
    }

    pub(super) fn is_hashed(&self) -> bool {
        self.hash.is_some()
    }

    pub(super) fn is_racy(&self) -> bool {
        self.is_racy
    }

    pub(super) fn has_same_metadata(&self, other: &Self) -> bool {
        self.changed == other.changed && !self.was_saved_since(other)
    }

    /// A new hard link, access time or extended attribute is no save.
    pub(super) fn was_saved_since(&self, old: &Self) -> bool {
        let hashes = self.hash.zip(old.hash);
        (self.modified, self.size, self.identity) != (old.modified, old.size, old.identity)
            || hashes.is_some_and(|(new, old)| new != old)
    }

    /// Whether nothing but the modification time differs, as after `touch`.
    pub(super) fn is_redated(&self, old: &Self) -> bool {
        #[cfg(windows)]
        let is_same_file = self.file_id == old.file_id;
        #[cfg(not(windows))]
        let is_same_file = self.identity == old.identity;
        self.modified != old.modified && self.hash == old.hash && is_same_file
    }

    /// Whether a program chose the modification time, which a plain write does not.
    pub(super) fn has_chosen_time(&self) -> bool {
        self.modified.abs_diff(self.changed) > LONGEST_TICK.unsigned_abs()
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

pub(super) fn modified(metadata: &Metadata) -> Nanos {
    metadata.modified().map_or(0, nanos)
}

fn nanos(time: SystemTime) -> Nanos {
    let elapsed = time.duration_since(UNIX_EPOCH).unwrap_or_default();
    Nanos::try_from(elapsed.as_nanos()).unwrap_or(Nanos::MAX)
}

fn hash(value: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(value)
}

pub(super) fn hash_file(path: &Path) -> Option<NonZeroU64> {
    let mut file = File::open(path).ok()?.take(MAX_HASHED_BYTES);
    let mut hasher = Xxh3Default::new();
    io::copy(&mut file, &mut hasher).ok()?;
    Some(NonZeroU64::MIN | hasher.digest())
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

/// Differs between a file and one that has taken its place.
#[cfg(unix)]
pub(super) fn identity(metadata: &Metadata) -> impl Hash + use<> {
    use std::os::unix::fs::MetadataExt;
    (metadata.ino(), metadata.mode(), metadata.created().ok())
}

#[cfg(not(unix))]
pub(super) fn identity(metadata: &Metadata) -> impl Hash + use<> {
    metadata.created().ok()
}

#[cfg(unix)]
pub(super) fn has_hard_links(metadata: &Metadata) -> bool {
    std::os::unix::fs::MetadataExt::nlink(metadata) > 1 && metadata.is_file()
}

/// Off Linux every file is checked anyway.
#[cfg(not(unix))]
pub(super) fn has_hard_links(_metadata: &Metadata) -> bool {
    false
}
