//! The picture of the disk: every path that counts, as it last looked.
//!
//! [`Tree::look`] is the only way in which it changes. Events, the first scan and rescans all go
//! through it, so none repeats what another has found.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, Metadata};
use std::mem;
use std::ops::Bound;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use super::events::{Events, Extent, Hint};
use super::print::{self, MAX_HASHED_BYTES, Nanos, Print, Snapshot};
use crate::files::paths::{self, extension, name};
use crate::project::{self, Role, Root, RootKind, Rules, Scope, kinds};

const MAX_SMALL_FILE_BYTES: u64 = 1 << 20;
/// Data that nothing is known to read can be plentiful, so less of it is hashed.
const MAX_DATA_BYTES: u64 = 64 << 10;

/// What is asked about a path, wherever it is and whatever it is called.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Probe {
    /// Whether it is there, and a file's bytes.
    Itself,
    /// Which code has been edited in this folder of an installed package.
    Edits,
    /// The entries of a folder.
    Entries,
    /// A list of installed packages, or those entries of a folder that each stand for one.
    Packages,
}

/// A save, as the disk found it. It may have left the bytes as they were.
#[derive(Clone, Debug)]
pub(super) struct Change {
    pub(super) path: PathBuf,
    pub(super) role: Option<Role>,
    pub(super) is_link: bool,
    /// `None` if nobody was looking, so that only `time` tells whether a process has missed it.
    pub(super) before: Option<Print>,
    pub(super) after: Print,
    /// `None` for a removal, which leaves no time behind.
    pub(super) time: Option<Nanos>,
    /// It was touched, or cannot be told from that.
    pub(super) is_touch: bool,
}

pub(super) struct Look {
    pub(super) path: PathBuf,
    pub(super) hint: Hint,
    pub(super) depth: Depth,
    /// Nobody was looking here before, so a file that is found need not be new.
    pub(super) is_first: bool,
}

