//! All that a run has shown, and what replies tell of it.

use std::time::Instant;

use super::addresses::Addresses;
use super::checks::Checks;
use super::error_output::ErrorOutput;
use super::pids::Pids;
use super::port::{HttpReply, Port};
use super::presets::{Preset, Serves};
use super::program::Program;
use super::verdict::Caveat;
use crate::devserver::log::LogLine;

pub(crate) struct Evidence {
    pub(crate) checks: Checks,
    pub(super) started: Instant,
    /// The first is the one whose lines have no label.
    pub(super) programs: Vec<Program>,
    /// Several programs run side by side, by the command or by the labels in its output.
    pub(super) is_shared: bool,
    /// Every port that it listens on, and those that it has served on.
    pub(super) ports: Vec<Port>,
    pub(super) addresses: Addresses,
    pub(super) pids: Pids,
    /// When a line or a port last showed progress.
    pub(super) progressed: Instant,
    pub(super) has_matched_pattern: bool,
    pub(super) has_matched_fail_pattern: bool,
    /// A question that is the last thing printed, and when it came.
    pub(super) prompt: Option<(String, Instant)>,
    pub(crate) was_ready: bool,
    /// The code may have been edited since the run was first ready.
    pub(super) is_edited: bool,
    /// The path that a caller has asked about.
    pub(super) asked_path: Option<String>,
    /// Paths that the log has named, with the program that named each, oldest first.
    pub(super) named_paths: Vec<(usize, String)>,
}

impl Evidence {
    pub(super) fn new(checks: Checks, now: Instant) -> Self {
        let (mut unlabelled, is_shared) = (Program::new("", now), checks.command.is_shared);
        for preset in checks.command.presets.iter().filter(|_| !is_shared) {
            unlabelled.adopt(preset);
        }
        Self {
            checks,
            started: now,
            programs: vec![unlabelled],
            is_shared,
            ports: Vec::new(),
            addresses: Addresses::default(),
            pids: Pids::default(),
            progressed: now,
            has_matched_pattern: false,
            has_matched_fail_pattern: false,
            prompt: None,
            was_ready: false,
            is_edited: false,
            asked_path: None,
            named_paths: Vec::new(),
        }
    }

    /// Whether the lines of this program may be those of several.
    pub(super) fn is_mixed(&self, program: usize) -> bool {
        self.is_shared && program == 0
    }

    /// Whether a port or a line shows that this program does its work.
    pub(super) fn has_proof(&self, program: usize) -> bool {
        self.ports_of(program).next().is_some() || self.programs[program].is_up_without_port()
    }

    /// How many programs the command names that neither a label, a port nor a compiler accounts for.
    pub(super) fn unseen_programs(&self) -> usize {
        let compilers = self.programs[0]
            .presets
            .iter()
            .filter(|it| it.serves == Serves::Nothing);
        let seen = self.programs.len() - 1 + self.ports_of(0).count() + compilers.count();
        self.checks.command.programs.saturating_sub(seen)
    }

    pub(crate) fn caveats(&self) -> Vec<Caveat> {
        let is_https = |port: &u16| self.addresses.scheme(*port) == Some("https");
        let https = self.served().map(Port::number).filter(is_https);
        let for_browsers = self.presets().filter(|it| it.needs_browser);
        let mut caveats = Vec::from_iter(https.map(Caveat::Https));
        caveats.extend(for_browsers.map(|it| Caveat::NeedsBrowser(it.name)));
        let is_unjudged =
            |&index: &usize| !self.has_proof(index) && !self.programs[index].traits.is_done;
        let count = (1..self.programs.len()).filter(is_unjudged).count() + self.unseen_programs();
        if self.is_shared && count > 0 && !self.checks.is_configured() {
            caveats.push(Caveat::UnjudgedPrograms(count));
        }
        caveats
    }

