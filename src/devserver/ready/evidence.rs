//! All that a run has shown, and the facts that take several parts of it to tell.

use std::time::Instant;

use super::addresses::Claim;
use super::error_output::{ErrorOutput, QUIET_DELAY};
use super::pids::Pids;
use super::port::{HttpReply, Port, Request};
use super::ports::Ports;
use super::presets::Serves;
use super::program::{Build, Program};
use super::programs::Programs;
use super::{Caveat, Checks, Mode};
use crate::devserver::log::Entry;

pub(crate) struct Evidence {
    pub(crate) checks: Checks,
    pub(super) programs: Programs,
    pub(super) ports: Ports,
    pub(super) pids: Pids,
    pub(super) started: Instant,
    /// When a line or a port last showed progress.
    pub(super) progressed: Instant,
    pub(super) last_output: Instant,
    pub(super) has_matched_pattern: bool,
    pub(super) has_matched_fail_pattern: bool,
    /// A question that is the last thing printed, and when it came.
    pub(super) prompt: Option<(String, Instant)>,
    pub(crate) was_ready: bool,
    /// The code may have been edited since the run was first ready.
    pub(super) is_edited: bool,
    /// When the edit was made that a caller last asked about.
    pub(super) last_edit: Option<Instant>,
}

impl Evidence {
    pub(super) fn new(checks: Checks, now: Instant) -> Self {
        Self {
            programs: Programs::new(&checks.command),
            checks,
            ports: Ports::default(),
            pids: Pids::default(),
            started: now,
            progressed: now,
            last_output: now,
            has_matched_pattern: false,
            has_matched_fail_pattern: false,
            prompt: None,
            was_ready: false,
            is_edited: false,
            last_edit: None,
        }
    }

    pub(super) fn find_served(&mut self, now: Instant) -> Option<u16> {
        self.ports.find_served(&self.checks, &self.programs, now)
    }

    /// A port that the run has not served on before ends the start of its program.
    pub(super) fn take_new_port(&mut self, number: u16, now: Instant) {
        // Among lines with no label, a framework's port says nothing of the other programs.
        let is_mixed = self.programs.is_shared() && self.ports.addresses.owner(number) == Some(0);
        if is_mixed && self.ports.addresses.claim(number) == Some(Claim::Banner) {
            return;
        }
        let (before, spawned) = (
            now.checked_sub(QUIET_DELAY).unwrap_or(now),
            self.pids.last_spawn(),
        );
        self.restarted(number, |program| {
            let is_over = |error: &ErrorOutput| {
                !error.is_fatal() || spawned > Some(error.latest() + QUIET_DELAY)
            };
            if program.error().is_some_and(is_over) {
                program.forget_error_before(before);
            }
            program.forget_error_of_earlier_start(now);
        });
    }

    pub(super) fn take_reopened_port(&mut self, number: u16, now: Instant) {
        let before = now.checked_sub(QUIET_DELAY).unwrap_or(now);
        self.restarted(number, |program| program.forget_error_before(before));
    }

    /// Returns whether the new holder of a port is a restarted worker, not a fork for a request.
    pub(super) fn take_new_holder(&mut self, number: u16, now: Instant) -> bool {
        let Some(port) = self
            .ports
            .served()
            .iter()
            .find(|port| port.number() == number)
        else {
            return false;
        };
        let is_restart = port.lost().is_some() || self.build_of(port).is_some();
        if is_restart {
            self.take_reopened_port(number, now);
            if let Some(port) = self.ports.get_mut(number) {
                port.outdate(now);
            }
        }
        is_restart
    }

    /// Ends a build of which nothing more is seen. With an error in it and the old server still
    /// there, it has failed.
    pub(super) fn give_up_build(&mut self, index: usize, now: Instant) {
        let program = &mut self.programs[index];
        if let Some(Build {
            began,
            compiled: None,
        }) = program.build()
            && self.ports.of(index).any(|port| port.opened() < began)
        {
            program.fail_on_error_since(began);
        }
        program.end_build();
        self.ports.outdate(index, now);
    }

