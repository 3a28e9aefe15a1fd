//! A breadth-first walk that can pause after any entry, so that it never holds up a request.

use std::collections::VecDeque;
use std::ffi::OsStr;
use std::fs::{self, FileType, ReadDir};
use std::path::{Path, PathBuf};

use super::change::{ENTRY_COST, FOLDER_COST};
use super::{FileIndex, Look, Subject};
use crate::watch::events::Hint;
use crate::watch::scope::RootKind;
use crate::watch::snapshot::{self, Content, Nanos};

/// The walks that can be under way at once, the most pressing first.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(in crate::watch) enum Pass {
    /// Of folders that events point to.
    Prompted,
    First,
    Rescan,
}

#[derive(Default)]
pub(super) struct Walks([Walk; 3]);

impl Walks {
    pub(super) fn is_done(&self, pass: Pass) -> bool {
        let walk = &self.0[pass as usize];
        walk.open.is_none() && walk.waiting.is_empty()
    }

    pub(super) fn queue(&mut self, pass: Pass, visit: Visit) {
        self.0[pass as usize].waiting.push_back(visit);
    }
}

#[derive(Default)]
struct Walk {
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

/// Starts a walk of everything, in place of the one of that kind that is under way.
pub(in crate::watch) fn begin(index: &mut FileIndex, pass: Pass) {
    let new_files = match pass {
        Pass::First => NewFiles::Since(index.began),
        _ => or_since_start(index, NewFiles::All),
    };
    index.walks.0[pass as usize] = Walk::default();
    index
        .followed
        .watch_again(&mut index.events, &mut index.changes);
    index.look_at_followed(|| true);
    // The last root is the most specific, and so the likeliest to be edited.
    for root in (0..index.scope().roots.len()).rev() {
        visit_root(index, root, pass, new_files);
    }
}

/// Goes on with a walk until it is done or has used up `budget`.
pub(in crate::watch) fn advance(index: &mut FileIndex, pass: Pass, budget: usize) {
    let limit = index.changes.cost().saturating_add(budget);
    while index.changes.cost() < limit {
        let walk = &mut index.walks.0[pass as usize];
        let listing = if let Some(listing) = walk.open.take() {
            step(index, listing, pass)
        } else if let Some(visit) = walk.waiting.pop_front() {
            open(index, visit)
        } else {
            walk.waiting.shrink_to_fit();
            return;
        };
        index.walks.0[pass as usize].open = listing;
    }
}

pub(super) fn visit_root(index: &mut FileIndex, root: usize, pass: Pass, mut new_files: NewFiles) {
    let folder = index.scope().roots[root].path.clone();
    index.changes.spend(FOLDER_COST);
    index.events.follow(&folder);
    let is_project = index.scope().roots[root].kind == RootKind::Project;
    if is_project && index.rules.read_gitignores_above(&folder) && new_files == NewFiles::All {
        new_files = news_after_rule_change(index, &folder);
    }
    index.walks.queue(
        pass,
        Visit {
            folder,
            root,
            new_files,
        },
    );
}

/// A file that a new `.gitignore` lets in has not changed on that account.
pub(super) fn news_after_rule_change(index: &FileIndex, folder: &Path) -> NewFiles {
    let rules = fs::metadata(folder.join(".gitignore"));
    let since = rules.map_or_else(|_| snapshot::file_clock(), |m| snapshot::changed(&m));
    or_since_start(index, NewFiles::Since(since))
}

/// Until the first walk is over, a file may be unknown only because it has not been reached.
pub(super) fn or_since_start(index: &FileIndex, new_files: NewFiles) -> NewFiles {
    if index.is_done(Pass::First) {
        new_files
    } else {
        NewFiles::Since(index.began)
    }
}

fn open(index: &mut FileIndex, mut visit: Visit) -> Option<Listing> {
    index.changes.spend(FOLDER_COST);
    let path = visit.folder.as_path();
    let is_root = index.scope().roots[visit.root].path == path;
    let parent = index.parent(path);
    if !is_root && !parent.is_some_and(|(folder, name)| folder.subfolders.contains(name)) {
        return None;
    }
    // Watch first and list second, so that nothing can happen between the two unseen.
    index.events.watch(path);
    let Ok(on_disk) = fs::read_dir(path) else {
        if !path.is_dir() {
            index.drop_folder(path);
        } else if index.unlisted.insert(path.to_owned()) {
            tracing::warn!("cannot list {}, so it is not watched", path.display());
        }
        return None;
    };
    index.unlisted.remove(path);
    let is_known = index.folders.contains_key(path);
    if index.rules.read_gitignore(path) && is_known {
        visit.new_files = news_after_rule_change(index, path);
    }
    let unexplained = !is_known && has_changed(path, visit.new_files);
    let folder = index.folders.entry(path.to_owned()).or_default();
    folder.root = visit.root;
    Some(Listing {
        known: folder.names().map(Box::from).collect(),
        visit,
        on_disk,
        unexplained,
    })
}

fn step(index: &mut FileIndex, mut listing: Listing, pass: Pass) -> Option<Listing> {
    index.changes.spend(ENTRY_COST);
    let folder = index.folders.get_mut(&listing.visit.folder)?;
    let new_files = listing.visit.new_files;
    let Some((path, file_type)) = listing.next(|name| folder.has(name)) else {
        folder.files.shrink_to_fit();
        // Something was removed from it, or it was moved here, and nobody saw what.
        if listing.unexplained
            && let Some((_, (_, role))) = folder.files.iter().next()
        {
            let (path, contents) = (listing.visit.folder, [Content::Unknown; 2]);
            index
                .changes
                .push(Subject::File, path, Some(*role), contents);
        }
        return None;
    };
    listing.unexplained = listing.unexplained && !has_changed(&path, new_files);
    let hint = Hint::Maybe;
    index.look(
        &path,
        file_type,
        Look {
            pass,
            new_files,
            hint,
        },
    );
    Some(listing)
}

fn has_changed(path: &Path, new_files: NewFiles) -> bool {
    let NewFiles::Since(since) = new_files else {
        return false;
    };
    fs::symlink_metadata(path)
        .is_ok_and(|found| snapshot::is_since(snapshot::changed(&found), since))
}
