//! A link from its handshake to its end: the replay, the opening, and what is owed when it closes.

use std::time::Instant;

use serde_json::json;

use super::catalog::Features;
use super::held::HeldLine;
use super::link::{Handshake, Link, OwnRequest};
use super::purpose::{Offering, Purpose};
use super::server_requests::Roots;
use super::{ClientSide, bridge, listens, outside, stand_in, to_child};
use crate::explain::{Advice, Job, NotUp, Refusal, Swap, ToolChanges};
use crate::wire::{Era, Message, compose};

/// When the client is told that the lists may have changed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Announce {
    Always,
    IfToolsChanged,
}

/// Sends a new child its handshake, if there is one to send yet.
pub(crate) fn shake_hands(client: &mut ClientSide, link: &mut Link, now: Instant) {
    match (link.handshake.clone(), client.era()) {
        (Handshake::Refused(_), _) => {}
        (_, None) => pass_clients_handshakes(client, link, now),
        (Handshake::NotSent, Some(_)) if client.is_probe_fatal && bridge::begin(client, link) => {
            link.on_handshake_replayed(now);
        }
        (Handshake::NotSent, Some(_)) => {
            let (id, line) = client.session.handshake();
            link.own_requests.insert(id, OwnRequest::Handshake);
            link.on_handshake_replayed(now);
            client.out.child(link.generation, line);
        }
        (Handshake::Sent | Handshake::Answered, Some(_)) => {}
    }
}

/// Whether a child that has ended or refused may have done so for having been sent `server/discover`.
pub(crate) fn may_blame_probe(client: &ClientSide, link: &Link) -> bool {
    match client.era() {
        Some(Era::Modern) => {
            bridge::is_allowed(client)
                && !client.is_probe_fatal
                && link.handshake == Handshake::Sent
        }
        _ => link.saw_probe,
    }
}

/// Before there is a session to replay, the client's own handshakes go to the child.
fn pass_clients_handshakes(client: &mut ClientSide, link: &mut Link, now: Instant) {
    while !client.has_been_served && client.held.front().is_some_and(HeldLine::is_handshake) {
        to_child::release_next_held(client, link, now);
    }
    link.handshake = if link.oldest_in_flight().is_some() {
        Handshake::Sent
    } else if client.has_been_served || client.held.front().is_some() {
        // This client does without a handshake, so there is nothing to wait for.
        Handshake::Answered
    } else {
        Handshake::NotSent
    };
}

/// Tells a child that has answered its handshake the rest of the session.
pub(crate) fn replay_session(client: &mut ClientSide, link: &mut Link, now: Instant) {
    if let Some(line) = client.session.initialized() {
        client.out.child(link.generation, line);
    }
    for (method, params) in client.session.settings() {
        client.ask(link, OwnRequest::Setting, method, params);
    }
    to_child::sync_listens(client, link, now);
}

/// Has a child that is about to take over list its tools, and again after it announces a change.
pub(crate) fn list_new_tools(client: &mut ClientSide, link: &mut Link) {
    // The first child's tools need no comparing, but modern HTTP takes headers from their schemas.
    let needs_schemas = client.settings.is_http && client.era() == Some(Era::Modern);
    if client.has_been_served || client.last_features.is_some() || needs_schemas {
        list_tools(client, link);
    }
}

/// Has a child list its tools, unless they are known.
pub(crate) fn list_tools(client: &mut ClientSide, link: &mut Link) {
    if client.session.is_open() && link.begin_listing() {
        client.ask(link, OwnRequest::Tools, "tools/list", json!({}));
    }
}

/// A task or a pending input that would be lost with the child. The child is asked about any task
/// that the client has stopped polling.
pub(crate) fn running_job(client: &mut ClientSide, link: &mut Link, now: Instant) -> Option<Job> {
    let running = link.jobs.running(now);
    for task_id in link.jobs.take_unpolled(now) {
        let params = json!({ "taskId": task_id });
        client.ask(
            link,
            OwnRequest::TaskStatus { task_id },
            "tasks/get",
            params,
        );
    }
    running
}

