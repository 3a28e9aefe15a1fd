//! What replies tell of a run besides the verdict: its address, its errors, and how weak the check is.

use std::time::Instant;

use super::judge::Judge;
use super::port::{HttpReply, Port};
use super::presets::{Preset, Serves};
use crate::devserver::log::LogLine;

/// An error that the program went on from is still the cause of an exit this many lines later.
const MAX_LINES_AFTER_CAUSE: u64 = 20;

impl Judge {
    /// A sentence for each way in which `ready` says less than usual.
    pub(crate) fn caveats(&self) -> Vec<String> {
        let mut caveats = Vec::new();
        for port in self.served().map(Port::number) {
            if self.addresses.scheme(port) == Some("https") {
                caveats.push(format!(
                    "This check is weaker than usual: port {port} speaks https, so no page was \
                     requested, and an error that shows only on a request is not seen."
                ));
            }
        }
        for Preset { name, .. } in self.presets().filter(|it| it.needs_browser) {
            caveats.push(format!(
                "This check is weaker than usual: {name} runs the project's code only for a \
                 browser, so an error in it is not seen until a page is open."
            ));
        }
        let is_unjudged = |&it: &usize| !self.has_proof(it) && !self.programs[it].traits.is_done;
        let count = (1..self.programs.len()).filter(is_unjudged).count() + self.unseen_programs();
        if self.is_shared && count > 0 && !self.checks.is_configured() {
            caveats.push(format!(
                "Of the programs behind this command, {count} showed neither a port nor a ready \
                 line, and only an error of theirs would be seen."
            ));
        }
        caveats
    }

    fn presets(&self) -> impl Iterator<Item = &'static Preset> {
        self.programs.iter().flat_map(|it| &it.presets).copied()
    }

    pub(crate) fn compiles_on_request(&self) -> bool {
        self.presets().any(|it| it.serves == Serves::PagesOnRequest)
    }

    /// Whether anything has shown that the run restarts or rebuilds by itself, or may.
    pub(crate) fn has_known_watcher(&self) -> bool {
        let may_watch = |preset: &Preset| !matches!(preset.serves, Serves::Http | Serves::Tcp);
        self.programs.iter().any(|it| it.traits.watches) || self.presets().any(may_watch)
    }

    /// Whether it runs the project's code only for a browser, so that no rebuild can be seen.
    pub(crate) fn needs_browser(&self) -> bool {
        !self.is_shared && self.presets().any(|preset| preset.needs_browser)
    }

    /// Whether its first start has come to a verdict.
    pub(crate) fn has_been_judged(&self) -> bool {
        self.was_ready || self.rounds().any(|it| it.is_rebuild || it.is_failing)
    }

    pub(crate) fn is_rebuilt(&self) -> bool {
        self.rounds().any(|round| round.is_rebuild)
    }

    /// Whether an exit with status 0 would be a failure.
    pub(crate) fn contradicts_success(&self) -> bool {
        let has_served = self.was_ready && self.served().next().is_some();
        let defies_patterns = self.has_matched_fail_pattern || self.lacks_pattern;
        has_served || self.checks.expects_server() || defies_patterns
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
        let failing = replies.find(|reply| reply.is_server_error());
        failing.or_else(|| self.primary()?.reply(now))
    }

    pub(crate) fn served_ports(&self) -> Vec<u16> {
        open_numbers(self.served())
    }

    /// Every port that the run listens on, a debugger's or a helper's included.
    pub(crate) fn listening_ports(&self) -> Vec<u16> {
        open_numbers(self.ports.iter())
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

    /// The cause of the newest error that the run printed, fatal or not.
    pub(crate) fn last_error(&self) -> Option<&LogLine> {
        self.newest_error().map(|error| &error.cause)
    }

    /// The cause of the error with which the output ends, if it does.
    pub(crate) fn final_error(&self) -> Option<&LogLine> {
        let (error, last) = (self.newest_error()?, self.log.last_printed()?);
        let is_near = last.number <= error.cause.number + MAX_LINES_AFTER_CAUSE;
        (is_near || !error.is_survived).then_some(&error.cause)
    }
}

fn open_numbers<'a>(ports: impl Iterator<Item = &'a Port>) -> Vec<u16> {
    ports.filter(|it| it.is_open).map(Port::number).collect()
}