    /// Ends the build of the program that serves on `number`, and applies `mend` to it.
    fn restarted(&mut self, number: u16, mend: impl Fn(&mut Program)) {
        let owners = Vec::from_iter(
            self.ports
                .served()
                .iter()
                .filter_map(|port| self.ports.addresses.owner(port.number())),
        );
        for (index, program) in self.programs.iter_mut().enumerate() {
            let is_owner = match self.ports.addresses.owner(number) {
                Some(owner) => owner == index,
                None => index == 0 || !owners.contains(&index),
            };
            if is_owner {
                mend(program);
                // A pattern says that there is more to a start than the port.
                if self.checks.pattern.is_none() {
                    program.end_build();
                }
            }
        }
    }

    /// The latest build under way of a program that `port` may belong to.
    pub(super) fn build_of(&self, port: &Port) -> Option<Build> {
        let programs = self.programs.iter().enumerate();
        let owners = programs.filter(|(index, _)| self.ports.may_belong_to(port.number(), *index));
        owners
            .filter_map(|(_, program)| program.build())
            .max_by_key(|build| build.began)
    }

    /// Whether a compiler's success leaves a server of this program to be restarted.
    pub(super) fn restarts_after_compiling(&self, program: usize) -> bool {
        let is_own_server =
            |port: &Port| self.ports.addresses.claim(port.number()) != Some(Claim::Banner);
        self.was_ready && self.ports.of(program).any(is_own_server)
    }

    pub(super) fn request_for(&self, port: &Port, now: Instant) -> Option<Request> {
        self.ports.request_for(port, self, now)
    }

    pub(crate) fn caveats(&self) -> Vec<Caveat> {
        let https = self
            .ports
            .served()
            .iter()
            .filter(|port| self.ports.is_https(port));
        let mut caveats = Vec::from_iter(https.map(|port| Caveat::Https(port.number())));
        let presets = self.programs.iter().flat_map(Program::presets);
        caveats.extend(
            presets
                .filter(|it| it.needs_browser)
                .map(|it| Caveat::NeedsBrowser(it.name)),
        );
        if let count @ 1.. = self.unjudged_programs()
            && !self.is_configured()
        {
            caveats.push(Caveat::UnjudgedPrograms(count));
        }
        caveats
    }

    /// How many of the programs behind the command show neither a port nor a ready line.
    pub(super) fn unjudged_programs(&self) -> usize {
        let owners = Vec::from_iter(
            self.ports
                .served()
                .iter()
                .map(|port| self.ports.addresses.owner(port.number())),
        );
        let mut up = owners
            .iter()
            .filter(|owner| matches!(owner, None | Some(0)))
            .count();
        // Each compiler among the lines with no label is a program of its own.
        let presets = self.programs[0].presets().iter();
        up += presets
            .filter(|preset| preset.serves == Serves::Nothing)
            .count();
        for (index, program) in self.programs.iter().enumerate().skip(1) {
            up += usize::from(
                owners.contains(&Some(index)) || program.is_done() || program.is_up_without_port(),
            );
        }
        let labelled = self.programs.len() - 1;
        labelled
            .max(self.checks.command.side_by_side)
            .saturating_sub(up)
    }

    pub(super) fn is_configured(&self) -> bool {
        self.checks.is_explicit() || self.checks.mode == Mode::Delay
    }

    /// Whether every port that is asked for a page has answered a request from `time` or later.
    pub(super) fn has_answers_from(&self, time: Instant, now: Instant) -> bool {
        let mut asked = self
            .ports
            .served()
            .iter()
            .filter(|port| self.request_for(port, now).is_some());
        self.checks.mode == Mode::Off || asked.all(|port| port.has_answered_since(time))
    }

    pub(crate) fn compiles_on_request(&self) -> bool {
        self.programs
            .iter()
            .any(|program| program.serves(Serves::PagesOnRequest))
    }

