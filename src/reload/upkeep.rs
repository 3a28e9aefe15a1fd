//! What a server needs looking after for while it runs.

use std::time::Duration;

use super::child::Server;
use super::conflicts::has_address_error;
use super::context::Context;
use super::event::Termination;
use super::timers::Timer;
use crate::explain::{Advice, Fault};
use crate::router::{outside, to_child};
use crate::secret::Redacted;

const LIVENESS_INTERVAL: Duration = Duration::from_secs(1);

pub(super) fn reopen_listens(cx: &mut Context, server: &mut Server) {
    let now = cx.timers.now();
    if server
        .link
        .listens
        .next_reopening()
        .is_some_and(|at| at <= now)
    {
        to_child::sync_listens(&mut cx.client, &mut server.link, now);
    }
}

/// Some watchers say nothing when the server behind them ends. So while a request waits, the server
/// is pinged, and it counts as ended once a ping has gone unanswered for as long as a start may take.
pub(super) fn check_life_behind_watcher(cx: &mut Context, server: &mut Server) {
    if !cx.timers.has_expired(Timer::Liveness) {
        return;
    }
    cx.timers.stop(Timer::Liveness);
    let now = cx.timers.now();
    match server.link.pinged_at {
        Some(sent) if now - sent >= cx.settings.start_timeout => {
            server
                .child
                .on_exit(Termination::of(Fault::EndedBehindWatcher));
        }
        _ => to_child::ping(&mut cx.client, &mut server.link, now),
    }
}

/// A watcher in the command outlives the server behind it, so only its output tells of the end.
pub(super) fn look_for_ending(cx: &Context, server: &mut Server, printed: &Redacted) {
    if cx
        .settings
        .own_watcher
        .is_some_and(|it| it.says_server_ended(printed.as_bytes()))
    {
        server
            .child
            .on_exit(Termination::of(Fault::EndedBehindWatcher));
    }
}

/// Not every port can be seen: the old server may have bound it without listening, or at the last moment.
pub(super) fn look_for_lost_port(cx: &mut Context, printed: &Redacted) {
    if cx.timers.is_running(Timer::LateBind)
        && has_address_error(&String::from_utf8_lossy(printed.as_bytes()))
    {
        cx.timers.stop(Timer::LateBind);
        cx.advise(Advice::StopFirst);
    }
}

pub(super) fn set_timers(cx: &mut Context, server: &Server) {
    cx.timers
        .set(Timer::Listen, server.link.listens.next_reopening());
    if cx.settings.own_watcher.is_some() && server.link.owes_answers() {
        cx.timers
            .start_if_stopped(Timer::Liveness, LIVENESS_INTERVAL);
    } else {
        let check = outside::next_check(&cx.client, &server.link, cx.timers.now());
        cx.timers.set(Timer::Liveness, check);
    }
}
