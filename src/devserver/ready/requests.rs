//! Says which requests to send to a run's ports, and turns their answers into signs.

use std::time::Instant;

use super::case::Case;
use super::checks::Mode;
use super::judge::Judge;
use super::port::{HttpReply, PageRequest};
use super::round::Sign;
use crate::devserver::log::LogSource;

impl Judge {
    /// The requests to send now. Each is to be answered by one call of [`Self::take_answer`].
    pub(crate) fn begin_requests(&mut self, now: Instant) -> Vec<PageRequest> {
        let mut requests = Vec::new();
        for index in 0..self.ports.len() {
            if self.checks.mode != Mode::Off
                && let Some(owner) = self.ports[index].owner
                && let Some(wanted) = Case::new(self, owner, now).asks_from()
                && let Some(request) = self.request_for(&self.ports[index], now)
                && self.ports[index].begin_request(wanted.max(self.answers_wanted), now)
            {
                requests.push(request);
            }
        }
        requests
    }

    /// Takes what came of a request: `None` if HTTP was not answered.
    pub(crate) fn take_answer(&mut self, to: &PageRequest, reply: Option<HttpReply>, now: Instant) {
        let Some(port) = self.port_index(to.socket).map(|it| &mut self.ports[it]) else {
            return;
        };
        let has_changed = port.end_request(to, reply, now);
        // The answer to a request from before a build began says nothing of that build.
        let (Some(reply), Some(owner)) = (port.reply(now), port.owner) else {
            return;
        };
        // An error's lines, or the process that has answered, are yet to be seen.
        if reply.is_server_error() || port.is_lost() {
            self.progressed = now;
        }
        if has_changed {
            // Where a line or a port has told of the rebuild, its page is no news.
            let round = &self.programs[owner].round;
            if !round.is_seen || round.concluded.is_some() {
                let note = format!("The page on port {} changed", port.number());
                self.log.push(LogSource::System, &note);
            }
            self.take(owner, Sign::Changed, now);
        }
    }
}
