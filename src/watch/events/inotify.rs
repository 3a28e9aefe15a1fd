//! Linux file events, read straight from an inotify descriptor.

use std::collections::{BTreeSet, HashMap};
use std::ffi::{OsStr, OsString};
use std::fs;
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::task::{Context, Poll};

use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};
use rustix::io::Errno;
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

use super::{Hint, Hints, Source};

const ENTRIES: WatchFlags = WatchFlags::CREATE
    .union(WatchFlags::DELETE)
    .union(WatchFlags::MOVE);
/// Closing is the only sign of a write through a memory map, which is how linkers write.
const CONTENTS: WatchFlags = ENTRIES
    .union(WatchFlags::MODIFY)
    .union(WatchFlags::ATTRIB)
    .union(WatchFlags::CLOSE_WRITE);

/// More than the kernel queues by default, so only a writer that outruns us gets this far.
const MAX_EVENTS: usize = 1 << 15;
/// The kernel's own limit on a chain of symbolic links.
const MAX_LINKS: usize = 40;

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
    watches: HashMap<i32, Watch>,
    by_folder: HashMap<PathBuf, i32>,
    /// The way to each followed path, as the watch and the name at each step.
    routes: HashMap<PathBuf, Route>,
}

type Route = Vec<(i32, OsString)>;

/// One folder on disk, which links can give several paths.
#[derive(Default)]
struct Watch {
    folders: Vec<PathBuf>,
    /// The followed paths that lead through this folder, each under the name that it takes next.
    followed: HashMap<OsString, BTreeSet<PathBuf>>,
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
            routes: HashMap::new(),
        })
    }

    /// `None` for a folder that is missing or closed to us, which its parent's events cover.
    fn add(&self, folder: &Path, flags: WatchFlags) -> Result<Option<i32>, String> {
        let flags = flags | WatchFlags::ONLYDIR | WatchFlags::MASK_ADD | WatchFlags::EXCL_UNLINK;
        match inotify::add_watch(&self.descriptor, folder, flags) {
            Ok(id) => Ok(Some(id)),
            Err(Errno::NOSPC | Errno::NOMEM) => Err(limit_reached("watches", 524_288)),
            Err(_) => Ok(None),
        }
    }

    /// Watches every folder on the way to `path`, through any links, each for as little as will
    /// do: some are as busy as `/tmp`.
    fn watch_route(&self, path: &Path) -> Result<Route, String> {
        let found = fs::metadata(path).ok();
        let mut route = Route::new();
        let mut folder = PathBuf::new();
        let mut ahead: Vec<OsString> = path.iter().rev().map(OsStr::to_owned).collect();
        let mut links = 0;
        while let Some(name) = ahead.pop() {
            if name == ".." {
                folder.pop();
                continue;
            }
            if name == "/" || name == "." {
                folder = folder.join(name).components().collect();
                continue;
            }
            let next = folder.join(&name);
            let link = if links < MAX_LINKS {
                fs::read_link(&next).ok()
            } else {
                None
            };
            let flags = match &found {
                Some(found) if ahead.is_empty() && found.is_dir() => ENTRIES,
                _ if ahead.is_empty() => CONTENTS,
                Some(_) if link.is_none() => WatchFlags::empty(),
                _ => ENTRIES,
            };
            route.extend(
                self.add(&folder, flags | WatchFlags::MOVE_SELF)?
                    .map(|id| (id, name)),
            );
            match link {
                Some(target) => {
                    links += 1;
                    ahead.extend(target.iter().rev().map(OsStr::to_owned));
                }
                None => folder = next,
            }
        }
        Ok(route)
    }

    fn leave(&mut self, path: &Path, route: Route) {
        for (id, name) in route {
            self.release(id, |watch| {
                if watch
                    .followed
                    .get_mut(&name)
                    .is_some_and(|paths| paths.remove(path) && paths.is_empty())
                {
                    watch.followed.remove(&name);
                }
            });
        }
    }

    /// Takes one use away from a watch, and ends the watch if that was its last.
    fn release(&mut self, id: i32, take_away: impl FnOnce(&mut Watch)) {
        let Some(watch) = self.watches.get_mut(&id) else {
            return;
        };
        take_away(watch);
        if watch.folders.is_empty() && watch.followed.is_empty() {
            self.watches.remove(&id);
            let _ = inotify::remove_watch(&self.descriptor, id);
        }
    }
}

impl Source for Inotify {
    fn is_synchronous(&self) -> bool {
        true
    }

    fn watch(&mut self, folder: &Path) -> Result<(), String> {
        let id = self.add(folder, CONTENTS)?;
        if self.by_folder.get(folder) != id.as_ref() {
            self.unwatch(folder);
            if let Some(id) = id {
                self.by_folder.insert(folder.to_owned(), id);
                let folders = &mut self.watches.entry(id).or_default().folders;
                folders.reserve_exact(1);
                folders.push(folder.to_owned());
            }
        }
        Ok(())
    }

    fn unwatch(&mut self, folder: &Path) {
        if let Some(id) = self.by_folder.remove(folder) {
            self.release(id, |watch| watch.folders.retain(|known| known != folder));
        }
    }

    fn follow(&mut self, path: &Path) -> Result<(), String> {
        let route = self.watch_route(path)?;
        for (id, name) in &route {
            let followed = &mut self.watches.entry(*id).or_default().followed;
            followed
                .entry(name.clone())
                .or_default()
                .insert(path.to_owned());
        }
        let mut old = self.routes.remove(path).unwrap_or_default();
        old.retain(|step| !route.contains(step));
        self.leave(path, old);
        self.routes.insert(path.to_owned(), route);

        let kind = rustix::fs::statfs(path).map_or(0, |found| found.f_type as u32);
        match REMOTE.iter().find(|(magic, _)| *magic == kind) {
            Some((_, name)) => Err(format!("{name} mounts send no events for outside edits")),
            None => Ok(()),
        }
    }

    fn unfollow(&mut self, path: &Path) {
        if let Some(route) = self.routes.remove(path) {
            self.leave(path, route);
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
            if let Some(watch) = self.watches.get(&event.wd()) {
                let name = event
                    .file_name()
                    .map(|name| OsStr::from_bytes(name.to_bytes()));
                watch.interpret(flags, name, &mut hints);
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

impl Watch {
    fn interpret(&self, flags: ReadFlags, name: Option<&OsStr>, hints: &mut Hints) {
        let Some(name) = name else {
            if flags.intersects(ReadFlags::MOVE_SELF | ReadFlags::IGNORED) {
                let paths = self.followed.values().flatten().chain(&self.folders);
                paths.for_each(|path| hints.add(path.clone(), Hint::Maybe));
            }
            return;
        };
        // What happens to a folder says nothing certain about the files in it.
        let hint = if flags.intersects(ReadFlags::CLOSE_WRITE | ReadFlags::ISDIR) {
            Hint::Maybe
        } else if flags.contains(ReadFlags::ATTRIB) {
            Hint::Attributes
        } else {
            Hint::Written
        };
        for folder in &self.folders {
            hints.add(folder.join(name), hint);
        }
        for path in self.followed.get(name).into_iter().flatten() {
            hints.add(path.clone(), hint);
        }
    }
}

fn limit_reached(what: &str, enough: u32) -> String {
    format!(
        "the limit on inotify {what} is reached \
         (raise it with `sudo sysctl fs.inotify.max_user_{what}={enough}`)"
    )
}
