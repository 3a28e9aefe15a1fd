//! How a file looks at one moment, in enough detail to tell later whether its bytes have changed.

use std::fs::{self, File, Metadata};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};
use std::io::{self, Read};
use std::path::Path;
use std::time::{SystemTime, UNIX_EPOCH};

use xxhash_rust::xxh3::Xxh3Default;

use super::events::Hint;
use crate::files::paths::name;
use crate::files::text_file;
use crate::project::kinds;

/// Nanoseconds since the epoch.
pub(super) type Nanos = i64;

pub(super) const SECOND: Nanos = 1_000_000_000;
/// The coarsest timestamps in use, FAT's.
const LONGEST_TICK: Nanos = 2 * SECOND;
/// Hashing more than this would hold up the loop.
pub(super) const MAX_HASHED_BYTES: u64 = 64 << 20;

/// What is at a path.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Print {
    Missing,
    /// Hashes of its metadata, and of its bytes if they were read.
    Of(u64, Option<u64>),
    /// Nobody knows what a process saw there.
    Unknown,
}

impl Print {
    /// Whether the two are known to be the same, which `Unknown` never is.
    pub(super) fn matches(self, other: Self) -> bool {
        match (self, other) {
            (Self::Missing, Self::Missing) => true,
            (Self::Of(_, Some(bytes)), Self::Of(_, Some(its_bytes))) => bytes == its_bytes,
            (Self::Of(stat, _), Self::Of(its_stat, _)) => stat == its_stat,
            _ => false,
        }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Snapshot {
    pub(super) modified: Nanos,
    /// When the file last changed in any way. Unlike `modified`, no program can set it back.
    pub(super) changed: Nanos,
    /// A hash of what every save changes. A new hard link or extended attribute leaves it alone.
    stat: u64,
    bytes: Option<u64>,
    /// A hash of the file's identity and all its bytes, which `touch` leaves alone.
    body: u64,
    /// The size that it had when it was last hashed.
    pub(super) hashed_size: Option<u32>,
    /// It was taken so soon after a write that another write could leave the same timestamps.
    is_racy: bool,
}

impl Snapshot {
    /// For a folder, only which folder it is counts: its entries have snapshots of their own.
    pub(super) fn of(path: &Path, metadata: &Metadata) -> Self {
        let (modified, changed) = (modified(metadata), changed(metadata));
        let saved = metadata.is_file().then_some((modified, metadata.len()));
        Self {
            modified,
            changed,
            stat: hash((identity(path, metadata), saved)),
            bytes: None,
            body: 0,
            hashed_size: None,
            is_racy: now().abs_diff(changed) < LONGEST_TICK.unsigned_abs(),
        }
    }

    /// Looks at a file again, and returns with that whether it was touched. Its bytes are read only
    /// if they are at most `limit`, and may differ from `old`'s.
    pub(super) fn again(
        old: Option<Self>,
        path: &Path,
        metadata: &Metadata,
        hint: Hint,
        limit: u64,
    ) -> (Self, bool) {
        let mut new = Self::of(path, metadata);
        new.hashed_size = old.and_then(|old| old.hashed_size);
        let is_wanted = metadata.len() <= limit;
        let is_same = |old: &Self| (old.stat, old.changed) == (new.stat, new.changed);
        if let Some(old) = old.filter(|old| is_same(old) && hint != Hint::Written)
            && !(is_wanted && (old.is_racy || old.bytes.is_none()))
        {
            return (old, false);
        }
        if is_wanted {
            new = new.hashed(path, metadata.len());
        }
        let is_redated = |old: &Self| old.modified != new.modified && old.body == new.body;
        let Some(old) = old.filter(|old| new.bytes.is_some() && is_redated(old)) else {
            return (new, false);
        };
        match hint {
            // An event is on its way that will say whether this is a touch or a save of the same bytes.
            Hint::Maybe => (if new.is_racy { old } else { new }, false),
            // A plain write does not choose its time.
            Hint::Written => (
                new,
                new.modified.abs_diff(new.changed) > LONGEST_TICK.unsigned_abs(),
            ),
            Hint::Redated => (new, true),
        }
    }

    pub(super) fn print(&self) -> Print {
        Print::Of(self.stat, self.bytes)
    }

    pub(super) fn was_saved_since(&self, old: &Self) -> bool {
        self.stat != old.stat || !self.print().matches(old.print())
    }

    /// The metadata is read again afterwards, since old times paired with new bytes would make one
    /// save look like two.
    fn hashed(mut self, path: &Path, mut size: u64) -> Self {
        for _ in 0..3 {
            let hashes = hash_file(path);
            let Ok(after) = fs::metadata(path) else { break };
            if Self::of(path, &after).stat == self.stat {
                let (bytes, file) = hashes.unzip();
                // No reload can apply a variable that the environment hides.
                self.bytes = is_env_file(path)
                    .then(|| hash_variables(path, false))
                    .or(bytes);
                (self.body, self.hashed_size) = (hash((bytes, file)), size.try_into().ok());
                break;
            }
            (self, size) = (Self::of(path, &after), after.len());
        }
        self
    }
}

pub(super) fn now() -> Nanos {
    nanos(SystemTime::now())
}

pub(super) fn now_in_ms() -> u64 {
    (now() / 1_000_000).unsigned_abs()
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

pub(super) fn hash(value: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(value)
}

pub(super) fn is_env_file(file: &Path) -> bool {
    kinds::is_env_file(name(file)) && !kinds::is_dropping(name(file))
}

/// A hash of those lines of an `.env` file whose variable the proxy's environment sets, or of the rest.
pub(super) fn hash_variables(file: &Path, are_hidden: bool) -> u64 {
    let is_hidden = |line: &str| {
        let key = line
            .split_once('=')
            .map(|(key, _)| key.trim().trim_start_matches("export "));
        key.is_some_and(|key| std::env::var_os(key).is_some())
    };
    hash(Vec::from_iter(
        text_file::lossy(file)
            .lines()
            .filter(|line| is_hidden(line) == are_hidden),
    ))
}

fn nanos(time: SystemTime) -> Nanos {
    let elapsed = time.duration_since(UNIX_EPOCH).unwrap_or_default();
    Nanos::try_from(elapsed.as_nanos()).unwrap_or(Nanos::MAX)
}

/// Hashes of a file's bytes and of which file it is. On Windows only an open file tells the latter:
/// NTFS hands a birth time on to a file that takes the name.
fn hash_file(path: &Path) -> Option<(u64, u64)> {
    let (mut file, mut hasher) = (File::open(path).ok()?, Xxh3Default::new());
    io::copy(&mut (&mut file).take(MAX_HASHED_BYTES), &mut hasher).ok()?;
    // Unix gives a new file the inode of one that has just gone.
    let born = cfg!(unix).then(|| file.metadata().and_then(|it| it.created()).ok());
    Some((
        hasher.digest(),
        hash((same_file::Handle::from_file(file).ok(), born)),
    ))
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

/// Differs between a file and one that has taken its place, or has other permissions.
#[cfg(unix)]
fn identity(_: &Path, metadata: &Metadata) -> u64 {
    use std::os::unix::fs::MetadataExt;
    hash((metadata.ino(), metadata.mode(), metadata.created().ok()))
}

/// Only a folder is opened to find out which it is, since an open file can get in the way of a save.
#[cfg(not(unix))]
fn identity(path: &Path, metadata: &Metadata) -> u64 {
    match metadata.is_dir() {
        true => hash(same_file::Handle::from_path(path).ok()),
        false => hash(metadata.created().ok()),
    }
}

/// Off Unix this is not known, but there every file is checked anyway.
pub(super) fn has_hard_links(metadata: &Metadata) -> bool {
    #[cfg(unix)]
    let count = std::os::unix::fs::MetadataExt::nlink(metadata);
    #[cfg(not(unix))]
    let count = 1;
    count > 1 && metadata.is_file()
}
