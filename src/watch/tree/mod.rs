//! Remembers how each watched file last looked, and finds the changes by looking again.
//!
//! Events and rescans go through the same comparison, so neither repeats what the other found.

mod survey;
mod walk;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ffi::OsStr;
use std::fs::{self, FileType, Metadata};
use std::path::{Path, PathBuf};

use super::events::{Events, Hint};
use super::kinds::{self, FOREIGN_MARKERS};
use super::project;
use super::rules::{FileRole, Rules};
use super::scope::{Build, Scope};
use super::snapshot::{self, Nanos, Snapshot};
use walk::{NewFiles, Visit, Walk};

/// The walks that can be under way at once, the most pressing first.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Pass {
    /// Of folders that events point to.
    Prompted,
    First,
    Rescan,
}

/// What the steps of a walk cost, in units of about a microsecond.
const ENTRY_COST: usize = 1;
const FILE_COST: usize = 8;
const FOLDER_COST: usize = 40;

pub(super) struct Tree {
    rules: Rules,
    pub(super) events: Events,
    folders: HashMap<PathBuf, Folder>,
    /// One for each of the scope's `files`.
    named: Vec<Option<Snapshot>>,
    walks: [Walk; 3],
    began: Nanos,
    /// Whether events cannot be relied on, so that comparing has to do all the work.
    pub(super) thorough: bool,
    /// The cost of every step so far.
    pub(super) spent: usize,
    pub(super) changes: Vec<Change>,
}

#[derive(Default)]
struct Folder {
    root: usize,
    files: BTreeMap<Box<OsStr>, (Snapshot, FileRole)>,
    subfolders: BTreeSet<Box<OsStr>>,
}

pub(super) struct Change {
    pub(super) path: PathBuf,
    pub(super) role: FileRole,
    pub(super) is_new: bool,
}

/// Why a path is being looked at.
#[derive(Clone, Copy)]
struct Look {
    pass: Pass,
    new_files: NewFiles,
    /// An event has said that it was written, which holds even if it looks the same.
    written: bool,
}

impl Tree {
    pub(super) fn new(scope: Scope, events: Events) -> Self {
        let mut tree = Self {
            named: vec![None; scope.files.len()],
            rules: Rules::new(scope),
            thorough: !events.are_complete(),
            events,
            folders: HashMap::new(),
            walks: Default::default(),
            began: snapshot::file_clock(),
            spent: 0,
            changes: Vec::new(),
        };
        tree.begin(Pass::First);
        tree
    }

    /// The tree as it is now, with nothing watching it.
    pub(super) fn walked(scope: Scope) -> Self {
        let mut tree = Self::new(scope, Events::none());
        tree.thorough = false;
        tree.advance(Pass::First, usize::MAX);
        tree
    }

    pub(super) fn scope(&self) -> &Scope {
        &self.rules.scope
    }

    /// Looks at a path that an event has named.
    pub(super) fn take_hint(&mut self, path: &Path, hint: Hint) {
        let (pass, new_files, written) = (Pass::Prompted, NewFiles::All, hint == Hint::Written);
        if let Some(index) = self.scope().files.iter().position(|file| file == path) {
            self.events.follow(path);
            return self.look_at_named(index, written);
        }
        if let Some(root) = self.scope().roots.iter().position(|root| root.path == path) {
            return self.visit_root(root, pass, self.or_since_start(new_files));
        }
        let Some((folder, known)) = path.parent().and_then(|p| self.folders.get_key_value(p))
        else {
            return;
        };
        let (folder, root, name) = (folder.clone(), known.root, kinds::name(path));
        let look = Look {
            pass,
            new_files,
            written,
        };
        if name == ".gitignore" {
            if self.rules.read_gitignore(&folder) {
                let new_files = self.news_after_rule_change(&folder);
                self.queue(
                    pass,
                    Visit {
                        folder,
                        root,
                        new_files,
                    },
                );
            }
        } else if FOREIGN_MARKERS.has(name) {
            self.look(&folder, None, look);
        } else {
            let new_files = if self.folders.contains_key(path) {
                self.or_since_start(new_files)
            } else {
                new_files
            };
            self.look(path, None, Look { new_files, ..look });
        }
    }

    pub(super) fn look_at_named_files(&mut self) {
        (0..self.named.len()).for_each(|index| self.look_at_named(index, false));
    }

    fn look_at_named(&mut self, index: usize, written: bool) {
        self.spent += FOLDER_COST;
        let (path, old) = (&self.rules.scope.files[index], self.named[index]);
        let found = fs::metadata(path).ok().filter(Metadata::is_file);
        let new = found.map(|metadata| self.snapshot(path, &metadata, old.as_ref()));
        let changed = match (&old, &new) {
            (Some(old), Some(new)) => written || self.differ(old, new),
            _ => old.is_some() != new.is_some(),
        };
        self.named[index] = new.map(Snapshot::kept);
        if changed {
            self.record(path.clone(), self.role_of_named(path), old.is_none());
        }
    }

    fn role_of_named(&self, path: &Path) -> FileRole {
        match &self.scope().build {
            Build::Elsewhere { output, .. } if path.starts_with(output) => FileRole::Output,
            _ => FileRole::Runs,
        }
    }