    /// Whether anything has shown that the run restarts or rebuilds by itself, or may.
    pub(crate) fn has_known_watcher(&self) -> bool {
        self.programs.iter().any(Program::is_watcher)
    }

    /// Whether it runs the project's code only for a browser, so that no rebuild can be seen.
    pub(crate) fn needs_browser(&self) -> bool {
        let mut presets = self.programs.iter().flat_map(Program::presets);
        !self.programs.is_shared() && presets.any(|preset| preset.needs_browser)
    }

    pub(crate) fn has_served(&self) -> bool {
        self.was_ready && !self.ports.served().is_empty()
    }

    /// The port that the run serves on, if it is open.
    pub(crate) fn port(&self) -> Option<u16> {
        self.open_port().map(Port::number)
    }

    /// Where the run serves, if anything says that it speaks HTTP there.
    pub(crate) fn url(&self) -> Option<String> {
        let port = self.open_port()?;
        let printed = self.ports.addresses.get(port.number());
        let speaks_http =
            port.last_reply().is_some() || printed.is_some_and(|it| it.scheme().is_some());
        let (origin, base) = self.ports.addresses.url(port.address());
        speaks_http.then(|| origin + base)
    }

    /// The present answer of that port, or that of another which gives a server error.
    pub(crate) fn reply(&self, now: Instant) -> Option<&HttpReply> {
        let mut replies = self
            .ports
            .served()
            .iter()
            .filter_map(|port| port.reply(now));
        replies
            .find(|reply| reply.is_server_error())
            .or_else(|| self.open_port()?.reply(now))
    }

    fn open_port(&self) -> Option<&Port> {
        self.ports
            .primary(&self.checks)
            .filter(|port| port.is_open())
    }

    pub(crate) fn served_ports(&self) -> Vec<u16> {
        let open = self.ports.served().iter().filter(|port| port.is_open());
        open.map(Port::number).collect()
    }

    /// Every port that the run listens on, a debugger's or a helper's included.
    pub(crate) fn listening_ports(&self) -> Vec<u16> {
        self.ports.listening()
    }

    /// The ports that the run may have tried to listen on, likeliest first.
    pub(crate) fn wanted_ports(&self) -> Vec<u16> {
        let (checks, addresses) = (&self.checks, &self.ports.addresses);
        let mut ports = Vec::from_iter(checks.port.iter().chain(&checks.command.ports).copied());
        ports.extend(
            addresses
                .ports()
                .filter(|port| addresses.owner(*port).is_some()),
        );
        if ports.is_empty() {
            let presets = self.programs.iter().flat_map(Program::presets);
            ports.extend(presets.filter_map(|preset| preset.default_port));
        }
        ports
    }

    /// Whether the config's patterns say that the run has failed, whatever its exit status.
    pub(crate) fn contradicts_success(&self) -> bool {
        self.has_matched_fail_pattern || self.lacks_pattern()
    }

    pub(crate) fn lacks_pattern(&self) -> bool {
        self.checks.pattern.is_some() && !self.has_matched_pattern
    }

    /// The cause of the latest error that the run printed, fatal or not.
    pub(crate) fn last_error(&self) -> Option<&Entry> {
        let errors = self.programs.iter().filter_map(Program::error);
        errors
            .max_by_key(|error| error.latest())
            .map(ErrorOutput::cause)
    }

    /// The same, unless much has been printed between it and the line numbered `last`.
    pub(crate) fn final_error(&self, last: u64) -> Option<&Entry> {
        const MAX_LINES_AFTER: u64 = 20;
        let errors = self.programs.iter().filter_map(Program::error);
        let is_final = |error: &&ErrorOutput| {
            !error.is_survived() || last <= error.cause().number + MAX_LINES_AFTER
        };
        errors
            .filter(is_final)
            .max_by_key(|error| error.latest())
            .map(ErrorOutput::cause)
    }

    pub(crate) fn pids(&self) -> impl Iterator<Item = u32> {
        self.pids.living()
    }
}
