//! Remembers how each watched file last looked, and finds the changes by looking again.
//!
//! A file has one snapshot: with its folder if a walk found it, or else in `followed`.

mod change;
mod folder;
mod followed;
mod links;
pub(super) mod survey;
pub(super) mod walk;

use std::collections::{BTreeSet, HashMap};
use std::ffi::OsStr;
use std::fs::{self, FileType, Metadata};
use std::path::{Path, PathBuf};

use super::events::{Events, Hint, Hints};
use super::kinds::{self, FOREIGN_MARKERS};
use super::rules::{FileRole, Rules};
use super::scope::Scope;
use super::snapshot::{self, Content, Nanos};
pub(super) use change::{Change, Changes, Hashing, Subject};
use change::{FILE_COST, FOLDER_COST};
use folder::Folder;
use followed::{Followed, FollowedFile};
use links::{FolderLinks, Lead};
use walk::{NewFiles, Pass, Visit, Walks};

pub(super) struct FileIndex {
    rules: Rules,
    events: Events,
    folders: HashMap<PathBuf, Folder>,
    /// The folders that would be watched, but cannot be listed.
    unlisted: BTreeSet<PathBuf>,
    followed: Followed,
    links: FolderLinks,
    walks: Walks,
    began: Nanos,
    changes: Changes,
}

/// Why a path is being looked at.
#[derive(Clone, Copy)]
struct Look {
    pass: Pass,
    new_files: NewFiles,
    hint: Hint,
}

impl FileIndex {
    pub(super) fn new(scope: Scope, events: Events) -> Self {
        let mut index = Self {
            rules: Rules::new(scope),
            events,
            folders: HashMap::new(),
            unlisted: BTreeSet::new(),
            followed: Followed::default(),
            links: FolderLinks::default(),
            walks: Walks::default(),
            began: snapshot::file_clock(),
            changes: Changes::new(),
        };
        let scope = &index.rules.scope;
        for path in scope.named_files() {
            let role = index.rules.role_of_named(path);
            let file = FollowedFile {
                snapshot: None,
                role,
            };
            index.followed.add_named_file(path, file, &mut index.events);
        }
        for folder in &scope.packages {
            index.followed.add_packages(folder, &mut index.events);
        }
        walk::begin(&mut index, Pass::First);
        index
    }

    pub(super) fn rules(&self) -> &Rules {
        &self.rules
    }

    pub(super) fn scope(&self) -> &Scope {
        &self.rules.scope
    }

    pub(super) fn events(&self) -> &Events {
        &self.events
    }

    pub(super) fn events_mut(&mut self) -> &mut Events {
        &mut self.events
    }

    pub(super) fn unlisted(&self) -> &BTreeSet<PathBuf> {
        &self.unlisted
    }

    pub(super) fn is_done(&self, pass: Pass) -> bool {
        self.walks.is_done(pass)
    }

    pub(super) fn changes(&self) -> &Changes {
        &self.changes
    }

    pub(super) fn changes_mut(&mut self) -> &mut Changes {
        &mut self.changes
    }

    /// Why inference watches `path`, if it does. The file need not exist.
    pub(super) fn role(&self, path: &Path) -> Option<FileRole> {
        let followed = self.followed.files().get(path).and_then(|file| file.role);
        followed.or_else(|| {
            let (folder, _) = self.parent(path)?;
            self.rules.role(&self.scope().roots[folder.root], path)
        })
    }

    /// Whether `path` is in a watched folder, and git does not ignore it.
    pub(super) fn is_project_file(&self, path: &Path) -> bool {
        self.parent(path).is_some_and(|(folder, _)| {
            let root = &self.scope().roots[folder.root];
            !self.rules.is_gitignored_file(root, path)
        })
    }

    /// Watches a file wherever it is and whatever it is called, and brings its snapshot up to date.
    pub(super) fn follow_file(&mut self, path: &Path) {
        if !self.followed.files().contains_key(path) {
            let name = path.file_name().unwrap_or_default();
            let walked = self.parent_mut(path).and_then(|it| it.files.remove(name));
            let (mut snapshot, role) = walked.unzip();
            if snapshot.is_none() {
                let found = fs::metadata(path).ok().filter(Metadata::is_file);
                snapshot = found.map(|it| self.changes.snapshot(path, None, &it, Hint::Maybe));
            }
            let file = FollowedFile { snapshot, role };
            self.followed.add_file(path, file, &mut self.events);
        }
        self.followed
            .look_at_file(path, Hint::Maybe, &mut self.changes);
    }