    /// Brings what is known of `path` in line with the disk.
    fn look(&mut self, path: &Path, listed: Option<FileType>, look: Look) {
        let Some((folder, name)) = self.parent(path) else {
            return;
        };
        let root_index = folder.root;
        let old = folder.files.get(name).copied();
        let was_folder = folder.subfolders.contains(name);
        let scope = self.scope();
        let root = &scope.roots[root_index];
        let role = self.rules.role(root, path);
        let is_other_data = role.is_none() && listed.is_some_and(|kind| kind.is_file());
        if is_other_data
            || scope.files.iter().any(|file| file == path)
            || scope.roots.iter().any(|root| root.path == path)
        {
            return;
        }
        let mut found = fs::symlink_metadata(path).ok();
        let is_link = found.as_ref().is_some_and(Metadata::is_symlink);
        if is_link {
            found = fs::metadata(path).ok();
        }
        let is_folder = found.as_ref().is_some_and(Metadata::is_dir)
            && self.rules.admits_folder(root, path)
            && !(is_link && leads_astray(path));
        self.spent += FILE_COST;
        // A link that dangles may be to a folder that is being made again.
        let may_return = found.is_none() && !kinds::is_dropping(kinds::name(path));
        if is_link && (is_folder || role.is_some() || may_return) {
            self.spent += FOLDER_COST;
            self.events.follow(path);
        } else if look.pass == Pass::Prompted {
            self.events.unfollow(path);
        }
        if is_folder {
            if let Some(parent) = self.parent_mut(path).filter(|_| !was_folder) {
                parent.subfolders.insert(name.into());
            }
            let (folder, new_files) = (path.to_owned(), look.new_files);
            self.queue(
                look.pass,
                Visit {
                    folder,
                    root: root_index,
                    new_files,
                },
            );
        } else if was_folder {
            self.drop_folder(path);
        }
        let found = found.filter(Metadata::is_file);
        self.update_file(path, old, found, role, look);
    }

    fn update_file(
        &mut self,
        path: &Path,
        old: Option<(Snapshot, FileRole)>,
        found: Option<Metadata>,
        role: Option<FileRole>,
        look: Look,
    ) {
        let name = path.file_name().unwrap_or_default();
        let (Some(metadata), Some(role)) = (&found, role) else {
            if let (Some((_, role)), Some(folder)) = (old, self.parent_mut(path)) {
                folder.files.remove(name);
                // One that is still there has only come to be ignored.
                if found.is_none() {
                    self.record(path.to_owned(), role, false);
                }
            }
            return;
        };
        let old = old.map(|(snapshot, _)| snapshot);
        let new = self.snapshot(path, metadata, old.as_ref());
        let changed = look.written
            || match (&old, look.new_files) {
                (Some(old), _) => self.differ(old, &new),
                (None, NewFiles::All) => true,
                (None, NewFiles::Since(since)) => snapshot::is_since(new.changed, since),
            };
        if let Some(folder) = self.parent_mut(path) {
            folder.files.insert(name.into(), (new.kept(), role));
        }
        if changed {
            self.record(path.to_owned(), role, old.is_none());
        }
    }

    fn drop_folder(&mut self, top: &Path) {
        let is_gone = !top.is_dir();
        if let (Some(name), Some(parent)) = (top.file_name(), self.parent_mut(top)) {
            parent.subfolders.remove(name);
        }
        let mut paths = vec![top.to_owned()];
        while let Some(path) = paths.pop() {
            self.events.unwatch(&path);
            self.rules.forget_gitignore(&path);
            let folder = self.folders.remove(&path).unwrap_or_default();
            for name in folder.files.keys().chain(&folder.subfolders) {
                self.events.unfollow(&path.join(&**name));
            }
            paths.extend(folder.subfolders.iter().map(|name| path.join(&**name)));
            for (name, (_, role)) in folder.files.iter().filter(|_| is_gone) {
                self.record(path.join(&**name), *role, false);
            }
        }
    }

    fn parent<'a>(&self, path: &'a Path) -> Option<(&Folder, &'a OsStr)> {
        self.folders.get(path.parent()?).zip(path.file_name())
    }

    fn parent_mut(&mut self, path: &Path) -> Option<&mut Folder> {
        self.folders.get_mut(path.parent()?)
    }

    fn snapshot(&self, path: &Path, metadata: &Metadata, old: Option<&Snapshot>) -> Snapshot {
        if self.thorough {
            Snapshot::thorough(path, metadata, old)
        } else {
            Snapshot::of(metadata)
        }
    }

    fn differ(&self, old: &Snapshot, new: &Snapshot) -> bool {
        if self.thorough {
            old.differs_at_all(new)
        } else {
            old.differs(new)
        }
    }

    fn record(&mut self, path: PathBuf, role: FileRole, is_new: bool) {
        self.changes.push(Change { path, role, is_new });
    }
}

/// Whether a link to a folder leads in a circle, or to far more than source code.
fn leads_astray(link: &Path) -> bool {
    let target = project::real(link);
    let mut above = link.ancestors().skip(1);
    project::is_shared(&target) || above.any(|folder| project::real(folder).starts_with(&target))
}
