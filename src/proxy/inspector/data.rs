//! Tells from the servers' reports whether a new one may have used data that an older one changes.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use xxhash_rust::xxh3::xxh3_64;

use crate::files::paths;
use crate::preload::{MAX_REPEATS, Use, Used, Version};
use crate::project::kinds;
use crate::reload::Data;
use crate::text::Words;

/// Larger files are compared by their time and size.
const MAX_HASHED_BYTES: u64 = 1 << 20;
const SYSTEM_FOLDERS: Words = Words(
    "/proc /sys /dev /etc /bin /sbin /lib /lib64 /usr/bin /usr/sbin /usr/lib /usr/lib64 /usr/share \
     /usr/local/bin /usr/local/lib /usr/local/share /System /private/etc C:\\Windows",
);

/// The paths that a new server relies on, each as it was before the old server was stopped.
#[derive(Default)]
pub(super) struct DataSnapshot(Vec<(PathBuf, Aspect, Condition)>);

/// What a server relies on in a path.
#[derive(Clone)]
enum Aspect {
    Existence,
    Content,
    /// A folder's entries, apart from those that the server itself writes.
    Entries(BTreeSet<OsString>),
}

#[derive(PartialEq)]
enum Condition {
    Missing,
    Exists,
    Hash(u64),
    Version(Option<Version>),
    Entries(BTreeSet<OsString>),
}

/// One server's uses of each path, in order.
struct UsesByPath<'a>(BTreeMap<&'a Path, Vec<&'a Used>>);

/// `open` is the files that the new server has open, which shows some of what native code uses.
/// An older server with no complete report is `None`.
pub(super) fn compare(
    new: &[Used],
    open: &BTreeSet<PathBuf>,
    older: Vec<Option<Vec<Used>>>,
    cwd: &Path,
) -> (Data, DataSnapshot) {
    let has_unknown = older.contains(&None);
    let old: Vec<Used> = older.into_iter().flatten().flatten().collect();
    let (of_new, of_old) = (UsesByPath::of(new), UsesByPath::of(&old));
    let is_unreported = |path: &&PathBuf| !of_new.0.contains_key(path.as_path());
    let open = open.iter().filter(is_unreported);
    let open = Vec::from_iter(open.filter(|path| may_be_data(path) && !is_log(path)));

    let modules = new.iter().chain(&old).filter(|it| it.how == Use::Module);
    let code = modules.map(|it| it.path.as_path()).chain([cwd]);
    let code_folders: BTreeSet<&Path> = code.flat_map(Path::ancestors).collect();
    let is_data = |used: &Used| match used.how {
        Use::Module => false,
        Use::Found if code_folders.contains(used.path.as_path()) => false,
        Use::Append if is_log(&used.path) || of_new.has(&used.path, Use::Append) => false,
        how => {
            may_be_data(&used.path) && (how.may_write() || !kinds::configures_runtime(&used.path))
        }
    };
    // The old server's uses count too, since the new one may load the same data on its first call.
    if !has_unknown && open.is_empty() && !new.iter().chain(&old).any(is_data) {
        return (Data::None, DataSnapshot::default());
    }

    let mut snapshot = DataSnapshot::default();
    for path in of_new.0.keys().filter(|path| may_be_data(path)) {
        if of_new.is_outdated(path, &of_old) {
            return (Data::Changed(path.to_path_buf()), DataSnapshot::default());
        }
        snapshot.extend(path, of_new.aspect(path));
        if of_new.has(path, Use::Database) {
            snapshot.extend(&write_ahead_log(path), Some(Aspect::Content));
        }
    }
    for path in open {
        snapshot.extend(path, Some(Aspect::Content));
    }
    (Data::Shared, snapshot)
}

/// The data that a server used last, if it only looked at it.
pub(super) fn last_look(mut uses: Vec<Used>) -> Option<PathBuf> {
    uses.retain(|it| it.how != Use::Append && may_be_data(&it.path));
    let last = uses.pop()?;
    (!last.how.may_write()).then_some(last.path)
}

impl DataSnapshot {
    pub(super) fn first_change(&self) -> Option<PathBuf> {
        let mut paths = self.0.iter();
        let changed = paths.find(|(path, aspect, state)| aspect.state_of(path) != *state);
        changed.map(|(path, ..)| path.clone())
    }

    fn extend(&mut self, path: &Path, aspect: Option<Aspect>) {
        let entry = |aspect: Aspect| (path.to_owned(), aspect.clone(), aspect.state_of(path));
        self.0.extend(aspect.map(entry));
    }
}

