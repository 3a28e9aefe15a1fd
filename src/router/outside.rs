//! A server that something else runs: checks that it answers and is still the same, and the edits
//! that it may not have picked up.

use std::time::{Duration, Instant};

use super::client_side::{ClientSide, OutsideEdit};
use super::held::HeldLine;
use super::link::Link;
use crate::explain::{Files, UnseenEdit};

/// How often the server is checked after an edit.
const CHECK_INTERVAL: Duration = Duration::from_secs(1);
/// A reloader may take this long to notice an edit and restart.
const RESTART_WINDOW: Duration = Duration::from_secs(10);
/// A server that is found this soon after an edit was started before it.
const SHORTEST_RESTART: Duration = Duration::from_millis(50);

pub(crate) fn on_edit(client: &mut ClientSide, files: Files, at: Instant) {
    let is_told = false;
    client.outside_edit = Some(OutsideEdit { files, at, is_told });
}

pub(super) fn on_restart(client: &mut ClientSide, now: Instant) {
    let edit = &mut client.outside_edit;
    edit.take_if(|edit| edit.at + SHORTEST_RESTART < now);
}

/// Whether `held` must wait for a check. A reloader keeps the socket open while no server runs, and a
/// request that was sent there could be neither answered nor taken back.
pub(crate) fn needs_check(client: &ClientSide, link: &Link, held: &HeldLine) -> bool {
    let is_checked = link.was_alive_at(held.since);
    let is_request = held.request().is_some() && !held.is_handshake();
    client.settings.is_outside && client.session.is_open() && is_request && !is_checked
}

/// When to check with no request waiting, so that the client hears of the tools that an edit adds.
pub(crate) fn next_check(client: &ClientSide, link: &Link, now: Instant) -> Option<Instant> {
    let edit = client.outside_edit.as_ref()?;
    let last = link.alive_at.filter(|at| *at >= edit.at);
    let next = last.map_or(edit.at, |at| at + CHECK_INTERVAL);
    let is_due = next < edit.at + RESTART_WINDOW && link.pinged_at.is_none();
    (is_due && client.session.is_open()).then(|| next.max(now + Duration::from_millis(1)))
}

/// The note for an answer to a request that was sent at `sent`: for the first that a model reads, and
/// for all while a restart is likely.
pub(super) fn note(client: &mut ClientSide, sent: Instant, is_read: bool) -> Option<UnseenEdit> {
    let edit = client.outside_edit.as_mut()?;
    let is_due = !edit.is_told || sent < edit.at + RESTART_WINDOW;
    edit.is_told |= is_read;
    is_due.then(|| UnseenEdit(edit.files.clone()))
}
