//! What becomes of the oldest held line.

use std::time::{Duration, Instant};

use super::context::Context;
use super::event::Connection;
use super::timers::Timer;
use super::view::View;
use crate::explain::NotUp;
use crate::router::outside;

/// A server that takes longer than this to answer a ping is taken to be hung.
const PING_TIMEOUT: Duration = Duration::from_secs(1);

pub(super) enum Verdict {
    Wait,
    Pass,
    /// The serving child must first show that it still answers.
    Ping,
    Refuse(NotUp),
}

pub(super) fn verdict(view: View<'_>, cx: &Context) -> Verdict {
    let (Some(held), false) = (cx.client.next_held(), view.is_replaying()) else {
        return Verdict::Wait;
    };
    let now = cx.timers.now();
    let is_overdue = held.since() + cx.settings.hold <= now;
    let Some(link) = view.reloader.serving().map(|server| server.link()) else {
        return without_server(view, cx, is_overdue);
    };
    if cx
        .client
        .awaits_relist_until()
        .is_some_and(|until| now < until)
    {
        return Verdict::Wait;
    }
    if outside::needs_check(&cx.client, link, held) {
        return match link.unanswered_ping() {
            None => Verdict::Ping,
            Some(_) if is_overdue => Verdict::Refuse(still_starting(view, cx)),
            Some(_) => Verdict::Wait,
        };
    }
    let Some(work) = view.work.waiting_long_on() else {
        let may_pass = is_overdue || view.has_had_its_reload(held);
        return if may_pass {
            Verdict::Pass
        } else {
            Verdict::Wait
        };
    };
    match link.unanswered_ping() {
        _ if work.call.is_none() || link.was_alive_at(held.since()) => Verdict::Pass,
        None => Verdict::Ping,
        Some(sent) if is_overdue && now - sent >= PING_TIMEOUT => {
            Verdict::Refuse(NotUp::Hung(work.clone()))
        }
        Some(_) => Verdict::Wait,
    }
}

/// When the verdict may change with no event.
pub(super) fn deadline(cx: &Context) -> Option<Instant> {
    let overdue = cx.client.next_held()?.since() + cx.settings.hold;
    let deadlines = [Some(overdue), cx.client.awaits_relist_until()];
    deadlines
        .into_iter()
        .flatten()
        .filter(|at| cx.timers.now() < *at)
        .min()
}

fn without_server(view: View<'_>, cx: &Context, is_overdue: bool) -> Verdict {
    // A client's handshake has a limit of its own, after which the proxy answers it.
    let is_connecting = !cx.client.has_connected() && !cx.timers.has_expired(Timer::FirstStart);
    let last_error = || view.reloader.history().last_error().cloned();
    if !view.reload_pending() && !view.reloader.restart_wanted() {
        Verdict::Refuse(NotUp::Down(last_error()))
    } else if is_overdue && !is_connecting {
        Verdict::Refuse(match still_starting(view, cx) {
            NotUp::StillStarting(_) => NotUp::HeldFor(cx.settings.hold, last_error()),
            known_cause => known_cause,
        })
    } else {
        Verdict::Wait
    }
}

/// Why a start is taking long.
pub(super) fn still_starting(view: View<'_>, cx: &Context) -> NotUp {
    let command = cx.settings.command.clone();
    let port = view.reloader.servers().find_map(|server| server.port());
    match (cx.settings.connection, port) {
        (Connection::Attached, _) => NotUp::NotListening(command),
        (_, Some(port)) => NotUp::OnlyListening(command, port),
        (_, None) => NotUp::StillStarting(command),
    }
}
