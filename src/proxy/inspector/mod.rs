//! Looks at what servers could be in each other's way over: ports, sockets, locks and data.

mod data;
mod edits;
mod lock_files;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::SystemTime;

use super::processes::Processes;
use crate::preload::Used;
use crate::process::{Holdings, OpenWatch};
use crate::reload::{Data, Inspect, Inspection, Moment, StopMode};
use crate::watch::{Generation, Watcher};
use data::DataSnapshot;
use edits::Loaded;
use lock_files::Maker;

#[derive(Default)]
pub(super) struct Inspector {
    /// The working folder of the newest server.
    cwd: PathBuf,
    began: BTreeMap<Generation, SystemTime>,
    loaded: BTreeMap<Generation, Loaded>,
    /// On the files that the serving child had locked before the new one started.
    locks: Option<OpenWatch>,
    /// The new server's data as it was before the old one was stopped.
    snapshot: DataSnapshot,
    /// Each killed server that is not gone yet, and the servers that ran beside it.
    killed: BTreeMap<Generation, (Maker, Vec<Maker>)>,
}

impl Inspector {
    pub(super) fn on_spawn(&mut self, server: Generation, cwd: PathBuf) {
        self.cwd = cwd;
        self.began.insert(server, SystemTime::now());
    }

    pub(super) fn on_serving(&mut self, server: Generation, watcher: &Watcher) {
        let uses = uses(server, watcher).unwrap_or_default();
        self.loaded.insert(server, Loaded::of(&uses));
    }

    /// Takes a few milliseconds, during which requests are held anyway.
    pub(super) fn inspect(
        &mut self,
        whom: &Inspect,
        processes: &Processes,
        watcher: &Watcher,
    ) -> Inspection {
        let data = match whom.moment {
            Moment::Answered if whom.new.is_some_and(|it| watcher.has_complete_report(it)) => {
                Data::None
            }
            Moment::Answered => Data::Unknown,
            Moment::OldIsGone => self
                .snapshot
                .first_change()
                .map_or(Data::Shared, Data::Changed),
            _ => return self.inspect_holdings(whom, processes, watcher),
        };
        Inspection {
            data,
            ..Inspection::default()
        }
    }

    fn inspect_holdings(
        &mut self,
        whom: &Inspect,
        processes: &Processes,
        watcher: &Watcher,
    ) -> Inspection {
        let mut inspection = Inspection {
            serving: holdings(whom.serving.as_slice(), processes),
            stopping: holdings(&whom.stopping, processes),
            new: holdings(whom.new.as_slice(), processes),
            was_lock_opened: self.locks.as_ref().is_some_and(OpenWatch::has_seen_one),
            data: Data::None,
        };
        match (whom.moment, whom.new) {
            (Moment::BeforeStart, _) => {
                let locks = &inspection.serving.locks;
                self.locks = (!locks.is_empty())
                    .then(|| OpenWatch::start(locks))
                    .flatten();
                inspection.was_lock_opened = false;
            }
            (Moment::Failed, Some(new)) => {
                let old = whom
                    .serving
                    .map(|old| self.maker(old, inspection.serving.clone(), watcher));
                let mut files = old.map(|old| old.lock_files(&self.cwd)).unwrap_or_default();
                let last = uses(new, watcher).and_then(data::last_look);
                inspection.was_lock_opened |= last.is_some_and(|path| files.contains(&path));
                inspection.serving.locks.append(&mut files);
            }
            (Moment::Proved, Some(new)) => {
                let older = whom.serving.iter().chain(&whom.stopping);
                let older = older.map(|old| complete_uses(*old, watcher)).collect();
                inspection.data = match complete_uses(new, watcher) {
                    Some(uses) => {
                        let open = &inspection.new.open_files;
                        let (data, snapshot) = data::compare(&uses, open, older, &self.cwd);
                        self.snapshot = snapshot;
                        data
                    }
                    None => Data::Unknown,
                };
            }
            _ => {}
        }
        inspection
    }

    /// To be called just before `server` is stopped.
    pub(super) fn on_stop(
        &mut self,
        server: Generation,
        mode: StopMode,
        processes: &Processes,
        watcher: &Watcher,
    ) {
        if let Some(loaded) = self.loaded.get_mut(&server)
            && let Some(uses) = complete_uses(server, watcher)
        {
            loaded.keep_edits(&uses);
        }
        // A spare that was never released has run none of the project's code.
        if mode != StopMode::Kill || !self.began.contains_key(&server) {
            return;
        }
        let maker = |child| self.maker(child, holdings(&[child], processes), watcher);
        let others = self.began.keys().filter(|other| **other != server);
        let makers = (maker(server), others.map(|other| maker(*other)).collect());
        self.killed.insert(server, makers);
    }

    pub(super) fn on_gone(&mut self, child: Generation, watcher: &mut Watcher) {
        self.began.remove(&child);
        if let Some(loaded) = self.loaded.remove(&child) {
            let uses = uses(child, watcher).unwrap_or_default();
            loaded.restore_edits(&uses, |path| watcher.expect_write(path));
        }
        if let Some((killed, others)) = self.killed.remove(&child) {
            killed.remove_leftovers(&others, &self.cwd);
        }
    }

    pub(super) fn on_all_gone(self) {
        for (killed, others) in self.killed.values() {
            killed.remove_leftovers(others, &self.cwd);
        }
    }

    fn maker(&self, server: Generation, held: Holdings, watcher: &Watcher) -> Maker {
        let began = self
            .began
            .get(&server)
            .copied()
            .unwrap_or_else(SystemTime::now);
        Maker::new(began, held, uses(server, watcher))
    }
}

fn uses(server: Generation, watcher: &Watcher) -> Option<Vec<Used>> {
    watcher.report(server)?.all_uses()
}

fn complete_uses(server: Generation, watcher: &Watcher) -> Option<Vec<Used>> {
    uses(server, watcher).filter(|_| watcher.has_complete_report(server))
}

fn holdings(servers: &[Generation], processes: &Processes) -> Holdings {
    let trees = servers
        .iter()
        .filter_map(|server| processes.members(*server));
    let pids: Vec<u32> = trees.flat_map(|tree| tree.with_detached()).collect();
    if pids.is_empty() {
        return Holdings::default();
    }
    let mut holdings = Holdings::of(&pids);
    let own_ports = processes.own_ports();
    holdings.ports.retain(|port| !own_ports.contains(port));
    holdings
}