/// Opens `link` to the client, once the link before it has been closed.
pub(crate) fn open(
    client: &mut ClientSide,
    link: &mut Link,
    swap: Swap,
    announce: Announce,
    now: Instant,
) -> ToolChanges {
    link.is_open = true;
    client.has_been_served = true;
    client.unreloaded = Default::default();
    to_child::sync_listens(client, link, now);
    let roots = client.server_requests.roots(link.generation);
    client.habits.asks_for_roots &= !matches!(roots, Roots::NotAsked);
    outside::on_restart(client, now);
    match client.last_features.take() {
        Some(before) => tell_of_swap(client, link, before, swap, announce, now),
        None => ToolChanges::default(),
    }
}

/// Tells the client, and later the model, that `link` has replaced a server that offered `before`.
pub(super) fn tell_of_swap(
    client: &mut ClientSide,
    link: &Link,
    before: Features,
    swap: Swap,
    announce: Announce,
    now: Instant,
) -> ToolChanges {
    let changes = link
        .features
        .changes_since(&before, &client.settings.redactor);
    let is_announced = announce == Announce::Always || changes.summary().is_some();
    if is_announced && client.era().is_some() {
        let either_has = |kind: &Offering| {
            *kind == Offering::Tools || !before.lacks(*kind) || !link.features.lacks(*kind)
        };
        let kinds: Vec<Offering> = Offering::ALL.into_iter().filter(either_has).collect();
        let lines = match client.era() {
            Some(Era::Modern) => client.listens.announcements(&kinds),
            _ => listens::changes(kinds, &client.session.subscriptions).collect(),
        };
        if changes.summary().is_some() && !(lines.is_empty() || client.listed_tools.is_empty()) {
            let tools = link.features.new_output_schemas(&before);
            client.relist.begin(tools, now);
        }
        client.out.client_all(lines);
    }
    // The wait for late tools was in vain. A server that does add them is about to show that again.
    client.habits.adds_tools_late &= changes.removed.is_empty();
    if let (Some(agreed), Some(spoken)) = (client.session.legacy_version(), &link.features.version)
        && agreed != *spoken
        && before.version != link.features.version
    {
        client
            .notices
            .advise(Advice::ReconnectToSpeak(spoken.to_owned()));
    }
    client.notices.on_swap(swap, before, &link.features);
    changes
}

/// Holds again the requests among `unsent`. They have not run, so the next child may run them.
pub(crate) fn take_back(
    client: &mut ClientSide,
    link: &mut Link,
    unsent: Vec<Message>,
    now: Instant,
) {
    for message in unsent.into_iter().rev() {
        if let Message::Request(sent) = message
            && link
                .pending(&sent.id)
                .is_some_and(|it| it.purpose.blocks_reload())
            && let Some(pending) = link.take_pending(&sent.id)
        {
            let request = pending.original.map_or(sent, |original| *original);
            client.held.push_front(HeldLine::again(request, now));
        }
    }
}

/// Ends a link that was open. The requests that it leaves unanswered fail.
pub(crate) fn close(client: &mut ClientSide, mut link: Link, why: &NotUp) {
    let era = client.era().unwrap_or(Era::Legacy);
    let mark = client.out.mark();
    for id in link.take_batches() {
        client.out.refuse(&id, &Refusal::RestartedMidCall(why));
    }
    client.out.join_since(mark);
    for (id, pending) in link.take_all_pending() {
        match pending.purpose {
            Purpose::Ping => client.out.client(compose::result(&id, era, json!({}))),
            purpose if purpose.is_probe() && era == Era::Legacy => {
                client.out.client(stand_in::no_discover(&id));
            }
            _ => client.out.refuse(&id, &Refusal::RestartedMidCall(why)),
        }
    }
    client.out.client_all(client.listens.acknowledge_all());
    let cancellations = client.server_requests.withdraw(link.generation);
    client.out.client_all(cancellations);
    client.last_features = Some(link.features);
}

/// Ends a link that was never opened. The client's handshakes, all that it can owe, are held again.
pub(crate) fn discard(client: &mut ClientSide, mut link: Link, now: Instant) {
    for (_, pending) in link.take_all_pending().into_iter().rev() {
        if let Purpose::Handshake(request) = pending.purpose {
            client.held.push_front(HeldLine::again(*request, now));
        }
    }
    let cancellations = client.server_requests.withdraw(link.generation);
    client.out.client_all(cancellations);
}

/// Fails every request that is with no child: the proxy is about to exit.
pub(crate) fn refuse_all(client: &mut ClientSide, why: &NotUp) {
    while stand_in::refuse_next_held(client, why) {}
    for id in client.own_calls.drain() {
        client.out.refuse(&id, &Refusal::RestartedMidCall(why));
    }
}
