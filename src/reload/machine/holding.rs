//! What becomes of the oldest held line.

use std::time::{Duration, Instant};

use super::ReloadProxy;
use crate::explain::NotUp;
use crate::reload::event::Connection;
use crate::reload::timers::Timer;
use crate::router::{outside, stand_in, to_child};

/// A server that takes longer than this to answer a ping is taken to be hung.
const PING_TIMEOUT: Duration = Duration::from_secs(1);

enum Fate {
    Wait,
    Pass,
    /// The serving child must first show that it still answers.
    Ping,
    Refuse(NotUp),
}

impl ReloadProxy {
    /// Passes on or refuses the oldest held line, if it is not to wait. Returns whether it did.
    pub(super) fn move_next_held(&mut self) -> bool {
        let (fate, now) = (self.fate_of_next_held(), self.cx.timers.now());
        let client = &mut self.cx.client;
        match (fate, &mut self.reloader.children.serving) {
            (Fate::Refuse(why), _) => return stand_in::refuse_next_held(client, &why),
            (Fate::Pass, Some(server)) => {
                to_child::release_next_held(client, &mut server.link, now)
            }
            (Fate::Ping, Some(server)) => to_child::ping(client, &mut server.link, now),
            _ => return false,
        }
        true
    }

    /// When the fate of the oldest held line may change with no event.
    pub(super) fn hold_deadline(&self) -> Option<Instant> {
        let overdue = self.cx.client.held.front()?.since + self.cx.settings.hold;
        let deadlines = [Some(overdue), self.cx.client.awaits_relist_until()];
        let deadlines = deadlines.into_iter().flatten();
        deadlines.filter(|at| self.cx.timers.now() < *at).min()
    }

    /// Why a start is taking long.
    pub(super) fn still_starting(&self) -> NotUp {
        let command = self.cx.settings.command.clone();
        let port = self.reloader.servers().find_map(|server| server.port);
        match (self.cx.settings.connection, port) {
            (Connection::Attached, _) => NotUp::NotListening(command),
            (_, Some(port)) => NotUp::OnlyListening(command, port),
            (_, None) => NotUp::StillStarting(command),
        }
    }

    fn fate_of_next_held(&self) -> Fate {
        let (client, now) = (&self.cx.client, self.cx.timers.now());
        let (Some(held), false) = (client.held.front(), self.is_replaying()) else {
            return Fate::Wait;
        };
        let is_overdue = held.since + self.cx.settings.hold <= now;
        let Some(link) = self.reloader.serving().map(|server| &server.link) else {
            return self.fate_without_server(is_overdue);
        };
        if client.awaits_relist_until() > Some(now) {
            return Fate::Wait;
        }
        if outside::needs_check(client, link, held) {
            return match link.pinged_at {
                None => Fate::Ping,
                Some(_) if is_overdue => Fate::Refuse(self.still_starting()),
                Some(_) => Fate::Wait,
            };
        }
        match (self.work.waiting_long_on(), link.pinged_at) {
            (None, _) if is_overdue || self.has_had_its_reload(held) => Fate::Pass,
            (Some(work), _) if work.call.is_none() || link.was_alive_at(held.since) => Fate::Pass,
            (Some(_), None) => Fate::Ping,
            (Some(work), Some(sent)) if is_overdue && now - sent >= PING_TIMEOUT => {
                Fate::Refuse(NotUp::Hung(work.clone()))
            }
            _ => Fate::Wait,
        }
    }

    fn fate_without_server(&self, is_overdue: bool) -> Fate {
        // A client's handshake has a limit of its own, after which the proxy answers it.
        let is_connecting =
            !self.cx.client.has_connected() && !self.cx.timers.has_expired(Timer::FirstStart);
        let last_error = || self.reloader.history.last_error().cloned();
        if !self.reload_pending() && !self.reloader.crashes.restart_wanted() {
            Fate::Refuse(NotUp::Down(last_error()))
        } else if is_overdue && !is_connecting {
            Fate::Refuse(match self.still_starting() {
                NotUp::StillStarting(_) => NotUp::HeldFor(self.cx.settings.hold, last_error()),
                known_cause => known_cause,
            })
        } else {
            Fate::Wait
        }
    }
}
