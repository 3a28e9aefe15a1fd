//! The builds and servers whose inputs matter, and which of them decides that a reload is due.
//!
//! The newest has the say: the one that is starting, or else those that failed, built and serve.

use std::collections::BTreeMap;
use std::iter;
use std::path::{Path, PathBuf};

use super::input::{Circumstances, Effect, HowUsed, Written};
use super::inputs::Inputs;
use super::print::Print;
use super::reason::Reason;
use super::tree::{Change, below};
use super::usage::Usage;
use super::watch_event::{Generation, NotReloaded, WrittenBy};
use crate::project::{Role, Rules, kinds};

#[derive(Default)]
pub(super) struct Member {
    pub(super) inputs: Inputs,
    pub(super) usage: Usage,
    pub(super) is_build: bool,
    pub(super) is_stopped: bool,
    pub(super) is_gone: bool,
}

#[derive(Default)]
pub(super) struct Roster {
    /// Each by its generation: all that are alive, and those that the next four fields name.
    pub(super) members: BTreeMap<Generation, Member>,
    /// A build, or a server that has yet to take over.
    pub(super) starting: Option<Generation>,
    /// The last server to take over, even if it has stopped since.
    pub(super) serving: Option<Generation>,
    pub(super) failed: Option<Generation>,
    /// The last good build, whose output every server runs.
    built: Option<Generation>,
    /// A later build has begun, and may have left anything in that output.
    is_output_spoilt: bool,
    /// The serving child has been found stale.
    is_stale: bool,
    /// It is stale whatever its inputs say, as when it runs from another worktree than the scope's.
    pub(super) is_left_behind: bool,
    /// It has a request to answer.
    pub(super) is_call_running: bool,
    pub(super) written: BTreeMap<PathBuf, Written>,
}

/// What has become of the differences since the last look.
#[derive(Default)]
pub(super) struct Judgement {
    /// The new causes for a reload, each with whether it may be part of what runs.
    pub(super) causes: BTreeMap<PathBuf, (Reason, bool)>,
    pub(super) is_reverted: bool,
    /// The serving child's present differences that get a note, each with whether it is news.
    pub(super) notes: Vec<(PathBuf, NotReloaded, bool)>,
}

impl Roster {
    pub(super) fn begin(&mut self, generation: Generation, mut member: Member) {
        let build = self.get(self.built).filter(|_| !member.is_build);
        member.inputs = Inputs::begin(member.inputs.began, build.map(|it| &it.inputs));
        // After a crash the last good build runs again, and the failed one still awaits its fix.
        let is_replaced =
            |failed: &mut Generation| member.is_build || !self.members[failed].is_build;
        let failed = self.failed.take_if(is_replaced);
        // A start that is tried again without the preload most likely uses the same files.
        if let Some(failed) = self
            .get(failed)
            .filter(|_| !member.is_build && member.usage.report.is_none())
        {
            member.inputs.used.clone_from(&failed.inputs.used);
        }
        self.is_output_spoilt |= member.is_build;
        self.members.insert(generation, member);
        self.starting = Some(generation);
    }

    /// `is_seen_whole` says that every write of the build has been taken in.
    pub(super) fn on_built(&mut self, generation: Generation, is_seen_whole: bool, rules: &Rules) {
        (self.built, self.starting, self.is_output_spoilt) = (Some(generation), None, false);
        let cx = Circumstances {
            rules,
            written: &self.written,
            is_starting: false,
        };
        let differences = self
            .members
            .get(&generation)
            .map(|it| it.inputs.differences(&cx));
        let is_current =
            differences.is_some_and(|all| all.iter().all(|it| it.effect != Effect::Reload));
        let serving = self.serving.and_then(|it| self.members.get_mut(&it));
        if let Some(server) =
            serving.filter(|it| is_current && is_seen_whole && it.usage.covers_everything())
        {
            server.inputs.on_rebuilt(&cx);
        }
    }

    pub(super) fn on_serving(&mut self, generation: Generation) {
        let previous = self.serving.replace(generation);
        self.written
            .retain(|_, write| Some(write.generation) >= previous);
        (self.starting, self.is_stale) = (None, false);
        self.is_left_behind = false;
    }

    pub(super) fn on_moved(&mut self) {
        (self.is_left_behind, self.built, self.failed) = (true, None, None);
    }

    pub(super) fn on_stopped(&mut self, generation: Generation) {
        self.starting.take_if(|it| *it == generation);
        self.members
            .entry(generation)
            .and_modify(|it| it.is_stopped = true);
    }

    /// Forgets those that are gone and have no part to play, and returns whether there were any.
    pub(super) fn drop_unneeded(&mut self) -> bool {
        let (count, named) = (self.members.len(), [self.serving, self.failed, self.built]);
        self.members
            .retain(|id, it| !it.is_gone || named.contains(&Some(*id)));
        self.members.len() < count
    }

    pub(super) fn get(&self, generation: Option<Generation>) -> Option<&Member> {
        self.members.get(&generation?)
    }

    /// The server that answers requests.
    pub(super) fn live_server(&self) -> Option<&Member> {
        self.get(self.serving).filter(|it| !it.is_stopped)
    }

    /// That server, or else the latest attempt.
    pub(super) fn current(&self) -> Option<&Member> {
        self.live_server().or(self.members.values().last())
    }

    /// Whether a build or a server has begun, and has yet to end or answer.
    pub(super) fn is_starting(&self) -> bool {
        self.get(self.starting)
            .is_some_and(|it| it.inputs.sealed.is_none())
    }