    fn presets(&self) -> impl Iterator<Item = &'static Preset> {
        self.programs
            .iter()
            .flat_map(|program| program.presets.iter().copied())
    }

    pub(crate) fn compiles_on_request(&self) -> bool {
        self.presets()
            .any(|preset| preset.serves == Serves::PagesOnRequest)
    }

    /// Whether anything has shown that the run restarts or rebuilds by itself, or may.
    pub(crate) fn has_known_watcher(&self) -> bool {
        self.programs.iter().any(|program| program.traits.watches)
            || self
                .presets()
                .any(|preset| !matches!(preset.serves, Serves::Http | Serves::Tcp))
    }

    /// Whether it runs the project's code only for a browser, so that no rebuild can be seen.
    pub(crate) fn needs_browser(&self) -> bool {
        !self.is_shared && self.presets().any(|preset| preset.needs_browser)
    }

    /// Whether its first start has come to a verdict.
    pub(crate) fn has_been_judged(&self) -> bool {
        self.was_ready
            || self
                .programs
                .iter()
                .any(|it| it.round.is_rebuild || it.round.is_failing)
    }

    pub(crate) fn is_rebuilt(&self) -> bool {
        self.programs.iter().any(|it| it.round.is_rebuild)
    }

    /// Whether an exit with status 0 would be a failure.
    pub(crate) fn contradicts_success(&self) -> bool {
        let has_served = self.was_ready && self.served().next().is_some();
        has_served
            || self.checks.expects_server()
            || self.has_matched_fail_pattern
            || self.lacks_pattern()
    }

    pub(crate) fn lacks_pattern(&self) -> bool {
        self.checks.pattern.is_some() && !self.has_matched_pattern
    }

    /// The port that the run serves on if it is open, and its URL if anything says that it speaks HTTP.
    pub(crate) fn address(&self) -> (Option<u16>, Option<String>) {
        let Some(port) = self.primary().filter(|port| port.is_open) else {
            return (None, None);
        };
        let speaks_http = port.answer.is_some() || self.addresses.scheme(port.number()).is_some();
        let (origin, base) = self.addresses.url(port.socket.address);
        (Some(port.number()), speaks_http.then(|| origin + base))
    }

    /// The present answer of that port, or that of another which gives a server error.
    pub(crate) fn reply(&self, now: Instant) -> Option<&HttpReply> {
        let mut replies = self.served().filter_map(|port| port.reply(now));
        replies
            .find(|reply| reply.is_server_error())
            .or_else(|| self.primary()?.reply(now))
    }

    pub(crate) fn served_ports(&self) -> Vec<u16> {
        self.served()
            .filter(|port| port.is_open)
            .map(Port::number)
            .collect()
    }

    /// Every port that the run listens on, a debugger's or a helper's included.
    pub(crate) fn listening_ports(&self) -> Vec<u16> {
        self.ports
            .iter()
            .filter(|port| port.is_open)
            .map(Port::number)
            .collect()
    }

    /// The ports that the run may have tried to listen on, likeliest first.
    pub(crate) fn wanted_ports(&self) -> Vec<u16> {
        let named = self.checks.port.iter().chain(&self.checks.command.ports);
        let mut ports = Vec::from_iter(named.copied().chain(self.addresses.claimed()));
        if ports.is_empty() {
            ports.extend(self.presets().filter_map(|preset| preset.default_port));
        }
        ports
    }

    pub(super) fn newest_error(&self) -> Option<&ErrorOutput> {
        let errors = self
            .programs
            .iter()
            .filter_map(|program| program.round.error.as_ref());
        errors.max_by_key(|error| error.latest)
    }

    /// The cause of the newest error that the run printed, fatal or not.
    pub(crate) fn last_error(&self) -> Option<&LogLine> {
        self.newest_error().map(|error| &error.cause)
    }

    /// The cause of the error with which the output ends, if it does. `last` numbers its last line.
    pub(crate) fn final_error(&self, last: u64) -> Option<&LogLine> {
        const MAX_LINES_AFTER: u64 = 20;
        let error = self.newest_error()?;
        (!error.is_survived || last <= error.cause.number + MAX_LINES_AFTER).then_some(&error.cause)
    }

    pub(crate) fn pids(&self) -> impl Iterator<Item = u32> {
        self.pids.living.keys().copied()
    }
}
