//! Turns what the watcher has found into the [`WatchEvent`]s in its outbox.

use std::mem;
use std::path::Path;

use super::coverage::{self, Coverage};
use super::print;
use super::reason::Reason;
use super::roster::Judgement;
use super::watch_event::{ChangedFile, Unbuilt, WatchEvent};
use super::watcher::Watcher;

const MAX_FILES_NAMED: usize = 20;

impl Watcher {
    pub(super) fn announce(&mut self, judgement: Judgement) {
        if !judgement.withdrawn.is_empty() {
            let files = judgement.withdrawn.iter().map(|it| self.name(it)).collect();
            self.outbox.push(WatchEvent::NoteWithdrawn { files });
        }
        if judgement.is_reverted {
            self.outbox.push(WatchEvent::Reverted);
        }
        for (reason, paths) in judgement.notes {
            let files = paths
                .iter()
                .take(MAX_FILES_NAMED)
                .map(|it| self.name(it))
                .collect();
            self.outbox.push(WatchEvent::NotReloaded { files, reason });
        }
        let mut causes = Vec::from_iter(&judgement.causes);
        causes.sort_by_key(|(_, (_, is_in_use))| !is_in_use);
        let mut files: Vec<ChangedFile> = Vec::new();
        for (path, &(reason, is_in_use)) in causes.into_iter().take(MAX_FILES_NAMED) {
            let name = match reason {
                Reason::Packages => "the installed packages".to_owned(),
                _ => self.name(path),
            };
            if files.iter().all(|file| file.name != name) {
                let writer = self.roster.writer(path, self.disk.tree.role(path));
                files.push(ChangedFile {
                    name,
                    writer,
                    is_in_use,
                });
            }
        }
        if !files.is_empty() {
            self.outbox.extend(coverage::left_out_of_copy(
                self.disk.scope(),
                judgement.causes.keys(),
            ));
            self.raise_stamp(files);
        }
    }

    pub(super) fn raise_stamp(&mut self, files: Vec<ChangedFile>) {
        self.code_stamp = print::now_in_ms().max(self.code_stamp + 1);
        let code_stamp = self.code_stamp;
        self.outbox.push(WatchEvent::Changed { code_stamp, files });
    }

    pub(super) fn note_client_setup(&mut self, file: &Path, has_changed: bool) {
        let files = vec![self.name(file)];
        match self.client_setup.note(file) {
            Some(reason) => self.outbox.push(WatchEvent::NotReloaded { files, reason }),
            None if has_changed => self.outbox.push(WatchEvent::NoteWithdrawn { files }),
            None => {}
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
            files = coverage::count(&self.disk.tree, current);
            let source = coverage::unbuilt_source(&self.disk.tree, current).map(|it| self.name(it));
            let unbuilt = source.map(|source| Unbuilt::NewerThanOutput { source });
            let newest = self.roster.get(self.roster.starting).or(self
                .roster
                .live_server()
                .filter(|_| !self.roster.is_left_behind));
            self.set_unbuilt(unbuilt.or(self.left_behind(newest)));
        }
        let current = self.roster.current();
        let coverage = Coverage::of(&self.disk, files, current.map(|it| &it.usage));
        if self.coverage.as_ref() != Some(&coverage) {
            self.coverage = Some(coverage.clone());
            self.outbox.push(WatchEvent::Coverage(coverage));
        }
    }
}