impl Aspect {
    fn state_of(&self, path: &Path) -> Condition {
        let Ok(file) = fs::metadata(path) else {
            return Condition::Missing;
        };
        match self {
            Self::Entries(own) => {
                let entries = fs::read_dir(path).into_iter().flatten().flatten();
                let names = entries.map(|entry| entry.file_name());
                Condition::Entries(
                    names
                        .filter(|it| !own.contains(it) && it != "__pycache__")
                        .collect(),
                )
            }
            Self::Content if file.is_file() => match read_if_small(path) {
                Some(bytes) => Condition::Hash(xxh3_64(&bytes)),
                None => Condition::Version(Version::of(&file)),
            },
            Self::Content | Self::Existence => Condition::Exists,
        }
    }
}

impl<'a> UsesByPath<'a> {
    fn of(uses: &'a [Used]) -> Self {
        let mut by_path = BTreeMap::<_, Vec<_>>::new();
        for used in uses {
            by_path.entry(used.path.as_path()).or_default().push(used);
        }
        Self(by_path)
    }

    fn all(&self, path: &Path) -> impl Iterator<Item = &'a Used> {
        self.0.get(path).into_iter().flatten().copied()
    }

    fn has(&self, path: &Path, how: Use) -> bool {
        self.all(path).any(|it| it.how == how)
    }

    fn writes(&self, path: &Path) -> impl Iterator<Item = &'a Used> {
        self.all(path).filter(|it| it.how.may_write())
    }

    fn written_in(&self, folder: &Path) -> BTreeSet<OsString> {
        let below = self.0.range(folder..).map(|(path, _)| *path);
        let below = below.map_while(|path| Some((path, path.strip_prefix(folder).ok()?)));
        let written = below.filter(|(path, _)| self.writes(path).next().is_some());
        written
            .filter_map(|(_, rest)| Some(rest.iter().next()?.to_owned()))
            .collect()
    }

    /// Whether `path` has changed since this server looked at it, other than by its own writes.
    fn is_outdated(&self, path: &Path, old: &Self) -> bool {
        let now = fs::metadata(path).ok().as_ref().and_then(Version::of);
        let is_written = self.has(path, Use::Write) || self.has(path, Use::Append);
        self.all(path).any(|used| match used.how {
            Use::Module | Use::Write | Use::Append => false,
            // Its own write hides what happened before, so the old server's report has to tell.
            Use::Read | Use::Missed if is_written => {
                let is_later = |write: &Used| write.version >= used.version;
                old.writes(path).any(is_later) || old.writes(path).count() >= MAX_REPEATS
            }
            Use::Read | Use::Missed => now != used.version && !self.has(path, Use::Database),
            Use::Database => used.version.is_some() && now != used.version,
            Use::Found => now.is_none() && !is_written,
            Use::List => {
                now != used.version
                    && self.written_in(path).is_empty()
                    && !old.written_in(path).is_empty()
            }
        })
    }

    fn aspect(&self, path: &Path) -> Option<Aspect> {
        let has = |how| self.has(path, how);
        let size = || fs::metadata(path).map(|file| file.len()).ok();
        if has(Use::List) {
            Some(Aspect::Entries(self.written_in(path)))
        } else if has(Use::Read) || has(Use::Missed) || has(Use::Database) {
            Some(Aspect::Content)
        } else if has(Use::Write) && !is_log(path) {
            // A write is reported before it happens, so it may still be under way.
            size().map(|size| {
                if size == 0 {
                    Aspect::Existence
                } else {
                    Aspect::Content
                }
            })
        } else {
            size().map(|_| Aspect::Existence)
        }
    }
}

pub(super) fn read_if_small(path: &Path) -> Option<Vec<u8>> {
    let file = fs::metadata(path).ok()?;
    (file.is_file() && file.len() <= MAX_HASHED_BYTES).then(|| fs::read(path).ok())?
}

pub(super) fn may_be_data(path: &Path) -> bool {
    let is_systems = SYSTEM_FOLDERS.iter().any(|folder| path.starts_with(folder));
    !is_systems && !kinds::is_program(paths::extension(path)) && !paths::is_installed(path)
}

fn is_log(path: &Path) -> bool {
    matches!(paths::extension(path), "log" | "out" | "err") || paths::name(path).contains(".log.")
}

/// Where SQLite keeps the writes that it has yet to move into `database`.
fn write_ahead_log(database: &Path) -> PathBuf {
    let mut path = database.as_os_str().to_owned();
    path.push("-wal");
    path.into()
}
