//! One program of a run at one time: whether it serves, and whether it is still at work.

use std::time::{Duration, Instant};

use super::delays::{BUILD_TIMEOUT, INSTANT, PATIENCE, QUIET, STALL, WORK_TIMEOUT};
use super::error_output::ErrorOutput;
use super::judge::Judge;
use super::meaning::Meaning;
use super::port::Port;
use super::program::Program;
use super::round::{Awaits, Round, Sign};

pub(super) struct Case<'a> {
    pub(super) run: &'a Judge,
    pub(super) index: usize,
    pub(super) program: &'a Program,
    pub(super) round: &'a Round,
    pub(super) now: Instant,
}

impl<'a> Case<'a> {
    pub(super) fn new(run: &'a Judge, index: usize, now: Instant) -> Self {
        let program = &run.programs[index];
        Self {
            run,
            index,
            program,
            round: &program.round,
            now,
        }
    }

    pub(super) fn ports(&self) -> impl Iterator<Item = &'a Port> + use<'a> {
        self.run.ports_of(self.index)
    }

    pub(super) fn lost_port(&self) -> Option<&'a Port> {
        self.ports().find(|port| port.is_lost())
    }

    /// A port that is asked for a page, and has no answer that holds.
    pub(super) fn silent_port(&self) -> Option<&'a Port> {
        let is_silent = |port: &&Port| {
            port.reply(self.now).is_none() && self.run.request_for(port, self.now).is_some()
        };
        self.ports().find(is_silent)
    }

    /// The round's error, unless the page outranks it: that has answered well since, and the error
    /// came from a request or from a server that was already up.
    pub(super) fn error(&self) -> Option<&'a ErrorOutput> {
        let error = self.round.error.as_ref()?;
        // A build can fail just as the page is requested. A request's own error comes again.
        let is_of_request = error.is_echo && (error.is_repeated || !self.round.is_building());
        let is_outranked = self.ports().any(|port| {
            let is_later = (is_of_request && port.answered + INSTANT >= error.began)
                || (self.round.is_up && port.asked() >= Some(error.began));
            is_later && port.answer.is_some() && !port.gave_error() && !port.is_lost()
        });
        let is_of_build = matches!(error.meaning(), Meaning::Failed | Meaning::PageError);
        (!is_outranked || is_of_build || self.run.is_mixed(self.index)).then_some(error)
    }

    /// What the present shows by itself of the thing that the round waits for.
    pub(super) fn sign(&self) -> Option<Sign> {
        if self.round.awaits == Awaits::Server && self.is_serving() {
            return Some(Sign::Serving);
        }
        (self.round.is_at_work() && self.has_gone_quiet()).then_some(Sign::WentQuiet)
    }

    fn is_serving(&self) -> bool {
        let (run, program) = (self.run, self.program);
        if self.silent_port().is_some() || self.lost_port().is_some() {
            return false;
        }
        if run.is_mixed(self.index) && !run.was_ready && !self.round.is_quiet {
            return run.unseen_programs() == 0;
        }
        // A bare port, or a compiler that no preset knows, may be only the first step of a start.
        let is_sure = self.round.is_quiet || run.was_ready;
        let is_named = program.traits.says_it_listens || !program.traits.has_printed;
        match self.ports().next() {
            Some(port) => is_sure || is_named || port.answer.is_some(),
            None => program.is_up_without_port() && (is_sure || !program.presets.is_empty()),
        }
    }

    /// The time from which an answer is wanted during a build; `None` while none is. Until the build
    /// rests, a request could only reach the old code.
    pub(super) fn asks_from(&self) -> Option<Instant> {
        let rests = |quiet| Some(self.last_active() + quiet).filter(|time| self.now >= *time);
        match self.round.awaits {
            Awaits::Build | Awaits::Guess if self.round.is_quiet => Some(self.run.started),
            // A new process that is idle may be a helper that stays, and no builder.
            Awaits::Guess if self.has_builder() => rests(QUIET).filter(|_| !self.run.pids.is_busy),
            Awaits::Guess => rests(QUIET).or(rests(2 * INSTANT)),
            Awaits::Build => rests(QUIET).filter(|_| !self.has_builder()),
            Awaits::Server | Awaits::Nothing => Some(self.run.started),
        }
    }

    fn has_gone_quiet(&self) -> bool {
        let (round, program) = (self.round, self.program);
        let will_tell =
            round.awaits == Awaits::Build && program.traits.reports_builds && round.error.is_none();
        let is_working = (will_tell || self.run.pids.is_busy) && self.is_within_limit();
        let wanted = self.asks_from();
        let is_asking = |port: &Port| {
            let is_asked = !port.is_lost() && self.run.request_for(port, self.now).is_some();
            is_asked && wanted.is_none_or(|time| !port.has_been_tried_since(time))
        };
        let is_still = self.now >= self.last_active() + self.patience();
        let is_waiting = self.has_builder() || self.is_draining() || self.ports().any(is_asking);
        is_still && !is_working && !is_waiting
    }

    /// Whether the server that is to be replaced still has its port, so that any answer is the old code's.
    fn is_draining(&self) -> bool {
        let (run, round) = (self.run, self.round);
        let is_old = |port: &Port| !port.is_lost() && port.opened < round.began;
        round.is_restart
            && !run.is_mixed(self.index)
            && self.now < round.awaits_since + WORK_TIMEOUT
            && self.ports().any(is_old)
    }

    /// For how long the program has to be idle to have gone quiet.
    fn patience(&self) -> Duration {
        let (run, round, program) = (self.run, self.round, self.program);
        let lives = |pid: &u32| run.pids.living.contains_key(pid);
        let is_held = |port: &Port| !port.is_open && port.socket.holders.iter().all(lives);
        let is_known = run.is_shared || !program.presets.is_empty();
        match (round.awaits, self.lost_port()) {
            _ if self.error().is_some() && round.is_rebuild => QUIET,
            _ if self.error().is_some() => STALL,
            // A process that has closed its own port may be restarting within itself.
            (_, Some(port)) if is_held(port) => PATIENCE,
            (_, Some(_)) => STALL,
            (Awaits::Guess, _) => QUIET,
            (Awaits::Server, _) if run.has_proof(self.index) && !run.is_mixed(self.index) => QUIET,
            // A watcher or a runner is probably starting a server, and silence says nothing at all.
            _ if !round.is_rebuild && (is_known || !program.traits.has_printed) => PATIENCE,
            _ => STALL,
        }
    }

    /// Output that goes on and on is only the program's log, and does not count for long.
    fn last_active(&self) -> Instant {
        let since = self.round.awaits_since;
        let stirred = self.program.stirred.clamp(since, since + PATIENCE);
        let error = self.error().filter(|_| self.is_within_limit());
        error.map_or(stirred, |error| error.began.max(stirred))
    }

    /// Whether a process that began with the round still runs, beside or in place of the old server.
    fn has_builder(&self) -> bool {
        let (run, began) = (self.run, self.round.began);
        let has_end_to_show = match self.ports().next() {
            Some(port) => port.opened < began || port.is_lost(),
            None => run.checks.pattern.is_some() && self.round.awaits == Awaits::Build,
        };
        has_end_to_show
            && self.round.is_rebuild
            && run.pids.any_alive_from(began)
            && self.is_within_limit()
    }

    fn is_within_limit(&self) -> bool {
        let limit = match self.round.awaits == Awaits::Build || self.lost_port().is_some() {
            true => BUILD_TIMEOUT,
            false => WORK_TIMEOUT,
        };
        self.now < self.round.awaits_since + limit
    }
}
