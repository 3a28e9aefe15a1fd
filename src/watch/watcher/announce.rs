//! Turns what the watcher has found into the [`WatchEvent`]s in its outbox.

use std::mem;
use std::path::{Path, PathBuf};

use super::Watcher;
use crate::watch::reason::Reason;
use crate::watch::roster::{Judgement, Member};
use crate::watch::watch_event::{ChangedFile, NotReloaded, Unbuilt, UnreloadedFile, WatchEvent};
use crate::watch::{print, survey};

/// A note names only the first few files, so the rest need not be handed over.
const MAX_UNRELOADED_FILES: usize = 100;

impl Watcher {
    pub(super) fn announce(&mut self, mut judgement: Judgement) {
        judgement.notes.append(&mut self.client_setup.notes());
        self.announce_notes(judgement.notes);
        if judgement.is_reverted {
            self.outbox.push(WatchEvent::Reverted);
        }
        let (mut files, mut has_packages) = (Vec::new(), false);
        for (path, &(reason, is_in_use)) in &judgement.causes {
            let name = match reason {
                Reason::Packages if mem::replace(&mut has_packages, true) => continue,
                Reason::Packages => "the installed packages".to_owned(),
                _ => self.name(path),
            };
            files.push(ChangedFile {
                name,
                writer: self.roster.writer(path, self.disk.tree.role(path)),
                is_in_use,
            });
        }
        if !files.is_empty() {
            let paths = judgement.causes.keys();
            self.outbox
                .extend(survey::left_out_of_copy(self.disk.scope(), paths));
            self.raise_stamp(files);
        }
    }

    fn announce_notes(&mut self, mut notes: Vec<(PathBuf, NotReloaded, bool)>) {
        // Each change gets its note, so the news must not be what is cut off.
        notes.sort_by_key(|(.., is_news)| !is_news);
        notes.truncate(MAX_UNRELOADED_FILES);
        let files = notes
            .into_iter()
            .map(|(path, reason, is_news)| UnreloadedFile {
                name: self.name(&path),
                reason,
                is_news,
            });
        let files = Vec::from_iter(files);
        let names = files.iter().map(|file| file.name.clone()).collect();
        if mem::replace(&mut self.unreloaded, names) != self.unreloaded
            || files.iter().any(|it| it.is_news)
        {
            self.outbox.push(WatchEvent::Unreloaded(files));
        }
    }

    pub(super) fn raise_stamp(&mut self, files: Vec<ChangedFile>) {
        self.code_stamp = print::now_in_ms().max(self.code_stamp + 1);
        let code_stamp = self.code_stamp;
        self.outbox.push(WatchEvent::Changed { code_stamp, files });
    }

    pub(super) fn left_behind(&self, server: Option<&Member>) -> Option<Unbuilt> {
        let source = self.worktrees.as_ref()?.left_behind(&server?.inputs)?;
        Some(Unbuilt::FromCheckout {
            source: source.display().to_string(),
        })
    }

    pub(super) fn set_unbuilt(&mut self, unbuilt: Option<Unbuilt>) {
        if self.unbuilt != unbuilt {
            self.unbuilt.clone_from(&unbuilt);
            self.outbox.push(WatchEvent::Unbuilt(unbuilt));
        }
    }

    fn name(&self, path: &Path) -> String {
        self.disk.scope().display(path)
    }

    /// Reports the coverage and any unbuilt source, if they are not what they were.
    pub(super) fn survey(&mut self) {
        let current = self.roster.current();
        let mut files = self.coverage.as_ref().map_or(0, |it| it.files);
        if mem::take(&mut self.needs_survey) {
            files = survey::count(&self.disk.tree, current);
            let source = survey::unbuilt_source(&self.disk.tree, current).map(|it| self.name(it));
            let unbuilt = source.map(|source| Unbuilt::NewerThanOutput { source });
            let live = self
                .roster
                .live_server()
                .filter(|_| !self.roster.is_left_behind);
            let newest = self.roster.get(self.roster.starting).or(live);
            self.set_unbuilt(unbuilt.or(self.left_behind(newest)));
        }
        let current = self.roster.current();
        let coverage = survey::coverage(&self.disk, files, current.map(|it| &it.usage));
        if self.coverage.as_ref() != Some(&coverage) {
            self.coverage = Some(coverage.clone());
            self.outbox.push(WatchEvent::Coverage(coverage));
        }
    }
}