    /// Gives a change to every member, and returns whether it is someone else's than theirs.
    pub(super) fn on_change(&mut self, change: &Change, rules: &Rules) -> bool {
        let (path, scope) = (change.path.as_path(), &rules.scope);
        let is_named = scope.files.iter().any(|it| it == path) && !kinds::configures_runtime(path);
        let is_requested = kinds::is_log_or_database(path) && rules.is_requested(path);
        // A record of a path also stands for the folders that are made on the way to it.
        let is_new = change.before == Some(Print::Missing);
        let inside = below(&self.written, path).take_while(|_| is_new);
        let covering = |it| self.written.get(it).filter(|it| it.covers(change.time));
        let write = iter::once(path)
            .chain(inside.map(PathBuf::as_path))
            .find_map(covering);
        // A tool may edit the server's own code, but what each start writes is generated.
        let is_edit = |it: &Written| it.is_by_call && self.is_module(path);
        let is_own = write.is_some_and(|it| !(is_named || is_requested || is_edit(it)));
        let is_by_start = is_own && write.map(|it| it.generation) == self.starting;
        let cx = Circumstances {
            rules,
            written: &self.written,
            is_starting: self.is_starting(),
        };
        for (&generation, Member { inputs, usage, .. }) in &mut self.members {
            let is_serving = self.serving == Some(generation);
            // A start may use up the very file that it is for, as with an inbox. That undoes no edit.
            let is_used_up = is_by_start && change.after == Print::Missing;
            let told = inputs.differing.get(path).and_then(|it| it.told);
            self.is_left_behind |= is_serving && is_used_up && told == Some(Effect::Reload);
            inputs.on_change(change, is_own, &cx);
            // The programs that a call starts write with no record.
            if let Some(input) = inputs.differing.get_mut(path).filter(|_| is_new) {
                let is_data = !matches!(change.role, Some(Role::Code | Role::Output));
                let has_helpers = is_serving && self.is_call_running && usage.has_spawned;
                input.may_be_output = has_helpers && is_data && !path.is_dir();
            }
        }
        !is_own
    }

    pub(super) fn judge(&mut self, rules: &Rules) -> Judgement {
        // Until it answers, a server that is expected to report is judged by what it has reported.
        let expects_report = self
            .get(self.serving)
            .is_none_or(|it| it.usage.is_complete());
        let cx = Circumstances {
            rules,
            written: &self.written,
            is_starting: self.is_starting(),
        };
        let mut judgement = Judgement::default();
        let (mut is_stale, mut is_output_stale) = (false, self.is_output_spoilt);
        for (&generation, member) in &mut self.members {
            let Member { inputs, usage, .. } = member;
            let is_serving = self.serving == Some(generation);
            if is_serving && self.is_left_behind {
                is_stale = true;
                continue;
            }
            let is_live = is_serving && !member.is_stopped;
            let has_say = match self.starting {
                Some(starting) => starting == generation || (is_live && !self.is_stale),
                None if [self.failed, self.built].contains(&Some(generation)) => true,
                // A stale server that has been stopped is about to be replaced.
                None => is_live || (is_serving && !self.is_stale),
            };
            let will_report =
                inputs.sealed.is_none() && usage.report.is_some() && usage.gap().is_none();
            inputs.is_reported = usage.is_complete() || (will_report && expects_report);
            let differences = inputs.differences(&cx);
            let reloads = differences.iter().any(|it| it.effect == Effect::Reload);
            is_stale |= reloads && is_serving;
            is_output_stale |= reloads && self.built == Some(generation);
            // The server may have loaded what the build of an undone edit wrote.
            is_output_stale |=
                is_serving && differences.iter().any(|it| it.reason == Reason::Output);
            for difference in differences {
                let path = &difference.path;
                match difference.effect {
                    Effect::Reload if difference.is_news && has_say => {
                        let is_in_use = difference.reason.is_in_use(inputs.running_basis(&cx));
                        let cause = judgement.causes.entry(path.clone());
                        cause.or_insert((difference.reason, false)).1 |= is_in_use;
                    }
                    Effect::Note(why) if is_live && !(reloads && difference.is_news) => {
                        judgement
                            .notes
                            .push((path.clone(), why, difference.is_news));
                    }
                    // A note waits until its server serves and is not about to be replaced.
                    Effect::Note(_) if is_live || self.starting == Some(generation) => continue,
                    _ => {}
                }
                inputs.on_told(&difference);
            }
        }
        if self.is_stale && !is_stale && !is_output_stale && self.live_server().is_some() {
            (judgement.is_reverted, self.is_stale, self.failed) = (true, false, None);
            judgement.causes.clear();
        }
        // A new note waits to see whether the reload succeeds.
        if !judgement.causes.is_empty() {
            judgement.notes.retain(|(.., is_news)| !is_news);
        }
        self.is_stale |= is_stale;
        judgement
    }

    pub(super) fn writer(&self, path: &Path, role: Option<Role>) -> WrittenBy {
        if self.written.contains_key(path) {
            return WrittenBy::Server;
        }
        // Native code writes data files unseen, but hardly ever source files.
        let is_code = self.is_module(path) || matches!(role, Some(Role::Code | Role::Output));
        let mut alive = self.members.values().filter(|it| !it.is_gone);
        if is_code && alive.all(|it| it.usage.covers_everything()) {
            WrittenBy::Other
        } else {
            WrittenBy::Unknown
        }
    }

    fn is_module(&self, path: &Path) -> bool {
        let mut members = self.members.values();
        members.any(|it| it.inputs.used.get(path) == Some(&HowUsed::Module))
    }
}
