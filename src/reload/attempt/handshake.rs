//! The wait for a new server to answer its handshake.

use std::time::Duration;

use super::{Plan, Stepped, Stepper};
use crate::explain::Fault;
use crate::reload::child::Server;
use crate::reload::conflicts::Moment;
use crate::reload::event::{Action, Connection};
use crate::reload::phase::Phase;
use crate::reload::timers::Timer;
use crate::router::{Handshake, lifecycle};
use crate::watch::ChildEvent;

/// How often a start is checked for waiting on a lock, while an older server holds anything.
const INSPECT_INTERVAL: Duration = Duration::from_millis(250);
/// How often any other slow start is checked for listening on a port.
const SLOW_INSPECT_INTERVAL: Duration = Duration::from_secs(2);

impl Stepper<'_> {
    pub(super) fn begin_handshake(&mut self, server: Server) -> Phase {
        self.cx.timers.stop(Timer::Handshake);
        self.cx
            .timers
            .start(Timer::Inspect, inspect_interval(&server));
        Phase::Handshaking(server)
    }

    pub(super) fn await_handshake(&mut self, mut server: Server, plan: &mut Plan) -> Stepped {
        let cx = &mut *self.cx;
        lifecycle::shake_hands(&mut cx.client, &mut server.link, cx.timers.now());
        match server.link.handshake.clone() {
            Handshake::Answered => {
                server
                    .start_time
                    .get_or_insert(cx.timers.now() - server.began);
                cx.act(Action::Milestone(
                    server.child.generation,
                    ChildEvent::Answered,
                ));
                return Stepped::Phase(Phase::Ready(server));
            }
            Handshake::Refused(fault) => return self.on_refusal_or_exit(server, fault, plan),
            Handshake::NotSent => cx.timers.stop(Timer::Handshake),
            Handshake::Sent if let Some(limit) = self.exceeded_start_limit() => {
                return self.fail(server, Fault::StartTimeout(limit), plan);
            }
            Handshake::Sent => {}
        }
        if self.cx.timers.has_expired(Timer::Inspect)
            && server.link.handshake == Handshake::Sent
            && let Some(inspection) =
                self.children
                    .inspection(self.cx, Moment::Starting, Some(&server))
        {
            self.cx
                .timers
                .start(Timer::Inspect, inspect_interval(&server));
            server.on_inspection(&inspection);
            if self.is_kept_waiting_by_rivals(&server) {
                return self.yield_to_rivals(server, plan);
            }
        }
        Stepped::Phase(Phase::Handshaking(server))
    }

    /// A first start has no old server to go back to, so it gets longer, unless it is in the way.
    fn exceeded_start_limit(&mut self) -> Option<Duration> {
        let (settings, timers) = (&self.cx.settings, &mut self.cx.timers);
        if settings.connection == Connection::Attached {
            return None;
        }
        if !timers.is_started(Timer::Handshake) {
            timers.start(Timer::Handshake, settings.start_timeout);
            timers.start(Timer::FirstHandshake, settings.first_start_timeout);
        }
        if self.cx.client.has_been_served || self.is_in_the_way {
            timers
                .has_expired(Timer::Handshake)
                .then_some(settings.start_timeout)
        } else {
            timers
                .has_expired(Timer::FirstHandshake)
                .then_some(settings.first_start_timeout)
        }
    }
}

fn inspect_interval(server: &Server) -> Duration {
    match server.rivals.as_ref() {
        Some(rivals) if !rivals.held.is_empty() => INSPECT_INTERVAL,
        _ => SLOW_INSPECT_INTERVAL,
    }
}