    pub(super) fn follow_listing(&mut self, folder: &Path) {
        self.followed.add_listing(folder, &mut self.events);
    }

    pub(super) fn follow_packages(&mut self, folder: &Path) {
        self.followed.add_packages(folder, &mut self.events);
    }

    /// Stops following the paths that neither the scope nor a server needs.
    pub(super) fn unfollow_unused(&mut self, is_used: impl Fn(&Path) -> bool) {
        let scope = &self.rules.scope;
        let is_named = |path: &Path| {
            scope
                .named_files()
                .chain(&scope.packages)
                .any(|it| it == path)
        };
        for path in self.followed.retain(|path| is_used(path) || is_named(path)) {
            self.events.unpin(&path);
            if !self.folders.contains_key(&path) {
                self.events.unwatch(&path);
                self.events.unfollow(&path);
            }
        }
    }

    /// Looks at the paths that events have named. Returns whether there were any.
    pub(super) fn take_hints(&mut self) -> bool {
        let hints = self.events.drain();
        self.look_into(hints)
    }

    /// Looks at `paths` as if events had named them.
    pub(super) fn look_at_paths<'a>(&mut self, paths: impl Iterator<Item = &'a Path>) {
        let paths = paths.map(|path| (path.to_owned(), Hint::Maybe)).collect();
        let overflowed = false;
        self.look_into(Hints { paths, overflowed });
    }

    fn look_into(&mut self, hints: Hints) -> bool {
        if !hints.overflowed && hints.paths.is_empty() {
            return false;
        }
        // Rules first, since they decide which of the others count.
        let is_rule = |(path, _): &(PathBuf, Hint)| kinds::name(path) == ".gitignore";
        let (rules, others): (Vec<_>, Vec<_>) = hints.paths.into_iter().partition(is_rule);
        for (path, hint) in rules.into_iter().chain(others) {
            self.followed
                .take_hint(&path, hint, &mut self.events, &mut self.changes);
            self.take_hint(&path, hint);
        }
        self.followed.finish_hints(&mut self.changes);
        if hints.overflowed {
            self.changes.set_thorough(true);
            walk::begin(self, Pass::Prompted);
        }
        true
    }

    /// Looks at the followed paths for as long as `has_time`. Returns whether it finished.
    pub(super) fn look_at_followed(&mut self, has_time: impl Fn() -> bool) -> bool {
        self.followed.look_at_all(&mut self.changes, has_time)
    }

    /// Looks at one file for which no event may come.
    pub(super) fn look_at_file(&mut self, path: &Path) {
        if self.followed.files().contains_key(path) {
            self.followed
                .look_at_file(path, Hint::Maybe, &mut self.changes);
        } else {
            self.take_hint(path, Hint::Maybe);
        }
    }

    fn take_hint(&mut self, path: &Path, hint: Hint) {
        let (pass, mut new_files) = (Pass::Prompted, NewFiles::All);
        if let Some(root) = self.scope().roots.iter().position(|root| root.path == path) {
            let new_files = walk::or_since_start(self, new_files);
            return walk::visit_root(self, root, pass, new_files);
        }
        let Some((folder, known)) = path.parent().and_then(|p| self.folders.get_key_value(p))
        else {
            return;
        };
        let (folder, root, name) = (folder.clone(), known.root, kinds::name(path));
        if name == ".gitignore" {
            if self.rules.read_gitignore(&folder) {
                let new_files = walk::news_after_rule_change(self, &folder);
                self.walks.queue(
                    pass,
                    Visit {
                        folder,
                        root,
                        new_files,
                    },
                );
            }
        } else if FOREIGN_MARKERS.has(name) {
            self.look(
                &folder,
                None,
                Look {
                    pass,
                    new_files,
                    hint,
                },
            );
        } else {
            if self.folders.contains_key(path) {
                new_files = walk::or_since_start(self, new_files);
            }
            self.look(
                path,
                None,
                Look {
                    pass,
                    new_files,
                    hint,
                },
            );
        }
    }

    /// Brings what is known of `path` in line with the disk.
    fn look(&mut self, path: &Path, listed: Option<FileType>, look: Look) {
        let Some((folder, name)) = self.parent(path) else {
            return;
        };
        let (root_index, was_folder) = (folder.root, folder.subfolders.contains(name));
        let roots = &self.rules.scope.roots;
        let mut role = self.rules.role(&roots[root_index], path);
        if role.is_none() && listed.is_some_and(|kind| kind.is_file()) {
            return self.look_at_other(path, look);
        }
        if roots.iter().any(|root| root.path == path) {
            return;
        }
        self.changes.spend(FILE_COST);
        let entry = fs::symlink_metadata(path).ok();
        let is_link = entry.as_ref().is_some_and(Metadata::is_symlink);
        let target = if is_link {
            fs::metadata(path).ok()
        } else {
            entry.clone()
        };
        let is_any_folder = target.as_ref().is_some_and(Metadata::is_dir);
        let mut is_folder = is_any_folder && self.rules.admits_folder(&roots[root_index], path);
        // A link that dangles may be to a folder that is being made again.
        let may_return = target.is_none() && !kinds::is_dropping(kinds::name(path));
        let mut file = target.filter(Metadata::is_file);
        if is_link && is_folder {
            let lead = self.links.lead(path, &self.rules);
            is_folder = lead == Lead::Elsewhere;
            // The link stands in for the files behind it, so that pointing it elsewhere is seen.
            if lead == Lead::ToWalkedFolder {
                (file, role) = (entry, Some(FileRole::Runs));
            }
        }
        if is_link && (is_folder || role.is_some() || may_return) {
            self.changes.spend(FOLDER_COST);
            self.events.follow(path);
        } else if look.pass == Pass::Prompted {
            self.events.unfollow(path);
        }
        if is_folder {
            if !was_folder && let Some(parent) = self.parent_mut(path) {
                parent.subfolders.insert(name.into());
                self.look_at_other(path, look);
            }
            let (folder, root, new_files) = (path.to_owned(), root_index, look.new_files);
            self.walks.queue(
                look.pass,
                Visit {
                    folder,
                    root,
                    new_files,
                },
            );
        } else if was_folder {
            self.drop_folder(path);
        } else if role.is_none() && !is_any_folder {
            self.look_at_other(path, look);
        }
        if !self.followed.set_role(path, role) {
            self.update_file(path, file, role, look);
        }
    }

    fn look_at_other(&mut self, path: &Path, look: Look) {
        let has_sent_no_event = look.pass == Pass::Prompted || self.changes.is_thorough();
        if has_sent_no_event && !self.followed.files().contains_key(path) {
            self.changes.look_at_other(path, look.hint);
        }
    }

    fn update_file(
        &mut self,
        path: &Path,
        found: Option<Metadata>,
        role: Option<FileRole>,
        look: Look,
    ) {
        let name = path.file_name().unwrap_or_default();
        let Some(folder) = path.parent().and_then(|it| self.folders.get_mut(it)) else {
            return;
        };
        let (Some(metadata), Some(role)) = (&found, role) else {
            // One that is still there has only come to be ignored.
            if let Some((old, role)) = folder.files.remove(name)
                && found.is_none()
            {
                self.changes
                    .compare(path, Some(role), [Some(old), None], look.hint);
            }
            return;
        };
        let old = folder.files.get(name).map(|(snapshot, _)| snapshot);
        let new = self.changes.snapshot(path, old, metadata, look.hint);
        folder.files.insert(name, (new, role));
        match (old, look.new_files) {
            (None, NewFiles::Since(since)) => {
                if look.hint == Hint::Written || snapshot::is_since(new.changed(), since) {
                    let contents = [Content::Unknown, new.content()];
                    self.changes
                        .push(Subject::File, path.to_owned(), Some(role), contents);
                }
            }
            _ => self
                .changes
                .compare(path, Some(role), [old, Some(new)], look.hint),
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
            self.links.forget(&path);
            self.unlisted.remove(&path);
            let folder = self.folders.remove(&path).unwrap_or_default();
            for name in folder.names() {
                self.events.unfollow(&path.join(name));
            }
            paths.extend(folder.subfolders.iter().map(|name| path.join(&**name)));
            if is_gone {
                for (name, &(old, role)) in folder.files.iter() {
                    let file = path.join(name);
                    self.changes
                        .compare(&file, Some(role), [Some(old), None], Hint::Written);
                }
            }
        }
    }

    fn parent<'a>(&self, path: &'a Path) -> Option<(&Folder, &'a OsStr)> {
        self.folders.get(path.parent()?).zip(path.file_name())
    }

    fn parent_mut(&mut self, path: &Path) -> Option<&mut Folder> {
        self.folders.get_mut(path.parent()?)
    }
}
