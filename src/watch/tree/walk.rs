//! A breadth-first walk that can pause after any entry, so that it never holds up a request.

use std::collections::VecDeque;
use std::ffi::OsStr;
use std::fs::{self, FileType, ReadDir};
use std::path::{Path, PathBuf};

use super::{ENTRY_COST, FOLDER_COST, Look, Pass, Tree};
use crate::watch::rules::FileRole;
use crate::watch::scope::RootKind;
use crate::watch::snapshot::{self, Nanos};

#[derive(Default)]
pub(super) struct Walk {
    waiting: VecDeque<Visit>,
    open: Option<Listing>,
}

/// A folder to go through, along with everything below it.
pub(super) struct Visit {
    pub(super) folder: PathBuf,
    /// An index into the scope's roots.
    pub(super) root: usize,
    pub(super) new_files: NewFiles,
}

/// Which of the files that a walk meets for the first time are changes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum NewFiles {
    All,
    /// Nobody was looking here before, so only their timestamps can tell.
    Since(Nanos),
}

/// A visit in progress: first to the names known from before, then to those on disk.
struct Listing {
    visit: Visit,
    known: Vec<Box<OsStr>>,
    on_disk: ReadDir,
    /// The folder changed before it was first listed, and no entry in it has yet shown why.
    unexplained: bool,
}

impl Tree {
    pub(in crate::watch) fn is_done(&self, pass: Pass) -> bool {
        let walk = &self.walks[pass as usize];
        walk.open.is_none() && walk.waiting.is_empty()
    }

    /// Starts a walk of everything.
    pub(in crate::watch) fn begin(&mut self, pass: Pass) {
        let new_files = match pass {
            Pass::First => NewFiles::Since(self.began),
            _ => self.or_since_start(NewFiles::All),
        };
        for index in 0..self.named.len() {
            self.events.follow(&self.rules.scope.files[index]);
            self.look_at_named(index, false);
        }
        // The last root is the most specific, and so the likeliest to be edited.
        for root in (0..self.scope().roots.len()).rev() {
            self.visit_root(root, pass, new_files);
        }
    }

    /// Goes on with a walk until it is done or has used up `budget`.
    pub(in crate::watch) fn advance(&mut self, pass: Pass, budget: usize) {
        let limit = self.spent.saturating_add(budget);
        while self.spent < limit {
            let walk = &mut self.walks[pass as usize];
            let listing = if let Some(listing) = walk.open.take() {
                self.step(listing, pass)
            } else if let Some(visit) = walk.waiting.pop_front() {
                self.open(visit)
            } else {
                walk.waiting.shrink_to_fit();
                return;
            };
            self.walks[pass as usize].open = listing;
        }
    }

    pub(super) fn visit_root(&mut self, root: usize, pass: Pass, mut new_files: NewFiles) {
        let folder = self.scope().roots[root].path.clone();
        self.spent += FOLDER_COST;
        self.events.follow(&folder);
        let is_project = self.scope().roots[root].kind == RootKind::Project;
        if is_project && self.rules.read_gitignores_above(&folder) && new_files == NewFiles::All {
            new_files = self.news_after_rule_change(&folder);
        }
        self.queue(
            pass,
            Visit {
                folder,
                root,
                new_files,
            },
        );
    }

    pub(super) fn queue(&mut self, pass: Pass, visit: Visit) {
        self.walks[pass as usize].waiting.push_back(visit);
    }

    /// A file that a new `.gitignore` lets in has not changed on that account.
    pub(super) fn news_after_rule_change(&self, folder: &Path) -> NewFiles {
        let rules = fs::metadata(folder.join(".gitignore"));
        let since = rules.map_or_else(|_| snapshot::file_clock(), |m| snapshot::changed(&m));
        self.or_since_start(NewFiles::Since(since))
    }

    /// Until the first walk is over, a file may be unknown only because it has not been reached.
    pub(super) fn or_since_start(&self, new_files: NewFiles) -> NewFiles {
        if self.is_done(Pass::First) {
            new_files
        } else {
            NewFiles::Since(self.began)
        }
    }

    fn open(&mut self, mut visit: Visit) -> Option<Listing> {
        self.spent += FOLDER_COST;
        let path = visit.folder.as_path();
        let is_root = self.scope().roots[visit.root].path == path;
        if !is_root
            && !self
                .parent(path)
                .is_some_and(|(folder, name)| folder.subfolders.contains(name))
        {
            return None;
        }
        // Watch first and list second, so that nothing can happen between the two unseen.
        self.events.watch(path);
        let Ok(on_disk) = fs::read_dir(path) else {
            if !path.is_dir() {
                self.drop_folder(path);
            }
            return None;
        };
        let is_known = self.folders.contains_key(path);
        if self.rules.read_gitignore(path) && is_known {
            visit.new_files = self.news_after_rule_change(path);
        }
        let unexplained = !is_known && has_changed(path, visit.new_files);
        let folder = self.folders.entry(path.to_owned()).or_default();
        folder.root = visit.root;
        let known = folder
            .files
            .keys()
            .chain(&folder.subfolders)
            .cloned()
            .collect();
        Some(Listing {
            visit,
            known,
            on_disk,
            unexplained,
        })
    }

    fn step(&mut self, mut listing: Listing, pass: Pass) -> Option<Listing> {
        self.spent += ENTRY_COST;
        let folder = self.folders.get(&listing.visit.folder)?;
        let is_known =
            |name: &OsStr| folder.files.contains_key(name) || folder.subfolders.contains(name);
        let new_files = listing.visit.new_files;
        let Some((path, file_type)) = listing.next(is_known) else {
            // Something was removed from it, or it was moved here, and nobody saw what.
            if listing.unexplained && !folder.files.is_empty() {
                let role = folder
                    .files
                    .values()
                    .next()
                    .map_or(FileRole::Runs, |(_, role)| *role);
                self.record(listing.visit.folder, role, false);
            }
            return None;
        };
        listing.unexplained = listing.unexplained && !has_changed(&path, new_files);
        self.look(
            &path,
            file_type,
            Look {
                pass,
                new_files,
                written: false,
            },
        );
        Some(listing)
    }
}

impl Listing {
    /// The next entry; `is_known` weeds out those that the first half has covered.
    fn next(&mut self, is_known: impl Fn(&OsStr) -> bool) -> Option<(PathBuf, Option<FileType>)> {
        if let Some(name) = self.known.pop() {
            return Some((self.visit.folder.join(Path::new(&name)), None));
        }
        let mut entries = self.on_disk.by_ref().map_while(Result::ok);
        let entry = entries.find(|entry| !is_known(&entry.file_name()))?;
        Some((entry.path(), entry.file_type().ok()))
    }
}

fn has_changed(path: &Path, new_files: NewFiles) -> bool {
    let NewFiles::Since(since) = new_files else {
        return false;
    };
    fs::symlink_metadata(path)
        .is_ok_and(|found| snapshot::is_since(snapshot::changed(&found), since))
}