impl Look {
    /// A look at a path that has only just come to count.
    pub(super) fn first(path: PathBuf) -> Self {
        Self {
            path,
            hint: Hint::Maybe,
            depth: Depth::Itself,
            is_first: true,
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Depth {
    /// A folder is listed only if it is new.
    Itself,
    Below,
    /// Installed packages and the bytes of large files too, for which no request should wait.
    Everything,
}

#[derive(Clone)]
pub(super) struct Entry {
    pub(super) snapshot: Snapshot,
    pub(super) role: Option<Role>,
    /// The root that it was reached from. A folder that has one is walked.
    pub(super) root: Option<Rc<Root>>,
    pub(super) is_folder: bool,
    is_link: bool,
}

pub(super) struct Tree {
    pub(super) rules: Rules,
    pub(super) events: Events,
    pub(super) entries: BTreeMap<PathBuf, Entry>,
    /// Each folder on the way to one of these is among them, short of shared ones such as `$HOME`.
    pub(super) probes: BTreeMap<PathBuf, Probe>,
    /// The probes whose folder is not watched. Everything in the picture is at or below one of them.
    pub(super) tops: BTreeSet<PathBuf>,
    /// Links, and files with several names: their bytes can change with no event in their folder.
    pub(super) aliases: BTreeSet<PathBuf>,
    /// The folders that would be walked, but cannot be listed.
    pub(super) unlisted: BTreeSet<PathBuf>,
    pub(super) changes: Vec<Change>,
    /// What each link to a folder leads to, which is walked under its real name.
    linked: BTreeMap<PathBuf, Rc<Root>>,
    began: Nanos,
}

impl Tree {
    pub(super) fn new(scope: Scope, events: Events) -> Self {
        Self {
            rules: Rules::new(scope),
            events,
            entries: BTreeMap::new(),
            probes: BTreeMap::new(),
            tops: BTreeSet::new(),
            aliases: BTreeSet::new(),
            unlisted: BTreeSet::new(),
            changes: Vec::new(),
            linked: BTreeMap::new(),
            began: print::file_clock(),
        }
    }

    /// The role that a file at `path` has, or would have.
    pub(super) fn role(&self, path: &Path) -> Option<Role> {
        let walked = || self.rules.role(self.root_above(path)?, path);
        self.rules.named_role(path).or_else(walked)
    }

    /// Whether the entries of `folder` are asked about, whatever their names.
    pub(super) fn is_listed(&self, folder: &Path) -> bool {
        self.probes.get(folder) > Some(&Probe::Edits)
    }

    /// Adds a probe, and returns the paths that are to be looked at for it, outermost first.
    pub(super) fn add_probe(&mut self, path: &Path, probe: Probe) -> Vec<PathBuf> {
        if self.probes.get(path) >= Some(&probe) {
            return Vec::new();
        }
        let is_watched =
            |folder: &&Path| self.probes.contains_key(*folder) || !project::is_shared(folder);
        let mut added = Vec::new();
        match path.parent().filter(is_watched) {
            Some(folder) => added = self.add_probe(folder, Probe::Itself),
            None => drop(self.tops.insert(path.to_owned())),
        }
        self.probes.insert(path.to_owned(), probe);
        added.push(path.to_owned());
        added
    }

    /// Keeps only the scope's probes and `wanted`, and returns the paths whose probe has changed.
    pub(super) fn set_probes(&mut self, wanted: Vec<(PathBuf, Probe)>) -> BTreeSet<PathBuf> {
        let (old, scope) = (mem::take(&mut self.probes), &self.rules.scope);
        self.tops.clear();
        let roots = scope
            .roots
            .iter()
            .chain(self.linked.values().map(|root| &**root));
        let named = roots.map(|root| &root.path).chain(scope.named_files());
        let own = named.map(|path| (path.clone(), Probe::Itself));
        let packages = scope
            .packages
            .iter()
            .map(|path| (path.clone(), Probe::Packages));
        for (path, probe) in Vec::from_iter(own.chain(packages).chain(wanted)) {
            self.add_probe(&path, probe);
        }
        let paths = old.keys().chain(self.probes.keys());
        paths
            .filter(|it| old.get(*it) != self.probes.get(*it))
            .cloned()
            .collect()
    }

    /// Brings what is known of one path in line with the disk, and returns what to look at next.
    pub(super) fn look(&mut self, mut look: Look) -> Vec<Look> {
        let path = look.path.as_path();
        let old = self.entries.get(path).cloned();
        let outer_probe = path.parent().and_then(|it| self.probes.get(it)).copied();
        let has_probe = self.probes.contains_key(path) || outer_probe > Some(Probe::Itself);
        if old.is_none() && !has_probe && self.root_above(path).is_none() {
            return Vec::new();
        }
        let own = fs::symlink_metadata(path).ok();
        let is_link = own.as_ref().is_some_and(Metadata::is_symlink);
        let found = if is_link {
            fs::metadata(path).ok()
        } else {
            own
        };
        let found = found.filter(|it| it.is_file() || it.is_dir());
        let (new, is_touch) = match &found {
            Some(metadata) => self.examine(&look, metadata, is_link, old.as_ref()).unzip(),
            None => (None, None),
        };
        look.is_first |= outer_probe == Some(Probe::Edits);
        self.compare(
            &look,
            old.as_ref(),
            new.as_ref(),
            found.is_some(),
            is_touch == Some(true),
        );

        // A link that dangles may be to something that is being made again.
        let is_dangling = is_link && found.is_none() && !kinds::is_dropping(name(path));
        let is_alias = is_link || found.as_ref().is_some_and(print::has_hard_links);
        if (is_dangling || (is_alias && new.is_some())) && !paths::is_installed(path) {
            self.aliases.insert(path.to_owned());
        } else {
            self.aliases.remove(path);
        }
        match &new {
            Some(entry) => self.entries.insert(path.to_owned(), entry.clone()),
            None => self.entries.remove(path),
        };
        let folder = |entry: &Option<Entry>| {
            let entry = entry.as_ref().filter(|it| it.is_folder)?;
            Some((entry.snapshot.print(), entry.root.clone(), entry.is_link))
        };
        let is_other_folder = folder(&old) != folder(&new);
        if !is_other_folder && look.depth == Depth::Itself {
            return Vec::new();
        }
        if is_other_folder {
            self.events.unwatch(path);
            self.unlisted.remove(path);
        }
        let mut next = self.follow_link(&look, new.as_ref());
        if self.probes.contains_key(path) || [&old, &new].into_iter().any(|it| folder(it).is_some())
        {
            next.append(&mut self.look_inside(look, old.is_none(), new));
        }
        next
    }

    fn root_above(&self, path: &Path) -> Option<&Rc<Root>> {
        let folder = self.entries.get(path.parent()?)?;
        folder.root.as_ref().filter(|_| !folder.is_link)
    }

    /// The entry for what is at a path, if that counts, and whether it has been touched.
    fn examine(
        &self,
        look: &Look,
        metadata: &Metadata,
        is_link: bool,
        old: Option<&Entry>,
    ) -> Option<(Entry, bool)> {
        let (path, is_folder) = (look.path.as_path(), metadata.is_dir());
        let mut root = self.root_above(path).cloned();
        let role = if is_folder {
            let own = self.rules.scope.roots.iter().find(|it| it.path == path);
            let linked = || self.linked.values().find(|it| it.path == path).cloned();
            let admitted = root.filter(|root| self.rules.admits_folder(root, path));
            root = own.cloned().map(Rc::new).or(admitted).or_else(linked);
            let role = if is_link { Role::Code } else { Role::Other };
            self.rules.named_role(path).or(root.as_ref().map(|_| role))
        } else {
            self.role(path)
        };
        let is_probed = self.probes.contains_key(path);
        let is_asked_for = match path.parent().and_then(|it| self.probes.get(it)) {
            Some(Probe::Entries) => !kinds::is_leftover(path),
            Some(Probe::Packages) => kinds::stands_for_package(path),
            Some(Probe::Edits) => {
                kinds::is_code(extension(path))
                    && print::is_since(print::modified(metadata), self.began)
            }
            _ => false,
        };
        if role.is_none() && !is_probed && !is_asked_for {
            return None;
        }
        let old = old.map(|entry| entry.snapshot);
        // A linker writes its output many times, so a large file is hashed only once it is left
        // alone, or if its size says that it may be what it was.
        let may_be_large = look.depth == Depth::Everything && old.is_some()
            || old.and_then(|it| it.hashed_size).map(u64::from) == Some(metadata.len());
        let limit = match role {
            Some(Role::Code | Role::Output) if may_be_large => MAX_HASHED_BYTES,
            Some(Role::Code | Role::Output) => MAX_SMALL_FILE_BYTES,
            _ if is_probed => MAX_SMALL_FILE_BYTES,
            Some(Role::Data) => MAX_DATA_BYTES,
            _ => 0,
        };
        let hint = if self.tops.contains(path) {
            look.hint.max(Hint::Redated)
        } else {
            look.hint
        };
        let (snapshot, is_touch) = if is_folder || limit == 0 {
            (Snapshot::of(path, metadata), false)
        } else {
            Snapshot::again(old, path, metadata, hint, limit)
        };
        let entry = Entry {
            snapshot,
            role,
            root,
            is_folder,
            is_link,
        };
        Some((entry, is_touch))
    }

    /// Records a change if the path was saved, made or removed.
    fn compare(
        &mut self,
        look: &Look,
        old: Option<&Entry>,
        new: Option<&Entry>,
        is_there: bool,
        is_touch: bool,
    ) {
        let (before, entry) = match (old, new) {
            (Some(old), Some(new)) if new.snapshot.was_saved_since(&old.snapshot) => {
                (Some(old.snapshot.print()), new)
            }
            // One that is still there has only ceased to count.
            (Some(old), None) if !is_there => (Some(old.snapshot.print()), old),
            (None, Some(new)) if !look.is_first => (Some(Print::Missing), new),
            (None, Some(new))
                if !new.is_folder && print::is_since(new.snapshot.changed, self.began) =>
            {
                (None, new)
            }
            _ => return,
        };
        self.changes.push(Change {
            path: look.path.clone(),
            role: entry.role,
            is_link: entry.is_link || old.is_some_and(|it| it.is_link),
            before,
            after: new.map_or(Print::Missing, |it| it.snapshot.print()),
            time: new.map(|it| it.snapshot.changed),
            is_touch,
        });
    }

    /// Has the folder behind a link walked, and no longer the one that the link led to before.
    fn follow_link(&mut self, look: &Look, entry: Option<&Entry>) -> Vec<Look> {
        let link = entry.filter(|it| it.is_link && it.is_folder);
        let target = link.and_then(|entry| {
            let (outer, path) = (entry.root.as_ref()?, paths::real(&look.path));
            // A link may lead in a circle, or to far more than source code.
            let is_astray = look.path.starts_with(&path) || project::is_shared(&path);
            let build = Some(self.rules.scope.build_of(outer).clone());
            (!is_astray).then(|| {
                Rc::new(Root {
                    path,
                    kind: outer.kind,
                    build,
                })
            })
        });
        let old = match &target {
            Some(root) => self.linked.insert(look.path.clone(), root.clone()),
            None => self.linked.remove(&look.path),
        };
        if old == target {
            return Vec::new();
        }
        let mut paths = Vec::from_iter(old.map(|root| root.path.clone()));
        if let Some(root) = target {
            paths.extend(self.add_probe(&root.path, Probe::Itself));
            paths.push(root.path.clone());
        }
        paths.into_iter().map(Look::first).collect()
    }

    /// Watches and lists a folder, and returns a look at each entry that it has or had.
    fn look_inside(&mut self, mut look: Look, is_new: bool, entry: Option<Entry>) -> Vec<Look> {
        let path = look.path.as_path();
        let known = below(&self.entries, path).chain(below(&self.probes, path));
        let mut inside = BTreeSet::from_iter(known.filter(|it| it.parent() == Some(path)).cloned());
        if let Some(entry) = entry.filter(|it| it.is_folder && !it.is_link) {
            // Watch first and list second, so that nothing can happen between the two unseen.
            self.events.watch(path, self.extent(path, &entry));
            let is_listed = match self.probes.get(path) {
                Some(Probe::Edits) => look.depth == Depth::Everything,
                probe => probe > Some(&Probe::Itself),
            };
            match (is_listed || entry.root.is_some()).then(|| fs::read_dir(path)) {
                Some(Ok(listing)) => {
                    self.unlisted.remove(path);
                    inside.extend(listing.map_while(Result::ok).map(|it| it.path()));
                }
                Some(Err(_))
                    if entry.root.is_some()
                        && path.is_dir()
                        && self.unlisted.insert(path.into()) =>
                {
                    tracing::warn!("cannot list {}, so it is not watched", path.display());
                }
                _ => {}
            }
            if let Some(root) = &entry.root {
                // A file that a new `.gitignore` lets in has not changed on that account.
                look.is_first |= self.rules.read_gitignores(root, path) && !is_new;
                if is_new && look.is_first {
                    self.check_for_removals(path, entry.snapshot.changed, &inside);
                }
            }
        }
        let depth = look.depth.max(Depth::Below);
        // What has happened to a folder says nothing certain of the files in it.
        let hint = if look.hint == Hint::Redated && look.depth > Depth::Itself {
            look.hint
        } else {
            Hint::Maybe
        };
        let look_at = |path| Look {
            path,
            hint,
            depth,
            is_first: look.is_first,
        };
        inside.into_iter().map(look_at).collect()
    }

    /// A folder of code that changed before it was first listed, though no entry did, has lost a
    /// file or has been moved here. Nobody saw which, so the folder stands for it.
    fn check_for_removals(&mut self, folder: &Path, changed: Nanos, inside: &BTreeSet<PathBuf>) {
        let is_recent = |time| print::is_since(time, self.began);
        let explains = |path: &PathBuf| {
            path.symlink_metadata()
                .is_ok_and(|it| is_recent(print::changed(&it)))
        };
        let is_code = |path: &PathBuf| self.role(path) == Some(Role::Code);
        if is_recent(changed) && !inside.iter().any(explains) && inside.iter().any(is_code) {
            self.changes.push(Change {
                path: folder.to_owned(),
                role: Some(Role::Code),
                is_link: false,
                before: None,
                after: Print::Unknown,
                time: Some(changed),
                is_touch: false,
            });
        }
    }

    fn extent(&self, folder: &Path, entry: &Entry) -> Extent {
        let is_above_root = || {
            self.rules
                .scope
                .roots
                .iter()
                .any(|it| it.path.starts_with(folder))
        };
        match &entry.root {
            Some(root) if root.kind == RootKind::Shallow => Extent::Folder,
            Some(_) => Extent::Tree,
            None if paths::is_installed(folder) || is_above_root() => Extent::IfCheap,
            None => Extent::Folder,
        }
    }
}

/// The keys of `map` that are in `folder`, at any depth.
pub(super) fn below<'a, T>(
    map: &'a BTreeMap<PathBuf, T>,
    folder: &'a Path,
) -> impl Iterator<Item = &'a PathBuf> {
    let after = map.range::<Path, _>((Bound::Excluded(folder), Bound::Unbounded));
    after
        .map(|(path, _)| path)
        .take_while(move |path| path.starts_with(folder))
}
