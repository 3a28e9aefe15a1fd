//! The short waits after a handshake, for a server or a client that is not yet ready for calls.
//!
//! Each wait needs a sign that it will help, so other servers pay nothing.

use std::time::{Duration, Instant};

use super::ClientSide;
use super::link::{Link, OwnRequest};
use super::server_requests::Roots;

/// How long a child is given to ask for the roots, if the last one did.
const ROOTS_REQUEST_TIMEOUT: Duration = Duration::from_millis(500);
const SHORTEST_ROOTS_DELAY: Duration = Duration::from_millis(100);
const LONGEST_ROOTS_DELAY: Duration = Duration::from_millis(500);
const LATE_TOOLS_TIMEOUT: Duration = Duration::from_secs(1);

pub(crate) enum Settling {
    Done,
    /// An answer is awaited, from the child or from the client.
    Waiting,
    Until(Instant),
}

/// Whether `new`, which was told the session at `since`, can take calls in place of `old`.
pub(crate) fn of_child(
    client: &ClientSide,
    new: &Link,
    old: Option<&Link>,
    since: Instant,
    now: Instant,
) -> Settling {
    if new.is_listing() || old.is_some_and(Link::is_listing) {
        return Settling::Waiting;
    }
    if new.is_trial {
        return Settling::Done;
    }
    // Over HTTP, a call could overtake the log level or a subscription.
    let mut asked = new.own_requests.values();
    if client.settings.is_http && asked.any(|it| matches!(it, OwnRequest::Setting)) {
        return Settling::Waiting;
    }
    let for_roots = match client.server_requests.roots(new.generation) {
        Roots::Asked => return Settling::Waiting,
        Roots::Answered(at) => Some(at + roots_delay(new)),
        Roots::NotAsked => client
            .habits
            .asks_for_roots
            .then_some(since + ROOTS_REQUEST_TIMEOUT),
    };
    let for_tools = may_add_tools(client, new, old).then_some(since + LATE_TOOLS_TIMEOUT);
    match for_roots.max(for_tools) {
        Some(until) if now < until => Settling::Until(until),
        _ => Settling::Done,
    }
}

/// How long a child is given to take in the roots. No message says that it has, so one that was slow
/// to start, as on a busy machine, gets longer.
fn roots_delay(child: &Link) -> Duration {
    (child.handshake_time() / 4).clamp(SHORTEST_ROOTS_DELAY, LONGEST_ROOTS_DELAY)
}

/// Whether a tool is missing that may yet be registered.
fn may_add_tools(client: &ClientSide, new: &Link, old: Option<&Link>) -> bool {
    let before = old
        .map(|old| &old.features)
        .or(client.last_features.as_ref());
    let (Some(before), true) = (before, new.features.knows_tools()) else {
        return false;
    };
    let is_missing = |name: &str| !new.has_tool(name);
    let called = client.held.front().and_then(|held| held.called_tool());
    match called.filter(|name| is_missing(name)) {
        Some(name) if before.tool(name).is_some() => true,
        Some(_) => client.habits.adds_tools_late,
        None => client.habits.adds_tools_late && before.tool_names().any(|name| is_missing(name)),
    }
}
